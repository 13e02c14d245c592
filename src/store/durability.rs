//! The order of flushes behind `sync` and `close`.
//!
//! The rule: an entry or a state never reaches the disk before what it describes.

use super::writer::{Upkeep, Writer};
use crate::disk::directory::Directory;
use crate::disk::filter_file::Verdict;
use crate::disk::header::{State, Status};
use crate::disk::manifest::Listing;
use crate::disk::names::Name;
use crate::filter::page::Page;
use crate::{ErrorKind, Result};

impl Writer {
    pub(super) fn sync_tail(&self, upkeep: &Upkeep) -> Result<()> {
        let (changed, file) = (self.sync_lines(upkeep)?, &self.chain.tail().file);
        // An older entry is as valid while the file is open, but would hide the loss of newer bits.
        if !changed.is_empty() {
            self.or_poison(file.flush_table())?;
            file.split_folios(&changed);
        }
        Ok(())
    }

    /// Flushes the lines, then stores the entries of the changed pages, and returns those pages.
    fn sync_lines(&self, _: &Upkeep) -> Result<Vec<u64>> {
        let tail = self.chain.tail();
        let mut copy = Page::filled_with(0);
        let mut entries = Vec::new();
        for page in tail.take_changed() {
            let examined = tail.file.examine(page, &mut copy);
            if examined.verdict == Verdict::Damaged {
                return self.or_poison(Err(tail.file.damaged_page(page)));
            }
            entries.push((page, examined.entry));
        }
        // Even with no page marked: a key skipped as a false positive rests on others' bits.
        self.or_poison(tail.file.flush_lines())?;
        for &(page, entry) in &entries {
            tail.file.store_entry(page, entry);
        }
        Ok(entries.into_iter().map(|(page, _)| page).collect())
    }

    /// Makes every entry and the count exact on the disk. Inserts must have stopped.
    pub(super) fn settle_tail(&self, upkeep: &Upkeep) -> Result<()> {
        let (changed, file) = (self.sync_lines(upkeep)?, &self.chain.tail().file);
        self.or_poison(file.flush_head())?;
        file.split_folios(&changed);
        Ok(())
    }

    /// Takes a settled tail out of the open state.
    #[track_caller]
    pub(super) fn finish_tail(&self, state: State) -> Result<()> {
        let file = &self.chain.tail().file;
        file.store_status(Status {
            state,
            ..file.status()?
        });
        self.or_poison(file.flush_head())
    }

    pub(super) fn close_with(
        &mut self,
        publish: fn(&Self, &mut Upkeep) -> Result<()>,
    ) -> Result<()> {
        self.closed = true;
        self.require_usable()?;
        // A thread that panicked with this lock may have set bits without marking their pages.
        let _inserting = self.lock_inserts()?;
        let mut upkeep = self.lock_upkeep()?;
        self.release_reserved(&mut upkeep, 0);
        self.settle_tail(&upkeep)?;
        self.finish_tail(State::Closed)?;
        publish(self, &mut upkeep)
    }

    /// Records each file's status, which is on the disk by now, so that an older copy is caught.
    pub(super) fn publish_manifest(&self, upkeep: &mut Upkeep) -> Result<()> {
        let files = self.chain.iter().map(|sub_filter| &sub_filter.file);
        upkeep.manifest.listings = files
            .map(|file| {
                Ok(Listing {
                    header: file.header,
                    status: file.status()?,
                })
            })
            .collect::<Result<_>>()?;
        upkeep.manifest.bookmark_sequence = upkeep.bookmark.current.sequence;
        upkeep.manifest.publish(&self.chain.directory)
    }

    /// The manifest may lag, so a full disk does not stop a store from closing.
    pub(super) fn publish_manifest_if_room(&self, upkeep: &mut Upkeep) -> Result<()> {
        if_room(self.publish_manifest(upkeep))
    }
}

/// Makes the bytes of each of a store's files durable.
pub fn sync_files(directory: &Directory) -> Result<()> {
    for (kind, name) in directory.list()? {
        if let Name::Manifest | Name::Bookmark | Name::SubFilter(_) = kind
            && let Some(file) = directory.find(name, false)?
            // What is not a regular file cannot be synced.
            && file.length()? > 0
        {
            file.sync()?;
        }
    }
    Ok(())
}

/// For a write that a full disk may go without.
pub fn if_room(written: Result<()>) -> Result<()> {
    match written {
        Err(error) if error.kind() == ErrorKind::NoSpace => Ok(()),
        written => written,
    }
}
