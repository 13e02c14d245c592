//! A batch's answers, as Python gets them.

use std::ffi::c_int;
use std::sync::atomic::AtomicU8;

use pyo3::ffi;
use pyo3::prelude::*;
use pyo3::types::PyList;

use crate::interpreter::{call, lookup};

/// A NumPy array for a column if NumPy is installed, and otherwise a list. Those are the only two
/// masks that every library can filter by.
pub fn mask(py: Python<'_>, answers: Vec<bool>, is_column: bool) -> PyResult<Bound<'_, PyAny>> {
    if !is_column {
        return Ok(PyList::new(py, answers)?.into_any());
    }
    let bytes = Answers(
        answers
            .into_iter()
            .map(u8::from)
            .map(AtomicU8::new)
            .collect(),
    );
    call(&lookup(py, "everbloom._batches", "mask")?, (bytes,))
}

/// Lends the answers to NumPy without a copy.
#[pyclass(frozen, module = "everbloom")]
struct Answers(Vec<AtomicU8>);

#[allow(unsafe_code)]
#[pymethods]
impl Answers {
    unsafe fn __getbuffer__(
        this: Bound<'_, Self>,
        view: *mut ffi::Py_buffer,
        flags: c_int,
    ) -> PyResult<()> {
        let bytes = &this.get().0;
        let (start, length) = (bytes.as_ptr().cast_mut().cast(), bytes.len() as isize);
        // SAFETY: Python gives a view to fill, which then keeps `this` and so the bytes alive. They may
        // be written through it, since they are atomic and Rust never reads them again.
        match unsafe { ffi::PyBuffer_FillInfo(view, this.as_ptr(), start, length, 0, flags) } {
            0 => Ok(()),
            _ => Err(PyErr::fetch(this.py())),
        }
    }
}
