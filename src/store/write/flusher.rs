//! The order in which changes reach the disk, for sync, growth and close.
//!
//! The rule is that a checksum, a state or a bookmark never reaches the disk before what it
//! describes. Any failed flush poisons the writer; `health` says why.

use std::sync::Arc;

use super::counters::Meters;
use super::dirty_pages::DirtyPages;
use super::health::Health;
use super::next_files::NextFiles;
use super::own_files::OwnFiles;
use crate::filter::page::{PAGE_BYTES, Page};
use crate::format::bookmark::{Bookmark, BookmarkFile};
use crate::format::filter_file::{FilterFile, Verdict};
use crate::format::header::{State, Status};
use crate::format::manifest::{Listing, Manifest};
use crate::format::names::{self, Name};
use crate::os::directory::Directory;
use crate::store::chain::Chain;
use crate::store::chain::paging::{is_nearly_all, keep_if_it_fits, visit_pages};
use crate::{Error, ErrorKind, Result};

/// One thread at a time has it, which keeps sync, growth and close apart.
pub struct Flusher {
    manifest: Manifest,
    bookmark: BookmarkFile,
    next_files: NextFiles,
    dirty: Arc<DirtyPages>,
    /// What this writer last stored in the tail's state word.
    tail_word: u64,
    own: Arc<OwnFiles>,
    health: Arc<Health>,
    meters: Arc<Meters>,
}

impl Flusher {
    /// Starts on a tail that is durably marked as open, and has no unsynced changes.
    pub fn new(
        manifest: Manifest,
        bookmark: BookmarkFile,
        tail: &FilterFile,
        own: Arc<OwnFiles>,
        health: Arc<Health>,
        meters: Arc<Meters>,
    ) -> Result<Self> {
        Ok(Self {
            manifest,
            bookmark,
            next_files: NextFiles::new(own.directory.clone()),
            dirty: clean_pages(tail)?,
            tail_word: tail.state_word(),
            own,
            health,
            meters,
        })
    }

    pub fn manifest(&self) -> &Manifest {
        &self.manifest
    }

    pub fn bookmark(&self) -> &BookmarkFile {
        &self.bookmark
    }

    /// Where inserts must mark the tail's pages that they change.
    pub fn dirty_pages(&self) -> Arc<DirtyPages> {
        self.dirty.clone()
    }

    /// Flushes the tail's lines, then their checksums, then the bookmark. Inserts may go on.
    pub fn sync_tail(&mut self, tail: &FilterFile, bookmark: Option<&[u8]>) -> Result<()> {
        let changed = self.sync_lines(tail)?;
        // An older checksum is as valid while the file is open, but would hide the loss of new bits.
        if !changed.is_empty() {
            self.health.poison_on_error(tail.flush_table())?;
        }
        bookmark.map_or(Ok(()), |bytes| {
            self.store_bookmark(self.bookmark.current.next(bytes))
        })
    }

    /// Durably stores a bookmark whose keys are durable, unless the file has it or a later one.
    pub fn store_bookmark(&mut self, bookmark: Bookmark) -> Result<()> {
        match bookmark.sequence > self.bookmark.current.sequence {
            true => self.health.poison_on_error(self.bookmark.advance(bookmark)),
            false => Ok(()),
        }
    }

    /// Flushes the lines, then stores the checksums of the changed pages, and returns those pages.
    fn sync_lines(&self, tail: &FilterFile) -> Result<Vec<u64>> {
        self.require_own_files(tail)?;
        let mut copy = Page::filled_with(0);
        let mut entries = Vec::new();
        let changed: Vec<_> = self.dirty.take().map(|page| page as usize).collect();
        // A tail that exceeds its memory has lost most of these pages again.
        visit_pages(tail, &changed, |page| {
            let page = page as u64;
            let examined = tail.examine(page, &mut copy);
            if examined.verdict == Verdict::Damaged {
                return self.health.poison_on_error(Err(tail.damaged_page(page)));
            }
            entries.push((page, examined.entry));
            Ok(())
        })?;
        // Even if no page is marked: a key that was skipped as a false positive depends on bits that
        // another thread has set, and may not have marked yet.
        self.health.poison_on_error(tail.flush_lines())?;
        for &(page, entry) in &entries {
            tail.store_entry(page, entry);
        }
        // Pages of a file that this writer made are never verified, so only this shows their use.
        if is_nearly_all(tail, entries.len() as u64) {
            keep_if_it_fits(tail);
        }
        self.meters
            .bytes_flushed
            .add(entries.len() as u64 * PAGE_BYTES);
        Ok(entries.into_iter().map(|(page, _)| page).collect())
    }

    fn require_own_files(&self, tail: &FilterFile) -> Result<()> {
        // A file that was overwritten in place keeps its inode, but gets another state word.
        self.health
            .poison_if_replaced(match tail.state_word() == self.tail_word {
                true => self.own.require_unchanged(),
                false => Err(self.own.replaced(&tail.header.name())),
            })
    }

    /// Makes every checksum and the count exact on the disk. The caller must have the tail's lock.
    /// Returns the pages that had changed.
    pub fn settle(&self, tail: &FilterFile) -> Result<Vec<u64>> {
        let changed = self.sync_lines(tail)?;
        self.health.poison_on_error(tail.flush_head())?;
        Ok(changed)
    }

    /// Durably changes the state of a settled tail. Starting or stopping a log takes a new epoch.
    #[track_caller]
    pub fn set_state(&mut self, tail: &FilterFile, state: State) -> Result<()> {
        let status = self.health.poison_on_error(tail.status())?;
        tail.store_status(match state.is_open() {
            true => status.in_next_epoch(state),
            false => Status { state, ..status },
        });
        self.tail_word = tail.state_word();
        self.health.poison_on_error(tail.flush_head())
    }

    /// Says in the next manifest whether the store may have a log.
    pub fn set_has_log(&mut self, has_log: bool) {
        self.manifest.has_log = has_log;
    }

    /// See [`NextFiles::reserve`].
    pub fn reserve(&mut self, chain: &Chain, capacity: u64, log_bytes: u64) -> Result<u64> {
        self.next_files
            .reserve(capacity, log_bytes, chain, &self.manifest)
    }

    /// Gives the `Full` error, unless the chain may have another sub-filter.
    pub fn require_successor(&mut self, chain: &Chain) -> Result<()> {
        self.next_files.successor(chain, &self.manifest).map(drop)
    }

    /// See [`NextFiles::take_over`].
    pub fn take_over_reserved(&mut self, chain: &Chain, capacity: u64) -> Result<()> {
        self.next_files.take_over(chain, capacity, &self.manifest)
    }

    pub fn hand_over_reserved(&mut self) -> Result<()> {
        self.next_files.hand_over()
    }

    pub fn release_reserved(&mut self) {
        self.next_files.release();
    }

    pub fn bytes_under_cap(&mut self, chain: &Chain) -> Result<u64> {
        self.next_files.bytes_under_cap(chain, &self.manifest)
    }

    /// Seals the full tail, and adds the next sub-filter to the chain. The caller must have the
    /// tail's lock, and publish the manifest afterwards.
    ///
    /// Unless a flush fails, an error leaves the writer usable, and growth can be tried again.
    pub fn grow(&mut self, chain: &Chain) -> Result<()> {
        let tail = &chain.tail().file;
        // First, so that a restored store's file is not taken for the spare of an interrupted growth.
        self.require_own_files(tail)?;
        let successor = self.next_files.successor(chain, &self.manifest)?;
        self.settle(tail)?;
        let next = self.next_files.install(successor, chain, &self.own);
        let next = self.health.poison_if_replaced(next)?;
        let dirty = clean_pages(&next.file)?;
        // Release 0.1 follows a seal, and must refuse the next file as it refuses this one.
        let state = tail.status()?.state;
        if state == State::Logging || next.file.status()?.state != state {
            next.file.store_status(Status::unused(state));
            // A spare may have had this state already, from a flush that failed.
            next.file.mark_head_dirty();
            self.health.poison_on_error(next.file.flush_head())?;
        }
        // A sealed file promises that the next one exists.
        self.own.directory.sync()?;
        self.set_state(tail, State::Sealed)?;
        (self.dirty, self.tail_word) = (dirty, next.file.state_word());
        chain.push(next);
        self.meters.growths.add(1);
        Ok(())
    }

    /// Marks the tail as cleanly closed. The caller must have the tail's lock, and publish the
    /// manifest afterwards.
    pub fn close(&mut self, chain: &Chain) -> Result<()> {
        self.next_files.release();
        let tail = &chain.tail().file;
        // A run of a few keys never has a log, and the next such run would pay for these again.
        tail.split_folios(&self.settle(tail)?);
        self.set_state(tail, State::Closed)
    }

    /// Records each file's status, which is on the disk by now, so that an older copy is caught.
    pub fn publish_manifest(&mut self, chain: &Chain) -> Result<()> {
        let mut manifest = self.manifest.clone();
        let outcome = self.write_manifest(&mut manifest, chain);
        self.manifest = manifest;
        outcome
    }

    fn write_manifest(&self, manifest: &mut Manifest, chain: &Chain) -> Result<()> {
        let listings = chain.files().map(|file| {
            Ok(Listing {
                header: file.header,
                status: file.status()?,
            })
        });
        manifest.listings = listings.collect::<Result<_>>()?;
        manifest.bookmark_sequence = self.bookmark.current.sequence;
        let staged = manifest.stage(&self.own.directory);
        // In a deleted directory, creating the file fails first.
        let staged = staged.map_err(|error| self.own.require_unchanged().err().unwrap_or(error));
        self.health
            .poison_if_replaced(staged.and_then(|staged| self.own.place_manifest(staged)))?;
        self.own.directory.sync()
    }

    /// See [`Manifest::amend`].
    pub fn amend_manifest(
        &mut self,
        chain: &Chain,
        subject: &str,
        change: impl FnOnce(&mut Manifest),
    ) -> Result<()> {
        let mut manifest = self.manifest.clone();
        let publish = |manifest: &mut Manifest| self.write_manifest(manifest, chain);
        let outcome = manifest.amend(&self.own.directory, subject, change, publish);
        self.manifest = manifest;
        outcome
    }
}

fn clean_pages(tail: &FilterFile) -> Result<Arc<DirtyPages>> {
    let pages = tail.header.shape.pages;
    let dirty = DirtyPages::none_of(pages).ok_or_else(|| Error::out_of_memory(pages))?;
    Ok(Arc::new(dirty))
}

/// Makes the bytes of each of a store's files durable.
pub fn sync_files(directory: &Directory) -> Result<()> {
    for (kind, name) in names::list(directory)? {
        if let Name::Manifest | Name::Bookmark | Name::SubFilter(_) | Name::Generations | Name::Clock = kind
            && let Some(file) = directory.find(name, false)?
            // What is not a regular file cannot be synced.
            && file.length()? > 0
        {
            file.sync()?;
        }
    }
    Ok(())
}

/// For writing the manifest where it is allowed to lag, so that a full disk is no error.
pub fn if_room(written: Result<()>) -> Result<()> {
    match written {
        Err(error) if error.kind() == ErrorKind::NoSpace => Ok(()),
        written => written,
    }
}
