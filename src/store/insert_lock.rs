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

#[cfg(test)]
mod tests {
    use std::sync::atomic::AtomicU64;
    use std::sync::atomic::Ordering::Relaxed;

    use super::*;

    /// Each holder leaves its core between reading the count and writing it.
    #[test]
    fn holders_of_either_kind_keep_all_others_out() {
        let (lock, count) = (InsertLock::default(), AtomicU64::new(0));
        let add_one = || {
            let before = count.load(Relaxed);
            std::thread::sleep(SLEEP);
            count.store(before + 1, Relaxed);
        };
        std::thread::scope(|scope| {
            for _ in 0..4 {
                scope.spawn(|| {
                    for _ in 0..50 {
                        let briefly = lock.try_briefly();
                        let _inserting = briefly.is_none().then(|| lock.wait().unwrap());
                        add_one();
                    }
                });
            }
        });
        assert_eq!(count.into_inner(), 200);
    }

    #[test]
    fn a_panic_with_the_lock_refuses_it_to_both_kinds() {
        let lock = InsertLock::default();
        std::panic::catch_unwind(|| {
            let _inserting = lock.wait();
            panic!("in the middle of a growth");
        })
        .unwrap_err();
        assert!(lock.try_briefly().is_none());
        assert!(lock.wait().is_none());
    }
}
