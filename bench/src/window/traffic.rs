//! Steady traffic into a window, whose event time moves in step with the keys.

use std::ops::Range;
use std::path::Path;
use std::time::{Duration, SystemTime};

use everbloom::{Options, Writer};
use tempfile::TempDir;

use crate::measure::seconds;
use crate::workload::{BATCH, scratch, stream};

const WINDOW: Duration = Duration::from_secs(7 * 86_400);

pub struct Traffic {
    pub store: TempDir,
    keys_a_window: u64,
    pub sent: u64,
}

impl Traffic {
    pub fn after_two_windows(options: &Options, keys_a_window: u64) -> Self {
        let store = scratch();
        Writer::create(&store, &options.clone().window(WINDOW).event_time(true)).unwrap();
        let mut traffic = Self {
            store,
            keys_a_window,
            sent: 0,
        };
        // It stops just short of a turn, when the window is at its largest.
        traffic.send(2 * keys_a_window - BATCH as u64);
        traffic
    }

    pub fn writer(&self) -> Writer {
        Writer::open(&self.store, &Options::new()).unwrap()
    }

    /// Moves the time to that of the key with this number.
    pub fn advance(&self, writer: &Writer, number: u64) {
        let elapsed = WINDOW.mul_f64(number as f64 / self.keys_a_window as f64);
        writer
            .advance_time(SystemTime::UNIX_EPOCH + elapsed)
            .unwrap();
    }

    /// Gives the ns a key.
    pub fn send(&mut self, count: u64) -> f64 {
        let numbers = self.sent..self.sent + count;
        self.sent += count;
        timed_inserts(self.writer(), numbers, |writer, number| {
            self.advance(writer, number)
        })
    }
}

/// Inserts the keys in batches and closes the writer. Gives the ns a key, without that of making them.
pub fn timed_inserts(
    writer: Writer,
    numbers: Range<u64>,
    before_batch: impl Fn(&Writer, u64),
) -> f64 {
    let (mut next, mut time, mut new) = (numbers.start, 0.0, vec![false; BATCH]);
    stream(numbers.clone(), |keys| {
        time += seconds(|| {
            before_batch(&writer, next);
            writer.insert_batch(keys, &mut new[..keys.len()]).unwrap();
        });
        next += keys.len() as u64;
    });
    time += seconds(|| writer.close().unwrap());
    1e9 * time / numbers.count() as f64
}

/// The lengths of all files under a directory. One that is deleted meanwhile counts as empty.
pub fn bytes_under(path: &Path) -> u64 {
    match path.read_dir() {
        Ok(entries) => entries
            .flatten()
            .map(|entry| bytes_under(&entry.path()))
            .sum(),
        Err(_) => path.metadata().map_or(0, |file| file.len()),
    }
}
