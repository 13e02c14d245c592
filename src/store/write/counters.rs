//! What a writer has done, for monitoring.

use std::mem::MaybeUninit;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU64, AtomicUsize};
use std::time::{Duration, Instant};

/// What a [`Writer`](crate::Writer) has done since it was opened.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Counters {
    /// The keys given to inserts and appends that succeeded.
    pub keys_offered: u64,
    /// Those that were reported as new, or appended.
    pub keys_new: u64,
    /// The new keys that a power loss could take now.
    pub keys_unsynced: u64,
    /// The new keys that are in the log, and not yet in a sub-filter. For a shared writer, those of
    /// all writers.
    pub keys_pending: u64,
    /// The calls to sync that succeeded.
    pub syncs: u64,
    /// The time spent in them.
    pub sync_time: Duration,
    /// How often the log's keys were moved to the sub-filters.
    pub checkpoints: u64,
    /// How many sub-filters were added.
    pub growths: u64,
    /// The pages of the log and of the sub-filters that flushes covered, in bytes.
    pub bytes_flushed: u64,
}

/// A number that only rises. It has a cache line to itself, since different threads add to each.
#[derive(Default)]
#[repr(align(64))]
pub struct Meter(AtomicU64);

impl Meter {
    #[inline(always)]
    pub fn add(&self, amount: u64) {
        self.0.fetch_add(amount, Relaxed);
    }

    /// A cheaper [`add`](Self::add), for a meter that only the holder of one lock changes.
    #[inline(always)]
    pub fn add_locked(&self, amount: u64) {
        self.0.store(self.get() + amount, Relaxed);
    }

    pub fn raise_to(&self, value: u64) {
        self.0.fetch_max(value, Relaxed);
    }

    #[inline(always)]
    pub fn get(&self) -> u64 {
        self.0.load(Relaxed)
    }
}

/// A meter for a path where threads would fight over one atomic counter. A thread claims a
/// stripe, which only it adds to from then on. Those that find their stripe taken share one meter.
#[derive(Default)]
pub struct StripedMeter {
    stripes: [Stripe; 31],
    shared: Meter,
}

#[derive(Default)]
#[repr(align(64))]
struct Stripe {
    /// An address in the owner's stack, which no other running thread has. Zero until it is claimed.
    owner: AtomicUsize,
    count: AtomicU64,
}

impl Stripe {
    #[inline(always)]
    fn add_if_owned(&self, thread: usize, amount: u64) -> bool {
        let is_owned = self.owner.load(Relaxed) == thread;
        if is_owned {
            self.count.store(self.count.load(Relaxed) + amount, Relaxed);
        }
        is_owned
    }

    fn claim(&self, thread: usize) -> bool {
        self.owner.load(Relaxed) == 0
            && self
                .owner
                .compare_exchange(0, thread, Relaxed, Relaxed)
                .is_ok()
    }
}

impl StripedMeter {
    #[inline(always)]
    pub fn add(&self, amount: u64) {
        let local = MaybeUninit::<u8>::uninit();
        let thread = local.as_ptr().addr();
        // The first thread to come gets the first stripe, which takes the fewest instructions.
        if !self.stripes[0].add_if_owned(thread, amount) {
            self.add_elsewhere(thread, amount);
        }
    }

    #[inline(never)]
    fn add_elsewhere(&self, thread: usize, amount: u64) {
        let stripe = &self.stripes[(thread / 16) % self.stripes.len()];
        if !stripe.add_if_owned(thread, amount) {
            let _ = self.stripes[0].claim(thread) || stripe.claim(thread);
            self.shared.add(amount);
        }
    }

    fn get(&self) -> u64 {
        let stripes = self.stripes.iter().map(|stripe| stripe.count.load(Relaxed));
        stripes.sum::<u64>() + self.shared.get()
    }
}

/// The live form of [`Counters`].
#[derive(Default)]
pub struct Meters {
    /// New keys that went straight to the chain. It changes under the tail's lock.
    pub set_directly: Meter,
    /// New keys that went to the log. It changes under the log's lock.
    pub logged: Meter,
    /// How many of `logged` have reached the chain.
    pub checkpointed: Meter,
    /// How many of the new keys are durable.
    pub synced: Meter,
    /// Inserts that found their key: single ones on the fast path, which may take no lock, and others.
    pub fast_repeats: StripedMeter,
    pub repeats: Meter,
    pub syncs: Meter,
    pub sync_nanoseconds: Meter,
    pub checkpoints: Meter,
    pub growths: Meter,
    pub bytes_flushed: Meter,
}

impl Meters {
    pub fn new_keys(&self) -> u64 {
        self.set_directly.get() + self.logged.get()
    }

    /// Takes note of a sync that covered this many new keys.
    pub fn note_sync(&self, keys: u64, began: Instant) {
        self.synced.raise_to(keys);
        self.syncs.add(1);
        self.sync_nanoseconds.add(began.elapsed().as_nanos() as u64);
    }

    pub fn read(&self) -> Counters {
        let keys_new = self.new_keys();
        Counters {
            keys_offered: keys_new + self.fast_repeats.get() + self.repeats.get(),
            keys_new,
            keys_unsynced: keys_new.saturating_sub(self.synced.get()),
            keys_pending: self.logged.get().saturating_sub(self.checkpointed.get()),
            syncs: self.syncs.get(),
            sync_time: Duration::from_nanos(self.sync_nanoseconds.get()),
            checkpoints: self.checkpoints.get(),
            growths: self.growths.get(),
            bytes_flushed: self.bytes_flushed.get(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_striped_meter_loses_nothing_with_more_threads_than_stripes() {
        let meter = StripedMeter::default();
        std::thread::scope(|scope| {
            for _ in 0..100 {
                scope.spawn(|| (0..50_000).for_each(|_| std::hint::black_box(&meter).add(1)));
            }
        });
        assert_eq!(meter.get(), 5_000_000);
    }
}
