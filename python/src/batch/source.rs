//! Any kind of batch, as a series of chunks that can be used without the GIL.

use std::borrow::Cow;
use std::ops::Range;

use arrow_array::ArrayRef;
use everbloom::Prehashed;
use pyo3::prelude::*;
use pyo3::types::{PyCapsule, PyIterator, PyList, PyString};

use super::array::Array;
use super::arrow::{self, Column};
use super::objects::{read_iterator, read_list};
use super::piece::{PIECE_KEYS, Piece};
use crate::errors::wrong_type;
use crate::interpreter::{call, lookup};
use crate::key::byte_view;

/// How many keys are read and hashed each time that the GIL is held.
const HASHED_KEYS: usize = PIECE_KEYS;

pub enum Chunk {
    Hashes(Vec<Prehashed>),
    Arrow(ArrayRef),
}

impl Chunk {
    pub fn len(&self) -> usize {
        match self {
            Self::Hashes(hashes) => hashes.len(),
            Self::Arrow(array) => array.len(),
        }
    }

    /// `None` if the rows are malformed.
    pub fn piece(&self, rows: Range<usize>, seed: u64) -> Option<Piece<'_>> {
        match self {
            Self::Hashes(hashes) => Some(Piece::Hashes(Cow::Borrowed(&hashes[rows]))),
            Self::Arrow(array) => arrow::piece(array, rows, seed),
        }
    }
}

/// Keys that can be read only with the GIL.
enum Items<'py> {
    List(Bound<'py, PyList>),
    Array(Array),
    Iterator(Bound<'py, PyIterator>),
}

impl<'py> Items<'py> {
    fn new(keys: &Bound<'py, PyAny>) -> PyResult<Self> {
        if let Ok(list) = keys.cast_exact::<PyList>() {
            return Ok(Self::List(list.clone()));
        }
        if let Some(array) = Array::new(keys) {
            return Ok(Self::Array(array));
        }
        let iterator = call(&lookup(keys.py(), "builtins", "iter")?, (keys,))?;
        Ok(Self::Iterator(iterator.cast_into()?))
    }

    /// Gives `take` a chunk's keys from `first` on, or as many as there are.
    fn read(&self, py: Python<'_>, first: usize, take: impl FnMut(&[u8])) -> PyResult<()> {
        let end = first + HASHED_KEYS;
        match self {
            Self::List(list) => read_list(list, first..end, take),
            Self::Array(array) => array.read(py, first..end.min(array.len()), take),
            Self::Iterator(iterator) => read_iterator(iterator, first..end, take),
        }
    }
}

enum Reading<'py> {
    Items(Bound<'py, PyAny>, Items<'py>),
    Arrow(Column),
    Finished,
}

pub struct Source<'py> {
    py: Python<'py>,
    reading: Reading<'py>,
    /// The position of the next chunk's first key.
    position: usize,
    /// What ended the last chunk. It is raised once the keys before it are dealt with.
    failure: Option<PyErr>,
    /// Whether the keys are all in memory already, so that they can be read twice.
    is_collection: bool,
    /// Whether the caller has an array library, and so gets an array of answers.
    pub is_column: bool,
}

impl<'py> Source<'py> {
    pub fn new(keys: &Bound<'py, PyAny>) -> PyResult<Self> {
        let py = keys.py();
        let (keys, is_collection, is_column) = if keys.is_exact_instance_of::<PyList>() {
            (keys.clone(), true, false)
        } else if keys.is_instance_of::<PyString>() || byte_view(keys)?.is_some() {
            let found = keys.get_type().name()?;
            return Err(wrong_type(
                py,
                format!("a {found} is one key, not a batch; put it in a list"),
            ));
        } else {
            call(&lookup(py, "everbloom._batches", "prepare")?, (keys,))?.extract()?
        };
        let reading = if let Ok(stream) = keys.cast::<PyCapsule>() {
            Reading::Arrow(Column::from_stream(stream)?)
        } else if is_column && let Ok((schema, array)) = keys.extract() {
            Reading::Arrow(Column::from_array(&schema, &array)?)
        } else {
            let items = Items::new(&keys)?;
            Reading::Items(keys, items)
        };
        Ok(Self {
            py,
            reading,
            position: 0,
            failure: None,
            is_collection,
            is_column,
        })
    }

    /// Fails if any key is bad, where that can be known before the first is used.
    pub fn check(&mut self) -> PyResult<()> {
        match &mut self.reading {
            Reading::Arrow(column) if self.is_collection => column.check(self.py),
            Reading::Items(keys, _) if self.is_collection => {
                let (items, mut count) = (Items::new(keys)?, 0);
                loop {
                    let first = count;
                    items.read(self.py, first, |_| count += 1)?;
                    if count - first < HASHED_KEYS {
                        return Ok(());
                    }
                    self.py.check_signals()?;
                }
            }
            _ => Ok(()),
        }
    }

    /// The next keys, for a store with this seed.
    pub fn next(&mut self, seed: u64) -> PyResult<Option<Chunk>> {
        self.failure.take().map_or(Ok(()), Err)?;
        let chunk = match &mut self.reading {
            Reading::Finished => return Ok(None),
            Reading::Arrow(column) => {
                let Some((array, failure)) = column.next(self.py, self.position)? else {
                    return Ok(None);
                };
                self.failure = failure;
                Chunk::Arrow(array)
            }
            Reading::Items(_, items) => {
                let mut hashes = Vec::with_capacity(HASHED_KEYS);
                let hash = |key: &[u8]| hashes.push(Prehashed::new(key, seed));
                self.failure = items.read(self.py, self.position, hash).err();
                if hashes.len() < HASHED_KEYS {
                    self.reading = Reading::Finished;
                }
                Chunk::Hashes(hashes)
            }
        };
        self.position += chunk.len();
        Ok(Some(chunk))
    }
}
