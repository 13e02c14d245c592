//! What readers and writers have in common.

use std::cell::RefCell;
use std::path::Path;

use pyo3::exceptions::PyRuntimeError;
use pyo3::prelude::*;
use pyo3::types::PyTuple;

use crate::batch::{Batch, Hashes, Target, Work, with_keys};
use crate::errors::OrRaise;
use crate::key::{Scratch, in_place};
use crate::patience::{Progress, with_progress};
use crate::results::{self, Record};
use crate::slot::{Role, Slot, Store, either};

thread_local! {
    /// The handles whose `preload` is running on this thread, by address.
    static PRELOADING: RefCell<Vec<usize>> = const { RefCell::new(Vec::new()) };
}

/// An open store: the base class of `Reader` and `Writer`. Threads may share a handle.
#[pyclass(frozen, subclass, weakref, module = "everbloom")]
pub struct Handle(pub Slot);

impl Handle {
    /// Makes a call that takes one key. It keeps the GIL, since releasing that costs more than the call.
    #[inline(always)]
    pub fn with_key<T: Send>(
        &self,
        key: &Bound<'_, PyAny>,
        call: impl Fn(&Store, &[u8]) -> everbloom::Result<T> + Sync + Send + Copy,
    ) -> PyResult<T> {
        if let Some(bytes) = in_place(key)
            && let Some(outcome) = self.0.briefly(key.py(), move |store| call(store, bytes))
        {
            return outcome.or_raise(key.py());
        }
        self.with_key_slow_path(key, call)
    }

    #[inline(never)]
    fn with_key_slow_path<T: Send>(
        &self,
        key: &Bound<'_, PyAny>,
        call: impl Fn(&Store, &[u8]) -> everbloom::Result<T> + Sync + Send + Copy,
    ) -> PyResult<T> {
        let (py, mut scratch) = (key.py(), Scratch::default());
        let bytes = scratch.bytes(key, None)?;
        match self.0.briefly(py, |store| call(store, bytes)) {
            Some(outcome) => outcome.or_raise(py),
            None => self.0.detached(py, |store| call(store, bytes)),
        }
    }

    fn address(&self) -> usize {
        std::ptr::from_ref(self).addr()
    }
}

#[pymethods]
impl Handle {
    /// Whether the key is probably present. If not, it was certainly never added.
    #[pyo3(signature = (key, /))]
    fn contains(&self, key: &Bound<'_, PyAny>) -> PyResult<bool> {
        self.__contains__(key)
    }

    #[inline(always)]
    fn __contains__(&self, key: &Bound<'_, PyAny>) -> PyResult<bool> {
        self.with_key(key, |store, key| either!(store, contains(key)))
    }

    /// A mask that is true for each key that is probably present.
    #[pyo3(signature = (keys, /))]
    fn contains_batch<'py>(&self, keys: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyAny>> {
        let mut batch = Batch::with_answers(keys)?;
        batch.run(&self.0, Work::LookUp, |store, piece, present| {
            Ok(with_keys!(piece, |keys| either!(
                store,
                contains_batch(keys, present)
            ))?)
        })?;
        batch.mask()
    }

    /// A mask that is true for each key that is absent, and the first of its kind in the batch.
    ///
    /// It changes nothing. Do the work for those keys, make it durable, and then insert them: a crash
    /// may then repeat work, but never skips it.
    #[pyo3(signature = (keys, /))]
    fn preview<'py>(&self, keys: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyAny>> {
        let (py, mut batch) = (keys.py(), Batch::with_answers(keys)?);
        let (hashing, mut absent) = (self.0.hashing(py)?, Vec::new());
        batch.run(&self.0, Work::LookUp, |store, piece, answers| {
            with_keys!(piece, |keys| either!(store, contains_batch(keys, answers)))?;
            for (index, answer) in answers.iter_mut().enumerate() {
                *answer = !*answer;
                if *answer {
                    absent.push(piece.hash(index, hashing));
                }
            }
            Ok(())
        })?;
        // A key may repeat in another piece, so the absent ones are previewed together.
        let mut firsts = vec![false; absent.len()];
        let absent = Hashes(absent.into());
        self.0.detached(py, |store| {
            Ok(either!(store, preview(&absent, &mut firsts))?)
        })?;
        let candidates = batch.answers().iter_mut().filter(|answer| **answer);
        candidates
            .zip(firsts)
            .for_each(|(answer, is_first)| *answer = is_first);
        batch.mask()
    }

    /// The latest bookmark, or no bytes if there is none.
    fn bookmark(&self, py: Python<'_>) -> PyResult<Vec<u8>> {
        self.0.detached(py, |store| either!(store, bookmark()))
    }

    /// Describes the store as it is now.
    fn stats<'py>(&self, py: Python<'py>) -> Record<'py> {
        results::stats(py, &self.0.detached(py, |store| either!(store, stats()))?)
    }

    fn __len__(&self, py: Python<'_>) -> PyResult<usize> {
        Ok(self.0.detached(py, |store| either!(store, stats()))?.keys as usize)
    }

    // Otherwise `if seen:` would skip the deduplication for as long as the store is empty.
    fn __bool__(&self) -> bool {
        true
    }

    /// Reads and checks the whole store in sequence, so that no later lookup waits for the disk.
    ///
    /// `progress(done, total)` counts bytes.
    #[pyo3(signature = (*, progress=None))]
    fn preload(&self, py: Python<'_>, progress: Option<Progress<'_>>) -> PyResult<()> {
        let store = self.0.pin(py)?;
        PRELOADING.with_borrow_mut(|handles| handles.push(self.address()));
        let _done = scopeguard::guard((), |()| _ = PRELOADING.with_borrow_mut(Vec::pop));
        with_progress(py, progress.as_ref(), move |report| {
            either!(&*store, preload(report))
        })?
        .or_raise(py)
    }

    /// Closes the handle. Later calls raise `ClosedError`, but closing again does nothing.
    ///
    /// A writer waits for other threads' calls, syncs, and lets another writer in.
    fn close(&self, py: Python<'_>) -> PyResult<()> {
        let is_preloading = PRELOADING.with_borrow(|handles| handles.contains(&self.address()));
        if is_preloading && !matches!(self.0.role, Role::Reader) {
            return Err(PyRuntimeError::new_err(
                "a writer cannot be closed from within its own preload; raise an exception to stop that",
            ));
        }
        self.0.close(py)
    }

    /// Whether the handle has been closed.
    #[getter]
    fn closed(&self, py: Python<'_>) -> bool {
        self.0.is_closed(py)
    }

    /// The absolute path of the store.
    #[getter]
    fn path(&self) -> &Path {
        &self.0.path
    }

    fn __enter__(this: Bound<'_, Self>) -> PyResult<Bound<'_, Self>> {
        this.get().0.pin(this.py())?;
        Ok(this)
    }

    #[pyo3(signature = (*_exception))]
    fn __exit__(&self, _exception: &Bound<'_, PyTuple>) -> PyResult<()> {
        self.close(_exception.py())
    }

    fn __repr__(this: &Bound<'_, Self>) -> PyResult<String> {
        let (slot, class) = (&this.get().0, this.get_type().name()?);
        let state = if slot.is_closed(this.py()) {
            "closed "
        } else {
            ""
        };
        Ok(format!("<{state}everbloom.{class} of {:?}>", slot.path))
    }
}
