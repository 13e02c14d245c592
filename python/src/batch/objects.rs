//! Keys that are Python objects, in a list or from an iterator.

use std::ops::Range;

use pyo3::prelude::*;
use pyo3::types::{PyIterator, PyList};

use super::piece::PIECE_KEYS;
use crate::interpreter::{call, lookup, next};
use crate::key::{Scratch, in_place};

pub struct Objects<'py> {
    keys: Bound<'py, PyAny>,
    /// A list has none, since it is faster to read by position.
    iterator: Option<Bound<'py, PyIterator>>,
}

impl<'py> Objects<'py> {
    pub fn new(keys: Bound<'py, PyAny>) -> PyResult<Self> {
        let iterator = match keys.is_exact_instance_of::<PyList>() {
            true => None,
            false => Some(call(&lookup(keys.py(), "builtins", "iter")?, (&keys,))?.cast_into()?),
        };
        Ok(Self { keys, iterator })
    }

    /// Gives `take` the next piece's keys, or as many as there are. The first has this position.
    pub fn read(&self, first: usize, take: impl FnMut(&[u8])) -> PyResult<()> {
        let positions = first..first + PIECE_KEYS;
        match &self.iterator {
            Some(iterator) => read_iterator(iterator, positions, take),
            None => read_list(self.keys.cast()?, positions, take),
        }
    }

    /// Reads a collection once more, and fails if any of its items is not a key.
    pub fn check(&self) -> PyResult<()> {
        let (again, mut count) = (Self::new(self.keys.clone())?, 0);
        loop {
            let first = count;
            again.read(first, |_| count += 1)?;
            if count - first < PIECE_KEYS {
                return Ok(());
            }
            self.keys.py().check_signals()?;
        }
    }
}

/// Gives `take` the keys at these positions, or as many of them as the list has.
#[allow(unsafe_code)]
fn read_list(
    list: &Bound<'_, PyList>,
    positions: Range<usize>,
    mut take: impl FnMut(&[u8]),
) -> PyResult<()> {
    let mut scratch = Scratch::default();
    for position in positions {
        // SAFETY: this checks the position, so the list may change between keys. The list's reference
        // to the item lasts until Python code runs, and the item is not used after any may have.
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
            None => take(scratch.bytes(&list.get_item(position)?, Some(position))?),
        }
    }
    Ok(())
}

/// Gives `take` the iterator's next keys, which have these positions.
fn read_iterator(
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
