//! The parameters of a store that forgets.

use std::fmt;
use std::time::Duration;

pub const MAX_GENERATIONS: u32 = 32;
/// The most that a window's time can be: in milliseconds, about the year 144,000.
pub const MAX_TIME: u64 = (1 << 52) - 1;
const MAX_LENGTH: Duration = Duration::from_secs(100 * 365 * 86_400);

/// How long a window keeps a key, at least.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum WindowLength {
    /// For this long, in whole milliseconds.
    Time(Duration),
    /// While it is among this many latest new keys.
    Keys(u64),
}

/// In the largest unit that divides it, such as `7d`, `90m` or `1000 keys`.
impl fmt::Display for WindowLength {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        const UNITS: [(u128, &str); 4] = [
            (86_400_000, "d"),
            (3_600_000, "h"),
            (60_000, "m"),
            (1000, "s"),
        ];
        match self {
            Self::Keys(keys) => write!(formatter, "{keys} keys"),
            Self::Time(length) => {
                let divides = |(unit, _): &(u128, _)| length.as_millis().is_multiple_of(*unit);
                let (unit, name) = UNITS.into_iter().find(divides).unwrap_or((1, "ms"));
                write!(formatter, "{}{name}", length.as_millis() / unit)
            }
        }
    }
}

/// What a window was created with. These never change.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Window {
    /// How long a key stays, at least.
    pub length: WindowLength,
    /// A key is gone at most this fraction of the length late: a quarter for 4.
    pub generations: u32,
    /// Whether inserting a key again restarts its time.
    pub refresh: bool,
    /// Whether time moves only when a writer says so.
    pub event_time: bool,
}

impl Window {
    /// Says which parameter is out of range, if any is.
    pub(crate) fn validate(&self, error_rate: f64) -> Result<(), String> {
        let generations = self.generations;
        match self.length {
            WindowLength::Time(length) if length.is_zero() || length > MAX_LENGTH => Err(format!(
                "a window must be from 1 ms to 100 years long, not {length:?}"
            )),
            WindowLength::Keys(keys) if !(1..=MAX_TIME / 4).contains(&keys) => Err(format!(
                "a window must be from 1 to {} keys long, not {keys}",
                MAX_TIME / 4
            )),
            WindowLength::Keys(_) if self.event_time => {
                Err("event time does not go with a window that counts keys".into())
            }
            _ if !(1..=MAX_GENERATIONS).contains(&generations) => Err(format!(
                "a window must have from 1 to {MAX_GENERATIONS} generations, not {generations}"
            )),
            _ if self.share_of(error_rate) < 1e-15 => Err(format!(
                "the error rate of a window with {generations} generations must be at least {}e-15",
                generations + 1
            )),
            _ => Ok(()),
        }
    }

    /// The length in the window's own time, which counts milliseconds or new keys.
    pub(crate) fn extent(&self) -> u64 {
        match self.length {
            WindowLength::Time(length) => length.as_millis() as u64,
            WindowLength::Keys(keys) => keys,
        }
    }

    /// For how much of that time a generation takes keys.
    pub(crate) fn span(&self) -> u64 {
        self.extent().div_ceil(self.generations.into())
    }

    /// A generation's error rate. One more are alive than it takes to fill the window.
    pub(crate) fn share_of(&self, error_rate: f64) -> f64 {
        // The margin keeps a rate that is just large enough from being rounded below the least one.
        error_rate / f64::from(self.generations + 1) * (1.0 + 1e-15)
    }

    pub(crate) fn counts_keys(&self) -> bool {
        matches!(self.length, WindowLength::Keys(_))
    }

    pub(crate) fn follows_the_clock(&self) -> bool {
        !self.event_time && !self.counts_keys()
    }
}
