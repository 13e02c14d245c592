//! The work of a service: rounds of inserts, each followed by a sync with a bookmark.

use std::ops::Range;
use std::time::{Duration, Instant};

use everbloom::Writer;

use crate::measure::{Samples, milliseconds};
use crate::system::Written;
use crate::workload::{Key, key};

pub const ROUND_KEYS: u64 = 200;
pub const BOOKMARK_BYTES: usize = 64;

pub trait Service {
    /// Adds the key unless it is there already.
    fn insert(&mut self, key: &Key);
    fn sync(&mut self, bookmark: &[u8]);

    /// Runs a round, and returns how many milliseconds it took.
    fn round(&mut self, numbers: Range<u64>) -> f64 {
        let bookmark = bookmark(numbers.end);
        milliseconds(|| {
            numbers.for_each(|number| self.insert(&key(number)));
            self.sync(&bookmark);
        })
    }

    /// Runs a round, and returns how many milliseconds its slowest call took.
    fn slowest_call(&mut self, numbers: Range<u64>) -> f64 {
        let bookmark = bookmark(numbers.end);
        let inserts = numbers.map(|number| milliseconds(|| self.insert(&key(number))));
        inserts
            .fold(0.0, f64::max)
            .max(milliseconds(|| self.sync(&bookmark)))
    }
}

fn bookmark(position: u64) -> [u8; BOOKMARK_BYTES] {
    std::array::from_fn(|at| position.to_le_bytes()[at % 8])
}

impl Service for Writer {
    fn insert(&mut self, key: &Key) {
        Writer::insert(self, key).unwrap();
    }

    fn sync(&mut self, bookmark: &[u8]) {
        self.sync_with_bookmark(bookmark).unwrap();
    }
}

/// What rounds cost when they run as fast as they can.
pub struct Outcome {
    pub name: String,
    pub keys_at_start: u64,
    pub keys_added: u64,
    pub milliseconds: Samples,
    pub a_key: Written,
}

/// Runs rounds until `is_done`, which is told how many keys they have added.
pub fn run_until<S: Service>(
    name: &str,
    service: &mut S,
    keys_at_start: u64,
    mut is_done: impl FnMut(&S, u64) -> bool,
) -> Outcome {
    let (before, mut milliseconds, mut keys_added) = (Written::settled(), Samples::default(), 0);
    while !is_done(service, keys_added) {
        let first = keys_at_start + keys_added;
        milliseconds.push(service.round(first..first + ROUND_KEYS));
        keys_added += ROUND_KEYS;
    }
    let a_key = Written::so_far().minus(before).per(keys_added);
    Outcome {
        name: name.into(),
        keys_at_start,
        keys_added,
        milliseconds,
        a_key,
    }
}

/// Holds rounds to a number of keys a second. After a slow round it lets them catch up.
pub struct Pace {
    interval: Duration,
    next: Instant,
}

impl Pace {
    pub fn new(keys_a_second: u64) -> Self {
        let interval = Duration::from_secs_f64(ROUND_KEYS as f64 / keys_a_second as f64);
        Self {
            interval,
            next: Instant::now(),
        }
    }

    pub fn wait(&mut self) {
        self.next += self.interval;
        std::thread::sleep(self.next.saturating_duration_since(Instant::now()));
    }
}
