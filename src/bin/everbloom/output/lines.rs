//! Prints lines of the input.

use std::fs::File;
use std::io::{self, IsTerminal, Write};
use std::os::unix::fs::FileTypeExt;

use anyhow::Result;
use everbloom::Keys;
use twox_hash::XxHash3_128;

use super::pump::Pump;
use super::regular::{Mark, RegularFile};
use super::standard;
use crate::input::Selection;

/// Where lines of the input are printed. Nothing stays buffered between calls.
pub struct Lines {
    sink: Sink,
    /// What errors call it.
    name: String,
    buffer: Vec<u8>,
    hasher: Option<XxHash3_128>,
}

enum Sink {
    Regular(RegularFile),
    /// A pipe, a socket or a terminal, whose consumer can stall.
    Stream(Pump),
    /// Such as /dev/null.
    Device(File),
}

impl Lines {
    /// Standard output.
    pub fn new() -> Result<Self> {
        let explain = |error| standard::explain(error, standard::NAME);
        let file = standard::open().map_err(explain)?;
        let kind = file.metadata().map_err(explain)?.file_type();
        let sink = if kind.is_file() {
            Sink::Regular(RegularFile::inherited(file))
        } else if kind.is_fifo() || kind.is_socket() || file.is_terminal() {
            Sink::Stream(Pump::start(file, standard::NAME.into())?)
        } else {
            Sink::Device(file)
        };
        Ok(Self {
            sink,
            name: standard::NAME.to_owned(),
            buffer: Vec::new(),
            hasher: None,
        })
    }

    /// A new regular file, of whose contents a [`digest`](Self::digest) is kept.
    pub(super) fn in_new_file(file: File, name: String) -> Self {
        Self {
            sink: Sink::Regular(RegularFile::temporary(file)),
            name,
            buffer: Vec::new(),
            hasher: Some(XxHash3_128::new()),
        }
    }

    pub fn is_regular_file(&self) -> bool {
        matches!(self.sink, Sink::Regular(_))
    }

    /// Prints a header row, which includes its line end, unless it would follow earlier contents
    /// of a file.
    pub fn write_header(&mut self, header: &[u8]) -> Result<()> {
        if let Sink::Regular(file) = &self.sink
            && self.explain(file.offset())? > 0
        {
            return Ok(());
        }
        self.write_all([header])
    }

    pub fn write(&mut self, lines: &Selection) -> Result<()> {
        self.write_counting(lines, &mut 0)
    }

    /// Adds to `delivered` the keyed lines that a consumer has certainly got, even after a failure. A
    /// regular file gets all of the lines or none.
    pub fn write_counting(&mut self, lines: &Selection, delivered: &mut usize) -> Result<()> {
        // A large batch is not copied whole, and a signal loses track of only one piece.
        let piece_bytes = if self.is_regular_file() {
            8 << 20
        } else {
            1 << 20
        };
        let mut pieces = lines.pieces(piece_bytes).peekable();
        let mut before = None;
        while let Some(piece) = pieces.next() {
            if before.is_none() && pieces.peek().is_some() {
                before = Some(self.mark()?);
            }
            if let Err(error) = self.write_all(piece.runs()) {
                // The failed write is what has to be reported.
                let _ = before.map(|mark| self.cut_back(mark));
                return Err(error);
            }
            if !self.is_regular_file() {
                *delivered += piece.len();
            }
        }
        Ok(())
    }

    fn write_all<'a>(&mut self, runs: impl IntoIterator<Item = &'a [u8]>) -> Result<()> {
        self.buffer.clear();
        for run in runs {
            self.buffer.extend_from_slice(run);
        }
        if let Some(hasher) = &mut self.hasher {
            hasher.write(&self.buffer);
        }
        let outcome = match &mut self.sink {
            _ if self.buffer.is_empty() => Ok(()),
            Sink::Regular(file) => file.write(&self.buffer),
            Sink::Stream(pump) => return pump.write(&mut self.buffer),
            Sink::Device(file) => file.write_all(&self.buffer),
        };
        self.explain(outcome)
    }

    /// Makes what was written durable, if the output is a file.
    pub fn sync(&mut self) -> Result<()> {
        let Sink::Regular(file) = &mut self.sink else {
            return Ok(());
        };
        let outcome = file.sync();
        self.explain(outcome)
    }

    /// The XXH3-128 of everything written, if this is a file that the command made itself.
    pub fn digest(&self) -> Option<u128> {
        self.hasher.as_ref().map(XxHash3_128::finish_128)
    }

    /// The present moment, for [`cut_back`](Self::cut_back).
    pub fn mark(&self) -> Result<Mark> {
        match &self.sink {
            Sink::Regular(file) => self.explain(file.mark()),
            _ => Ok(Mark::default()),
        }
    }

    /// Takes back what was written to a regular file since `mark`, and says whether there was any.
    pub fn cut_back(&mut self, mark: Mark) -> io::Result<bool> {
        match &mut self.sink {
            Sink::Regular(file) => file.cut_back(mark),
            _ => Ok(false),
        }
    }

    fn explain<T>(&self, outcome: io::Result<T>) -> Result<T> {
        outcome.map_err(|error| standard::explain(error, &self.name))
    }
}
