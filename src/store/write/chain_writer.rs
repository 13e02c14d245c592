//! A chain that is open for writing: its two locks, and the calls that need them.
//!
//! The tail's lock is taken before the flusher's by whoever needs both.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use super::counters::Meters;
use super::flusher::{Flusher, if_room};
use super::health::Health;
use super::open::{LockedStore, OpenFiles, open_files};
use super::own_files::OwnFiles;
use super::tail::{Tail, TailLock};
use crate::Result;
use crate::format::header::State;
use crate::format::manifest::Manifest;
use crate::format::names::{self, BOOKMARK, WRITERS};
use crate::os::directory::Directory;
use crate::store::chain::Chain;
use crate::store::chain::link::Link;
use crate::store::read::sweep::SweepPool;

pub struct ChainWriter {
    pub chain: Chain,
    tail: TailLock,
    flusher: Mutex<Flusher>,
    /// Whether new keys go to the log. It changes only under both locks.
    is_logging: AtomicBool,
    /// A copy of the flusher's, which can be read without waiting for a flush.
    manifest: Mutex<Manifest>,
    pub sweeps: SweepPool,
    pub own: Arc<OwnFiles>,
    pub health: Arc<Health>,
    pub meters: Arc<Meters>,
}

/// A chain with both of its locks held, so that nothing else changes it.
pub struct LockedChain<'a> {
    pub writer: &'a ChainWriter,
    pub flusher: MutexGuard<'a, Flusher>,
    pub tail: Tail<'a>,
}

impl ChainWriter {
    /// For an exclusive writer.
    pub fn open(store: LockedStore) -> Result<Self> {
        let health = Arc::new(Health::new(store.directory.path(), store.lock));
        let directory = (store.directory).with_new_files_like(&names::sub_filter(0))?;
        // Killed shared writers leave it.
        let _ = directory.remove(WRITERS);
        let files = open_files(&directory, &store.manifest)?;
        Self::new(directory, store.manifest, files, health, Arc::default())
    }

    pub fn new(
        directory: Directory,
        mut manifest: Manifest,
        OpenFiles { chain, bookmark }: OpenFiles,
        health: Arc<Health>,
        meters: Arc<Meters>,
    ) -> Result<Self> {
        let tail = &chain.tail().file;
        manifest.has_log = tail.status()?.state == State::Logging;
        let mut files = vec![
            (BOOKMARK.into(), bookmark.inode()?),
            (tail.header.name(), tail.inode),
        ];
        // By name, since on overlayfs a recovery may have given a sealed file a new inode.
        for name in (0..tail.header.index).map(names::sub_filter) {
            files.extend(directory.inode_of(&name)?.map(|inode| (name, inode)));
        }
        let own = Arc::new(OwnFiles::new(directory, files).with_manifest()?);
        let flusher = Flusher::new(
            manifest.clone(),
            bookmark,
            tail,
            own.clone(),
            health.clone(),
            meters.clone(),
        )?;
        Ok(Self {
            tail: TailLock::new(flusher.dirty_pages()),
            flusher: Mutex::new(flusher),
            is_logging: manifest.has_log.into(),
            manifest: Mutex::new(manifest),
            sweeps: SweepPool::default(),
            chain,
            own,
            health,
            meters,
        })
    }

    pub fn directory(&self) -> &Directory {
        &self.own.directory
    }

    #[inline(always)]
    pub fn is_logging(&self) -> bool {
        self.is_logging.load(Acquire)
    }

    /// Locks the tail for the fast path, if `last` is the tail, has room, and is free at once.
    #[inline(always)]
    pub fn try_lock_tail<'a>(&'a self, last: &'a Link) -> Option<Tail<'a>> {
        self.tail.try_lock(&last.sub_filter)
    }

    #[inline]
    pub fn lock_tail(&self) -> Result<Tail<'_>> {
        self.health.guard(|| self.tail.lock(|| self.chain.tail()))
    }

    pub fn lock_flusher(&self) -> Result<MutexGuard<'_, Flusher>> {
        self.health.guard(|| self.flusher.lock().ok())
    }

    pub fn lock(&self) -> Result<LockedChain<'_>> {
        self.with_tail(self.lock_tail()?)
    }

    /// Takes the second lock.
    pub fn with_tail<'a>(&'a self, tail: Tail<'a>) -> Result<LockedChain<'a>> {
        Ok(LockedChain {
            writer: self,
            flusher: self.lock_flusher()?,
            tail,
        })
    }

    /// The manifest's size cap and optional fields are current, and its listings are not.
    pub fn manifest(&self) -> Result<Manifest> {
        let locked = self.health.guard(|| self.manifest.lock().ok());
        Ok(locked?.clone())
    }

    /// See [`Flusher::amend_manifest`].
    pub fn amend_manifest(
        &self,
        flusher: &mut Flusher,
        subject: &str,
        change: impl FnOnce(&mut Manifest),
    ) -> Result<()> {
        flusher.amend_manifest(&self.chain, subject, change)?;
        *self.manifest.lock().unwrap_or_else(PoisonError::into_inner) = flusher.manifest().clone();
        Ok(())
    }
}

impl LockedChain<'_> {
    /// Seals the full tail, and moves on to the next sub-filter.
    #[cold]
    pub fn grow(&mut self) -> Result<()> {
        let chain = &self.writer.chain;
        self.flusher.grow(chain)?;
        self.tail.advance(chain.tail(), self.flusher.dirty_pages());
        if_room(self.flusher.publish_manifest(chain))
    }

    /// Sends new keys to the log, or straight to the chain again.
    pub fn set_logging(&mut self, is_logging: bool) {
        self.tail.allow_fast_path(false);
        self.writer.is_logging.store(is_logging, Release);
    }
}

#[cfg(test)]
mod tests {
    use std::panic::{AssertUnwindSafe, catch_unwind};

    use super::super::open::Intent;
    use super::*;
    use crate::{Error, ErrorKind, Options};

    fn create(store: &tempfile::TempDir) -> ChainWriter {
        let options = Options::new().error_rate(0.1);
        ChainWriter::open(LockedStore::acquire(store.path(), &options, Intent::Create).unwrap())
            .unwrap()
    }

    /// A sync can fail while an insert, already past its first check, waits for the lock.
    #[test]
    fn a_lock_is_refused_if_a_flush_failed_during_the_wait() {
        let store = tempfile::tempdir().unwrap();
        let writer = create(&store);
        let failure = Err(Error::new(ErrorKind::Io, "a flush failed"));
        let refusal = writer
            .health
            .guard(|| Some(writer.health.poison_on_error::<()>(failure)));
        assert_eq!(refusal.unwrap_err().kind(), ErrorKind::Poisoned);
    }

    #[test]
    fn after_a_panic_with_the_tail_locked_it_cannot_be_locked_to_close() {
        let store = tempfile::tempdir().unwrap();
        let writer = create(&store);
        catch_unwind(AssertUnwindSafe(|| {
            let mut tail = writer.lock_tail().unwrap();
            tail.allow_fast_path(true);
            panic!("between setting bits and marking their page");
        }))
        .unwrap_err();
        assert!(writer.try_lock_tail(writer.chain.last()).is_none());
        assert_eq!(writer.lock().err().unwrap().kind(), ErrorKind::Poisoned);
    }
}
