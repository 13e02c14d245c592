//! A store has one writer at a time.

use std::sync::Barrier;
use std::time::{Duration, Instant};

use everbloom::{ErrorKind, Options, RepairOptions, Writer, repair};

use crate::support::process::{self, Child};
use crate::support::*;

#[test]
fn a_second_writer_is_refused_or_waits() {
    process::play("writer", |store| {
        let _writer = store_with(store, &options(0.01, 100), 0..500);
        std::fs::write(store.with_file_name("ready"), "").unwrap();
        process::wait_for_dismissal();
    });
    let (_scratch, store) = scratch();
    let mut first = Child::start(&[], "writer", &store);
    first.wait_until(|| store.with_file_name("ready").exists());

    let before = files::read(&store);
    let open = |wait| Writer::open(&store, &Options::new().wait(wait));
    assert_fails(open(Duration::ZERO), ErrorKind::Locked, "another writer");
    let repaired = repair(&store, &RepairOptions::new(), |_, _| ());
    assert_fails(repaired, ErrorKind::Locked, "another writer");
    let (start, wait) = (Instant::now(), Duration::from_millis(50));
    assert_fails(open(wait), ErrorKind::Locked, "another writer");
    assert!(start.elapsed() >= wait);
    assert!(files::read(&store) == before);

    let second = std::thread::scope(|scope| {
        let waiting = scope.spawn(|| open(Duration::MAX));
        std::thread::sleep(wait);
        first.kill();
        waiting.join().unwrap().unwrap()
    });
    assert_eq!(insert_all(&second, 0..500), 0);
    // Also within one process, where the refused one must not release the lock.
    for _ in 0..2 {
        assert_fails(open(Duration::ZERO), ErrorKind::Locked, "another writer");
    }
    drop(second);
    open(Duration::ZERO).unwrap();
}

#[test]
fn racing_creators_share_one_store() {
    for _ in 0..quick_or_long(3, 100) {
        let (_scratch, store) = scratch();
        let (options, start) = (options(1e-9, 100).wait(PATIENCE), Barrier::new(4));
        let take_turn = |turn: u64| {
            start.wait();
            let writer = Writer::open_or_create(&store, &options).unwrap();
            assert_eq!(insert_all(&writer, turn * 100..(turn + 1) * 100), 100);
        };
        std::thread::scope(|scope| {
            for turn in 0..4 {
                scope.spawn(move || take_turn(turn));
            }
        });
        assert_whole(&store, 0..400);
    }
}
