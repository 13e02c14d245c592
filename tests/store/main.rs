//! The library's promises for a store whose disk behaves.

mod batches;
mod limits;
mod model;
mod opening;
mod prehashing;
mod rate;
mod schedule;

use std::ops::Range;
use std::path::Path;

use everbloom::Options;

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
