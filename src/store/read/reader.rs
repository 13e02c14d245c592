//! The handle that only looks.

use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed};
use std::sync::atomic::{AtomicU64, fence};

use arc_swap::{ArcSwapOption, Guard};

use super::log_view::LogView;
use super::lookup::{self, Handle};
use super::overlay::Watch;
use super::sweep::SweepPool;
use crate::format::bookmark::BookmarkFile;
use crate::format::filter_file::FilterFile;
use crate::format::header::{State, Status, claimed_state};
use crate::format::manifest::Manifest;
use crate::os::directory::Directory;
use crate::store::chain::Chain;
use crate::store::chain::link::Link;
use crate::store::chain::sub_filter::{Role, SubFilter};
use crate::store::locate;
use crate::store::progress::{ProgressReply, cancellable};
use crate::{BatchError, Error, ErrorKind, Keys, Result, Stats};

/// A store, mapped read-only. It follows a live writer, and never writes, locks or waits.
///
/// Threads may share a reader, and it keeps working in a forked child.
pub struct Reader {
    chain: Chain,
    /// The latest state word of a tail that was seen to be sound, and neither sealed nor logging.
    /// While the tail still has this word, the chain has every key.
    tail_word: AtomicU64,
    log: ArcSwapOption<LogView>,
    overlay: Option<Watch>,
    sweeps: SweepPool,
    directory: Directory,
    manifest: Manifest,
    /// Absolute, but with its links unresolved, so that swapping a link counts as replacing.
    path: PathBuf,
}

impl Reader {
    /// Opens the store at `path`. This reads only headers, at any size.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        locate::retry_if_replaced(path, |directory| {
            let manifest = locate::manifest(directory)?;
            let chain = match Chain::open(directory, &manifest) {
                // If overlayfs copied the tail for a writer just after we mapped it, the map looks
                // like an older copy of the file. A file is copied only once.
                Err(error) if error.kind() == ErrorKind::Damaged => {
                    Chain::open(directory, &manifest)?
                }
                chain => chain?,
            };
            let tail = &chain.tail().file;
            Ok(Self {
                // No word is known yet, so the first lookup takes the slow path.
                tail_word: AtomicU64::new(State::Open as u64),
                log: ArcSwapOption::empty(),
                overlay: Watch::start(directory, tail)?,
                sweeps: SweepPool::default(),
                directory: directory.clone(),
                chain,
                manifest,
                path: std::path::absolute(path)
                    .map_err(|cause| Error::io("resolve", path, cause))?,
            })
        })
    }

    /// Whether the key is probably present. `false` is certain.
    #[inline]
    pub fn contains(&self, key: impl AsRef<[u8]>) -> Result<bool> {
        lookup::contains(self, self.hash(key.as_ref()))
    }

    /// [`contains`](Self::contains) for each key, several times faster. `present` must be as long
    /// as `keys`.
    pub fn contains_batch(
        &self,
        keys: &(impl Keys + ?Sized),
        present: &mut [bool],
    ) -> Result<(), BatchError> {
        lookup::contains_batch(self, &self.hashed(keys), present)
    }

    /// Marks the keys that are absent and the first of their kind in the batch.
    pub fn preview(&self, keys: &(impl Keys + ?Sized), new: &mut [bool]) -> Result<(), BatchError> {
        lookup::preview(self, &self.hashed(keys), new)
    }

    /// Reads and verifies the whole store in sequence, at the disk's speed, so that no later lookup
    /// waits for the disk. Other threads may use the handle meanwhile. `progress` gets the bytes
    /// done and the total, and may [cancel](ProgressReply).
    pub fn preload<R: ProgressReply>(&self, progress: impl FnMut(u64, u64) -> R) -> Result<()> {
        self.refresh()?;
        self.chain().preload(&mut cancellable(progress))
    }

    /// The store's hash seed, for [`Prehashed`](crate::Prehashed).
    pub fn seed(&self) -> u64 {
        self.chain.identity.parameters.seed
    }

    /// The store's figures as of now.
    pub fn stats(&self) -> Result<Stats> {
        let view = self.refresh()?;
        let log = view.as_ref().map(|view| &view.pending.log);
        self.chain.stats(&self.latest_manifest()?, log)
    }

    /// The size cap may have changed. A replaced store has lost its manifest, but not its maps.
    pub(crate) fn latest_manifest(&self) -> Result<Manifest> {
        let latest = Manifest::read(&self.directory)?.and_then(Result::ok);
        let own = latest.filter(|latest| latest.identity == self.manifest.identity);
        Ok(own.unwrap_or_else(|| self.manifest.clone()))
    }

    /// The latest bookmark, or no bytes if there is none. Every key inserted before it was given
    /// is durable.
    pub fn bookmark(&self) -> Result<Vec<u8>> {
        // The log is read first, since a checkpoint moves its bookmark to the file.
        let logged = loop {
            let Some(view) = &*self.refresh()? else {
                break None;
            };
            let logged = view.bookmark();
            fence(Acquire);
            if view.pending.is_fresh() && !view.pending.is_retired() {
                break logged?;
            }
        };
        // A repair may have gone back to an earlier bookmark since this was opened.
        let sequence = self.latest_manifest()?.bookmark_sequence;
        let id = self.manifest.identity.id;
        BookmarkFile::open(&self.directory, id, sequence, false)
            .map(|file| match logged {
                Some(logged) if logged.sequence > file.current.sequence => logged.bytes,
                _ => file.current.bytes,
            })
            .map_err(|error| self.unless_replaced(error))
    }

    /// Whether the path that this was opened with now names another store, or this one with other
    /// files, as after a restore. If so, open it again; until then this reader answers from the old
    /// files. It costs a few system calls.
    pub fn is_replaced(&self) -> Result<bool> {
        match self.path_names_another() {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(false),
            other => other,
        }
    }

    fn path_names_another(&self) -> Result<bool> {
        locate::retry_if_replaced(&self.path, |directory| {
            let id = locate::manifest(directory)?.identity.id;
            Ok(id != self.manifest.identity.id
                || !self.directory.is_at(&self.path)?
                || self.tail_is_replaced()?)
        })
    }

    /// Whether a writer would now get another file than the tail that is mapped.
    fn tail_is_replaced(&self) -> Result<bool> {
        let tail = &self.chain.tail().file;
        let named = self.directory.inode_of(&tail.header.name())?;
        match self.overlay_is_quiet() {
            Err(error) if error.kind() == ErrorKind::Replaced => Ok(true),
            Err(error) => Err(error),
            Ok(_) => Ok(named != Some(tail.inode)),
        }
    }

    fn overlay_is_quiet(&self) -> Result<bool> {
        let Some(watch) = &self.overlay else {
            return Ok(false);
        };
        watch.is_quiet(&self.chain.get(watch.index).file)
    }

    pub(crate) fn directory(&self) -> &Directory {
        &self.directory
    }

    /// Maps the sub-filters that a writer has added since the last call. Returns the tail.
    #[cold]
    fn follow_growth(&self) -> Result<(&FilterFile, Status)> {
        let Chain {
            identity, kernel, ..
        } = &self.chain;
        loop {
            let tail = &self.chain.tail().file;
            let status = tail.status()?;
            if status.state != State::Sealed {
                return Ok((tail, status));
            }
            let next = FilterFile::require(
                &self.directory,
                identity,
                tail.header.index + 1,
                *kernel,
                false,
            )?;
            self.chain.push(SubFilter::new(next, Role::Read)?);
        }
    }

    /// Follows growth, and opens or lets go of the log, as the tail's state says.
    #[cold]
    fn follow_writer(&self) -> Result<Option<Arc<LogView>>> {
        // On overlayfs a writer may get its own copy of the tail. So no word is remembered, and every
        // call checks for that, until a write has been seen through the map.
        let is_quiet = self.overlay_is_quiet()?;
        loop {
            let (tail, status) = self.follow_growth()?;
            if status.state != State::Logging {
                if self.log.load().is_some() {
                    self.log.store(None);
                }
                if !is_quiet {
                    self.tail_word
                        .store(tail.header.state_word(status), Relaxed);
                }
                return Ok(None);
            }
            if let Some(view) = LogView::open(&self.directory, tail, status)?.map(Arc::new) {
                self.log.store(Some(view.clone()));
                return Ok(Some(view));
            }
        }
    }

    /// Files that seem to be missing or wrong may belong to a store that has been replaced.
    #[cold]
    fn unless_replaced(&self, error: Error) -> Error {
        if error.kind() != ErrorKind::Damaged {
            return error;
        }
        let path = self.directory().path();
        match self.path_names_another() {
            Ok(true) => Error::new(
                ErrorKind::Replaced,
                format!("{path:?} was replaced by another store; open it again"),
            ),
            Err(gone) if gone.kind() == ErrorKind::NotFound => locate::no_store(path),
            _ => error,
        }
    }
}

impl Handle for Reader {
    type Log = LogView;

    #[inline(always)]
    fn chain(&self) -> &Chain {
        &self.chain
    }

    fn sweeps(&self) -> &SweepPool {
        &self.sweeps
    }

    #[inline(always)]
    fn is_current(&self, last: &Link) -> bool {
        last.sub_filter.file.state_word() == self.tail_word.load(Relaxed)
    }

    #[inline(always)]
    fn refresh(&self) -> Result<Guard<Option<Arc<LogView>>>> {
        let word = self.chain.tail().file.state_word();
        if word == self.tail_word.load(Relaxed) {
            return Ok(Guard::from_inner(None));
        }
        let log = self.log.load();
        if let Some(view) = &*log
            && view.tail_word == word
            && view.pending.catch_up()?
        {
            if self.overlay.is_some() && !view.has_shown_a_writer() {
                self.overlay_is_quiet()?;
            }
            return Ok(log);
        }
        let followed = self.follow_writer().map(Guard::from_inner);
        followed.map_err(|error| self.unless_replaced(error))
    }

    #[inline(always)]
    fn follow_checkpoints(&self) -> Result<()> {
        if claimed_state(self.chain.tail().file.state_word()) == State::Sealed {
            self.follow_growth()
                .map_err(|error| self.unless_replaced(error))?;
        }
        Ok(())
    }
}

impl fmt::Debug for Reader {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_tuple("Reader").field(&self.path).finish()
    }
}
