//! The handle that only looks.

use std::fmt;
use std::path::{Path, PathBuf};

use super::chain::Chain;
use super::link::Link;
use super::locate;
use super::lookup::{self, Handle};
use crate::disk::bookmark::BookmarkFile;
use crate::disk::directory::Directory;
use crate::disk::manifest::Manifest;
use crate::{BatchError, Error, ErrorKind, Keys, Result, Stats};

/// A store, mapped read-only. It follows a live writer, and never writes, locks or waits.
///
/// Threads may share a reader, and it keeps working in a forked child.
pub struct Reader {
    pub(super) chain: Chain,
    manifest: Manifest,
    /// Absolute, but with its links unresolved, so that swapping a link counts as replacing.
    path: PathBuf,
}

impl Reader {
    /// Opens the store at `path`. This reads only headers, at any size.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        locate::steadily(path, |directory| {
            let manifest = locate::manifest(directory)?;
            Ok(Self {
                chain: match Chain::open(directory.clone(), &manifest) {
                    // Overlayfs copies a file only once.
                    Err(error) if error.kind() == ErrorKind::Replaced => {
                        Chain::open(directory.clone(), &manifest)?
                    }
                    chain => chain?,
                },
                manifest,
                path: std::path::absolute(path)
                    .map_err(|cause| Error::io("resolve", path, cause))?,
            })
        })
    }

    /// Whether the key is probably present. `false` is certain.
    #[inline]
    pub fn contains(&self, key: impl AsRef<[u8]>) -> Result<bool> {
        lookup::contains(self, self.chain.hash(key.as_ref()))
    }

    /// [`contains`](Self::contains) for each key, several times faster. `present` must be as long
    /// as `keys`.
    pub fn contains_batch(
        &self,
        keys: &(impl Keys + ?Sized),
        present: &mut [bool],
    ) -> Result<(), BatchError> {
        lookup::contains_batch(self, &self.chain.hashed(keys), present)
    }

    /// Marks the keys that are absent and the first of their kind in the batch.
    pub fn preview(&self, keys: &(impl Keys + ?Sized), new: &mut [bool]) -> Result<(), BatchError> {
        lookup::preview(self, &self.chain.hashed(keys), new)
    }

    /// The store's hash seed, for [`Prehashed`](crate::Prehashed).
    pub fn seed(&self) -> u64 {
        self.chain.identity.parameters.seed
    }

    /// The store's figures as of now.
    pub fn stats(&self) -> Result<Stats> {
        self.catch_up()?;
        self.chain.stats(&self.latest_manifest()?)
    }

    /// The size cap may have changed. A replaced store has lost its manifest, but not its maps.
    pub(super) fn latest_manifest(&self) -> Result<Manifest> {
        let latest = Manifest::read(&self.chain.directory)?.and_then(Result::ok);
        let own = latest.filter(|latest| latest.identity == self.manifest.identity);
        Ok(own.unwrap_or_else(|| self.manifest.clone()))
    }

    /// The latest bookmark, or no bytes if there is none. Every key inserted before it was given
    /// is durable.
    pub fn bookmark(&self) -> Result<Vec<u8>> {
        // A repair may have gone back to an earlier bookmark since this was opened.
        let sequence = self.latest_manifest()?.bookmark_sequence;
        let id = self.manifest.identity.id;
        BookmarkFile::open(&self.chain.directory, id, sequence, false)
            .map(|file| file.current.bytes)
            .map_err(|error| self.unless_replaced(error))
    }

    /// Whether the path that this was opened with now names another store, or this one with other
    /// files, as after a restore. If so, open it again; until then this reader answers from the old
    /// files. It costs a few system calls.
    pub fn is_replaced(&self) -> Result<bool> {
        match self.path_names_another() {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(false),
            other => other,
        }
    }

    fn path_names_another(&self) -> Result<bool> {
        locate::steadily(&self.path, |directory| {
            let id = locate::manifest(directory)?.identity.id;
            Ok(id != self.manifest.identity.id
                || !self.chain.directory.is_at(&self.path)?
                || self.chain.tail_is_replaced()?)
        })
    }

    pub(super) fn directory(&self) -> &Directory {
        &self.chain.directory
    }

    #[inline]
    pub(super) fn catch_up(&self) -> Result<()> {
        self.chain
            .catch_up()
            .map_err(|error| self.unless_replaced(error))
    }

    #[cold]
    fn unless_replaced(&self, error: Error) -> Error {
        if error.kind() != ErrorKind::Damaged {
            return error;
        }
        let path = self.directory().path();
        match self.path_names_another() {
            Ok(true) => Error::new(
                ErrorKind::Replaced,
                format!("{path:?} was replaced by another store; open it again"),
            ),
            Err(gone) if gone.kind() == ErrorKind::NotFound => locate::no_store(path),
            _ => error,
        }
    }
}

impl Handle for Reader {
    #[inline(always)]
    fn chain(&self) -> &Chain {
        &self.chain
    }

    #[inline(always)]
    fn is_ready(&self, last: &Link) -> bool {
        last.sub_filter.was_the_tail_and_is_unchanged()
    }

    fn get_ready(&self) -> Result<()> {
        self.catch_up()
    }
}

impl fmt::Debug for Reader {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_tuple("Reader").field(&self.path).finish()
    }
}
