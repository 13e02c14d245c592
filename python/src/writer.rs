//! The handle that adds keys.

use pyo3::prelude::*;
use pyo3::types::{PyDict, PyTuple};

use crate::batch::{Batch, Target, Work, with_keys};
use crate::errors::invalid;
use crate::handle::Handle;
use crate::interpreter::{call, lookup};
use crate::key::Scratch;
use crate::options::{Bookmark, Moment, Settings, StorePath};
use crate::results::{self, Record};
use crate::slot::{Opener, Role, Slot, Store, open_writer};

/// Opens a store for adding keys. If there is none, and `error_rate` is given, it creates one.
///
/// With `mode="open"` it never creates a store, and with `mode="create"` the store must be new. The
/// options are `error_rate`, `capacity`, `growth`, `tightening`, `no_growth`, `max_size`, `seed`,
/// `ignore_case`, `shared`, `wait`, `turn_wait`, `max_log_size` and `single_host`. A store that forgets
/// has `window` or `window_keys`, and may have `generations`, `refresh` and `event_time`.
///
/// With `shared=True`, other processes may write at the same time. Such a writer can be pickled, and
/// opens again by itself in a forked child.
///
/// Once an insert returns, every process finds the key, even if this one is killed. After `sync` or
/// `close`, the key also survives a power loss. A writer that is not closed is closed at exit.
#[pyclass(frozen, extends = Handle, module = "everbloom")]
pub struct Writer {
    /// The options that open it again in another process.
    keywords: Py<PyDict>,
}

#[inline(always)]
fn handle<'a>(this: &'a Bound<'_, Writer>) -> &'a Handle {
    this.as_super().get()
}

#[inline(always)]
fn add_key<T: Send>(
    this: &Bound<'_, Writer>,
    key: &Bound<'_, PyAny>,
    call: impl Fn(&Store, &[u8]) -> everbloom::Result<T> + Sync + Send + Copy,
) -> PyResult<T> {
    match handle(this).0.role {
        Role::SharedWriter(_) => add_key_in_turn(this, key, call),
        _ => handle(this).with_key(key, call),
    }
}

/// A shared writer may wait for another process, and other threads should not wait with it.
#[inline(never)]
fn add_key_in_turn<T: Send>(
    this: &Bound<'_, Writer>,
    key: &Bound<'_, PyAny>,
    call: impl Fn(&Store, &[u8]) -> everbloom::Result<T> + Sync,
) -> PyResult<T> {
    let mut scratch = Scratch::default();
    let bytes = scratch.bytes(key, None)?;
    handle(this)
        .0
        .detached(this.py(), |store| call(store, bytes))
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
    fn of(
        path: StorePath,
        keywords: Bound<'_, PyDict>,
        store: Option<Store>,
    ) -> PyResult<Bound<'_, Self>> {
        let (py, settings) = (keywords.py(), Settings::new(Some(&keywords))?);
        let role = match settings.is_shared {
            true => Role::SharedWriter(settings.into()),
            false => Role::ExclusiveWriter,
        };
        let handle = PyClassInitializer::from(Handle(Slot::new(path.0, role, store)));
        let keywords = keywords.unbind();
        let writer = Bound::new(py, handle.add_subclass(Self { keywords }))?;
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
        let keywords = options.map_or_else(|| Ok(PyDict::new(py)), |options| options.copy())?;
        // The cap replaces the stored one, which may have been changed by the time of another opening.
        keywords.set_item("max_size", py.None())?;
        Self::of(path, keywords, Some(writer))
    }

    /// Adds the key unless it is probably present, and says whether it was new.
    ///
    /// Of racing inserts of one key, at most one says so.
    #[pyo3(signature = (key, /))]
    fn insert(this: &Bound<'_, Self>, key: &Bound<'_, PyAny>) -> PyResult<bool> {
        add_key(this, key, |store, key| store.writer().insert(key))
    }

    /// `insert` without the answer, as a set has it.
    #[pyo3(signature = (key, /))]
    fn add(this: &Bound<'_, Self>, key: &Bound<'_, PyAny>) -> PyResult<()> {
        Self::insert(this, key).map(drop)
    }

    /// Adds the key without looking for it first. That is faster, but a repeat uses up capacity.
    #[pyo3(signature = (key, /))]
    fn append(this: &Bound<'_, Self>, key: &Bound<'_, PyAny>) -> PyResult<()> {
        add_key(this, key, |store, key| store.writer().append(key))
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
        batch.change(&handle(this).0, Work::Insert, |store, piece, new| {
            Ok(with_keys!(piece, |keys| store
                .writer()
                .insert_batch(keys, new))?)
        })?;
        batch.mask()
    }

    /// Inserts the keys of each batch, and gives no answers, as a set does.
    #[pyo3(signature = (*batches))]
    fn update(this: &Bound<'_, Self>, batches: Vec<Bound<'_, PyAny>>) -> PyResult<()> {
        batches.iter().try_for_each(|keys| {
            Batch::new(keys)?.change(&handle(this).0, Work::Insert, |store, piece, new| {
                Ok(with_keys!(piece, |keys| store
                    .writer()
                    .insert_batch(keys, new))?)
            })
        })
    }

    /// Appends each key.
    #[pyo3(signature = (keys, /))]
    fn append_batch(this: &Bound<'_, Self>, keys: &Bound<'_, PyAny>) -> PyResult<()> {
        Batch::new(keys)?.change(&handle(this).0, Work::Append, |store, piece, _| {
            Ok(with_keys!(piece, |keys| store.writer().append_batch(keys))?)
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

    /// Moves the time of a window with `event_time` forward, and forgets the keys that are then due.
    ///
    /// The time is a `datetime` with a time zone, a `date` in UTC, or Unix seconds. An earlier one
    /// changes nothing. One that is over a year and over ten windows ahead must be `confirmed`.
    #[pyo3(signature = (time, *, confirmed=false))]
    fn advance_time(this: &Bound<'_, Self>, time: Moment, confirmed: bool) -> PyResult<()> {
        detached(this, |writer| match confirmed {
            true => writer.advance_time_confirmed(time.0),
            false => writer.advance_time(time.0),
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

    #[staticmethod]
    fn _unpickle(path: StorePath, keywords: Bound<'_, PyDict>) -> PyResult<Bound<'_, Self>> {
        Self::of(path, keywords, None)
    }

    fn __reduce__<'py>(this: &Bound<'py, Self>) -> PyResult<Bound<'py, PyTuple>> {
        let (py, slot) = (this.py(), &handle(this).0);
        slot.require_not_closed(py)?;
        if let Role::ExclusiveWriter = slot.role {
            return Err(slot.inherited(py));
        }
        let arguments = (slot.path.as_os_str(), &this.get().keywords);
        (this.get_type().getattr("_unpickle")?, arguments).into_pyobject(py)
    }
}
