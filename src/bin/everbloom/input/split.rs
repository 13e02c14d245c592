//! Cuts a stream into lines, has a parser make records of them, and sends those on in batches.

use std::io::{self, ErrorKind, Read};
use std::ops::Range;
use std::sync::Arc;

use anyhow::{Context, Error, Result, anyhow, ensure};
use crossbeam_channel::{Receiver, Sender};
use everbloom::Hashing;
use memchr::memchr_iter;

use super::batch::{Batch, Delivery, Origin, Records};

/// A few thousand ordinary lines, and little enough to stay in the processor's cache.
pub const READ_BYTES: usize = 256 << 10;
/// Without its line end.
const MAX_RECORD_BYTES: usize = 16 << 20;
pub const CR_ALONE: &str = r"its lines end with CR alone; convert them with tr '\r' '\n'";

/// The lines of a record so far.
pub struct Record<'a> {
    /// With the last line's end.
    pub bytes: &'a [u8],
    /// Without the last line's end. It is never empty.
    pub text: &'a [u8],
    /// Where it starts in the batch.
    pub start: usize,
}

impl Record<'_> {
    #[inline]
    pub fn span(&self) -> Range<usize> {
        self.start..self.start + self.bytes.len()
    }
}

/// Finds the keys in one format of input.
pub trait Parser {
    fn start_file(&mut self) {}

    /// Adds `record` to `records` and returns true. If a quote is still open it returns false, and
    /// is called again with one more line.
    fn parse(&mut self, record: Record, records: &mut Records) -> Result<bool>;

    /// Whether it can tell a CR in a record from one that ends a line.
    fn checks_carriage_returns(&self) -> bool {
        false
    }
}

/// One read, which is tried again after a signal.
pub fn read_some(stream: &mut impl Read, buffer: &mut [u8]) -> io::Result<usize> {
    loop {
        match stream.read(buffer) {
            Err(error) if error.kind() == ErrorKind::Interrupted => {}
            result => return result,
        }
    }
}

/// Where the record that is being read lies in its file.
struct Position {
    /// The number of its first line.
    line: u64,
    /// How many of its lines have ended inside quotes.
    open_lines: u64,
}

/// Fills spare batches with records and sends them on.
pub struct Splitter {
    pub terminator: u8,
    /// If given, the keys are hashed as they are split.
    pub hashing: Option<Hashing>,
    pub filled: Sender<Result<Delivery>>,
    pub spares: Receiver<Batch>,
}

impl Splitter {
    /// Sends every record of `stream`, or every record before the one that fails.
    pub fn split(
        &self,
        source: &Arc<str>,
        mut stream: Box<dyn Read + '_>,
        parser: &mut impl Parser,
    ) -> Result<()> {
        parser.start_file();
        let mut batch = self.spare();
        let mut position = Position {
            line: 1,
            open_lines: 0,
        };
        // The start of a record whose end has not come yet is at the front of the buffer.
        let mut unfinished = 0;
        loop {
            let space = batch.space(unfinished, READ_BYTES);
            let read = read_some(&mut stream, space)?;
            let at_end = read == 0;
            if at_end {
                // Gives the last line an end if it has none, and is an empty line otherwise.
                space[0] = self.terminator;
                // A list saved with CR line ends would otherwise pass for one long key.
                let is_only_line = position.line == 1 && !parser.checks_carriage_returns();
                ensure!(
                    !(is_only_line && self.has_inner_cr(&batch.buffer[..unfinished])),
                    CR_ALONE
                );
            }
            let fresh = unfinished..unfinished + read.max(1);
            batch.origin = Origin {
                source: source.clone(),
                first_line: position.line,
            };
            let rest = self.scan(&mut batch, fresh, &mut position, parser);
            let tail = rest.as_ref().map_or(0..0, Range::clone);
            unfinished = tail.len();
            if !batch.records.is_empty() {
                if let Some(hashing) = self.hashing {
                    batch.hash(hashing);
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
            let line = position.line;
            rest.with_context(|| match position.open_lines {
                0 => format!("line {line}"),
                more => format!("line {line} (its quotes go on to line {})", line + more),
            })?;
            if at_end {
                ensure!(
                    position.open_lines == 0,
                    "line {line}: a quote is never closed; if the file is not CSV, give --no-quotes"
                );
                return Ok(());
            }
        }
    }

    /// Adds the records that end in `fresh`, and returns where the unfinished one is.
    fn scan(
        &self,
        batch: &mut Batch,
        fresh: Range<usize>,
        position: &mut Position,
        parser: &mut impl Parser,
    ) -> Result<Range<usize>> {
        let Batch {
            buffer, records, ..
        } = batch;
        let mut start = 0;
        for at in memchr_iter(self.terminator, &buffer[fresh.clone()]) {
            let end = fresh.start + at + 1;
            let bytes = &buffer[start..end];
            let text = match &bytes[..bytes.len() - 1] {
                [text @ .., b'\r'] if self.terminator == b'\n' => text,
                text => text,
            };
            if text.len() > MAX_RECORD_BYTES {
                return Err(self.too_long(text, position));
            }
            if text.is_empty() || parser.parse(Record { bytes, text, start }, records)? {
                start = end;
                position.line += position.open_lines + 1;
                position.open_lines = 0;
            } else {
                position.open_lines += 1;
            }
        }
        // The last byte may yet turn out to be the CR of a CRLF.
        if fresh.end - start > MAX_RECORD_BYTES + 1 {
            return Err(self.too_long(&buffer[start..fresh.end], position));
        }
        Ok(start..fresh.end)
    }

    #[cold]
    fn too_long(&self, record: &[u8], position: &Position) -> Error {
        let cause = if position.open_lines > 0 {
            "a quote is probably never closed"
        } else if self.has_inner_cr(record) {
            CR_ALONE
        } else if record.starts_with(b"[") {
            "if it is a JSON array, make JSON Lines of it with jq -c '.[]'"
        } else {
            "if the keys end with NUL, give -z"
        };
        anyhow!("it is longer than 16 MiB; {cause}")
    }

    fn has_inner_cr(&self, line: &[u8]) -> bool {
        self.terminator == b'\n' && line.trim_ascii_end().contains(&b'\r')
    }

    fn spare(&self) -> Batch {
        let mut batch = self.spares.try_recv().unwrap_or_default();
        batch.clear();
        batch
    }
}
