//! Reads keys from files or standard input, a batch at a time.
//!
//! A thread reads and splits while the caller works on the last batch. It hands over whatever
//! each read brings, so that no whole line waits for more input.

mod archive;
mod batch;
mod digest;
mod forgotten;
mod formats;
mod key;
mod note;
mod options;
mod pacing;
mod parallel;
mod source;
mod split;
#[cfg(test)]
mod tests;
mod unpack;

use std::fs::File;
use std::io::{self, IsTerminal, Read};
use std::path::PathBuf;
use std::time::{Duration, Instant};
use std::{mem, thread};

use anyhow::{Context, Result};
use clap::Args;
use crossbeam_channel::{Receiver, Sender, bounded, select_biased, unbounded};
use everbloom::{Builder, Footprint, Hashing, Keys, Stats, Writer};

pub use archive::Archive;
use batch::Delivery;
pub use batch::{Batch, Selection};
use digest::Digest;
use forgotten::Guarded;
use formats::{JsonLines, Plain, Table};
use key::{KeyMaker, Missing};
pub use note::{Quoting, SharedNote, printable};
use options::{KeyOptions, Parts};
pub use pacing::Pacing;
use parallel::Deferred;
pub use source::Echo;
use source::Source;
use split::{Parser, Splitter};

use crate::progress::{Progress, Unit};
use crate::{signals, warning};

/// How many reads the thread may be ahead by.
const READ_AHEAD: usize = 3;

/// Where the keys come from.
#[derive(Args)]
pub struct Arguments {
    /// Files to read, which may be gzip, zstd, xz or bzip2; none or `-` is standard input
    #[arg(value_name = "FILE")]
    files: Vec<PathBuf>,

    #[command(flatten)]
    options: KeyOptions,

    /// What to do with a record whose key is empty, null or missing
    #[arg(
        long,
        value_name = "ACTION",
        default_value = "stop",
        help_heading = "Input"
    )]
    missing: Missing,

    /// Split on NUL instead of newline, and give CR and byte order marks no meaning
    #[arg(short, long, help_heading = "Input")]
    zero_terminated: bool,
}

impl Arguments {
    /// Finds every file, so that a mistyped name stops the run before it changes anything.
    pub fn find(&self, echo: Echo) -> Result<Sources> {
        self.options.validate()?;
        let standard_input = [PathBuf::from("-")];
        let paths = match &self.files[..] {
            [] => &standard_input,
            files => files,
        };
        let sources = paths.iter().map(|path| Source::find(path, echo));
        Ok(Sources {
            sources: sources.collect::<Result<_>>()?,
            keys: KeyMaker {
                options: self.options.clone(),
                missing: self.missing,
            },
            terminator: if self.zero_terminated { 0 } else { b'\n' },
            refuses_quoted_keys: false,
            noted: Vec::new(),
            hashing: None,
            echo,
            wants_digest: false,
        })
    }
}

/// Input that was found but not yet touched.
pub struct Sources {
    sources: Vec<Source>,
    keys: KeyMaker,
    terminator: u8,
    refuses_quoted_keys: bool,
    /// The key options of the run's stores, if each takes only a part of a record.
    noted: Vec<KeyOptions>,
    hashing: Option<Hashing>,
    echo: Echo,
    wants_digest: bool,
}

impl Sources {
    /// Whether all input is in regular files, as a redirected standard input may be.
    pub fn are_regular_files(&self) -> bool {
        self.sources.iter().all(|source| source.length().is_some())
    }

    /// Like [`for_reader`](Self::for_reader), and has a new store note this run's key options.
    pub fn for_writer(self, writer: &Writer) -> Result<Self> {
        let stats = writer.stats()?;
        let sources = self.for_reader(&stats);
        if note::is_due(&sources.keys.options, &stats) {
            writer.set_key_options(&sources.keys.options.to_string())?;
        }
        Ok(sources)
    }

    /// Like [`for_writer`](Self::for_writer), beside other writers.
    pub fn for_shared_writer(self, writer: &Writer) -> Result<(Self, SharedNote)> {
        let stats = writer.stats()?;
        let sources = self.for_reader(&stats);
        let note = SharedNote::new(sources.keys.options.clone(), &stats);
        Ok((sources, note))
    }

    /// Applies the key options that the store has noted, and warns if this run's are unlike them.
    pub fn for_reader(mut self, stats: &Stats) -> Self {
        self.refuses_quoted_keys = note::settle_quotes(&mut self.keys.options, stats);
        if let Some(message) = note::warning(&self.keys.options, stats, stats.keys > 0) {
            warning::print(&message);
        }
        let note = stats.key_options.clone().filter(|_| stats.keys > 0);
        self.expecting(&[note])
            .hashed_with(stats.parameters.hashing())
    }

    /// Stops the run at input that it would misread for want of the key options in its stores' `notes`.
    pub fn expecting(mut self, notes: &[Option<String>]) -> Self {
        let noted = notes.iter().map(|note| {
            note::parse(note.as_deref()?).filter(|options| options.parts() != Parts::Whole)
        });
        self.noted = noted.collect::<Option<_>>().unwrap_or_default();
        self
    }

    /// For the stores that the keys will be looked up in to settle.
    pub fn quoting(&self) -> Quoting {
        Quoting::new(self.keys.options.clone())
    }

    /// Applies the stores' key options without a warning. It is usual to look up keys that come in
    /// another form than those that filled a store.
    pub fn for_lookups(mut self, quoting: &Quoting, hashing: Hashing) -> Self {
        self.refuses_quoted_keys = quoting.apply_to(&mut self.keys.options);
        self.hashed_with(hashing)
    }

    /// Has the store that is being built note this run's key options.
    pub fn for_builder(self, builder: &mut Builder) -> Result<Self> {
        builder.set_key_options(&self.keys.options.to_string())?;
        Ok(self)
    }

    /// Has [`Input::finish`] give a digest of the input.
    pub fn with_digest(mut self) -> Self {
        self.wants_digest = true;
        self
    }

    /// Has the reading thread hash the keys too, for a store with this hashing.
    pub fn hashed_with(mut self, hashing: Hashing) -> Self {
        self.hashing = Some(hashing);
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
        let (mut filled, batches) = bounded(READ_AHEAD);
        let mut hashing = self.hashing;
        if let Parts::JsonFields(paths) = self.keys.options.parts() {
            let parser = || JsonLines::new(self.keys.clone(), paths.to_vec());
            filled = parallel::start(parser, hashing.take(), &filled)?;
        }
        let (used, spares) = unbounded();
        // Never joined, because it may be blocked in a read for ever.
        let reading = thread::Builder::new().spawn(move || {
            let splitter = Splitter {
                terminator: self.terminator,
                hashing,
                filled,
                spares,
            };
            let keys = self.keys.clone();
            let plain = Plain {
                trim: keys.options.trim,
            };
            let outcome = match self.keys.options.parts() {
                Parts::JsonFields(_) => self.split_all(&splitter, meter, Deferred),
                _ if keys.options.is_table() => {
                    let table = Table::new(keys, self.terminator, self.refuses_quoted_keys);
                    self.split_all(&splitter, meter, table)
                }
                _ if self.noted.is_empty() => self.split_all(&splitter, meter, plain),
                _ => {
                    let guarded = Guarded::new(plain, &self.noted, self.terminator);
                    self.split_all(&splitter, meter, guarded)
                }
            };
            // Nobody is listening if the run has failed meanwhile.
            let _ = splitter.filled.send(outcome.map(Delivery::End));
        });
        reading.context("cannot start a thread to read the input")?;
        Ok(Input {
            batches,
            used,
            current: Batch::default(),
            large: Batch::default(),
            ending: None,
            totals: Totals::default(),
            progress,
        })
    }

    /// The reading thread's work. Gives the digest, if one is wanted.
    fn split_all<R: Read + 'static>(
        &self,
        splitter: &Splitter,
        meter: impl Fn(File) -> R,
        mut parser: impl Parser,
    ) -> Result<Option<u128>> {
        let KeyMaker { options, missing } = &self.keys;
        let settings = format!("{options} {missing:?} {}", self.terminator);
        let mut digest = self.wants_digest.then(|| Digest::new(&settings));
        for source in &self.sources {
            let name = source.to_string().into();
            source
                .open(&meter, self.terminator, options.delimiter())
                .and_then(|text| match &mut digest {
                    Some(digest) => {
                        splitter.split(&name, Box::new(digest.of_file(text)), &mut parser)
                    }
                    None => splitter.split(&name, text, &mut parser),
                })
                .with_context(|| format!("cannot read {source}"))?;
        }
        Ok(digest.map(Digest::finish))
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
    /// How many of the records were left out for want of a key.
    dropped: u64,
}

impl Totals {
    fn count(&mut self, batch: &Batch) {
        self.records += batch.records.count() as u64;
        self.dropped += batch.records.dropped as u64;
    }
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

    fn is_filled_by(&self, batch: &Batch) -> bool {
        batch.len() >= self.keys || batch.byte_count() >= self.bytes
    }
}

/// Input that is being read.
pub struct Input {
    batches: Receiver<Result<Delivery>>,
    used: Sender<Batch>,
    current: Batch,
    /// Its buffers stay out of the thread's pool.
    large: Batch,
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
                if self.totals.dropped > 0 && self.totals.dropped == self.totals.records {
                    warning::print(
                        "no record has a key, so all were dropped; check the key options",
                    );
                }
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
        while !round.is_filled_by(&self.current) {
            match self.receive(Some(deadline)) {
                Some(Ok(Delivery::Batch(batch))) => self.absorb(batch),
                ending => {
                    self.ending = ending;
                    break;
                }
            }
        }
        self.totals.count(&self.current);
        self.progress.reveal_when_due();
        Ok(Some(&self.current))
    }

    /// [`next`](Self::next), but while input is plentiful it gathers far more if `pacing` says so.
    /// `look` gives the footprint of what the caller does with a batch.
    pub fn next_paced(
        &mut self,
        round: &Round,
        pacing: &mut Pacing,
        look: impl FnOnce() -> everbloom::Result<Footprint>,
    ) -> Result<Option<&Batch>> {
        pacing.tell(false);
        if self.next(round)?.is_none() {
            return Ok(None);
        }
        let first = &self.current;
        if self.ending.is_some() || first.is_empty() || !Round::PROMPT.is_filled_by(first) {
            return Ok(Some(&self.current));
        }
        let line_bytes = first.memory().div_ceil(first.len());
        match pacing.keys(line_bytes as u64, look) {
            Some(keys) if self.large.make_room(keys, keys * line_bytes) => {
                pacing.tell(true);
                self.gather(keys, keys * line_bytes, pacing);
                Ok(Some(&self.large))
            }
            _ => {
                self.large = Batch::default();
                Ok(Some(&self.current))
            }
        }
    }

    /// Fills the large batch with the current one and those after it, up to these limits or a pause.
    fn gather(&mut self, keys: usize, bytes: usize, pacing: &mut Pacing) {
        const PAUSE: Duration = Duration::from_millis(100);
        const LONGEST: Duration = Duration::from_secs(5);
        self.large.clear();
        self.large.append_records(&self.current);
        let start = Instant::now();
        while self.large.len() < keys && self.large.memory() < bytes && start.elapsed() < LONGEST {
            match self.receive(Some(Instant::now() + PAUSE)) {
                Some(Ok(Delivery::Batch(batch))) => {
                    self.totals.count(&batch);
                    self.large.append_records(&batch);
                    self.recycle(batch);
                }
                ending => {
                    self.ending = ending;
                    break;
                }
            }
            // After a signal these lines are still handed over, since a pipe will not give them again.
            if signals::check().is_err() || pacing.is_crowded(self.large.len()) {
                break;
            }
        }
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
