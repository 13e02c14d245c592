//! Parses batches on several threads, for a format that is slow to parse and has one record a line.

use std::mem;
use std::sync::{Arc, Mutex};
use std::thread;

use anyhow::{Context, Result};
use crossbeam_channel::{Receiver, Sender, bounded};
use everbloom::Hashing;
use memchr::memchr_iter;

use super::batch::{Batch, Delivery, Line, Records};
use super::split::{Parser, Record};

/// The command's other work takes about half as long as parsing JSON, so more would not help.
const THREADS: usize = 2;

/// Stands in for the true parser on the reading thread. It takes each line's text for its key.
pub struct Deferred;

impl Parser for Deferred {
    fn parse(&mut self, record: Record, records: &mut Records) -> Result<bool> {
        let text = record.start..record.start + record.text.len();
        records.lines.push(Line::new(record.span(), text));
        Ok(true)
    }
}

struct Inbox {
    batches: Receiver<Result<Delivery>>,
    /// It gets a message once the batch that was taken last has been passed on.
    last_is_sent: Receiver<()>,
}

/// Starts the threads, and gives the channel for [`Deferred`]'s batches. They come out of `parsed`
/// in the order that they went in.
pub fn start<P: Parser + Send + 'static>(
    parser: impl Fn() -> P,
    hashing: Option<Hashing>,
    parsed: &Sender<Result<Delivery>>,
) -> Result<Sender<Result<Delivery>>> {
    let (unparsed, batches) = bounded(THREADS);
    let (nothing_is_before, last_is_sent) = bounded(1);
    nothing_is_before.send(())?;
    let inbox = Arc::new(Mutex::new(Inbox {
        batches,
        last_is_sent,
    }));
    for _ in 0..THREADS {
        let (inbox, parsed, parser) = (inbox.clone(), parsed.clone(), parser());
        let started = thread::Builder::new().spawn(move || serve(&inbox, parser, hashing, &parsed));
        started.context("cannot start a thread to parse the input")?;
    }
    Ok(unparsed)
}

/// Runs until the input or the run is over.
fn serve(
    inbox: &Mutex<Inbox>,
    mut parser: impl Parser,
    hashing: Option<Hashing>,
    parsed: &Sender<Result<Delivery>>,
) -> Option<()> {
    let mut lines = Vec::new();
    loop {
        // A message says that this batch was passed on. If this thread panics, none comes, and the
        // other threads end too, so that no batch is skipped.
        let (is_sent, own) = bounded(1);
        let mut locked = inbox.lock().ok()?;
        let mut delivery = locked.batches.recv().ok()?;
        let last_is_sent = mem::replace(&mut locked.last_is_sent, own);
        drop(locked);

        let mut outcome = Ok(());
        if let Ok(Delivery::Batch(batch)) = &mut delivery {
            outcome = parse(batch, &mut parser, &mut lines);
            hashing.into_iter().for_each(|hashing| batch.hash(hashing));
        }
        last_is_sent.recv().ok()?;
        parsed.send(delivery).ok()?;
        if let Err(error) = outcome {
            return parsed.send(Err(error)).ok();
        }
        let _ = is_sent.send(());
    }
}

/// Replaces the batch's lines with their records, up to the first that fails.
fn parse(batch: &mut Batch, parser: &mut impl Parser, lines: &mut Vec<Line>) -> Result<()> {
    lines.clear();
    mem::swap(lines, &mut batch.records.lines);
    let Batch {
        buffer,
        records,
        origin,
        ..
    } = batch;
    for line in lines {
        let (span, text) = (line.span(), line.key(buffer));
        let record = Record {
            bytes: &buffer[span.clone()],
            text,
            start: span.start,
        };
        if let Err(error) = parser.parse(record, records) {
            let terminator = buffer[span.end - 1];
            let number =
                origin.first_line + memchr_iter(terminator, &buffer[..span.start]).count() as u64;
            return Err(error
                .context(format!("line {number}"))
                .context(format!("cannot read {}", origin.source)));
        }
    }
    Ok(())
}
