//! Several threads or processes on one store.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread;

use everbloom::{Options, Reader, Writer};

use crate::measure::{Samples, nanoseconds_each, row, seconds, table};
use crate::settings::Settings;
use crate::system;
use crate::workload::{self, BATCH, count_true, defaults, filled, scratch};

pub fn run(settings: &Settings) {
    readers(settings);
    writers(settings);
}

fn readers(settings: &Settings) {
    // Each reader gets half of the keys, so that neither warms the cache for the other.
    let absent = workload::absent(40_000_000);
    let halves: Vec<_> = absent.chunks(absent.len() / 2).collect();
    let [threads, processes, slow_writer, busy_writer] =
        Samples::interleaved(2 * settings.rounds + 1, || {
            // The store has just grown, so the writer below does not lengthen the chain.
            let mut next_key = settings.keys / 100 * 64;
            let store = filled(&defaults(), next_key);
            let reader = Reader::open(&store).unwrap();
            let read = |keys| {
                count_true(keys, BATCH, |keys, present| {
                    reader.contains_batch(keys, present).unwrap()
                });
            };
            read(halves[0]);
            let alone = seconds(|| read(halves[0]));
            let threads = seconds(|| {
                thread::scope(|scope| {
                    halves
                        .iter()
                        .for_each(|&keys| drop(scope.spawn(move || read(keys))))
                })
            });
            // A child maps its pages afresh, so one child is what two are compared with.
            let forked = |count| {
                seconds(|| {
                    let children: Vec<_> = halves[..count]
                        .iter()
                        .map(|&keys| system::fork(|| read(keys)))
                        .collect();
                    children.into_iter().for_each(system::Child::wait);
                })
            };
            let processes = 2.0 * forked(1) / forked(2);

            let writer = Writer::open(&store, &Options::new()).unwrap();
            let mut beside_writer = |batch: u64| {
                let done = AtomicBool::new(false);
                thread::scope(|scope| {
                    scope.spawn(|| {
                        // The same keys each round would all be repeats, and write nothing.
                        while !done.load(Relaxed) {
                            let keys = workload::keys(next_key..next_key + batch);
                            writer
                                .insert_batch(&keys, &mut vec![false; keys.len()])
                                .unwrap();
                            next_key += batch;
                        }
                    });
                    let time = seconds(|| read(halves[0]));
                    done.store(true, Relaxed);
                    time
                })
            };
            let (slow, busy) = (beside_writer(1), beside_writer(BATCH as u64));
            let alone_meanwhile = f64::midpoint(alone, seconds(|| read(halves[0])));
            [
                2.0 * alone / threads,
                processes,
                slow / alone_meanwhile,
                busy / alone_meanwhile,
            ]
        });
    table("Readers, with batches of absent keys", &["", "times"]);
    row!("keys a second of two threads, over one", threads);
    row!("keys a second of two processes, over one", processes);
    row!(
        "time beside a writer of single keys, over alone",
        slow_writer
    );
    row!("time beside a writer of batches, over alone", busy_writer);
}

fn writers(settings: &Settings) {
    let keys = workload::keys(0..settings.keys / 10);
    table(
        &format!(
            "Threads that share a writer to insert {} keys, in ns a key overall",
            keys.len()
        ),
        &["threads", "one key a call", "batches"],
    );
    for threads in [1, 2, 200] {
        let [single, batched] = Samples::interleaved(settings.rounds, || {
            [false, true].map(|batches| {
                let store = scratch();
                let writer = &Writer::create(&store, &defaults()).unwrap();
                let insert = move |keys| match batches {
                    true => count_true(keys, BATCH, |keys, new| {
                        writer.insert_batch(keys, new).unwrap()
                    }),
                    false => keys
                        .iter()
                        .filter(|key| writer.insert(key).unwrap())
                        .count(),
                };
                let shares = keys.chunks(keys.len().div_ceil(threads));
                nanoseconds_each(keys.len(), || {
                    thread::scope(|scope| {
                        shares.for_each(|keys| drop(scope.spawn(move || insert(keys))))
                    });
                })
            })
        });
        row!(threads, single, batched);
    }
}
