//! The store that the suite's cases add their keys to.

use everbloom::{Options, Reader, Stats, Writer};
use tempfile::TempDir;

use crate::workload::{self, filled, key};

/// The size of one key's record in the log.
pub const SLOT_BYTES: u64 = 16;
/// A checkpoint starts when this share of the log's slots is in use.
pub const CHECKPOINT_SHARE: f64 = 0.85;

pub struct Store {
    pub directory: TempDir,
    pub rate: &'static str,
    /// Every key with a lower number is in the store.
    pub next_key: u64,
}

impl Store {
    /// A store under 100 million keys starts smaller, so that its chain has the same shape.
    pub fn filled((rate, error_rate): (&'static str, f64), keys: u64) -> Self {
        let options = Options::new()
            .error_rate(error_rate)
            .capacity(keys.min(100_000_000) / 10);
        Self {
            directory: filled(&options, keys),
            rate,
            next_key: keys,
        }
    }

    pub fn title(&self, subject: &str) -> String {
        format!("{subject} ({} keys at {})", self.next_key, self.rate)
    }

    pub fn reader(&self) -> Reader {
        Reader::open(&self.directory).unwrap()
    }

    pub fn writer(&self) -> Writer {
        Writer::open(&self.directory, &Options::new()).unwrap()
    }

    /// A writer with the whole store in memory, which has synced until its log started.
    pub fn logging_writer(&mut self) -> Writer {
        let writer = self.writer();
        writer.preload(|_, _| ()).unwrap();
        for _ in 0..100 {
            writer.insert(key(self.take(1).start)).unwrap();
            writer.sync().unwrap();
            if log_slots(&writer) > 0 {
                return writer;
            }
        }
        panic!("the log did not start");
    }

    /// The numbers of the next new keys.
    pub fn take(&mut self, count: u64) -> std::ops::Range<u64> {
        self.next_key += count;
        self.next_key - count..self.next_key
    }

    /// Adds keys in bulk, without a log.
    pub fn load(&mut self, count: u64) {
        let writer = Writer::open(&self.directory, &Options::new().max_log_size(0)).unwrap();
        workload::stream(self.take(count), |keys| writer.append_batch(keys).unwrap());
        writer.close().unwrap();
    }
}

pub fn log_slots(writer: &Writer) -> u64 {
    writer.stats().unwrap().log_bytes / SLOT_BYTES
}

/// How many more keys the store takes before it grows.
pub fn room(stats: &Stats) -> u64 {
    let capacity: u64 = stats.sub_filters.iter().map(|sub| sub.capacity).sum();
    capacity.saturating_sub(stats.keys)
}
