//! What a writer has done, for monitoring.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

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
    /// The new keys that are in the log, and not yet in a sub-filter.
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
    /// Inserts that found their key. Most take no lock, so threads are spread over several meters.
    repeats: [Meter; 13],
    pub syncs: Meter,
    pub sync_nanoseconds: Meter,
    pub checkpoints: Meter,
    pub growths: Meter,
    pub bytes_flushed: Meter,
}

impl Meters {
    #[inline(always)]
    pub fn add_repeats(&self, keys: u64) {
        // Threads' stacks are megabytes apart, so the address of a local tells them apart.
        let local = 0_u8;
        let thread = std::ptr::from_ref(&local).addr() >> 21;
        self.repeats[thread % self.repeats.len()].add(keys);
    }

    pub fn new_keys(&self) -> u64 {
        self.set_directly.get() + self.logged.get()
    }

    pub fn read(&self) -> Counters {
        let keys_new = self.new_keys();
        Counters {
            keys_offered: keys_new + self.repeats.iter().map(Meter::get).sum::<u64>(),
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
