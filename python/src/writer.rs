//! The handle that adds keys.

use pyo3::prelude::*;
use pyo3::types::PyDict;

use crate::batch::{Batch, Target};
use crate::errors::invalid;
use crate::handle::Handle;
use crate::interpreter::{call, lookup};
use crate::options::{Bookmark, Settings, StorePath};
use crate::results::{self, Record};
use crate::slot::{Opener, Role, Slot, open_writer};

/// Opens a store for adding keys. If there is none, and `error_rate` is given, it creates one.
///
/// With `mode="open"` it never creates a store, and with `mode="create"` the store must be new.
///
/// Once an insert returns, every process finds the key, even if this one is killed. After `sync` or
/// `close`, the key also survives a power loss. A writer that is not closed is closed at exit.
#[pyclass(frozen, extends = Handle, module = "everbloom")]
pub struct Writer;

#[inline(always)]
fn handle<'a>(this: &'a Bound<'_, Writer>) -> &'a Handle {
    this.as_super().get()
}

/// Makes a call on the library's writer, without the GIL.
fn detached<T: Send>(
    this: &Bound<'_, Writer>,
    work: impl Fn(&everbloom::Writer) -> everbloom::Result<T> + Sync,
) -> PyResult<T> {
    handle(this)
        .0
        .detached(this.py(), |store| work(store.writer()))
}

impl Writer {
    fn of(py: Python<'_>, slot: Slot) -> PyResult<Bound<'_, Self>> {
        let writer = Bound::new(
            py,
            PyClassInitializer::from(Handle(slot)).add_subclass(Self),
        )?;
        call(&lookup(py, "everbloom._writers", "track")?, (&writer,))?;
        Ok(writer)
    }
}

#[pymethods]
impl Writer {
    #[new]
    #[pyo3(signature = (path, *, mode="open_or_create", **options))]
    fn new<'py>(
        py: Python<'py>,
        path: StorePath,
        mode: &str,
        options: Option<&Bound<'py, PyDict>>,
    ) -> PyResult<Bound<'py, Self>> {
        let open: Opener = match mode {
            "open_or_create" => |path, options| everbloom::Writer::open_or_create(path, options),
            "open" => |path, options| everbloom::Writer::open(path, options),
            "create" => |path, options| everbloom::Writer::create(path, options),
            _ => {
                let modes = r#""open_or_create", "open" or "create""#;
                return Err(invalid(py, format!("mode must be {modes}, not {mode:?}")));
            }
        };
        let settings = Settings::new(options)?;
        let writer = open_writer(py, &path.0, &settings, open)?;
        Self::of(
            py,
            Slot::new(path.0, Role::ExclusiveWriter(settings), Some(writer)),
        )
    }

    /// Adds the key unless it is probably present, and says whether it was new.
    ///
    /// Of racing inserts of one key, at most one says so.
    #[pyo3(signature = (key, /))]
    fn insert(this: &Bound<'_, Self>, key: &Bound<'_, PyAny>) -> PyResult<bool> {
        handle(this).with_key(key, |store, key| store.writer().insert(key))
    }

    /// `insert` without the answer, as a set has it.
    #[pyo3(signature = (key, /))]
    fn add(this: &Bound<'_, Self>, key: &Bound<'_, PyAny>) -> PyResult<()> {
        Self::insert(this, key).map(drop)
    }

    /// Adds the key without looking for it first. That is faster, but a repeat uses up capacity.
    #[pyo3(signature = (key, /))]
    fn append(this: &Bound<'_, Self>, key: &Bound<'_, PyAny>) -> PyResult<()> {
        handle(this).with_key(key, |store, key| store.writer().append(key))
    }

    /// Inserts each key, and gives a mask that is true for those that were new.
    ///
    /// A collection or a column with a bad key changes nothing. After any failure, the exception's
    /// `applied` says how many keys were inserted, and its `answers` is their mask.
    #[pyo3(signature = (keys, /))]
    fn insert_batch<'py>(
        this: &Bound<'py, Self>,
        keys: &Bound<'py, PyAny>,
    ) -> PyResult<Bound<'py, PyAny>> {
        let mut batch = Batch::with_answers(keys)?;
        // Otherwise a caller who mends the batch and tries again would hear that its start is old.
        batch.check()?;
        batch.change(&handle(this).0, |store, piece, new| {
            Ok(store.writer().insert_batch(piece, new)?)
        })?;
        batch.mask()
    }

    /// Inserts the keys of each batch, and gives no answers, as a set does.
    #[pyo3(signature = (*batches))]
    fn update(this: &Bound<'_, Self>, batches: Vec<Bound<'_, PyAny>>) -> PyResult<()> {
        batches.iter().try_for_each(|keys| {
            Batch::new(keys)?.change(&handle(this).0, |store, piece, new| {
                Ok(store.writer().insert_batch(piece, new)?)
            })
        })
    }

    /// Appends each key.
    #[pyo3(signature = (keys, /))]
    fn append_batch(this: &Bound<'_, Self>, keys: &Bound<'_, PyAny>) -> PyResult<()> {
        Batch::new(keys)?.change(&handle(this).0, |store, piece, _| {
            Ok(store.writer().append_batch(piece)?)
        })
    }

    /// Makes every key that was added before this call survive a power loss.
    ///
    /// It then stores the `bookmark`, if one is given: up to 4 KiB of yours, such as an offset.
    #[pyo3(signature = (bookmark=None))]
    fn sync(this: &Bound<'_, Self>, bookmark: Option<Bookmark>) -> PyResult<()> {
        detached(this, |writer| match &bookmark {
            Some(bookmark) => writer.sync_with_bookmark(&bookmark.0),
            None => writer.sync(),
        })
    }

    /// Changes the size cap, in bytes. `None` removes it.
    fn set_max_size(this: &Bound<'_, Self>, max_size: Option<u64>) -> PyResult<()> {
        detached(this, |writer| writer.set_max_size(max_size))
    }

    /// What this writer has done since it was opened.
    fn counters<'py>(this: &Bound<'py, Self>) -> Record<'py> {
        results::counters(this.py(), &detached(this, |writer| Ok(writer.counters()))?)
    }

    fn _sync_if_open(this: &Bound<'_, Self>) -> PyResult<()> {
        match handle(this).0.briefly(this.py(), |_| ()) {
            Some(()) => Self::sync(this, None),
            None => Ok(()),
        }
    }

    fn _after_fork(this: &Bound<'_, Self>) {
        handle(this).0.after_fork(this.py());
    }

    fn __reduce__(this: &Bound<'_, Self>) -> PyResult<()> {
        Err(handle(this).0.inherited(this.py()))
    }
}
