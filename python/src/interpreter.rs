//! Running Python code from Rust.
//!
//! Before 3.14, CPython ends a daemon thread with `pthread_exit` when it asks for the GIL during
//! shutdown. Unwinding through Rust that way aborts the process. PyO3 guards the places where it takes
//! the GIL itself, and these functions guard those where Python code may take it.

#![allow(unsafe_code)]

use std::hint::black_box;
use std::mem;

use pyo3::prelude::*;
use pyo3::types::{PyIterator, PyTuple};
use pyo3::{BoundObject, ffi};

type Object = *mut ffi::PyObject;

/// Parks the thread until the process ends, as Python 3.14 does.
struct ParkIfUnwound;

impl Drop for ParkIfUnwound {
    fn drop(&mut self) {
        loop {
            std::thread::park();
        }
    }
}

#[inline(always)]
fn park_if_unwound(call: impl FnOnce() -> Object) -> Object {
    let guard = ParkIfUnwound;
    let result = call();
    mem::forget(guard);
    result
}

/// `callable(*arguments)`.
pub fn call<'py>(
    callable: &Bound<'py, PyAny>,
    arguments: impl IntoPyObject<'py, Target = PyTuple, Error: Into<PyErr>>,
) -> PyResult<Bound<'py, PyAny>> {
    type Declared = unsafe extern "C" fn(Object, Object) -> Object;
    type Unwinding = unsafe extern "C-unwind" fn(Object, Object) -> Object;
    let py = callable.py();
    let arguments = arguments
        .into_pyobject(py)
        .map_err(Into::into)?
        .into_bound();
    // SAFETY: the two types differ only in allowing unwinding, and `black_box` keeps the compiler from
    // going back to the declared one. The GIL is held, and the result is a new reference or null.
    unsafe {
        let call = black_box(mem::transmute::<Declared, Unwinding>(
            ffi::PyObject_CallObject,
        ));
        let result = park_if_unwound(|| call(callable.as_ptr(), arguments.as_ptr()));
        Bound::from_owned_ptr_or_err(py, result)
    }
}

/// `next(iterator, None)`.
#[inline]
pub fn next<'py>(iterator: &Bound<'py, PyIterator>) -> PyResult<Option<Bound<'py, PyAny>>> {
    type Declared = unsafe extern "C" fn(Object) -> Object;
    type Unwinding = unsafe extern "C-unwind" fn(Object) -> Object;
    let py = iterator.py();
    // SAFETY: as in `call`.
    let item = unsafe {
        let next = black_box(mem::transmute::<Declared, Unwinding>(ffi::PyIter_Next));
        Bound::from_owned_ptr_or_opt(py, park_if_unwound(|| next(iterator.as_ptr())))
    };
    match item {
        Some(item) => Ok(Some(item)),
        None => PyErr::take(py).map_or(Ok(None), Err),
    }
}

/// An attribute of a module.
pub fn lookup<'py>(py: Python<'py>, module: &str, name: &str) -> PyResult<Bound<'py, PyAny>> {
    py.import(module)?.getattr(name)
}
