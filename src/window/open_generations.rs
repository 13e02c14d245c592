//! The generations that a window's writer has open for writing: the one that takes keys, the one that
//! is prepared to follow it, and those that are waiting to be closed.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError, RwLock};

use arc_swap::{ArcSwap, Guard};

use super::directories;
use crate::format::generations::Generation;
use crate::format::names;
use crate::os::directory::Directory;
use crate::store::write::any_writer::AnyWriter;
use crate::store::write::open::{Intent, LockedStore};
use crate::{Counters, Options, Result, StoreId};

/// Dropping it closes it, but cannot report a failure.
pub struct OpenGeneration {
    pub number: u64,
    pub writer: AnyWriter,
    is_closed: RwLock<bool>,
}

impl OpenGeneration {
    fn new(number: u64, directory: Directory, options: &Options, intent: Intent) -> Result<Self> {
        let store = LockedStore::acquire_generation(directory, options, intent)?;
        Ok(Self {
            number,
            writer: AnyWriter::open(store, options)?,
            is_closed: false.into(),
        })
    }

    pub fn open(window: &Directory, generation: &Generation, options: &Options) -> Result<Self> {
        let opened = (window.open_child(names::generation(generation.number)))
            .and_then(|directory| Self::new(generation.number, directory, options, Intent::Open));
        directories::require_listed(window, generation, opened, Self::id)
    }

    /// Makes a generation, or joins the shared writer that has made it.
    pub fn make(window: &Directory, number: u64, options: &Options) -> Result<Self> {
        let directory = window.open_or_make_child(&names::generation(number))?;
        Self::new(number, directory, options, Intent::OpenOrCreate)
    }

    pub fn id(&self) -> StoreId {
        self.writer.identity().id
    }

    /// A generation is closed only once its keys are durable or have expired, so this need not wait
    /// for that.
    pub fn sync_keys(&self) -> Result<()> {
        match self.is_closed.try_read() {
            Ok(is_closed) if !*is_closed => self.writer.sync_with(None),
            _ => Ok(()),
        }
    }

    pub fn close(&self) -> Result<()> {
        let mut is_closed = self
            .is_closed
            .write()
            .unwrap_or_else(PoisonError::into_inner);
        match std::mem::replace(&mut *is_closed, true) {
            false => self.writer.close(),
            true => Ok(()),
        }
    }
}

impl Drop for OpenGeneration {
    fn drop(&mut self) {
        // No lock is taken, since in a forked child one may never be released.
        if !*self
            .is_closed
            .get_mut()
            .unwrap_or_else(PoisonError::into_inner)
        {
            let _ = self.writer.close();
        }
    }
}

#[derive(Default)]
pub struct Active {
    pub generation: Option<Arc<OpenGeneration>>,
    /// What the earlier generations' writers had done when they gave way.
    earlier: Counters,
}

impl Active {
    #[inline(always)]
    pub fn numbered(&self, number: u64) -> Option<&Arc<OpenGeneration>> {
        self.generation
            .as_ref()
            .filter(|active| active.number == number)
    }

    /// The counters that only the generations' writers keep.
    pub fn counters(&self) -> Counters {
        let own = self
            .generation
            .as_ref()
            .map(|active| active.writer.counters());
        let (own, earlier) = (own.unwrap_or_default(), self.earlier);
        Counters {
            keys_pending: own.keys_pending,
            checkpoints: earlier.checkpoints + own.checkpoints,
            growths: earlier.growths + own.growths,
            bytes_flushed: earlier.bytes_flushed + own.bytes_flushed,
            ..Counters::default()
        }
    }
}

#[derive(Default)]
pub struct OpenGenerations {
    /// It changes in turns to insert.
    active: ArcSwap<Active>,
    /// It stays locked while one is being prepared.
    prepared: Mutex<Option<OpenGeneration>>,
    retired: Mutex<Vec<Arc<OpenGeneration>>>,
    /// It is locked while the retired ones are closed, so that whoever needs their room can wait.
    closing: Mutex<()>,
}

fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl OpenGenerations {
    #[inline(always)]
    pub fn active(&self) -> Guard<Arc<Active>> {
        self.active.load()
    }

    /// Retires the active generation, which must be durable or expired, in favour of `next`.
    pub fn activate(&self, next: Option<Arc<OpenGeneration>>) {
        let previous = self.active.swap(Arc::new(Active {
            generation: next,
            earlier: self.active().counters(),
        }));
        locked(&self.retired).extend(previous.generation.clone());
    }

    pub fn prepared(&self) -> MutexGuard<'_, Option<OpenGeneration>> {
        locked(&self.prepared)
    }

    /// Gives the prepared generation if it `is_wanted`, and otherwise retires it.
    pub fn take_prepared(
        &self,
        is_wanted: impl FnOnce(&OpenGeneration) -> bool,
    ) -> Option<OpenGeneration> {
        let prepared = self.prepared().take()?;
        if is_wanted(&prepared) {
            return Some(prepared);
        }
        locked(&self.retired).push(Arc::new(prepared));
        None
    }

    /// Closes each retired generation, and tells `closed` how that went.
    pub fn close_retired(&self, mut closed: impl FnMut(&OpenGeneration, Result<()>)) {
        let _closing = locked(&self.closing);
        let retired = std::mem::take(&mut *locked(&self.retired));
        retired
            .iter()
            .for_each(|generation| closed(generation, generation.close()));
    }
}
