//! A sync after every key, from one thread and from many.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use super::floor::Floor;
use super::service::Service;
use super::store::Store;
use crate::measure::{figure, row, table};
use crate::system::Written;
use crate::workload::key;

const TIME: Duration = Duration::from_secs(2);

pub fn run(store: &mut Store) {
    table(
        &store.title("A sync for every key"),
        &[
            "",
            "keys a second",
            "times the first",
            "device flushes a sync",
            "bytes a sync, process",
            "bytes a sync, device",
        ],
    );
    let mut first_speed = None;
    // `work` syncs until the deadline, and returns how often it did.
    let mut report = |name: &str, work: &mut dyn FnMut(Instant) -> u64| {
        let (before, start) = (Written::settled(), Instant::now());
        let syncs = work(start + TIME);
        let speed = syncs as f64 / start.elapsed().as_secs_f64();
        let a_sync = Written::so_far().minus(before).per(syncs);
        let times = speed / *first_speed.get_or_insert(speed);
        row!(
            name,
            figure(speed),
            figure(times),
            figure(a_sync.flushes),
            figure(a_sync.process),
            figure(a_sync.device)
        );
    };
    let writer = store.logging_writer();
    for (name, threads) in [("1 thread", 1), ("16 threads", 16)] {
        report(name, &mut |deadline| {
            let taken = AtomicU64::new(0);
            let insert = || {
                while Instant::now() < deadline {
                    writer
                        .insert(key(store.next_key + taken.fetch_add(1, Relaxed)))
                        .unwrap();
                    writer.sync().unwrap();
                }
            };
            std::thread::scope(|scope| (0..threads).for_each(|_| drop(scope.spawn(insert))));
            store.take(taken.into_inner()).count() as u64
        });
    }
    writer.close().unwrap();
    let mut floor = Floor::new();
    report("the floor, 1 thread", &mut |deadline| {
        let mut syncs = 0;
        while Instant::now() < deadline {
            floor.insert(&key(syncs));
            floor.sync(&[]);
            syncs += 1;
        }
        syncs
    });
}
