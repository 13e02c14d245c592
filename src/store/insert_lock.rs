//! The lock that lets one thread at a time change the tail.
//!
//! A mutex's bookkeeping would be a sixth of a single insert, so the lock is one byte. Whoever must
//! wait for it, or will hold it for long, takes a mutex first. So only one thread polls the byte, and
//! only until the key in hand is set.

use std::sync::atomic::Ordering::{Acquire, Relaxed, SeqCst};
use std::sync::atomic::{AtomicU8, fence};
use std::sync::{Mutex, MutexGuard};
use std::time::Duration;

const FREE: u8 = 0;
const TAKEN: u8 = 1;
/// Added by the mutex's holder, to have the next turn.
const WANTED: u8 = 2;

/// A waiter leaves the byte alone for about a microsecond at a time. Meanwhile its holder adds
/// dozens of keys, instead of one for each trip of the byte between cores.
const PAUSES_A_POLL: u32 = 64;
const POLLS: u32 = 8;
/// For when the holder is in a page fault, or off its core.
const SLEEP: Duration = Duration::from_micros(50);

/// Aligned so that inserts do not slow the lookups that read the fields nearby.
#[derive(Default)]
#[repr(align(128))]
pub struct InsertLock {
    state: AtomicU8,
    queue: Mutex<()>,
}

/// Proof that no other thread is changing the tail's lines, for one key.
pub struct Briefly<'a>(&'a AtomicU8);

/// The same proof, for any length of time.
pub struct Inserting<'a> {
    // Dropped first, so that a panic has poisoned it by the time the byte is free.
    _queue: MutexGuard<'a, ()>,
    _turn: Briefly<'a>,
}

impl InsertLock {
    /// `None` if another thread has the lock, has asked for the next turn, or panicked with it.
    #[inline(always)]
    pub fn try_briefly(&self) -> Option<Briefly<'_>> {
        let turn = self.take_from(FREE)?;
        (!self.queue.is_poisoned()).then_some(turn)
    }

    #[inline(always)]
    fn take_from(&self, state: u8) -> Option<Briefly<'_>> {
        let taken = self.state.compare_exchange(state, TAKEN, Acquire, Relaxed);
        taken.ok().map(|_| Briefly(&self.state))
    }

    /// `None` if a thread panicked with the lock.
    pub fn wait(&self) -> Option<Inserting<'_>> {
        Some(Inserting {
            _queue: self.queue.lock().ok()?,
            _turn: self.poll(FREE).unwrap_or_else(|| self.claim_next_turn()),
        })
    }

    fn poll(&self, state: u8) -> Option<Briefly<'_>> {
        for _ in 0..POLLS {
            if let Some(turn) = self.take_from(state) {
                return Some(turn);
            }
            (0..PAUSES_A_POLL).for_each(|_| std::hint::spin_loop());
        }
        None
    }

    fn claim_next_turn(&self) -> Briefly<'_> {
        self.state.fetch_or(WANTED, Relaxed);
        loop {
            match self.poll(WANTED) {
                Some(turn) => return turn,
                None => std::thread::sleep(SLEEP),
            }
        }
    }
}

/// A full fence: others must see the bits by the time that the insert returns, not soon after.
impl Drop for Briefly<'_> {
    #[inline(always)]
    fn drop(&mut self) {
        self.0.fetch_sub(TAKEN, SeqCst);
        // On x86-64 the subtraction is one already.
        if cfg!(not(target_arch = "x86_64")) {
            fence(SeqCst);
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::AtomicU64;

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
    fn a_thread_that_has_waited_gets_the_next_turn() {
        let (lock, has_had_turn) = (InsertLock::default(), AtomicU8::new(0));
        std::thread::scope(|scope| {
            let first = lock.try_briefly().unwrap();
            scope.spawn(|| {
                let _inserting = lock.wait().unwrap();
                has_had_turn.store(1, Relaxed);
            });
            while lock.state.load(Relaxed) != TAKEN | WANTED {
                std::thread::sleep(SLEEP);
            }
            drop(first);
            let _again = std::iter::repeat_with(|| lock.try_briefly())
                .flatten()
                .next();
            assert_eq!(has_had_turn.load(Relaxed), 1);
        });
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
