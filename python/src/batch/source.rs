//! Any kind of batch, as a series of chunks that can be used without the GIL.

use std::ops::Range;

use arrow_array::ArrayRef;
use everbloom::{Hashing, Prehashed};
use pyo3::prelude::*;
use pyo3::types::{PyCapsule, PyList, PyString};

use super::array::Array;
use super::arrow::{self, Column};
use super::objects::Objects;
use super::piece::{Flaw, Hashes, PIECE_KEYS, Piece};
use crate::errors::wrong_type;
use crate::interpreter::{call, lookup};
use crate::key::byte_view;

pub enum Chunk {
    Hashes(Vec<Prehashed>),
    Array(Array),
    Arrow(ArrayRef),
}

impl Chunk {
    pub fn len(&self) -> usize {
        match self {
            Self::Hashes(hashes) => hashes.len(),
            Self::Array(array) => array.len(),
            Self::Arrow(array) => array.len(),
        }
    }

    pub fn piece(&self, rows: Range<usize>, hashing: Hashing) -> Result<Piece<'_>, Flaw> {
        match self {
            Self::Hashes(hashes) => Ok(Piece::Hashes(Hashes(hashes[rows].into()))),
            Self::Array(array) => array.piece(rows, hashing),
            Self::Arrow(array) => Ok(arrow::piece(array, rows, hashing)),
        }
    }
}

enum Reading<'py> {
    Objects(Objects<'py>),
    Array(Array),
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
        } else if let Some(array) = is_column.then(|| Array::new(&keys)).flatten() {
            Reading::Array(array)
        } else {
            Reading::Objects(Objects::new(keys)?)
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
            Reading::Array(array) => array.check(self.py),
            Reading::Objects(objects) if self.is_collection => objects.check(),
            _ => Ok(()),
        }
    }

    /// The next keys, for a store with this hashing.
    pub fn next(&mut self, hashing: Hashing) -> PyResult<Option<Chunk>> {
        self.failure.take().map_or(Ok(()), Err)?;
        // Each source is put back if it may have more.
        let chunk = match std::mem::replace(&mut self.reading, Reading::Finished) {
            Reading::Finished => return Ok(None),
            Reading::Array(array) => Chunk::Array(array),
            Reading::Arrow(mut column) => {
                let Some((array, failure)) = column.next(self.py, self.position)? else {
                    return Ok(None);
                };
                (self.reading, self.failure) = (Reading::Arrow(column), failure);
                Chunk::Arrow(array)
            }
            Reading::Objects(objects) => {
                let mut hashes = Vec::with_capacity(PIECE_KEYS);
                let hash = |key: &[u8]| hashes.push(Prehashed::with(key, hashing));
                self.failure = objects.read(self.position, hash).err();
                if hashes.len() == PIECE_KEYS {
                    self.reading = Reading::Objects(objects);
                }
                Chunk::Hashes(hashes)
            }
        };
        self.position += chunk.len();
        Ok(Some(chunk))
    }
}
