//! The error rate of a sub-filter, and the size that a rate needs.
//!
//! A *mask* is the eight bits that a key has in one line. Everything depends on the *load*: the mean
//! number of masks that have been added to a line. The *counted load* is lower, because `insert` does
//! not count the keys that it skips as false positives.
//!
//! Only `libm` and basic arithmetic are used, so every platform makes files of the same size.

use libm::{exp, pow, sqrt};

use super::kernel::LANES;

pub const MAX_LINES_PER_KEY: u32 = 32;

/// A line with this load matches over 99.9% of masks.
const MAX_LOAD: f64 = 600.0;

/// The chance that a random mask matches a line. A line's number of masks follows a Poisson
/// distribution, so this is the weighted mean of the chance for each number.
fn line_rate(load: f64) -> f64 {
    let mut weight = exp(-load);
    let mut clear = 1.0;
    let mut rate = 0.0;
    for masks in 1..=(load + 8.0 * sqrt(load) + 24.0) as u32 {
        weight *= load / f64::from(masks);
        clear *= 63.0 / 64.0;
        rate += weight * power(1.0 - clear, LANES as u32);
    }
    rate
}

fn power(base: f64, exponent: u32) -> f64 {
    (0..exponent).fold(1.0, |product, _| product * base)
}

/// The inverse of [`line_rate`], rounded down.
fn load_for(wanted: f64) -> f64 {
    let (mut low, mut high) = (1e-30, MAX_LOAD);
    for _ in 0..40 {
        let middle = sqrt(low * high);
        if line_rate(middle) <= wanted {
            low = middle;
        } else {
            high = middle;
        }
    }
    low
}

/// The share of `load` that `insert` counts: the integral of one minus the rate, by Simpson's rule.
fn counted_load(load: f64, lines_per_key: u32) -> f64 {
    const STEPS: u32 = 16;
    let step = load / f64::from(STEPS);
    let skipped: f64 = (1..=STEPS)
        .map(|at| {
            let weight = if at == STEPS { 1 } else { 2 + 2 * (at % 2) };
            f64::from(weight) * power(line_rate(step * f64::from(at)), lines_per_key)
        })
        .sum();
    load - skipped * step / 3.0
}

/// The number of counted keys for each line, at the load where a random mask matches a line with the
/// chance `line_rate`.
pub fn keys_per_line_at(line_rate: f64, lines_per_key: u32) -> f64 {
    keys_per_line_with(load_for(line_rate), lines_per_key)
}

/// The number of counted keys for each line, at this load.
pub fn keys_per_line_with(load: f64, lines_per_key: u32) -> f64 {
    counted_load(load.min(MAX_LOAD), lines_per_key) / f64::from(lines_per_key)
}

/// How densely keys can be packed for a target.
#[derive(Clone, Copy, Debug)]
pub struct Density {
    pub lines_per_key: u32,
    pub keys_per_line: f64,
}

impl Density {
    fn with(lines_per_key: u32, target: f64) -> Self {
        let line_rate = pow(target, 1.0 / f64::from(lines_per_key));
        Self {
            lines_per_key,
            keys_per_line: keys_per_line_at(line_rate, lines_per_key),
        }
    }

    /// Each of a key's lines costs a cache miss, so this takes the fewest lines a key that give a
    /// size within 5% of the smallest.
    pub fn for_target(target: f64) -> Self {
        let improving = Self::improving(target);
        let best = improving[improving.len() - 1];
        improving
            .into_iter()
            .find(|density| density.keys_per_line * 1.05 >= best.keys_per_line)
            .unwrap_or(best)
    }

    /// The densities with 1, 2, 3... lines a key, for as long as another line saves space.
    fn improving(target: f64) -> Vec<Self> {
        let mut densities = vec![Self::with(1, target)];
        for lines_per_key in 2..=MAX_LINES_PER_KEY {
            let next = Self::with(lines_per_key, target);
            if next.keys_per_line < densities[densities.len() - 1].keys_per_line {
                break;
            }
            densities.push(next);
        }
        densities
    }

    /// The expected error rate, when a repair has filled the share `filled` of the lines with ones.
    pub fn rate(self, filled: f64) -> f64 {
        let lines_per_key = self.lines_per_key;
        if filled >= 1.0 {
            return 1.0;
        }
        // A key whose lines are all filled looks present and is never counted. So the same count
        // means a higher load on the other lines.
        let counted =
            self.keys_per_line * f64::from(lines_per_key) / (1.0 - power(filled, lines_per_key));
        // Newton's method. The counted load is concave, so this approaches from below.
        let mut load = counted;
        for _ in 0..8 {
            if load >= MAX_LOAD {
                return 1.0;
            }
            let slope = 1.0 - power(line_rate(load), lines_per_key);
            let step = (counted - counted_load(load, lines_per_key)) / slope;
            load += step;
            if step <= 1e-6 * load {
                break;
            }
        }
        let unfilled_rate = line_rate(load.min(MAX_LOAD));
        power(filled + (1.0 - filled) * unfilled_rate, lines_per_key)
    }
}

/// The chance that at least one of several sub-filters gives a false positive.
pub fn compound(rates: impl IntoIterator<Item = f64>) -> f64 {
    // The usual formula, one minus a product, would lose rates near 1e-15 to rounding.
    rates
        .into_iter()
        .fold(0.0, |sum, rate| sum + rate * (1.0 - sum))
}

#[cfg(test)]
mod tests {
    use std::f64::consts::LN_2;

    use super::*;

    /// Bits a key at `target`, over the textbook filter's, before allowing for skipped keys.
    fn relative_size(lines_per_key: u32, target: f64) -> f64 {
        let load = load_for(target.powf(1.0 / f64::from(lines_per_key)));
        512.0 * f64::from(lines_per_key) / load / (-target.ln() / (LN_2 * LN_2))
    }

    #[test]
    fn sizes_beside_the_textbook_filter() {
        for (target, lines_per_key, size, size_with_one_line) in [
            (1e-2, 1, 1.05, 1.05),
            (1e-3, 1, 1.09, 1.09),
            (1e-4, 2, 1.05, 1.23),
            (1e-6, 3, 1.05, 1.80),
            (1e-9, 4, 1.05, 4.33),
        ] {
            assert!(
                (relative_size(lines_per_key, target) - size).abs() < 0.006,
                "{target}"
            );
            assert!(
                (relative_size(1, target) - size_with_one_line).abs() < 0.006,
                "{target}"
            );
        }
        assert!((relative_size(4, 1e-12) - 1.09).abs() < 0.006);
        assert_eq!(relative_size(1, 1e-12).round(), 17.0);
    }

    #[test]
    fn fewer_lines_are_taken_within_five_percent() {
        let chosen =
            [1e-2, 1e-3, 1e-4, 1e-6, 1e-9, 1e-12].map(|p| Density::for_target(p).lines_per_key);
        assert_eq!(chosen, [1, 1, 2, 2, 3, 4]);
        let densest = [1e-2, 1e-4, 1e-6, 1e-9].map(|p| Density::improving(p).len());
        assert_eq!(densest, [1, 2, 3, 4]);
    }

    #[test]
    fn skipped_keys_cost_lines() {
        for (target, extra, within) in [
            (0.5, 0.17, 0.005),
            (0.1, 0.02, 0.005),
            (0.01, 0.002, 0.0005),
        ] {
            let load = load_for(target);
            assert!(
                (load / counted_load(load, 1) - 1.0 - extra).abs() < within,
                "{target}"
            );
        }
        let unallowed = Density {
            lines_per_key: 1,
            keys_per_line: load_for(0.5),
        };
        assert!(
            (unallowed.rate(0.0) - 0.79).abs() < 0.01,
            "{}",
            unallowed.rate(0.0)
        );
    }

    #[test]
    fn rate_and_size_are_inverses() {
        for target in [0.5, 0.1, 1e-3, 1e-6, 1e-15, 1e-40] {
            let rate = Density::for_target(target).rate(0.0);
            assert!((rate / target - 1.0).abs() < 1e-4, "{target}: {rate}");
        }
    }

    #[test]
    fn filled_lines_raise_the_rate() {
        let empty = |lines_per_key| Density {
            lines_per_key,
            keys_per_line: 0.0,
        };
        assert_eq!(empty(1).rate(0.25), 0.25);
        assert_eq!(empty(2).rate(0.25), 0.0625);
        assert_eq!(empty(2).rate(1.0), 1.0);
        let half = Density {
            lines_per_key: 1,
            keys_per_line: 20.0,
        }
        .rate(0.5);
        let doubled = Density {
            lines_per_key: 1,
            keys_per_line: 40.0,
        }
        .rate(0.0);
        assert!((half - (0.5 + 0.5 * doubled)).abs() < 1e-12);
    }

    #[test]
    fn rates_compound() {
        assert!((compound([0.05; 5]) - 0.226_219).abs() < 1e-6);
        assert!((compound([1e-17; 3]) / 3e-17 - 1.0).abs() < 1e-12);
    }
}
