//! A shared writer's turns at the end of the log, and its flushes.

use std::sync::Arc;

use super::board::Duty;
use super::upkeep::Upkeep;
use crate::format::log_file::{Live, LogFile};
use crate::format::log_records::Records;
use crate::format::names::{BOOKMARK, LOG, MANIFEST};
use crate::store::chain::pending::Pending;
use crate::store::read::log_view::LogView;
use crate::store::read::lookup::Handle;
use crate::store::read::store_reader::StoreReader;
use crate::store::write::log::appender::Appender;
use crate::store::write::log::checkpoint::Queue;
use crate::store::write::log::signals::Signals;
use crate::{Error, ErrorKind, Result};

/// The kind of an error that says only that the board is unsound. No caller ever sees it: the writer
/// recovers the store, and tries again.
pub const UNSOUND: ErrorKind = ErrorKind::Cancelled;

pub struct SharedQueue {
    /// It has the log mapped for writing.
    pub reader: StoreReader,
    pub upkeep: Upkeep,
}

impl SharedQueue {
    /// Runs `work` in a turn to append. `round` must have been read before `view` was refreshed. Gives
    /// `None`, with nothing done, if either is out of date.
    #[inline(always)]
    pub fn in_turn<T>(
        &self,
        round: u64,
        view: Option<&LogView>,
        work: impl FnOnce(&mut Appender, &Arc<Pending>) -> T,
    ) -> Result<Option<T>> {
        let (upkeep, board) = (&self.upkeep, &self.upkeep.board);
        let _turn = board.turn(Duty::Append)?;
        upkeep.require_good()?;
        if !board.is_sound() {
            return Err(Error::new(UNSOUND, "a shared writer was interrupted"));
        }
        if board.signals().round() != round {
            return Ok(None);
        }
        let Some(LogView { pending, .. }) = view.filter(|view| board.is_about(&view.pending.log))
        else {
            return upkeep.replaced(LOG);
        };
        if !pending.catch_up()? {
            return Ok(None);
        }
        let mut appender = board.appender();
        // A file that was overwritten in place keeps its inode.
        if pending.log.get(Live::End) != Some(appender.end) {
            return upkeep.replaced(LOG);
        }
        let outcome = work(&mut appender, pending);
        board.set_appender(appender);
        Ok(Some(outcome))
    }

    /// Fails with `Replaced` if another program has replaced or deleted a file that holds keys.
    pub fn require_own_files(&self) -> Result<()> {
        let (upkeep, chain) = (&self.upkeep, self.reader.chain());
        upkeep.require_roster()?;
        let tail = &chain.tail().file;
        if upkeep.directory.inode_of(&tail.header.name())? != Some(tail.inode) {
            return upkeep.replaced(&tail.header.name());
        }
        // Another writer may give these new inodes: the sealed files by recovering on overlayfs.
        let sealed = chain
            .files()
            .take(tail.header.index)
            .map(|file| file.header.name());
        for name in sealed.chain([MANIFEST, BOOKMARK].map(String::from)) {
            if upkeep.directory.inode_of(&name)?.is_none() {
                return upkeep.replaced(&name);
            }
        }
        Ok(())
    }

    /// Linux does not report a failed write to a file that was opened after someone else had seen it,
    /// and the one who saw it may have been killed at once. So the first flush through each opening of
    /// the log writes again all that is not known to be durable.
    fn flush_afresh(&self, appender: &Appender, log: &LogFile) -> Result<u64> {
        let durable = self.durable();
        if log.is_first_flush() {
            log.mark_dirty(durable..appender.end);
            Records(log).verify(durable..appender.committed)?;
        }
        appender.flush_committed(log, durable)
    }
}

impl Queue for SharedQueue {
    #[inline(always)]
    fn signals(&self) -> Signals<'_> {
        self.upkeep.board.signals()
    }

    #[inline(always)]
    fn durable(&self) -> u64 {
        self.upkeep.board.durable()
    }

    fn with_appender<T>(&self, work: impl FnOnce(&mut Appender, &Arc<Pending>) -> T) -> Result<T> {
        let mut work = Some(work);
        loop {
            self.upkeep.require_good()?;
            let (round, view) = (self.signals().round(), self.reader.refresh()?);
            let once =
                |appender: &mut _, pending: &_| work.take().map(|work| work(appender, pending));
            if let Some(outcome) = self.in_turn(round, view.as_deref(), once)?.flatten() {
                return Ok(outcome);
            }
        }
    }

    fn flush_to(&self, position: u64) -> Result<()> {
        let upkeep = &self.upkeep;
        self.require_own_files()?;
        if self.durable() < position {
            let _turn = upkeep.board.turn(Duty::Flush)?;
            // Others may have flushed while we waited, or committed more that this flush can serve.
            if self.durable() < position {
                let (appender, pending) =
                    self.with_appender(|appender, pending| (*appender, pending.clone()))?;
                if upkeep.directory.inode_of(LOG)? != Some(pending.log.inode) {
                    return upkeep.replaced(LOG);
                }
                let bytes =
                    upkeep.poison_all_on_error(self.flush_afresh(&appender, &pending.log))?;
                upkeep.meters.bytes_flushed.add(bytes);
                upkeep.board.set_durable(appender.committed);
            }
        }
        // A recovery after a failed flush raises the durable position too.
        upkeep.require_good()
    }

    fn flush_in_turn(&self, flush: impl FnOnce() -> Result<()>) -> Result<()> {
        let _turn = self.upkeep.board.turn(Duty::Flush)?;
        self.upkeep.require_good()?;
        self.upkeep.poison_all_on_error(flush())
    }
}
