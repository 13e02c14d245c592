//! A chain that is open for writing: its two locks, and the calls that need them.
//!
//! The tail's lock is taken before the flusher's by whoever needs both.

use std::sync::{Arc, Mutex, MutexGuard};

use super::flusher::{Flusher, if_room};
use super::health::Health;
use super::open::{LockedStore, open_files};
use super::own_files::OwnFiles;
use super::tail::{self, Tail, TailLock};
use crate::format::names::{self, BOOKMARK};
use crate::os::directory::Directory;
use crate::store::chain::Chain;
use crate::store::chain::link::Link;
use crate::store::read::lookup::Handle;
use crate::store::read::sweep::SweepPool;
use crate::{Result, Stats};

pub struct ChainWriter {
    chain: Chain,
    tail: TailLock,
    flusher: Mutex<Flusher>,
    sweeps: SweepPool,
    own: Arc<OwnFiles>,
    health: Arc<Health>,
}

impl ChainWriter {
    pub fn open(store: LockedStore) -> Result<Self> {
        let LockedStore {
            directory,
            lock,
            manifest,
        } = store;
        let health = Arc::new(Health::new(directory.path(), lock));
        let directory = directory.with_new_files_like(&names::sub_filter(0))?;
        let (chain, bookmark) = open_files(&directory, &manifest)?;
        let tail = &chain.tail().file;
        let mut files = vec![
            (BOOKMARK.into(), bookmark.inode()?),
            (tail.header.name(), tail.inode),
        ];
        // By name, since on overlayfs a recovery may have given a sealed file a new inode.
        for name in (0..tail.header.index).map(names::sub_filter) {
            files.extend(directory.inode_of(&name)?.map(|inode| (name, inode)));
        }
        let own = Arc::new(OwnFiles::new(directory, files)?);
        let flusher = Flusher::new(manifest, bookmark, tail, own.clone(), health.clone())?;
        Ok(Self {
            tail: TailLock::new(flusher.dirty_pages()),
            flusher: Mutex::new(flusher),
            sweeps: SweepPool::default(),
            chain,
            own,
            health,
        })
    }

    pub fn directory(&self) -> &Directory {
        &self.own.directory
    }

    /// Locks the tail, if `last` is the tail, has room, and is free at once.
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

    pub fn sync_with(&self, bookmark: Option<&[u8]>) -> Result<()> {
        let mut flusher = self.lock_flusher()?;
        flusher.sync_tail(&self.chain.tail().file, bookmark)
    }

    pub fn reserve(&self, keys: u64) -> Result<()> {
        self.health.require_good()?;
        if keys <= tail::room(self.chain.tail()) {
            return Ok(());
        }
        let mut flusher = self.lock_flusher()?;
        flusher.reserve(
            &self.chain,
            keys.saturating_sub(tail::room(self.chain.tail())),
        )
    }

    /// Seals a full tail, and moves `tail` on to the next sub-filter.
    #[cold]
    pub fn grow<'a>(&'a self, tail: &mut Tail<'a>) -> Result<()> {
        let mut flusher = self.lock_flusher()?;
        flusher.grow(&self.chain)?;
        tail.advance(self.chain.tail(), flusher.dirty_pages());
        if_room(flusher.publish_manifest(&self.chain))
    }

    /// Marks the store as closed. The outer error is the close's, and the inner the manifest's.
    pub fn close(&self) -> Result<Result<()>> {
        // A thread that panicked with this lock may have set bits without marking their pages.
        let _tail = self.lock_tail()?;
        let mut flusher = self.lock_flusher()?;
        flusher.close(&self.chain)?;
        Ok(flusher.publish_manifest(&self.chain))
    }

    pub fn stats(&self) -> Result<Stats> {
        let manifest = self.lock_flusher()?.manifest().clone();
        self.chain.stats(&manifest)
    }
}

impl Handle for ChainWriter {
    #[inline(always)]
    fn chain(&self) -> &Chain {
        &self.chain
    }

    fn sweeps(&self) -> &SweepPool {
        &self.sweeps
    }

    #[inline(always)]
    fn is_current(&self, _: &Link) -> bool {
        self.health.is_good()
    }

    #[inline]
    fn refresh(&self) -> Result<()> {
        self.health.require_good()
    }
}

#[cfg(test)]
mod tests {
    use std::panic::{AssertUnwindSafe, catch_unwind};

    use super::super::open::Intent;
    use super::*;
    use crate::{Error, ErrorKind, Options, Reader};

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
    fn a_close_after_a_panic_with_the_tail_locked_leaves_it_open() {
        let store = tempfile::tempdir().unwrap();
        let writer = create(&store);
        catch_unwind(AssertUnwindSafe(|| {
            let _tail = writer.lock_tail();
            panic!("between setting bits and marking their page");
        }))
        .unwrap_err();
        assert!(writer.try_lock_tail(writer.chain.last()).is_none());
        assert_eq!(writer.close().unwrap_err().kind(), ErrorKind::Poisoned);
        assert!(!Reader::open(&store).unwrap().stats().unwrap().closed);
    }
}
