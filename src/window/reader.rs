//! Looking keys up in a window, and following it as it turns.

use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Acquire;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::fence;
use std::time::SystemTime;

use arc_swap::{ArcSwap, Guard};

use super::{directories, sizing};
use crate::filter::hash::Hash;
use crate::filter::kernel::Kernel;
use crate::filter::keys::Hashed;
use crate::filter::page::PAGE_BYTES;
use crate::format::bookmark::{Bookmark, BookmarkFile};
use crate::format::clock_file::{ClockFile, Word, checked};
use crate::format::generations::GenerationList;
use crate::format::manifest::Manifest;
use crate::format::names::{CLOCK, GENERATIONS};
use crate::format::record::Identity;
use crate::os::clock;
use crate::os::directory::Directory;
use crate::store::locate;
use crate::store::progress::Report;
use crate::store::read::batch;
use crate::store::read::footprint::Footprint;
use crate::store::read::lookup::{self, Finder, Handle, Searchable};
use crate::store::read::store_reader::StoreReader;
use crate::store::read::sweep::{Sweep, SweepPool};
use crate::store::read::walk::Walk;
use crate::{Error, ErrorKind, Keys, Result, Stats};

/// A window between two changes. Replacing it lets go of the generations that have expired.
pub struct View {
    /// The clock file's word, as it was both before and after the list was read.
    pub revision: u64,
    pub list: GenerationList,
    /// The window's time when this was made.
    time: u64,
    /// How far that was ahead of the wall clock.
    pub clock_offset: u64,
    /// The readings of the wall clock that this holds for, if the window follows it.
    readings: Option<Range<u64>>,
    /// The generations that are alive, oldest first.
    pub stores: Vec<Arc<StoreReader>>,
}

impl View {
    /// Whether the list is known to be on the disk.
    #[inline(always)]
    pub fn is_durable(&self) -> bool {
        checked(self.revision).is_some_and(|revision| revision % 2 == 0)
    }
}

/// Some generations of one view.
#[derive(Clone, Copy)]
pub struct Stores<'a>(pub &'a [Arc<StoreReader>]);

impl Stores<'_> {
    #[inline(always)]
    pub fn prefetch(self, hashes: &[Hash]) {
        (self.0.iter()).for_each(|store| batch::prefetch(store.chain(), hashes, true));
    }

    /// Call [`prefetch`](Self::prefetch) first, or each generation is a wait for memory of its own.
    #[inline(always)]
    pub fn contain(self, hash: Hash) -> Result<bool> {
        for store in self.0.iter().rev() {
            if lookup::contains(&**store, hash)? {
                return Ok(true);
            }
        }
        Ok(false)
    }

    pub fn search(self, sweep: &mut Sweep) -> Result<()> {
        (self.0.iter().rev()).try_for_each(|store| store.finder()?.search(sweep))
    }
}

/// It never locks or waits.
pub struct WindowReader {
    pub identity: Identity,
    pub clock: ClockFile,
    view: ArcSwap<View>,
    /// An event time that a dry run pretends has been given.
    assumed_time: AtomicU64,
    pub sweeps: SweepPool,
    kernel: Kernel,
    directory: Directory,
    manifest: Manifest,
    /// Absolute, but with its links unresolved, so that swapping a link counts as replacing.
    path: PathBuf,
}

impl WindowReader {
    /// A writer's clock file is `writable`.
    pub fn open(directory: &Directory, manifest: Manifest, writable: bool) -> Result<Self> {
        let (identity, path) = (manifest.identity, directory.path());
        let reader = Self {
            clock: ClockFile::open(directory, identity.id, writable)?,
            view: ArcSwap::from_pointee(View {
                revision: 0,
                list: GenerationList::empty(identity),
                time: 0,
                clock_offset: 0,
                readings: Some(0..0),
                stores: Vec::new(),
            }),
            assumed_time: 0.into(),
            sweeps: SweepPool::default(),
            kernel: Kernel::select()?,
            directory: directory.clone(),
            path: std::path::absolute(path).map_err(|cause| Error::io("resolve", path, cause))?,
            identity,
            manifest,
        };
        // After a restore, the clock file may be as old as the list.
        reader.steadily(
            |view| match directories::used_after(directory, &view.list, false)?[..] {
                [] => Ok(()),
                _ => Err(Error::damaged(
                    &directory.path_of(GENERATIONS),
                    directories::STALE_LIST,
                )),
            },
        )?;
        Ok(reader)
    }

    pub fn directory(&self) -> &Directory {
        &self.directory
    }

    #[inline(always)]
    pub fn hash(&self, key: &[u8]) -> Hash {
        self.identity.parameters.hashing().hash(key)
    }

    pub fn hashed<'a, K: Keys + ?Sized>(&self, keys: &'a K) -> Hashed<'a, K> {
        Hashed::new(keys, self.identity.parameters.hashing(), self.kernel)
    }

    /// The event time or the count of keys. A damaged word makes it earlier, which loses no key.
    #[inline(always)]
    fn stored_time(&self, list: &GenerationList) -> Result<Option<u64>> {
        let live = self.clock.get(Word::Time)?.unwrap_or(0);
        Ok(list.time.map(|time| time.max(live)))
    }

    /// The window's time now, and how far that is ahead of the wall clock.
    pub fn read_time(&self, list: &GenerationList) -> Result<(u64, u64)> {
        if !list.window().follows_the_clock() {
            let assumed = self.assumed_time.load(Relaxed);
            return Ok((
                self.stored_time(list)?.map_or(0, |time| time.max(assumed)),
                0,
            ));
        }
        let reading = clock::now();
        let time = list.time_by_clock(reading);
        Ok((time, time - reading))
    }

    /// The window's time, as exactly as it takes to tell what is alive, for a view that is current.
    #[inline(always)]
    pub fn time_in(&self, view: &View) -> Result<u64> {
        match view.readings {
            Some(_) => Ok(view.time),
            None => Ok(self.stored_time(&view.list)?.unwrap_or(0)),
        }
    }

    /// A window that follows no clock has its list revised by the writer that makes a generation expire.
    #[inline(always)]
    pub fn is_current(&self, view: &View) -> Result<bool> {
        let is_in_time = view.readings.as_ref().is_none_or(|readings| {
            let rough = clock::roughly();
            rough >= readings.start && rough + clock::LAG < readings.end
                || readings.contains(&clock::now())
        });
        Ok(is_in_time && self.clock.word(Word::Revision)? == view.revision)
    }

    /// Gives a view that has every key which was inserted before this call, and has not expired.
    #[inline(always)]
    pub fn view(&self) -> Result<Guard<Arc<View>>> {
        let view = self.view.load();
        match self.is_current(&view)? {
            true => Ok(view),
            false => self.follow().map(Guard::from_inner),
        }
    }

    #[cold]
    fn follow(&self) -> Result<Arc<View>> {
        loop {
            let revision = self.clock.word(Word::Revision)?;
            let view = self.read_view(revision).map(Arc::new);
            if self.clock.word(Word::Revision)? == revision {
                let view = view.map_err(|error| self.unless_replaced(error))?;
                self.view.store(view.clone());
                return Ok(view);
            }
        }
    }

    fn read_view(&self, revision: u64) -> Result<View> {
        let (previous, least) = (self.view.load(), checked(revision).unwrap_or(0) / 2);
        let list = match previous.revision == revision && checked(revision).is_some() {
            true => previous.list.clone(),
            false => GenerationList::read(&self.directory, &self.identity, least, false)?.0,
        };
        let (time, clock_offset) = self.read_time(&list)?;
        let stores = list.alive(time).iter().map(|generation| {
            match previous
                .stores
                .iter()
                .find(|store| store.id() == generation.id)
            {
                Some(store) if !store.is_left_behind()? => Ok(store.clone()),
                _ => directories::reader(&self.directory, generation).map(Arc::new),
            }
        });
        let reading = time - clock_offset;
        Ok(View {
            revision,
            time,
            clock_offset,
            readings: (list.window().follows_the_clock())
                .then(|| reading.saturating_sub(clock::LAG)..list.next_change(time) - clock_offset),
            stores: stores.collect::<Result<_>>()?,
            list,
        })
    }

    /// Whether a read that failed on `view` should be tried again on the next. On overlayfs, a writer
    /// gets its own copy of a generation, and the list stays as it is.
    #[cold]
    pub fn has_better_than(&self, view: &View) -> Result<bool> {
        if !self.is_current(view)? {
            return Ok(true);
        }
        for store in &view.stores {
            if store.is_left_behind()? {
                return self.follow().map(|_| true);
            }
        }
        Ok(false)
    }

    /// Runs `read` on a view, and again on the next if it fails while the window changes. A writer
    /// deletes the files of a generation that it drops.
    #[inline(always)]
    pub fn steadily<T>(&self, mut read: impl FnMut(&View) -> Result<T>) -> Result<T> {
        loop {
            let view = self.view()?;
            match read(&view) {
                Err(error)
                    if error.kind() != ErrorKind::Cancelled && self.has_better_than(&view)? => {}
                outcome => return outcome,
            }
        }
    }

    /// [`steadily`](Self::steadily) for a search. In a window that refreshes, a key may move to a newer
    /// generation that has been searched already, and its old one be dropped and erased before its turn.
    #[inline(always)]
    pub fn searching<T>(&self, mut search: impl FnMut(&View) -> Result<T>) -> Result<T> {
        loop {
            let settled = self.steadily(|view| {
                let outcome = search(view)?;
                fence(Acquire);
                let may_have_missed =
                    view.list.window().refresh && self.clock.word(Word::Revision)? != view.revision;
                Ok((!may_have_missed).then_some(outcome))
            })?;
            if let Some(outcome) = settled {
                return Ok(outcome);
            }
        }
    }

    #[inline(never)]
    pub fn contains(&self, key: &[u8]) -> Result<bool> {
        Finder::contains(&self, self.hash(key))
    }

    pub fn preload(&self, report: Report) -> Result<()> {
        self.steadily(|view| {
            let bytes = |store: &Arc<StoreReader>| {
                let pages = store.chain().files().map(|file| file.header.shape.pages);
                pages.sum::<u64>() * PAGE_BYTES
            };
            let (mut before, total) = (0, view.stores.iter().map(bytes).sum());
            for store in &view.stores {
                store.preload(&mut |done, _| report((before + done).min(total), total))?;
                before += bytes(store);
            }
            report(total, total)
        })
    }

    pub fn stats(&self) -> Result<Stats> {
        let manifest = self.latest_manifest()?;
        self.steadily(|view| {
            let parts = view.stores.iter().map(|store| store.stats());
            let mut stats = sizing::combine(
                &manifest,
                &view.list,
                view.time,
                parts.collect::<Result<_>>()?,
            );
            let (time, offset) = self.read_time(&view.list)?;
            let has_time = view.list.time.is_some() || view.readings.is_some();
            stats.time = has_time.then_some(time - offset);
            for generation in &mut stats.generations {
                let times = [
                    &mut generation.start,
                    &mut generation.end,
                    &mut generation.expiry,
                ];
                times
                    .into_iter()
                    .for_each(|time| *time = time.saturating_sub(offset));
            }
            stats.closed &= self.clock.get(Word::IsOpen)? != Some(1);
            Ok(stats)
        })
    }

    pub fn latest_manifest(&self) -> Result<Manifest> {
        self.manifest.latest(&self.directory)
    }

    pub fn numbered_bookmark(&self) -> Result<Bookmark> {
        let sequence = self.latest_manifest()?.bookmark_sequence;
        let file = BookmarkFile::open(&self.directory, self.identity.id, sequence, false);
        Ok(file.map_err(|error| self.unless_replaced(error))?.current)
    }

    pub fn bookmark(&self) -> Result<Vec<u8>> {
        Ok(self.numbered_bookmark()?.bytes)
    }

    /// Checks an event time, and gives it in milliseconds if it is later than the window's.
    pub fn later_time(
        &self,
        view: &View,
        time: SystemTime,
        is_confirmed: bool,
    ) -> Result<Option<u64>> {
        let current = self.stored_time(&view.list)?;
        let time = (view.list).event_time(self.directory.path(), current, time, is_confirmed)?;
        Ok(Some(time).filter(|&time| Some(time) > current))
    }

    pub fn assume_time(&self, time: SystemTime, is_confirmed: bool) -> Result<()> {
        let later = self.later_time(&*self.view()?, time, is_confirmed)?;
        self.assumed_time.fetch_max(later.unwrap_or(0), Relaxed);
        self.follow().map(drop)
    }

    pub fn is_replaced(&self) -> Result<bool> {
        locate::is_replaced(self.path_names_another())
    }

    fn path_names_another(&self) -> Result<bool> {
        Ok(
            locate::names_another(&self.path, &self.directory, self.identity.id)?
                || self.directory.inode_of(CLOCK)? != Some(self.clock.inode),
        )
    }

    fn unless_replaced(&self, error: Error) -> Error {
        locate::unless_replaced(error, self.directory.path(), || self.path_names_another())
    }
}

impl Searchable for WindowReader {
    fn finder(&self) -> Result<impl Finder> {
        self.view().map(|_| self)
    }
}

impl Finder for &WindowReader {
    fn sweeps(&self) -> &SweepPool {
        &self.sweeps
    }

    fn prefetch(&self, hashes: &[Hash]) {
        Stores(&self.view.load().stores).prefetch(hashes);
    }

    fn search(&self, sweep: &mut Sweep) -> Result<()> {
        self.searching(|view| Stores(&view.stores).search(sweep))
    }

    #[inline(always)]
    fn contains(&self, hash: Hash) -> Result<bool> {
        self.searching(|view| {
            Stores(&view.stores).prefetch(&[hash]);
            Stores(&view.stores).contain(hash)
        })
    }

    fn footprint(&self) -> Footprint {
        let stores = &self.view.load().stores;
        Footprint::of(stores.iter().flat_map(|store| store.chain().sub_filters()))
    }

    fn search_on_disk(&self, walk: &mut Walk) -> Result<()> {
        self.searching(|view| {
            (view.stores.iter().rev()).try_for_each(|store| store.finder()?.search_on_disk(walk))
        })
    }
}
