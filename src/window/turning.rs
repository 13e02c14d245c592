//! Making a window's next generation, and finding room for it and for the newest.

use std::sync::Arc;

use super::cap::{Need, Room};
use super::directories;
use super::keeper::Keeper;
use super::open_generations::OpenGeneration;
use super::reader::View;
use super::sizing::LEAST_CAPACITY;
use super::turns::{Duty, Flag, Turn};
use crate::format::names;
use crate::store::plan::simulate;
use crate::{Error, ErrorKind, Parameters, Result};

impl Keeper {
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
            let error = match self.make(
                number,
                &parameters,
                has_log,
                if has_reclaimed {
                    Need::Any
                } else {
                    Need::Whole
                },
            ) {
                Ok(made) => return Ok(made),
                Err(error) => error,
            };
            self.delete_unlisted(number);
            match error.kind() {
                _ if error.is_lack_of_room() && !has_reclaimed => {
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
        need: Need,
    ) -> Result<OpenGeneration> {
        let directory = self.directory();
        let cap = self
            .room_for(number)?
            .map(|room| room.first_cap(directory, parameters, need));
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
        let error = match self.make(number, &parameters, stats.log_bytes > 0, Need::Double) {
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
        directories::delete_unlisted(self.directory(), next_number);
    }

    /// Gives back all the room that it can at once. The caller must have the turn to insert.
    fn reclaim(&self) -> Result<()> {
        let view = self.reader.view()?;
        self.open.take_prepared(|_| false);
        // A deleted file keeps its blocks for as long as it is mapped.
        self.last_view.store(None);
        // Their keys are durable, so only an error that poisons matters.
        let _ = self.close_retired();
        self.delete_dropped(&view.list);
        self.delete_unlisted(view.list.next_number);
        self.health.require_good()
    }

    /// Makes sure that there is room for the generations that a window of keys will have made once it
    /// has taken `keys` more than the active one can.
    pub fn require_room_after(
        &self,
        view: &View,
        active: &OpenGeneration,
        keys: u64,
    ) -> Result<()> {
        let (list, directory) = (&view.list, self.directory());
        // Any further ones take the room of those that expire.
        let unused = u64::from(list.window().generations) + 1 - list.generations.len() as u64;
        let made = keys.div_ceil(list.window().span()).min(unused);
        let bytes = made * simulate(list.next_parameters(0), None, 0)?.bytes;
        directory.require_free_space(bytes)?;
        let own = directories::bytes(directory, active.number)?;
        (self.room_for(active.number)?).map_or(Ok(()), |room| room.require(directory, own + bytes))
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
        if error.kind() == ErrorKind::NoSpace && !active.writer.is_poisoned() {
            let directories =
                || directories::numbers(self.directory()).map(|numbers| numbers.len());
            let before = directories()?;
            self.reclaim()?;
            return if directories()? < before {
                Ok(())
            } else {
                Err(error)
            };
        }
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
