//! Group commit: one thread at a time flushes the log, and those who wait share the next flush.
//!
//! Every flush of the log takes a turn here, also a checkpoint's. Linux reports a failed write once
//! for each open file, so of two flushes at the same time the wrong one could get the error.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::sync::{Condvar, Mutex, PoisonError};

#[derive(Default)]
pub struct FlushTurns {
    /// Every record before this position is on the disk.
    durable: AtomicU64,
    is_busy: Mutex<bool>,
    turn_is_over: Condvar,
}

/// The right to flush the log.
pub struct Turn<'a>(&'a FlushTurns);

impl FlushTurns {
    #[inline(always)]
    pub fn durable(&self) -> u64 {
        self.durable.load(Acquire)
    }

    pub fn turn(&self) -> Turn<'_> {
        self.turn_unless_durable(u64::MAX)
            .expect("no log is that long")
    }

    /// Waits for a turn, or gives `None` once other threads' flushes have reached `position`.
    pub fn turn_unless_durable(&self, position: u64) -> Option<Turn<'_>> {
        let is_busy = self.is_busy.lock().unwrap_or_else(PoisonError::into_inner);
        let waited = (self.turn_is_over)
            .wait_while(is_busy, |is_busy| *is_busy && self.durable() < position);
        let mut is_busy = waited.unwrap_or_else(PoisonError::into_inner);
        (self.durable() < position).then(|| {
            *is_busy = true;
            Turn(self)
        })
    }
}

impl Turn<'_> {
    pub fn set_durable(&self, position: u64) {
        self.0.durable.store(position, Release);
    }
}

impl Drop for Turn<'_> {
    fn drop(&mut self) {
        *self
            .0
            .is_busy
            .lock()
            .unwrap_or_else(PoisonError::into_inner) = false;
        self.0.turn_is_over.notify_all();
    }
}
