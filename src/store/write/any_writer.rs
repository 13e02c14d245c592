//! A store's writer of either kind.

use std::sync::Arc;

use super::addition::Adder;
use super::counters::Counters;
use super::flusher::if_room;
use super::open::LockedStore;
use super::shared::writer::SharedWriter;
use super::store_writer::StoreWriter;
use crate::format::manifest::Manifest;
use crate::format::record::Identity;
use crate::os::directory::Directory;
use crate::store::locate;
use crate::store::read::lookup::Handle;
use crate::{Error, ErrorKind, Options, Result, Stats};

pub enum AnyWriter {
    Exclusive(Arc<StoreWriter>),
    Shared(Arc<SharedWriter>),
}

/// Evaluates an expression with a name bound to the writer, whichever kind it is.
macro_rules! with_writer {
    ($any:expr, |$writer:ident| $body:expr) => {
        match $any {
            $crate::store::write::any_writer::AnyWriter::Exclusive(writer) => {
                let $writer = &**writer;
                $body
            }
            $crate::store::write::any_writer::AnyWriter::Shared(writer) => {
                let $writer = &**writer;
                $body
            }
        }
    };
}
pub(crate) use with_writer;

impl AnyWriter {
    /// Becomes a writer of a store that was locked with these options.
    pub fn open(store: LockedStore, options: &Options) -> Result<Self> {
        Ok(match options.is_shared() {
            true => Self::Shared(SharedWriter::open(store, options)?),
            false => Self::Exclusive(StoreWriter::open(store, options.max_log_size)?),
        })
    }

    /// For the calls that count on no one else adding keys.
    pub fn exclusive(&self) -> Result<&StoreWriter> {
        match self {
            Self::Exclusive(writer) => Ok(writer),
            Self::Shared(_) => Err(not_exclusive()),
        }
    }

    pub fn directory(&self) -> &Directory {
        match self {
            Self::Exclusive(writer) => writer.direct.directory(),
            Self::Shared(writer) => writer.directory(),
        }
    }

    pub fn identity(&self) -> &Identity {
        with_writer!(self, |writer| &writer.chain().identity)
    }

    pub fn sync_with(&self, bookmark: Option<&[u8]>) -> Result<()> {
        with_writer!(self, |writer| writer.sync_with(bookmark))
    }

    pub fn bookmark(&self) -> Result<Vec<u8>> {
        match self {
            Self::Exclusive(writer) => Ok(writer.bookmark()?.bytes),
            Self::Shared(writer) => writer.bookmark(),
        }
    }

    pub fn stats(&self) -> Result<Stats> {
        with_writer!(self, |writer| writer.stats())
    }

    pub fn counters(&self) -> Counters {
        match self {
            Self::Exclusive(writer) => writer.meters().read(),
            Self::Shared(writer) => writer.counters(),
        }
    }

    pub fn max_size(&self) -> Result<Option<u64>> {
        Ok(match self {
            Self::Exclusive(writer) => writer.direct.manifest()?.max_size,
            Self::Shared(writer) => locate::manifest(writer.directory())?.max_size,
        })
    }

    /// Whether it refuses every call from now on.
    pub fn is_poisoned(&self) -> bool {
        let refusal = with_writer!(self, |writer| writer.refresh().err());
        refusal
            .is_some_and(|error| matches!(error.kind(), ErrorKind::Poisoned | ErrorKind::Replaced))
    }

    pub fn set_max_size(&self, bytes: Option<u64>) -> Result<()> {
        with_writer!(self, |writer| writer.set_max_size(bytes))
    }

    pub fn amend_manifest(&self, subject: &str, change: impl Fn(&mut Manifest)) -> Result<()> {
        with_writer!(self, |writer| writer.amend_manifest(subject, change))
    }

    pub fn close(&self) -> Result<()> {
        match self {
            // The manifest may lag, so a full disk does not stop a store from closing.
            Self::Exclusive(writer) => if_room(writer.close()?),
            Self::Shared(writer) => writer.close(),
        }
    }
}

pub fn not_exclusive() -> Error {
    Error::invalid("a shared writer cannot do this")
}
