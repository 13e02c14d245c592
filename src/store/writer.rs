//! The handle that adds keys: its public calls, and opening it.

use std::fmt;
use std::path::Path;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, MutexGuard};

use super::batch::answering;
use super::chain::Chain;
use super::durability::{if_room, sync_files};
use super::insert::{APPEND, INSERT};
use super::insert_lock::{InsertLock, Inserting};
use super::link::Link;
use super::locate::{self, Contents};
use super::lookup::{self, Handle};
use super::sub_filter::{Role, SubFilter};
use super::{create, recovery};
use crate::disk::bookmark::{Bookmark, BookmarkFile};
use crate::disk::directory::{Directory, Staged};
use crate::disk::header::{Header, State, Status};
use crate::disk::lock::Lock;
use crate::disk::manifest::Manifest;
use crate::disk::names::{self, Name};
use crate::{BatchError, Error, ErrorKind, Keys, Options, Result, Stats};

/// The one handle that adds keys to a store. Threads may share it.
///
/// Once an insert returns, every thread and process on the machine finds the key, even if this
/// process is killed. After a [`sync`](Self::sync) or a [`close`](Self::close), the key also
/// survives a power loss. Dropping a writer closes it, but cannot report a failure.
pub struct Writer {
    pub(super) chain: Chain,
    /// Taken before `upkeep` by whoever needs both.
    pub(super) inserts: InsertLock,
    upkeep: Mutex<Upkeep>,
    poisoned: AtomicBool,
    pub(super) closed: bool,
    lock: Arc<Lock>,
}

/// What sync, growth and close share. Holding it keeps the others out.
pub(super) struct Upkeep {
    pub manifest: Manifest,
    pub bookmark: BookmarkFile,
    /// For each sub-filter counted so far. Only a repair changes them, and that needs our lock.
    pub filled_pages: Vec<u64>,
    /// Empty sub-filters under temporary names, which growth will use.
    pub reserved: Vec<(Header, Staged)>,
}

impl Writer {
    /// Creates a store at `path`, which must be missing or an empty directory.
    pub fn create(path: impl AsRef<Path>, options: &Options) -> Result<Self> {
        let path = path.as_ref();
        options.parameters(0)?;
        // Asked before locking too, so that a store with a writer is refused for the right reason.
        create::require_vacant(path)?;
        Self::start(path, options, true, |_| Err(create::already_exists(path)))
    }

    /// Opens the store at `path`, and recovers it if its last writer did not close it.
    pub fn open(path: impl AsRef<Path>, options: &Options) -> Result<Self> {
        Self::start(path.as_ref(), options, false, Ok)
    }

    /// Opens the store at `path`. If there is none and the options give an error rate, creates it.
    pub fn open_or_create(path: impl AsRef<Path>, options: &Options) -> Result<Self> {
        Self::start(path.as_ref(), options, options.error_rate.is_some(), Ok)
    }

    fn start(
        path: &Path,
        options: &Options,
        may_create: bool,
        existing: impl FnOnce(Manifest) -> Result<Manifest>,
    ) -> Result<Self> {
        options.validate()?;
        let made = may_create && Directory::make(path)?;
        // Whoever has the lock instead of us may be about to use the directory.
        let unmake = |error: &Error| {
            if made && error.kind() != ErrorKind::Locked {
                Directory::unmake(path);
            }
        };
        let (directory, lock) = locate::lock(path, options.locking).inspect_err(unmake)?;
        let manifest = match locate::inspect(&directory).inspect_err(unmake)? {
            Contents::Vacant if may_create => {
                super::staging::require_outside_stores(path).inspect_err(unmake)?;
                // If this fails, no later sync can be trusted to write the directory's name. So it
                // comes first, while the directory can still be given up.
                directory.sync_parent().inspect_err(unmake)?;
                create::store(&directory, options).inspect_err(unmake)?
            }
            contents => existing(contents.into_manifest(&directory)?)?,
        };
        options.require_match(&manifest.identity.parameters, path)?;
        let writer = Self::attach(directory, Arc::new(lock), manifest)?;
        if let Some(max_size) = options.max_size {
            writer.set_max_size(max_size)?;
        }
        Ok(writer)
    }

    /// Becomes the writer of a store whose lock is held.
    pub(super) fn attach(
        directory: Directory,
        lock: Arc<Lock>,
        manifest: Manifest,
    ) -> Result<Self> {
        let mut chain = Chain::open(directory.like_first_sub_filter()?, &manifest)?;
        let directory = &chain.directory;
        // A reader may have the next file mapped, so it must not go with the temporary ones.
        directory.restore_name(&names::sub_filter(chain.len()))?;
        // First, because they may hold the space that the tail needs.
        let _ = directory.remove_all(|name| name == Name::Temporary);
        let mut tail = SubFilter::new(chain.open_file(chain.len() - 1, true)?, Role::Write)?;
        let bookmark = BookmarkFile::open(
            directory,
            manifest.identity.id,
            manifest.bookmark_sequence,
            true,
        )?;

        let mut status = tail.file.status()?;
        if status == Status::unused(State::Closed) {
            // No writer has got past the sync below. If one saw it fail, only a new change makes
            // the next one write the manifest's name.
            if_room(manifest.put(directory))?;
        }
        // A store that another program has just copied may be only in the cache.
        sync_files(directory)?;
        // So may a killed process's renames.
        directory.sync()?;
        directory.sync_parent()?;
        if status.state == State::Open {
            status.keys = recovery::recover(&chain, &tail.file, &bookmark)?;
            tail.vouch_for_all_pages();
        }
        tail.file.store_status(status.reopened());
        tail.file.flush_head()?;

        chain.replace_tail(tail);
        Ok(Self {
            chain,
            inserts: InsertLock::default(),
            upkeep: Mutex::new(Upkeep {
                manifest,
                bookmark,
                filled_pages: Vec::new(),
                reserved: Vec::new(),
            }),
            poisoned: false.into(),
            closed: false,
            lock,
        })
    }

    /// Adds the key unless it is probably present, and says whether it was new. Of several threads
    /// that insert one key, at most one is told so.
    #[inline]
    pub fn insert(&self, key: impl AsRef<[u8]>) -> Result<bool> {
        self.add::<INSERT>(self.chain.hash(key.as_ref()))
    }

    /// Adds the key without looking. That is faster, but a repeated key counts toward capacity.
    #[inline]
    pub fn append(&self, key: impl AsRef<[u8]>) -> Result<()> {
        self.add::<APPEND>(self.chain.hash(key.as_ref())).map(drop)
    }

    /// Whether the key is probably present. `false` is certain. This never waits.
    #[inline]
    pub fn contains(&self, key: impl AsRef<[u8]>) -> Result<bool> {
        lookup::contains(self, self.chain.hash(key.as_ref()))
    }

    /// [`insert`](Self::insert) for each key in order, with the same answers, several times
    /// faster. `new` must be as long as `keys`.
    pub fn insert_batch(
        &self,
        keys: &(impl Keys + ?Sized),
        new: &mut [bool],
    ) -> Result<(), BatchError> {
        answering(keys.len(), new, false, |new| {
            self.add_batch(&self.chain.hashed(keys), Some(new))
        })
    }

    /// [`append`](Self::append) for each key in order.
    pub fn append_batch(&self, keys: &(impl Keys + ?Sized)) -> Result<(), BatchError> {
        self.add_batch(&self.chain.hashed(keys), None)
    }

    /// [`contains`](Self::contains) for each key. `present` must be as long as `keys`.
    pub fn contains_batch(
        &self,
        keys: &(impl Keys + ?Sized),
        present: &mut [bool],
    ) -> Result<(), BatchError> {
        lookup::contains_batch(self, &self.chain.hashed(keys), present)
    }

    /// Marks the keys that are absent and the first of their kind in the batch, changing nothing.
    ///
    /// Do the work for those and insert them afterwards: then a crash repeats work, and never
    /// skips it.
    pub fn preview(&self, keys: &(impl Keys + ?Sized), new: &mut [bool]) -> Result<(), BatchError> {
        lookup::preview(self, &self.chain.hashed(keys), new)
    }

    /// Makes every key inserted before this call survive a power loss. Inserts go on meanwhile.
    pub fn sync(&self) -> Result<()> {
        self.sync_with(None)
    }

    /// Syncs, then durably stores up to 4 KiB of the caller's, such as an offset in the input.
    pub fn sync_with_bookmark(&self, bookmark: &[u8]) -> Result<()> {
        Bookmark::check_length(bookmark)?;
        self.sync_with(Some(bookmark))
    }

    pub(super) fn sync_with(&self, bookmark: Option<&[u8]>) -> Result<()> {
        let mut upkeep = self.lock_upkeep()?;
        self.sync_tail(&upkeep)?;
        bookmark.map_or(Ok(()), |bytes| {
            self.or_poison(upkeep.bookmark.advance(bytes))
        })
    }

    /// The latest bookmark, or no bytes if there is none.
    pub fn bookmark(&self) -> Result<Vec<u8>> {
        Ok(self.lock_upkeep()?.bookmark.current.bytes.clone())
    }

    /// The store's hash seed, for [`Prehashed`](crate::Prehashed).
    pub fn seed(&self) -> u64 {
        self.chain.identity.parameters.seed
    }

    /// The store's figures as of now.
    pub fn stats(&self) -> Result<Stats> {
        let manifest = self.lock_upkeep()?.manifest.clone();
        self.chain.stats(&manifest)
    }

    /// Durably changes the size cap, or with `None` removes it. A store never shrinks. After an
    /// error the cap is as it was, unless the message says otherwise.
    pub fn set_max_size(&self, bytes: Option<u64>) -> Result<()> {
        let mut upkeep = self.lock_upkeep()?;
        let before = std::mem::replace(&mut upkeep.manifest.max_size, bytes);
        if before == bytes {
            return Ok(());
        }
        let Err(error) = self.publish_manifest(&mut upkeep) else {
            return Ok(());
        };
        upkeep.manifest.max_size = before;
        // If only the directory's sync failed, the new manifest is in place, and must give way.
        let stored = Manifest::read(&self.chain.directory);
        if matches!(stored, Ok(Some(Ok(stored))) if stored.max_size == before)
            || self.publish_manifest(&mut upkeep).is_ok()
        {
            return Err(error);
        }
        let message = format!("{error}; the store may be left with either size cap");
        Err(Error::new(error.kind(), message))
    }

    /// Durably notes how the `everbloom` command takes this store's keys from its input.
    #[doc(hidden)]
    pub fn set_key_options(&self, text: &str) -> Result<()> {
        Manifest::check_key_options(text)?;
        let mut upkeep = self.lock_upkeep()?;
        upkeep.manifest.set_key_options(text);
        self.publish_manifest(&mut upkeep)
    }

    /// Syncs, marks the store as cleanly closed, and lets another writer in.
    pub fn close(mut self) -> Result<()> {
        self.close_with(Self::publish_manifest_if_room)
    }

    #[inline]
    pub(super) fn require_usable(&self) -> Result<()> {
        self.lock.require_own(&self.chain.directory)?;
        match self.poisoned.load(Relaxed) {
            true => Err(self.poisoned_error()),
            false => Ok(()),
        }
    }

    #[inline]
    pub(super) fn lock_inserts(&self) -> Result<Inserting<'_>> {
        self.guard(self.inserts.wait())
    }

    pub(super) fn lock_upkeep(&self) -> Result<MutexGuard<'_, Upkeep>> {
        // In a forked child, the mutex may belong to a thread that was left behind.
        self.require_usable()?;
        self.guard(self.upkeep.lock().ok())
    }

    #[inline]
    fn guard<Guard>(&self, locked: Option<Guard>) -> Result<Guard> {
        match locked {
            Some(guard) if !self.poisoned.load(Relaxed) => Ok(guard),
            _ => self.or_poison(Err(self.poisoned_error())),
        }
    }

    /// After a failed flush the pages count as clean, so a later one would succeed and mean nothing.
    pub(super) fn or_poison<T>(&self, result: Result<T>) -> Result<T> {
        result.inspect_err(|_| self.poisoned.store(true, Relaxed))
    }

    #[cold]
    fn poisoned_error(&self) -> Error {
        let path = self.chain.directory.path();
        let message =
            format!("an earlier write to {path:?} failed; open the store again to recover it");
        Error::new(ErrorKind::Poisoned, message)
    }
}

impl Handle for Writer {
    #[inline(always)]
    fn chain(&self) -> &Chain {
        &self.chain
    }

    #[inline(always)]
    fn is_ready(&self, _: &Link) -> bool {
        !self.lock.is_inherited() && !self.poisoned.load(Relaxed)
    }

    fn get_ready(&self) -> Result<()> {
        self.require_usable()
    }
}

impl Drop for Writer {
    fn drop(&mut self) {
        if !self.closed {
            let _ = self.close_with(Self::publish_manifest);
        }
    }
}

impl fmt::Debug for Writer {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter
            .debug_tuple("Writer")
            .field(&self.chain.directory.path())
            .finish()
    }
}
