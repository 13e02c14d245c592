//! The life of a writer that is fed from a stream.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use crossbeam_channel::{Receiver, RecvTimeoutError, bounded};
use everbloom::{Error, Keys, Stats, Writer};

use crate::input::Pacing;
use crate::signals::{self, Stopped};

/// A store that gained no key for this long is idle.
const TICK: Duration = Duration::from_millis(300);
/// The time between syncs of a stream that never goes idle.
const PERIOD: Duration = Duration::from_secs(3);
/// A bulk load dirties the whole tail between syncs, so it rests this many times as long as a
/// sync takes.
const REST_FACTOR: u32 = 10;

/// A writer, and a count of the batches that changed it.
pub struct Feed {
    pub writer: Writer,
    changes: AtomicU64,
    /// A large batch takes longer than a tick, and the stream is not idle meanwhile.
    is_amid_batch: AtomicBool,
}

impl Feed {
    pub fn new(writer: Writer) -> Self {
        Self {
            writer,
            changes: AtomicU64::new(0),
            is_amid_batch: AtomicBool::new(false),
        }
    }

    /// See [`Pacing::new`].
    pub fn pacing(&self, bytes_a_key: u64) -> Pacing<'_> {
        let pacing = Pacing::new(bytes_a_key);
        pacing.with_warning().telling(&self.is_amid_batch)
    }

    pub fn insert(&self, keys: &impl Keys) -> Result<()> {
        let mut new = vec![false; keys.len()];
        self.writer
            .insert_batch(keys, &mut new)
            .map_err(Error::from)?;
        // In a window that refreshes its keys, one that is not new changes the store too.
        let has_changed = new.contains(&true) || self.writer.refreshes();
        self.changes.fetch_add(has_changed.into(), Release);
        Ok(())
    }

    pub fn append(&self, keys: &impl Keys) -> Result<()> {
        self.writer.append_batch(keys).map_err(Error::from)?;
        self.changes.fetch_add(1, Release);
        Ok(())
    }

    /// Runs `work` while keeping the store synced, then closes it whatever the outcome.
    ///
    /// The bookmark is stored only if `work` succeeds.
    pub fn run<T>(
        self,
        bookmark: Option<&[u8]>,
        work: impl FnOnce(&Self) -> Result<T>,
    ) -> Result<(T, Stats)> {
        signals::catch()?;
        let outcome = thread::scope(|scope| {
            let (working, finished) = bounded(0);
            let syncer = thread::Builder::new()
                .spawn_scoped(scope, || self.keep_synced(finished))
                .context("cannot start a thread to sync the store")?;
            let outcome = work(&self);
            drop(working);
            // A failed sync poisons the writer, so its error is the one that names the cause.
            syncer.join().expect("syncing does not panic")?;
            let value = outcome?;
            if let Some(bookmark) = bookmark {
                self.writer.sync_with_bookmark(bookmark)?;
            }
            anyhow::Ok((value, self.writer.stats()?))
        });
        match (outcome, self.writer.close()) {
            (Err(error), _) if !error.is::<Stopped>() => Err(error),
            (_, Err(error)) => Err(error.into()),
            (outcome, Ok(())) => outcome,
        }
    }

    fn keep_synced(&self, finished: Receiver<()>) -> Result<()> {
        let (mut synced, mut at_last_tick) = (0, 0);
        let mut due = Instant::now() + PERIOD;
        while finished.recv_timeout(TICK) == Err(RecvTimeoutError::Timeout) {
            let changes = self.changes.load(Acquire);
            let now = Instant::now();
            let is_idle = changes == at_last_tick && !self.is_amid_batch.load(Relaxed);
            if changes != synced && (is_idle || now >= due) {
                self.writer.sync()?;
                synced = changes;
                due = Instant::now() + PERIOD.max(now.elapsed() * REST_FACTOR);
            }
            at_last_tick = changes;
        }
        Ok(())
    }
}
