//! A chain and its log together: sends each key and each sync to the right one, and does the log's
//! chores, on the background thread or on whichever thread has to wait for them.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Weak};
use std::time::Instant;

use arc_swap::Guard;

use super::addition::{Adder, BulkAdder};
use super::bulk;
use super::chain_writer::{ChainWriter, LockedChain};
use super::counters::Meters;
use super::insert;
use super::log::appender::{Chore, Shortage};
use super::log::checkpoint::{self, Queue, Replay};
use super::log::lifecycle;
use super::log::policy::{self, Policy};
use super::log::queue::{LogQueue, Refusal};
use super::open::LockedStore;
use super::tail::Mode;
use crate::filter::hash::Hash;
use crate::filter::kernel::{Simd, with_simd};
use crate::filter::keys::Source;
use crate::format::bookmark::Bookmark;
use crate::format::manifest::Manifest;
use crate::store::chain::Chain;
use crate::store::chain::link::Link;
use crate::store::chain::pending::{Pending, remove_shared_index};
use crate::store::read::footprint::Plan;
use crate::store::read::lookup::Handle;
use crate::store::read::sweep::{Sweep, SweepPool};
use crate::store::read::walk::Walk;
use crate::{BatchError, Result, Stats};

pub struct StoreWriter {
    /// The chain. Keys go to it directly, or through checkpoints of the log.
    pub direct: ChainWriter,
    log: LogQueue,
    policy: Policy,
    /// An insert has asked the background thread to start the log.
    wants_log: AtomicBool,
    /// For the background thread.
    this: Weak<Self>,
}

impl StoreWriter {
    pub fn open(store: LockedStore, max_log_size: Option<u64>) -> Result<Arc<Self>> {
        let direct = ChainWriter::open(store)?;
        let log = LogQueue::new(&direct);
        if direct.is_logging() {
            lifecycle::absorb(&mut direct.lock()?, Replay::Recovery, 0, |_, _, flushed| {
                flushed
            })?;
        }
        Ok(Arc::new_cyclic(|this| Self {
            direct,
            log,
            policy: Policy::new(max_log_size),
            wants_log: false.into(),
            this: this.clone(),
        }))
    }

    #[inline(never)]
    fn add_slow_path(&self, hash: Hash, mode: Mode) -> Result<bool> {
        self.direct.health.require_good()?;
        let counted = with_simd!(self.direct.chain.kernel, |simd| self
            .route(simd, hash, mode))?;
        if !counted {
            self.direct.meters.repeats.add(1);
        }
        Ok(counted)
    }

    #[inline(always)]
    fn route(&self, simd: impl Simd, hash: Hash, mode: Mode) -> Result<bool> {
        let direct = &self.direct;
        loop {
            if direct.is_logging() {
                let round = self.log.signals().round();
                self.log.prefetch(hash);
                let mut found = [mode == Mode::Insert && direct.chain.contains_with(simd, hash)?];
                match self.log.add(simd, (&[hash], &mut found), mode, round)?.1 {
                    None => return Ok(!found[0]),
                    Some(Refusal::Stale) => continue,
                    Some(Refusal::Short(shortage)) => {
                        self.make_room(shortage, round)?;
                        continue;
                    }
                    Some(Refusal::NoLog) => {}
                }
            }
            if let Some(counted) = insert::slow_path(direct, simd, hash, mode)? {
                self.review_rate();
                return Ok(counted);
            }
        }
    }

    /// Commits and flushes the log if there is one, and otherwise flushes the tail.
    pub fn sync_with(&self, bookmark: Option<&[u8]>) -> Result<()> {
        let (direct, meters) = (&self.direct, &self.direct.meters);
        let (began, keys) = (Instant::now(), meters.new_keys());
        let wants_log = loop {
            if direct.is_logging() {
                let round = self.log.signals().round();
                match self
                    .log
                    .commit_durably(&self.chain().tail().file, bookmark)?
                {
                    None => break false,
                    Some(Refusal::Short(shortage)) => {
                        self.make_room(shortage, round)?;
                        continue;
                    }
                    Some(_) => {}
                }
            }
            let mut flusher = direct.lock_flusher()?;
            if !direct.is_logging() {
                flusher.sync_tail(&self.chain().tail().file, bookmark)?;
                break self.policy.after_sync(keys, self.tail_bytes());
            }
        };
        meters.synced.raise_to(keys);
        if wants_log {
            self.start_log()?;
        }
        meters.note_sync(keys, began);
        Ok(())
    }

    /// The latest bookmark that is durable.
    pub fn bookmark(&self) -> Result<Bookmark> {
        loop {
            self.direct.health.require_good()?;
            if self.direct.is_logging()
                && let Some(logged) = &*self.log.bookmark.load()
            {
                return Ok(Bookmark::clone(logged));
            }
            let flusher = self.direct.lock_flusher()?;
            if !self.direct.is_logging() {
                return Ok(flusher.bookmark().current.clone());
            }
        }
    }

    pub fn stats(&self) -> Result<Stats> {
        let (manifest, pending) = (self.direct.manifest()?, self.refresh()?);
        self.chain()
            .stats(&manifest, pending.as_ref().map(|pending| &pending.log))
    }

    /// Makes sure that this many more keys will fit.
    pub fn reserve(&self, keys: u64) -> Result<()> {
        let (direct, chain) = (&self.direct, self.chain());
        let (used, capacity) = match &*self.log.lock()? {
            Some(log) => (log.appender.most_keys(), log.appender.reserved_capacity),
            None => (chain.keys()?, chain.capacity()),
        };
        if used.saturating_add(keys) <= capacity {
            return Ok(());
        }
        let mut locked = direct.lock()?;
        if direct.is_logging() {
            let used = self.log.with_log(|log| log.appender.most_keys())?;
            self.reserve_or_stop_log(&mut locked, used.saturating_add(keys))?;
            if direct.is_logging() {
                return Ok(());
            }
        }
        locked
            .flusher
            .reserve(chain, chain.keys()?.saturating_add(keys), 0)
            .map(drop)
    }

    pub fn set_max_size(&self, bytes: Option<u64>) -> Result<()> {
        if self.direct.manifest()?.max_size == bytes {
            return Ok(());
        }
        // The log's keys were admitted under the old cap.
        let mut locked = self.direct.lock()?;
        self.stop_log(&mut locked)?;
        self.direct
            .amend_manifest(&mut locked.flusher, "size cap", |manifest| {
                manifest.max_size = bytes
            })
    }

    pub fn amend_manifest(&self, subject: &str, change: impl FnOnce(&mut Manifest)) -> Result<()> {
        self.direct
            .amend_manifest(&mut *self.direct.lock_flusher()?, subject, change)
    }

    /// Marks the store as closed. The outer error is the close's, and the inner the manifest's.
    pub fn close(&self) -> Result<Result<()>> {
        // A forked child has no background thread, and must leave its parent's index alone.
        let is_own = !self.direct.health.is_inherited();
        if is_own {
            self.log.worker.stop();
        }
        // This fails after a panic under either lock, which may have left bits with no dirty mark.
        let closed = self.direct.lock().and_then(|mut locked| {
            lifecycle::stop(&mut locked, &self.log)?;
            locked.flusher.close(self.chain())?;
            Ok(locked.flusher.publish_manifest(self.chain()))
        });
        if is_own && let Some(left_behind) = &*self.log.pending.load() {
            remove_shared_index(&left_behind.log);
        }
        closed
    }

    fn tail_bytes(&self) -> u64 {
        self.chain().tail().file.header.file_bytes()
    }

    fn start_worker(&self) -> bool {
        let this = self.this.upgrade().expect("the writer is in use");
        self.log.worker.start(move || {
            while this.log.worker.wait() {
                // An error either poisons the writer, or comes again to whoever needs the chore done.
                let _ = this.do_chores();
            }
        })
    }

    fn review_rate(&self) {
        if self
            .policy
            .after_keys(self.direct.meters.new_keys(), self.tail_bytes())
            && self.start_worker()
        {
            self.wants_log.store(true, Relaxed);
            self.log.worker.call();
        }
    }

    /// Starts the log if it can. The writer works without one, so only a failed flush is an error.
    pub fn start_log(&self) -> Result<()> {
        if !self.start_worker() {
            return Ok(());
        }
        self.optional(lifecycle::start(&self.direct, &self.log, &self.policy))
    }

    fn optional(&self, outcome: Result<()>) -> Result<()> {
        outcome.or_else(|error| {
            if self.direct.health.is_good() {
                Ok(())
            } else {
                Err(error)
            }
        })
    }

    pub fn stop_log(&self, locked: &mut LockedChain) -> Result<()> {
        lifecycle::stop(locked, &self.log)
            .inspect(|()| self.policy.restart(self.direct.meters.new_keys()))
    }

    pub fn do_chores(&self) -> Result<()> {
        let direct = &self.direct;
        if self.wants_log.swap(false, Relaxed) {
            self.start_log()?;
        }
        while let Some(chore) = self.log.next_chore()? {
            let mut locked = direct.lock()?;
            // Another thread may have done it while we waited for the locks.
            if self.log.next_chore()? != Some(chore) {
                continue;
            }
            match chore {
                Chore::Initialize => {
                    let (pending, positions) = self.log.with_log(|log| {
                        (
                            log.pending.clone(),
                            log.appender.take_uninitialized(self.log.durable()),
                        )
                    })?;
                    (direct.health).poison_on_error(pending.log.initialize(positions))?;
                }
                Chore::Reserve => {
                    let wanted = self.log.with_log(|log| log.appender.wanted_capacity())?;
                    // The error comes again to the insert that needs the room.
                    let _ = checkpoint::reserve(&mut locked, &self.log, wanted);
                }
                Chore::Checkpoint => self.checkpoint_or_bypass(&mut locked)?,
            }
        }
        Ok(())
    }

    /// If the capacity does not fit, stops the log. Without it there may be room after all, and only
    /// the chain can tell at which key the store is full.
    fn reserve_or_stop_log(&self, locked: &mut LockedChain, capacity: u64) -> Result<()> {
        match checkpoint::reserve(locked, &self.log, capacity) {
            Err(error) if error.is_lack_of_room() => self.stop_log(locked),
            reserved => reserved,
        }
    }

    fn checkpoint_or_bypass(&self, locked: &mut LockedChain) -> Result<()> {
        let is_bulk_load = self.log.with_log(|log| {
            let appender = &log.appender;
            let is_fast = |since: Instant| {
                policy::is_bulk_load(
                    appender.end - appender.start,
                    since.elapsed(),
                    self.tail_bytes(),
                )
            };
            appender.is_nearly_full() && log.unsynced_since.is_some_and(is_fast)
        })?;
        // The crash simulator's lives must not depend on the clock.
        match is_bulk_load && !cfg!(test) {
            true => self.stop_log(locked),
            false => self.checkpoint(locked, || ()),
        }
    }

    /// `while_unflushed` lets a test act between the setting of the bits and their flush.
    pub fn checkpoint(
        &self,
        locked: &mut LockedChain,
        while_unflushed: impl FnOnce(),
    ) -> Result<()> {
        (self.log).with_log(|log| log.unsynced_since = Some(Instant::now()))?;
        let cut = checkpoint::run(locked, &self.log, while_unflushed)?;
        self.log.count_as_applied(&cut);
        self.log.with_log(|log| log.has_called = false)?;
        self.optional(lifecycle::enlarge(locked, &self.log, &self.policy))
    }

    #[cfg(test)]
    pub fn log(&self) -> &LogQueue {
        &self.log
    }

    /// Does what the background thread has not done in time. The caller then tries again.
    #[cold]
    fn make_room(&self, shortage: Shortage, round: u64) -> Result<()> {
        let mut locked = self.direct.lock()?;
        if !self.direct.is_logging() {
            return Ok(());
        }
        let (is_still_short, most_keys) = self.log.with_appender(|appender, _| {
            (appender.shortage() == Some(shortage), appender.most_keys())
        })?;
        match shortage {
            // A bookmark may not fit where a key still does.
            Shortage::Slots if is_still_short || self.log.signals().round() == round => {
                self.checkpoint_or_bypass(&mut locked)
            }
            Shortage::Capacity if is_still_short => {
                self.reserve_or_stop_log(&mut locked, most_keys + 1)
            }
            _ => Ok(()),
        }
    }
}

impl Handle for StoreWriter {
    type Log = Pending;

    #[inline(always)]
    fn chain(&self) -> &Chain {
        &self.direct.chain
    }

    fn sweeps(&self) -> &SweepPool {
        &self.direct.sweeps
    }

    #[inline(always)]
    fn is_current(&self, _: &Link) -> bool {
        self.direct.health.is_good() && !self.direct.is_logging()
    }

    #[inline(always)]
    fn refresh(&self) -> Result<Guard<Option<Arc<Pending>>>> {
        self.direct.health.require_good()?;
        Ok(match self.direct.is_logging() {
            true => self.log.pending.load(),
            false => Guard::from_inner(None),
        })
    }

    #[inline(always)]
    fn follow_checkpoints(&self) -> Result<()> {
        Ok(())
    }
}

impl Adder for StoreWriter {
    fn meters(&self) -> &Meters {
        &self.direct.meters
    }

    #[inline(always)]
    fn add<const APPENDS: bool>(&self, hash: Hash) -> Result<bool> {
        with_simd!(self.direct.chain.kernel, move |simd, hash| {
            let mode = if APPENDS { Mode::Append } else { Mode::Insert };
            // While there is a log, the tail's lock refuses the fast path.
            if self.direct.health.is_good()
                && let Some(counted) = insert::fast_path(&self.direct, simd, hash, mode)
            {
                if !counted {
                    self.direct.meters.fast_repeats.add(1);
                }
                return Ok(counted);
            }
            self.add_slow_path(hash, mode)
        })
    }

    fn add_sweep(&self, sweep: &mut Sweep, mode: Mode) -> Result<usize> {
        let (direct, chain) = (&self.direct, self.chain());
        if !direct.is_logging() {
            return insert::sweep(direct, sweep, mode).inspect(|_| self.review_rate());
        }
        let round = self.log.signals().round();
        if mode == Mode::Insert {
            sweep.search(chain, 0..chain.len())?;
        }
        let keys = sweep.hashes_and_found();
        // Single keys deal with a refusal.
        Ok(with_simd!(chain.kernel, |simd| self.log.add(simd, keys, mode, round))?.0)
    }

    fn add_batch(&self, source: &dyn Source, new: Option<&mut [bool]>) -> Result<(), BatchError> {
        self.add_in_bulk(source, new)
    }
}

/// Where a store exceeds its memory, keys come slowly because of the disk. A log would make that far
/// worse, since its keys go through the chain in their own order.
impl BulkAdder for StoreWriter {
    fn accepts(&self, plan: &Plan) -> bool {
        plan.exceeds_memory || !self.direct.is_logging()
    }

    fn add_walk(&self, walk: &mut Walk, mode: Mode) -> Result<usize> {
        let (direct, exceeds_memory) = (&self.direct, walk.walker.plan.exceeds_memory);
        if exceeds_memory && direct.is_logging() {
            self.stop_log(&mut direct.lock()?)?;
        }
        let settled = bulk::add(direct, walk, mode)?;
        match exceeds_memory {
            true => self.policy.restart(direct.meters.new_keys()),
            false => self.review_rate(),
        }
        Ok(settled)
    }
}
