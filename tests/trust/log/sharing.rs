//! Forks, other users and other programs beside a writer that has a log.

use std::fs;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

use everbloom::{ErrorKind, Reader, Result, Writer};

use crate::support::disk::Disk;
use crate::support::log::*;
use crate::support::process::{Fork, SharedNumber, alone, unprivileged};
use crate::support::*;

#[test]
fn a_fork_among_checkpoints_can_read_and_cannot_write() {
    alone(|place| {
        for shares_index in [true, false] {
            let store = place.join(shares_index.to_string());
            let writer = logging_store(&store, &options(1e-6, 2000));
            if !shares_index {
                hide_index(&store);
            }
            let (reader, acknowledged) = (Reader::open(&store).unwrap(), AtomicU64::new(0));
            let latest = || {
                let end = acknowledged.load(SeqCst);
                end.saturating_sub(3000)..end
            };
            let mut insert = || {
                let next = acknowledged.load(SeqCst);
                stream(&writer, next..next + 100);
                acknowledged.store(next + 100, SeqCst);
            };
            let mut ask = || assert_has(&reader, latest());
            beside(&mut [&mut insert, &mut ask], || {
                let mut forks = 0;
                while forks < quick_or_long(10, 300) || writer.counters().checkpoints < 3 {
                    Fork::run(|| {
                        assert_has(&reader, latest());
                        assert_fails(writer.insert("key"), ErrorKind::Forked, "");
                        assert_fails(writer.contains("key"), ErrorKind::Forked, "");
                        assert_fails(writer.sync(), ErrorKind::Forked, "");
                    })
                    .finish();
                    forks += 1;
                }
            });
            writer.close().unwrap();
            assert_whole(&store, 0..acknowledged.into_inner());
        }
    });
}

#[test]
fn a_child_that_drops_the_writer_harms_neither_the_log_nor_its_index() {
    alone(|place| {
        let store = place.join("store");
        let mut writer = Some(logging_store(&store, &options(1e-6, 2000)));
        stream(writer.as_ref().unwrap(), 0..500);
        let (before, index) = (files::read(&store), index_of(&store).unwrap());
        let entries = fs::read(&index).unwrap();
        Fork::run(|| drop(writer.take())).finish();
        Fork::run(|| {
            drop(assert_fails(
                writer.take().unwrap().close(),
                ErrorKind::Forked,
                "",
            ))
        })
        .finish();
        assert!(files::read(&store) == before && fs::read(&index).unwrap() == entries);
        stream(&writer.unwrap(), 500..5000);
        assert_whole(&store, 0..5000);
    });
}

#[test]
fn another_user_shares_the_index_through_a_read_only_mount() {
    Disk::with(|disk| {
        disk.new_shared_memory("size=16m");
        rustix::process::umask(0o022.into());
        let (store, view) = (disk.path("store"), disk.read_only_view().join("store"));
        let options = options(1e-6, 1000).max_log_size(SMALL_LOG);
        let writer = Writer::create(&store, &options).unwrap();
        let [acknowledged, found] =
            ["acknowledged", "found"].map(|name| SharedNumber::at(&disk.path(name)));
        let ends = (700..=5600).step_by(700);
        let reading = Fork::run(|| {
            unprivileged(|| {
                let reader = Reader::open(&view).unwrap();
                for end in ends.clone() {
                    wait_until(|| acknowledged.load(SeqCst) == end);
                    assert_has(&reader, 0..end);
                    assert!(is_shared_with_a_reader(&index_of(&view).unwrap()));
                    assert_eq!(reader.bookmark().unwrap(), key(end));
                    assert_whole(&view, 0..end);
                    found.store(end, SeqCst);
                }
            });
        });
        // The log and its index copy the first sub-filter's mode, whatever the umask is by then.
        rustix::process::umask(0o077.into());
        start_log(&writer);
        for end in ends {
            stream(&writer, end - 700..end);
            acknowledged.store(end, SeqCst);
            wait_until(|| found.load(SeqCst) == end);
        }
        reading.finish();
    });
}

#[test]
fn a_private_store_has_a_private_log_and_index() {
    use std::os::unix::fs::MetadataExt;
    let (_scratch, store) = scratch();
    drop(store_with(&store, &options(1e-6, 1000), 0..10));
    files::set_modes(&store, 0o700, 0o600);
    let writer = open_writer(&store);
    start_log(&writer);
    for file in [store.join(LOG), index_of(&store).unwrap()] {
        assert_eq!(fs::metadata(file).unwrap().mode() & 0o777, 0o600);
    }
}

#[test]
fn a_writer_whose_files_were_replaced_or_deleted_promises_nothing_more() {
    let calls: [fn(Writer) -> Result<()>; 4] = [
        |writer| writer.sync(),
        |writer| writer.insert("late").and_then(|_| writer.sync()),
        |writer| writer.sync_with_bookmark(b"late"),
        Writer::close,
    ];
    for name in [LOG, "MANIFEST", "BOOKMARK", "0000.filter"] {
        for (call, deletes) in calls
            .into_iter()
            .flat_map(|call| [(call, false), (call, true)])
        {
            let (place, store) = scratch();
            let writer = logging_store(&store, &options(1e-6, 1000));
            stream(&writer, 0..100);
            let (file, copy) = (store.join(name), place.path().join("copy"));
            let index = index_of(&store).unwrap();
            fs::copy(&file, &copy).unwrap();
            match deletes {
                true => fs::remove_file(&file).unwrap(),
                false => fs::rename(&copy, &file).unwrap(),
            }
            assert_fails(call(writer), ErrorKind::Replaced, name);
            assert!(!index.exists());
            if deletes {
                fs::rename(&copy, &file).unwrap();
            }
            open_writer(&store).close().unwrap();
            assert_whole(&store, 0..100);
        }
    }
}
