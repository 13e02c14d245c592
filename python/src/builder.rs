//! Making a store that is sized for exactly its input.

use std::path::PathBuf;
use std::sync::{Mutex, MutexGuard, PoisonError};

use pyo3::prelude::*;
use pyo3::sync::MutexExt;
use pyo3::types::PyDict;

use crate::batch::{Batch, Target, Work, with_keys};
use crate::errors::{OrRaise, raise};
use crate::key::Scratch;
use crate::options::{Bookmark, Settings, Span, StorePath, ship};
use crate::patience::{Progress, wait_for_lock, with_progress};
use crate::results::{self, Record};

/// Collects keys, and then makes a store that is sized for the distinct ones.
///
/// The options must give an `error_rate`. A `capacity` leaves room for that many keys in all.
/// The store appears whole or not at all, at `finish` or when a `with` block ends without an
/// exception. With `replace`, it swaps out a store at the destination.
/// Having no keys is an error, unless `allow_empty` is set.
#[pyclass(frozen, module = "everbloom")]
pub struct Builder {
    /// `None` once it is finished or abandoned.
    builder: Mutex<Option<everbloom::Builder>>,
    destination: PathBuf,
    process: u32,
}

impl Builder {
    fn lock(&self, py: Python<'_>) -> PyResult<MutexGuard<'_, Option<everbloom::Builder>>> {
        if let Ok(guard) = self.builder.try_lock() {
            return Ok(guard);
        }
        // In a forked child, the thread that has the lock is gone.
        if std::process::id() != self.process {
            let message = format!(
                "the builder of {:?} belongs to the parent process",
                self.destination
            );
            return Err(raise(py, "ForkedError", message));
        }
        Ok(self
            .builder
            .lock_py_attached(py)
            .unwrap_or_else(PoisonError::into_inner))
    }

    fn spent(&self, py: Python<'_>) -> PyErr {
        let message = format!(
            "the builder of {:?} is finished or abandoned",
            self.destination
        );
        raise(py, "ClosedError", message)
    }
}

#[pymethods]
impl Builder {
    #[new]
    #[pyo3(signature = (destination, *, replace=false, allow_empty=false, wait=None, single_host=false, **options))]
    fn new(
        py: Python<'_>,
        destination: StorePath,
        replace: bool,
        allow_empty: bool,
        wait: Option<Span>,
        single_host: bool,
        options: Option<&Bound<'_, PyDict>>,
    ) -> PyResult<Self> {
        let (options, ship) = (Settings::new(options)?.options, ship(replace, single_host));
        let mut builder = wait_for_lock(py, wait.unwrap_or_default().0, || {
            Ok(py.detach(|| everbloom::Builder::new(&destination.0, &options, &ship)))
        })?;
        if allow_empty {
            builder.allow_empty();
        }
        Ok(Self {
            builder: Mutex::new(Some(builder)),
            destination: destination.0,
            process: std::process::id(),
        })
    }

    /// Adds a key. Repeats take no room in the store.
    #[pyo3(signature = (key, /))]
    fn add(&self, key: &Bound<'_, PyAny>) -> PyResult<()> {
        let (py, mut scratch) = (key.py(), Scratch::default());
        let bytes = scratch.bytes(key, None)?;
        let outcome = self.lock(py)?.as_mut().map(|builder| builder.add(bytes));
        outcome.ok_or_else(|| self.spent(py))?.or_raise(py)
    }

    /// Adds the keys of each batch.
    #[pyo3(signature = (*batches))]
    fn update(&self, batches: Vec<Bound<'_, PyAny>>) -> PyResult<()> {
        batches.iter().try_for_each(|keys| {
            Batch::new(keys)?.change(self, Work::Append, |builder, piece, _| {
                Ok(with_keys!(piece, |keys| builder.add_batch(keys))?)
            })
        })
    }

    /// Makes the store, and describes it. The builder is spent even if the build fails.
    ///
    /// `progress(done, total)` counts keys.
    #[pyo3(signature = (*, bookmark=None, progress=None))]
    fn finish<'py>(
        &self,
        py: Python<'py>,
        bookmark: Option<Bookmark>,
        progress: Option<Progress<'_>>,
    ) -> Record<'py> {
        if let Some(bookmark) = bookmark {
            self.detached(py, |builder| builder.set_bookmark(&bookmark.0))?;
        }
        let builder = self.lock(py)?.take();
        let builder = builder.ok_or_else(|| self.spent(py))?;
        let outcome = with_progress(py, progress.as_ref(), |report| builder.finish(report))?;
        results::stats(py, &outcome.or_raise(py)?)
    }

    /// Gives up, and leaves nothing behind. It does nothing to a builder that is spent.
    fn abandon(&self, py: Python<'_>) -> PyResult<()> {
        let builder = self.lock(py)?.take();
        py.detach(|| drop(builder));
        Ok(())
    }

    fn __enter__(this: Bound<'_, Self>) -> Bound<'_, Self> {
        this
    }

    #[pyo3(signature = (kind, _exception, _traceback, /))]
    fn __exit__(
        &self,
        kind: &Bound<'_, PyAny>,
        _exception: &Bound<'_, PyAny>,
        _traceback: &Bound<'_, PyAny>,
    ) -> PyResult<()> {
        let py = kind.py();
        let is_spent = self.lock(py)?.is_none();
        match is_spent || !kind.is_none() {
            true => self.abandon(py),
            false => self.finish(py, None, None).map(drop),
        }
    }
}

impl Target for Builder {
    type Inner<'a> = &'a mut everbloom::Builder;

    fn hashing(&self, py: Python<'_>) -> PyResult<everbloom::Hashing> {
        self.detached(py, |builder| Ok(builder.hashing()))
    }

    fn footprint(_: &Self::Inner<'_>, _: Work) -> Option<everbloom::Footprint> {
        None
    }

    fn detached<T: Send>(
        &self,
        py: Python<'_>,
        work: impl FnOnce(Self::Inner<'_>) -> everbloom::Result<T> + Send,
    ) -> PyResult<T> {
        let outcome = self
            .lock(py)?
            .as_mut()
            .map(|builder| py.detach(|| work(builder)));
        outcome.ok_or_else(|| self.spent(py))?.or_raise(py)
    }
}
