//! From a path to a store that is locked, durable, recovered and marked as open.

use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::flusher::{if_room, sync_files};
use super::{create, recovery};
use crate::format::bookmark::BookmarkFile;
use crate::format::filter_file::FilterFile;
use crate::format::header::{State, Status};
use crate::format::manifest::Manifest;
use crate::format::names::{self, Name, WRITERS};
use crate::os::directory::Directory;
use crate::os::lock::Lock;
use crate::os::overlay::outwait_readers;
use crate::os::roster::Entrance;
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
    /// If the lock is shared, this keeps the other holders from making or closing the store.
    pub entrance: Option<Entrance>,
    pub directory: Directory,
    pub lock: Arc<Lock>,
    pub manifest: Manifest,
}

impl LockedStore {
    /// For a lock that is not shared.
    pub fn new(directory: Directory, lock: Arc<Lock>, manifest: Manifest) -> Self {
        Self {
            entrance: None,
            directory,
            lock,
            manifest,
        }
    }

    /// Locks the store at `path`, and first makes it if that is the intent.
    pub fn acquire(path: &Path, options: &Options, intent: Intent) -> Result<Self> {
        options.validate()?;
        if intent == Intent::Create {
            options.parameters(0)?;
            // Asked before locking too, so that a store with a writer is refused for the right reason.
            create::require_vacant(path)?;
        }
        let made = intent != Intent::Open && Directory::make(path)?;
        let may_create = || locate::require_outside_stores(path);
        let store = locate::lock(path, options.locking)
            .and_then(|(directory, lock)| Self::read(directory, lock, options, intent, may_create));
        store.inspect_err(|error| {
            // Whoever has the lock instead of us may be about to use the directory.
            if made && error.kind() != ErrorKind::Locked {
                Directory::unmake(path);
            }
        })
    }

    /// The same, for the directory of a window's generation.
    pub fn acquire_generation(
        directory: Directory,
        options: &Options,
        intent: Intent,
    ) -> Result<Self> {
        let lock = locate::lock_directory(&directory, options.locking, Instant::now())?;
        Self::read(directory, lock, options, intent, || Ok(()))
    }

    fn read(
        directory: Directory,
        lock: Lock,
        options: &Options,
        intent: Intent,
        may_create: impl FnOnce() -> Result<()>,
    ) -> Result<Self> {
        let wait = options.is_shared().then(|| options.wait_for_turns());
        let entrance = wait
            .map(|wait| reach_roster(&directory, wait))
            .transpose()?;
        let manifest = match locate::inspect(&directory)? {
            Contents::Vacant if intent != Intent::Open => {
                may_create()?;
                // If this fails, no later sync can be trusted to write the directory's name. So it
                // comes first, while the directory can still be given up.
                directory.sync_parent()?;
                create::store(&directory, options)?
            }
            Contents::Store(_) if intent == Intent::Create => {
                return Err(create::already_exists(directory.path()));
            }
            contents => contents.into_manifest(&directory)?,
        };
        options.require_match(&manifest.identity.parameters, directory.path())?;
        Ok(Self {
            entrance,
            ..Self::new(directory, Arc::new(lock), manifest)
        })
    }
}

fn reach_roster(directory: &Directory, wait: Duration) -> Result<Entrance> {
    // Nothing may be put in a directory that is someone else's.
    locate::inspect(directory)?;
    let directory = match names::find_model(directory)? {
        Some(model) => directory.clone().with_new_files(model.access()?),
        None => directory.clone(),
    };
    Entrance::reach(&directory, WRITERS, wait)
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
        outwait_readers(directory)?;
    }
    chain.replace_tail(tail);
    Ok(OpenFiles { chain, bookmark })
}
