//! Reads keys from files or standard input, a batch at a time.
//!
//! A thread reads and splits while the caller works on the last batch. It hands over whatever
//! each read brings, so that no whole line waits for more input.

mod batch;
mod digest;
mod source;
mod split;

use std::io::{self, IsTerminal};
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::time::{Duration, Instant};
use std::{mem, thread};

use anyhow::{Context, Result};
use clap::Args;
use crossbeam_channel::{Receiver, Sender, bounded, select_biased, unbounded};
use everbloom::{Keys, Stats, Writer};

use batch::Delivery;
pub use batch::{Batch, Selection};
use digest::Digest;
use source::Source;
use split::{Format, Splitter};

use crate::progress::{Progress, Unit};
use crate::signals;

/// How many reads the thread may be ahead by.
const READ_AHEAD: usize = 3;

/// Where the keys come from.
#[derive(Args)]
pub struct Arguments {
    /// Files with a key on each line; .gz and .zst are unpacked; none or `-` is standard input
    #[arg(value_name = "FILE")]
    files: Vec<PathBuf>,

    /// Take the key from this column, counting from 1
    #[arg(short, long, value_name = "N", help_heading = "Input")]
    field: Option<NonZeroUsize>,

    /// The byte between columns [default: tab]
    #[arg(short, long, value_name = "CHAR", help_heading = "Input")]
    #[arg(requires = "field", value_parser = delimiter)]
    delimiter: Option<u8>,

    /// Split on NUL instead of newline, and take every other byte as it is
    #[arg(short, long, help_heading = "Input")]
    zero_terminated: bool,
}

fn delimiter(text: &str) -> Result<u8, &'static str> {
    match text.as_bytes() {
        br"\t" => Ok(b'\t'),
        &[byte] => Ok(byte),
        _ => Err(r"expected one ASCII character, or \t"),
    }
}

/// Whether the caller prints lines of the input as it goes.
#[derive(Clone, Copy, PartialEq)]
pub enum Echo {
    Lines,
    Nothing,
}

impl Arguments {
    /// Finds every file, so that a mistyped name stops the run before it changes anything.
    pub fn find(&self, echo: Echo) -> Result<Sources> {
        let standard_input = [PathBuf::from("-")];
        let paths = match &self.files[..] {
            [] => &standard_input,
            files => files,
        };
        let sources = paths.iter().map(|path| Source::find(path, echo));
        Ok(Sources {
            sources: sources.collect::<Result<_>>()?,
            format: Format {
                terminator: if self.zero_terminated { 0 } else { b'\n' },
                field: self.field,
                delimiter: self.delimiter.unwrap_or(b'\t'),
                seed: None,
            },
            echo,
            wants_digest: false,
        })
    }
}

/// Input that was found but not yet touched.
pub struct Sources {
    sources: Vec<Source>,
    format: Format,
    echo: Echo,
    wants_digest: bool,
}

impl Sources {
    /// Whether all input is in regular files, as a redirected standard input may be.
    #[allow(dead_code)]
    pub fn are_regular_files(&self) -> bool {
        self.sources.iter().all(|source| source.length().is_some())
    }

    /// Applies the key options that the store has noted, or notes those of this run.
    pub fn for_writer(self, writer: &Writer) -> Result<Self> {
        Ok(self.for_reader(&writer.stats()?))
    }

    /// Applies the key options that the store has noted, for a run that does not change it.
    pub fn for_reader(self, stats: &Stats) -> Self {
        self.hashed_with(stats.parameters.seed)
    }

    /// Has [`Input::finish`] give a digest of the input.
    #[allow(dead_code)]
    pub fn with_digest(mut self) -> Self {
        self.wants_digest = true;
        self
    }

    /// Has the reading thread hash the keys too, for a store with this seed.
    pub fn hashed_with(mut self, seed: u64) -> Self {
        self.format.seed = Some(seed);
        self
    }

    /// Starts reading.
    pub fn read(self) -> Result<Input> {
        let total = self.sources.iter().map(Source::length).sum();
        let mut progress = Progress::new("reading", Unit::Bytes, total);
        // A bar would be drawn over what is being typed or printed.
        if self.sources.iter().any(Source::is_terminal)
            || self.echo == Echo::Lines && io::stdout().is_terminal()
        {
            progress.never_reveal();
        }
        let meter = progress.meter();
        let (filled, batches) = bounded(READ_AHEAD);
        let (used, spares) = unbounded();
        // Never joined, because it may be blocked in a read for ever.
        let reading = thread::Builder::new().spawn(move || {
            let Format {
                terminator,
                field,
                delimiter,
                ..
            } = self.format;
            let options = format!("{terminator} {field:?} {delimiter}");
            let mut digest = self.wants_digest.then(|| Digest::new(&options));
            let splitter = Splitter::new(self.format, &filled, &spares);
            let outcome = self.sources.iter().try_for_each(|source| {
                let text = source.open(&meter, self.format.is_text());
                text.map_err(Into::into)
                    .and_then(|text| match &mut digest {
                        Some(digest) => splitter.split(digest.of_file(text)),
                        None => splitter.split(text),
                    })
                    .with_context(|| format!("cannot read {source}"))
            });
            // Nobody is listening if the run has failed meanwhile.
            let _ = filled.send(outcome.map(|()| Delivery::End(digest.map(Digest::finish))));
        });
        reading.context("cannot start a thread to read the input")?;
        Ok(Input {
            batches,
            used,
            current: Batch::default(),
            ending: None,
            totals: Totals::default(),
            progress,
        })
    }
}

/// What a run has read.
#[derive(Default)]
pub struct Totals {
    /// Without headers and empty lines.
    pub records: u64,
    /// Tells this input and its options from any other. It is there only after
    /// [`Sources::with_digest`], and only if the input was read to its end.
    pub digest: Option<u128>,
}

/// How much input to gather into one batch. It is closed once any limit is reached.
pub struct Round {
    pub keys: usize,
    pub bytes: usize,
    pub wait: Duration,
}

impl Round {
    /// What is at hand, up to the size at which the library is fastest.
    pub const PROMPT: Self = Self {
        keys: 2048,
        bytes: split::READ_BYTES / 2,
        wait: Duration::ZERO,
    };
}

/// Input that is being read.
pub struct Input {
    batches: Receiver<Result<Delivery>>,
    used: Sender<Batch>,
    current: Batch,
    /// The end or an error, met while there were still lines before it to hand over.
    ending: Option<Result<Delivery>>,
    totals: Totals,
    progress: Progress,
}

impl Input {
    /// Waits for the next lines. Fails after a signal, and must not be called after the end.
    pub fn next(&mut self, round: &Round) -> Result<Option<&Batch>> {
        let first = self.ending.take().or_else(|| self.receive(None));
        signals::check()?;
        let first = match first.context("the reading thread has failed")?? {
            Delivery::Batch(batch) => batch,
            Delivery::End(digest) => {
                self.totals.digest = digest;
                return Ok(None);
            }
        };
        if round.wait.is_zero() {
            let last = mem::replace(&mut self.current, first);
            self.recycle(last);
        } else {
            // A long round keeps its one large buffer out of the thread's pool.
            self.current.clear();
            self.absorb(first);
        }
        let deadline = Instant::now() + round.wait;
        while self.current.len() < round.keys && self.current.byte_count() < round.bytes {
            match self.receive(Some(deadline)) {
                Some(Ok(Delivery::Batch(batch))) => self.absorb(batch),
                ending => {
                    self.ending = ending;
                    break;
                }
            }
        }
        self.totals.records += (self.current.len() + self.current.keyless.len()) as u64;
        self.progress.reveal_when_due();
        Ok(Some(&self.current))
    }

    /// Clears the progress bar.
    pub fn finish(self) -> Totals {
        self.totals
    }

    /// Gives up at the deadline or on a signal.
    fn receive(&self, deadline: Option<Instant>) -> Option<Result<Delivery>> {
        match deadline {
            Some(deadline) => self.batches.recv_deadline(deadline).ok(),
            None => select_biased! {
                recv(self.batches) -> delivery => delivery.ok(),
                recv(signals::alarm()) -> _ => None,
            },
        }
    }

    fn absorb(&mut self, batch: Batch) {
        self.current.append(&batch);
        self.recycle(batch);
    }

    fn recycle(&self, batch: Batch) {
        // The thread is gone once it has read everything.
        let _ = self.used.send(batch);
    }
}
