//! From a path to a store that is locked, durable, recovered and marked as open.

use std::path::Path;
use std::sync::Arc;

use super::flusher::{if_room, sync_files};
use super::{create, recovery};
use crate::format::bookmark::BookmarkFile;
use crate::format::filter_file::FilterFile;
use crate::format::header::{State, Status};
use crate::format::manifest::Manifest;
use crate::format::names::{self, Name};
use crate::os::directory::Directory;
use crate::os::lock::Lock;
use crate::store::chain::Chain;
use crate::store::chain::paging::keep_if_it_fits;
use crate::store::chain::sub_filter::{Role, SubFilter};
use crate::store::locate::{self, Contents};
use crate::{ErrorKind, Options, Result};

/// What to do about a store that exists, or does not.
#[derive(Clone, Copy, PartialEq)]
pub enum Intent {
    Create,
    Open,
    OpenOrCreate,
}

/// A store whose writer's lock this process has.
pub struct LockedStore {
    pub directory: Directory,
    pub lock: Arc<Lock>,
    pub manifest: Manifest,
}

impl LockedStore {
    /// Locks the store at `path`, and first makes it if that is the intent.
    pub fn acquire(path: &Path, options: &Options, intent: Intent) -> Result<Self> {
        Ok(Self::acquire_with(path, options, intent, |_| Ok(()))?.0)
    }

    /// `exclude` runs under the directory's lock, before the store is read or made. Where that lock is
    /// shared, what it returns must keep the other holders from making the store.
    pub fn acquire_with<Guard>(
        path: &Path,
        options: &Options,
        intent: Intent,
        exclude: impl FnOnce(&Directory) -> Result<Guard>,
    ) -> Result<(Self, Guard)> {
        options.validate()?;
        let may_create = intent != Intent::Open;
        if intent == Intent::Create {
            options.parameters(0)?;
            // Asked before locking too, so that a store with a writer is refused for the right reason.
            create::require_vacant(path)?;
        }
        let made = may_create && Directory::make(path)?;
        Self::lock_and_read(path, options, intent, exclude).inspect_err(|error| {
            // Whoever has the lock instead of us may be about to use the directory.
            if made && error.kind() != ErrorKind::Locked {
                Directory::unmake(path);
            }
        })
    }

    fn lock_and_read<Guard>(
        path: &Path,
        options: &Options,
        intent: Intent,
        exclude: impl FnOnce(&Directory) -> Result<Guard>,
    ) -> Result<(Self, Guard)> {
        let (directory, lock) = locate::lock(path, options.locking)?;
        let guard = exclude(&directory)?;
        let manifest = match locate::inspect(&directory)? {
            Contents::Vacant if intent != Intent::Open => {
                locate::require_outside_stores(path)?;
                // If this fails, no later sync can be trusted to write the directory's name. So it
                // comes first, while the directory can still be given up.
                directory.sync_parent()?;
                create::store(&directory, options)?
            }
            Contents::Store(_) if intent == Intent::Create => {
                return Err(create::already_exists(path));
            }
            contents => contents.into_manifest(&directory)?,
        };
        options.require_match(&manifest.identity.parameters, path)?;
        let store = Self {
            directory,
            lock: Arc::new(lock),
            manifest,
        };
        Ok((store, guard))
    }
}

/// The files that a writer changes.
pub struct OpenFiles {
    pub chain: Chain,
    pub bookmark: BookmarkFile,
}

fn open_to_change(
    directory: &Directory,
    manifest: &Manifest,
    chain: &Chain,
) -> Result<(SubFilter, BookmarkFile)> {
    let identity = &manifest.identity;
    let tail = FilterFile::require(directory, identity, chain.len() - 1, chain.kernel, true)?;
    Ok((
        SubFilter::new(tail, Role::Write)?,
        BookmarkFile::open(directory, identity.id, manifest.bookmark_sequence, true)?,
    ))
}

/// Opens the files as another shared writer has left them, with every change flushed.
pub fn resume_files(directory: &Directory, manifest: &Manifest) -> Result<OpenFiles> {
    let mut chain = Chain::open(directory, manifest)?;
    let (tail, bookmark) = open_to_change(directory, manifest, &chain)?;
    chain.replace_tail(tail);
    Ok(OpenFiles { chain, bookmark })
}

/// Opens the files, recovers them if the last writer did not close, and marks the tail as open. A
/// tail that is logging stays so, until its log has been replayed.
pub fn open_files(directory: &Directory, manifest: &Manifest) -> Result<OpenFiles> {
    let mut chain = Chain::open(directory, manifest)?;
    // A reader may have the next file mapped, so it must not be deleted with the temporary ones.
    directory.restore_name(&names::sub_filter(chain.len()))?;
    // These go first, because they may hold the space that the tail needs.
    let _ = names::remove_all(directory, |name| name == Name::Temporary);
    let (mut tail, bookmark) = open_to_change(directory, manifest, &chain)?;

    let mut status = tail.file.status()?;
    if status == Status::unused(State::Closed) {
        // No writer has got past the directory's sync below, so one may have seen it fail. Only a
        // new rename makes the next sync write the manifest's name.
        if_room(manifest.put(directory))?;
    }
    // A store that another program has just copied may be only in the page cache.
    sync_files(directory)?;
    // A killed writer may have renamed files without syncing the directory.
    directory.sync()?;
    directory.sync_parent()?;
    if status.state.is_open() {
        status.keys = recovery::recover(directory, &chain, &tail.file, &bookmark)?;
        tail.mark_all_verified();
        keep_if_it_fits(&tail.file);
    }
    if status.state != State::Logging {
        tail.file.store_status(status.in_next_epoch(State::Open));
        tail.file.flush_head()?;
        // Only now is it certain that the disk does not say "logging".
        let _ = names::remove_all(directory, |name| name == Name::Log);
    }
    chain.replace_tail(tail);
    Ok(OpenFiles { chain, bookmark })
}
