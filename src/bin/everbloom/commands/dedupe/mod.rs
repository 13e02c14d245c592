//! `everbloom dedupe`.
//!
//! A key is recorded only after its line has been written. How long after depends on where the
//! lines come from and go to, and each way has a file of its own.

mod aftermath;
mod destination;
mod gather;
mod output_file;
mod redirected;
mod rehearsal;
mod streaming;
mod tally;
mod unfinished;

use std::fmt::Display;
use std::path::{Path, PathBuf};

use anyhow::Result;
use clap::Args;
use everbloom::Writer;

use crate::arguments::{Bookmark, Writing, store_path};
use crate::input::{self, Echo, Sources};
use crate::output::Lines;
use crate::progress::Summary;
use crate::syncing::Feed;
use crate::text;
use aftermath::Aftermath;
use destination::Destination;
use output_file::OutputFile;

/// Print the lines not seen before, and remember them
///
/// For cron, use --output: it is the only form that survives a kill followed by the same command.
///
/// Otherwise, with regular files in and out, a run that fails remembers nothing and takes its
/// output back. With a pipe or a terminal at either end, lines are remembered as they are written,
/// so a retry must append to the earlier output.
///
/// New lines are dropped as false positives at up to the error rate: choose one such as 1e-9. A
/// missing store is made only if --error-rate is given.
#[derive(Args)]
#[command(
    after_help = "Example:\n  everbloom dedupe seen.bloom --error-rate 1e-9 today.log --output new.log"
)]
pub struct Dedupe {
    /// The store's directory
    #[arg(value_parser = store_path())]
    store: PathBuf,
    /// Write the lines to this new file, all or nothing
    ///
    /// After a failure or a kill, run the same command again. If FILE exists, the run succeeds
    /// only if this store wrote it from the same input. On a pipe, a producer that died looks like
    /// the end of the input, so check its exit status too.
    #[arg(short, long, value_name = "FILE", conflicts_with = "dry_run")]
    output: Option<PathBuf>,
    #[command(flatten)]
    input: input::Arguments,
    /// Print the same lines, but neither change nor make the store
    #[arg(short = 'n', long)]
    dry_run: bool,
    #[command(flatten)]
    bookmark: Bookmark,
    #[command(flatten)]
    summary: Summary,
    #[command(flatten)]
    writing: Writing,
}

impl Dedupe {
    pub fn run(self) -> Result<()> {
        (self.writing.opening.time).require_fit(&self.store, &self.writing.options())?;
        let summary = match &self.output {
            Some(path) => self.write_file(path)?,
            None => self.print()?,
        };
        self.summary.print(&summary);
        Ok(())
    }

    fn write_file(&self, path: &Path) -> Result<String> {
        let sources = self.input.find(Echo::Nothing)?;
        let file = OutputFile::new(path, &self.store)?;
        let writer = file.open_store(&self.writing.options())?;
        self.with_store(writer, None, sources, |sources, feed, aftermath| {
            file.write(
                sources,
                self.destination(feed)?,
                self.bookmark.bytes(),
                aftermath,
            )
        })
    }

    fn print(&self) -> Result<String> {
        let (store, bookmark) = (&self.store, self.bookmark.bytes());
        let sources = self.input.find(Echo::Lines)?;
        let output = Lines::new()?;
        if self.dry_run {
            let tally = rehearsal::run(sources, output, store, &self.writing.opening)?;
            return Ok(format!("{tally}; nothing was stored"));
        }
        let writer = Writer::open_or_create(store, &self.writing.options())?;
        if sources.are_regular_files() && output.is_regular_file() {
            self.with_store(writer, None, sources, |sources, feed, aftermath| {
                redirected::run(
                    sources,
                    output,
                    self.destination(feed)?,
                    bookmark,
                    aftermath,
                )
            })
        } else {
            self.with_store(writer, bookmark, sources, |sources, feed, aftermath| {
                self.writing.opening.time.advance(&feed.writer)?;
                streaming::run(sources, output, feed, store, aftermath)
            })
        }
    }

    fn destination<'a>(&'a self, feed: &'a Feed) -> Result<Destination<'a>> {
        Destination::new(&feed.writer, &self.store, &self.writing.opening.time)
    }

    /// Finishes what a killed run left, does `work`, closes the store and gives the summary.
    ///
    /// `work` keeps the [`Aftermath`] up to date, because closing can fail after it has succeeded.
    fn with_store<T: Display>(
        &self,
        writer: Writer,
        bookmark: Option<&[u8]>,
        sources: Sources,
        work: impl FnOnce(Sources, &Feed, &mut Aftermath) -> Result<T>,
    ) -> Result<String> {
        let mut aftermath = Aftermath::Nothing;
        let outcome = Feed::new(writer).run(bookmark, |feed| {
            unfinished::finish(&feed.writer)?;
            work(sources.for_writer(&feed.writer)?, feed, &mut aftermath)
        });
        let (done, stats) = outcome.map_err(|error| aftermath.add_to(error))?;
        Ok(format!("{done}; the store has {}", text::contents(&stats)))
    }
}
