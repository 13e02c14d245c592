//! One handle's view of a sub-filter: which pages it has checked, and which it has changed.

use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU64, fence};

use zerocopy::FromZeros;

use crate::disk::filter_file::{FilterFile, Verdict};
use crate::disk::header::State;
use crate::disk::paging::{EvictionWatch, Sample, visit_pages};
use crate::filter::hash::Hash;
use crate::filter::kernel::{Simd, with_simd};
use crate::filter::page::Page;
use crate::filter::probe::{Lines, Probes, Room};
use crate::filter::schedule::Usage;
use crate::{Error, ErrorKind, Result};

#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    /// Never changed through this handle.
    Read,
    /// The writer's tail. Once recovered, a page that we have not changed must match exactly.
    Write,
}

pub struct SubFilter {
    pub file: FilterFile,
    role: Role,
    unchecked_pages: AtomicU64,
    checked: Box<[AtomicBool]>,
    /// Since the last sync. Empty unless the role is to write.
    changed: Box<[AtomicBool]>,
    /// The latest state word that was seen to be sound and not sealed.
    tail_word: AtomicU64,
    eviction: EvictionWatch,
}

fn page_marks(pages: u64) -> Result<Box<[AtomicBool]>> {
    <[AtomicBool]>::new_box_zeroed_with_elems(pages as usize).map_err(|_| {
        Error::new(
            ErrorKind::Io,
            format!("out of memory for the marks of {pages} pages"),
        )
    })
}

impl SubFilter {
    pub fn new(file: FilterFile, role: Role) -> Result<Self> {
        let pages = file.header.shape.pages;
        Ok(Self {
            role,
            unchecked_pages: pages.into(),
            checked: page_marks(pages)?,
            changed: page_marks(if role == Role::Write { pages } else { 0 })?,
            tail_word: (!file.state_word()).into(),
            eviction: EvictionWatch::default(),
            file,
        })
    }

    /// For a file that this handle has just written, or checked from end to end.
    pub fn vouch_for_all_pages(&mut self) {
        self.unchecked_pages = 0.into();
    }

    #[inline(always)]
    pub fn was_the_tail_and_is_unchanged(&self) -> bool {
        self.file.state_word() == self.tail_word.load(Relaxed)
    }

    pub fn is_sealed(&self) -> Result<bool> {
        let status = self.file.status()?;
        if status.state != State::Sealed {
            self.tail_word
                .store(self.file.header.state_word(status), Relaxed);
        }
        Ok(status.state == State::Sealed)
    }

    pub fn usage(&self, filled_pages: u64) -> Result<Usage> {
        Ok(Usage {
            shape: self.file.header.shape,
            keys: self.file.status()?.keys,
            filled_pages,
        })
    }

    #[inline(always)]
    pub fn is_checked_throughout(&self) -> bool {
        self.unchecked_pages.load(Acquire) == 0
    }

    /// Checks the page that `hash` falls on, the first time.
    #[inline(always)]
    fn admit(&self, hash: Hash) -> Result<()> {
        if self.is_checked_throughout() {
            return Ok(());
        }
        let page = self.file.lines().page_of(hash);
        match self.checked[page].load(Relaxed) {
            true => Ok(()),
            false => self.check(page),
        }
    }

    /// As [`admit`](Self::admit), for a sweep of these lines that lasts as long as the result.
    fn admit_all(&self, lines: Lines, probes: &impl Probes) -> Result<Option<Sample<'_>>> {
        if probes.len() == 0 {
            return Ok(None);
        }
        if !self.is_checked_throughout() {
            let unchecked = lines.pages(probes, |page| !self.checked[page].load(Relaxed));
            visit_pages(&self.file, &unchecked, |page| self.check(page))?;
        }
        let (keys, random) = (probes.len() as u64, probes.hash(0).lanes);
        let pages = || lines.pages(probes, |_| true);
        Ok(self.eviction.prepare(&self.file, keys, random, pages))
    }

    #[cold]
    fn check(&self, page: usize) -> Result<()> {
        let sound = match self
            .file
            .examine(page as u64, &mut Page::filled_with(0))
            .verdict
        {
            Verdict::Exact => true,
            Verdict::Ahead => self.role == Role::Read,
            Verdict::Damaged => false,
        };
        if sound {
            if !self.checked[page].swap(true, Relaxed) {
                self.unchecked_pages.fetch_sub(1, Release);
            }
            return Ok(());
        }
        // Another thread may have checked the page and changed it while we copied it.
        fence(Acquire);
        match self.checked[page].load(Relaxed) {
            true => Ok(()),
            false => Err(self.file.damaged_page(page as u64)),
        }
    }

    #[inline(always)]
    fn matches(&self, simd: impl Simd, hash: Hash) -> Result<bool> {
        self.admit(hash)?;
        Ok(self.file.lines().matches(simd, hash))
    }

    #[inline(always)]
    pub fn holds(&self, simd: impl Simd, first: Hash) -> Result<bool> {
        // Outside the loop, so that the first mask is computed once for the whole chain.
        if !self.matches(simd, first)? {
            return Ok(false);
        }
        let mut hash = first;
        for _ in 1..self.file.header.shape.lines_per_key {
            hash = hash.next();
            if !self.matches(simd, hash)? {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// Tests the first line of each key. On an error, nothing was noted.
    pub fn probe<P: Probes>(&self, probes: P) -> Result<P> {
        let lines = self.file.lines();
        let _sample = self.admit_all(lines.first_only(), &probes)?;
        Ok(with_simd!(self.file.kernel, |simd| {
            // As a local, it stays in registers.
            let mut probes = probes;
            lines.sweep(simd, &mut probes);
            probes
        }))
    }

    /// How many more keys fit. For the holder of the insert lock.
    #[inline(always)]
    pub fn room(&self) -> u64 {
        self.file
            .header
            .shape
            .capacity
            .saturating_sub(self.file.count().load(Relaxed))
    }

    #[inline(always)]
    fn add_to_count(&self, keys: u64) {
        // Even adding nothing would dirty the header.
        if keys > 0 {
            let count = self.file.count();
            count.store(count.load(Relaxed) + keys, Relaxed);
        }
    }

    /// Sets one key, and says whether it was counted. For the holder of the insert lock.
    #[inline(always)]
    pub fn set(&self, simd: impl Simd, first: Hash, counts_repeats: bool) -> Result<bool> {
        let lines = self.file.lines();
        for hash in lines.hashes(first) {
            self.admit(hash)?;
        }
        Ok(self.set_checked(simd, first, counts_repeats))
    }

    /// [`set`](Self::set), where the key's pages are known to have been checked.
    #[inline(always)]
    pub fn set_checked(&self, simd: impl Simd, first: Hash, counts_repeats: bool) -> bool {
        match self.file.lines().if_one_a_key() {
            Some(lines) => self.set_lines(simd, lines, first, counts_repeats),
            None => self.set_several_lines(simd, first, counts_repeats),
        }
    }

    /// Apart, since the registers that its loop needs would cost the other case too.
    #[inline(never)]
    fn set_several_lines(&self, simd: impl Simd, first: Hash, counts_repeats: bool) -> bool {
        simd.enable(
            first,
            #[inline(always)]
            move |first| self.set_lines(simd, self.file.lines(), first, counts_repeats),
        )
    }

    #[inline(always)]
    fn set_lines(&self, simd: impl Simd, lines: Lines, first: Hash, counts_repeats: bool) -> bool {
        // Whoever sees these bits in `check` must also see that their page was checked.
        fence(AcqRel);
        let mark = |page: usize| self.changed[page].store(true, Release);
        let counted = lines.set(simd, first, mark) | counts_repeats;
        self.add_to_count(counted.into());
        counted
    }

    /// Sets the keys that were not found, in order, until the room runs out. Returns how many keys it
    /// got through. On an error, none was set. For the holder of the insert lock.
    pub fn set_each<P: Probes>(&self, probes: P, counts_repeats: bool) -> Result<(P, usize)> {
        let (before, changed) = (self.room(), &*self.changed);
        let lines = self.file.lines();
        let _sample = match before {
            0 => None,
            _ => self.admit_all(lines, &probes)?,
        };
        fence(AcqRel);
        let mut room = Room {
            keys: before,
            counts_repeats,
        };
        let mark = move |page: usize| changed[page].store(true, Release);
        let outcome = with_simd!(self.file.kernel, |simd| {
            let mut probes = probes;
            let through = lines.set_each(simd, &mut probes, &mut room, mark);
            (probes, through)
        });
        self.add_to_count(before - room.keys);
        Ok(outcome)
    }

    /// The pages changed since the last call. An insert marks a page after it sets the bits, so a
    /// copy taken after this has them, or else the page is marked again.
    pub fn take_changed(&self) -> impl Iterator<Item = u64> {
        let marks = self.changed.iter().zip(0..);
        marks
            .filter(|(mark, _)| mark.load(Relaxed) && mark.swap(false, AcqRel))
            .map(|(_, page)| page)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Options, Writer};

    fn with_writer(test: impl FnOnce(&Writer)) {
        let store = tempfile::tempdir().unwrap();
        let options = Options::new().error_rate(0.01).capacity(10_000);
        test(&Writer::create(&store, &options).unwrap());
    }

    /// Threads that race to a page each check it.
    #[test]
    fn a_page_that_is_checked_again_does_not_stand_in_for_another() {
        with_writer(|writer| {
            let tail = writer.chain.tail();
            let pages = tail.checked.len();
            assert!(pages > 1);
            for page in 0..pages {
                assert!(!tail.is_checked_throughout());
                (0..=pages).for_each(|_| tail.check(page).unwrap());
            }
            assert!(tail.is_checked_throughout());
        });
    }

    #[test]
    fn a_sync_takes_the_marks_of_the_changed_pages() {
        with_writer(|writer| {
            let tail = writer.chain.tail();
            let marks = || tail.changed.iter().filter(|mark| mark.load(Relaxed));
            writer.insert("key").unwrap();
            assert_eq!(marks().count(), 1);
            writer.sync().unwrap();
            assert_eq!(marks().count(), 0);
        });
    }
}
