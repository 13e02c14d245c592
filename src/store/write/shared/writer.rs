//! One process's handle on a store that others write to as well.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use arc_swap::Guard;

use super::queue::{SharedQueue, UNSOUND};
use super::upkeep::{ChainTurn, Upkeep};
use crate::filter::hash::Hash;
use crate::filter::kernel::{Simd, with_simd};
use crate::format::manifest::Manifest;
use crate::os::directory::Directory;
use crate::os::shared_memory;
use crate::store::chain::Chain;
use crate::store::chain::link::Link;
use crate::store::read::log_view::LogView;
use crate::store::read::lookup::Handle;
use crate::store::read::store_reader::StoreReader;
use crate::store::read::sweep::{Sweep, SweepPool};
use crate::store::write::addition::Adder;
use crate::store::write::chain_writer::LockedChain;
use crate::store::write::counters::{Counters, Meters};
use crate::store::write::log::appender::{Appender, Chore, Offer, Shortage};
use crate::store::write::log::checkpoint::{self, Queue};
use crate::store::write::log::worker::Worker;
use crate::store::write::open::LockedStore;
use crate::store::write::tail::Mode;
use crate::{ErrorKind, Options, Result, Stats};

pub struct SharedWriter {
    queue: SharedQueue,
    worker: Worker,
    /// The background thread knows that there is a chore. It changes in turns to append.
    has_called: AtomicBool,
    /// It comes last, so that this writer's own map of the index is gone by then.
    _sweeper: IndexSweeper,
}

/// Removes the indexes that no writer has any more. The last writer out may be unable to: it may be
/// another user, or have another `/dev/shm`.
struct IndexSweeper;

impl Drop for IndexSweeper {
    fn drop(&mut self) {
        shared_memory::remove_abandoned();
    }
}

/// What a turn did with some keys: how many it settled and, if that is not all, why.
type Logged = (usize, Option<Shortage>);

impl SharedWriter {
    pub fn open(store: LockedStore, options: &Options) -> Result<Arc<Self>> {
        let upkeep = Upkeep::join(store, options)?;
        let reader = Self::follow(&upkeep).inspect_err(|_| drop(upkeep.leave()))?;
        let writer = Arc::new(Self {
            queue: SharedQueue { reader, upkeep },
            worker: Worker::default(),
            has_called: false.into(),
            _sweeper: IndexSweeper,
        });
        // Without the thread, each chore is done by the call that has to wait for it.
        let this = writer.clone();
        writer.worker.start(move || {
            while this.worker.wait() {
                // An error either poisons the writer, or comes again to whoever needs the chore done.
                let _ = this.do_chores();
            }
        });
        Ok(writer)
    }

    /// Maps the store. A recovery comes first, since on overlayfs it may put the tail in a new file.
    fn follow(upkeep: &Upkeep) -> Result<StoreReader> {
        let mut _new_log = None;
        if !upkeep.board.is_sound() {
            let turn = upkeep.chain_turn(upkeep.board.member.wait)?;
            if !upkeep.board.is_sound() {
                _new_log = Some(turn.restart_log(|_, reserved| Ok(reserved))?);
            }
        }
        let reader = StoreReader::of(&upkeep.directory, upkeep.manifest()?, true)?;
        reader.refresh()?;
        Ok(reader)
    }

    #[inline(always)]
    fn upkeep(&self) -> &Upkeep {
        &self.queue.upkeep
    }

    pub fn directory(&self) -> &Directory {
        &self.upkeep().directory
    }

    /// Logs those of the keys that neither the chain nor the log held, in a turn if there are any.
    /// `None` if they must be looked for again.
    #[inline(always)]
    fn log(
        &self,
        simd: impl Simd,
        (hashes, found): (&[Hash], &mut [bool]),
        mode: Mode,
        (round, view): (u64, Option<&LogView>),
    ) -> Result<Option<Logged>> {
        let offer = Offer {
            hashes,
            found,
            mode,
            logs_found_keys: self.queue.signals().has_unflushed_bits(),
        };
        if offer.has_nothing_to_log() {
            return Ok(Some((hashes.len(), None)));
        }
        let outcome = self.queue.in_turn(
            round,
            view,
            #[inline(always)]
            |appender, pending| {
                let counted = appender.tally.counted;
                let logged = appender.add_each(pending, simd, offer, self.queue.durable());
                (self.meters().logged).add_locked(appender.tally.counted - counted);
                self.call_worker_if_needed(appender);
                self.upkeep().health.poison_on_error(logged)
            },
        );
        match outcome {
            Err(error) if error.kind() == UNSOUND => self.recover().map(|()| None),
            outcome => outcome?.transpose(),
        }
    }

    #[inline(always)]
    fn call_worker_if_needed(&self, appender: &Appender) {
        if !self.has_called.load(Relaxed) && appender.chore().is_some() {
            self.has_called.store(true, Relaxed);
            self.worker.call();
        }
    }

    #[inline(always)]
    fn add_with(&self, simd: impl Simd, hash: Hash, mode: Mode) -> Result<bool> {
        loop {
            let (round, view) = (self.queue.signals().round(), self.refresh()?);
            let pending = view.as_ref().map(|view| &*view.pending);
            pending.inspect(|pending| pending.prefetch(hash));
            // Asking the log before the turn spares a repeat the turn, and a new key a wait for memory
            // while it has the turn.
            let is_found = mode == Mode::Insert
                && (self.chain().contains_with(simd, hash)?
                    || pending.map_or(Ok(false), |pending| pending.holds(simd, hash))?);
            let mut found = [is_found];
            match self.log(simd, (&[hash], &mut found), mode, (round, view.as_deref()))? {
                Some((_, None)) => return Ok(!found[0]),
                Some((_, Some(shortage))) => self.make_room(shortage, round)?,
                None => {}
            }
        }
    }

    /// Commits every writer's records, with the bookmark, and flushes them.
    pub fn sync_with(&self, bookmark: Option<&[u8]>) -> Result<()> {
        let (meters, began) = (self.meters(), Instant::now());
        let keys = meters.new_keys();
        loop {
            let round = self.queue.signals().round();
            let committed = self.recovering(|| {
                self.queue.with_appender(|appender, pending| {
                    appender.has_room_for(bookmark).then(|| {
                        appender.commit(&pending.log, bookmark, self.queue.durable());
                        self.call_worker_if_needed(appender);
                        appender.committed
                    })
                })
            })?;
            match committed {
                Some(position) => break self.recovering(|| self.queue.flush_to(position))?,
                None => self.make_room(Shortage::Slots, round)?,
            }
        }
        meters.note_sync(keys, began);
        Ok(())
    }

    pub fn bookmark(&self) -> Result<Vec<u8>> {
        self.upkeep().require_good()?;
        self.queue.reader.bookmark()
    }

    pub fn stats(&self) -> Result<Stats> {
        self.upkeep().require_good()?;
        self.queue.reader.stats()
    }

    pub fn counters(&self) -> Counters {
        Counters {
            keys_pending: self.upkeep().board.appender().pending_keys(),
            ..self.meters().read()
        }
    }

    pub fn set_max_size(&self, bytes: Option<u64>) -> Result<()> {
        let is_set = || (self.upkeep().manifest()).map(|manifest| manifest.max_size == bytes);
        self.upkeep().require_good()?;
        if is_set()? {
            return Ok(());
        }
        // The log's keys were admitted under the old cap, and the reserved files sized for it.
        self.in_chain_turn(|turn| match is_set()? {
            true => Ok(()),
            false => self.restart_log(turn, |locked, _| {
                locked.flusher.release_reserved();
                let change = |manifest: &mut Manifest| manifest.max_size = bytes;
                (locked.writer).amend_manifest(&mut locked.flusher, "size cap", change)?;
                Ok(0)
            }),
        })
    }

    pub fn amend_manifest(&self, subject: &str, change: impl Fn(&mut Manifest)) -> Result<()> {
        self.in_chain_turn(|turn| {
            turn.with_chain(|locked| {
                (locked.writer).amend_manifest(&mut locked.flusher, subject, &change)
            })
        })
    }

    /// Syncs and leaves. The last writer out closes the store.
    pub fn close(&self) -> Result<()> {
        // A forked child has no background thread, and is no member.
        if self.upkeep().health.is_inherited() {
            return self.upkeep().require_good();
        }
        self.worker.stop();
        let synced = self.sync_with(None);
        synced.and(self.retiring_log(|| self.upkeep().leave()))
    }

    /// Runs what may retire the log. If it does, gives back the index's memory, which the maps of idle
    /// writers would otherwise hold.
    fn retiring_log<T>(&self, work: impl FnOnce() -> T) -> T {
        let view = self.queue.reader.last_view();
        let outcome = work();
        if let Some(view) = view.filter(|view| view.pending.is_retired()) {
            view.pending.release();
        }
        outcome
    }

    /// Repeats `attempt` after a recovery, for as long as it finds the board unsound.
    fn recovering<T>(&self, mut attempt: impl FnMut() -> Result<T>) -> Result<T> {
        loop {
            match attempt() {
                Err(error) if error.kind() == UNSOUND => self.recover()?,
                outcome => return outcome,
            }
        }
    }

    #[cold]
    fn recover(&self) -> Result<()> {
        self.in_chain_turn(|_| Ok(()))
    }

    fn in_chain_turn<T>(&self, work: impl FnMut(&ChainTurn) -> Result<T>) -> Result<T> {
        let upkeep = self.upkeep();
        self.when_sound(&upkeep.chain_turn(upkeep.board.member.wait)?, work)
    }

    /// Runs `work` once the board is sound, and again if another writer's death interrupts it.
    fn when_sound<T>(
        &self,
        turn: &ChainTurn,
        mut work: impl FnMut(&ChainTurn) -> Result<T>,
    ) -> Result<T> {
        loop {
            if !self.upkeep().board.is_sound() {
                self.restart_log(turn, |_, reserved| Ok(reserved))?;
            }
            match work(turn) {
                Err(error) if error.kind() == UNSOUND => {}
                outcome => return outcome,
            }
        }
    }

    fn restart_log(
        &self,
        turn: &ChainTurn,
        between: impl FnOnce(&mut LockedChain, u64) -> Result<u64>,
    ) -> Result<()> {
        let _new = self.retiring_log(|| turn.restart_log(between))?;
        self.queue.reader.refresh().map(drop)
    }

    fn next_chore(&self) -> Result<Option<Chore>> {
        self.queue.with_appender(|appender, _| {
            self.has_called.store(appender.chore().is_some(), Relaxed);
            appender.chore()
        })
    }

    /// For the background thread. Every writer's may see a chore, and the first to get the turn does it.
    pub fn do_chores(&self) -> Result<()> {
        /// The thread looks this often whether the chore has been done, or its writer is closing.
        const PATIENCE: Duration = Duration::from_millis(20);
        while !self.worker.is_stopping() && self.recovering(|| self.next_chore())?.is_some() {
            match self.upkeep().chain_turn(PATIENCE) {
                Err(error) if error.kind() == ErrorKind::Locked => {}
                turn => self.when_sound(&turn?, |turn| self.do_chore(turn))?,
            }
        }
        Ok(())
    }

    fn do_chore(&self, turn: &ChainTurn) -> Result<()> {
        let queue = &self.queue;
        match self.next_chore()? {
            None => Ok(()),
            Some(Chore::Initialize) => {
                let (positions, pending) = queue.with_appender(|appender, pending| {
                    (
                        appender.take_uninitialized(queue.durable()),
                        pending.clone(),
                    )
                })?;
                (self.upkeep()).poison_all_on_error(pending.log.initialize(positions))
            }
            Some(Chore::Reserve) => {
                let wanted = queue.with_appender(|appender, _| appender.wanted_capacity())?;
                match turn.with_chain(|locked| checkpoint::reserve(locked, queue, wanted)) {
                    // The error comes again to the insert that needs the room.
                    Err(error) if error.is_lack_of_room() => {
                        queue.with_appender(|appender, _| appender.note_reserved(None))
                    }
                    reserved => reserved,
                }
            }
            Some(Chore::Checkpoint) => self.checkpoint(turn, || ()),
        }
    }

    /// `while_unflushed` lets a test act between the setting of the bits and their flush.
    fn checkpoint(&self, turn: &ChainTurn, while_unflushed: impl FnOnce()) -> Result<()> {
        let board = &self.upkeep().board;
        let is_outgrown = turn.with_chain(|locked| {
            let length = locked.writer.chain.len();
            let mut has_set_bits = false;
            let outcome = checkpoint::run(locked, &self.queue, || {
                has_set_bits = true;
                while_unflushed();
            });
            // Only a recovery allows for a tail that has some of the keys' bits.
            if outcome.is_err() && (has_set_bits || board.signals().has_unflushed_bits()) {
                board.set_sound(false);
            }
            outcome?;
            Ok(locked.writer.chain.len() > length
                && turn.wanted_slots(locked)? > board.appender().slots * 5 / 4)
        })?;
        match is_outgrown {
            true => self.restart_log(turn, |_, reserved| Ok(reserved)),
            false => Ok(()),
        }
    }

    /// Does what no background thread has done in time. The caller then tries again.
    #[cold]
    fn make_room(&self, shortage: Shortage, round: u64) -> Result<()> {
        self.in_chain_turn(|turn| {
            self.has_called.store(false, Relaxed);
            let appender = self.queue.with_appender(|appender, _| *appender)?;
            let is_still_short = appender.shortage() == Some(shortage);
            match shortage {
                // A bookmark may not fit where a key still does.
                Shortage::Slots if is_still_short || self.queue.signals().round() == round => {
                    self.checkpoint(turn, || ())
                }
                // After a checkpoint, the key may turn out to need no room.
                Shortage::Capacity if is_still_short && self.queue.signals().round() == round => {
                    self.make_capacity(turn, appender)
                }
                _ => Ok(()),
            }
        })
    }

    /// Takes one step toward room for one more key, or gives the error that an exclusive writer would.
    fn make_capacity(&self, turn: &ChainTurn, appender: Appender) -> Result<()> {
        let wanted = appender.most_keys() + 1;
        match turn.with_chain(|locked| checkpoint::reserve(locked, &self.queue, wanted)) {
            // Only the chain can tell how much room the log's keys really take.
            Err(error) if error.is_lack_of_room() && appender.has_keys() => {
                self.checkpoint(turn, || ())
            }
            // If only the log is in the way of growth, a smaller one takes its place.
            Err(error) if error.kind() == ErrorKind::Full => {
                turn.with_chain(|locked| locked.flusher.require_successor(&locked.writer.chain))?;
                self.restart_log(turn, |_, _| Ok(wanted))
            }
            reserved => reserved,
        }
    }

    #[cfg(test)]
    pub fn checkpoint_now(&self, while_unflushed: impl FnOnce()) -> Result<()> {
        let mut once = Some(while_unflushed);
        self.in_chain_turn(|turn| {
            self.checkpoint(turn, || once.take().into_iter().for_each(|act| act()))
        })
    }

    #[cfg(test)]
    pub fn room_in_log(&self) -> u64 {
        self.upkeep().board.appender().room()
    }

    /// Gives up what the kernel would take from a killed process.
    #[cfg(test)]
    pub fn feign_death(&self) {
        self.upkeep().board.member.vanish();
    }
}

impl Adder for SharedWriter {
    #[inline(always)]
    fn meters(&self) -> &Meters {
        &self.upkeep().meters
    }

    #[inline(never)]
    fn add<const APPENDS: bool>(&self, hash: Hash) -> Result<bool> {
        let mode = if APPENDS { Mode::Append } else { Mode::Insert };
        let counted = with_simd!(self.chain().kernel, |simd| self.add_with(simd, hash, mode))?;
        if !counted {
            self.meters().repeats.add(1);
        }
        Ok(counted)
    }

    fn add_sweep(&self, sweep: &mut Sweep, mode: Mode) -> Result<usize> {
        let (round, view) = (self.queue.signals().round(), self.refresh()?);
        let chain = self.chain();
        if mode == Mode::Insert {
            sweep.search(chain, 0..chain.len())?;
        }
        let (hashes, found) = sweep.hashes_and_found();
        if let (Mode::Insert, Some(view)) = (mode, &*view) {
            view.pending.mark_each(chain.kernel, hashes, found)?;
        }
        let seen = (round, view.as_deref());
        let logged = with_simd!(chain.kernel, |simd| self.log(
            simd,
            (hashes, found),
            mode,
            seen
        ))?;
        // Single keys deal with the rest.
        Ok(logged.map_or(0, |(settled, _)| settled))
    }
}

impl Handle for SharedWriter {
    type Log = LogView;

    #[inline(always)]
    fn chain(&self) -> &Chain {
        self.queue.reader.chain()
    }

    fn sweeps(&self) -> &SweepPool {
        self.queue.reader.sweeps()
    }

    /// There is always a log, but for a moment when it is replaced.
    #[inline(always)]
    fn is_current(&self, _: &Link) -> bool {
        false
    }

    #[inline(always)]
    fn refresh(&self) -> Result<Guard<Option<Arc<LogView>>>> {
        self.upkeep().require_good()?;
        self.queue.reader.refresh()
    }

    #[inline(always)]
    fn follow_checkpoints(&self) -> Result<()> {
        self.queue.reader.follow_checkpoints()
    }
}
