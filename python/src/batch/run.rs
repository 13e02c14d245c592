//! Taking a batch through a call of the library.

use std::time::Instant;

use everbloom::{BatchError, Footprint, Hashing};
use pyo3::prelude::*;

use super::layouts::within_buffers;
use super::mask::mask;
use super::piece::{Flaw, PIECE_KEYS, Piece};
use super::source::{Chunk, Source};
use crate::patience::SIGNAL_INTERVAL;

/// What a call does with its keys.
#[derive(Clone, Copy, PartialEq)]
pub enum Work {
    LookUp,
    Insert,
    Append,
}

/// What takes batches: a handle's store, or a builder.
pub trait Target {
    type Inner<'a>;

    fn hashing(&self, py: Python<'_>) -> PyResult<Hashing>;

    /// What the call's batches go through, if they go through a store.
    fn footprint(inner: &Self::Inner<'_>, work: Work) -> Option<Footprint>;

    /// Runs `work` without the GIL.
    fn detached<T: Send>(
        &self,
        py: Python<'_>,
        work: impl FnOnce(Self::Inner<'_>) -> everbloom::Result<T> + Send,
    ) -> PyResult<T>;
}

/// Why a piece was not finished: how many of its keys were, and the error.
pub struct Stop(usize, everbloom::Error);

impl From<BatchError> for Stop {
    fn from(failure: BatchError) -> Self {
        Self(failure.applied, failure.error)
    }
}

impl From<everbloom::Error> for Stop {
    fn from(error: everbloom::Error) -> Self {
        Self(0, error)
    }
}

/// How far a batch has come.
#[derive(Default)]
struct Tally {
    applied: usize,
    /// If the caller wants them. After a failure, only the first `applied` are right.
    answers: Option<Vec<bool>>,
}

pub struct Batch<'py> {
    py: Python<'py>,
    source: Source<'py>,
    tally: Tally,
}

impl<'py> Batch<'py> {
    pub fn new(keys: &Bound<'py, PyAny>) -> PyResult<Self> {
        Ok(Self {
            py: keys.py(),
            source: Source::new(keys)?,
            tally: Tally::default(),
        })
    }

    pub fn with_answers(keys: &Bound<'py, PyAny>) -> PyResult<Self> {
        let mut batch = Self::new(keys)?;
        batch.tally.answers = Some(Vec::new());
        Ok(batch)
    }

    /// Fails if any key is bad, where that can be known before the first is used.
    pub fn check(&mut self) -> PyResult<()> {
        // The first mask imports NumPy. Ctrl-C during that must not come after the keys are added.
        mask(self.py, Vec::new(), self.source.is_column)?;
        self.source.check().map_err(|error| self.explain(error))
    }

    /// Gives `apply` each piece, with room for its answers.
    pub fn run<T: Target>(
        &mut self,
        target: &T,
        work: Work,
        mut apply: impl FnMut(&mut T::Inner<'_>, &Piece<'_>, &mut [bool]) -> Result<(), Stop> + Send,
    ) -> PyResult<()> {
        let (py, tally) = (self.py, &mut self.tally);
        let hashing = target.hashing(py)?;
        while let Some(chunk) = self.source.next(hashing)? {
            let first = tally.applied;
            // This only saves growing it later.
            let _ = (tally.answers.as_mut()).map(|answers| answers.try_reserve(chunk.len()));
            while tally.applied - first < chunk.len() {
                let flaw = target.detached(py, |mut inner| {
                    let left = chunk.len() - (tally.applied - first);
                    let size = chunk.piece_keys(left, || T::footprint(&inner, work));
                    let mut apply = |piece: &Piece<'_>, answers: &mut _| {
                        // The library may add the start of a large piece before it reads the end.
                        if work != Work::LookUp && size > PIECE_KEYS {
                            piece.read_each_key();
                        }
                        apply(&mut inner, piece, answers)
                    };
                    within_buffers(|| tally.advance(&chunk, first, size, hashing, &mut apply))
                        .unwrap_or(Ok(Some(Flaw::OutsideBuffers)))
                })?;
                flaw.map_or(Ok(()), |flaw| Err(flaw.raise(py, tally.applied)))?;
                py.check_signals()?;
            }
        }
        Ok(())
    }

    pub fn answers(&mut self) -> &mut [bool] {
        self.tally.answers.as_deref_mut().unwrap_or_default()
    }

    /// Hands over the answers so far.
    pub fn mask(&mut self) -> PyResult<Bound<'py, PyAny>> {
        let mut answers = self.tally.answers.take().unwrap_or_default();
        answers.truncate(self.tally.applied);
        mask(self.py, answers, self.source.is_column)
    }

    /// Notes on the exception how far the batch had come, or the answers for those keys would be lost.
    pub fn explain(&mut self, error: PyErr) -> PyErr {
        let exception = error.value(self.py);
        // An iterator's own exception may refuse attributes, and must be raised all the same.
        let _ = exception.setattr("applied", self.tally.applied);
        if self.tally.answers.is_some() {
            let _ = self
                .mask()
                .and_then(|mask| exception.setattr("answers", mask));
        }
        error
    }

    /// `run`, for a call that changes the store.
    pub fn change<T: Target>(
        &mut self,
        target: &T,
        work: Work,
        apply: impl FnMut(&mut T::Inner<'_>, &Piece<'_>, &mut [bool]) -> Result<(), Stop> + Send,
    ) -> PyResult<()> {
        self.run(target, work, apply)
            .map_err(|error| self.explain(error))
    }
}

type Apply<'a> = &'a mut dyn FnMut(&Piece<'_>, &mut [bool]) -> Result<(), Stop>;

impl Tally {
    /// Goes on with a chunk that starts at position `first`, until it is time to look for signals.
    /// It also stops at a flaw.
    fn advance(
        &mut self,
        chunk: &Chunk,
        first: usize,
        piece_keys: usize,
        hashing: Hashing,
        apply: Apply<'_>,
    ) -> everbloom::Result<Option<Flaw>> {
        let (mut start, mut unwanted) = (None, Vec::new());
        loop {
            let row = self.applied - first;
            let count = piece_keys.min(chunk.len() - row);
            let piece = match chunk.piece(row..row + count, hashing) {
                Ok(piece) => piece,
                Err(flaw) => return Ok(Some(flaw)),
            };
            unwanted.clear();
            let answers = self.answers.as_mut().unwrap_or(&mut unwanted);
            let before = answers.len();
            // Otherwise a mask that is too large for memory would abort the process.
            if answers.try_reserve(count).is_err() {
                return Ok(Some(Flaw::OutOfMemory));
            }
            answers.resize(before + count, false);
            if let Err(Stop(applied, error)) = apply(&piece, &mut answers[before..]) {
                self.applied += applied;
                return Err(error);
            }
            self.applied += count;
            if row + count == chunk.len()
                || count > PIECE_KEYS
                || start.get_or_insert_with(Instant::now).elapsed() > SIGNAL_INTERVAL
            {
                return Ok(None);
            }
        }
    }
}
