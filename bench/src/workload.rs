//! The keys, and where stores go.

use std::ops::Range;

use everbloom::{Options, Writer};
use tempfile::TempDir;

pub const ERROR_RATE: f64 = 0.01;
pub const BATCH: usize = 16_384;

/// Numbers from here on are never inserted.
const ABSENT: u64 = 1 << 50;

pub type Key = [u8; 16];

/// A key that is different for each number.
pub fn key(number: u64) -> Key {
    let spread = number.wrapping_mul(0x9e37_79b9_7f4a_7c15);
    (u128::from(spread) << 64 | u128::from(spread.rotate_left(29) ^ number)).to_le_bytes()
}

pub fn keys(numbers: Range<u64>) -> Vec<Key> {
    numbers.map(key).collect()
}

pub fn absent_numbers(count: usize) -> Range<u64> {
    ABSENT..ABSENT + count as u64
}

/// Keys drawn evenly from the first `inserted` numbers.
pub fn present_numbers(count: usize, inserted: u64) -> impl Iterator<Item = u64> {
    let mut random = fastrand::Rng::with_seed(1);
    (0..count).map(move |_| random.u64(..inserted))
}

pub fn absent(count: usize) -> Vec<Key> {
    keys(absent_numbers(count))
}

pub fn present(count: usize, inserted: u64) -> Vec<Key> {
    present_numbers(count, inserted).map(key).collect()
}

pub fn defaults() -> Options {
    Options::new().error_rate(ERROR_RATE)
}

/// A directory beside the benchmark's binary, since the usual temporary directory may be in memory.
pub fn scratch() -> TempDir {
    let binary = std::env::current_exe().unwrap();
    tempfile::tempdir_in(binary.parent().unwrap()).unwrap()
}

/// Gives `take` the keys with these numbers, a batch at a time, without holding them all.
pub fn stream(numbers: Range<u64>, mut take: impl FnMut(&[Key])) {
    let mut batch = Vec::new();
    for first in numbers.clone().step_by(BATCH) {
        batch.clear();
        batch.extend((first..numbers.end.min(first + BATCH as u64)).map(key));
        take(&batch);
    }
}

/// A closed store with the first `count` keys.
pub fn filled(options: &Options, count: u64) -> TempDir {
    let store = scratch();
    let writer = Writer::create(&store, options).unwrap();
    stream(0..count, |keys| writer.append_batch(keys).unwrap());
    writer.close().unwrap();
    store
}

/// Calls `answer` with each batch of `size` keys, and counts the answers that are true.
pub fn count_true<K>(keys: &[K], size: usize, mut answer: impl FnMut(&[K], &mut [bool])) -> usize {
    let mut answers = vec![false; size];
    let mut count = 0;
    for keys in keys.chunks(size) {
        let answers = &mut answers[..keys.len()];
        answer(keys, answers);
        count += answers.iter().map(|&answer| answer as u32).sum::<u32>() as usize;
    }
    count
}
