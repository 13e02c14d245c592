//! A writer's counters. A field is added as it is to the statistics.

use super::owned::{allocate, free};
use crate::Counters;

/// What a writer has done since it was opened. You own it, and free it with
/// everbloom_counters_free(). It may outlive the writer. Added after 0.1.
#[repr(C)]
pub struct everbloom_counters {
    /// The size of this struct in the library.
    pub size: usize,
    /// The keys given to inserts and appends that succeeded.
    pub keys_offered: u64,
    /// How many of those were reported as new, or appended.
    pub keys_new: u64,
    /// The new keys that a power loss could take now.
    pub keys_unsynced: u64,
    /// The new keys that are in the log, and not yet in a sub-filter.
    pub keys_pending: u64,
    /// The calls to sync that succeeded.
    pub syncs: u64,
    /// The time spent in those calls, summed over all threads.
    pub sync_nanoseconds: u64,
    /// How often the log's keys were moved to the sub-filters.
    pub checkpoints: u64,
    /// How many sub-filters were added.
    pub growths: u64,
    /// The pages of the log and of the sub-filters that flushes covered, in bytes.
    pub bytes_flushed: u64,
}

pub(super) fn export_counters(counters: &Counters) -> *mut everbloom_counters {
    allocate(|_| everbloom_counters {
        size: size_of::<everbloom_counters>(),
        keys_offered: counters.keys_offered,
        keys_new: counters.keys_new,
        keys_unsynced: counters.keys_unsynced,
        keys_pending: counters.keys_pending,
        syncs: counters.syncs,
        sync_nanoseconds: counters.sync_time.as_nanos() as u64,
        checkpoints: counters.checkpoints,
        growths: counters.growths,
        bytes_flushed: counters.bytes_flushed,
    })
}

/// Frees counters. Added after 0.1.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn everbloom_counters_free(counters: *mut everbloom_counters) {
    // SAFETY: everbloom.h allows only a result of this library here, and each comes from `allocate`.
    unsafe { free(counters) }
}
