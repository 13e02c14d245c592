//! `everbloom check`.

use std::iter;
use std::path::PathBuf;

use anyhow::Result;
use clap::Args;

use crate::arguments::store_path;
use crate::followed::Followed;
use crate::input::{self, Echo, Pacing, Round, Selection};
use crate::progress::Summary;
use crate::{output, text};

/// Print the lines that are probably in a store
///
/// Exits with 0 if a line was selected, 1 if none was, and 2 on an error, as grep does. It works
/// beside a writer, and when a store is replaced it moves on as soon as the new one opens. A record
/// that passes without a key counts as absent.
#[derive(Args)]
#[command(after_help = "Example:\n  everbloom check seen.bloom today.log --count")]
pub struct Check {
    /// The store's directory
    #[arg(value_parser = store_path())]
    store: PathBuf,
    #[command(flatten)]
    input: input::Arguments,
    /// Look in this store too: a line is present if any store has it
    ///
    /// Give it once for each further store. Their parameters may differ, and their error rates add up.
    #[arg(long, value_name = "STORE", value_parser = store_path())]
    also: Vec<PathBuf>,
    /// Select the lines that are certainly absent instead
    #[arg(short = 'v', long)]
    invert_match: bool,
    /// Print only the number of selected lines, over all files
    #[arg(short, long)]
    count: bool,
    /// Print nothing, and stop at the first selected line
    #[arg(short, long, alias = "silent")]
    quiet: bool,
    /// Read and check every store whole first, so that no lookup waits for the disk
    #[arg(long)]
    preload: bool,
    #[command(flatten)]
    summary: Summary,
}

impl Check {
    /// Whether any line was selected.
    pub fn run(self) -> Result<bool> {
        let echo = match self.count || self.quiet {
            true => Echo::Nothing,
            false => Echo::Lines,
        };
        let sources = self.input.find(echo)?;
        let paths = iter::once(&self.store)
            .chain(&self.also)
            .map(PathBuf::as_path);
        let mut stores = Followed::open(paths, self.preload, sources.quoting())?;
        let mut output = output::Lines::new()?;
        let mut pacing = Pacing::new(Selection::BYTES_A_KEY);
        let mut input = sources
            .expecting(&stores.notes()?)
            .for_lookups(&stores.quoting, stores.hashing())
            .read()?;
        let mut selected = 0;
        while let Some(batch) =
            input.next_paced(&Round::PROMPT, &mut pacing, || stores.footprint())?
        {
            let answers = stores.look_up(batch)?;
            let lines = match self.invert_match {
                true => batch.select(&answers, false),
                false => batch.select(&answers, true).only_keyed(),
            };
            selected += lines.records() as u64;
            if self.quiet && selected > 0 {
                return Ok(true);
            }
            if echo == Echo::Lines {
                if let Some(header) = batch.header() {
                    output.write_header(header)?;
                }
                output.write(&lines)?;
            }
        }
        let lines = input.finish().records;
        if self.count && !self.quiet {
            output::print(&format!("{selected}\n"))?;
        }
        if !self.quiet {
            self.summary.print_if_long(&format!(
                "{} read, {} {}",
                text::counted(lines, "line"),
                text::count(selected),
                if self.invert_match {
                    "absent"
                } else {
                    "probably present"
                },
            ));
        }
        Ok(selected > 0)
    }
}
