//! Cuts a stream into lines, and finds each line's key.

use std::io::{ErrorKind, Read};
use std::num::NonZeroUsize;
use std::ops::Range;

use anyhow::{Context, Result, anyhow, ensure};
use crossbeam_channel::{Receiver, Sender};
use memchr::{memchr, memchr_iter};

use super::batch::{Batch, Delivery, Line};

/// A few thousand ordinary lines, and little enough to stay in the processor's cache.
pub const READ_BYTES: usize = 256 << 10;
/// Without its line end.
const MAX_LINE_BYTES: usize = 16 << 20;

/// How lines end, and which part of one is its key.
#[derive(Clone, Copy)]
pub struct Format {
    pub terminator: u8,
    pub field: Option<NonZeroUsize>,
    pub delimiter: u8,
    /// If given, the keys are hashed as they are split.
    pub seed: Option<u64>,
}

impl Format {
    /// Whether carriage returns and byte order marks have a meaning.
    pub fn is_text(self) -> bool {
        self.terminator == b'\n'
    }

    /// Adds the line at `line`, which includes its terminator, unless it is empty.
    #[inline]
    fn push(self, buffer: &[u8], line: Range<usize>, lines: &mut Vec<Line>) -> Result<()> {
        let mut key = line.start..line.end - 1;
        if self.is_text() && buffer[key.clone()].ends_with(b"\r") {
            key.end -= 1;
        }
        if key.is_empty() {
            return Ok(());
        }
        check_length(key.len())?;
        if let Some(field) = self.field {
            let column = self.column(&buffer[key], field)?;
            key = line.start + column.start..line.start + column.end;
        }
        lines.push(Line::new(line, key));
        Ok(())
    }

    /// A list saved with CR line ends would otherwise pass for one long key.
    fn check_only_line(self, line: &[u8]) -> Result<()> {
        ensure!(
            !(self.is_text() && line.trim_ascii_end().contains(&b'\r')),
            r"its lines end with CR alone; convert them with tr '\r' '\n'"
        );
        Ok(())
    }

    fn column(self, line: &[u8], field: NonZeroUsize) -> Result<Range<usize>> {
        let end_from = |start| memchr(self.delimiter, &line[start..]).map(|at| start + at);
        let mut start = 0;
        for found in 1..field.get() {
            let end = end_from(start).ok_or_else(|| {
                anyhow!(
                    "it has no field {field}, only {found} when split at {:?}; \
                     check --field and --delimiter",
                    char::from(self.delimiter)
                )
            })?;
            start = end + 1;
        }
        Ok(start..end_from(start).unwrap_or(line.len()))
    }
}

#[inline]
fn check_length(length: usize) -> Result<()> {
    ensure!(
        length <= MAX_LINE_BYTES,
        "it is longer than 16 MiB; if the keys end with NUL, give -z"
    );
    Ok(())
}

/// Fills spare batches with lines and sends them on.
pub struct Splitter<'a> {
    format: Format,
    filled: &'a Sender<Result<Delivery>>,
    spares: &'a Receiver<Batch>,
}

impl<'a> Splitter<'a> {
    pub fn new(
        format: Format,
        filled: &'a Sender<Result<Delivery>>,
        spares: &'a Receiver<Batch>,
    ) -> Self {
        Self {
            format,
            filled,
            spares,
        }
    }

    /// Sends every line of `stream`, or every line before the one that fails.
    pub fn split(&self, mut stream: impl Read) -> Result<()> {
        let mut batch = self.spare();
        let mut number = 1;
        // The start of a line whose end has not come yet is at the front of the buffer.
        let mut unfinished = 0;
        loop {
            let space = batch.space(unfinished, READ_BYTES);
            let (read, at_end) = match stream.read(space) {
                Ok(0) => {
                    // Gives the last line an end if it has none, and is an empty line otherwise.
                    space[0] = self.format.terminator;
                    (1, true)
                }
                Ok(read) => (read, false),
                Err(error) if error.kind() == ErrorKind::Interrupted => continue,
                Err(error) => return Err(error.into()),
            };
            if at_end && number == 1 {
                self.format.check_only_line(&batch.buffer[..unfinished])?;
            }
            let fresh = unfinished..unfinished + read;
            let rest = self.scan(&mut batch, fresh, &mut number);
            let rest = rest.with_context(|| format!("line {number}"));
            let tail = rest.as_ref().map_or(0..0, Range::clone);
            unfinished = tail.len();
            if !batch.lines.is_empty() {
                if let Some(seed) = self.format.seed {
                    batch.hash(seed);
                }
                let mut next = self.spare();
                next.space(0, unfinished)
                    .copy_from_slice(&batch.buffer[tail]);
                let sent = self.filled.send(Ok(Delivery::Batch(batch)));
                sent.ok().context("the run is over")?;
                batch = next;
            } else if tail.start > 0 {
                batch.buffer.copy_within(tail, 0);
            }
            rest?;
            if at_end {
                return Ok(());
            }
        }
    }

    /// Adds the lines that end in `fresh`, and returns where the unfinished one is.
    fn scan(
        &self,
        batch: &mut Batch,
        fresh: Range<usize>,
        number: &mut u64,
    ) -> Result<Range<usize>> {
        let Batch { buffer, lines, .. } = batch;
        let mut start = 0;
        for at in memchr_iter(self.format.terminator, &buffer[fresh.clone()]) {
            let end = fresh.start + at + 1;
            self.format.push(buffer, start..end, lines)?;
            start = end;
            *number += 1;
        }
        // The last byte may yet turn out to be the CR of a CRLF.
        check_length((fresh.end - start).saturating_sub(1))?;
        Ok(start..fresh.end)
    }

    fn spare(&self) -> Batch {
        let mut batch = self.spares.try_recv().unwrap_or_default();
        batch.clear();
        batch
    }
}
