//! The shared index is only a cache. Each test has a `/dev/shm` of its own.

use std::fs;
use std::os::unix::fs::{FileExt, MetadataExt, chown};
use std::path::{Path, PathBuf};

use everbloom::{Options, Reader, Writer};

use crate::support::disk::Disk;
use crate::support::files::PAGE;
use crate::support::log::*;
use crate::support::process::Fork;
use crate::support::*;

fn with_shared_memory(test: impl FnOnce(&Disk, PathBuf)) {
    Disk::with(|disk| {
        disk.new_shared_memory("size=16m");
        test(disk, disk.path("store"));
    });
}

fn indexes() -> Vec<String> {
    files::names(SHARED_MEMORY.as_ref())
}

/// Runs a writer with a log in a process that ends without closing it. Returns its index.
fn abandon(store: &Path, work: impl FnOnce(&Writer)) -> PathBuf {
    Fork::run(|| {
        let writer = logging_store(store, &options(1e-9, 10_000));
        work(&writer);
        std::mem::forget(writer);
    })
    .finish();
    index_of(store).unwrap()
}

/// Takes a writer through checkpoints and growth, with a reader that follows it.
fn assert_is_followed(writer: Writer, store: &Path) {
    let reader = Reader::open(store).unwrap();
    for end in (500..=5000).step_by(500) {
        stream(&writer, end - 500..end);
        assert_has(&reader, 0..end);
        assert_eq!(reader.bookmark().unwrap(), key(end));
    }
    assert!(has_log(&writer) && writer.counters().checkpoints >= 2);
    writer.close().unwrap();
    assert_has(&reader, 0..5000);
}

#[test]
fn shared_memory_may_be_small_full_read_only_or_missing() {
    Disk::with(|disk| {
        let live = |name| {
            let store = disk.path(name);
            let writer = logging_store(&store, &options(1e-9, 1000));
            assert!(!Path::new(SHARED_MEMORY).exists() || index_of(&store).is_none());
            assert_is_followed(writer, &store);
        };
        for options in ["size=8k", "ro", "nr_inodes=1"] {
            disk.new_shared_memory(options);
            live(options);
            assert!(indexes().is_empty());
        }
        disk.new_shared_memory("size=1m");
        fs::write("/dev/shm/ballast", vec![1; 1 << 20]).unwrap();
        live("full");
        // Only this process's mount namespace sees the empty directory.
        disk::run("mount", &["-t", "tmpfs", "none"], &["/dev".as_ref()]);
        live("missing");
    });
}

#[test]
fn a_reader_in_another_container_follows_the_writer() {
    with_shared_memory(|disk, store| {
        let writer = logging_store(&store, &options(1e-9, 1000));
        assert_eq!(indexes().len(), 1);
        disk.new_shared_memory("size=16m");
        assert_is_followed(writer, &store);
    });
}

#[test]
fn closing_gives_back_the_log_and_the_index_that_a_reader_has_mapped() {
    with_shared_memory(|disk, store| {
        let memory = || {
            let space = rustix::fs::statvfs(SHARED_MEMORY).unwrap();
            (space.f_blocks - space.f_bfree) * space.f_frsize
        };
        let options = options(1e-9, 1000).max_log_size(4 << 20);
        let writer = Writer::create(&store, &options).unwrap();
        let free = disk.free_bytes();
        start_log(&writer);
        stream(&writer, 0..500);
        let (reader, index) = (Reader::open(&store).unwrap(), index_of(&store).unwrap());
        assert_has(&reader, 0..500);
        assert!(memory() > 1 << 20 && disk.free_bytes() < free - (3 << 20));

        writer.close().unwrap();
        assert!(is_shared_with_a_reader(&index) && indexes().is_empty());
        // The reader keeps the first page of each, which tells it to let go.
        assert!(memory() <= PAGE as u64, "{}", memory());
        wait_until(|| disk.free_bytes() >= free - 16 * PAGE as u64);
        assert_has(&reader, 0..500);
        assert!(!is_shared_with_a_reader(&index));
    });
}

#[test]
fn a_killed_writers_index_serves_readers_until_the_next_writer_removes_it() {
    with_shared_memory(|disk, store| {
        let live = logging_store(&disk.path("live"), &options(1e-9, 1000));
        let index = abandon(&store, |writer| stream(writer, 0..500));
        let reader = Reader::open(&store).unwrap();
        assert_has(&reader, 0..500);
        assert!(is_shared_with_a_reader(&index));
        let writer = Writer::open(&store, &Options::new().max_log_size(SMALL_LOG)).unwrap();
        assert!(!index.exists());
        assert_has(&reader, 0..500);

        // A store that is never opened again loses its index when any log starts.
        let index = abandon(&disk.path("forgotten"), |_| ());
        start_log(&writer);
        assert!(!index.exists() && index_of(&disk.path("live")).is_some());
        drop((live, writer));
        assert!(indexes().is_empty());
    });
}

#[test]
fn a_copy_of_a_live_store_does_not_use_the_originals_index() {
    with_shared_memory(|disk, store| {
        let (writer, copy) = (
            logging_store(&store, &options(1e-9, 10_000)),
            disk.path("copy"),
        );
        stream(&writer, 0..500);
        files::write(&copy, &files::read(&store));
        let (reader, index) = (Reader::open(&copy).unwrap(), index_of(&store).unwrap());
        assert_has(&reader, 0..500);
        stream(&writer, 500..5000);
        assert_has(&reader, 0..500);
        assert_eq!(count_present(&reader, 500..5000), 0);
        open_writer(&copy).close().unwrap();
        assert!(index.exists());
        assert_whole(&copy, 0..500);
    });
}

/// `cp` writes into the files that are there, so the restored log has the inode that names the index.
#[test]
fn an_index_that_is_ahead_of_a_restored_log_is_not_used() {
    with_shared_memory(|disk, _| {
        // The first index has only more keys, and the second has also dropped the backup's.
        for end in [1000, 3000] {
            let [store, backup] =
                ["store", "backup"].map(|name| disk.path(&format!("{name}{end}")));
            let index = abandon(&store, |writer| {
                stream(writer, 0..500);
                files::write(&backup, &files::read(&store));
                stream(writer, 500..end);
            });
            for (name, bytes) in files::read(&backup) {
                fs::write(store.join(name), bytes).unwrap();
            }
            let reader = Reader::open(&store).unwrap();
            assert_has(&reader, 0..500);
            assert_eq!(count_present(&reader, 500..end), 0);
            assert!(index.exists() && !is_shared_with_a_reader(&index));
        }
    });
}

#[test]
fn an_index_that_is_not_this_logs_is_not_used() {
    const START: u64 = 0;
    const ID: u64 = 256;
    with_shared_memory(|_, store| {
        let index = abandon(&store, |writer| stream(writer, 0..500));
        // With no entries, the index would hide every key from a reader that used it.
        let mut emptied = fs::read(&index).unwrap();
        emptied[PAGE..].fill(0);
        let assert_unused_after = |change: &dyn Fn(&fs::File)| {
            fs::write(&index, &emptied).unwrap();
            change(&fs::File::options().write(true).open(&index).unwrap());
            assert_whole(&store, 0..500);
        };
        assert_unused_after(&|file| file.write_all_at(&[0; 8], ID).unwrap());
        assert_unused_after(&|file| file.write_all_at(&key(100), START).unwrap());
        for length in [0, PAGE, emptied.len() + PAGE] {
            assert_unused_after(&|file| file.set_len(length as u64).unwrap());
        }
        // Only the real root can give a file away. Anyone else can only try the cases above.
        if chown(&index, Some(process::NOBODY), None).is_ok() {
            assert_unused_after(&|file| {
                assert_eq!(file.metadata().unwrap().uid(), process::NOBODY)
            });
        }
    });
}
