//! Prints lines of the input.

use std::fs::File;
use std::io::{self, IsTerminal, Write};
use std::os::unix::fs::FileTypeExt;

use anyhow::Result;

use super::pump::Pump;
use super::regular::RegularFile;
use super::standard;
use crate::input::Selection;

/// Standard output, for lines of the input. Nothing stays buffered between calls.
pub struct Lines {
    sink: Sink,
    buffer: Vec<u8>,
}

enum Sink {
    Regular(RegularFile),
    /// A pipe, a socket or a terminal, whose consumer can stall.
    Stream(Pump),
    /// Such as /dev/null.
    Device(File),
}

impl Lines {
    pub fn new() -> Result<Self> {
        let file = standard::open().map_err(explain)?;
        let kind = file.metadata().map_err(explain)?.file_type();
        let sink = if kind.is_file() {
            Sink::Regular(RegularFile::new(file))
        } else if kind.is_fifo() || kind.is_socket() || file.is_terminal() {
            Sink::Stream(Pump::start(file)?)
        } else {
            Sink::Device(file)
        };
        Ok(Self {
            sink,
            buffer: Vec::new(),
        })
    }

    /// Whether [`sync`](Self::sync) has anything to do.
    pub fn is_regular_file(&self) -> bool {
        matches!(self.sink, Sink::Regular(_))
    }

    /// Prints a header row, which includes its line end, unless it would follow earlier contents
    /// of a file.
    #[allow(dead_code)]
    pub fn write_header(&mut self, header: &[u8]) -> Result<()> {
        if let Sink::Regular(file) = &self.sink
            && file.offset().map_err(explain)? > 0
        {
            return Ok(());
        }
        self.write_all([header])
    }

    pub fn write(&mut self, lines: &Selection) -> Result<()> {
        self.write_all(lines.runs())
    }

    fn write_all<'a>(&mut self, runs: impl IntoIterator<Item = &'a [u8]>) -> Result<()> {
        self.buffer.clear();
        for run in runs {
            self.buffer.extend_from_slice(run);
        }
        match &mut self.sink {
            _ if self.buffer.is_empty() => Ok(()),
            Sink::Regular(file) => file.write(&self.buffer).map_err(explain),
            Sink::Stream(pump) => pump.write(&mut self.buffer),
            Sink::Device(file) => file.write_all(&self.buffer).map_err(explain),
        }
    }

    /// Makes what was written durable, if the output is a file.
    pub fn sync(&self) -> Result<()> {
        match &self.sink {
            Sink::Regular(file) => file.sync().map_err(explain),
            _ => Ok(()),
        }
    }
}

fn explain(error: io::Error) -> anyhow::Error {
    standard::explain(error, standard::NAME)
}
