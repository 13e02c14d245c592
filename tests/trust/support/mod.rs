//! What the tests have in common.

pub mod disk;
pub mod files;
pub mod log;
#[allow(unsafe_code)]
pub mod process;
#[allow(unsafe_code)]
pub mod seccomp;

use std::fmt::Debug;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::{Duration, Instant};

use everbloom::{Builder, Error, ErrorKind, Options, Reader, ShipOptions, Stats, Writer, verify};
use tempfile::TempDir;

/// Only a hang takes this long.
pub const PATIENCE: Duration = Duration::from_secs(120);

pub fn quick_or_long<T>(quick: T, long: T) -> T {
    match std::env::var_os("EVERBLOOM_LONG").is_some_and(|value| value == "1") {
        true => long,
        false => quick,
    }
}

pub fn options(error_rate: f64, capacity: u64) -> Options {
    let options = Options::new().seed(11);
    options.capacity(capacity).error_rate(error_rate)
}

pub fn key(number: u64) -> [u8; 8] {
    number.to_le_bytes()
}

pub fn keys(numbers: Range<u64>) -> Vec<[u8; 8]> {
    numbers.map(key).collect()
}

/// A directory, and the path of a store in it that does not exist yet.
pub fn scratch() -> (TempDir, PathBuf) {
    let scratch = tempfile::tempdir().unwrap();
    let store = scratch.path().join("store");
    (scratch, store)
}

pub fn open_writer(path: &Path) -> Writer {
    Writer::open(path, &Options::new()).unwrap()
}

/// Returns how many were new.
pub fn insert_all(writer: &Writer, numbers: Range<u64>) -> u64 {
    let keys = keys(numbers);
    let mut new = vec![false; keys.len()];
    writer.insert_batch(&keys, &mut new).unwrap();
    new.into_iter().map(u64::from).sum()
}

pub fn store_with(path: &Path, options: &Options, numbers: Range<u64>) -> Writer {
    let writer = Writer::create(path, options).unwrap();
    insert_all(&writer, numbers);
    writer
}

/// Builds a store, in place of any that is there.
pub fn build(path: &Path, numbers: Range<u64>) -> Result<Stats, Error> {
    let replace = ShipOptions::new().replace(true);
    let mut builder = Builder::new(path, &Options::new().error_rate(0.01), &replace)?;
    builder.add_batch(&keys(numbers))?;
    builder.finish(|_, _| ())
}

pub fn count_present(reader: &Reader, numbers: Range<u64>) -> u64 {
    let keys = keys(numbers);
    let mut present = vec![false; keys.len()];
    reader.contains_batch(&keys, &mut present).unwrap();
    present.into_iter().map(u64::from).sum()
}

#[track_caller]
pub fn assert_has(reader: &Reader, numbers: Range<u64>) {
    let missing = numbers.end - numbers.start - count_present(reader, numbers.clone());
    assert_eq!(missing, 0, "false negatives among {numbers:?}");
}

#[track_caller]
pub fn assert_sound(path: &Path) {
    assert_eq!(verify(path, |_, _| ()).unwrap().damage, []);
}

#[track_caller]
pub fn assert_whole(path: &Path, numbers: Range<u64>) {
    assert_has(&Reader::open(path).unwrap(), numbers);
    assert_sound(path);
}

/// The share of keys that no test inserts which the store reports present.
pub fn measured_rate(path: &Path, trials: u64) -> f64 {
    let absent = 1 << 60..(1 << 60) + trials;
    count_present(&Reader::open(path).unwrap(), absent) as f64 / trials as f64
}

#[track_caller]
pub fn assert_fails<T: Debug>(
    result: Result<T, impl Into<Error>>,
    kind: ErrorKind,
    words: &str,
) -> Error {
    let error = result.map_err(Into::into).unwrap_err();
    assert_eq!(error.kind(), kind, "{error}");
    assert!(error.to_string().contains(words), "{error}");
    error
}

#[track_caller]
pub fn wait_until(mut condition: impl FnMut() -> bool) {
    let start = Instant::now();
    while !condition() {
        assert!(start.elapsed() < PATIENCE, "waited too long");
        std::thread::sleep(Duration::from_micros(100));
    }
}

/// Runs `work`, while a thread for each of `others` calls it again and again, at least once.
pub fn beside<T>(others: &mut [&mut (dyn FnMut() + Send)], work: impl FnOnce() -> T) -> T {
    struct StopOnDrop<'a>(&'a AtomicBool);
    impl Drop for StopOnDrop<'_> {
        fn drop(&mut self) {
            self.0.store(true, SeqCst);
        }
    }
    let stopped = &AtomicBool::new(false);
    std::thread::scope(|scope| {
        let _stop = StopOnDrop(stopped);
        for other in others {
            scope.spawn(move || {
                other();
                while !stopped.load(SeqCst) {
                    std::thread::yield_now();
                    other();
                }
            });
        }
        work()
    })
}
