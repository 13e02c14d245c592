//! The chain: the sub-filters that a handle has mapped, oldest first.

mod growing_list;
pub mod link;
pub mod paging;
pub mod pending;
mod pending_index;
pub mod rules;
pub mod sub_filter;
mod verified_pages;

use std::ops::Range;

use self::growing_list::GrowingList;
use self::link::Link;
use self::rules::{Next, Spare};
use self::sub_filter::{Role, SubFilter};
use super::progress::{Progress, Report};
use super::stats::Stats;
use crate::filter::hash::Hash;
use crate::filter::kernel::{Kernel, Simd, with_simd};
use crate::filter::page::PAGE_BYTES;
use crate::filter::schedule::MAX_SUB_FILTERS;
use crate::format::filter_file::FilterFile;
use crate::format::header::State;
use crate::format::log_file::{Live, LogFile};
use crate::format::manifest::Manifest;
use crate::format::record::Identity;
use crate::os::directory::Directory;
use crate::{Error, Result};

/// It only gets longer, so lookups need no lock.
pub struct Chain {
    pub identity: Identity,
    pub kernel: Kernel,
    links: GrowingList<Link, MAX_SUB_FILTERS>,
}

impl Chain {
    /// Maps, read-only, the files that the manifest lists and any that came after them.
    pub fn open(directory: &Directory, manifest: &Manifest) -> Result<Self> {
        let (identity, kernel) = (manifest.identity, Kernel::select()?);
        let open = |file, index| {
            let file = FilterFile::open(file, &identity, index, kernel, false)?;
            match rules::contradiction(manifest, &file.header, Some(file.status()?)) {
                Some(problem) => Err(file.damaged(problem)),
                None => SubFilter::new(file, Role::Read),
            }
        };
        let mut chain: Option<Self> = None;
        loop {
            let index = chain.as_ref().map_or(0, Self::len);
            let previous = chain.as_ref().map(|chain| &chain.tail().file);
            match rules::next(directory, manifest, index, previous)? {
                Next::Member(file) => match (open(file, index)?, &chain) {
                    (sub_filter, Some(chain)) => chain.push(sub_filter),
                    (first, None) => {
                        let links = GrowingList::new(Link::new(first, None));
                        chain = Some(Self {
                            identity,
                            kernel,
                            links,
                        });
                    }
                },
                Next::Missing(name) => {
                    return Err(Error::damaged(&directory.path_of(name), "it is missing"));
                }
                Next::End(spare) => {
                    // An unreadable spare stops growth, but says nothing against today's keys.
                    if spare != Spare::Unreadable {
                        spare.require_harmless(directory, index)?;
                    }
                    return Ok(chain.expect("the first sub-filter is never optional"));
                }
            }
        }
    }

    pub fn push(&self, sub_filter: SubFilter) {
        self.links.set(sub_filter.index(), self.link(sub_filter));
    }

    pub fn replace_tail(&mut self, tail: SubFilter) {
        self.links.replace_last(self.link(tail));
    }

    fn link(&self, sub_filter: SubFilter) -> Link {
        let previous = sub_filter.index().checked_sub(1);
        Link::new(sub_filter, previous.map(|index| self.links.get(index)))
    }

    #[inline(always)]
    pub fn len(&self) -> usize {
        self.links.len()
    }

    #[inline(always)]
    pub fn get(&self, index: usize) -> &SubFilter {
        &self.links.get(index).sub_filter
    }

    #[inline(always)]
    pub fn last(&self) -> &Link {
        self.links.last()
    }

    #[inline(always)]
    pub fn tail(&self) -> &SubFilter {
        &self.last().sub_filter
    }

    pub fn files(&self) -> impl Iterator<Item = &FilterFile> {
        (0..self.len()).map(|index| &self.get(index).file)
    }

    pub fn sub_filters(&self) -> impl Iterator<Item = &SubFilter> {
        self.newest_first(0..self.len())
    }

    /// The order to search in, since the newest sub-filter has the most keys.
    #[inline(always)]
    pub fn newest_first(&self, indexes: Range<usize>) -> impl Iterator<Item = &SubFilter> {
        self.links.range(indexes).rev().map(|link| &link.sub_filter)
    }

    /// Whether any sub-filter holds the key: by the fast path if that can tell, else the slow one.
    pub fn contains(&self, hash: Hash) -> Result<bool> {
        with_simd!(self.kernel, move |simd, hash| self
            .contains_with(simd, hash))
    }

    #[inline(always)]
    pub fn contains_with(&self, simd: impl Simd, hash: Hash) -> Result<bool> {
        self.enable_fast_path();
        match self.last().holds(simd, hash) {
            Some(held) => Ok(held),
            None => self.holds(simd, 0..self.len(), hash),
        }
    }

    /// The slow path, which verifies each page at its first use and reads all of a key's lines.
    #[inline(always)]
    pub fn holds(&self, simd: impl Simd, indexes: Range<usize>, hash: Hash) -> Result<bool> {
        for sub_filter in self.newest_first(indexes) {
            if sub_filter.holds(simd, hash)? {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Lets later calls take the fast path, if no page is left to verify.
    #[inline(always)]
    pub fn enable_fast_path(&self) {
        let last = self.last();
        let mut sub_filters = self.newest_first(0..last.sub_filter.index() + 1);
        if !last.is_all_verified() && sub_filters.all(SubFilter::is_all_verified) {
            last.mark_all_verified();
        }
    }

    /// Reads and verifies every page, newest sub-filter first.
    pub fn preload(&self, report: Report) -> Result<()> {
        let sub_filters: Vec<_> = self.sub_filters().collect();
        let pages: u64 = sub_filters
            .iter()
            .map(|each| each.file.header.shape.pages)
            .sum();
        let mut progress = Progress::start(report, pages * PAGE_BYTES)?;
        for sub_filter in sub_filters {
            sub_filter.preload(|bytes| progress.advance(bytes))?;
        }
        // Only now does it show whether the whole store fits.
        self.files().for_each(paging::keep_if_it_fits);
        progress.finish()
    }

    /// How many keys the sub-filters take in all.
    pub fn capacity(&self) -> u64 {
        self.files().map(|file| file.header.shape.capacity).sum()
    }

    /// The number of keys in the sub-filters.
    pub fn keys(&self) -> Result<u64> {
        self.files().map(|file| Ok(file.status()?.keys)).sum()
    }

    /// `log` is the store's log, if it has one.
    pub fn stats(&self, manifest: &Manifest, log: Option<&LogFile>) -> Result<Stats> {
        // A repair may fill pages under a reader, so they are counted afresh.
        let usage = self.files().map(|file| file.usage(file.filled_pages()));
        let usage = usage.collect::<Result<Vec<_>>>()?;
        let closed = self.tail().file.status()?.state == State::Closed;
        let mut stats = Stats::new(manifest, &usage, closed);
        if let Some(log) = log {
            stats.log_bytes = log.bytes();
            stats.bytes += log.bytes();
            stats.pending_keys =
                (log.get(Live::Keys).unwrap_or(0).saturating_sub(stats.keys)).min(log.slots);
            stats.keys += stats.pending_keys;
        }
        Ok(stats)
    }
}
