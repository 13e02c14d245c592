//! Starting a log, moving it to a larger file, stopping it, and recovering a dead writer's.
//!
//! Release 0.1 knows nothing of logs, and must refuse a store that has one. Its writer and its repair
//! refuse a required feature in the manifest, and its open readers refuse the state `Logging`. So
//! the manifest changes first, then the log appears, then the state changes, and only then do keys
//! go to the log. Stopping undoes these in reverse.

use std::sync::Arc;

use super::appender::{Appender, Tally};
use super::checkpoint::{self, Replay};
use super::policy::Policy;
use super::queue::LogQueue;
use crate::Result;
use crate::format::header::State;
use crate::format::log_file::{Checkpoint, Live, LogFile, file_bytes};
use crate::format::log_records::Records;
use crate::format::names::LOG;
use crate::os::directory::Staged;
use crate::os::shared_memory;
use crate::store::chain::pending::{Pending, remove_shared_index};
use crate::store::chain::rules;
use crate::store::write::chain_writer::{ChainWriter, LockedChain};
use crate::store::write::create::random;
use crate::store::write::flusher::{Flusher, if_room};

/// A log under a temporary name. Unless it is installed, dropping this removes it.
pub struct NewLog<'a> {
    writer: &'a ChainWriter,
    staged: Option<Staged>,
    pending: Arc<Pending>,
    is_in_use: bool,
}

impl<'a> NewLog<'a> {
    /// An empty log, whose first record will be at the position `start`.
    pub fn create(writer: &'a ChainWriter, id: [u8; 16], slots: u64, start: u64) -> Result<Self> {
        let directory = writer.directory();
        // A log is not worth the last of the disk's space.
        directory.require_free_space(2 * file_bytes(slots))?;
        let staged = directory.stage_empty(LOG)?;
        staged.file.mark_in_use();
        let log = LogFile::create(&staged.file, writer.chain.identity.id, id, slots);
        match log.and_then(|log| Pending::create(log, &staged.file, start)) {
            Ok(pending) => Ok(Self {
                writer,
                staged: Some(staged),
                pending: Arc::new(pending),
                is_in_use: false,
            }),
            Err(error) => {
                directory.discard(staged);
                Err(error)
            }
        }
    }

    /// Makes the file durable, and gives it the log's name. The caller syncs the directory.
    fn install(&mut self) -> Result<()> {
        self.pending.log.flush_all()?;
        let staged = self.staged.take().expect("a log is installed once");
        let placed = self.writer.own.place(staged, LOG);
        self.writer.health.poison_if_replaced(placed).map(drop)
    }

    fn into_use(mut self) -> Arc<Pending> {
        self.is_in_use = true;
        self.pending.clone()
    }
}

impl Drop for NewLog<'_> {
    fn drop(&mut self) {
        if let Some(staged) = self.staged.take() {
            self.writer.directory().discard(staged);
        }
        if !self.is_in_use {
            remove_shared_index(&self.pending.log);
        }
    }
}

fn wanted_slots(
    writer: &ChainWriter,
    flusher: &mut Flusher,
    policy: &Policy,
    other_log_bytes: u64,
) -> Result<Option<u64>> {
    let room = flusher
        .bytes_under_cap(&writer.chain)?
        .saturating_sub(other_log_bytes);
    Ok(policy.slots(writer.chain.tail().file.header.file_bytes(), room))
}

/// Sends new keys to a log from now on, if there is room for one. After an error that does not
/// poison the writer, it goes on without a log.
pub fn start(writer: &ChainWriter, queue: &LogQueue, policy: &Policy) -> Result<()> {
    let chain = &writer.chain;
    // The slow steps come first, while inserts can go on.
    let mut flusher = writer.lock_flusher()?;
    let Some(slots) =
        wanted_slots(writer, &mut flusher, policy, 0)?.filter(|_| !writer.is_logging())
    else {
        return Ok(());
    };
    shared_memory::remove_abandoned();
    let start = queue.flushes.durable();
    let new = NewLog::create(writer, random()?, slots, start)?;
    flusher.sync_tail(&chain.tail().file, None)?;
    drop(flusher);

    let mut locked = writer.lock()?;
    let room = locked.flusher.bytes_under_cap(chain)?;
    if writer.is_logging() || queue.flushes.durable() != start || room < file_bytes(slots) {
        return Ok(());
    }
    let (appender, pending) = switch_to(&mut locked, new, start)?;
    let bookmark = locked.flusher.bookmark().current.clone();
    queue.bookmark.store(Some(Arc::new(bookmark)));
    queue.activate(appender, pending)?;
    locked.set_logging(true);
    Ok(())
}

/// Durably makes `new` the store's log.
pub fn switch_to(
    locked: &mut LockedChain,
    mut new: NewLog,
    start: u64,
) -> Result<(Appender, Arc<Pending>)> {
    let (writer, chain) = (locked.writer, &locked.writer.chain);
    // From here on a sync flushes only the log, so the tail must have nothing left to flush.
    let tail = &chain.tail().file;
    locked.flusher.settle(tail)?;
    let status = tail.status()?.in_next_epoch(State::Logging);
    let tally = Tally::after(writer.meters.logged.get());
    let (log, base) = (&new.pending.log, checkpoint::base(chain, tally)?);
    log.store_checkpoint(Checkpoint {
        start,
        tail_index: tail.header.index as u64,
        tail_epoch: status.epoch.into(),
        tail_keys: status.keys,
        ..Checkpoint::default()
    });
    for (word, value) in [
        (Live::End, start),
        (Live::Durable, start),
        (Live::Keys, base.keys),
        (Live::Bookmark, 0),
    ] {
        log.set(word, value);
    }

    locked.flusher.set_has_log(true);
    let mut announce = || {
        locked.flusher.publish_manifest(chain)?;
        new.install()?;
        writer.directory().sync()
    };
    if let Err(error) = announce() {
        locked.flusher.set_has_log(false);
        if new.staged.is_none() {
            let _ = remove(locked);
        }
        return Err(error);
    }
    locked.flusher.set_state(tail, State::Logging)?;

    let sequence = locked.flusher.bookmark().current.sequence;
    let appender = Appender::new(new.pending.log.slots, start, base, sequence);
    Ok((appender, new.into_use()))
}

/// Moves the log to a larger file, if the tail has outgrown it. Inserts and syncs wait only while
/// the last few records are copied and the file gets its name.
pub fn enlarge(locked: &mut LockedChain, queue: &LogQueue, policy: &Policy) -> Result<()> {
    let writer = locked.writer;
    let (old, start) = queue.with_log(|log| (log.pending.clone(), log.appender.start))?;
    let wanted = wanted_slots(writer, &mut locked.flusher, policy, old.log.bytes())?;
    let Some(slots) = wanted.filter(|&slots| slots > old.log.slots * 5 / 4) else {
        return Ok(());
    };
    // With the same id and positions, the commits stay valid.
    let mut new = NewLog::create(writer, old.log.id, slots, start)?;
    let pending = new.pending.clone();
    let copy = |positions: std::ops::Range<u64>| {
        pending.log.copy_from(&old.log, positions.clone());
        pending.add_records(positions, |_| true)
    };
    let copied = queue.with_log(|log| log.appender.end)?;
    copy(start..copied)?;
    pending.log.initialize(start..copied)?;

    let turn = queue.flushes.turn();
    let mut guard = queue.lock()?;
    let active = guard
        .as_mut()
        .expect("the log stops only under the chain's locks");
    copy(copied..active.appender.end)?;
    pending.log.store_checkpoint(old.log.checkpoint()?);
    for word in [Live::End, Live::Keys, Live::Durable, Live::Bookmark] {
        old.log
            .get(word)
            .into_iter()
            .for_each(|value| pending.log.set(word, value));
    }
    new.install()?;
    // The old file has lost its name, so there is no way back.
    writer.health.poison_on_error(writer.directory().sync())?;
    active.pending = new.into_use();
    active.appender.move_to(slots);
    queue.set_current(pending.clone());
    old.log.retire();
    drop((guard, turn));
    old.release();
    Ok(())
}

/// Empties the log and deletes it, if there is one. New keys go straight to the chain afterwards.
pub fn stop(locked: &mut LockedChain, queue: &LogQueue) -> Result<()> {
    let writer = locked.writer;
    if !writer.is_logging() {
        return Ok(());
    }
    // Inserts and syncs now wait for the chain's locks, and then see whether there is still a log.
    let pending = queue.with_log(|log| {
        log.is_draining = true;
        log.pending.clone()
    })?;
    let cut = checkpoint::drain(locked, queue, || ())
        .inspect_err(|_| drop(queue.with_log(|log| log.is_draining = false)))?;
    queue.count_as_applied(&cut);
    leave_logging(locked)?;
    *queue.lock()? = None;
    queue.pending.store(None);
    pending.log.retire();
    let removed = remove(locked);
    pending.release();
    removed.and_then(|()| if_room(locked.flusher.publish_manifest(&writer.chain)))
}

/// Applies a log that no one is adding to, and deletes it. The records before `durable` are known to
/// be on the disk. `judge` is given the log, its start and the outcome of its flush, and has the last word.
pub fn absorb(
    locked: &mut LockedChain,
    replay: Replay,
    durable: u64,
    judge: impl FnOnce(&LogFile, u64, Result<()>) -> Result<()>,
) -> Result<()> {
    let writer = locked.writer;
    let tail = &writer.chain.tail().file;
    let opened = rules::with_log(writer.directory(), tail, tail.status()?, true, Ok)?;
    let rules::OpenLog {
        file,
        log,
        checkpoint,
        tail_keys,
        ..
    } = opened.ok_or_else(|| writer.own.replaced(LOG))?;
    writer.own.adopt(LOG, log.inode);
    file.allocate(log.bytes())?;
    let extent = Records(&log).scan(checkpoint.start)?;
    // The last writer may not have flushed these records, or may have seen that fail.
    log.mark_dirty(checkpoint.start.max(durable)..extent.end);
    let flushed = log.flush_all();
    judge(&log, checkpoint.start, flushed)?;

    // The tail's own count may or may not include the keys of an interrupted checkpoint.
    locked.tail.set_count(tail_keys);
    checkpoint::apply(locked, &LogQueue::new(writer), &log, extent.end, replay)?;
    checkpoint::settle(locked)?;
    if let Some(bookmark) = extent
        .bookmark
        .and_then(|commit| Records(&log).bookmark(&commit))
    {
        locked.flusher.store_bookmark(bookmark)?;
    }
    leave_logging(locked)?;
    log.retire();
    remove_shared_index(&log);
    remove(locked)?;
    log.release();
    if_room(locked.flusher.publish_manifest(&writer.chain))
}

fn leave_logging(locked: &mut LockedChain) -> Result<()> {
    locked
        .flusher
        .set_state(&locked.writer.chain.tail().file, State::Open)?;
    locked.set_logging(false);
    locked.flusher.set_has_log(false);
    Ok(())
}

/// A log that is left behind harms nothing, and the next writer removes it.
fn remove(locked: &LockedChain) -> Result<()> {
    locked
        .writer
        .health
        .poison_if_replaced(locked.writer.own.remove(LOG))
}
