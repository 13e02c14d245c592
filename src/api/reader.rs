//! The handle that only looks.

use std::fmt;
use std::path::Path;
use std::time::SystemTime;

use crate::format::record::Identity;
use crate::os::directory::Directory;
use crate::store::locate;
use crate::store::progress::{ProgressReply, Report, cancellable};
use crate::store::publish::snapshot::copy_store;
use crate::store::publish::workspace::Workspace;
use crate::store::read::batch::is_tiny;
use crate::store::read::lookup::{self, Finder, Handle, Searchable};
use crate::store::read::store_reader::StoreReader;
use crate::window::reader::WindowReader;
use crate::window::snapshot::copy_window;
use crate::window::timeline::no_event_time;
use crate::{BatchError, Footprint, Hashing, Keys, Result, Stats};

#[expect(
    clippy::large_enum_variant,
    reason = "a box would cost each lookup a load"
)]
pub enum AnyReader {
    Store(StoreReader),
    Window(Box<WindowReader>),
}

/// Evaluates an expression with a name bound to the reader, whichever kind it is.
macro_rules! with_reader {
    ($any:expr, |$reader:ident| $body:expr) => {
        match $any {
            AnyReader::Store($reader) => $body,
            AnyReader::Window(reader) => {
                let $reader = &**reader;
                $body
            }
        }
    };
}

impl AnyReader {
    pub fn open(path: &Path) -> Result<Self> {
        locate::retry_if_replaced(path, Self::of)
    }

    pub fn of(directory: &Directory) -> Result<Self> {
        let manifest = locate::manifest(directory)?;
        Ok(match manifest.identity.parameters.window {
            Some(_) => Self::Window(WindowReader::open(directory, manifest, false)?.into()),
            None => Self::Store(StoreReader::of(directory, manifest, false)?),
        })
    }

    pub fn stats(&self) -> Result<Stats> {
        with_reader!(self, |reader| reader.stats())
    }

    /// Fills an empty workspace with a closed and verified copy.
    pub fn copy_into(&self, workspace: &Workspace, report: Report) -> Result<Stats> {
        let Workspace {
            directory, lock, ..
        } = workspace;
        match self {
            Self::Store(store) => copy_store(store, directory, lock.clone(), report),
            Self::Window(window) => copy_window(window, directory, report),
        }
    }

    pub fn directory(&self) -> &Directory {
        with_reader!(self, |reader| reader.directory())
    }

    fn identity(&self) -> &Identity {
        match self {
            Self::Store(store) => &store.chain().identity,
            Self::Window(window) => &window.identity,
        }
    }
}

/// A store, mapped read-only. It follows a live writer, and never writes, locks or waits.
///
/// Threads may share a reader, and it keeps working in a forked child.
pub struct Reader(AnyReader);

impl Reader {
    /// Opens the store at `path`. This reads only headers, at any size.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        AnyReader::open(path.as_ref()).map(Self)
    }

    /// Whether the key is probably present. `false` is certain.
    #[inline]
    pub fn contains(&self, key: impl AsRef<[u8]>) -> Result<bool> {
        match &self.0 {
            AnyReader::Store(store) => lookup::contains(store, store.hash(key.as_ref())),
            AnyReader::Window(window) => window.contains(key.as_ref()),
        }
    }

    /// [`contains`](Self::contains) for each key, several times faster. `present` must be as long
    /// as `keys`.
    ///
    /// In a large store, a batch of millions of keys is faster still. The call then sorts it, in up
    /// to 170 MiB of spare memory (670 if the store does not fit in memory), and gives that back.
    #[inline]
    pub fn contains_batch(
        &self,
        keys: &(impl Keys + ?Sized),
        present: &mut [bool],
    ) -> Result<(), BatchError> {
        if let AnyReader::Store(store) = &self.0
            && is_tiny(keys.len(), present.len())
        {
            return lookup::contains_each(store, keys, present);
        }
        with_reader!(&self.0, |reader| lookup::contains_batch(
            reader,
            &reader.hashed(keys),
            present
        ))
    }

    /// Marks the keys that are absent and the first of their kind in the batch.
    pub fn preview(&self, keys: &(impl Keys + ?Sized), new: &mut [bool]) -> Result<(), BatchError> {
        with_reader!(&self.0, |reader| lookup::preview(
            reader,
            &reader.hashed(keys),
            new
        ))
    }

    /// Reads and verifies the whole store in sequence, at the disk's speed, so that no later lookup
    /// waits for the disk. Other threads may use the handle meanwhile. `progress` gets the bytes
    /// done and the total, and may [cancel](ProgressReply).
    pub fn preload<R: ProgressReply>(&self, progress: impl FnMut(u64, u64) -> R) -> Result<()> {
        with_reader!(&self.0, |reader| reader.preload(&mut cancellable(progress)))
    }

    /// How the store hashes its keys, for [`Prehashed`](crate::Prehashed).
    pub fn hashing(&self) -> Hashing {
        self.0.identity().parameters.hashing()
    }

    /// The store's hash seed.
    pub fn seed(&self) -> u64 {
        self.0.identity().parameters.seed
    }

    /// The store's figures as of now.
    pub fn stats(&self) -> Result<Stats> {
        self.0.stats()
    }

    /// The latest bookmark, or no bytes if there is none. Every key inserted before it was given
    /// is durable.
    pub fn bookmark(&self) -> Result<Vec<u8>> {
        with_reader!(&self.0, |reader| reader.bookmark())
    }

    /// Whether the path that this was opened with now names another store, or this one with other
    /// files, as after a restore. If so, open it again; until then this reader answers from the old
    /// files. It costs a few system calls.
    pub fn is_replaced(&self) -> Result<bool> {
        with_reader!(&self.0, |reader| reader.is_replaced())
    }
}

/// This serves the `everbloom` command, and may change in any release.
#[doc(hidden)]
impl Reader {
    /// [`Stats::key_options`], without the work of the other statistics.
    pub fn key_options(&self) -> Result<Option<String>> {
        Ok(with_reader!(&self.0, |reader| reader.latest_manifest())?.key_options())
    }

    /// What a batch of lookups goes through.
    pub fn footprint(&self) -> Result<Footprint> {
        with_reader!(&self.0, |reader| Ok(reader.finder()?.footprint()))
    }

    /// Answers from now on as if a writer had called [`Writer::advance_time`](crate::Writer::advance_time).
    pub fn assume_time(&self, time: SystemTime, is_confirmed: bool) -> Result<()> {
        match &self.0 {
            AnyReader::Window(window) => window.assume_time(time, is_confirmed),
            AnyReader::Store(store) => Err(no_event_time(store.directory().path())),
        }
    }
}

impl fmt::Debug for Reader {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter
            .debug_tuple("Reader")
            .field(&self.0.directory().path())
            .finish()
    }
}
