//! Reading a batch's pages from the disk all at once, without paying for that when they are cached.
//!
//! A page fault waits for its one page. Asking ahead is several times faster on a cold cache, but
//! on a warm one each request costs as much as a hundred probes.

use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};

use crate::Result;
use crate::filter::hash::scale;
use crate::filter::page::PAGE_BYTES;
use crate::format::filter_file::FilterFile;
use crate::os::disk_use;

/// How many pages are asked for before their use. More could push each other out of a small memory.
const PAGES_AHEAD: usize = 1024;

/// Visits these pages, which are in order, and asks for the rest ahead once one has missed the cache.
pub fn visit_pages(
    file: &FilterFile,
    mut pages: &[usize],
    mut visit: impl FnMut(usize) -> Result<()>,
) -> Result<()> {
    const LONGEST_GROUP: usize = 32;
    /// One request covers pages this close. The first use of those between is not far off.
    const NEAR: usize = 4;
    let mut visit_each = |pages: &[usize]| pages.iter().try_for_each(|&page| visit(page));
    if pages.len() <= 2 {
        return visit_each(pages);
    }
    let (faults, mut length) = (disk_use().major_faults, 1);
    while let Some(group) = pages.split_off(..length) {
        visit_each(group)?;
        if disk_use().major_faults != faults {
            let mut later = pages.chunks(PAGES_AHEAD);
            read_ahead(file, later.next().unwrap_or_default(), NEAR);
            return pages.chunks(PAGES_AHEAD).try_for_each(|group| {
                read_ahead(file, later.next().unwrap_or_default(), NEAR);
                visit_each(group)
            });
        }
        length = LONGEST_GROUP.min(2 * length);
    }
    visit_each(pages)
}

/// Whether a sample of the file's pages was not all in memory. A small file is not worth the system calls.
pub fn is_partly_on_disk(file: &FilterFile) -> bool {
    const PAGES_A_SAMPLE: u64 = 512;
    const MOST_SAMPLES: u64 = 32;
    const GOLDEN_RATIO: u64 = 0x9e37_79b9_7f4a_7c15;
    /// Each sample takes other pages, since the last one has brought its own into memory.
    static SAMPLED: AtomicU64 = AtomicU64::new(0);
    let pages = file.header.shape.pages;
    let samples = MOST_SAMPLES.min(pages / PAGES_A_SAMPLE);
    if samples == 0 {
        return false;
    }
    let (first, before) = (SAMPLED.fetch_add(samples, Relaxed), disk_use().major_faults);
    for nth in first..first + samples {
        file.touch(scale(nth.wrapping_mul(GOLDEN_RATIO), pages as usize) as u64);
    }
    disk_use().major_faults != before
}

/// A walk through a file in address order, as the page cache sees it.
pub struct Passage<'a> {
    file: &'a FilterFile,
    /// The end of the last request for a whole stretch.
    requested: usize,
    released: usize,
}

impl<'a> Passage<'a> {
    pub fn new(file: &'a FilterFile) -> Self {
        Self {
            file,
            requested: 0,
            released: 0,
        }
    }

    /// Asks for the walk's next pages, which are in order. If they are dense, it asks for more.
    pub fn request(&mut self, pages: &[usize]) {
        /// Reading this many pages in sequence takes about as long as reading one alone.
        const NEAR: usize = 4;
        let (Some(&first), Some(&last)) = (pages.first(), pages.last()) else {
            return;
        };
        if pages.len() < NEAR || last - first > NEAR * pages.len() {
            let requested = pages.partition_point(|&page| page < self.requested);
            read_ahead(self.file, &pages[requested..], 1);
        } else if self.requested < last + PAGES_AHEAD / 2 {
            let start = first.max(self.requested);
            self.requested = last + PAGES_AHEAD;
            self.file.read_ahead(start as u64..self.requested as u64);
        }
    }

    /// Now and then, unmaps the pages before `next` and gives them. To evict or write a page that is
    /// still mapped, Linux has to interrupt the process's other threads.
    pub fn release_before(&mut self, next: usize) -> Option<Range<u64>> {
        (next >= self.released + PAGES_AHEAD / 2).then(|| {
            let pages = std::mem::replace(&mut self.released, next) as u64..next as u64;
            self.file.unmap(pages.clone());
            pages
        })
    }
}

fn read_ahead(file: &FilterFile, pages: &[usize], near: usize) {
    for run in pages.chunk_by(|page, next| next - page <= near) {
        file.read_ahead(run[0] as u64..run[run.len() - 1] as u64 + 1);
    }
}

/// Whether this many pages are so large a share of the file that all of it is in use.
pub fn is_nearly_all(file: &FilterFile, pages: u64) -> bool {
    pages >= file.header.shape.pages - file.header.shape.pages / 16
}

/// For a file that is all in use: asks the kernel to keep it in memory, if it fits. If it does not,
/// that would make each page fault read far more than its page, and be ten times slower.
pub fn keep_if_it_fits(file: &FilterFile) {
    const SAMPLES: u64 = 32;
    file.set_resident(false);
    let faults = disk_use().major_faults;
    (0..SAMPLES).for_each(|sample| file.touch(file.header.shape.pages * sample / SAMPLES));
    file.set_resident(disk_use().major_faults - faults < SAMPLES / 4);
}

/// Notices that a file's pages are leaving the cache, as when the store is larger than memory.
#[derive(Default)]
pub struct EvictionWatch {
    is_evicted: AtomicBool,
}

/// Measures a sweep until it is dropped.
pub struct Sample<'a> {
    watch: &'a EvictionWatch,
    keys: u64,
    bytes_read_before: u64,
}

impl EvictionWatch {
    /// Comes before a sweep of `keys` keys, and asks for its `pages` if the last sample had to read.
    /// A sample takes two system calls, so `random` picks few sweeps until then.
    pub fn prepare(
        &self,
        file: &FilterFile,
        keys: u64,
        random: u64,
        pages: impl FnOnce() -> Vec<usize>,
    ) -> Option<Sample<'_>> {
        const KEYS_A_SAMPLE: u64 = 16_384;
        let is_evicted = self.is_evicted.load(Relaxed);
        let sample = (is_evicted || random % KEYS_A_SAMPLE < keys).then(|| Sample {
            watch: self,
            keys,
            bytes_read_before: disk_use().bytes_read,
        });
        if is_evicted {
            read_ahead(file, &pages(), 1);
        }
        sample
    }

    fn note(&self, keys: u64, bytes_read: u64) {
        /// With more keys than this for each page that is missing, faults are the cheaper way.
        const KEYS_A_MISS: u64 = 128;
        let is_evicted = bytes_read / PAGE_BYTES * KEYS_A_MISS > keys;
        // A store would take the cache line from the other threads.
        if self.is_evicted.load(Relaxed) != is_evicted {
            self.is_evicted.store(is_evicted, Relaxed);
        }
    }
}

impl Drop for Sample<'_> {
    fn drop(&mut self) {
        let bytes_read = disk_use().bytes_read.saturating_sub(self.bytes_read_before);
        self.watch.note(self.keys, bytes_read);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::filter::kernel::Kernel;
    use crate::format::header::Header;
    use crate::os::directory::Directory;
    use crate::{Options, Writer};

    #[test]
    fn pages_are_asked_for_after_a_sweep_that_read_and_until_one_that_did_not() {
        let store = tempfile::tempdir().unwrap();
        drop(Writer::create(&store, &Options::new().error_rate(0.01)).unwrap());
        let directory = Directory::open(store.path()).unwrap();
        let file = directory.require("0000.filter", false).unwrap();
        let identity = Header::read(&file).unwrap().ok().unwrap().identity;
        let file = FilterFile::open(file, &identity, 0, Kernel::select().unwrap(), false).unwrap();

        let watch = EvictionWatch::default();
        let asks_ahead = || {
            let mut asked = false;
            let unsampled = u64::MAX;
            watch.prepare(&file, 1000, unsampled, || {
                asked = true;
                vec![0, 1, 7]
            });
            asked
        };
        watch.note(1000, 7 * PAGE_BYTES);
        assert!(!asks_ahead());
        watch.note(1000, 8 * PAGE_BYTES);
        assert!(asks_ahead());
        assert!(!asks_ahead(), "three pages are too few to keep it on");
    }
}
