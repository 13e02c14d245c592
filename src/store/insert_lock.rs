//! The lock that lets one thread at a time change the tail.
//!
//! Releasing a mutex takes a second atomic exchange, to learn whether anyone is asleep, and that is
//! a fifth of a single insert. So the lock is a flag, which a plain store releases. Whoever must
//! wait for it, or will hold it for long, takes a mutex first. Only the mutex's holder polls, and
//! only for as long as one key takes.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::sync::{Mutex, MutexGuard};
use std::time::Duration;

/// A waiter leaves the flag alone for about a microsecond at a time. Meanwhile its holder adds
/// dozens of keys, instead of one for each trip of the flag between cores.
const PAUSES_A_POLL: u32 = 64;
/// After this many, the holder is in a page fault or off its core.
const POLLS_BEFORE_SLEEP: u32 = 8;
const SLEEP: Duration = Duration::from_micros(50);

/// Aligned so that inserts do not slow the lookups that read the fields nearby.
#[derive(Default)]
#[repr(align(128))]
pub struct InsertLock {
    taken: AtomicBool,
    queue: Mutex<()>,
}

/// Proof that no other thread is changing the tail's lines, for one key.
pub struct Briefly<'a>(&'a AtomicBool);

/// The same proof, for any length of time.
pub struct Inserting<'a> {
    // Dropped first, so that a panic has poisoned it by the time the flag is free.
    _queue: MutexGuard<'a, ()>,
    _flag: Briefly<'a>,
}

impl InsertLock {
    /// `None` if another thread has the lock, or panicked with it.
    #[inline(always)]
    pub fn try_briefly(&self) -> Option<Briefly<'_>> {
        if self.taken.swap(true, Acquire) {
            return None;
        }
        let flag = Briefly(&self.taken);
        (!self.queue.is_poisoned()).then_some(flag)
    }

    /// `None` if a thread panicked with the lock.
    pub fn wait(&self) -> Option<Inserting<'_>> {
        let queue = self.queue.lock().ok()?;
        let mut polls = 0;
        loop {
            if let Some(flag) = self.try_briefly() {
                return Some(Inserting {
                    _queue: queue,
                    _flag: flag,
                });
            }
            if polls < POLLS_BEFORE_SLEEP {
                polls += 1;
                for _ in 0..PAUSES_A_POLL {
                    std::hint::spin_loop();
                }
            } else {
                std::thread::sleep(SLEEP);
            }
        }
    }
}

impl Drop for Briefly<'_> {
    #[inline(always)]
    fn drop(&mut self) {
        self.0.store(false, Release);
    }
}
