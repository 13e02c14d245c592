//! Opening a window for writing, tidying it as generations expire, and closing it.

use std::sync::atomic::Ordering::Relaxed;

use arc_swap::ArcSwapOption;

use super::directories;
use super::keeper::Keeper;
use super::open_generations::{OpenGeneration, OpenGenerations};
use super::reader::{View, WindowReader};
use super::turns::{Duty, Flag, Turn, Turns};
use crate::format::clock_file::Word;
use crate::format::generations::{GenerationList, Progress};
use crate::format::manifest::Manifest;
use crate::format::names::{self, CLOCK, Name};
use crate::os::overlay::outwait_readers;
use crate::os::shared_memory;
use crate::store::write::flusher::{if_room, sync_files};
use crate::store::write::health::Health;
use crate::store::write::open::LockedStore;
use crate::{Options, Result};

impl Keeper {
    pub fn open(store: LockedStore, options: &Options) -> Result<Self> {
        let directory = store.directory.with_new_files_like(CLOCK)?;
        let keeper = Self {
            reader: WindowReader::open(&directory, store.manifest, true)?,
            open: OpenGenerations::default(),
            turns: Turns::new(store.entrance, options.wait_for_turns())?,
            health: Health::new(directory.path(), store.lock),
            has_chores: false.into(),
            last_view: ArcSwapOption::empty(),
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
        outwait_readers(directory)?;

        let view = self.reader.view()?;
        directories::delete(directory, |number| !view.list.has(number));
        // A killed writer's generation may have had a log.
        shared_memory::remove_abandoned();
        for store in &view.stores {
            sync_files(store.directory())?;
            store.directory().sync()?;
        }
        self.close_abandoned(&view, 1)?;
        self.record_progress(turn)?;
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

    /// Notes in the list how far each generation has come, so that an older copy of one is refused.
    fn record_progress(&self, turn: &Turn) -> Result<()> {
        let view = self.reader.view()?.clone();
        let mut further = Vec::new();
        for (generation, store) in view
            .list
            .generations
            .iter()
            .rev()
            .zip(view.stores.iter().rev())
        {
            let progress = Progress::of(&store.latest_manifest()?)
                .filter(|&now| generation.progress.is_none_or(|then| then.is_behind(now)));
            further.extend(progress.map(|progress| (generation.id, progress)));
        }
        if further.is_empty() {
            return Ok(());
        }
        self.revise(turn, |list, _| {
            for generation in &mut list.generations {
                let own = further.iter().find(|(id, _)| *id == generation.id);
                generation.progress = own.map(|own| own.1).or(generation.progress);
            }
        })
    }

    /// Closes this writer's generations. The last writer out also leaves the window tidy.
    pub fn close(&self) -> Result<()> {
        let active = self.open.active().generation.clone();
        let closed = active.map_or(Ok(()), |active| self.judge(&active, active.close()));
        self.open.activate(None);
        self.open.take_prepared(|_| false);
        let retired = self.close_retired().map(drop);
        let left = self.turns.leave(self.directory(), || {
            let turn = self.turn(Duty::Insert)?;
            self.require_own_files()?;
            let view = self.revise_if_due(&turn)?;
            directories::delete(self.directory(), |number| !view.list.has(number));
            names::remove_unnamed_generations(self.directory());
            self.close_abandoned(&view, 0)?;
            self.record_progress(&turn)?;
            let sequence = self.with_bookmark(|file| Ok(file.current.sequence))?;
            if self.manifest()?.bookmark_sequence != sequence {
                let change = |manifest: &mut Manifest| manifest.bookmark_sequence = sequence;
                if_room(self.amend_manifest("number for its bookmark", &change))?;
            }
            self.reader.clock.set(Word::IsOpen, 0);
            self.reader.clock.flush()
        });
        (closed.and(retired).and(left)).and(self.health.require_good())
    }

    /// Closes and deletes what is no longer needed.
    pub fn tidy(&self) -> Result<()> {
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
        // Their keys are durable, so only an error that poisons matters, and the next call reports that.
        if self.close_retired().unwrap_or(false) {
            // Whatever was copied from a generation while it took keys is older than its closed state.
            let turn = self.turn(Duty::Insert)?;
            self.record_progress(&turn)?;
            view = self.revise_if_due(&turn)?;
        }
        if self.tidied_revision.swap(view.revision, Relaxed) != view.revision {
            let mut prepared = self.open.prepared();
            let is_outdated = |each: &mut OpenGeneration| each.number + 1 < view.list.next_number;
            let outdated = prepared.take_if(is_outdated);
            drop((prepared, outdated));
            self.delete_dropped(&view.list);
        }
        self.last_view.store(Some(view));
        Ok(())
    }

    /// `list` must be durable.
    pub fn delete_dropped(&self, list: &GenerationList) {
        directories::delete(self.directory(), |number| {
            number < list.next_number && !list.has(number)
        });
    }

    /// Closes them all, whichever fail, and says whether there was any.
    pub fn close_retired(&self) -> Result<bool> {
        let (mut outcome, mut has_closed) = (Ok(()), false);
        self.open.close_retired(|generation, closed| {
            has_closed = true;
            if let Err(error) = if_room(self.judge(generation, closed)) {
                outcome = Err(error);
            }
        });
        outcome.map(|()| has_closed)
    }
}
