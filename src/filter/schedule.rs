//! A store's parameters, and the chain of sub-filters that follows from them.

use libm::{ceil, pow};

use super::hash::Hashing;
use super::model::{Density, MAX_LINES_PER_KEY, compound};
use super::page::LINES_PER_PAGE;
use super::window::Window;

/// Enough for a store to reach [`MAX_PAGES`] from a capacity of one key, at the slowest growth.
pub const MAX_SUB_FILTERS: usize = 128;

/// 64 TiB in one sub-filter: half of a process's address space.
pub const MAX_PAGES: u64 = 1 << 34;

/// What a store was created with. These never change.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Parameters {
    /// The promised chance, at any size, that an absent key is reported present.
    pub error_rate: f64,
    /// How many keys the first sub-filter holds.
    pub capacity: u64,
    /// How many times more keys each sub-filter holds than the one before.
    pub growth: f64,
    /// Each sub-filter's target, as a share of the one before.
    pub tightening: f64,
    /// Whether there is only ever one sub-filter, with the whole error rate.
    pub no_growth: bool,
    /// The seed of the hash function.
    pub seed: u64,
    /// Whether keys that differ only in the case of ASCII letters are one key.
    pub ignore_case: bool,
    /// When keys are forgotten, or `None` if they never are. In a window, the capacity is a first
    /// guess at the keys in one window, and the growth and tightening are those of each generation.
    pub window: Option<Window>,
}

impl Parameters {
    /// How such a store hashes its keys, for [`Prehashed`](crate::Prehashed).
    #[inline(always)]
    pub fn hashing(&self) -> Hashing {
        Hashing {
            seed: self.seed,
            ignore_case: self.ignore_case,
        }
    }

    /// Says which parameter is out of range, if any is.
    pub(crate) fn validate(&self) -> Result<(), String> {
        if self.capacity == 0 {
            return Err("the capacity must be at least 1".into());
        }
        for (name, value, low, high) in [
            ("error rate", self.error_rate, 1e-15, 0.5),
            ("growth", self.growth, 1.5, 16.0),
            ("tightening", self.tightening, 0.5, 0.95),
        ] {
            if !(low..=high).contains(&value) {
                return Err(format!(
                    "the {name} must be from {low:?} to {high:?}, not {value:?}"
                ));
            }
        }
        (self.window).map_or(Ok(()), |window| window.validate(self.error_rate))
    }

    pub(crate) fn max_sub_filters(&self) -> usize {
        if self.no_growth { 1 } else { MAX_SUB_FILTERS }
    }

    /// The capacity of the sub-filter that comes after `chain`, if no size cap shrinks it.
    fn next_capacity(&self, chain: &[Usage]) -> u64 {
        let first = self.capacity as f64;
        let scheduled = |index: usize| ceil(first * pow(self.growth, index as f64)) as u64;
        let capacities = || chain.iter().map(|usage| usage.shape.capacity);
        if capacities().eq((0..chain.len()).map(scheduled)) {
            return scheduled(chain.len());
        }
        // A size cap shrank an earlier sub-filter, so the index overstates the store's size. This
        // is the same geometric series, written in terms of the keys that the chain holds.
        let held = capacities().sum::<u64>() as f64;
        ceil(first + (self.growth - 1.0) * held) as u64
    }

    /// The sub-filter that comes after `chain`, shrunk to `max_pages` if it is larger.
    pub(crate) fn next_shape(&self, chain: &[Usage], max_pages: u64) -> Option<Shape> {
        let index = chain.len() as f64;
        if max_pages == 0 || chain.len() >= self.max_sub_filters() {
            return None;
        }
        let mut target = self.error_rate;
        if !self.no_growth {
            let mut unspent = pow(self.tightening, index) * self.error_rate;
            if chain.iter().any(|usage| usage.filled_pages > 0) {
                // Filled pages use up part of the error rate that later sub-filters would have had.
                let left = self.error_rate - rate_when_full(chain);
                unspent = if left > 0.0 {
                    left.min(unspent)
                } else {
                    unspent
                };
            }
            target = unspent * (1.0 - self.tightening);
        }
        let capacity = self.next_capacity(chain);

        let density = Density::for_target(target);
        // New keys crowd into the share of the lines that they can reach, so the sub-filter is made
        // larger. If over half are blocked, the promised rate is broken whatever its size.
        let reachable = 1.0 - chain.iter().map(Usage::blocked_share).sum::<f64>().min(0.5);
        let keys_per_page = density.keys_per_line * LINES_PER_PAGE as f64 * reachable;
        let mut shape = Shape {
            capacity,
            target,
            pages: ceil(capacity as f64 / keys_per_page) as u64,
            lines_per_key: density.lines_per_key,
        };
        if shape.pages > max_pages {
            shape.pages = max_pages;
            shape.capacity = (max_pages as f64 * keys_per_page) as u64;
        }
        shape.is_valid(self).then_some(shape)
    }
}

/// A sub-filter's size and its target error rate. They are stored in its file, since a size cap or a
/// repair makes them differ from what the parameters would give.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Shape {
    pub capacity: u64,
    pub target: f64,
    pub pages: u64,
    pub lines_per_key: u32,
}

impl Shape {
    pub fn is_valid(&self, parameters: &Parameters) -> bool {
        // No target lets a page hold this many, so sums of capacities cannot overflow.
        const MAX_KEYS_PER_PAGE: u64 = 1 << 14;
        (1..=MAX_PAGES).contains(&self.pages)
            && (1..=self.pages * MAX_KEYS_PER_PAGE).contains(&self.capacity)
            && (1..=MAX_LINES_PER_KEY).contains(&self.lines_per_key)
            && (f64::MIN_POSITIVE..=parameters.error_rate).contains(&self.target)
    }

    pub fn lines(&self) -> u64 {
        self.pages * LINES_PER_PAGE as u64
    }
}

/// A sub-filter and how much of it is used.
#[derive(Clone, Copy, Debug)]
pub struct Usage {
    pub shape: Shape,
    pub keys: u64,
    /// Pages that a repair filled with ones.
    pub filled_pages: u64,
}

impl Usage {
    pub fn empty(shape: Shape) -> Self {
        Self {
            shape,
            keys: 0,
            filled_pages: 0,
        }
    }

    fn filled_share(&self) -> f64 {
        self.filled_pages as f64 / self.shape.pages as f64
    }

    /// The share of all keys whose lines are all in filled pages. They look present, so `insert` never
    /// adds them to a later sub-filter.
    fn blocked_share(&self) -> f64 {
        pow(self.filled_share(), self.shape.lines_per_key.into())
    }

    /// The error rate with `keys` keys, if they are crowded into the share `reachable` of the lines.
    fn rate(&self, keys: u64, reachable: f64) -> f64 {
        let density = Density {
            lines_per_key: self.shape.lines_per_key,
            keys_per_line: keys as f64 / self.shape.lines() as f64 / reachable,
        };
        density.rate(self.filled_share())
    }
}

/// Each sub-filter, with the share of its lines that inserts can reach.
///
/// A key's line is at the same relative position in every sub-filter. So a filled page blocks the
/// keys that would go to that part of each later sub-filter, and the other parts get more.
fn with_reachable_share(chain: &[Usage]) -> impl Iterator<Item = (&Usage, f64)> {
    chain.iter().scan(1.0, |reachable, usage| {
        let own = *reachable;
        *reachable = (own - usage.blocked_share()).max(f64::EPSILON);
        Some((usage, own))
    })
}

/// The estimated error rate of a chain.
pub fn current_rate(chain: &[Usage]) -> f64 {
    compound(
        with_reachable_share(chain).map(|(usage, reachable)| usage.rate(usage.keys, reachable)),
    )
}

/// The error rate of a chain once its sub-filters are full.
pub fn rate_when_full(chain: &[Usage]) -> f64 {
    compound(with_reachable_share(chain).map(|(usage, reachable)| {
        let Shape {
            capacity, target, ..
        } = usage.shape;
        match usage.filled_pages == 0 && reachable == 1.0 {
            true => target,
            false => usage.rate(capacity, reachable).max(target),
        }
    }))
}

#[cfg(test)]
mod tests {
    use super::*;

    const PARAMETERS: Parameters = Parameters {
        error_rate: 0.01,
        capacity: 10_000_000,
        growth: 2.0,
        tightening: 0.85,
        no_growth: false,
        seed: 0,
        ignore_case: false,
        window: None,
    };

    fn after(chain: &[Usage]) -> Shape {
        PARAMETERS.next_shape(chain, MAX_PAGES).unwrap()
    }

    /// The first sub-filter, with one page in `every` filled.
    fn repaired(every: u64) -> Usage {
        let shape = after(&[]);
        assert_eq!(shape.lines_per_key, 1);
        Usage {
            filled_pages: shape.pages / every,
            ..Usage::empty(shape)
        }
    }

    #[test]
    fn the_next_target_is_a_share_of_what_a_repair_left() {
        let chain = [repaired(200)];
        let left = 0.01 - rate_when_full(&chain);
        assert!((0.003..0.004).contains(&left), "{left}");
        assert!((after(&chain).target / (0.15 * left) - 1.0).abs() < 1e-12);
    }

    #[test]
    fn the_next_sub_filter_is_larger_by_the_share_that_keys_cannot_reach() {
        let plain = after(&[Usage::empty(after(&[]))]);
        let enlarged = after(&[repaired(4)]);
        assert_eq!(enlarged.target, plain.target);
        let ratio = plain.pages as f64 / enlarged.pages as f64;
        assert!((ratio - 0.75).abs() < 1e-3, "{ratio}");
    }

    #[test]
    fn a_repair_crowds_a_later_sub_filter_that_was_sized_before_it() {
        let (first, plain) = (repaired(4), after(&[Usage::empty(after(&[]))]));
        let full = [first, Usage::empty(plain)].map(|usage| Usage {
            keys: usage.shape.capacity,
            ..usage
        });
        assert_eq!(rate_when_full(&full), current_rate(&full));
        let uncrowded = compound([rate_when_full(&[first]), plain.target]);
        assert!(rate_when_full(&full) > uncrowded + plain.target);
    }
}
