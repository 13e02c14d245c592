//! The keys that go to the library in one call.

use std::borrow::Cow;

use everbloom::{Hashing, Keys, Prehashed};
use pyo3::exceptions::PyMemoryError;
use pyo3::prelude::*;

use super::layouts::{Packed, Views};
use crate::errors::invalid;
use crate::key::not_unicode;

/// As many keys as the library takes through a store at a time.
pub const PIECE_KEYS: usize = 16_384;

pub enum Piece<'a> {
    Hashes(Hashes<'a>),
    Packed(Packed<'a, i32>),
    LargePacked(Packed<'a, i64>),
    Views(Views<'a>),
}

/// Evaluates `$body` with the piece's own type of keys, so that each gets its own hashing loop.
macro_rules! with_keys {
    ($piece:expr, |$keys:ident| $body:expr) => {
        match $piece {
            $crate::batch::Piece::Hashes($keys) => $body,
            $crate::batch::Piece::Packed($keys) => $body,
            $crate::batch::Piece::LargePacked($keys) => $body,
            $crate::batch::Piece::Views($keys) => $body,
        }
    };
}
pub(crate) use with_keys;

impl Piece<'_> {
    pub fn of_hashes(hashes: Vec<Prehashed>) -> Self {
        Self::Hashes(Hashes(hashes.into()))
    }

    /// Unwinds if any key lies outside its buffer.
    pub fn read_each_key(&self) {
        if !matches!(self, Self::Hashes(_)) {
            with_keys!(self, |keys| (0..keys.len())
                .for_each(|index| _ = keys.key(index)));
        }
    }

    #[inline]
    pub fn hash(&self, index: usize, hashing: Hashing) -> Prehashed {
        with_keys!(self, |keys| match keys.prehashed(index) {
            Some(hash) => *hash,
            None => Prehashed::with(keys.key(index), hashing),
        })
    }
}

/// Keys that were hashed as they were read, since their bytes would not have lasted or were scattered.
pub struct Hashes<'a>(pub Cow<'a, [Prehashed]>);

impl Keys for Hashes<'_> {
    fn len(&self) -> usize {
        self.0.len()
    }

    fn key(&self, _: usize) -> &[u8] {
        unreachable!("the keys were hashed for this store")
    }

    #[inline(always)]
    fn prehashed(&self, index: usize) -> Option<&Prehashed> {
        Some(&self.0[index])
    }
}

/// Why some rows cannot be used.
pub enum Flaw {
    OutOfMemory,
    OutsideBuffers,
    Surrogate { row: usize },
}

impl Flaw {
    /// The error, for a piece that starts at `position`.
    pub fn raise(self, py: Python<'_>, position: usize) -> PyErr {
        match self {
            Self::OutOfMemory => PyMemoryError::new_err(()),
            Self::Surrogate { row } => not_unicode(py, Some(row)),
            Self::OutsideBuffers => {
                let message = format!(
                    "the Arrow column points outside its buffers, at or after position {position}"
                );
                invalid(py, message)
            }
        }
    }
}
