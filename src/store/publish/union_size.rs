//! How many keys a union of sub-filters has, and whether it keeps the promised error rate.

use libm::{log1p, pow, sqrt};

use crate::Parameters;
use crate::filter::kernel::Kernel;
use crate::filter::model::{keys_per_line_at, keys_per_line_with};
use crate::filter::page::{PAGE_BITS, Page};
use crate::filter::schedule::{Shape, Usage, rate_when_full};

/// What the bits of a union show.
pub struct Measurement {
    shape: Shape,
    /// The sum of the parts' counts. A key that several parts have is in it several times.
    pub counted: u64,
    /// Pages that a repair filled with ones in some part. They say nothing of the load, and the sums
    /// below leave them out.
    pub filled_pages: u64,
    line_rates: f64,
    set_bits: u64,
}

impl Measurement {
    pub fn new(shape: Shape) -> Self {
        Self {
            shape,
            counted: 0,
            filled_pages: 0,
            line_rates: 0.0,
            set_bits: 0,
        }
    }

    pub fn add(&mut self, kernel: Kernel, page: &Page, set_bits: u32) {
        if set_bits == PAGE_BITS {
            self.filled_pages += 1;
        } else {
            self.line_rates += page.exact_line_rate(kernel);
            self.set_bits += u64::from(set_bits);
        }
    }

    fn measured_pages(&self) -> f64 {
        (self.shape.pages - self.filled_pages).max(1) as f64
    }

    fn line_rate(&self) -> f64 {
        self.line_rates / self.measured_pages()
    }

    /// The mean number of masks in a line. Each sets one of the 64 bits of every lane.
    fn load(&self) -> f64 {
        let share = self.set_bits as f64 / (self.measured_pages() * f64::from(PAGE_BITS));
        -64.0 * log1p(-share)
    }

    /// The chance that an absent key is found.
    pub fn error_rate(&self) -> f64 {
        let filled = self.filled_pages as f64 / self.shape.pages as f64;
        let line_rate = filled + (1.0 - filled) * self.line_rate();
        pow(line_rate, self.shape.lines_per_key.into())
    }

    fn in_all_lines(&self, keys_per_line: f64) -> u64 {
        (keys_per_line * self.shape.lines() as f64).round() as u64
    }

    /// Once nearly all bits are set, more keys no longer show in them.
    fn is_saturated(&self) -> bool {
        self.line_rate() > 0.99 || self.filled_pages == self.shape.pages
    }

    /// The count that one store would have if it had got all the keys, and skipped its false positives.
    fn measured_keys(&self) -> u64 {
        let lines_per_key = self.shape.lines_per_key;
        // The number of set bits gives the closer count. But a power loss leaves some pages of a part
        // fuller than others, and then only the rate shows how few more keys it can take.
        let by_bits = self.in_all_lines(keys_per_line_with(self.load(), lines_per_key));
        let by_rate = self.in_all_lines(keys_per_line_at(self.line_rate(), lines_per_key));
        match by_rate > by_bits + 2 * noise(self.shape.capacity) {
            true => by_rate,
            false => by_bits,
        }
    }

    /// The number of keys, with those that were skipped as false positives. The sum of the parts' counts
    /// is exact, unless the bits show that the parts overlap.
    pub fn distinct_keys(&self) -> u64 {
        let by_bits = self.in_all_lines(self.load() / f64::from(self.shape.lines_per_key));
        let measured = by_bits.max(self.measured_keys());
        match self.is_saturated() || self.counted <= measured + noise(measured) {
            true => self.counted,
            false => measured,
        }
    }

    /// Whether the union is no fuller than a sub-filter of this shape can get. A full one measures a
    /// little above its capacity as often as a little below.
    pub fn fits(&self) -> bool {
        let capacity = self.shape.capacity;
        self.counted <= capacity
            || !self.is_saturated() && self.measured_keys() <= capacity + noise(capacity)
    }

    /// Whether the filled pages alone take the store past its promised rate.
    pub fn is_spoilt_by_repairs(&self, parameters: &Parameters) -> bool {
        let usage = Usage {
            filled_pages: self.filled_pages,
            ..Usage::empty(self.shape)
        };
        self.filled_pages > 0 && rate_when_full(&[usage]) > parameters.error_rate
    }
}

/// How far a count of this many keys may be off when it is measured from the set bits. The standard
/// deviation is about a quarter of the square root, and at the highest error rates a third.
fn noise(keys: u64) -> u64 {
    (1.5 * sqrt(keys as f64)).ceil() as u64
}
