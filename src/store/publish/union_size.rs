//! How many keys a union of sub-filters has, and whether it keeps the promised error rate.

use libm::{ceil, log, log1p, pow, sqrt};

use crate::Parameters;
use crate::filter::kernel::Kernel;
use crate::filter::model::{keys_per_line_at, keys_per_line_with};
use crate::filter::page::{PAGE_BITS, Page};
use crate::filter::schedule::{MAX_PAGES, Shape, Usage, rate_when_full};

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

    fn rate_with(&self, filled_share: f64) -> f64 {
        let line_rate = filled_share + (1.0 - filled_share) * self.line_rate();
        pow(line_rate, self.shape.lines_per_key.into())
    }

    /// The chance that an absent key is found.
    pub fn error_rate(&self) -> f64 {
        self.rate_with(self.filled_pages as f64 / self.shape.pages as f64)
    }

    /// The sum of the parts' counts is exact, unless the bits show that the parts overlap.
    fn sum_or(&self, keys_per_line: f64) -> u64 {
        let measured = (keys_per_line * self.shape.lines() as f64).round() as u64;
        // Once nearly all bits are set, more keys no longer show in them.
        let is_saturated = self.line_rate() > 0.99 || self.filled_pages == self.shape.pages;
        match is_saturated || self.counted <= measured + noise(measured) {
            true => self.counted,
            false => measured,
        }
    }

    /// The count that one store would have if it had got all the keys.
    pub fn keys(&self) -> u64 {
        let Shape {
            lines_per_key,
            capacity,
            ..
        } = self.shape;
        // The number of set bits gives the closer count. But a power loss leaves some pages of a part
        // fuller than others, and then only the rate shows how few more keys it can take.
        let by_bits = keys_per_line_with(self.load(), lines_per_key);
        let by_rate = keys_per_line_at(self.line_rate(), lines_per_key);
        let is_uneven = (by_rate - by_bits) * self.shape.lines() as f64 > noise(capacity) as f64;
        self.sum_or(if is_uneven { by_rate } else { by_bits })
    }

    /// The same, with the keys that so full a store would have skipped as false positives.
    pub fn distinct_keys(&self) -> u64 {
        let per_line = self.load() / f64::from(self.shape.lines_per_key);
        self.sum_or(per_line).max(self.keys())
    }

    /// Whether the union has no more keys than one sub-filter of this shape takes.
    pub fn fits(&self, parameters: &Parameters) -> bool {
        let Shape {
            capacity, target, ..
        } = self.shape;
        // A union of exactly the capacity measures a little more as often as a little less.
        self.keys() <= capacity
            || self.keys() <= capacity + noise(capacity)
                && self.rate_with(0.0) <= target + unspent_rate(parameters, self.shape)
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

/// How far a measured count of this many keys may be from the true one.
fn noise(keys: u64) -> u64 {
    (3.0 * sqrt(keys as f64)) as u64
}

/// The part of the promised rate that is kept for sub-filters too large to exist.
fn unspent_rate(parameters: &Parameters, first: Shape) -> f64 {
    let growths = ceil(log(MAX_PAGES as f64 / first.pages as f64) / log(parameters.growth));
    match parameters.no_growth {
        true => 0.0,
        false => parameters.error_rate * pow(parameters.tightening, growths + 2.0),
    }
}
