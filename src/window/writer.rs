//! Adding keys to a window.
//!
//! The older generations never change, so they are searched first, without a lock. Then one turn covers
//! checking that the window has not moved, turning it if that is due, and inserting into the newest.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant, SystemTime};

use super::keeper::Keeper;
use super::open_generations::OpenGeneration;
use super::reader::{Stores, View, WindowReader};
use super::turns::{Duty, Turn, Turns};
use crate::filter::hash::Hash;
use crate::filter::keys::Hashed;
use crate::filter::window::Window;
use crate::format::bookmark::Bookmark;
use crate::format::clock_file::Word;
use crate::format::manifest::Manifest;
use crate::format::record::Identity;
use crate::os::clock;
use crate::os::directory::Directory;
use crate::store::progress::Report;
use crate::store::read::lookup::{Finder, Searchable};
use crate::store::sizing::require_room_for_window;
use crate::store::write::addition::Adder;
use crate::store::write::any_writer::{not_exclusive, with_writer};
use crate::store::write::counters::Meters;
use crate::store::write::log::worker::Worker;
use crate::store::write::open::LockedStore;
use crate::{Counters, Error, ErrorKind, Keys, Options, Result, Stats};

/// How often the background thread looks for expired generations while no keys come.
const TICK: Duration = Duration::from_secs(1);

pub struct WindowWriter {
    pub(super) keeper: Keeper,
    pub(super) window: Window,
    worker: Worker,
    /// Without a background thread, the call that causes a chore does it.
    has_worker: AtomicBool,
    /// Locked while the background thread does chores.
    busy: Mutex<()>,
    /// One more than the number of the last generation for which a successor was asked for.
    asked_to_prepare: AtomicU64,
    wants_next: AtomicBool,
    /// The latest time in the clock file that this writer knows to be durable.
    flushed_time: AtomicU64,
    pub(super) meters: Meters,
}

/// The window as a call found it before its turn.
pub(super) struct Sighting<'a> {
    pub view: &'a View,
    /// The generations to search beforehand: all but one that takes keys.
    pub finished: Stores<'a>,
}

impl WindowWriter {
    pub fn open(store: LockedStore, options: &Options) -> Result<Arc<Self>> {
        let keeper = Keeper::open(store, options)?;
        let window = keeper.reader.view()?.list.window();
        let writer = Arc::new(Self {
            keeper,
            window,
            worker: Worker::default(),
            has_worker: false.into(),
            busy: Mutex::default(),
            asked_to_prepare: 0.into(),
            wants_next: false.into(),
            flushed_time: 0.into(),
            meters: Meters::default(),
        });
        // Turning the log off is how a program asks not to have another thread.
        if options.max_log_size != Some(0) {
            let this = writer.clone();
            writer.worker.start(move || {
                while this.worker.wait_at_most(TICK) {
                    let _busy = this.busy.lock();
                    let _ = this.do_chores();
                }
            });
            writer.has_worker.store(writer.worker.has_thread(), Relaxed);
        }
        Ok(writer)
    }

    #[inline(always)]
    pub(super) fn reader(&self) -> &WindowReader {
        &self.keeper.reader
    }

    pub fn identity(&self) -> &Identity {
        &self.reader().identity
    }

    pub fn directory(&self) -> &Directory {
        self.keeper.directory()
    }

    pub fn exclusive(&self) -> Result<&Self> {
        match self.keeper.turns {
            Turns::Own(..) => Ok(self),
            Turns::Shared(_) => Err(not_exclusive()),
        }
    }

    /// An error either poisons the writer, or comes again to the call that needs the chore done.
    fn do_chores(&self) -> Result<()> {
        self.keeper.health.require_good()?;
        if self.wants_next.swap(false, Relaxed) {
            let _ = self.keeper.prepare();
        }
        self.keeper.tidy()
    }

    /// Deleted files keep their room while the background thread has them mapped. This waits for its
    /// chores, and says whether that may cure `error`. The caller must have no turn.
    #[cold]
    fn frees_room_after(&self, error: &Error) -> bool {
        let may_help = error.kind() == ErrorKind::NoSpace
            && self.has_worker.load(Relaxed)
            && self.keeper.health.require_good().is_ok();
        if may_help {
            drop(self.busy.lock());
        }
        may_help
    }

    /// Has any chores done. The caller must have no turn.
    #[inline(always)]
    fn see_to_chores(&self) {
        if self.keeper.has_chores.load(Relaxed) || self.wants_next.load(Relaxed) {
            match self.has_worker.load(Relaxed) {
                true => self.worker.call(),
                false => drop(self.do_chores()),
            }
        }
    }

    #[inline(always)]
    pub fn hash(&self, key: &[u8]) -> Hash {
        self.reader().hash(key)
    }

    pub fn hashed<'a, K: Keys + ?Sized>(&self, keys: &'a K) -> Hashed<'a, K> {
        self.reader().hashed(keys)
    }

    pub fn contains(&self, key: &[u8]) -> Result<bool> {
        self.keeper.health.require_good()?;
        self.reader().contains(key)
    }

    /// Runs `attempt` until it gives an outcome. It gives `None` if the window has moved.
    #[inline(always)]
    pub(super) fn attempting<T>(
        &self,
        mut attempt: impl FnMut(Sighting, &mut bool) -> Result<Option<T>>,
    ) -> Result<T> {
        let (reader, mut has_turned, mut has_freed) = (self.reader(), false, false);
        let outcome = loop {
            self.keeper.health.require_good()?;
            let view = reader.view()?;
            let (list, time) = (&view.list, reader.time_in(&view)?);
            let takes_keys = list.newest().is_some_and(|newest| time < list.end(newest));
            let finished = &view.stores[..view.stores.len().saturating_sub(takes_keys.into())];
            let sighting = Sighting {
                view: &view,
                finished: Stores(finished),
            };
            match attempt(sighting, &mut has_turned).transpose() {
                Some(Err(error)) if !has_freed && self.frees_room_after(&error) => has_freed = true,
                Some(outcome) => break outcome,
                None => continue,
            }
        };
        self.see_to_chores();
        outcome
    }

    /// Searches the finished generations. `None` if one of them was dropped meanwhile.
    #[inline(always)]
    pub(super) fn searched<T>(&self, view: &View, outcome: Result<T>) -> Result<Option<T>> {
        match outcome {
            Err(_) if self.reader().has_better_than(view)? => Ok(None),
            outcome => outcome.map(Some),
        }
    }

    /// Runs `add` on the newest generation, in a turn. It is told the most new keys that it may add,
    /// and says how many it did. `None`, with `add` not run, if the window has moved since `view`.
    #[inline(always)]
    pub(super) fn in_turn<T>(
        &self,
        view: &View,
        has_turned: &mut bool,
        add: impl FnOnce(&Turn, &OpenGeneration, u64) -> Result<(u64, T)>,
    ) -> Result<Option<T>> {
        let (keeper, reader, list) = (&self.keeper, self.reader(), &view.list);
        let turn = keeper.turn(Duty::Insert)?;
        // A span may be shorter than a turn takes. Then the key counts as having come in the span that
        // this call began, or no call would ever end.
        let is_excused = *has_turned && self.window.follows_the_clock();
        let is_unrevised = reader.clock.word(Word::Revision)? == view.revision;
        if !(is_excused && is_unrevised || reader.is_current(view)?) {
            return Ok(None);
        }
        let time = reader.time_in(view)?;
        if !(is_excused && view.is_durable()) && keeper.is_due(view, time) {
            return keeper.revise(&turn, |_, _| ()).map(|()| None);
        }
        let Some(newest) = list
            .newest()
            .filter(|newest| is_excused || time < list.end(newest))
        else {
            keeper.turn_to_next(&turn)?;
            *has_turned = true;
            return Ok(None);
        };
        let (active, opened) = (keeper.open.active(), &mut None);
        let active = match active.numbered(newest.number) {
            Some(active) => active,
            None => opened.insert(keeper.open_newest(&turn, newest)?),
        };
        let next_change = self.window.counts_keys().then(|| list.next_change(time));
        let (new_keys, outcome) = add(
            &turn,
            active,
            next_change.map_or(u64::MAX, |next| next - time),
        )?;
        self.meters.set_directly.add_locked(new_keys);
        if next_change.is_some() && new_keys > 0 {
            // The keys are in, so the next call is the one to report a failure.
            let _ = keeper.set_time(&turn, view, time + new_keys);
        }
        let now = match self.window.follows_the_clock() {
            true => clock::roughly() + view.clock_offset,
            false => time + next_change.map_or(0, |_| new_keys),
        };
        if now + self.window.span() / 8 >= list.end(newest)
            && self.asked_to_prepare.load(Relaxed) <= newest.number
        {
            self.asked_to_prepare.store(newest.number + 1, Relaxed);
            self.wants_next.store(true, Relaxed);
        }
        Ok(Some(outcome))
    }

    /// Adds one key, and says whether it was new or appended.
    #[inline(never)]
    pub fn add<const APPENDS: bool>(&self, hash: Hash) -> Result<bool> {
        let is_new = self.attempting(|Sighting { view, finished }, has_turned| {
            let search = if APPENDS {
                Ok(false)
            } else {
                Stores(&view.stores).prefetch(&[hash]);
                finished.contain(hash)
            };
            let Some(is_known) = self.searched(view, search)? else {
                return Ok(None);
            };
            if is_known && !self.window.refresh {
                return Ok(Some(false));
            }
            self.in_turn(view, has_turned, |turn, active, _| {
                loop {
                    match with_writer!(&active.writer, |writer| writer.add::<APPENDS>(hash)) {
                        Ok(counted) => {
                            break Ok(((counted && !is_known).into(), counted && !is_known));
                        }
                        Err(error) => self.keeper.make_room(turn, active, error)?,
                    }
                }
            })
        })?;
        if !is_new {
            self.meters.repeats.add(1);
        }
        Ok(is_new)
    }

    pub fn advance_time(&self, time: SystemTime, is_confirmed: bool) -> Result<()> {
        let (keeper, reader) = (&self.keeper, self.reader());
        keeper.health.require_good()?;
        if reader
            .later_time(&*reader.view()?, time, is_confirmed)?
            .is_none()
        {
            return Ok(());
        }
        let turn = keeper.turn(Duty::Insert)?;
        let view = reader.view()?;
        match reader.later_time(&view, time, is_confirmed)? {
            Some(time) if view.list.time.is_none() => {
                keeper.revise(&turn, |list, _| list.start_at(time))?
            }
            Some(time) => keeper.set_time(&turn, &view, time)?,
            None => {}
        }
        drop((turn, view));
        self.see_to_chores();
        Ok(())
    }

    pub fn sync_with(&self, bookmark: Option<&[u8]>) -> Result<()> {
        let (began, keys) = (Instant::now(), self.meters.new_keys());
        self.make_durable()?;
        if let Some(bytes) = bookmark {
            (self.keeper).with_bookmark(|file| file.advance(file.current.next(bytes)))?;
        }
        self.meters.note_sync(keys, began);
        Ok(())
    }

    /// Syncs the newest generation, since the others are durable, and then the event time or the count of keys.
    fn make_durable(&self) -> Result<()> {
        let (keeper, reader) = (&self.keeper, self.reader());
        keeper.health.require_good()?;
        keeper.require_own_files()?;
        let newest = match reader.view()?.list.newest() {
            Some(newest) => match keeper.open.active().numbered(newest.number) {
                Some(active) => Some(active.clone()),
                None => keeper.newest(&keeper.turn(Duty::Insert)?)?,
            },
            None => None,
        };
        newest.map_or(Ok(()), |newest| keeper.judge(&newest, newest.sync_keys()))?;
        let time = reader.clock.get(Word::Time)?.unwrap_or(0);
        if time > self.flushed_time.load(Relaxed) {
            // Of two flushes at once, the wrong one could get the error.
            let _turn = keeper.turn(Duty::Files)?;
            reader.clock.mark_dirty();
            keeper.health.poison_on_error(reader.clock.flush())?;
            self.flushed_time.fetch_max(time, Relaxed);
        }
        keeper.health.require_good()
    }

    pub fn bookmark(&self) -> Result<Vec<u8>> {
        Ok(self.numbered_bookmark()?.bytes)
    }

    /// It waits for a bookmark that is being written, and so gives only a durable one.
    pub(super) fn numbered_bookmark(&self) -> Result<Bookmark> {
        self.keeper.with_bookmark(|file| Ok(file.current.clone()))
    }

    pub fn preload(&self, report: Report) -> Result<()> {
        self.keeper.health.require_good()?;
        self.reader().preload(report)
    }

    pub fn stats(&self) -> Result<Stats> {
        self.keeper.health.require_good()?;
        self.reader().stats()
    }

    pub fn counters(&self) -> Counters {
        let (own, generations) = (self.meters.read(), self.keeper.open.active().counters());
        Counters {
            keys_offered: own.keys_offered,
            keys_new: own.keys_new,
            keys_unsynced: own.keys_unsynced,
            syncs: own.syncs,
            sync_time: own.sync_time,
            ..generations
        }
    }

    pub fn set_max_size(&self, bytes: Option<u64>) -> Result<()> {
        let (keeper, mut manifest) = (&self.keeper, self.keeper.manifest()?);
        if std::mem::replace(&mut manifest.max_size, bytes) == bytes {
            return Ok(());
        }
        require_room_for_window(&manifest)?;
        let turn = keeper.turn(Duty::Insert)?;
        keeper.newest(&turn)?;
        keeper.amend_manifest("size cap", &|manifest| manifest.max_size = bytes)?;
        (keeper.fit_to_cap()).map_err(|error| error.noting("the size cap has been changed"))
    }

    pub fn amend_manifest(&self, subject: &str, change: impl Fn(&mut Manifest)) -> Result<()> {
        self.keeper.amend_manifest(subject, &change)
    }

    pub fn close(&self) -> Result<()> {
        // A forked child has no background thread, and must leave its parent's generations alone.
        if self.keeper.health.is_inherited() {
            return self.keeper.health.require_good();
        }
        self.worker.stop();
        let synced = self.make_durable();
        synced.and(self.keeper.close())
    }
}

#[cfg(test)]
impl WindowWriter {
    /// Sends the newest generation's keys to a log.
    pub fn start_log(&self) -> Result<()> {
        let newest = self.keeper.newest(&self.keeper.turn(Duty::Insert)?)?;
        newest.map_or(Ok(()), |newest| newest.writer.exclusive()?.start_log())
    }
}

impl Searchable for WindowWriter {
    fn finder(&self) -> Result<impl Finder> {
        self.keeper.health.require_good()?;
        self.reader().finder()
    }
}
