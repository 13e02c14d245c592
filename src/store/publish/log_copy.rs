//! Reading and copying a live log. With a copy of it, a snapshot's files look as a killed writer leaves
//! them, and the usual recovery puts the pending keys into the sub-filters.

use std::sync::atomic::Ordering::Acquire;
use std::sync::atomic::fence;

use crate::Result;
use crate::format::log_file::{Checkpoint, Live, LogFile, SLOTS_A_PAGE};
use crate::format::log_records::Records;
use crate::format::names::{self, LOG, Name};
use crate::format::record::StoreId;
use crate::os::directory::Directory;
use crate::store::read::log_view::LogView;
use crate::store::read::lookup::Handle;
use crate::store::read::store_reader::StoreReader;

/// Runs `read` on the source's log, if it has one. It runs again if a checkpoint may have reused slots
/// while they were read. Read the sub-filters afterwards, since a key that leaves the log meanwhile goes
/// to them.
pub fn read_log<T>(
    source: &StoreReader,
    mut read: impl FnMut(&LogView) -> Result<T>,
) -> Result<Option<T>> {
    loop {
        let Some(view) = source.refresh()?.clone() else {
            return Ok(None);
        };
        let outcome = read(&view);
        fence(Acquire);
        if view.pending.is_fresh() && !view.pending.is_retired() {
            return outcome.map(Some);
        }
    }
}

/// Copies the source's log, if it has one, for a store with this id whose tail will have this epoch.
/// Returns the index of the tail that the log goes with.
pub fn copy_log(
    source: &StoreReader,
    directory: &Directory,
    id: StoreId,
    epoch: u32,
) -> Result<Option<usize>> {
    let remove_copy = || names::remove_all(directory, |name| name == Name::Log);
    let tail = read_log(source, |view| {
        remove_copy()?;
        copy(view, directory, id, epoch).map(|()| view.checkpoint.tail_index as usize)
    })?;
    if tail.is_none() {
        remove_copy()?;
    }
    Ok(tail)
}

fn copy(view: &LogView, directory: &Directory, id: StoreId, epoch: u32) -> Result<()> {
    let (original, checkpoint) = (&view.pending.log, view.checkpoint);
    let end = Records(original).scan(checkpoint.start)?.end;
    let slots = (end - checkpoint.start)
        .max(1)
        .next_multiple_of(SLOTS_A_PAGE);
    let log = LogFile::create(&directory.create(LOG)?, id, original.id, slots)?;
    log.copy_from(original, checkpoint.start..end);
    log.set(Live::End, end);
    log.store_checkpoint(Checkpoint {
        tail_epoch: epoch.into(),
        ..checkpoint
    });
    Ok(())
}
