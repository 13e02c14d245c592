//! Writers race and are killed while a window turns, and no key is lost or new twice within its window.

use std::path::Path;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::time::Duration;

use everbloom::{Reader, ShipOptions, Writer, snapshot};
use fastrand::Rng;

use super::ledger::{Ledger, Time};
use super::support::assert_tidy;
use crate::support::log::SMALL_LOG;
use crate::support::process::{Child, play};
use crate::support::*;

const KILLS_A_STORE: u64 = 20;
const LEAST_TURNS: u64 = 12;

fn open(store: &Path, time: Time, writers: u64) -> Writer {
    let options = time.options().max_log_size(SMALL_LOG).shared(writers > 1);
    Writer::open_or_create(store, &options.turn_wait(PATIENCE).wait(PATIENCE)).unwrap()
}

fn turns(reader: &Reader) -> u64 {
    let generations = reader.stats().unwrap().generations;
    generations.last().map_or(0, |newest| newest.number)
}

/// Runs `work` beside readers, `verify` and `snapshot`. It is told whether they have all seen enough.
fn under_watch(store: &Path, ledger: &Ledger, work: impl FnOnce(&dyn Fn() -> bool)) {
    let (reader, copy) = (Reader::open(store).unwrap(), store.with_file_name("copy"));
    let [followed, opened, copied] = &[0; 3].map(AtomicU64::new);
    let mut follow = || {
        followed.fetch_add(ledger.check(&reader, ledger.done()), SeqCst);
        // The writers need the processors more.
        std::thread::sleep(Duration::from_millis(1));
    };
    let mut inspect = || {
        let done = ledger.done();
        opened.fetch_add(ledger.check(&Reader::open(store).unwrap(), done), SeqCst);
        assert_sound(store);
    };
    let mut copy = || {
        let done = ledger.done();
        snapshot(store, &copy, &ShipOptions::new().replace(true), |_, _| ()).unwrap();
        ledger.check(&Reader::open(&copy).unwrap(), done);
        assert_sound(&copy);
        copied.fetch_add(1, SeqCst);
    };
    beside(&mut [&mut follow, &mut inspect, &mut copy], || {
        work(&|| {
            let has_seen = |count: &AtomicU64| count.load(SeqCst) > 1;
            [followed, opened, copied].into_iter().all(has_seen) && turns(&reader) >= LEAST_TURNS
        });
    });
    assert_eq!(count_present(&reader, 0..16), 0, "nothing was forgotten");
}

fn kill_writers(time: Time, writers: u64) {
    play("writer", |store| {
        let (ledger, writer) = (
            Ledger::beside(store, time, writers),
            open(store, time, writers),
        );
        let mut random = Rng::with_seed(ledger.done());
        loop {
            ledger.insert_next(&writer, &mut random);
        }
    });
    let (mut random, mut kills, mut turned) = (Rng::with_seed(15), 0, 0);
    for _ in 0..quick_or_long(1, 25) {
        let (_scratch, store) = scratch();
        let ledger = Ledger::beside(&store, time, writers);
        drop(open(&store, time, writers));
        let start = || Child::start(&[], "writer", &store);
        under_watch(&store, &ledger, |has_seen_enough| {
            let mut children: Vec<_> = (0..writers).map(|_| start()).collect();
            let least_kills = kills + KILLS_A_STORE;
            while kills < least_kills || !has_seen_enough() {
                // With no wait for a block, a kill lands in the recovery from the last one.
                let end = ledger.done() + random.u64(..12) * u64::from(random.bool());
                let seat = random.usize(..children.len());
                children[seat].wait_until(|| ledger.done() >= end);
                std::thread::sleep(Duration::from_micros(random.u64(..10_000)));
                let victims = match random.u8(..8) {
                    0 => &mut children[..],
                    _ => &mut children[seat..=seat],
                };
                victims.iter_mut().for_each(Child::kill);
                victims.fill_with(start);
                kills += victims.len() as u64;
            }
            children.iter_mut().for_each(Child::kill);
            kills += writers;
        });
        let writer = open(&store, time, writers);
        ledger.insert_next(&writer, &mut random);
        writer.close().unwrap();
        let reader = Reader::open(&store).unwrap();
        ledger.check(&reader, ledger.done());
        turned += turns(&reader);
        match time {
            // A generation may have expired since the writer closed.
            Time::Clock => assert_sound(&store),
            _ => assert_tidy(&store),
        }
    }
    println!("{kills} kills among {writers} writers, in {turned} turns by {time:?}");
}

#[test]
fn of_one_writer_by_event_time() {
    kill_writers(Time::Events, 1);
}

#[test]
fn of_one_writer_by_keys() {
    kill_writers(Time::Keys, 1);
}

#[test]
fn of_one_writer_by_the_clock() {
    kill_writers(Time::Clock, 1);
}

#[test]
fn of_shared_writers_by_event_time() {
    kill_writers(Time::Events, 3);
}

#[test]
fn of_shared_writers_by_keys() {
    kill_writers(Time::Keys, 3);
}

#[test]
fn of_shared_writers_by_the_clock() {
    kill_writers(Time::Clock, 3);
}

#[test]
fn with_no_kill_each_key_is_new_to_exactly_one_thread() {
    for time in [Time::Events, Time::Keys, Time::Clock] {
        let (_scratch, store) = scratch();
        let (ledger, writer) = (&Ledger::beside(&store, time, 3), &open(&store, time, 1));
        let [mut first, mut second, mut third] = [1, 2, 3].map(|seed| {
            let mut random = Rng::with_seed(seed);
            move || ledger.insert_next(writer, &mut random)
        });
        under_watch(&store, ledger, |has_seen_enough| {
            beside(&mut [&mut first, &mut second, &mut third], || {
                wait_until(|| ledger.done() > quick_or_long(200, 20_000) && has_seen_enough());
            });
        });
        let (new, all) = ledger.new_keys();
        assert_eq!(new, all);
    }
}
