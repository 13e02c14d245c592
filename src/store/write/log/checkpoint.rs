//! Moving the log's keys into the chain.
//!
//! The keys go in in the order that they came, so each meets the bits that it would have met without
//! a log, and the files end up the same. The order of writes is: the log up to a commit, the tail,
//! the bookmark, and last the log's header, which frees the records.

use std::time::Instant;

use super::appender::{Base, Tally};
use super::queue::LogQueue;
use crate::filter::hash::Hash;
use crate::format::log_file::{Checkpoint, LogFile};
use crate::format::log_records::{Kind, Records};
use crate::store::chain::Chain;
use crate::store::read::sweep::{SWEEP_KEYS, Sweep};
use crate::store::write::chain_writer::LockedChain;
use crate::store::write::tail::Mode;
use crate::{ErrorKind, Result};

/// Who applies the keys.
#[derive(Clone, Copy, PartialEq)]
pub enum Replay {
    /// The writer that logged them.
    Live,
    /// The next writer. The tail may have some of their bits already, so a key that is found may
    /// never have been counted.
    Recovery,
}

impl Replay {
    fn mode(self, kind: Kind) -> Option<Mode> {
        match (self, kind) {
            (Self::Live, Kind::Inserted) | (Self::Recovery, Kind::Skipped) => Some(Mode::Insert),
            (Self::Recovery, Kind::Inserted) | (_, Kind::Appended) => Some(Mode::Append),
            // The checkpoint that set the bits which it matched has flushed them.
            (Self::Live, Kind::Skipped) => None,
        }
    }
}

/// Where [`drain`] cut the log.
pub struct Cut {
    position: u64,
    tally: Tally,
}

/// Applies the keys logged so far, and frees their slots. New keys go on coming meanwhile.
pub fn run(
    locked: &mut LockedChain,
    queue: &LogQueue,
    while_unflushed: impl FnOnce(),
) -> Result<()> {
    let writer = locked.writer;
    let Cut { position, tally } = drain(locked, queue, while_unflushed)?;
    let (pending, start) = queue.with_appender(writer, |appender| {
        (appender.pending.clone(), appender.start)
    })?;
    store_progress(locked, queue, &pending.log, position, 0)?;
    let base = base(&writer.chain, tally)?;
    queue.with_appender(writer, |appender| {
        appender.rebase(base);
        queue.next_round();
    })?;
    pending.forget(start..position);
    queue.with_appender(writer, |appender| {
        (appender.start, appender.has_called) = (position, false)
    })
}

pub fn base(chain: &Chain, tally: Tally) -> Result<Base> {
    Ok(Base {
        tally,
        keys: chain.keys()?,
        capacity: chain.capacity(),
        tail_capacity: chain.tail().file.header.shape.capacity,
    })
}

/// Makes the chain and the bookmark's file durably hold all that has been logged so far.
pub fn drain(
    locked: &mut LockedChain,
    queue: &LogQueue,
    while_unflushed: impl FnOnce(),
) -> Result<Cut> {
    let writer = locked.writer;
    let (pending, bookmark, start, cut) = queue.with_appender(writer, |appender| {
        appender.commit(None, queue.flushes.durable());
        appender.unsynced_since = Some(Instant::now());
        let cut = Cut {
            position: appender.end,
            tally: appender.tally,
        };
        (
            appender.pending.clone(),
            appender.bookmark.clone(),
            appender.start,
            cut,
        )
    })?;
    // Recovery counts the tail's keys from the log, so no key's bits may outlast its record.
    queue.flush_to(writer, cut.position)?;
    writer
        .health
        .poison_on_error(Records(&pending.log).verify(start..cut.position))?;

    queue.set_unflushed_bits(true);
    apply(locked, queue, &pending.log, cut.position, Replay::Live)?;
    while_unflushed();
    settle(locked)?;
    queue.set_unflushed_bits(false);

    locked.flusher.store_bookmark(bookmark.bookmark.clone())?;
    let meters = &writer.meters;
    meters.checkpointed.raise_to(cut.tally.counted);
    meters
        .synced
        .raise_to(meters.set_directly.get() + cut.tally.counted);
    meters.checkpoints.add(1);
    Ok(cut)
}

/// Sets the bits of the keys between the log's last checkpoint and `end`, and grows the chain where
/// they fill it. If growth fails, calling this again goes on from there.
pub fn apply(
    locked: &mut LockedChain,
    queue: &LogQueue,
    log: &LogFile,
    end: u64,
    replay: Replay,
) -> Result<()> {
    let health = &locked.writer.health;
    let Checkpoint {
        start, mut applied, ..
    } = health.poison_on_error(log.checkpoint())?;
    let mut keys = Records(log)
        .keys(start..end)
        .skip(applied as usize)
        .peekable();
    let (mut sweep, mut run) = (Sweep::default(), Vec::new());
    while let Some(&(_, kind)) = keys.peek() {
        run.clear();
        let of_this_kind = std::iter::from_fn(|| keys.next_if(|key| key.1 == kind));
        run.extend(of_this_kind.take(SWEEP_KEYS).map(|(hash, _)| hash));
        let mut rest = &run[..];
        while let Some(mode) = replay.mode(kind) {
            let answered = health.poison_on_error(set_keys(locked, &mut sweep, rest, mode))?;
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
fn set_keys(locked: &LockedChain, sweep: &mut Sweep, hashes: &[Hash], mode: Mode) -> Result<usize> {
    sweep.start(&hashes, 0..hashes.len());
    if mode == Mode::Insert {
        sweep.search(&locked.writer.chain, 0..locked.tail.full_sub_filters())?;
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
    queue: &LogQueue,
    log: &LogFile,
    start: u64,
    applied: u64,
) -> Result<()> {
    let (health, tail) = (&locked.writer.health, &locked.writer.chain.tail().file);
    let _turn = queue.flushes.turn();
    health.require_good()?;
    let (last, status) =
        health.poison_on_error(log.checkpoint().and_then(|last| Ok((last, tail.status()?))))?;
    log.store_checkpoint(Checkpoint {
        serial: last.serial + 1,
        start,
        applied,
        tail_index: tail.header.index as u64,
        tail_epoch: status.epoch.into(),
        tail_keys: status.keys,
    });
    health.poison_on_error(log.flush_header())
}
