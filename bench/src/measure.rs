//! Timing, and printing what was timed.

use std::fmt;
use std::time::Instant;

pub fn seconds(work: impl FnOnce()) -> f64 {
    let start = Instant::now();
    work();
    start.elapsed().as_secs_f64()
}

pub fn milliseconds(work: impl FnOnce()) -> f64 {
    1e3 * seconds(work)
}

pub fn nanoseconds_each(count: usize, work: impl FnOnce()) -> f64 {
    seconds(work) * 1e9 / count as f64
}

/// Repeated measurements of one thing. They print as the median and half of the range.
#[derive(Clone, Default)]
pub struct Samples(Vec<f64>);

impl Samples {
    pub fn of(rounds: usize, measure: impl FnMut() -> f64) -> Self {
        Self(std::iter::repeat_with(measure).take(rounds).collect())
    }

    /// Several things measured in turn, round after round.
    pub fn interleaved<const N: usize>(
        rounds: usize,
        mut measure: impl FnMut() -> [f64; N],
    ) -> [Self; N] {
        let rounds: Vec<_> = (0..rounds).map(|_| measure()).collect();
        std::array::from_fn(|at| Self(rounds.iter().map(|round| round[at]).collect()))
    }

    pub fn push(&mut self, sample: f64) {
        self.0.push(sample);
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    fn sorted(&self) -> Vec<f64> {
        let mut sorted = self.0.clone();
        sorted.sort_by(f64::total_cmp);
        sorted
    }

    pub fn mean(&self) -> f64 {
        self.0.iter().sum::<f64>() / self.0.len() as f64
    }

    pub fn median(&self) -> f64 {
        let sorted = self.sorted();
        f64::midpoint(sorted[(sorted.len() - 1) / 2], sorted[sorted.len() / 2])
    }
}

impl fmt::Display for Samples {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let sorted = self.sorted();
        let (Some(least), Some(most)) = (sorted.first(), sorted.last()) else {
            return Ok(());
        };
        let median = self.median();
        write!(formatter, "{}", figure(median))?;
        if sorted.len() > 1 && median > 0.0 {
            write!(formatter, " ±{:.0}%", 50.0 * (most - least) / median)?;
        }
        Ok(())
    }
}

/// About three significant digits.
pub fn figure(value: f64) -> String {
    let decimals = (2.0 - value.abs().max(0.001).log10().floor()).clamp(0.0, 3.0);
    format!("{value:.*}", decimals as usize)
}

/// Starts a Markdown table.
pub fn table(title: &str, columns: &[&str]) {
    println!(
        "\n### {title}\n\n| {} |\n|{}",
        columns.join(" | "),
        "---|".repeat(columns.len())
    );
}

macro_rules! row {
    ($($cell:expr),+ $(,)?) => {
        println!("| {} |", [$($cell.to_string()),+].join(" | "))
    };
}
pub(crate) use row;
