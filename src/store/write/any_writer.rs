//! A store's writer of either kind.

use std::path::Path;
use std::sync::Arc;

use super::addition::Adder;
use super::counters::Counters;
use super::flusher::if_room;
use super::open::{Intent, LockedStore};
use super::shared::writer::SharedWriter;
use super::store_writer::StoreWriter;
use crate::format::manifest::Manifest;
use crate::{Error, Options, Result, Stats};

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
    pub fn open(path: &Path, options: &Options, intent: Intent) -> Result<Self> {
        Ok(match options.is_shared() {
            true => Self::Shared(SharedWriter::open(path, options, intent)?),
            false => {
                let store = LockedStore::acquire(path, options, intent)?;
                Self::Exclusive(StoreWriter::open(store, options.max_log_size)?)
            }
        })
    }

    /// For the calls that count on no one else adding keys.
    pub fn exclusive(&self) -> Result<&StoreWriter> {
        match self {
            Self::Exclusive(writer) => Ok(writer),
            Self::Shared(_) => Err(Error::invalid("a shared writer cannot do this")),
        }
    }

    pub fn path(&self) -> &Path {
        match self {
            Self::Exclusive(writer) => writer.direct.directory().path(),
            Self::Shared(writer) => writer.path(),
        }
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
