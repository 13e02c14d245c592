//! The sub-filters that a handle has mapped. The chain only gets longer, so it needs no lock.

use std::ops::Range;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{Acquire, Release};

use once_cell::race::OnceBox;

use super::link::Link;
use super::overlay::Watch;
use super::spare::Spare;
use super::sub_filter::{Role, SubFilter};
use super::sweep::SweepPool;
use crate::disk::directory::Directory;
use crate::disk::filter_file::FilterFile;
use crate::disk::header::State;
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
    /// The index of the last link.
    last: AtomicUsize,
    links: [OnceBox<Link>; MAX_SUB_FILTERS],
    overlay: Option<Watch>,
    pub sweep_pool: SweepPool,
}

impl Chain {
    /// Maps, read-only, the files that the manifest lists and any that came after it.
    pub fn open(directory: Directory, manifest: &Manifest) -> Result<Self> {
        let mut chain = Self {
            directory,
            identity: manifest.identity,
            kernel: Kernel::select()?,
            last: 0.into(),
            links: [const { OnceBox::new() }; MAX_SUB_FILTERS],
            overlay: None,
            sweep_pool: SweepPool::default(),
        };
        for (index, listing) in manifest.listings.iter().enumerate() {
            let file = chain.open_file(index, false)?;
            if let Some(problem) = listing.contradiction(&file.header, Some(file.status()?)) {
                return Err(file.damaged(problem));
            }
            chain.push(SubFilter::new(file, Role::Read)?);
        }
        // Unlike `follow_growth`, this leaves the tail's word unknown to `catch_up`.
        let status = loop {
            match chain.tail().file.status()? {
                status if status.state == State::Sealed => chain.push_after(chain.tail())?,
                status => break status,
            }
        };
        chain.overlay = Watch::start(&chain.directory, &chain.tail().file, status)?;
        chain.require_true_tail()?;
        Ok(chain)
    }

    /// The manifest may lag, and then only the next file shows that the tail is an older copy.
    fn require_true_tail(&self) -> Result<()> {
        let spare = self.spare()?;
        // Read last, since a live writer seals the tail before it uses the next file.
        if spare == Spare::Used && !self.tail().is_sealed()? {
            self.overlay_is_quiet()?;
            spare.require_harmless(&self.directory, self.len())?;
        }
        Ok(())
    }

    pub fn spare(&self) -> Result<Spare> {
        Spare::find(&self.directory, &self.identity, self.len(), self.kernel)
    }

    pub fn open_file(&self, index: usize, writable: bool) -> Result<FilterFile> {
        let name = names::sub_filter(index);
        let file = match writable {
            true => self.directory.require_unshared(&name)?,
            false => self.directory.require(&name, false)?,
        };
        FilterFile::open(file, &self.identity, index, self.kernel, writable)
    }

    pub fn push(&self, sub_filter: SubFilter) {
        let index = sub_filter.file.header.index;
        let link = Link::new(sub_filter, self.links[..index].last().map(Self::filled));
        // If another thread followed the same growth first, its map serves.
        let _ = self.links[index].set(Box::new(link));
        self.last.fetch_max(index, Release);
    }

    pub fn replace_tail(&mut self, tail: SubFilter) {
        self.links[self.len() - 1] = OnceBox::new();
        self.push(tail);
        self.overlay = None;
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
        // This returns before `is_sealed` remembers the word, so the next call comes here too.
        if self.overlay_is_quiet()? {
            return Ok(());
        }
        loop {
            let tail = self.tail();
            if !tail.is_sealed()? {
                return Ok(());
            }
            self.push_after(tail)?;
        }
    }

    fn push_after(&self, sealed: &SubFilter) -> Result<()> {
        let next = self.open_file(sealed.file.header.index + 1, false)?;
        self.push(SubFilter::new(next, Role::Read)?);
        Ok(())
    }

    fn overlay_is_quiet(&self) -> Result<bool> {
        (self.overlay.as_ref()).map_or(Ok(false), |watch| {
            watch.is_quiet(&self.get(watch.index).file)
        })
    }

    /// Whether a writer would now get another file than the tail that is mapped.
    pub fn tail_is_replaced(&self) -> Result<bool> {
        let tail = &self.tail().file;
        let named = self.directory.find(tail.header.name(), false)?;
        match self.overlay_is_quiet() {
            Err(error) if error.kind() == ErrorKind::Replaced => Ok(true),
            Err(error) => Err(error),
            Ok(_) => Ok(named.map(|file| file.inode()).transpose()? != Some(tail.inode)),
        }
    }

    #[inline(always)]
    pub fn hash(&self, key: &[u8]) -> Hash {
        Hash::of(key, self.identity.parameters.seed)
    }

    #[inline(always)]
    pub fn len(&self) -> usize {
        self.last.load(Acquire) + 1
    }

    #[inline(always)]
    pub fn get(&self, index: usize) -> &SubFilter {
        &Self::filled(&self.links[index]).sub_filter
    }

    #[inline(always)]
    fn filled(slot: &OnceBox<Link>) -> &Link {
        slot.get().expect("the index rises after the slot is set")
    }

    #[inline(always)]
    pub fn last(&self) -> &Link {
        Self::filled(&self.links[self.last.load(Acquire)])
    }

    #[inline(always)]
    pub fn tail(&self) -> &SubFilter {
        &self.last().sub_filter
    }

    pub fn iter(&self) -> impl Iterator<Item = &SubFilter> {
        (0..self.len()).map(|index| self.get(index))
    }

    /// The order to search in: the newest has the most keys.
    #[inline(always)]
    pub fn newest_first(&self, indexes: Range<usize>) -> impl Iterator<Item = &SubFilter> {
        let links = self.links[indexes].iter().rev();
        links.map(|slot| &Self::filled(slot).sub_filter)
    }
}
