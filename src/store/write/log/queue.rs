//! Adding keys and commits to an exclusive writer's log, and flushing them, from any thread.

use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicU64, AtomicUsize, fence};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Instant;

use arc_swap::ArcSwapOption;

use super::appender::{Appender, Chore, Offer, Shortage};
use super::checkpoint::{Cut, Queue};
use super::flush_turns::FlushTurns;
use super::signals::Signals;
use super::worker::Worker;
use crate::Result;
use crate::filter::hash::Hash;
use crate::filter::kernel::{Line, Simd, prefetch};
use crate::format::bookmark::Bookmark;
use crate::format::filter_file::FilterFile;
use crate::format::header::{State, claimed_state};
use crate::store::chain::pending::Pending;
use crate::store::write::chain_writer::ChainWriter;
use crate::store::write::counters::Meters;
use crate::store::write::health::Health;
use crate::store::write::own_files::OwnFiles;
use crate::store::write::tail::Mode;

/// Locks are taken in this order: the chain's two, a turn to flush, the appender.
pub struct LogQueue {
    /// The appender's log, for lookups, which take no lock.
    pub pending: ArcSwapOption<Pending>,
    /// The address and the number of its index's buckets. They serve only to prefetch, for which
    /// stale values do no harm.
    buckets: [AtomicUsize; 2],
    /// The latest bookmark that is durable.
    pub bookmark: ArcSwapOption<Bookmark>,
    pub flushes: FlushTurns,
    pub worker: Worker,
    signals: [AtomicU64; 2],
    health: Arc<Health>,
    meters: Arc<Meters>,
    own: Arc<OwnFiles>,
    active: Padded<Mutex<Option<ActiveLog>>>,
}

/// A log that has been started, and not yet stopped.
pub struct ActiveLog {
    pub appender: Appender,
    pub pending: Arc<Pending>,
    /// When the last checkpoint began, unless there has been a sync since.
    pub unsynced_since: Option<Instant>,
    /// The log is being emptied for good, so it takes no more records.
    pub is_draining: bool,
    /// The background thread knows that there is a chore.
    pub has_called: bool,
}

/// Keeps a value on cache lines of its own, so that inserts do not slow lookups.
#[derive(Default)]
#[repr(align(128))]
struct Padded<T>(T);

/// Why the log did not take a key or a commit.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Refusal {
    /// There is no log, or it is being emptied for good.
    NoLog,
    /// A checkpoint has finished since the chain was searched, so that must be done again.
    Stale,
    Short(Shortage),
}

impl LogQueue {
    pub fn new(writer: &ChainWriter) -> Self {
        Self {
            pending: ArcSwapOption::empty(),
            buckets: Default::default(),
            bookmark: ArcSwapOption::empty(),
            flushes: FlushTurns::default(),
            worker: Worker::default(),
            signals: Default::default(),
            health: writer.health.clone(),
            meters: writer.meters.clone(),
            own: writer.own.clone(),
            active: Padded::default(),
        }
    }

    pub fn lock(&self) -> Result<MutexGuard<'_, Option<ActiveLog>>> {
        self.health.guard(|| self.active.0.lock().ok())
    }

    /// Runs `work` on a log that is known to exist.
    pub fn with_log<T>(&self, work: impl FnOnce(&mut ActiveLog) -> T) -> Result<T> {
        let mut guard = self.lock()?;
        let log = guard.as_mut();
        Ok(work(
            log.expect("the log stops only under the chain's locks"),
        ))
    }

    /// Sends keys to a new log. The caller must have the chain's locks.
    pub fn activate(&self, appender: Appender, pending: Arc<Pending>) -> Result<()> {
        self.set_current(pending.clone());
        let mut guard = self.lock()?;
        *guard = Some(ActiveLog {
            appender,
            pending,
            unsynced_since: Some(Instant::now()),
            is_draining: false,
            has_called: false,
        });
        self.signals().next_round();
        Ok(())
    }

    /// Makes this the log that lookups ask.
    pub fn set_current(&self, pending: Arc<Pending>) {
        self.buckets[0].store(pending.buckets().as_ptr().addr(), Relaxed);
        self.buckets[1].store(pending.buckets().len(), Relaxed);
        self.pending.store(Some(pending));
    }

    /// Asks for a key's bucket of the index, so that it arrives while the chain is searched.
    #[inline(always)]
    pub fn prefetch(&self, hash: Hash) {
        let [address, count] = self.buckets.each_ref().map(|word| word.load(Relaxed));
        prefetch(std::ptr::without_provenance::<Line>(address).wrapping_add(hash.index(count)));
    }

    /// Logs keys in order. `found` says which of them the chain held in this round, and afterwards
    /// which were not new. Returns how many keys it settled, and if that is not all, why.
    #[inline(always)]
    pub fn add(
        &self,
        simd: impl Simd,
        (hashes, found): (&[Hash], &mut [bool]),
        mode: Mode,
        round: u64,
    ) -> Result<(usize, Option<Refusal>)> {
        let offer = Offer {
            hashes,
            found,
            mode,
            logs_found_keys: self.signals().has_unflushed_bits(),
        };
        if offer.has_nothing_to_log() {
            return Ok((hashes.len(), None));
        }
        let mut guard = self.lock()?;
        let Some(log) = guard.as_mut().filter(|log| !log.is_draining) else {
            return Ok((0, Some(Refusal::NoLog)));
        };
        if self.signals().round() != round {
            return Ok((0, Some(Refusal::Stale)));
        }
        let counted = log.appender.tally.counted;
        let added = (log.appender).add_each(&log.pending, simd, offer, self.durable());
        (self.meters.logged).add_locked(log.appender.tally.counted - counted);
        self.call_worker_if_needed(log);
        // Others must see the keys by the time that the insert returns. On x86-64, unlocking the
        // mutex is a full fence already.
        if cfg!(not(target_arch = "x86_64")) {
            fence(SeqCst);
        }
        let (settled, shortage) = self.health.poison_on_error(added)?;
        Ok((settled, shortage.map(Refusal::Short)))
    }

    #[inline(always)]
    fn call_worker_if_needed(&self, log: &mut ActiveLog) {
        if !log.has_called && log.appender.chore().is_some() {
            log.has_called = true;
            self.worker.call();
        }
    }

    /// For the background thread: what to do next.
    pub fn next_chore(&self) -> Result<Option<Chore>> {
        Ok(self.lock()?.as_mut().and_then(|log| {
            let chore = log.appender.chore().filter(|_| !log.is_draining);
            log.has_called = chore.is_some();
            chore
        }))
    }

    /// Commits every record so far, with the bookmark, and flushes them.
    pub fn commit_durably(
        &self,
        tail: &FilterFile,
        bookmark: Option<&[u8]>,
    ) -> Result<Option<Refusal>> {
        let mut guard = self.lock()?;
        let Some(log) = guard.as_mut().filter(|log| !log.is_draining) else {
            return Ok(Some(Refusal::NoLog));
        };
        if !log.appender.has_room_for(bookmark) {
            return Ok(Some(Refusal::Short(Shortage::Slots)));
        }
        // A file that was overwritten in place keeps its inode, but not its state.
        if let State::Open | State::Closed = claimed_state(tail.state_word()) {
            return (self.health).poison_on_error(Err(self.own.replaced(&tail.header.name())));
        }
        let durable = self.durable();
        log.appender.commit(&log.pending.log, bookmark, durable);
        log.unsynced_since = None;
        self.call_worker_if_needed(log);
        let committed = log.appender.committed;
        drop(guard);
        match committed > durable {
            true => self.flush_to(committed)?,
            false => (self.health).poison_if_replaced(self.own.require_unchanged())?,
        }
        Ok(None)
    }

    /// Tells the counters that the keys before the cut are durably in the chain.
    pub fn count_as_applied(&self, cut: &Cut) {
        let meters = &self.meters;
        meters.checkpointed.raise_to(cut.tally.counted);
        (meters.synced).raise_to(meters.set_directly.get() + cut.tally.counted);
    }
}

impl Queue for LogQueue {
    #[inline(always)]
    fn signals(&self) -> Signals<'_> {
        Signals(&self.signals)
    }

    #[inline(always)]
    fn durable(&self) -> u64 {
        self.flushes.durable()
    }

    fn with_appender<T>(&self, work: impl FnOnce(&mut Appender, &Arc<Pending>) -> T) -> Result<T> {
        self.with_log(|log| work(&mut log.appender, &log.pending))
    }

    fn flush_to(&self, position: u64) -> Result<()> {
        let Some(turn) = self.flushes.turn_unless_durable(position) else {
            return Ok(());
        };
        (self.health).poison_if_replaced(self.own.require_unchanged())?;
        // Other threads may have committed while we waited, and this flush serves them too.
        let (appender, pending) =
            self.with_appender(|appender, pending| (*appender, pending.clone()))?;
        let flushed = appender.flush_committed(&pending.log, self.durable());
        (self.meters.bytes_flushed).add(self.health.poison_on_error(flushed)?);
        if let Some(bookmark) = appender.bookmark_from(&pending.log, self.durable()) {
            self.bookmark.store(Some(Arc::new(bookmark)));
        }
        turn.set_durable(appender.committed);
        Ok(())
    }

    fn flush_in_turn(&self, flush: impl FnOnce() -> Result<()>) -> Result<()> {
        let _turn = self.flushes.turn();
        self.health.require_good()?;
        self.health.poison_on_error(flush())
    }
}
