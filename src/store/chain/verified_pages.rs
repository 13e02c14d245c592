//! Which of a sub-filter's pages a handle has verified against their checksums.

use crate::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use crate::atomic::{AtomicBool, AtomicU64, cleared_flags, fence};

pub struct VerifiedPages {
    /// How many pages are not verified. Once that is zero, nobody looks at the flags.
    left: AtomicU64,
    flags: Box<[AtomicBool]>,
}

impl VerifiedPages {
    /// `None` if memory is short.
    pub fn none_of(pages: u64) -> Option<Self> {
        Some(Self {
            left: AtomicU64::new(pages),
            flags: cleared_flags(pages as usize)?,
        })
    }

    pub fn mark_all(&mut self) {
        self.left = AtomicU64::new(0);
    }

    #[inline(always)]
    pub fn has_all(&self) -> bool {
        self.left.load(Acquire) == 0
    }

    /// How many pages are not verified.
    pub fn left(&self) -> u64 {
        self.left.load(Relaxed)
    }

    /// Only meaningful until [`has_all`](Self::has_all).
    #[inline(always)]
    pub fn has(&self, page: usize) -> bool {
        self.flags[page].load(Relaxed)
    }

    /// Marks the page if `is_sound`, which reads it, says so. Returns whether it may be used.
    /// Threads that race to a page each verify it.
    pub fn verify(&self, page: usize, is_sound: impl FnOnce() -> bool) -> bool {
        if is_sound() {
            if !self.flags[page].swap(true, Relaxed) {
                self.left.fetch_sub(1, Release);
            }
            return true;
        }
        // Another thread may have verified the page and then changed it while we read it. This
        // fence pairs with the one in `before_changing`.
        fence(Acquire);
        self.has(page)
    }

    /// Comes between verifying a page and changing it, so that a thread which sees the change in
    /// [`verify`](Self::verify) also sees that the page was verified.
    #[inline(always)]
    pub fn before_changing(&self) {
        fence(AcqRel);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_page_that_is_verified_again_does_not_stand_in_for_another() {
        let pages = VerifiedPages::none_of(3).unwrap();
        for page in 0..3 {
            assert!(!pages.has_all() && !pages.verify(page, || false));
            assert!((0..5).all(|_| pages.verify(page, || true)));
        }
        assert!(pages.has_all());
    }
}
