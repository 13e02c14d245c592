//! A long stream, through checkpoints and a growth: the bytes that it writes, and its slowest call.
//!
//! A cycle runs from the end of one checkpoint to the end of the next. At a service's pace it takes
//! minutes or hours, so the stream runs as fast as its syncs allow, and slows to that pace only
//! around the writer's background work.

use std::time::{Duration, Instant};

use everbloom::Writer;

use super::floor::Floor;
use super::service::{Outcome, Pace, ROUND_KEYS, Service, run_until};
use super::store::{CHECKPOINT_SHARE, Store, log_slots, room};
use crate::measure::{Samples, figure, row, table};
use crate::system::Written;
use crate::workload::key;

const KEYS_A_SECOND: u64 = 50_000;
const UNSYNCED_KEYS_A_SECOND: u64 = 2000;
/// Longer than the 30 s after which the kernel writes dirty pages back.
const UNSYNCED_TIME: Duration = Duration::from_secs(36);
/// A round's commit and bookmark take this many slots of the log, beside one for each key.
const COMMIT_SLOTS: u64 = 6;
/// The stream is paced for this many keys before background work is due, and after it has ended.
const MARGIN_KEYS: u64 = 100_000;

/// The stream's totals at one moment.
#[derive(Clone, Copy)]
struct Mark {
    keys: u64,
    written: Written,
}

impl Mark {
    fn now(store: &Store) -> Self {
        Self {
            keys: store.next_key,
            written: Written::so_far(),
        }
    }

    fn a_key_since(self, earlier: Self) -> Written {
        self.written
            .minus(earlier.written)
            .per(self.keys - earlier.keys)
    }
}

struct Cycle {
    start: Mark,
    /// The last moment at which the stream was unpaced, so before the checkpoint.
    before_checkpoint: Mark,
    end: Mark,
    checkpoints: u64,
    has_grown: bool,
    slowest: f64,
}

struct Stream<'a> {
    store: &'a mut Store,
    writer: Writer,
    unpaced: Samples,
    paced_rounds: u64,
}

impl Stream<'_> {
    fn new_keys(&self) -> u64 {
        self.writer.counters().keys_new
    }

    fn hurry_to(&mut self, new_keys: u64) {
        while self.new_keys() < new_keys {
            self.unpaced
                .push(self.writer.round(self.store.take(ROUND_KEYS)));
        }
    }

    /// Returns the slowest call's milliseconds.
    fn pace_until(&mut self, mut is_done: impl FnMut(&Self) -> bool) -> f64 {
        let (mut pace, mut slowest) = (Pace::new(KEYS_A_SECOND), 0.0_f64);
        while !is_done(self) {
            slowest = slowest.max(self.writer.slowest_call(self.store.take(ROUND_KEYS)));
            self.paced_rounds += 1;
            pace.wait();
        }
        slowest
    }

    fn pace_to(&mut self, new_keys: u64) -> f64 {
        self.pace_until(|stream| stream.new_keys() >= new_keys)
    }

    fn cycle(&mut self, start: Mark) -> Cycle {
        let (slots, stats) = (log_slots(&self.writer), self.writer.stats().unwrap());
        let before = self.writer.counters();
        // These are the counts of new keys at which each kind of background work is due.
        let growth = before.keys_new + room(&stats);
        let checkpoint = growth.min(before.keys_new - before.keys_pending + cycle_keys(slots));
        let headroom = (slots as f64 * (1.0 - CHECKPOINT_SHARE)) as u64;
        let next_file = growth.saturating_sub(headroom);

        let mut slowest = 0.0_f64;
        if (before.keys_new..checkpoint).contains(&next_file) {
            self.hurry_to(next_file.saturating_sub(MARGIN_KEYS));
            slowest = self.pace_to(
                checkpoint
                    .min(next_file + MARGIN_KEYS)
                    .saturating_sub(ROUND_KEYS),
            );
        }
        self.hurry_to(checkpoint.saturating_sub(MARGIN_KEYS));
        let (before_checkpoint, unpaced_end) = (Mark::now(self.store), self.writer.counters());
        let mut last = before;
        slowest = slowest.max(self.pace_until(|stream| {
            let earlier = std::mem::replace(&mut last, stream.writer.counters());
            // A pending key that turns out to be a false positive takes no room in the tail, so a
            // growth may need more than one checkpoint.
            last.checkpoints > earlier.checkpoints
                && (checkpoint < growth || last.growths > before.growths)
        }));
        let end = Mark::now(self.store);
        // The writer still has to free the log's slots and, after a growth, move to a larger log.
        slowest = slowest.max(self.pace_to(self.new_keys() + MARGIN_KEYS));

        let after = self.writer.counters();
        assert!(
            unpaced_end.checkpoints == before.checkpoints
                && last.keys_new - last.keys_pending >= unpaced_end.keys_new,
            "a checkpoint came earlier than the benchmark expected. Try more --keys"
        );
        Cycle {
            start,
            before_checkpoint,
            end,
            checkpoints: after.checkpoints - before.checkpoints,
            has_grown: after.growths > before.growths,
            slowest,
        }
    }
}

fn cycle_keys(slots: u64) -> u64 {
    (slots as f64 * CHECKPOINT_SHARE) as u64 * ROUND_KEYS / (ROUND_KEYS + COMMIT_SLOTS)
}

/// `unsynced` is the result of [`unsynced`], if that has run.
pub fn run(store: &mut Store, unsynced: Option<Written>) -> Outcome {
    // The growth should come half-way through the third cycle.
    let wanted_room = cycle_keys(log_slots(&store.logging_writer())) * 5 / 2;
    store.load(room(&store.reader().stats().unwrap()).saturating_sub(wanted_room));
    let title = store.title(&format!("A stream with {ROUND_KEYS} keys a sync"));

    let writer = store.logging_writer();
    let mut start = Mark {
        keys: store.next_key,
        written: Written::settled(),
    };
    let mut stream = Stream {
        store,
        writer,
        unpaced: Samples::default(),
        paced_rounds: 0,
    };
    let cycles = [(); 4].map(|()| {
        let cycle = stream.cycle(start);
        start = cycle.end;
        cycle
    });
    let Stream {
        store,
        writer,
        unpaced,
        paced_rounds,
    } = stream;
    writer.close().unwrap();
    assert_eq!(
        cycles.each_ref().map(|cycle| cycle.has_grown),
        [false, false, true, false],
        "the growth did not come in the third cycle. Try other --keys"
    );
    let [first, second, third, fourth] = &cycles;

    let mut floor = Floor::new();
    let floor_outcome = run_until("", &mut floor, 0, |_, keys| keys >= 10_000 * ROUND_KEYS);
    let mut pace = Pace::new(KEYS_A_SECOND);
    let floor_slowest = (0..paced_rounds).fold(0.0_f64, |slowest, _| {
        pace.wait();
        slowest.max(floor.slowest_call(0..ROUND_KEYS))
    });

    table(
        &title,
        &[
            "",
            "keys",
            "bytes a key, process",
            "bytes a key, device",
            "slowest paced call, ms",
        ],
    );
    let report = |name: &str, keys: u64, a_key: Written, slowest: f64| {
        row!(
            name,
            keys,
            figure(a_key.process),
            figure(a_key.device),
            figure(slowest)
        );
    };
    let span = |name, from: &Cycle, to: &Cycle| {
        let a_key = to.end.a_key_since(from.start);
        report(
            name,
            to.end.keys - from.start.keys,
            a_key,
            from.slowest.max(to.slowest),
        );
        a_key
    };
    span("the first cycle, with a new log", first, first);
    let between = span("**between growths:** the second cycle", second, second);
    span("the third, which the growth cuts short", third, third);
    span("the fourth, with a larger log and tail", fourth, fourth);
    let through = span("**through a growth:** the third and fourth", third, fourth);
    report(
        "the floor",
        floor_outcome.keys_added,
        floor_outcome.a_key,
        floor_slowest,
    );
    println!(
        "\nA cycle ends with a checkpoint. The stream ran at {KEYS_A_SECOND} keys a second through \
         the checkpoints and the growth, for {} s in all, and so did the floor. Checkpoints in \
         the third cycle: {}.",
        paced_rounds * ROUND_KEYS / KEYS_A_SECOND,
        third.checkpoints
    );

    table(
        &format!(
            "{ROUND_KEYS} inserts and a sync, unpaced, at {}",
            store.rate
        ),
        &["", "everbloom", "the floor", "times"],
    );
    for (name, summary) in [
        ("median ms", Samples::median as fn(&Samples) -> f64),
        ("mean ms", Samples::mean),
    ] {
        let (ours, least) = (summary(&unpaced), summary(&floor_outcome.milliseconds));
        row!(name, figure(ours), figure(least), figure(ours / least));
    }

    if let Some(log) = unsynced {
        table(
            &format!(
                "No syncs at {UNSYNCED_KEYS_A_SECOND} keys a second, at {}, added up",
                store.rate
            ),
            &[
                "the log's bytes a key at that pace, plus",
                "process",
                "device",
            ],
        );
        let syncs = second.before_checkpoint.a_key_since(second.start);
        for (name, total) in [("between growths", between), ("through a growth", through)] {
            let sum = log.plus(total.minus(syncs));
            row!(
                format!(
                    "what the stream above wrote {name}, less the {} of its syncs",
                    figure(syncs.process)
                ),
                figure(sum.process),
                figure(sum.device)
            );
        }
    }
    Outcome {
        name: format!("everbloom at {}", store.rate),
        keys_at_start: first.start.keys,
        keys_added: fourth.end.keys - first.start.keys,
        milliseconds: unpaced,
        a_key: fourth.end.a_key_since(first.start),
    }
}

/// What the log alone writes for a key that is never synced. That does not depend on the store's
/// size or error rate. The log is new, so its pages are written once more than in later cycles.
pub fn unsynced(store: &mut Store) -> Written {
    let title = store.title(&format!(
        "No syncs at {UNSYNCED_KEYS_A_SECOND} keys a second, measured"
    ));
    let writer = store.writer();
    let insert_until = |store: &mut Store, is_done: &dyn Fn(Duration) -> bool| {
        let (start, mut pace) = (Instant::now(), Pace::new(UNSYNCED_KEYS_A_SECOND));
        while !is_done(start.elapsed()) {
            for number in store.take(ROUND_KEYS) {
                writer.insert(key(number)).unwrap();
            }
            pace.wait();
        }
        figure(start.elapsed().as_secs_f64())
    };
    let until_start = insert_until(store, &|elapsed| {
        assert!(elapsed < 2 * UNSYNCED_TIME, "the log did not start");
        log_slots(&writer) > 0
    });
    let start = Mark {
        keys: store.next_key,
        written: Written::settled(),
    };
    let measured = insert_until(store, &|elapsed| elapsed >= UNSYNCED_TIME);
    let a_key = Mark {
        keys: store.next_key,
        written: Written::settled(),
    }
    .a_key_since(start);
    table(
        &title,
        &[
            "seconds until the log started",
            "seconds measured",
            "the log's bytes a key, process",
            "device",
        ],
    );
    row!(
        until_start,
        measured,
        figure(a_key.process),
        figure(a_key.device)
    );
    a_key
}
