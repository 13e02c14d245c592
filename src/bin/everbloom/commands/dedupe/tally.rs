//! The figures for a run's summary.

use std::fmt;

use everbloom::Keys;

use crate::input::{Selection, Totals};
use crate::text;

/// What a run has read and printed.
#[derive(Default)]
pub struct Tally {
    pub read: Totals,
    printed: u64,
    /// The expected number of new lines that were taken for known ones.
    dropped: f64,
}

impl Tally {
    /// Counts lines that got past a store whose error rate was `error_rate`.
    pub fn count(&mut self, new: &Selection, error_rate: f64) {
        self.printed += new.records() as u64;
        // A store that a repair has filled with ones has a rate of 1, and lets no key past.
        if !new.is_empty() {
            self.dropped += new.len() as f64 * error_rate / (1.0 - error_rate);
        }
    }
}

impl fmt::Display for Tally {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let dropped = match self.dropped.round() as u64 {
            0 => "probably none".to_owned(),
            lines => format!("about {}", text::count(lines)),
        };
        write!(
            formatter,
            "{} read, {} new, {dropped} dropped as false positives",
            text::counted(self.read.records, "line"),
            text::count(self.printed),
        )
    }
}
