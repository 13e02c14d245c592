//! How a reader on overlayfs can look for a writer only now and then, and never miss a key.
//!
//! Only a system call shows that overlayfs has given a writer its own copy of a file. A reader makes
//! that call once for each tick of the system's coarse clock, every 1 to 10 ms. A writer that has opened
//! the store waits for the next tick before it takes a key. So any lookup that could miss one of its keys
//! finds that the clock has moved, and looks again.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::thread;
use std::time::Duration;

use super::directory::Directory;
use super::sys;
use crate::Result;

/// The tick in which a reader last saw that no writer had come.
pub struct LastLook(AtomicU64);

impl LastLook {
    pub fn never() -> Self {
        Self(u64::MAX.into())
    }

    /// Whether no writer can have taken a key since that look.
    #[inline(always)]
    pub fn still_holds(&self) -> bool {
        sys::tick() == self.0.load(Relaxed)
    }

    /// Whether no writer has come. It asks `is_quiet`, unless the last answer still holds.
    pub fn look(&self, is_quiet: impl FnOnce() -> Result<bool>) -> Result<bool> {
        // The clock is read first, so that a writer which the look misses waits past this tick.
        let tick = sys::tick();
        if tick != self.0.load(Relaxed) {
            if !is_quiet()? {
                return Ok(false);
            }
            self.0.store(tick, Relaxed);
        }
        Ok(true)
    }
}

/// A writer calls this after it has marked a file as open, and before it takes any key.
pub fn outwait_readers(store: &Directory) -> Result<()> {
    const NAP: Duration = Duration::from_micros(250);
    if store.is_on_overlay()? {
        let tick = sys::tick();
        // The limit is for test tools that freeze the clock.
        for _ in (0..4000).take_while(|_| sys::tick() == tick) {
            thread::sleep(NAP);
        }
    }
    Ok(())
}
