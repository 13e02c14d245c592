//! A shared map of a file, seen only as atomics, since other processes write to it.

use std::fs::File;
use std::io;
use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use memmap2::MmapRaw;

use super::sys;
use crate::filter::kernel::{LANES, Line};
use crate::filter::page::PAGE_BYTES;

/// Loads must be `Relaxed`, the only kind that Rust defines on read-only memory. Stores are for
/// writable maps only.
pub struct Mapping {
    map: MmapRaw,
    /// Kept only if the map is writable.
    file: Option<File>,
}

impl Mapping {
    pub fn new(file: File, length: usize, writable: bool) -> io::Result<Self> {
        Ok(Self {
            map: sys::map(&file, length, writable)?,
            file: writable.then_some(file),
        })
    }

    #[inline(always)]
    pub fn lines(&self) -> &[Line] {
        // SAFETY: the map is page-aligned, lives as long as `self`, and covers these lines. They
        // hold only atomics, for which any bits are valid and which others may change.
        unsafe {
            std::slice::from_raw_parts(self.map.as_ptr().cast(), self.map.len() / size_of::<Line>())
        }
    }

    #[inline(always)]
    pub fn word(&self, offset: usize) -> &AtomicU64 {
        &self.lines()[offset / size_of::<Line>()].0[offset / size_of::<u64>() % LANES]
    }

    /// Makes the next flush write these pages. After a failed flush, they count as clean although
    /// the disk never got them. No one else may be writing to them.
    #[track_caller]
    pub fn mark_dirty(&self, range: Range<usize>) {
        #[cfg(test)]
        crate::simulator::seam::marked_dirty(self.writable_file(), range.clone());
        for offset in range.step_by(PAGE_BYTES as usize) {
            let word = self.word(offset);
            // SAFETY: the pointer is to a live, aligned word, and the store is of the value that
            // it has. Volatile keeps the compiler from dropping a store that changes nothing.
            unsafe { word.as_ptr().write_volatile(word.load(Relaxed)) };
        }
    }

    #[track_caller]
    pub fn flush(&self, range: Range<usize>) -> io::Result<()> {
        sys::flush(&self.map, self.writable_file(), range)
    }

    fn writable_file(&self) -> &File {
        self.file.as_ref().expect("only writable maps are written")
    }

    pub fn read_ahead(&self, range: Range<usize>) {
        // Linux cuts one request down to the device's read-ahead size, by default this.
        const REQUEST: usize = 128 << 10;
        let end = range.end.min(self.map.len());
        for start in (range.start..end).step_by(REQUEST) {
            sys::read_ahead(&self.map, start..end.min(start + REQUEST));
        }
    }
}
