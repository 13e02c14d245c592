//! The handle that only looks.

use std::fmt;
use std::path::Path;

use super::lookup::{self, Handle};
use super::store_reader::StoreReader;
use crate::store::progress::{ProgressReply, cancellable};
use crate::{BatchError, Keys, Result, Stats};

/// A store, mapped read-only. It follows a live writer, and never writes, locks or waits.
///
/// Threads may share a reader, and it keeps working in a forked child.
pub struct Reader(StoreReader);

impl Reader {
    /// Opens the store at `path`. This reads only headers, at any size.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        StoreReader::open(path.as_ref()).map(Self)
    }

    /// Whether the key is probably present. `false` is certain.
    #[inline]
    pub fn contains(&self, key: impl AsRef<[u8]>) -> Result<bool> {
        lookup::contains(&self.0, self.0.hash(key.as_ref()))
    }

    /// [`contains`](Self::contains) for each key, several times faster. `present` must be as long
    /// as `keys`.
    pub fn contains_batch(
        &self,
        keys: &(impl Keys + ?Sized),
        present: &mut [bool],
    ) -> Result<(), BatchError> {
        lookup::contains_batch(&self.0, &self.0.hashed(keys), present)
    }

    /// Marks the keys that are absent and the first of their kind in the batch.
    pub fn preview(&self, keys: &(impl Keys + ?Sized), new: &mut [bool]) -> Result<(), BatchError> {
        lookup::preview(&self.0, &self.0.hashed(keys), new)
    }

    /// Reads and verifies the whole store in sequence, at the disk's speed, so that no later lookup
    /// waits for the disk. Other threads may use the handle meanwhile. `progress` gets the bytes
    /// done and the total, and may [cancel](ProgressReply).
    pub fn preload<R: ProgressReply>(&self, progress: impl FnMut(u64, u64) -> R) -> Result<()> {
        self.0.refresh()?;
        self.0.chain().preload(&mut cancellable(progress))
    }

    /// The store's hash seed, for [`Prehashed`](crate::Prehashed).
    pub fn seed(&self) -> u64 {
        self.0.chain().identity.parameters.seed
    }

    /// The store's figures as of now.
    pub fn stats(&self) -> Result<Stats> {
        self.0.stats()
    }

    /// The latest bookmark, or no bytes if there is none. Every key inserted before it was given
    /// is durable.
    pub fn bookmark(&self) -> Result<Vec<u8>> {
        self.0.bookmark()
    }

    /// Whether the path that this was opened with now names another store, or this one with other
    /// files, as after a restore. If so, open it again; until then this reader answers from the old
    /// files. It costs a few system calls.
    pub fn is_replaced(&self) -> Result<bool> {
        self.0.is_replaced()
    }
}

impl fmt::Debug for Reader {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_tuple("Reader").field(&self.0.path).finish()
    }
}
