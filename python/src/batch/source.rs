//! Any kind of batch, as a series of chunks that can be used without the GIL.

use std::ops::Range;

use arrow_array::ArrayRef;
use everbloom::{Footprint, Hashing, Prehashed, spare_memory};
use pyo3::prelude::*;
use pyo3::types::{PyCapsule, PyList, PyString};

use super::array::Array;
use super::arrow::{self, Column};
use super::objects::Objects;
use super::piece::{Flaw, Hashes, PIECE_KEYS, Piece};
use crate::errors::wrong_type;
use crate::interpreter::{call, lookup};
use crate::key::byte_view;

/// With its index in a dictionary, and its answer.
const HASHED_KEY_BYTES: u64 = size_of::<(Prehashed, usize)>() as u64 + 1;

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

    /// How many of the `left` keys to give the library at once. It takes a large piece through a large
    /// store in address order.
    pub fn piece_keys(&self, left: usize, look: impl FnOnce() -> Option<Footprint>) -> usize {
        /// The library partitions no fewer.
        const LEAST: usize = 4 * PIECE_KEYS;
        /// Ctrl-C has to wait for a piece, and in memory this many take a tenth of a second.
        const MOST_IN_MEMORY: usize = 1 << 22;
        let is_read_in_place = matches!(self, Self::Arrow(array) if arrow::is_read_in_place(array));
        let best = (left >= LEAST).then(look).flatten().and_then(|footprint| {
            match (footprint.is_on_disk, is_read_in_place) {
                (true, true) => footprint.batch_keys(spare_memory(), 1),
                (true, false) => footprint.batch_keys(spare_memory(), HASHED_KEY_BYTES),
                (false, true) if footprint.nanoseconds_saved >= 0 => {
                    Some(footprint.batch_keys(spare_memory(), 1)?.min(MOST_IN_MEMORY))
                }
                // Fresh memory for so many hashes would cost more than their order saves.
                (false, _) => None,
            }
        });
        best.map_or(PIECE_KEYS, |best| left.div_ceil(left.div_ceil(best)))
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
