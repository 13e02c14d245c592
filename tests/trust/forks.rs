//! After `fork`, readers go on working, and writers stay the parent's.

use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

use everbloom::{Builder, ErrorKind, Options, Reader, ShipOptions, Writer};

use crate::support::process::{self, Child, Fork, SharedNumber};
use crate::support::*;

fn assert_disabled(writer: &Writer) {
    for result in [
        writer.insert("key").map(drop),
        writer.append("key"),
        writer.contains("key").map(drop),
        writer.append_batch(&["key"]).map_err(Into::into),
        writer.preview(&["key"], &mut [false]).map_err(Into::into),
        writer.sync(),
        writer.sync_with_bookmark(b"child"),
        writer.set_max_size(Some(1)),
        writer.stats().map(drop),
    ] {
        assert_fails(result, ErrorKind::Forked, "parent process");
    }
}

#[test]
fn a_fork_among_busy_threads_can_read_and_cannot_write() {
    process::alone(|place| {
        let store = place.join("store");
        let writer = Writer::create(&store, &options(0.01, 10).growth(1.5)).unwrap();
        let (reader, acknowledged) = (Reader::open(&store).unwrap(), AtomicU64::new(0));
        let mut insert = || {
            let next = acknowledged.load(SeqCst) % 200_000;
            insert_all(&writer, next..next + 50);
            acknowledged.store(next + 50, SeqCst);
        };
        let mut ask = || _ = reader.contains("key").unwrap();
        let mut contend = || {
            assert_fails(Writer::open(&store, &Options::new()), ErrorKind::Locked, "");
            writer.sync().unwrap();
        };
        beside(&mut [&mut insert, &mut ask, &mut contend], || {
            for _ in 0..quick_or_long(20, 300) {
                let fork = Fork::run(|| {
                    assert_has(&reader, 0..acknowledged.load(SeqCst));
                    assert_disabled(&writer);
                    assert_fails(Writer::open(&store, &Options::new()), ErrorKind::Locked, "");
                });
                fork.finish();
            }
        });
        writer.close().unwrap();
        assert_whole(&store, 0..acknowledged.into_inner());
    });
}

#[test]
fn dropping_inherited_handles_changes_nothing() {
    process::alone(|place| {
        let (store, built) = (place.join("store"), place.join("built"));
        let mut writer = Some(store_with(&store, &options(0.01, 100), 0..50));
        let mut builder = Builder::new(
            &built,
            &Options::new().error_rate(0.01),
            &ShipOptions::new(),
        )
        .ok();
        builder.as_mut().unwrap().add(key(0)).unwrap();
        let before = files::read(&store);
        Fork::run(|| drop((writer.take(), builder.take()))).finish();
        Fork::run(|| {
            assert_fails(writer.take().unwrap().close(), ErrorKind::Forked, "");
            assert_fails(
                builder.take().unwrap().finish(|_, _| ()),
                ErrorKind::Forked,
                "",
            );
        })
        .finish();

        assert!(files::read(&store) == before);
        assert_fails(Writer::open(&store, &Options::new()), ErrorKind::Locked, "");
        builder.unwrap().finish(|_, _| ()).unwrap();
        assert_whole(&built, 0..1);

        // A child may be the next writer, and an inherited reader follows it.
        let reader = Reader::open(&store).unwrap();
        let next = Fork::run(|| {
            let own = Writer::open(&store, &Options::new().wait(PATIENCE)).unwrap();
            drop(writer.take());
            assert_fails(Writer::open(&store, &Options::new()), ErrorKind::Locked, "");
            insert_all(&own, 50..1000);
            assert_has(&reader, 0..1000);
        });
        writer.unwrap().close().unwrap();
        next.finish();
        assert_has(&reader, 0..1000);
    });
}

#[test]
fn a_killed_writer_leaves_no_lock_while_its_child_lives() {
    const FORKED: u64 = 1;
    const GROWN: u64 = 2;
    const FOUND: u64 = 3;
    process::play("writer", |place| {
        let stage = SharedNumber::at(&place.join("stage"));
        let _writer = store_with(&place.join("store"), &options(0.01, 100), 0..500);
        let reader = Reader::open(place.join("store")).unwrap();
        let _orphan = Fork::run(|| {
            stage.store(FORKED, SeqCst);
            wait_until(|| stage.load(SeqCst) == GROWN);
            assert_has(&reader, 0..5000);
            stage.store(FOUND, SeqCst);
        });
        process::wait_for_dismissal();
    });
    let (place, store) = scratch();
    let stage = SharedNumber::at(&place.path().join("stage"));
    let mut parent = Child::start(&[], "writer", place.path());
    parent.wait_until(|| stage.load(SeqCst) == FORKED);
    assert_fails(Writer::open(&store, &Options::new()), ErrorKind::Locked, "");
    parent.kill();

    insert_all(&open_writer(&store), 500..5000);
    stage.store(GROWN, SeqCst);
    wait_until(|| stage.load(SeqCst) == FOUND);
}

#[test]
fn what_a_daemon_prints_does_not_reach_the_store() {
    process::alone(|place| {
        let store = place.join("store");
        process::without_standard_streams(|print| {
            let writer = store_with(&store, &options(0.01, 100), 0..10);
            for end in [100, 1000] {
                insert_all(&writer, 0..end);
                print(&[b'.'; 20_000]);
            }
            writer.close().unwrap();
        });
        assert_whole(&store, 0..1000);
    });
}
