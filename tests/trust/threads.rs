//! Threads insert, sync and grow on one handle.

use std::sync::atomic::{AtomicU8, AtomicU64, Ordering::SeqCst, fence};
use std::time::{Duration, Instant};

use everbloom::{Reader, Writer};

use crate::support::*;

const THREADS: u64 = 4;
const KEYS: u64 = 40_000;

/// Every thread inserts every key, in runs of its own lengths. Returns how many were new.
fn race(error_rate: f64, capacity: u64, seed: u64) -> u64 {
    let (_scratch, store) = scratch();
    // A checkpoint finds some logged keys to be false positives, so with a log the counts differ.
    let options = options(error_rate, capacity).growth(1.5).max_log_size(0);
    let writer = Writer::create(&store, &options).unwrap();
    let reader = Reader::open(&store).unwrap();
    let told_new: Vec<_> = (0..KEYS).map(|_| AtomicU8::new(0)).collect();
    let acknowledged = AtomicU64::new(0);

    let insert = |mut random: fastrand::Rng| {
        let mut next = 0;
        while next < KEYS {
            let length = random.choice([1, 1, 1, 7, 100, 1500]).unwrap();
            let batch = keys(next..KEYS.min(next + length));
            let mut new = vec![false; batch.len()];
            match &batch[..] {
                [key] => new[0] = writer.insert(key).unwrap(),
                _ => writer.insert_batch(&batch, &mut new).unwrap(),
            }
            for new in new {
                told_new[next as usize].fetch_add(new.into(), SeqCst);
                next += 1;
            }
            acknowledged.fetch_max(next, SeqCst);
            std::thread::yield_now();
        }
    };
    let latest = || {
        let end = acknowledged.load(SeqCst);
        end.saturating_sub(200)..end
    };
    let mut ask = || {
        for key in latest().rev().map(key) {
            assert!(writer.contains(key).unwrap() && reader.contains(key).unwrap());
        }
    };
    let mut sync = || {
        writer.sync_with_bookmark(b"so far").unwrap();
        writer.stats().unwrap();
        assert_sound(&store);
    };
    beside(
        &mut [&mut ask, &mut sync, &mut || assert_has(&reader, latest())],
        || {
            std::thread::scope(|scope| {
                for thread in 0..THREADS {
                    scope.spawn(move || insert(fastrand::Rng::with_seed(seed * THREADS + thread)));
                }
            });
        },
    );

    assert!(told_new.iter().all(|told| told.load(SeqCst) <= 1));
    let new = told_new
        .iter()
        .map(|told| u64::from(told.load(SeqCst)))
        .sum();
    let stats = writer.stats().unwrap();
    assert_eq!(stats.keys, new);
    assert!(stats.sub_filters.len() >= 4);
    assert!(stats.sub_filters.iter().all(|one| one.keys <= one.capacity));
    writer.close().unwrap();
    assert_whole(&store, 0..KEYS);
    new
}

#[test]
fn of_racing_inserts_at_most_one_says_new() {
    let rounds = quick_or_long(2, 100);
    for seed in 0..rounds {
        assert_eq!(race(1e-12, 10, seed), KEYS);
        assert!(race(0.5, 3000, seed) < KEYS * 95 / 100);
    }
    println!(
        "races of {THREADS} threads over {KEYS} keys: {}",
        2 * rounds
    );
}

/// A page is checked by whichever thread touches it first, while others change it.
#[test]
fn first_touches_race_with_inserts() {
    let (_scratch, store) = scratch();
    drop(store_with(&store, &options(0.01, 2_000_000), 0..1000));
    let next = AtomicU64::new(1000);
    for _ in 0..quick_or_long(10, 300) {
        let writer = open_writer(&store);
        let insert = || {
            let key = key(next.fetch_add(1, SeqCst));
            writer.insert(key).unwrap();
            assert!(writer.contains(key).unwrap());
        };
        let mut ask = || _ = writer.contains(key(next.load(SeqCst))).unwrap();
        beside(&mut [&mut ask, &mut || writer.sync().unwrap()], || {
            (0..2000).for_each(|_| insert());
        });
        writer.close().unwrap();
    }
    assert_whole(&store, 0..next.into_inner());
}

/// Every append counts, so a moment with two threads in the tail shows in the counts. Single
/// appends take the lock in one way, and batches in the other.
#[test]
fn racing_appends_fill_each_sub_filter_exactly() {
    for _ in 0..quick_or_long(3, 100) {
        let (_scratch, store) = scratch();
        let writer = Writer::create(&store, &options(0.01, 10).growth(1.5)).unwrap();
        std::thread::scope(|scope| {
            for (thread, length) in (0..THREADS).zip([1, 1, 1, 100]) {
                let (writer, own) = (&writer, keys(thread * KEYS..(thread + 1) * KEYS));
                scope.spawn(move || {
                    for batch in own.chunks(length) {
                        writer.append_batch(batch).unwrap();
                    }
                });
            }
        });
        let stats = writer.stats().unwrap();
        assert_eq!(stats.keys, THREADS * KEYS);
        let (_, sealed) = stats.sub_filters.split_last().unwrap();
        assert!(sealed.iter().all(|one| one.keys == one.capacity));
        writer.close().unwrap();
        assert_whole(&store, 0..THREADS * KEYS);
    }
}

/// The asker gets no message from the inserter, since that would order the two by itself. The
/// inserter only sees afterwards that the question had not been put yet. This takes two cores to fail.
#[test]
fn a_key_is_visible_before_its_insert_returns() {
    /// The asker's delay sweeps over this many values, and the test covers each at least once.
    const DELAYS: u64 = 800;
    const MOST_ROUNDS: u64 = 25 * DELAYS;
    #[derive(Default)]
    #[repr(align(128))]
    struct Round(AtomicU64);

    let (_scratch, store) = scratch();
    let writer = Writer::create(&store, &options(1e-3, 2 * MOST_ROUNDS)).unwrap();
    let [inserter, asker, asked] = <[Round; 3]>::default();
    // The threads meet before every round. On a busy machine that takes a time slice, so the test
    // then runs fewer rounds.
    let deadline = Instant::now() + Duration::from_secs(2);
    let last_round = AtomicU64::new(MOST_ROUNDS);
    let rounds = || (1..).take_while(|&round| round <= last_round.load(SeqCst));
    let meet = |own: &Round, other: &Round, round| {
        own.0.store(round, SeqCst);
        while other.0.load(SeqCst) < round {
            std::thread::yield_now();
        }
    };
    // Neither of these panics, which would leave the other waiting.
    let insert = |round: u64| {
        meet(&inserter, &asker, round);
        let inserted = writer.insert(round.to_le_bytes());
        inserted.map(|_| asked.0.load(SeqCst) < round)
    };
    let ask = |round: u64| {
        if round >= DELAYS && Instant::now() > deadline {
            last_round.store(round, SeqCst);
        }
        // With the line in this core's cache, the inserter's store has to wait for it.
        let _ = writer.contains(round.to_le_bytes());
        meet(&asker, &inserter, round);
        (0..round % DELAYS).for_each(|step| _ = std::hint::black_box(step));
        asked.0.store(round, SeqCst);
        fence(SeqCst);
        writer.contains(round.to_le_bytes())
    };
    let (returned_first, found) = std::thread::scope(|scope| {
        let returned_first = scope.spawn(|| rounds().map(insert).collect::<Vec<_>>());
        let found: Vec<_> = rounds().map(ask).collect();
        (returned_first.join().unwrap(), found)
    });
    assert_eq!(returned_first.len(), found.len());
    println!("rounds of insert beside lookup: {}", found.len());
    for (returned_first, found) in returned_first.into_iter().zip(found) {
        let (returned_first, found) = (returned_first.unwrap(), found.unwrap());
        assert!(found || !returned_first);
    }
}
