//! What a script can make its user do.

use std::fs::{self, File};
use std::os::unix::fs::FileExt;
use std::path::Path;

use crate::format::header::STATE_OFFSET;
use crate::format::names::{self, BOOKMARK, CLOCK, GENERATIONS, MANIFEST};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Action {
    /// Opens the store, or creates it.
    Open,
    /// From now on, two shared writers take the actions in turn.
    Share,
    /// Puts a copy in the store's place as `cp` would, with nothing flushed, and opens that.
    OpenCopy,
    /// Offers this many keys, as a percentage of the first capacity.
    Insert(u64),
    Sync,
    Bookmark,
    /// Syncs with a bookmark while another thread inserts.
    BusySync,
    /// Moves a window's time on by one span.
    Advance,
    /// Sends keys to a log from now on.
    StartLog,
    /// Does the background thread's work.
    Chores,
    /// A checkpoint, while another thread inserts and syncs before its bits are flushed.
    BusyCheckpoint,
    SetCap,
    /// Makes the transaction in two phases, or finishes it.
    Transaction,
    Close,
    /// Puts a snapshot of a growing store at the path.
    Snapshot,
    /// The same, of a store that has keys in its log.
    SnapshotOfLog,
    Build,
    /// Puts a store at the path from its export.
    Import,
    /// The same, from two parts.
    Merge,
    /// The same, with no keys, from a model.
    CreateLike,
    Harm(Harm),
    Repair,
}

/// Damage, done to both the cache and the disk.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Harm {
    /// Zeroes the second half of the last page of each sub-filter.
    Pages,
    /// Flips the state word of the first sub-filter.
    State,
    /// Cuts the first sub-filter short.
    Cut,
    /// Leaves nothing of the first sub-filter.
    Emptied,
    /// Adds bytes to the first sub-filter, and spoils the end of its table.
    Litter,
    NoManifest,
    NoBookmark,
    /// Deletes a window's list of generations, or its clock file.
    NoList,
    NoClock,
    /// Spoils the zeros after a bookmark, which must outlive the repair.
    SlotEnd,
}

impl Harm {
    pub fn apply(self, store: &Path) -> std::io::Result<()> {
        let lost = match self {
            Self::NoManifest => Some(MANIFEST),
            Self::NoBookmark => Some(BOOKMARK),
            Self::NoList => Some(GENERATIONS),
            Self::NoClock => Some(CLOCK),
            _ => None,
        };
        if let Some(name) = lost {
            return fs::remove_file(store.join(name));
        }
        let open = |index| {
            File::options()
                .write(true)
                .open(store.join(names::sub_filter(index)))
        };
        let first = open(0)?;
        let length = first.metadata()?.len();
        match self {
            Self::Pages => (0..)
                .map_while(|index| open(index).ok())
                .try_for_each(|file| file.write_all_at(&[0; 2048], file.metadata()?.len() - 2048)),
            Self::State => first.write_all_at(&[0; 8], STATE_OFFSET as u64),
            Self::Cut => first.set_len(length - 100),
            Self::Emptied => first.set_len(0),
            Self::Litter => {
                first.write_all_at(b"litter", 8100)?;
                first.write_all_at(b"litter", length + 5000)
            }
            Self::NoManifest | Self::NoBookmark | Self::NoList | Self::NoClock => Ok(()),
            Self::SlotEnd => (File::options().write(true).open(store.join(BOOKMARK))?)
                .write_all_at(b"litter", 8100),
        }
    }
}
