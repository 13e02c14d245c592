//! The writer that a build, a snapshot or a repair has for a moment, on a store that it has locked.

use std::ops::Deref;
use std::sync::Arc;

use super::open::LockedStore;
use super::store_writer::StoreWriter;
use crate::store::read::lookup::Handle;
use crate::{Result, Stats};

/// It never starts a log. Dropping it closes the store, but cannot report a failure.
pub struct SoleWriter {
    writer: Arc<StoreWriter>,
    is_closed: bool,
}

impl SoleWriter {
    pub fn open(store: LockedStore) -> Result<Self> {
        Ok(Self {
            writer: StoreWriter::open(store, Some(0))?,
            is_closed: false,
        })
    }

    /// Raises the count of sub-filter `index` to `keys`, if that is still the tail.
    pub fn raise_count(&self, index: usize, keys: u64) -> Result<()> {
        let (tail, file) = (self.direct.lock_tail()?, &self.chain().tail().file);
        if file.header.index == index {
            tail.set_count(keys.max(file.status()?.keys));
        }
        Ok(())
    }

    /// Unlike other writers, this one is not done until the manifest is written.
    pub fn finish(mut self) -> Result<Stats> {
        self.is_closed = true;
        self.close()??;
        self.stats()
    }
}

impl Deref for SoleWriter {
    type Target = StoreWriter;

    fn deref(&self) -> &StoreWriter {
        &self.writer
    }
}

impl Drop for SoleWriter {
    fn drop(&mut self) {
        if !self.is_closed {
            let _ = self.close();
        }
    }
}
