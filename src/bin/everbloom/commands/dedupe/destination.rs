//! The store of a run that records nothing until its output is complete.

use std::path::Path;

use anyhow::{Result, ensure};
use everbloom::{BatchError, Reader, Stats, Writer};

use crate::arguments::EventTime;
use crate::input::Batch;

/// Moving a window's time deletes keys, so `--at` waits for the end of the input too.
pub struct Destination<'a> {
    pub writer: &'a Writer,
    pub path: &'a Path,
    time: &'a EventTime,
    /// Until then, this answers as the writer will.
    ahead: Option<Reader>,
}

impl<'a> Destination<'a> {
    /// Fails if the store would refuse the time.
    pub fn new(writer: &'a Writer, path: &'a Path, time: &'a EventTime) -> Result<Self> {
        let ahead = time.is_given().then(|| Reader::open(path)).transpose()?;
        if let Some(reader) = &ahead {
            ensure!(
                reader.stats()?.id == writer.stats()?.id,
                "{path:?} was replaced by another store; run the command again"
            );
            time.assume(reader)?;
        }
        Ok(Self {
            writer,
            path,
            time,
            ahead,
        })
    }

    pub fn stats(&self) -> everbloom::Result<Stats> {
        (self.ahead.as_ref()).map_or_else(|| self.writer.stats(), Reader::stats)
    }

    pub fn contains_batch(&self, batch: &Batch, known: &mut [bool]) -> Result<(), BatchError> {
        match &self.ahead {
            Some(reader) => reader.contains_batch(batch, known),
            None => self.writer.contains_batch(batch, known),
        }
    }

    pub fn advance_time(&mut self) -> everbloom::Result<()> {
        // Its maps would keep the room of the generations that expire.
        self.ahead = None;
        self.time.advance(self.writer)
    }
}
