//! What a program pays when it starts: a short run, and reading the store into memory.

use std::fs::{self, File};
use std::io::Read;

use super::store::Store;
use crate::measure::{Samples, milliseconds, row, table};
use crate::system::{self, Written};
use crate::workload::key;

/// It uses only calls that release 0.1 has, so that the two can be compared.
pub fn short_run(store: &mut Store, rounds: usize) {
    table(
        &store.title("Open, 1000 inserts, close"),
        &["ms", "KiB, process", "KiB, device"],
    );
    let [time, process, device] = Samples::interleaved(4 * rounds + 1, || {
        let before = Written::settled();
        let time = milliseconds(|| {
            let writer = store.writer();
            for number in store.take(1000) {
                writer.insert(key(number)).unwrap();
            }
            writer.close().unwrap();
        });
        let kib = Written::so_far().minus(before).per(1024);
        [time, kib.process, kib.device]
    });
    row!(time, process, device);
}

pub fn preload(store: &Store, rounds: usize) {
    let bytes = store.reader().stats().unwrap().bytes;
    table(
        &store.title(&format!(
            "Reading {} MiB from an empty page cache",
            bytes >> 20
        )),
        &["`preload`, ms", "`read` in sequence, ms", "times"],
    );
    let mut buffer = vec![0; 1 << 20];
    let [preload, read, times] = Samples::interleaved(rounds, || {
        system::evict(&store.directory);
        let read = milliseconds(|| {
            for entry in fs::read_dir(&store.directory).unwrap() {
                let mut file = File::open(entry.unwrap().path()).unwrap();
                while file.read(&mut buffer).unwrap() > 0 {}
            }
        });
        system::evict(&store.directory);
        let mut reader = None;
        let preload = milliseconds(|| reader.insert(store.reader()).preload(|_, _| ()).unwrap());
        [preload, read, preload / read]
    });
    row!(preload, read, times);
}
