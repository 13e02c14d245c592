//! Raising the exceptions of `everbloom/errors.py`.

use std::fmt::Display;

use everbloom::ErrorKind;
use pyo3::exceptions::PyOSError;
use pyo3::prelude::*;
use pyo3::types::PyType;

use crate::interpreter::lookup;

const MODULE: &str = "everbloom.errors";

/// The exception of this class.
#[cold]
pub fn raise(py: Python<'_>, class: &str, message: impl Display) -> PyErr {
    with_errno(py, class, message.to_string(), None)
}

#[cold]
pub fn invalid(py: Python<'_>, message: impl Display) -> PyErr {
    raise(py, "InvalidArgumentError", message)
}

#[cold]
pub fn wrong_type(py: Python<'_>, message: impl Display) -> PyErr {
    raise(py, "WrongTypeError", message)
}

/// The exception that is named after the error's kind.
#[cold]
pub fn convert(py: Python<'_>, error: everbloom::Error) -> PyErr {
    let errno = error.os_error().or(match error.kind() {
        ErrorKind::NotFound => Some(libc::ENOENT),
        ErrorKind::AlreadyExists => Some(libc::EEXIST),
        ErrorKind::NoSpace => Some(libc::ENOSPC),
        ErrorKind::PermissionDenied => Some(libc::EACCES),
        _ => None,
    });
    let class = format!("{:?}Error", error.kind());
    with_errno(py, &class, error.to_string(), errno)
}

fn with_errno(py: Python<'_>, class: &str, message: String, errno: Option<i32>) -> PyErr {
    let exception = || -> PyResult<_> {
        let class = lookup(py, MODULE, class)?.cast_into::<PyType>()?;
        Ok(match errno {
            Some(errno) if class.is_subclass_of::<PyOSError>()? => class.call1((errno, message))?,
            _ => class.call1((message,))?,
        })
    };
    exception().map_or_else(|failure| failure, PyErr::from_value)
}

pub trait OrRaise<T> {
    fn or_raise(self, py: Python<'_>) -> PyResult<T>;
}

impl<T> OrRaise<T> for everbloom::Result<T> {
    #[inline(always)]
    fn or_raise(self, py: Python<'_>) -> PyResult<T> {
        self.map_err(|error| convert(py, error))
    }
}
