//! Changing a window as a whole: turning it, dropping what has expired, and starting and finishing.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};

use super::cap::Room;
use super::directories;
use super::open_generations::{OpenGeneration, OpenGenerations};
use super::reader::{View, WindowReader};
use super::sizing::LEAST_CAPACITY;
use super::turns::{Duty, Flag, Turn, Turns};
use crate::format::bookmark::BookmarkFile;
use crate::format::clock_file::Word;
use crate::format::generations::{Generation, GenerationList};
use crate::format::manifest::Manifest;
use crate::format::names::{self, BOOKMARK, CLOCK, GENERATIONS, MANIFEST, Name, WRITERS};
use crate::os::directory::Directory;
use crate::store::locate;
use crate::store::write::flusher::{if_room, sync_files};
use crate::store::write::health::Health;
use crate::store::write::open::LockedStore;
use crate::store::write::own_files::replaced;
use crate::{Error, ErrorKind, Options, Parameters, Result};

pub struct Keeper {
    pub reader: WindowReader,
    pub open: OpenGenerations,
    pub turns: Turns,
    pub health: Health,
    /// There is something to close or to delete, which no call has to wait for.
    pub has_chores: AtomicBool,
    /// The last revision whose dropped generations this writer has deleted.
    tidied_revision: AtomicU64,
    /// How to open a generation.
    options: Options,
}

impl Keeper {
    pub fn open(store: LockedStore, options: &Options) -> Result<Self> {
        let directory = store.directory.with_new_files_like(CLOCK)?;
        let keeper = Self {
            reader: WindowReader::open(&directory, store.manifest, true)?,
            open: OpenGenerations::default(),
            turns: Turns::new(store.entrance, options.wait_for_turns())?,
            health: Health::new(directory.path(), store.lock),
            has_chores: false.into(),
            tidied_revision: 0.into(),
            options: options.for_generation(None),
        };
        let turn = keeper.turn(Duty::Insert)?;
        if !keeper.turns.has(Flag::Started) {
            keeper.start(&turn)?;
        }
        // If the newest generation needs a recovery, the first insert should not wait for it.
        keeper.newest(&turn)?;
        keeper.fit_to_cap()?;
        drop(turn);
        Ok(keeper)
    }

    pub fn directory(&self) -> &Directory {
        self.reader.directory()
    }

    #[inline(always)]
    pub fn turn(&self, duty: Duty) -> Result<Turn<'_>> {
        self.turns.take(duty, &self.health)
    }

    /// Makes durable whatever a copy or a killed writer may have left only in the page cache.
    fn start(&self, turn: &Turn) -> Result<()> {
        let directory = self.directory();
        let is_leftover =
            |name| name == Name::Temporary || name == Name::Writers && !self.options.is_shared();
        let _ = names::remove_all(directory, is_leftover);
        names::remove_unnamed_generations(directory);
        if self.reader.view()?.list.next_number == 0 {
            // No writer may have got past the directory's sync below, and one may have seen it fail.
            // Only a new rename makes the next sync write the manifest's name.
            if_room(self.manifest()?.put(directory))?;
        }
        sync_files(directory)?;
        directory.sync()?;
        directory.sync_parent()?;
        // Only a window that is marked as open may have a torn slot.
        self.reader.clock.set(Word::IsOpen, 1);
        self.reader.clock.mark_dirty();
        self.reader.clock.flush()?;
        self.with_bookmark(|_| Ok(()))?;
        self.mark_list_in_doubt()?;
        self.revise(turn, |_, _| ())?;

        let view = self.reader.view()?;
        directories::delete(directory, |number| !view.list.has(number));
        for store in &view.stores {
            sync_files(store.directory())?;
            store.directory().sync()?;
        }
        self.close_abandoned(&view, 1)?;
        self.turns.set(Flag::Started, true);
        Ok(())
    }

    /// Closes the generations that killed writers have left open, but for the `spared` newest. No other
    /// writer may have any of them.
    fn close_abandoned(&self, view: &View, spared: usize) -> Result<()> {
        let options = self.options.clone().shared(false);
        let alive = view
            .list
            .generations
            .iter()
            .rev()
            .zip(view.stores.iter().rev());
        for (generation, store) in alive.skip(spared) {
            if !store.stats()?.closed {
                // Without room for its recovery, it still answers from its log.
                let opened = OpenGeneration::open(self.directory(), generation, &options);
                if_room(opened.and_then(|open| open.close()))?;
            }
        }
        Ok(())
    }

    /// Closes this writer's generations. The last writer out also leaves the window tidy.
    pub fn close(&self) -> Result<()> {
        let active = self.open.active().generation.clone();
        let closed = active.map_or(Ok(()), |active| self.judge(&active, active.close()));
        self.open.activate(None);
        self.open.take_prepared(|_| false);
        self.close_retired();
        let left = self.turns.leave(self.directory(), || {
            let turn = self.turn(Duty::Insert)?;
            self.require_own_files()?;
            let view = self.revise_if_due(&turn)?;
            directories::delete(self.directory(), |number| !view.list.has(number));
            self.close_abandoned(&view, 0)?;
            let sequence = self.with_bookmark(|file| Ok(file.current.sequence))?;
            if self.manifest()?.bookmark_sequence != sequence {
                let change = |manifest: &mut Manifest| manifest.bookmark_sequence = sequence;
                if_room(self.amend_manifest("number for its bookmark", &change))?;
            }
            self.reader.clock.set(Word::IsOpen, 0);
            self.reader.clock.flush()
        });
        closed.and(left).and(self.health.require_good())
    }

    pub fn manifest(&self) -> Result<Manifest> {
        self.health.require_good()?;
        match locate::manifest(self.directory()) {
            Ok(manifest) if manifest.identity != self.reader.identity => self.replaced(MANIFEST),
            manifest => manifest.map_err(|error| self.require_own_files().err().unwrap_or(error)),
        }
    }

    fn replaced<T>(&self, name: &str) -> Result<T> {
        (self.health).poison_on_error(Err(replaced(self.directory(), name)))
    }

    /// Fails with `Replaced` if another program has replaced or deleted any part of the window.
    pub fn require_own_files(&self) -> Result<()> {
        let directory = self.directory();
        if directory.inode_of(CLOCK)? != Some(self.reader.clock.inode) {
            return self.replaced(CLOCK);
        }
        if !self.turns.has_own_roster(directory)? {
            return self.replaced(WRITERS);
        }
        let present = self.reader.steadily(|view| {
            let generations = view.list.generations.iter();
            let generations = generations.map(|each| names::generation(each.number));
            for name in generations.chain([MANIFEST, BOOKMARK, GENERATIONS].map(String::from)) {
                directory
                    .inode_of(&name)?
                    .ok_or_else(|| replaced(directory, &name))?;
            }
            Ok(())
        });
        self.health.poison_if_replaced(present)
    }

    /// Durably changes the manifest. After an error it is as it was, unless the message says otherwise.
    pub fn amend_manifest(&self, subject: &str, change: &dyn Fn(&mut Manifest)) -> Result<()> {
        let (_turn, directory) = (self.turn(Duty::Files)?, self.directory());
        let before = self.manifest()?;
        let mut changed = before.clone();
        change(&mut changed);
        let mut first_error = None;
        // If only the directory's sync fails, the new manifest is in place, and must give way.
        for manifest in [changed, before] {
            let placed = manifest.put(directory);
            if placed.is_err() && first_error.is_none() {
                return placed;
            }
            match placed.and_then(|()| directory.sync()) {
                Ok(()) => return first_error.map_or(Ok(()), Err),
                Err(error) => _ = first_error.get_or_insert(error),
            }
        }
        let either = format!("the store may be left with either {subject}");
        first_error.map_or(Ok(()), |error| Err(error.noting(&either)))
    }

    /// Runs `work` on the bookmark's file, once what that holds is known to be durable.
    pub fn with_bookmark<T>(&self, work: impl FnOnce(&mut BookmarkFile) -> Result<T>) -> Result<T> {
        let _turn = self.turn(Duty::Files)?;
        let (id, sequence) = (self.reader.identity.id, self.manifest()?.bookmark_sequence);
        let mut file = BookmarkFile::open(self.directory(), id, sequence, true)?;
        if !self.turns.has(Flag::BookmarkDurable) {
            self.health.poison_on_error(file.recover())?;
        }
        self.turns.set(Flag::BookmarkDurable, false);
        let outcome = self.health.poison_on_error(work(&mut file))?;
        self.turns.set(Flag::BookmarkDurable, true);
        Ok(outcome)
    }

    /// Makes the revision odd, which says that the list in the cache may not be on the disk.
    fn mark_list_in_doubt(&self) -> Result<()> {
        let clock = &self.reader.clock;
        clock.set(Word::Revision, clock.get(Word::Revision)?.unwrap_or(0) | 1);
        Ok(())
    }

    /// Durably brings the list of generations up to the present time, with `change` made to it too.
    pub fn revise(&self, _: &Turn, change: impl FnOnce(&mut GenerationList, u64)) -> Result<()> {
        let (reader, clock) = (&self.reader, &self.reader.clock);
        let revision = clock.get(Word::Revision)?.unwrap_or(1);
        let (mut list, mut file) =
            GenerationList::read(self.directory(), &reader.identity, revision / 2, true)?;
        let time;
        (time, list.clock_offset) = reader.read_time(&list)?;
        list.time = list.time.map(|_| time);
        if let (Some(newest), []) = (list.newest(), list.alive(time)) {
            // The count serves only to size later generations, so damage here does not matter.
            let stats =
                directories::reader(self.directory(), newest).and_then(|store| store.stats());
            list.finish_newest(stats.map_or(0, |stats| stats.keys));
        }
        list.drop_expired(time);
        change(&mut list, time);

        self.mark_list_in_doubt()?;
        let slot = list.to_slot(file.current.sequence + 1);
        let write = || {
            if revision % 2 == 1 {
                file.recover()?;
            }
            file.advance(slot)?;
            // With only one slot, damage to it would hide the newest generation.
            file.fill_other_slot()
        };
        self.health.poison_on_error(write())?;
        clock.set(Word::Revision, 2 * file.current.sequence);
        self.has_chores.store(true, Relaxed);
        Ok(())
    }

    /// Whether the list is in doubt, has a generation that has expired, or lacks a change of the clock.
    #[inline(always)]
    pub fn is_due(&self, view: &View, time: u64) -> bool {
        let list = &view.list;
        !view.is_durable()
            || (list.generations.first()).is_some_and(|oldest| {
                list.expiry(oldest) <= time || list.clock_offset != view.clock_offset
            })
    }

    /// Gives a view whose list is durable, and had only living generations a moment ago.
    pub fn revise_if_due(&self, turn: &Turn) -> Result<Arc<View>> {
        let view = self.reader.view()?.clone();
        if !self.is_due(&view, self.reader.time_in(&view)?) {
            return Ok(view);
        }
        self.revise(turn, |_, _| ())?;
        Ok(self.reader.view()?.clone())
    }

    /// The newest generation, open for writing.
    pub fn newest(&self, turn: &Turn) -> Result<Option<Arc<OpenGeneration>>> {
        let view = self.revise_if_due(turn)?;
        let newest = view.list.newest();
        newest
            .map(|newest| self.open_newest(turn, newest))
            .transpose()
    }

    /// `newest` must be the newest in a durable list.
    pub fn open_newest(&self, _: &Turn, newest: &Generation) -> Result<Arc<OpenGeneration>> {
        if let Some(active) = self.open.active().numbered(newest.number) {
            return Ok(active.clone());
        }
        let opened = Arc::new(
            match self
                .open
                .take_prepared(|prepared| prepared.id() == newest.id)
            {
                Some(prepared) => prepared,
                None => OpenGeneration::open(self.directory(), newest, &self.options)?,
            },
        );
        self.open.activate(Some(opened.clone()));
        self.has_chores.store(true, Relaxed);
        Ok(opened)
    }

    /// Passes on the outcome of a call to a generation's writer. If that has poisoned it, the window's
    /// writer is poisoned too. Nothing that happens to a generation that has been dropped matters.
    pub fn judge(&self, generation: &OpenGeneration, outcome: Result<()>) -> Result<()> {
        let Err(error) = outcome else {
            return Ok(());
        };
        let is_listed = |view: &View| {
            view.list
                .generations
                .iter()
                .any(|each| each.id == generation.id())
        };
        if self.reader.view().is_ok_and(|view| !is_listed(&view)) {
            return Ok(());
        }
        Err(self.noting_poison(generation, error))
    }

    #[cold]
    pub fn noting_poison(&self, generation: &OpenGeneration, error: Error) -> Error {
        if generation.writer.is_poisoned() {
            self.health.poison(&error);
        }
        error
    }

    /// Sends new keys to a new generation.
    pub fn turn_to_next(&self, turn: &Turn) -> Result<()> {
        let list = &self.revise_if_due(turn)?.list;
        let (mut keys, mut has_log) = (0, false);
        if let Some(newest) = list.newest() {
            // From now on, no sync has to look at any generation but the next.
            let newest = self.open_newest(turn, newest)?;
            self.judge(&newest, newest.sync_keys())?;
            (keys, has_log) = newest
                .writer
                .stats()
                .map(|stats| (stats.keys, stats.log_bytes > 0))?;
        }
        let (number, parameters) = (list.next_number, list.next_parameters(keys));
        let is_right = |next: &OpenGeneration| {
            next.number == number && next.writer.identity().parameters == parameters
        };
        let name = names::generation(number);
        let next = match self.open.take_prepared(is_right) {
            // Another shared writer may have deleted it.
            Some(next)
                if next
                    .writer
                    .directory()
                    .is_child_of(self.directory(), name)? =>
            {
                next
            }
            _ => self.make_now(turn, number, parameters, has_log)?,
        };
        self.revise(turn, |list, time| {
            list.finish_newest(keys);
            list.push(next.number, next.id(), time);
        })?;
        self.open.activate(Some(Arc::new(next)));
        self.fit_to_cap()
    }

    /// Makes the next generation while inserts wait. Without room for it, makes room or makes it smaller.
    fn make_now(
        &self,
        _: &Turn,
        number: u64,
        mut parameters: Parameters,
        has_log: bool,
    ) -> Result<OpenGeneration> {
        /// Each of the other writers tries only once to prepare it.
        const MOST_OBSTACLES: u32 = 100;
        let (mut has_reclaimed, mut obstacles) = (false, 0);
        loop {
            let error = match self.make(number, &parameters, has_log, has_reclaimed) {
                Ok(made) => return Ok(made),
                Err(error) => error,
            };
            self.delete_unlisted(number);
            match error.kind() {
                ErrorKind::Full | ErrorKind::NoSpace if !has_reclaimed => {
                    self.open.activate(None);
                    self.reclaim()?;
                    has_reclaimed = true;
                }
                ErrorKind::NoSpace if parameters.capacity > LEAST_CAPACITY => {
                    parameters.capacity = LEAST_CAPACITY.max(parameters.capacity / 2);
                }
                // It was prepared from a wrong guess, or a writer was busy with it or died deleting it.
                ErrorKind::Mismatch
                | ErrorKind::Locked
                | ErrorKind::Damaged
                | ErrorKind::NotFound
                | ErrorKind::Replaced
                    if obstacles < MOST_OBSTACLES =>
                {
                    obstacles += 1
                }
                _ => return Err(error),
            }
        }
    }

    fn make(
        &self,
        number: u64,
        parameters: &Parameters,
        has_log: bool,
        may_shrink: bool,
    ) -> Result<OpenGeneration> {
        let directory = self.directory();
        let cap = self
            .room_for(number)?
            .map(|room| room.first_cap(directory, parameters, may_shrink));
        let options = self
            .options
            .for_generation(Some(parameters))
            .max_size(cap.transpose()?);
        // After a failed sync, no later one can be trusted to write the directory's name.
        let is_new = directory.inode_of(&names::generation(number))?.is_none();
        if !is_new && !self.turns.has_for(Flag::NextDurable, number) {
            let message = format!(
                "another writer keeps preparing a generation of {:?}",
                directory.path()
            );
            return Err(Error::new(ErrorKind::Locked, message));
        }
        let made = OpenGeneration::make(directory, number, &options)?;
        if is_new {
            self.turns.set_for(Flag::NextDurable, number);
        }
        // A service would otherwise pay for its first few syncs in whole pages.
        if has_log && let Ok(writer) = made.writer.exclusive() {
            writer.start_log()?;
        }
        Ok(made)
    }

    /// Makes the next generation ahead of time, so that turning to it takes only a moment.
    pub fn prepare(&self) -> Result<()> {
        let mut prepared = self.open.prepared();
        let (view, active) = (self.reader.view()?.clone(), self.open.active().clone());
        let (list, number) = (&view.list, view.list.next_number);
        let newest = list
            .newest()
            .and_then(|newest| Some((newest, active.numbered(newest.number)?)));
        let (Some((newest, active)), None) = (newest, &*prepared) else {
            return Ok(());
        };
        let (stats, span) = (active.writer.stats()?, list.window().span());
        let elapsed = self.reader.read_time(list)?.0.saturating_sub(newest.start);
        let expected = u128::from(stats.keys) * u128::from(span)
            / u128::from(elapsed.clamp(span.div_ceil(2), span));
        let parameters = list.next_parameters(expected as u64);
        let error = match self.make(number, &parameters, stats.log_bytes > 0, false) {
            Ok(made) => {
                *prepared = Some(made);
                return Ok(());
            }
            // Another shared writer is preparing it, or has done so from another guess.
            Err(error) if matches!(error.kind(), ErrorKind::Locked | ErrorKind::Mismatch) => {
                return Ok(());
            }
            Err(error) => error,
        };
        drop(prepared);
        // Only in this turn is it certain that no other writer is about to list it.
        let turn = self.turn(Duty::Insert)?;
        if self.revise_if_due(&turn)?.list.next_number == number {
            self.delete_unlisted(number);
        }
        Err(error)
    }

    /// Deletes what has been made of the next generation. The caller must have the turn to insert.
    fn delete_unlisted(&self, next_number: u64) {
        self.turns.set(Flag::NextDurable, false);
        directories::delete(self.directory(), |number| number >= next_number);
    }

    /// Closes and deletes what is no longer needed, and gives the view that has been acted on.
    pub fn tidy(&self) -> Result<Arc<View>> {
        self.has_chores.store(false, Relaxed);
        let mut view = self.reader.view()?.clone();
        let is_stale = |view: &View| {
            let active = self
                .open
                .active()
                .generation
                .as_ref()
                .map(|active| active.number);
            active.is_some() && active != view.list.newest().map(|newest| newest.number)
        };
        if self.is_due(&view, self.reader.time_in(&view)?) || is_stale(&view) {
            let turn = self.turn(Duty::Insert)?;
            view = self.revise_if_due(&turn)?;
            if is_stale(&view) {
                self.open.activate(None);
            }
        }
        self.close_retired();
        if self.tidied_revision.swap(view.revision, Relaxed) != view.revision {
            let mut prepared = self.open.prepared();
            let is_outdated = |each: &mut OpenGeneration| each.number + 1 < view.list.next_number;
            let outdated = prepared.take_if(is_outdated);
            drop((prepared, outdated));
            self.close_and_delete(&view.list);
        }
        Ok(view)
    }

    /// `list` must be durable.
    fn close_and_delete(&self, list: &GenerationList) {
        self.close_retired();
        directories::delete(self.directory(), |number| {
            number < list.next_number && !list.has(number)
        });
    }

    /// Their keys are durable, so only an error that poisons matters, and the next call reports that.
    fn close_retired(&self) {
        (self.open).close_retired(|generation, closed| drop(self.judge(generation, closed)));
    }

    /// Gives back all the room that it can at once. The caller must have the turn to insert.
    fn reclaim(&self) -> Result<()> {
        let view = self.reader.view()?;
        self.open.take_prepared(|_| false);
        self.close_and_delete(&view.list);
        self.delete_unlisted(view.list.next_number);
        self.health.require_good()
    }

    fn room_for(&self, number: u64) -> Result<Option<Room>> {
        let manifest = self.manifest()?;
        let active = self.open.active();
        let growing = match &active.generation {
            Some(active) if manifest.max_size.is_some() && active.number != number => {
                Some((active.number, active.writer.max_size()?.unwrap_or(0)))
            }
            _ => None,
        };
        Room::find(self.directory(), &manifest, number, growing)
    }

    /// Gives the active generation a cap that suits the window's. The caller must have the turn to insert.
    pub fn fit_to_cap(&self) -> Result<()> {
        let Some(active) = self.open.active().generation.clone() else {
            return Ok(());
        };
        let current = active.writer.max_size()?;
        let cap = self
            .room_for(active.number)?
            .map(|room| room.fitted(current));
        (active.writer.set_max_size(cap)).map_err(|error| self.noting_poison(&active, error))
    }

    /// Makes room after the active generation has given this error, or else gives the one to report.
    #[cold]
    pub fn make_room(&self, _: &Turn, active: &OpenGeneration, error: Error) -> Result<()> {
        let (ErrorKind::Full, Some(current)) =
            (error.kind(), active.writer.max_size().ok().flatten())
        else {
            return Err(self.noting_poison(active, error));
        };
        let mut has_reclaimed = false;
        let cap = loop {
            match self.room_for(active.number)? {
                Some(room) if room.raised(current).is_none() && has_reclaimed => {
                    return Err(room.full(self.directory()));
                }
                Some(room) if room.raised(current).is_none() => self.reclaim()?,
                room => break room.and_then(|room| room.raised(current)),
            }
            has_reclaimed = true;
        };
        (active.writer.set_max_size(cap)).map_err(|error| self.noting_poison(active, error))
    }
}
