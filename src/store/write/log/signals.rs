//! What a checkpoint tells the inserts that run beside it.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU64, fence};

/// Two words, which shared writers keep in a map.
#[derive(Clone, Copy)]
pub struct Signals<'a>(pub &'a [AtomicU64; 2]);

impl Signals<'_> {
    /// Rises, under the appender's lock, before any key stops being pending. An insert that searched
    /// the chain in an earlier round could miss that key in both places. So read this before the
    /// search, and again under the lock.
    #[inline(always)]
    pub fn round(self) -> u64 {
        self.0[0].load(Acquire)
    }

    /// For the holder of the appender's lock.
    pub fn next_round(self) {
        self.0[0].fetch_add(1, Release);
    }

    /// Whether the tail may have bits that are not on the disk, because a checkpoint is under way.
    /// Read this after the search.
    #[inline(always)]
    pub fn has_unflushed_bits(self) -> bool {
        fence(Acquire);
        self.0[1].load(Relaxed) != 0
    }

    pub fn set_unflushed_bits(self, has_them: bool) {
        self.0[1].store(has_them.into(), Release);
        // Whoever sees a bit that is set after this must see the flag.
        fence(Release);
    }
}
