//! The sub-filters that a handle has mapped. The chain only gets longer, so it needs no lock.

use std::ops::Range;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{Acquire, Release};

use once_cell::race::OnceBox;

use super::sub_filter::{Role, SubFilter};
use crate::disk::directory::Directory;
use crate::disk::filter_file::FilterFile;
use crate::disk::manifest::Manifest;
use crate::disk::names;
use crate::disk::record::Identity;
use crate::filter::hash::Hash;
use crate::filter::kernel::Kernel;
use crate::filter::schedule::MAX_SUB_FILTERS;
use crate::{ErrorKind, Result};

pub struct Chain {
    pub directory: Directory,
    pub identity: Identity,
    pub kernel: Kernel,
    length: AtomicUsize,
    sub_filters: Box<[OnceBox<SubFilter>; MAX_SUB_FILTERS]>,
}

impl Chain {
    /// Maps, read-only, the files that the manifest lists and any that came after it.
    pub fn open(directory: Directory, manifest: &Manifest) -> Result<Self> {
        let chain = Self {
            directory,
            identity: manifest.identity,
            kernel: Kernel::select()?,
            length: 0.into(),
            sub_filters: Box::new([const { OnceBox::new() }; MAX_SUB_FILTERS]),
        };
        for (index, listing) in manifest.listings.iter().enumerate() {
            let file = chain.open_file(index, false)?;
            if let Some(problem) = listing.contradiction(&file.header, Some(file.status()?)) {
                return Err(file.damaged(problem));
            }
            chain.push(SubFilter::new(file, Role::Read)?);
        }
        chain.follow_growth()?;
        chain.require_true_tail()?;
        Ok(chain)
    }

    /// The manifest may lag, and then only the next file shows that the tail is an older copy.
    fn require_true_tail(&self) -> Result<()> {
        let (tail, next) = (self.tail(), self.len());
        let next_is_used = match self.open_file(next, false) {
            Err(error) if error.kind() == ErrorKind::Damaged => false,
            file => !file?.is_unused(),
        };
        // Read last, since a live writer seals the tail before it uses the next file.
        if next_is_used && !tail.is_sealed()? {
            return Err(tail.file.damaged(format_args!(
                "it is not sealed, yet {} has been used, so one of the two is from another time",
                names::sub_filter(next)
            )));
        }
        Ok(())
    }

    pub fn open_file(&self, index: usize, writable: bool) -> Result<FilterFile> {
        let file = self
            .directory
            .require(&names::sub_filter(index), writable)?;
        FilterFile::open(file, &self.identity, index, self.kernel, writable)
    }

    pub fn push(&self, sub_filter: SubFilter) {
        let index = sub_filter.file.header.index;
        // If another thread followed the same growth first, its map serves.
        let _ = self.sub_filters[index].set(Box::new(sub_filter));
        self.length.fetch_max(index + 1, Release);
    }

    pub fn replace_tail(&mut self, tail: SubFilter) {
        self.sub_filters[self.len() - 1] = OnceBox::new();
        self.push(tail);
    }

    /// Makes sure that the chain has every key that was inserted before this call.
    #[inline(always)]
    pub fn catch_up(&self) -> Result<()> {
        match self.tail().was_the_tail_and_is_unchanged() {
            true => Ok(()),
            false => self.follow_growth(),
        }
    }

    #[cold]
    fn follow_growth(&self) -> Result<()> {
        loop {
            let tail = self.tail();
            if !tail.is_sealed()? {
                return Ok(());
            }
            let next = self.open_file(tail.file.header.index + 1, false)?;
            self.push(SubFilter::new(next, Role::Read)?);
        }
    }

    #[inline(always)]
    pub fn hash(&self, key: &[u8]) -> Hash {
        Hash::of(key, self.identity.parameters.seed)
    }

    #[inline(always)]
    pub fn len(&self) -> usize {
        self.length.load(Acquire)
    }

    #[inline(always)]
    pub fn get(&self, index: usize) -> &SubFilter {
        Self::filled(&self.sub_filters[index])
    }

    #[inline(always)]
    fn filled(slot: &OnceBox<SubFilter>) -> &SubFilter {
        slot.get().expect("the length rises after the slot is set")
    }

    #[inline(always)]
    pub fn tail(&self) -> &SubFilter {
        self.get(self.len() - 1)
    }

    pub fn iter(&self) -> impl Iterator<Item = &SubFilter> {
        (0..self.len()).map(|index| self.get(index))
    }

    /// The order to search in: the newest has the most keys.
    #[inline(always)]
    pub fn newest_first(&self, indexes: Range<usize>) -> impl Iterator<Item = &SubFilter> {
        self.sub_filters[indexes].iter().rev().map(Self::filled)
    }
}
