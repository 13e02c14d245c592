//! Keys that are Python objects, in a list or from an iterator.

use std::ops::Range;

use pyo3::prelude::*;
use pyo3::types::{PyIterator, PyList};

use crate::interpreter::next;
use crate::key::{Scratch, in_place};

/// Gives `take` the keys at these positions, or as many of them as the list has.
#[allow(unsafe_code)]
pub fn read_list(
    list: &Bound<'_, PyList>,
    positions: Range<usize>,
    mut take: impl FnMut(&[u8]),
) -> PyResult<()> {
    let mut scratch = Scratch::default();
    for position in positions {
        // SAFETY: this checks the position, so the list may change between keys. The list's reference
        // to the item lasts until Python code runs, and we take our own before any does.
        let item = unsafe {
            let item = pyo3::ffi::PyList_GetItem(list.as_ptr(), position as isize);
            Borrowed::from_ptr_or_opt(list.py(), item)
        };
        let Some(item) = item else {
            drop(PyErr::take(list.py()));
            break;
        };
        match in_place(&item) {
            Some(key) => take(key),
            None => take(scratch.bytes(&item.to_owned(), Some(position))?),
        }
    }
    Ok(())
}

/// Gives `take` the iterator's next keys, which have these positions.
pub fn read_iterator(
    iterator: &Bound<'_, PyIterator>,
    positions: Range<usize>,
    mut take: impl FnMut(&[u8]),
) -> PyResult<()> {
    let mut scratch = Scratch::default();
    for position in positions {
        let Some(item) = next(iterator)? else { break };
        take(scratch.bytes(&item, Some(position))?);
    }
    Ok(())
}
