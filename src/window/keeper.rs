//! What a window's writer keeps: its own files, its list of generations, and the newest of those.
//!
//! `turning` makes new generations, and `upkeep` opens, tidies and closes the window.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};

use arc_swap::ArcSwapOption;

use super::directories;
use super::open_generations::{OpenGeneration, OpenGenerations};
use super::reader::{View, WindowReader};
use super::turns::{Duty, Flag, Turn, Turns};
use crate::format::bookmark::BookmarkFile;
use crate::format::clock_file::Word;
use crate::format::generations::{Generation, GenerationList};
use crate::format::manifest::Manifest;
use crate::format::names::{self, BOOKMARK, CLOCK, GENERATIONS, MANIFEST, WRITERS};
use crate::os::directory::Directory;
use crate::store::locate;
use crate::store::write::health::Health;
use crate::store::write::own_files::replaced;
use crate::{Error, Options, Result};

pub struct Keeper {
    pub reader: WindowReader,
    pub open: OpenGenerations,
    pub turns: Turns,
    pub health: Health,
    /// There is something to close or to delete, which no call has to wait for.
    pub has_chores: AtomicBool,
    /// Holding it makes the next tidying, and not an insert, unmap the generations that expire.
    pub last_view: ArcSwapOption<View>,
    /// The last revision whose dropped generations this writer has deleted.
    pub tidied_revision: AtomicU64,
    /// How to open a generation.
    pub options: Options,
}

impl Keeper {
    pub fn directory(&self) -> &Directory {
        self.reader.directory()
    }

    #[inline(always)]
    pub fn turn(&self, duty: Duty) -> Result<Turn<'_>> {
        self.turns.take(duty, &self.health)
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

    /// See [`Manifest::amend`].
    pub fn amend_manifest(&self, subject: &str, change: &dyn Fn(&mut Manifest)) -> Result<()> {
        let (_turn, directory) = (self.turn(Duty::Files)?, self.directory());
        let publish = |manifest: &mut Manifest| manifest.publish(directory);
        self.manifest()?.amend(directory, subject, change, publish)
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
    pub fn mark_list_in_doubt(&self) -> Result<()> {
        let clock = &self.reader.clock;
        clock.set(Word::Revision, clock.get(Word::Revision)?.unwrap_or(0) | 1);
        Ok(())
    }

    /// Durably brings the list of generations up to the present time, with `change` made to it too.
    pub fn revise(&self, turn: &Turn, change: impl FnOnce(&mut GenerationList, u64)) -> Result<()> {
        self.revise_at(turn, 0, change)
    }

    /// Moves an event time or a count of keys forward. Readers go by the list, so if a generation
    /// expires, the list changes first.
    #[inline(always)]
    pub fn set_time(&self, turn: &Turn, view: &View, time: u64) -> Result<()> {
        let revised = match self.is_due(view, time) {
            true => self.revise_at(turn, time, |_, _| ()),
            false => Ok(()),
        };
        self.reader.clock.set(Word::Time, time);
        revised
    }

    fn revise_at(
        &self,
        _: &Turn,
        least_time: u64,
        change: impl FnOnce(&mut GenerationList, u64),
    ) -> Result<()> {
        let (reader, clock) = (&self.reader, &self.reader.clock);
        let revision = clock.get(Word::Revision)?.unwrap_or(1);
        let (mut list, mut file) =
            GenerationList::read(self.directory(), &reader.identity, revision / 2, true)?;
        let (time, clock_offset) = reader.read_time(&list)?;
        let time = time.max(least_time);
        list.clock_offset = clock_offset;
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
}
