//! Who may open a store beside whom.

use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use everbloom::{ErrorKind, Options, Reader, RepairOptions, ShipOptions, Writer, repair, snapshot};

use super::support::*;
use crate::support::process::{self, Fork, SharedNumber, alone};
use crate::support::*;

const PROCESSES: u64 = 8;

/// Runs `act` in several processes, which start it at the same moment.
fn together(place: &std::path::Path, act: impl Fn()) {
    let arrivals = tempfile::NamedTempFile::new_in(place).unwrap();
    let arrived = SharedNumber::at(arrivals.path());
    let start = |_| {
        Fork::run(|| {
            arrived.fetch_add(1, SeqCst);
            wait_until(|| arrived.load(SeqCst) == PROCESSES);
            act();
        })
    };
    let forks: Vec<_> = (0..PROCESSES).map(start).collect();
    forks.into_iter().for_each(Fork::finish);
}

#[test]
fn they_start_together_on_a_store_that_does_not_exist() {
    alone(|place| {
        let new = SharedNumber::at(&place.join("new"));
        for round in 0..quick_or_long(10, 300) {
            let store = place.join(round.to_string());
            together(place, || {
                // No seed is given, so two stores would not agree on any key.
                let options = Options::new().error_rate(1e-12).capacity(100).shared(true);
                let writer = Writer::open_or_create(&store, &options).unwrap();
                new.fetch_add(insert_all(&writer, 0..500), SeqCst);
                writer.close().unwrap();
            });
            assert_eq!(new.swap(0, SeqCst), 500);
            assert_closed(&store);
            assert_whole(&store, 0..500);
        }
    });
}

#[test]
fn of_those_who_create_it_together_one_does() {
    alone(|place| {
        let creators = SharedNumber::at(&place.join("creators"));
        for round in 0..quick_or_long(10, 300) {
            let store = place.join(round.to_string());
            together(place, || match Writer::create(&store, &shared(exact())) {
                Ok(_) => drop(creators.fetch_add(1, SeqCst)),
                refused => drop(assert_fails(refused, ErrorKind::AlreadyExists, "")),
            });
            assert_eq!(creators.swap(0, SeqCst), 1);
            assert_closed(&store);
        }
    });
}

#[test]
fn each_kind_refuses_or_waits_for_the_other() {
    let kind = |is_shared| exact().shared(is_shared);
    for (role, is_shared) in [("shared", true), ("exclusive", false)] {
        process::play(role, |store| {
            let _writer = store_with(store, &kind(is_shared), 0..500);
            be_ready(store);
        });
    }
    for (role, is_shared, obstacle) in [
        (
            "shared",
            true,
            "has shared writers, and this needs it alone",
        ),
        (
            "exclusive",
            false,
            "has another writer that does not share it",
        ),
    ] {
        for is_killed in [false, true] {
            let (_scratch, store) = scratch();
            let mut first = start_until_ready(role, &store);
            let open = |wait| Writer::open(&store, &kind(!is_shared).wait(wait));
            let moment = Duration::from_millis(20);
            for wait in [Duration::ZERO, moment] {
                assert_fails(open(wait), ErrorKind::Locked, obstacle);
            }
            assert_eq!(store.join(ROSTER).exists(), is_shared);

            let second = std::thread::scope(|scope| {
                let waiting = scope.spawn(|| open(PATIENCE));
                std::thread::sleep(moment);
                assert!(!waiting.is_finished());
                match is_killed {
                    true => first.kill(),
                    false => first.dismiss(),
                }
                waiting.join().unwrap().unwrap()
            });
            assert_eq!(insert_all(&second, 0..600), 100);
            second.close().unwrap();
            assert_closed(&store);
        }
    }
}

#[test]
fn repair_and_replace_are_refused() {
    let (_scratch, store) = scratch();
    let (writer, other) = (join(&store), store.with_file_name("other"));
    insert_all(&writer, 0..500);
    build(&other, 0..10).unwrap();
    let (locked, obstacle) = (ErrorKind::Locked, "has shared writers");
    assert_fails(
        repair(&store, &RepairOptions::new(), |_, _| ()),
        locked,
        obstacle,
    );
    assert_fails(build(&store, 0..10), locked, obstacle);
    let replace = ShipOptions::new().replace(true);
    assert_fails(
        snapshot(&other, &store, &replace, |_, _| ()),
        locked,
        obstacle,
    );
    assert_eq!(insert_all(&writer, 0..600), 100);
    writer.close().unwrap();
    assert_whole(&store, 0..600);
}

#[test]
fn a_refused_writer_leaves_nothing_behind() {
    let (scratch, store) = scratch();
    let no_rate = Options::new().shared(true);
    assert_fails(
        Writer::open_or_create(&store, &no_rate),
        ErrorKind::NotFound,
        "",
    );
    assert_eq!(files::names(scratch.path()), [""; 0]);

    join(&store).close().unwrap();
    let other_rate = no_rate.clone().error_rate(0.1);
    assert_fails(
        Writer::open(&store, &other_rate),
        ErrorKind::Mismatch,
        "error rate",
    );
    assert_closed(&store);
    let parent = Writer::open_or_create(scratch.path(), &other_rate);
    assert_fails(parent, ErrorKind::NotAStore, "");
    assert_eq!(files::names(scratch.path()), ["store"]);
}

#[test]
fn only_the_last_one_out_closes_the_store() {
    let (_scratch, store) = scratch();
    let [first, second] = [join(&store), join(&store)];
    insert_all(&first, 0..500);
    first.close().unwrap();
    assert!(!Reader::open(&store).unwrap().stats().unwrap().closed);
    assert_eq!(insert_all(&second, 0..600), 100);
    drop(second);
    assert_closed(&store);
    assert_whole(&store, 0..600);
}
