//! A mapped sub-filter that verifies each page against its checksum before the first use.

use super::paging::{EvictionWatch, Sample, is_nearly_all, keep_if_it_fits, visit_pages};
use super::verified_pages::VerifiedPages;
use crate::filter::hash::Hash;
use crate::filter::kernel::{Simd, with_simd};
use crate::filter::page::{PAGE_BYTES, Page};
use crate::filter::probe::{Lines, Probes};
use crate::format::filter_file::{FilterFile, Verdict};
use crate::{Error, Result};

#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    /// Never changed through this handle, so a writer elsewhere may be ahead of the checksums.
    Read,
    /// The writer's tail. A page that this handle has not changed must match its checksum exactly.
    Write,
}

pub struct SubFilter {
    pub file: FilterFile,
    role: Role,
    verified: VerifiedPages,
    eviction: EvictionWatch,
}

impl SubFilter {
    pub fn new(file: FilterFile, role: Role) -> Result<Self> {
        let pages = file.header.shape.pages;
        Ok(Self {
            role,
            verified: VerifiedPages::none_of(pages).ok_or_else(|| Error::out_of_memory(pages))?,
            eviction: EvictionWatch::default(),
            file,
        })
    }

    #[inline(always)]
    pub fn index(&self) -> usize {
        self.file.header.index
    }

    /// For a file that this handle has just written, or verified from end to end.
    pub fn mark_all_verified(&mut self) {
        self.verified.mark_all();
    }

    #[inline(always)]
    pub fn is_all_verified(&self) -> bool {
        self.verified.has_all()
    }

    /// Verifies the page of the line that `hash` picks, unless that has been done.
    #[inline(always)]
    pub fn verify_line(&self, hash: Hash) -> Result<()> {
        if self.is_all_verified() {
            return Ok(());
        }
        let page = self.file.lines().page_of(hash);
        match self.verified.has(page) {
            true => Ok(()),
            false => self.verify_page(page),
        }
    }

    /// Verifies the pages that a sweep of these `lines` will touch, and reads ahead any that are not
    /// cached. The caller keeps the result until the sweep is over.
    pub fn prepare_sweep(&self, lines: Lines, probes: &impl Probes) -> Result<Option<Sample<'_>>> {
        if probes.len() == 0 {
            return Ok(None);
        }
        if !self.is_all_verified() {
            let unverified = lines.pages(probes, |page| !self.verified.has(page));
            visit_pages(&self.file, &unverified, |page| self.verify_page(page))?;
        }
        let (keys, random) = (probes.len() as u64, probes.hash(0).lanes);
        let pages = || lines.pages(probes, |_| true);
        Ok(self.eviction.prepare(&self.file, keys, random, pages))
    }

    #[cold]
    fn verify_page(&self, page: usize) -> Result<()> {
        let is_sound = || match self
            .file
            .examine(page as u64, &mut Page::filled_with(0))
            .verdict
        {
            Verdict::Exact => true,
            Verdict::Ahead => self.role == Role::Read,
            Verdict::Damaged => false,
        };
        let pages = self.file.header.shape.pages;
        let is_all_in_use = || is_nearly_all(&self.file, pages - self.verified.left());
        let was_all_in_use = is_all_in_use();
        if !self.verified.verify(page, is_sound) {
            return Err(self.file.damaged_page(page as u64));
        }
        if !was_all_in_use && is_all_in_use() {
            keep_if_it_fits(&self.file);
        }
        Ok(())
    }

    /// Reads and verifies every page, in order. `advance` hears each page's size.
    pub fn preload(&self, mut advance: impl FnMut(u64) -> Result<()>) -> Result<()> {
        self.file.each_page_read_ahead(|page| {
            if self.is_all_verified() || self.verified.has(page as usize) {
                // The page may have left the cache since it was verified.
                self.file.touch(page);
            } else {
                self.verify_page(page as usize)?;
            }
            advance(PAGE_BYTES)
        })
    }

    /// Comes between verifying pages and setting bits in them.
    #[inline(always)]
    pub fn before_changing(&self) {
        self.verified.before_changing();
    }

    #[inline(always)]
    fn matches(&self, simd: impl Simd, hash: Hash) -> Result<bool> {
        self.verify_line(hash)?;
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

    /// Tests the first line of each key. After an error, no answer has been noted in `probes`.
    pub fn probe<P: Probes>(&self, probes: P) -> Result<P> {
        let lines = self.file.lines();
        let _sample = self.prepare_sweep(lines.first_only(), &probes)?;
        Ok(with_simd!(self.file.kernel, |simd| {
            // As a local, it stays in registers.
            let mut probes = probes;
            lines.sweep(simd, &mut probes);
            probes
        }))
    }
}
