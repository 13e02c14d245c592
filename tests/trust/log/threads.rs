//! Threads insert, ask and sync while checkpoints run.

use std::fs;
use std::sync::atomic::{AtomicU8, AtomicU64, Ordering::SeqCst};

use everbloom::{Reader, Writer};

use crate::support::log::*;
use crate::support::*;

const THREADS: u64 = 4;
const KEYS: u64 = 20_000;

/// Every thread inserts every key, in runs of its own lengths. Returns how many were new.
fn race(error_rate: f64, shares_index: bool, seed: u64) -> u64 {
    let (_scratch, store) = scratch();
    let writer = logging_store(&store, &options(error_rate, 3000).growth(1.5));
    if !shares_index {
        hide_index(&store);
    }
    let (reader, before) = (Reader::open(&store).unwrap(), writer.counters());
    let told_new: Vec<_> = (0..KEYS).map(|_| AtomicU8::new(0)).collect();
    let acknowledged = AtomicU64::new(0);

    let insert = |mut random: fastrand::Rng| {
        let mut next = 0;
        while next < KEYS {
            let length = random.choice([1, 1, 1, 7, 100, 300]).unwrap();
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
            // Without syncs this would be a bulk load, which leaves the log.
            if length > 7 {
                writer.sync().unwrap();
            }
        }
    };
    // As many keys as the log holds, so that some of them are leaving it.
    let latest = || {
        let end = acknowledged.load(SeqCst);
        end.saturating_sub(2000)..end
    };
    let mut ask_singly = || {
        for key in latest().map(key) {
            assert!(writer.contains(key).unwrap() && reader.contains(key).unwrap());
        }
    };
    let mut ask_in_batches = || {
        assert_has(&reader, latest());
        let batch = keys(latest());
        let mut present = vec![false; batch.len()];
        writer.contains_batch(&batch, &mut present).unwrap();
        assert!(!present.contains(&false));
    };
    beside(&mut [&mut ask_singly, &mut ask_in_batches], || {
        std::thread::scope(|scope| {
            for thread in 0..THREADS {
                scope.spawn(move || insert(fastrand::Rng::with_seed(seed * THREADS + thread)));
            }
        });
    });

    assert!(told_new.iter().all(|told| told.load(SeqCst) <= 1));
    let new = told_new
        .iter()
        .map(|told| u64::from(told.load(SeqCst)))
        .sum();
    let counters = writer.counters();
    assert_eq!(counters.keys_new - before.keys_new, new);
    assert_eq!(counters.keys_offered - before.keys_offered, THREADS * KEYS);
    assert!(
        counters.checkpoints >= 5 && counters.growths >= 2,
        "{counters:?}"
    );
    writer.close().unwrap();
    assert_whole(&store, 0..KEYS);
    new
}

#[test]
fn of_racing_inserts_at_most_one_says_new() {
    let rounds = quick_or_long(2, 100);
    for seed in 0..rounds {
        // Key 0 has started the log.
        assert_eq!(race(1e-12, seed % 2 == 0, seed), KEYS - 1);
        assert!(race(0.5, seed % 2 == 0, seed) < KEYS * 99 / 100);
    }
    println!("races of {THREADS} threads on a log: {}", 2 * rounds);
}

#[test]
fn many_threads_sync_each_key() {
    const SYNCERS: u64 = 16;
    let each = quick_or_long(60, 5000);
    let (_scratch, store) = scratch();
    let writer = &logging_store(&store, &options(1e-12, 500));
    let (reader, before) = (&Reader::open(&store).unwrap(), writer.counters());
    std::thread::scope(|scope| {
        for thread in 0..SYNCERS {
            scope.spawn(move || {
                for own in keys(1 + thread * each..1 + (thread + 1) * each) {
                    assert!(writer.insert(own).unwrap());
                    writer.sync_with_bookmark(&own).unwrap();
                    // It may be another thread's, whose key must be there too.
                    let bookmark = reader.bookmark().unwrap();
                    assert!(reader.contains(bookmark).unwrap());
                }
            });
        }
    });
    let counters = writer.counters();
    assert_eq!(counters.syncs - before.syncs, SYNCERS * each);
    assert_eq!(counters.keys_unsynced, 0);
    assert!(counters.checkpoints > 0);
    assert_eq!(reader.bookmark().unwrap(), writer.bookmark().unwrap());
    assert_whole(&store, 0..SYNCERS * each + 1);
}

/// The `status` file of each of the library's threads in this process.
fn background_threads() -> Vec<String> {
    let statuses = files::paths("/proc/self/task".as_ref())
        .filter_map(|task| fs::read_to_string(task.join("status")).ok());
    statuses
        .filter(|status| status.starts_with("Name:\teverbloom\n"))
        .collect()
}

fn blocked_signals(status: &str) -> u64 {
    let mask = status
        .lines()
        .find_map(|line| line.strip_prefix("SigBlk:\t"));
    u64::from_str_radix(mask.unwrap(), 16).unwrap()
}

#[test]
fn the_background_thread_takes_no_signals_and_ends_with_its_writer() {
    process::alone(|place| {
        let own = || blocked_signals(&fs::read_to_string("/proc/thread-self/status").unwrap());
        let ends: [fn(Writer); 2] = [drop, |writer| writer.close().unwrap()];
        for (end, name) in ends.into_iter().zip(["dropped", "closed"]) {
            let (store, before) = (place.join(name), own());
            let writer = store_with(&store, &options(0.01, 100), 0..1000);
            assert!(background_threads().is_empty());
            start_log(&writer);
            assert_has(&Reader::open(&store).unwrap(), 0..1000);
            wait_until(|| background_threads().len() == 1);
            let blocked = blocked_signals(&background_threads()[0]);
            for signal in [
                libc::SIGINT,
                libc::SIGTERM,
                libc::SIGHUP,
                libc::SIGUSR1,
                libc::SIGCHLD,
            ] {
                assert_eq!(blocked >> (signal - 1) & 1, 1, "signal {signal}");
            }
            assert_eq!(own(), before);
            end(writer);
            wait_until(|| background_threads().is_empty());
        }
    });
}
