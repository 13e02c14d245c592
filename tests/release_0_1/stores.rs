//! Stores of this release, whose key `n` is `n` in four little-endian bytes.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::thread;
use std::time::{Duration, Instant};

use everbloom::{Options, Reader, Writer, verify};
use tempfile::TempDir;

/// The first sub-filter's, here and in the driver.
pub const CAPACITY: u32 = 200;

pub type Files = BTreeMap<OsString, Vec<u8>>;

/// A path for a store, in a directory of its own.
pub fn scratch() -> (TempDir, PathBuf) {
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join("store");
    (directory, path)
}

pub fn open(path: &Path) -> Writer {
    let options = Options::new().error_rate(1e-9).capacity(CAPACITY.into());
    Writer::open_or_create(path, &options.max_log_size(32 << 10)).unwrap()
}

pub fn insert(writer: &Writer, keys: Range<u32>) {
    for key in keys {
        writer.insert(key.to_le_bytes()).unwrap();
    }
}

/// Adds eight keys from `first` on, with a sync after each, which starts the log.
pub fn start_log(writer: &Writer, first: u32) {
    for key in first..first + 8 {
        insert(writer, key..key + 1);
        writer.sync().unwrap();
    }
    assert!(writer.stats().unwrap().log_bytes > 0);
}

/// Waits for the checkpoint that follows when the log has more keys than the first sub-filter takes.
pub fn wait_for_growth(writer: &Writer) {
    let began = Instant::now();
    while writer.counters().growths == 0 || writer.counters().checkpoints == 0 {
        assert!(began.elapsed().as_secs() < 120, "the chain did not grow");
        thread::sleep(Duration::from_millis(2));
    }
    // This waits for the locks that the checkpoint holds to its end.
    writer.set_key_options("whole lines").unwrap();
}

/// A store's files, without the temporary ones. Beside a writer, they are what a kill would leave.
pub fn files(path: &Path) -> Files {
    let names = fs::read_dir(path).unwrap();
    (names.map(|entry| entry.unwrap().file_name()))
        .filter(|name| !name.as_encoded_bytes().starts_with(b".everbloom-tmp-"))
        .map(|name| (name.clone(), fs::read(path.join(name)).unwrap()))
        .collect()
}

pub fn store_of(files: &Files) -> (TempDir, PathBuf) {
    let (directory, path) = scratch();
    fs::create_dir(&path).unwrap();
    for (name, bytes) in files {
        fs::write(path.join(name), bytes).unwrap();
    }
    (directory, path)
}

#[track_caller]
pub fn assert_has(path: &Path, keys: u32) {
    assert_eq!(verify(path, |_, _| ()).unwrap().damage, []);
    let reader = Reader::open(path).unwrap();
    for key in 0..keys {
        assert!(reader.contains(key.to_le_bytes()).unwrap(), "key {key}");
    }
}
