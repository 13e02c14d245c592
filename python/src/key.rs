//! From a Python object to a key's bytes.

use pyo3::buffer::PyUntypedBuffer;
use pyo3::prelude::*;
use pyo3::types::{PyBool, PyBytes, PyInt, PyMemoryView, PyString};

use crate::errors::{invalid, wrong_type};
use crate::interpreter::{call, lookup};

/// How messages refer to a key: by its position, if it is in a batch.
fn subject(position: Option<usize>) -> String {
    match position {
        Some(position) => format!("the key at position {position}"),
        None => "the key".into(),
    }
}

#[cold]
pub fn not_a_key(py: Python<'_>, position: Option<usize>, found: &str) -> PyErr {
    let subject = subject(position);
    wrong_type(
        py,
        format!("{subject} is {found}, but must be a str, bytes or an int"),
    )
}

#[cold]
pub fn not_unicode(py: Python<'_>, position: Option<usize>) -> PyErr {
    let subject = subject(position);
    invalid(
        py,
        format!("{subject} has a surrogate, which UTF-8 cannot encode; pass it as bytes"),
    )
}

/// The bytes of a plain `str` or `bytes`, where they lie. If it finds them, it has run no Python code.
#[inline(always)]
#[allow(unsafe_code)]
pub fn in_place<'a>(key: &'a Bound<'_, PyAny>) -> Option<&'a [u8]> {
    if !key.is_exact_instance_of::<PyString>() {
        return key.cast_exact::<PyBytes>().ok().map(|key| key.as_bytes());
    }
    let mut length = 0;
    // SAFETY: `key` is a `str`, which keeps its UTF-8 unchanged for as long as it lives.
    unsafe {
        let text = pyo3::ffi::PyUnicode_AsUTF8AndSize(key.as_ptr(), &mut length);
        if text.is_null() {
            pyo3::ffi::PyErr_Clear();
            return None;
        }
        Some(std::slice::from_raw_parts(text.cast(), length as usize))
    }
}

/// Room for the bytes of a key that has none of its own, or whose own could change.
#[derive(Default)]
pub struct Scratch {
    digits: itoa::Buffer,
    copy: Vec<u8>,
}

impl Scratch {
    /// The bytes of any key. This may run Python code.
    #[inline]
    pub fn bytes<'a>(
        &'a mut self,
        key: &'a Bound<'_, PyAny>,
        position: Option<usize>,
    ) -> PyResult<&'a [u8]> {
        if let Some(bytes) = in_place(key) {
            return Ok(bytes);
        }
        if key.is_exact_instance_of::<PyInt>()
            && let Ok(number) = key.extract::<i64>()
        {
            return Ok(self.digits.format(number).as_bytes());
        }
        self.copy = unusual(key, position)?;
        Ok(&self.copy)
    }
}

#[inline(never)]
fn unusual(key: &Bound<'_, PyAny>, position: Option<usize>) -> PyResult<Vec<u8>> {
    let py = key.py();
    if let Ok(text) = key.cast::<PyString>() {
        let text = text.to_str().map_err(|_| not_unicode(py, position))?;
        return Ok(text.into());
    }
    if let Some(bytes) = bytes_like(key)? {
        return Ok(bytes);
    }
    if !is_boolean(key) && key.get_type().hasattr(pyo3::intern!(py, "__index__"))? {
        match call(&lookup(py, "operator", "index")?, (key,)) {
            // This is a plain `int`, whatever a subclass would print.
            Ok(number) => return Ok(number.str()?.to_str()?.into()),
            Err(error) if !error.is_instance_of::<pyo3::exceptions::PyTypeError>(py) => {
                return Err(error);
            }
            Err(_) => {}
        }
    }
    let found = match key.is_none() {
        true => "None".into(),
        false => format!("of type {}", key.get_type().fully_qualified_name()?),
    };
    Err(not_a_key(py, position, &found))
}

/// NumPy's `bool` has an `__index__` before NumPy 2.3.
fn is_boolean(key: &Bound<'_, PyAny>) -> bool {
    let name = key.get_type().name();
    key.is_instance_of::<PyBool>() || name.is_ok_and(|name| name == "bool" || name == "bool_")
}

/// A view of an object, if it is a string of bytes.
///
/// Other buffers hold numbers, whose bytes depend on the machine. NumPy also offers dates as bytes,
/// and its arrays of bytes are batches of small numbers, so whatever has a `dtype` is left out.
pub fn byte_view<'py>(object: &Bound<'py, PyAny>) -> PyResult<Option<Bound<'py, PyMemoryView>>> {
    let has_dtype = object
        .get_type()
        .hasattr(pyo3::intern!(object.py(), "dtype"))?;
    if has_dtype && !object.is_instance_of::<PyBytes>() {
        return Ok(None);
    }
    let Ok(view) = PyMemoryView::from(object) else {
        return Ok(None);
    };
    let is_bytes = PyUntypedBuffer::get(&view).is_ok_and(|buffer| {
        let format = buffer.format().to_bytes();
        buffer.dimensions() == 1
            && buffer.item_size() == 1
            && matches!(format, [.., b'B' | b'b' | b'c'])
    });
    Ok(is_bytes.then_some(view))
}

/// A copy of a bytes-like object's bytes.
pub fn bytes_like(object: &Bound<'_, PyAny>) -> PyResult<Option<Vec<u8>>> {
    let Some(view) = byte_view(object)? else {
        return Ok(None);
    };
    let bytes = view.call_method0("tobytes")?;
    Ok(Some(bytes.cast::<PyBytes>()?.as_bytes().into()))
}
