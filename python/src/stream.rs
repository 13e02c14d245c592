//! A Python file object as a stream for the library, which uses it without the GIL.

use std::io::{self, Read, Write};

use pyo3::prelude::*;
use pyo3::types::PyBytes;

use crate::errors::{invalid, wrong_type};
use crate::interpreter::{call, lookup};
use crate::key::bytes_like;

/// One method of a binary file: `read` or `write`.
pub struct Stream {
    method: Py<PyAny>,
    /// What the method raised.
    raised: Option<PyErr>,
}

impl Stream {
    /// `None` if `file` has no such method, as a path has not.
    pub fn of(file: &Bound<'_, PyAny>, method: &str) -> PyResult<Option<Self>> {
        // The path objects of some libraries have these methods too.
        if file.hasattr("__fspath__")? {
            return Ok(None);
        }
        Ok(file.getattr_opt(method)?.map(|method| Self {
            method: method.unbind(),
            raised: None,
        }))
    }

    /// The file's own exception says more than the library's error that it led to.
    pub fn unless_raised<T>(self, outcome: PyResult<T>) -> PyResult<T> {
        self.raised.map_or(outcome, Err)
    }

    fn with_method<T>(
        &mut self,
        work: impl FnOnce(&Bound<'_, PyAny>) -> PyResult<T>,
    ) -> io::Result<T> {
        match Python::try_attach(|py| work(self.method.bind(py))) {
            Some(Ok(result)) => return Ok(result),
            Some(Err(exception)) => self.raised = Some(exception),
            None => {}
        }
        Err(io::ErrorKind::Other.into())
    }
}

impl Read for Stream {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.with_method(|read| {
            let (py, given) = (read.py(), call(read, (buffer.len(),))?);
            let mut take = |bytes: &[u8]| match buffer.get_mut(..bytes.len()) {
                Some(start) => {
                    start.copy_from_slice(bytes);
                    Ok(bytes.len())
                }
                None => Err(invalid(py, "the file gave more bytes than were asked for")),
            };
            if let Ok(bytes) = given.cast::<PyBytes>() {
                return take(bytes.as_bytes());
            }
            let not_bytes =
                || wrong_type(py, "the file must be a blocking one, opened with \"rb\"");
            take(&bytes_like(&given)?.ok_or_else(not_bytes)?)
        })
    }
}

impl Write for Stream {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.with_method(|write| {
            let py = write.py();
            let taken: Option<usize> = call(write, (PyBytes::new(py, bytes),))?.extract()?;
            let is_raw = || {
                let file = write.getattr_opt("__self__")?;
                let raw = lookup(py, "io", "RawIOBase")?;
                file.map_or(Ok(false), |file| file.is_instance(&raw))
            };
            match taken {
                Some(count) => Ok(count.min(bytes.len())),
                // A raw file means by this that it took nothing. Others mean that they took all.
                None if is_raw()? => Err(wrong_type(py, "the file must be a blocking one")),
                None => Ok(bytes.len()),
            }
        })
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
