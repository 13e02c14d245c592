//! Moving the log's keys into the chain.
//!
//! The keys go in in the order that they came, so each meets the bits that it would have met without
//! a log, and the files end up the same. The order of writes is: the log up to a commit, the tail,
//! the bookmark, and last the log's header, which frees the records.

use std::sync::Arc;

use super::appender::{Appender, Base, Tally};
use super::signals::Signals;
use crate::filter::hash::Hash;
use crate::format::log_file::{Checkpoint, LogFile};
use crate::format::log_records::{Kind, Records};
use crate::store::chain::Chain;
use crate::store::chain::pending::Pending;
use crate::store::read::sweep::{SWEEP_KEYS, Sweep};
use crate::store::write::chain_writer::LockedChain;
use crate::store::write::tail::Mode;
use crate::{ErrorKind, Result};

/// A log that takes keys, from one process or from several, as a checkpoint sees it.
pub trait Queue {
    fn signals(&self) -> Signals<'_>;
    /// Every record before this position is on the disk.
    fn durable(&self) -> u64;
    /// Runs `work` under the appender's lock.
    fn with_appender<T>(&self, work: impl FnOnce(&mut Appender, &Arc<Pending>) -> T) -> Result<T>;
    /// Makes the records before `position`, which is the end of a commit, durable.
    fn flush_to(&self, position: u64) -> Result<()>;
    /// Runs `flush` while nothing else flushes the log. An error from it poisons the writer.
    fn flush_in_turn(&self, flush: impl FnOnce() -> Result<()>) -> Result<()>;
}

/// Who applies the keys.
#[derive(Clone, Copy, PartialEq)]
pub enum Replay {
    /// The first to try, who knows that the tail has none of their bits, and that the first
    /// `searched` sub-filters hold none of the inserted keys.
    Live { searched: usize },
    /// The next writer. The tail may have some of their bits already, so a key that is found may
    /// never have been counted.
    Recovery,
}

impl Replay {
    pub fn live(appender: &Appender) -> Self {
        Self::Live {
            searched: appender.searched_sub_filters as usize,
        }
    }

    fn first_to_search(self) -> usize {
        match self {
            Self::Live { searched } => searched,
            Self::Recovery => 0,
        }
    }

    fn mode(self, kind: Kind) -> Option<Mode> {
        match (self, kind) {
            (Self::Live { .. }, Kind::Inserted) | (Self::Recovery, Kind::Skipped) => {
                Some(Mode::Insert)
            }
            (Self::Recovery, Kind::Inserted) | (_, Kind::Appended) => Some(Mode::Append),
            // The checkpoint that set the bits which it matched has flushed them.
            (Self::Live { .. }, Kind::Skipped) => None,
        }
    }
}

/// Where [`drain`] cut the log.
pub struct Cut {
    position: u64,
    pub tally: Tally,
}

/// Applies the keys logged so far, and frees their slots. New keys go on coming meanwhile.
pub fn run(
    locked: &mut LockedChain,
    queue: &impl Queue,
    while_unflushed: impl FnOnce(),
) -> Result<Cut> {
    let cut = drain(locked, queue, while_unflushed)?;
    let (pending, start) =
        queue.with_appender(|appender, pending| (pending.clone(), appender.start))?;
    store_progress(locked, queue, &pending.log, cut.position, 0)?;
    let base = base(&locked.writer.chain, cut.tally)?;
    queue.with_appender(|appender, _| {
        appender.rebase(&pending.log, base);
        queue.signals().next_round();
    })?;
    pending.forget(start..cut.position);
    queue.with_appender(|appender, _| appender.start = cut.position)?;
    Ok(cut)
}

/// Reserves sub-filters until the log can admit keys up to this capacity.
pub fn reserve(locked: &mut LockedChain, queue: &impl Queue, capacity: u64) -> Result<()> {
    let log_bytes = queue.with_appender(|_, pending| pending.log.bytes())?;
    let reserved = (locked.flusher).reserve(&locked.writer.chain, capacity, log_bytes);
    queue.with_appender(|appender, _| appender.note_reserved(reserved.as_ref().ok().copied()))?;
    reserved.map(drop)
}

pub fn base(chain: &Chain, tally: Tally) -> Result<Base> {
    Ok(Base {
        tally,
        keys: chain.keys()?,
        capacity: chain.capacity(),
        tail_capacity: chain.tail().file.header.shape.capacity,
        sealed_sub_filters: chain.tail().index() as u64,
    })
}

/// Makes the chain and the bookmark's file durably hold all that has been logged so far.
pub fn drain(
    locked: &mut LockedChain,
    queue: &impl Queue,
    while_unflushed: impl FnOnce(),
) -> Result<Cut> {
    let writer = locked.writer;
    let (at_cut, pending) = queue.with_appender(|appender, pending| {
        appender.commit(&pending.log, None, queue.durable());
        (*appender, pending.clone())
    })?;
    let (log, start, end) = (&pending.log, at_cut.start, at_cut.end);
    // Recovery counts the tail's keys from the log, so no key's bits may outlast its record.
    queue.flush_to(end)?;
    (writer.health).poison_on_error(Records(log).verify(start..end))?;

    queue.signals().set_unflushed_bits(true);
    apply(locked, queue, log, end, Replay::live(&at_cut))?;
    while_unflushed();
    settle(locked)?;
    queue.signals().set_unflushed_bits(false);

    if let Some(bookmark) = at_cut.bookmark_from(log, start) {
        locked.flusher.store_bookmark(bookmark)?;
    }
    writer.meters.checkpoints.add(1);
    Ok(Cut {
        position: end,
        tally: at_cut.tally,
    })
}

/// Sets the bits of the keys between the log's last checkpoint and `end`, and grows the chain where
/// they fill it. If growth fails, calling this again goes on from there.
pub fn apply(
    locked: &mut LockedChain,
    queue: &impl Queue,
    log: &LogFile,
    end: u64,
    replay: Replay,
) -> Result<()> {
    let health = &locked.writer.health;
    let Checkpoint {
        start, mut applied, ..
    } = health.poison_on_error(log.checkpoint())?;
    let mut keys = Records(log).keys(start..end).skip(applied as usize);
    let (mut sweep, mut run, mut next) = (Sweep::default(), Vec::new(), keys.next());
    while let Some((first, kind)) = next.take() {
        run.clear();
        run.push(first);
        for key in &mut keys {
            if key.1 != kind || run.len() == SWEEP_KEYS {
                next = Some(key);
                break;
            }
            run.push(key.0);
        }
        let mut rest = &run[..];
        while let Some(mode) = replay.mode(kind) {
            let set = set_keys(locked, &mut sweep, rest, mode, replay.first_to_search());
            let answered = health.poison_on_error(set)?;
            rest = &rest[answered..];
            if rest.is_empty() {
                break;
            }
            // The tail has just filled up. As without a log, only a key that it lacks causes growth.
            if answered > 0 {
                continue;
            }
            // A recovery that gave the sealed file's keys to the next one too might not fit them.
            settle(locked)?;
            store_progress(
                locked,
                queue,
                log,
                start,
                applied + (run.len() - rest.len()) as u64,
            )?;
            match locked.grow() {
                // Every true key was admitted within the capacity. But a power loss can leave a few
                // slots that only look like keys, and nothing tells which, so all of them go in.
                Err(error) if error.kind() == ErrorKind::Full && replay == Replay::Recovery => {
                    let capacity = locked.writer.chain.tail().file.header.shape.capacity;
                    locked
                        .tail
                        .set_count(capacity.saturating_sub(rest.len() as u64));
                }
                grown => grown?,
            }
        }
        applied += run.len() as u64;
    }
    Ok(())
}

/// Returns how many of the keys were settled before the tail ran out of room.
fn set_keys(
    locked: &LockedChain,
    sweep: &mut Sweep,
    hashes: &[Hash],
    mode: Mode,
    first_to_search: usize,
) -> Result<usize> {
    sweep.start(&hashes, 0..hashes.len());
    if mode == Mode::Insert {
        sweep.search(
            &locked.writer.chain,
            first_to_search..locked.tail.full_sub_filters(),
        )?;
    }
    sweep.set_absent(&mut locked.tail.setter(mode))
}

/// Flushes the tail. Any error poisons the writer, since the keys cannot be applied twice.
pub fn settle(locked: &LockedChain) -> Result<()> {
    let tail = &locked.writer.chain.tail().file;
    let settled = tail
        .write_out_lines()
        .and_then(|()| locked.flusher.settle(tail));
    locked.writer.health.poison_on_error(settled.map(drop))
}

/// Durably says that the settled chain has the keys before `start`, and `applied` keys after it.
fn store_progress(
    locked: &LockedChain,
    queue: &impl Queue,
    log: &LogFile,
    start: u64,
    applied: u64,
) -> Result<()> {
    let tail = &locked.writer.chain.tail().file;
    queue.flush_in_turn(|| {
        let (last, status) = (log.checkpoint()?, tail.status()?);
        log.store_checkpoint(Checkpoint {
            serial: last.serial + 1,
            start,
            applied,
            tail_index: tail.header.index as u64,
            tail_epoch: status.epoch.into(),
            tail_keys: status.keys,
        });
        log.flush_header()
    })
}
