//! Adding keys to a window.
//!
//! The older generations never change, so they are searched first, without a lock. Then one turn covers
//! checking that the window has not moved, turning it if that is due, and inserting into the newest.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::time::{Duration, Instant, SystemTime};

use super::keeper::Keeper;
use super::open_generations::OpenGeneration;
use super::reader::{Stores, View, WindowReader};
use super::turns::{Duty, Turn, Turns};
use crate::filter::hash::Hash;
use crate::filter::keys::{Hashed, Source};
use crate::filter::window::Window;
use crate::format::bookmark::Bookmark;
use crate::format::clock_file::Word;
use crate::format::manifest::Manifest;
use crate::format::record::Identity;
use crate::os::clock;
use crate::os::directory::Directory;
use crate::store::progress::Report;
use crate::store::read::batch::{self, Call};
use crate::store::read::lookup::{Finder, Searchable};
use crate::store::read::sweep::Sweep;
use crate::store::sizing::require_room_for_window;
use crate::store::write::addition::Adder;
use crate::store::write::any_writer::{not_exclusive, with_writer};
use crate::store::write::counters::Meters;
use crate::store::write::log::worker::Worker;
use crate::store::write::open::LockedStore;
use crate::store::write::transaction::Recorder;
use crate::{BatchError, Counters, Keys, Options, Result, Stats};

/// How often the background thread looks for expired generations while no keys come.
const TICK: Duration = Duration::from_secs(1);

pub struct WindowWriter {
    keeper: Keeper,
    window: Window,
    worker: Worker,
    /// Without a background thread, the call that causes a chore does it.
    has_worker: AtomicBool,
    /// One more than the number of the last generation for which a successor was asked for.
    asked_to_prepare: AtomicU64,
    wants_next: AtomicBool,
    /// The latest event time that this writer knows to be durable.
    flushed_time: AtomicU64,
    meters: Meters,
}

/// The window as a call found it before its turn.
struct Sighting<'a> {
    view: &'a View,
    /// The generations to search beforehand: all but one that takes keys.
    finished: Stores<'a>,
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
            asked_to_prepare: 0.into(),
            wants_next: false.into(),
            flushed_time: 0.into(),
            meters: Meters::default(),
        });
        // Turning the log off is how a program asks not to have another thread.
        if options.max_log_size != Some(0) {
            let this = writer.clone();
            writer.worker.start(move || {
                // Holding the last view makes this the thread that unmaps an expired generation.
                let mut _last_view = None;
                while this.worker.wait_at_most(TICK) {
                    _last_view = this.do_chores();
                }
            });
            writer.has_worker.store(writer.worker.has_thread(), Relaxed);
        }
        Ok(writer)
    }

    #[inline(always)]
    fn reader(&self) -> &WindowReader {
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
    fn do_chores(&self) -> Option<Arc<View>> {
        self.keeper.health.require_good().ok()?;
        if self.wants_next.swap(false, Relaxed) {
            let _ = self.keeper.prepare();
        }
        self.keeper.tidy().ok()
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
    fn attempting<T>(
        &self,
        mut attempt: impl FnMut(Sighting, &mut bool) -> Result<Option<T>>,
    ) -> Result<T> {
        let (reader, mut has_turned) = (self.reader(), false);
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
                Some(outcome) => break outcome,
                None => continue,
            }
        };
        self.see_to_chores();
        outcome
    }

    /// Searches the finished generations. `None` if one of them was dropped meanwhile.
    #[inline(always)]
    fn searched<T>(&self, view: &View, outcome: Result<T>) -> Result<Option<T>> {
        match outcome {
            Err(_) if !self.reader().is_current(view)? => Ok(None),
            outcome => outcome.map(Some),
        }
    }

    /// Runs `add` on the newest generation, in a turn. It is told the most new keys that it may add,
    /// and says how many it did. `None`, with `add` not run, if the window has moved since `view`.
    #[inline(always)]
    fn in_turn<T>(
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
            reader.clock.set(Word::Time, time + new_keys);
            if keeper.is_due(view, time + new_keys) {
                // The keys are in, so the next call is the one to report a failure.
                let _ = keeper.revise(&turn, |_, _| ());
            }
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

    /// Inserts the keys and says which were `new` or, with no room for answers, appends them.
    pub fn add_batch(
        &self,
        source: &dyn Source,
        new: Option<&mut [bool]>,
    ) -> Result<(), BatchError> {
        (self.keeper.health.require_good()).map_err(|error| error.after(0))?;
        let mut addition = Addition {
            writer: self,
            new,
            offered: Offered::default(),
        };
        batch::run(&self.reader().sweeps, source, &mut addition)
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
            Some(time) => reader.clock.set(Word::Time, time),
            None => {}
        }
        keeper.revise_if_due(&turn)?;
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

    /// Syncs the newest generation, since the others are durable, and then the event time.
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
        if self.window.event_time && time > self.flushed_time.load(Relaxed) {
            // Of two flushes at once, the wrong one could get the error.
            let _turn = keeper.turn(Duty::Files)?;
            reader.clock.mark_dirty();
            keeper.health.poison_on_error(reader.clock.flush())?;
            self.flushed_time.fetch_max(time, Relaxed);
        }
        keeper.health.require_good()
    }

    pub fn bookmark(&self) -> Result<Vec<u8>> {
        Ok(Recorder::bookmark(self)?.bytes)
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

impl Recorder for WindowWriter {
    fn directory(&self) -> &Directory {
        self.directory()
    }

    fn manifest(&self) -> Result<Manifest> {
        self.keeper.manifest()
    }

    fn amend_manifest(&self, subject: &str, change: &dyn Fn(&mut Manifest)) -> Result<()> {
        self.amend_manifest(subject, change)
    }

    /// The room is in the newest generation. If the window turns first, the next needs its own.
    fn reserve(&self, keys: u64) -> Result<()> {
        if keys == 0 {
            return Ok(());
        }
        self.attempting(|sighting, has_turned| {
            self.in_turn(sighting.view, has_turned, |turn, active, most| {
                while let Err(error) = active.writer.exclusive()?.reserve(keys.min(most)) {
                    self.keeper.make_room(turn, active, error)?;
                }
                Ok((0, ()))
            })
        })
    }

    fn record(&self, hashes: &[Hash], known_absent: bool) -> Result<()> {
        let looks = !known_absent || self.window.refresh;
        let mut new = looks.then(|| vec![false; hashes.len()]);
        Ok(self.add_batch(&hashes, new.as_deref_mut())?)
    }

    fn sync_with(&self, bookmark: Option<&[u8]>) -> Result<()> {
        self.sync_with(bookmark)
    }

    /// It waits for a bookmark that is being written, and so gives only a durable one.
    fn bookmark(&self) -> Result<Bookmark> {
        self.keeper.with_bookmark(|file| Ok(file.current.clone()))
    }
}

/// The keys of a sweep that go on to the newest generation.
#[derive(Default)]
struct Offered {
    hashes: Vec<Hash>,
    /// Where each is in the sweep.
    places: Vec<u16>,
    counted: Vec<bool>,
}

impl Offered {
    fn gather(&mut self, hashes: &[Hash], found: &[bool], takes_found: bool) {
        self.hashes.resize(hashes.len(), Hash::default());
        self.places.resize(hashes.len(), 0);
        let mut kept = 0;
        for ((&hash, &found), place) in hashes.iter().zip(found).zip(0..) {
            (self.hashes[kept], self.places[kept]) = (hash, place);
            kept += usize::from(takes_found | !found);
        }
        self.hashes.truncate(kept);
        self.places.truncate(kept);
        self.counted.resize(kept, false);
    }
}

struct Addition<'a> {
    writer: &'a WindowWriter,
    /// `None` for appends.
    new: Option<&'a mut [bool]>,
    offered: Offered,
}

impl Call for Addition<'_> {
    fn prefetch(&self, hashes: &[Hash]) {
        if self.new.is_some() {
            self.writer.reader().prefetch(hashes);
        }
    }

    fn sweep(&mut self, first: usize, sweep: &mut Sweep) -> Result<usize> {
        let (writer, offered) = (self.writer, &mut self.offered);
        let mut new = self
            .new
            .as_deref_mut()
            .map(|new| &mut new[first..][..sweep.len()]);
        let (new_keys, settled) =
            writer.attempting(|Sighting { view, finished }, has_turned| {
                // What an expired generation held is no longer known.
                sweep.forget_found();
                if new.is_some() && writer.searched(view, finished.search(sweep))?.is_none() {
                    return Ok(None);
                }
                let (hashes, found) = sweep.hashes_and_found();
                offered.gather(hashes, found, writer.window.refresh);
                new.iter_mut().for_each(|new| new.fill(false));
                if offered.hashes.is_empty() {
                    return Ok(Some((0, hashes.len())));
                }
                writer.in_turn(view, has_turned, |_, active, most| {
                    let (mut done, mut new_keys, total) = (0, 0, offered.hashes.len());
                    while done < total && new_keys < most {
                        let keys =
                            done..done + (most - new_keys).min((total - done) as u64) as usize;
                        let (part, counted) = (
                            &offered.hashes[keys.clone()],
                            &mut offered.counted[keys.clone()],
                        );
                        let answers = new.is_some().then_some(counted);
                        let added =
                            with_writer!(&active.writer, |inner| inner.add_batch(&part, answers));
                        let applied = added
                            .as_ref()
                            .map_or_else(|failure| failure.applied, |()| keys.len());
                        let answered = offered.places[done..][..applied]
                            .iter()
                            .zip(&offered.counted[done..]);
                        new_keys += match &mut new {
                            Some(new) => answered.fold(0, |sum, (&place, &counted)| {
                                new[usize::from(place)] = counted & !found[usize::from(place)];
                                sum + u64::from(new[usize::from(place)])
                            }),
                            None => applied as u64,
                        };
                        done += applied;
                        match added {
                            Err(failure) if done == 0 && !failure.error.is_lack_of_room() => {
                                return Err(writer.keeper.noting_poison(active, failure.error));
                            }
                            // Single keys make room, or meet the error again.
                            Err(failure) => {
                                writer.keeper.noting_poison(active, failure.error);
                                break;
                            }
                            Ok(()) => {}
                        }
                    }
                    // Where the window moves, the keys after the last new one must be looked for again.
                    let settled = match offered.places[..done].last() {
                        Some(&last) if new_keys == most => usize::from(last) + 1,
                        _ => offered
                            .places
                            .get(done)
                            .map_or(found.len(), |&place| place.into()),
                    };
                    Ok((new_keys, (new_keys, settled)))
                })
            })?;
        writer.meters.repeats.add(settled as u64 - new_keys);
        Ok(settled)
    }

    fn single(&mut self, position: usize, hash: Hash) -> Result<()> {
        match &mut self.new {
            Some(new) => new[position] = self.writer.add::<false>(hash)?,
            None => _ = self.writer.add::<true>(hash)?,
        }
        Ok(())
    }
}
