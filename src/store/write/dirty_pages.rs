//! Which pages of the tail have changed since the last sync, and so need new checksums.
//!
//! Inserts go on during a sync. An insert marks a page after it sets the bits, and a sync clears the
//! mark before it copies the page. So either the copy has the bits, or the page is marked again.

use crate::atomic::Ordering::{AcqRel, Relaxed, Release};
use crate::atomic::{AtomicBool, cleared_flags};

pub struct DirtyPages(Box<[AtomicBool]>);

impl DirtyPages {
    /// `None` if memory is short.
    pub fn none_of(pages: u64) -> Option<Self> {
        cleared_flags(pages as usize).map(Self)
    }

    /// A function that marks a page. It holds the flags' address, which saves a load in a loop.
    #[inline(always)]
    pub fn marker(&self) -> impl Fn(usize) {
        let flags = &*self.0;
        move |page| flags[page].store(true, Release)
    }

    /// Gives each marked page, and clears its mark first.
    pub fn take(&self) -> impl Iterator<Item = u64> {
        let marks = self.0.iter().zip(0..);
        marks
            .filter(|(mark, _)| mark.load(Relaxed) && mark.swap(false, AcqRel))
            .map(|(_, page)| page)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn taking_the_marks_clears_them() {
        let pages = DirtyPages::none_of(9).unwrap();
        [7, 2, 7].into_iter().for_each(pages.marker());
        assert!(pages.take().eq([2, 7]));
        assert_eq!(pages.take().count(), 0);
    }
}
