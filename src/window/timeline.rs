//! What time it is for a window, and which generations are alive then.

use std::path::Path;
use std::time::SystemTime;

use crate::filter::window::MAX_TIME;
use crate::format::generations::{Generation, GenerationList};
use crate::format::record::StoreId;
use crate::os::clock;
use crate::{Error, Result};

const DAY: u64 = 86_400_000;

impl GenerationList {
    /// When a generation stops taking keys.
    pub fn end(&self, generation: &Generation) -> u64 {
        generation.start + self.window().span()
    }

    pub fn expiry(&self, generation: &Generation) -> u64 {
        self.end(generation) + self.window().extent()
    }

    pub fn newest(&self) -> Option<&Generation> {
        self.generations.last()
    }

    pub fn has(&self, number: u64) -> bool {
        self.generations.iter().any(|each| each.number == number)
    }

    pub fn alive(&self, time: u64) -> &[Generation] {
        let expired = (self.generations).partition_point(|each| self.expiry(each) <= time);
        &self.generations[expired..]
    }

    /// The first moment after `time` at which a generation ends or expires.
    pub fn next_change(&self, time: u64) -> u64 {
        let expiry = self.alive(time).first().map(|oldest| self.expiry(oldest));
        let end = self.newest().map(|newest| self.end(newest));
        let changes = expiry.into_iter().chain(end.filter(|&end| end > time));
        changes.min().unwrap_or(u64::MAX)
    }

    /// The window's time when the wall clock has this reading.
    ///
    /// A clock from before the newest generation has been set back, and nothing says whether it was
    /// wrong then or is wrong now. So the window stands still until a writer has noted the offset, and
    /// then goes on from where it was. That suits both cases: if the clock jumps back to where it
    /// should be, the offset is dropped, and if it never does, the window still moves.
    pub fn time_by_clock(&self, reading: u64) -> u64 {
        let floor = self.newest().map_or(0, |newest| newest.start);
        let Some(behind) = floor.checked_sub(reading) else {
            return reading;
        };
        // A clock that has come most of the way back is taken as set back anew, and not as time passing.
        let shifted = reading + self.clock_offset;
        match (floor..=floor + behind).contains(&shifted) {
            true => shifted,
            false => floor,
        }
    }

    pub fn drop_expired(&mut self, time: u64) {
        self.generations = self.alive(time).to_vec();
    }

    /// Adds a generation that starts at `time`, or when the last one ends if that is later.
    pub fn push(&mut self, number: u64, id: StoreId, time: u64) {
        let start = time.max(self.newest().map_or(0, |newest| self.end(newest)));
        // Starts are at least a span apart, which keeps the number that are alive within its limit.
        self.drop_expired(start);
        self.generations.push(Generation {
            number,
            id,
            start,
            keys: 0,
            progress: None,
        });
        self.next_number = number + 1;
    }

    /// Takes the first event time. The keys that came before it count as having come then.
    pub fn start_at(&mut self, time: u64) {
        let newest_start = self.newest().map_or(0, |newest| newest.start);
        let shift = time.saturating_sub(newest_start);
        (self.generations.iter_mut()).for_each(|generation| generation.start += shift);
        self.time = Some(time);
    }

    /// Checks an event time for a window whose time is `current`, and gives it in milliseconds.
    pub fn event_time(
        &self,
        path: &Path,
        current: Option<u64>,
        time: SystemTime,
        is_confirmed: bool,
    ) -> Result<u64> {
        let (window, time) = (self.window(), clock::milliseconds(time));
        if !window.event_time {
            return Err(no_event_time(path));
        }
        let ahead = time.saturating_sub(current.unwrap_or_else(clock::now).into());
        let is_far = ahead > (366 * DAY).max(10 * window.extent()).into();
        let problem = match current {
            _ if time > (MAX_TIME / 2).into() => "is out of range; is it in seconds?".to_owned(),
            _ if is_confirmed || !is_far => return Ok(time as u64),
            _ => format!(
                "is {} days ahead of {}, and time never goes back; check its unit, or confirm it",
                ahead / u128::from(DAY),
                if current.is_some() {
                    "the window's"
                } else {
                    "today"
                },
            ),
        };
        let seconds = time / 1000;
        Err(Error::invalid(format!(
            "the event time {seconds} for {path:?} {problem}"
        )))
    }
}

pub fn no_event_time(path: &Path) -> Error {
    Error::invalid(format!(
        "{path:?} was not created as a window with event time, so it cannot be given a time"
    ))
}
