//! The wall clock, in milliseconds since 1970. An earlier time reads as 0.

use std::time::{SystemTime, UNIX_EPOCH};

use super::sys;
use crate::filter::window::MAX_TIME;

/// How far [`roughly`] may lag. Linux's tick is at most 10 ms.
pub const LAG: u64 = 25;

#[cfg(test)]
thread_local! {
    /// What the clock reads on this thread, in place of the time.
    pub static FAKE: std::cell::Cell<Option<u64>> = const { std::cell::Cell::new(None) };
}

pub fn milliseconds(time: SystemTime) -> u128 {
    time.duration_since(UNIX_EPOCH)
        .unwrap_or_default()
        .as_millis()
}

pub fn now() -> u64 {
    #[cfg(test)]
    if let Some(fake) = FAKE.get() {
        return fake;
    }
    milliseconds(SystemTime::now()).min((MAX_TIME / 2).into()) as u64
}

/// The time at the last tick. Reading the exact time would keep one lookup's cache misses from
/// overlapping the next one's.
#[inline(always)]
pub fn roughly() -> u64 {
    #[cfg(test)]
    if let Some(fake) = FAKE.get() {
        return fake;
    }
    sys::rough_milliseconds()
}
