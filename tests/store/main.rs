//! The library's promises for a store that one process uses.

mod batches;
mod case;
mod counts;
mod fast_path;
mod findings;
mod kernel;
mod limits;
mod log;
mod model;
mod opening;
mod prehashing;
mod preload;
mod progress;
mod rate;
mod reading;
mod schedule;
mod transactions;
mod window;

use std::ops::Range;
use std::path::Path;

use everbloom::{Options, Stats, Writer};
use tempfile::TempDir;

fn options(error_rate: f64, capacity: u64) -> Options {
    Options::new()
        .error_rate(error_rate)
        .capacity(capacity)
        .seed(7)
}

fn numbered(range: Range<u64>) -> Vec<[u8; 8]> {
    range.map(u64::to_le_bytes).collect()
}

fn bytes_on_disk(store: &Path) -> u64 {
    let files = std::fs::read_dir(store).unwrap();
    files
        .map(|file| file.unwrap().metadata().unwrap().len())
        .sum()
}

fn closed_store(options: &Options, keys: u64) -> TempDir {
    let store = tempfile::tempdir().unwrap();
    let writer = Writer::create(&store, options).unwrap();
    writer.append_batch(&numbered(0..keys)).unwrap();
    writer.close().unwrap();
    store
}

fn stats(store: impl AsRef<Path>) -> Stats {
    everbloom::Reader::open(store).unwrap().stats().unwrap()
}

/// Changes a file in place.
fn edit(store: &TempDir, name: &str, change: impl FnOnce(&mut Vec<u8>)) {
    let path = store.path().join(name);
    let mut bytes = std::fs::read(&path).unwrap();
    change(&mut bytes);
    std::fs::write(path, bytes).unwrap();
}
