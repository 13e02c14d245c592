//! A shared map of a file, seen only as atomics, since other processes write to it.

use std::fs::File;
use std::io;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use memmap2::MmapRaw;

use super::sys;
use crate::filter::kernel::{Line, Span};
use crate::filter::page::PAGE_BYTES;

/// Loads must be `Relaxed`, the only kind that Rust defines on read-only memory. Stores are for
/// writable maps only.
#[derive(Clone)]
pub struct Mapping {
    map: Arc<MmapRaw>,
    /// Kept only if the map is writable.
    file: Option<Arc<File>>,
    /// False for anonymous memory.
    is_shared: bool,
    /// All of `map`. Kept ready, since each lookup reads the state word.
    words: *const [AtomicU64],
    /// The end of `map`. Kept ready, since each probe starts from it.
    lines: *const [Line],
}

// SAFETY: the pointers are into the map, which may be sent and shared, and lead only to atomics.
unsafe impl Send for Mapping {}
// SAFETY: as for `Send`.
unsafe impl Sync for Mapping {}

impl Mapping {
    /// The lines are whatever comes after `head_bytes`, a whole number of pages.
    pub fn new(file: File, length: usize, head_bytes: usize, writable: bool) -> io::Result<Self> {
        let map = sys::map(&file, length, writable)?;
        Ok(Self {
            is_shared: true,
            ..Self::of(map, writable.then_some(file), head_bytes)
        })
    }

    /// Zeroed memory of this process's own.
    pub fn anonymous(length: usize, head_bytes: usize) -> io::Result<Self> {
        Ok(Self::of(sys::map_anonymous(length)?, None, head_bytes))
    }

    fn of(map: MmapRaw, file: Option<File>, head_bytes: usize) -> Self {
        let (length, map) = (map.len(), Arc::new(map));
        let head_bytes = head_bytes.min(length);
        assert!(head_bytes.is_multiple_of(size_of::<Line>()));
        let first = map.as_ptr().wrapping_add(head_bytes).cast();
        Self {
            words: std::ptr::slice_from_raw_parts(map.as_ptr().cast(), length / 8),
            map,
            file: file.map(Arc::new),
            is_shared: false,
            lines: std::ptr::slice_from_raw_parts(first, (length - head_bytes) / size_of::<Line>()),
        }
    }

    #[inline(always)]
    pub fn lines(&self) -> &[Line] {
        // SAFETY: the lines are aligned and within the map, which lives as long as `self`. They
        // hold only atomics, for which any bits are valid and which others may change.
        unsafe { &*self.lines }
    }

    #[inline(always)]
    pub fn words(&self) -> &[AtomicU64] {
        // SAFETY: as for the lines.
        unsafe { &*self.words }
    }

    #[inline(always)]
    pub fn word(&self, offset: usize) -> &AtomicU64 {
        assert!(offset.is_multiple_of(8));
        let word = self.words().get(offset / 8);
        word.expect("the word is within the map")
    }

    /// Makes the next flush write these pages. After a failed flush, they count as clean although
    /// the disk never got them. Others may write to them meanwhile.
    #[track_caller]
    pub fn mark_dirty(&self, range: Range<usize>) {
        #[cfg(test)]
        crate::os::seam::marked_dirty(self.writable_file(), range.clone());
        for offset in range.step_by(PAGE_BYTES as usize) {
            // The compiler would turn the addition of a known zero into a load.
            self.word(offset)
                .fetch_add(std::hint::black_box(0), Relaxed);
        }
    }

    #[track_caller]
    pub fn flush(&self, range: Range<usize>) -> io::Result<()> {
        sys::flush(&self.map, self.writable_file(), range)
    }

    /// See [`sys::write_out`].
    pub fn write_out(&self, range: Range<usize>, wait: bool) -> io::Result<()> {
        sys::write_out(self.writable_file(), range, wait)
    }

    /// Gives back the storage behind the lines, which read as zeros afterwards.
    pub fn release_lines(&self) {
        if let Some(file) = &self.file {
            let length = self.map.len();
            sys::punch_hole(file, length - size_of_val(self.lines())..length);
        }
    }

    fn writable_file(&self) -> &File {
        self.file.as_ref().expect("only writable maps are written")
    }

    /// Says whether most pages are cached and in use, so that the kernel should keep them. If not, a
    /// page fault reads only its own page.
    pub fn set_resident(&self, is_resident: bool) {
        sys::advise_random(&self.map, !is_resident);
    }

    pub fn split_folio(&self, offset: usize) {
        sys::split_folio(&self.map, offset);
    }

    /// Takes a file's pages out of the page tables. They stay cached, and the next use maps them again.
    pub fn unmap(&self, range: Range<usize>) {
        assert!(self.is_shared && range.end <= self.map.len());
        // SAFETY: in a shared map of a file this changes no bytes, and dirty pages stay dirty.
        unsafe { sys::unmap_pages(&self.map, range) };
    }

    pub fn read_ahead(&self, range: Range<usize>) {
        sys::read_ahead(&self.map, range.start..range.end.min(self.map.len()));
    }
}

/// The lines of several maps, side by side in one array.
#[derive(Clone, Default)]
pub struct Spans {
    /// They last only as long as `maps`.
    spans: Vec<Span<'static>>,
    maps: Vec<Arc<MmapRaw>>,
}

impl Spans {
    pub fn push_front(&mut self, mapping: &Mapping) {
        self.maps.push(mapping.map.clone());
        // SAFETY: as for `Mapping::lines`. `self` keeps the map alive, and lends the lines out for
        // no longer than it lives itself.
        self.spans.insert(0, Span::new(unsafe { &*mapping.lines }));
    }

    #[inline(always)]
    pub fn as_slice(&self) -> &[Span<'_>] {
        &self.spans
    }
}
