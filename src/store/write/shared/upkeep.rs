//! What a shared writer does to the store as a whole: joining, recovering, starting a log, closing.
//!
//! Whoever has the turn for the chain opens it for writing, uses the exclusive writer's code on it,
//! and lets go of it again. So nothing that is cached from one turn is trusted in the next.

use std::sync::Arc;

use super::board::{Board, Duty, DutyTurn};
use crate::format::log_file::SLOTS_A_PAGE;
use crate::format::log_records::Records;
use crate::format::manifest::Manifest;
use crate::format::names::{self, MANIFEST, Name, WRITERS};
use crate::format::record::Identity;
use crate::os::directory::Directory;
use crate::os::shared_memory;
use crate::store::chain::pending::Pending;
use crate::store::locate;
use crate::store::options::MIN_LOG_BYTES;
use crate::store::write::chain_writer::{ChainWriter, LockedChain};
use crate::store::write::counters::Meters;
use crate::store::write::create::random;
use crate::store::write::flusher::if_room;
use crate::store::write::health::Health;
use crate::store::write::log::checkpoint::Replay;
use crate::store::write::log::lifecycle::{self, NewLog};
use crate::store::write::log::policy::Policy;
use crate::store::write::open::{LockedStore, open_files, resume_files};
use crate::store::write::own_files::replaced;
use crate::{Error, ErrorKind, Options, Result};

pub struct Upkeep {
    pub board: Board,
    pub directory: Directory,
    pub health: Arc<Health>,
    pub meters: Arc<Meters>,
    identity: Identity,
    policy: Policy,
    /// The board's count when this writer joined.
    failed_flushes: u64,
}

/// The turn for the chain.
pub struct ChainTurn<'a> {
    upkeep: &'a Upkeep,
    _turn: DutyTurn<'a>,
}

impl Upkeep {
    /// Joins the shared writers of a store that was locked with these options.
    pub fn join(store: LockedStore, options: &Options) -> Result<Self> {
        let directory = (store.directory).with_new_files_like(&names::sub_filter(0))?;
        let board = Board::join(
            store.entrance.expect("the lock is shared"),
            options.wait_for_turns(),
        )?;
        Ok(Self {
            failed_flushes: board.failed_flushes(),
            board,
            health: Arc::new(Health::new(directory.path(), store.lock)),
            meters: Arc::default(),
            identity: store.manifest.identity,
            policy: Policy::new(options.max_log_size),
            directory,
        })
    }

    /// Fails once this writer is poisoned, as it is by anyone's failed flush of the log. That flush
    /// may have been of this writer's keys.
    #[inline(always)]
    pub fn require_good(&self) -> Result<()> {
        if self.board.failed_flushes() != self.failed_flushes {
            let cause = Error::new(ErrorKind::Io, "a shared writer could not flush the log");
            self.health.poison(&cause);
        }
        self.health.require_good()
    }

    /// Poisons every writer if `result`, that of a write to the log, is an error.
    pub fn poison_all_on_error<T>(&self, result: Result<T>) -> Result<T> {
        (self.health.poison_on_error(result)).inspect_err(|_| self.board.note_failed_flush())
    }

    /// Poisons this writer, because a name no longer leads to its file.
    #[cold]
    pub fn replaced<T>(&self, name: &str) -> Result<T> {
        (self.health).poison_on_error(Err(replaced(&self.directory, name)))
    }

    /// Without the roster's name, a writer that came now would take itself for the first.
    pub fn require_roster(&self) -> Result<()> {
        match self.directory.inode_of(WRITERS)? == Some(self.board.member.inode) {
            true => Ok(()),
            false => self.replaced(WRITERS),
        }
    }

    pub fn manifest(&self) -> Result<Manifest> {
        self.require_roster()?;
        let manifest = locate::manifest(&self.directory)?;
        match manifest.identity == self.identity {
            true => Ok(manifest),
            false => self.replaced(MANIFEST),
        }
    }

    pub fn chain_turn(&self, wait: std::time::Duration) -> Result<ChainTurn<'_>> {
        self.require_good()?;
        let _turn = self.board.turn_within(Duty::Chain, wait)?;
        self.require_good()?;
        Ok(ChainTurn {
            upkeep: self,
            _turn,
        })
    }

    /// Leaves the roster. The last writer out closes the store, unless it is poisoned.
    pub fn leave(&self) -> Result<()> {
        self.board.member.leave(|| {
            let turn = self.chain_turn(self.board.member.wait)?;
            let (writer, ..) = turn.absorb_log()?;
            let mut locked = writer.lock()?;
            locked.flusher.close(&writer.chain)?;
            if_room(locked.flusher.publish_manifest(&writer.chain))?;
            // The roster goes last, since a writer that comes after that does not wait for this one.
            let _ = names::remove_all(&self.directory, |name| name == Name::Temporary);
            let _ = self.directory.remove(WRITERS);
            Ok(())
        })
    }
}

impl<'a> ChainTurn<'a> {
    fn open_chain(&self, is_sound: bool) -> Result<ChainWriter> {
        let Upkeep {
            board,
            directory,
            health,
            meters,
            ..
        } = self.upkeep;
        let manifest = self.upkeep.manifest()?;
        let files = match is_sound {
            true => resume_files(directory, &manifest)?,
            false => open_files(directory, &manifest)?,
        };
        let writer = ChainWriter::new(
            directory.clone(),
            manifest,
            files,
            health.clone(),
            meters.clone(),
        )?;
        if is_sound {
            let reserved = board.appender().reserved_capacity;
            (writer.lock_flusher()?).take_over_reserved(&writer.chain, reserved)?;
        }
        Ok(writer)
    }

    /// Runs `work` on the chain, while the other writers go on with the log. The board must be sound.
    pub fn with_chain<T>(&self, work: impl FnOnce(&mut LockedChain) -> Result<T>) -> Result<T> {
        let writer = self.open_chain(true)?;
        let mut locked = writer.lock()?;
        let outcome = work(&mut locked);
        let handed_over = locked.flusher.hand_over_reserved();
        if handed_over.is_err() || !self.upkeep.health.is_good() {
            self.upkeep.board.set_sound(false);
        }
        outcome.and_then(|value| handed_over.map(|()| value))
    }

    /// Stops the other writers, and empties the log into the chain. The board is unsound until there
    /// is a new log. Gives the chain, the capacity that was reserved, and the turns that stop the others.
    fn absorb_log(&self) -> Result<(ChainWriter, u64, [DutyTurn<'a>; 2])> {
        let board = &self.upkeep.board;
        let turns = [board.turn(Duty::Flush)?, board.turn(Duty::Append)?];
        self.upkeep.require_good()?;
        let is_sound = board.is_sound();
        board.set_sound(false);
        let writer = self.open_chain(is_sound)?;
        let (replay, durable, reserved) = match is_sound {
            true => (
                Replay::live(&board.appender()),
                board.durable(),
                board.appender().reserved_capacity,
            ),
            false => (Replay::Recovery, 0, 0),
        };
        if writer.is_logging() {
            lifecycle::absorb(
                &mut writer.lock()?,
                replay,
                durable,
                |log, start, flushed| {
                    // The new log's start will tell live writers that all they committed is durable.
                    if !board.is_about(log) {
                        return flushed;
                    }
                    let owed = board.durable().max(start)..board.appender().committed;
                    (self.upkeep)
                        .poison_all_on_error(flushed.and_then(|()| Records(log).verify(owed)))
                },
            )?;
        }
        Ok((writer, reserved, turns))
    }

    /// Replaces the log with an empty one that suits the tail, and recovers the store if need be.
    ///
    /// `between` runs while there is no log. It is given the capacity that is reserved, and says how
    /// much should be. The caller keeps the log's index until it has mapped that itself.
    pub fn restart_log(
        &self,
        between: impl FnOnce(&mut LockedChain, u64) -> Result<u64>,
    ) -> Result<Arc<Pending>> {
        let (writer, reserved, _turns) = self.absorb_log()?;
        let (board, mut locked) = (&self.upkeep.board, writer.lock()?);
        let reserved = between(&mut locked, reserved)
            .and_then(|capacity| locked.flusher.reserve(&writer.chain, capacity, 0));
        // After any other error, the writers still need their log.
        let reserved = match self.upkeep.health.is_good() {
            true => reserved,
            false => Ok(reserved?),
        };
        shared_memory::remove_abandoned();
        let (start, mut slots) = (board.appender().end, self.wanted_slots(&mut locked)?);
        let new = loop {
            match NewLog::create(&writer, random()?, slots, start) {
                Err(error) if error.kind() == ErrorKind::NoSpace && slots >= 16 * SLOTS_A_PAGE => {
                    slots = (slots / 2).next_multiple_of(SLOTS_A_PAGE);
                }
                new => break new?,
            }
        };
        let (mut appender, pending) = lifecycle::switch_to(&mut locked, new, start)?;
        appender.note_reserved(reserved.as_ref().ok().copied());
        locked.flusher.hand_over_reserved()?;
        board.announce(&pending.log, appender);
        reserved.map(|_| pending)
    }

    /// How many slots a new log should have.
    pub fn wanted_slots(&self, locked: &mut LockedChain) -> Result<u64> {
        let chain = &locked.writer.chain;
        let tail_bytes = chain.tail().file.header.file_bytes();
        // The last sub-filter takes all that the size cap leaves, and there must still be a log.
        let least = MIN_LOG_BYTES.max(tail_bytes / 32);
        let room = locked.flusher.bytes_under_cap(chain)?.max(least);
        let slots = self.upkeep.policy.slots(tail_bytes, room);
        Ok(slots.expect("a shared writer's options allow a log"))
    }
}
