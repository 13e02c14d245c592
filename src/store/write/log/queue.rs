//! Adding keys and commits to the log, and flushing them, from any thread.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, fence};
use std::sync::{Arc, Mutex, MutexGuard};

use arc_swap::ArcSwapOption;

use super::appender::{Appender, Chore, LoggedBookmark, Shortage};
use super::flush_turns::FlushTurns;
use super::worker::Worker;
use crate::Result;
use crate::filter::hash::Hash;
use crate::filter::kernel::{Line, Simd, prefetch};
use crate::format::header::{State, claimed_state};
use crate::format::log_file::Live;
use crate::format::log_records::Kind;
use crate::store::chain::pending::{LOOKAHEAD, Pending};
use crate::store::write::chain_writer::ChainWriter;
use crate::store::write::tail::Mode;

/// Locks are taken in this order: the chain's two, a turn to flush, the appender.
#[derive(Default)]
pub struct LogQueue {
    /// The appender's log, for lookups, which take no lock.
    pub pending: ArcSwapOption<Pending>,
    /// The address and the number of its index's buckets. They serve only to prefetch, for which
    /// stale values do no harm.
    buckets: [AtomicUsize; 2],
    /// The latest bookmark that is durable.
    pub bookmark: ArcSwapOption<LoggedBookmark>,
    pub flushes: FlushTurns,
    pub worker: Worker,
    /// Rises, under the appender's lock, before any key stops being pending. An insert that searched
    /// the chain in an earlier round could miss that key in both places.
    round: AtomicU64,
    /// Whether the tail may have bits that are not on the disk, because a checkpoint is under way.
    has_unflushed_bits: AtomicBool,
    appender: Padded<Mutex<Option<Appender>>>,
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
    pub fn lock(&self, writer: &ChainWriter) -> Result<MutexGuard<'_, Option<Appender>>> {
        writer.health.guard(|| self.appender.0.lock().ok())
    }

    /// Runs `work` on the appender of a log that is known to exist.
    pub fn with_appender<T>(
        &self,
        writer: &ChainWriter,
        work: impl FnOnce(&mut Appender) -> T,
    ) -> Result<T> {
        Ok(work(
            self.lock(writer)?
                .as_mut()
                .expect("the log stops only under the chain's locks"),
        ))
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

    /// Read this before searching the chain, and give it to [`add`](Self::add).
    #[inline(always)]
    pub fn round(&self) -> u64 {
        self.round.load(Acquire)
    }

    /// For the holder of the appender's lock.
    pub fn next_round(&self) {
        self.round.fetch_add(1, Release);
    }

    pub fn set_unflushed_bits(&self, has_them: bool) {
        self.has_unflushed_bits.store(has_them, Release);
        // Whoever sees a bit that is set after this must see the flag.
        fence(Release);
    }

    /// Logs keys in order. `found` says which of them the chain holds, and afterwards which were not
    /// new. Returns how many keys it settled, and if that is not all, why.
    #[inline(always)]
    pub fn add(
        &self,
        writer: &ChainWriter,
        simd: impl Simd,
        (hashes, found): (&[Hash], &mut [bool]),
        mode: Mode,
        round: u64,
    ) -> Result<(usize, Option<Refusal>)> {
        // A new key can match a checkpoint's bits by chance. If a power loss then takes those bits,
        // nothing else stands for the key, so while they are not flushed a found key is logged too.
        fence(Acquire);
        let logs_found_keys = self.has_unflushed_bits.load(Relaxed);
        if !logs_found_keys && !found.contains(&false) {
            return Ok((hashes.len(), None));
        }
        let mut guard = self.lock(writer)?;
        let Some(appender) = guard.as_mut().filter(|appender| !appender.is_draining) else {
            return Ok((0, Some(Refusal::NoLog)));
        };
        if self.round.load(Relaxed) != round {
            return Ok((0, Some(Refusal::Stale)));
        }
        let (durable, counted) = (self.flushes.durable(), appender.tally.counted);
        let mut outcome = Ok((hashes.len(), None));
        hashes
            .iter()
            .take(LOOKAHEAD)
            .for_each(|&hash| appender.pending.prefetch(hash));
        for (at, (&hash, found)) in hashes.iter().zip(found).enumerate() {
            if let Some(&later) = hashes.get(at + LOOKAHEAD) {
                appender.pending.prefetch(later);
            }
            if *found && !logs_found_keys {
                continue;
            }
            let is_pending = match appender.pending.holds(simd, hash) {
                Ok(is_pending) => is_pending,
                Err(damage) => {
                    outcome = writer.health.poison_on_error(Err(damage));
                    break;
                }
            };
            let kind = match mode {
                Mode::Append => Kind::Appended,
                Mode::Insert if is_pending => {
                    *found = true;
                    continue;
                }
                Mode::Insert if *found => Kind::Skipped,
                Mode::Insert => Kind::Inserted,
            };
            if let Some(shortage) = appender.shortage() {
                outcome = Ok((at, Some(Refusal::Short(shortage))));
                break;
            }
            appender.push(hash, kind, is_pending, durable);
        }
        writer
            .meters
            .logged
            .add_locked(appender.tally.counted - counted);
        self.call_worker_if_needed(appender);
        // Others must see the keys by the time that the insert returns. On x86-64, unlocking the
        // mutex is a full fence already.
        if cfg!(not(target_arch = "x86_64")) {
            fence(SeqCst);
        }
        outcome
    }

    #[inline(always)]
    fn call_worker_if_needed(&self, appender: &mut Appender) {
        if !appender.has_called && appender.chore().is_some() {
            appender.has_called = true;
            self.worker.call();
        }
    }

    /// For the background thread: what to do next.
    pub fn next_chore(&self, writer: &ChainWriter) -> Result<Option<Chore>> {
        Ok(self.lock(writer)?.as_mut().and_then(|appender| {
            let chore = appender.chore();
            appender.has_called = chore.is_some();
            chore
        }))
    }

    /// Commits every record so far, with the bookmark, and flushes them.
    pub fn commit_durably(
        &self,
        writer: &ChainWriter,
        bookmark: Option<&[u8]>,
    ) -> Result<Option<Refusal>> {
        let mut guard = self.lock(writer)?;
        let Some(appender) = guard.as_mut().filter(|appender| !appender.is_draining) else {
            return Ok(Some(Refusal::NoLog));
        };
        if bookmark.is_some_and(|bytes| !appender.has_room_for_bookmark(bytes.len())) {
            return Ok(Some(Refusal::Short(Shortage::Slots)));
        }
        // A file that was overwritten in place keeps its inode, but not its state.
        let tail = &writer.chain.tail().file;
        if matches!(
            claimed_state(tail.state_word()),
            State::Open | State::Closed
        ) {
            return writer
                .health
                .poison_on_error(Err(writer.own.replaced(&tail.header.name())));
        }
        let durable = self.flushes.durable();
        appender.commit(bookmark, durable);
        appender.unsynced_since = None;
        self.call_worker_if_needed(appender);
        let committed = appender.committed;
        drop(guard);
        match committed > durable {
            true => self.flush_to(writer, committed)?,
            false => writer
                .health
                .poison_if_replaced(writer.own.require_unchanged())?,
        }
        Ok(None)
    }

    /// Makes the records before `position`, which is the end of a commit, durable.
    pub fn flush_to(&self, writer: &ChainWriter, position: u64) -> Result<()> {
        let Some(turn) = self.flushes.turn_unless_durable(position) else {
            return Ok(());
        };
        writer
            .health
            .poison_if_replaced(writer.own.require_unchanged())?;
        // Other threads may have committed while we waited, and this flush serves them too.
        let (pending, committed, bookmark) = self.with_appender(writer, |appender| {
            (
                appender.pending.clone(),
                appender.committed,
                appender.bookmark.clone(),
            )
        })?;
        let flushed = pending.log.flush_records(self.flushes.durable()..committed);
        writer
            .meters
            .bytes_flushed
            .add(writer.health.poison_on_error(flushed)?);
        pending.log.set(Live::Durable, committed);
        pending.log.set(
            Live::Bookmark,
            bookmark.position.map_or(0, |position| position + 1),
        );
        self.bookmark.store(Some(bookmark));
        turn.set_durable(committed);
        Ok(())
    }
}
