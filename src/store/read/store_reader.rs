//! A store that others write to: following its growth, its log and its replacement.

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed};
use std::sync::atomic::{AtomicU64, fence};

use arc_swap::{ArcSwapOption, Guard};

use super::log_view::LogView;
use super::lookup::Handle;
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
use crate::{Error, ErrorKind, Result, Stats, StoreId};

/// It never locks or waits.
pub struct StoreReader {
    chain: Chain,
    /// The latest state word of a tail that was seen to be sound, and neither sealed nor logging.
    /// While the tail still has this word, the chain has every key.
    tail_word: AtomicU64,
    log: ArcSwapOption<LogView>,
    /// Whether it serves a shared writer, which appends to the log.
    is_log_writable: bool,
    overlay: Option<Watch>,
    sweeps: SweepPool,
    directory: Directory,
    manifest: Manifest,
    /// Absolute, but with its links unresolved, so that swapping a link counts as replacing.
    pub path: PathBuf,
}

impl StoreReader {
    pub fn of(directory: &Directory, manifest: Manifest, is_log_writable: bool) -> Result<Self> {
        let chain = match Chain::open(directory, &manifest) {
            // If overlayfs copied the tail for a writer just after we mapped it, the map looks like
            // an older copy of the file. A file is copied only once.
            Err(error) if error.kind() == ErrorKind::Damaged => Chain::open(directory, &manifest)?,
            chain => chain?,
        };
        let path = directory.path();
        Ok(Self {
            // No word is known yet, so the first lookup takes the slow path.
            tail_word: AtomicU64::new(State::Open as u64),
            log: ArcSwapOption::empty(),
            is_log_writable,
            overlay: Watch::start(directory, &chain.tail().file)?,
            sweeps: SweepPool::default(),
            directory: directory.clone(),
            chain,
            manifest,
            path: std::path::absolute(path).map_err(|cause| Error::io("resolve", path, cause))?,
        })
    }

    pub fn stats(&self) -> Result<Stats> {
        let view = self.refresh()?;
        let log = view.as_ref().map(|view| &view.pending.log);
        self.chain.stats(&self.latest_manifest()?, log)
    }

    pub fn latest_manifest(&self) -> Result<Manifest> {
        self.manifest.latest(&self.directory)
    }

    /// The latest bookmark that is durable.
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

    pub fn is_replaced(&self) -> Result<bool> {
        locate::is_replaced(self.path_names_another())
    }

    fn path_names_another(&self) -> Result<bool> {
        Ok(
            locate::names_another(&self.path, &self.directory, self.id())?
                || self.tail_is_replaced()?,
        )
    }

    /// Whether a writer would now get another file than the tail that is mapped.
    fn tail_is_replaced(&self) -> Result<bool> {
        let tail = &self.chain.tail().file;
        let named = self.directory.inode_of(&tail.header.name())?;
        Ok(self.is_left_behind()? || named != Some(tail.inode))
    }

    /// Whether overlayfs has given a writer its own copy of the tail.
    pub fn is_left_behind(&self) -> Result<bool> {
        match self.overlay_is_quiet() {
            Err(error) if error.kind() == ErrorKind::Replaced => Ok(true),
            quiet => quiet.map(|_| false),
        }
    }

    fn overlay_is_quiet(&self) -> Result<bool> {
        let Some(watch) = &self.overlay else {
            return Ok(false);
        };
        watch.is_quiet(&self.chain.get(watch.index).file)
    }

    /// The log as it was at the last lookup.
    pub fn last_view(&self) -> Option<Arc<LogView>> {
        self.log.load_full()
    }

    pub fn id(&self) -> StoreId {
        self.manifest.identity.id
    }

    pub fn directory(&self) -> &Directory {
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
        // call asks the watch, until a write has been seen through the map.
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
            let (previous, writable) = (self.log.load_full(), self.is_log_writable);
            let opened = LogView::open(
                &self.directory,
                (tail, status),
                previous.as_deref(),
                writable,
            );
            if let Some(view) = opened?.map(Arc::new) {
                self.log.store(Some(view.clone()));
                return Ok(Some(view));
            }
        }
    }

    #[cold]
    fn unless_replaced(&self, error: Error) -> Error {
        locate::unless_replaced(error, self.directory.path(), || self.path_names_another())
    }
}

impl Handle for StoreReader {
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
    fn is_current_on_overlay(&self, last: &Link) -> bool {
        (self.overlay.as_ref()).is_some_and(|watch| watch.is_current(&last.sub_filter.file))
    }

    #[inline(always)]
    fn refresh(&self) -> Result<Guard<Option<Arc<LogView>>>> {
        let word = self.chain.tail().file.state_word();
        if word == self.tail_word.load(Relaxed) {
            return Ok(Guard::from_inner(None));
        }
        if self.is_current_on_overlay(self.chain.last()) {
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
