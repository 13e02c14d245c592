//! `everbloom check`.

use std::path::PathBuf;

use anyhow::Result;
use clap::Args;
use everbloom::{Error, ErrorKind, Keys, Reader};

use crate::input::{self, Batch, Echo, Round};
use crate::progress::Summary;
use crate::{output, text};

/// Print the lines that are probably in a store
///
/// Exits with 0 if a line was selected, 1 if none was, and 2 on an error, as grep does. It works
/// beside a writer, and moves on to the new store when STORE is replaced.
#[derive(Args)]
#[command(after_help = "Example:\n  everbloom check seen.bloom today.log --count")]
pub struct Check {
    /// The store's directory
    store: PathBuf,
    #[command(flatten)]
    input: input::Arguments,
    /// Select the lines that are certainly absent instead
    #[arg(short = 'v', long)]
    invert_match: bool,
    /// Print only the number of selected lines, over all files
    #[arg(short, long)]
    count: bool,
    /// Print nothing, and stop at the first selected line
    #[arg(short, long, alias = "silent")]
    quiet: bool,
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
        let mut reader = Reader::open(&self.store)?;
        let mut output = output::Lines::new()?;
        let mut input = sources.for_reader(&reader.stats()?).read()?;
        let mut selected = 0;
        while let Some(batch) = input.next(&Round::PROMPT)? {
            let lines = batch.select(&self.look_up(&mut reader, batch)?, !self.invert_match);
            selected += lines.records() as u64;
            if self.quiet && selected > 0 {
                return Ok(true);
            }
            if echo == Echo::Lines {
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

    /// Asks the store that the path names now.
    fn look_up(&self, reader: &mut Reader, batch: &Batch) -> Result<Vec<bool>> {
        let mut answers = vec![true; batch.len()];
        loop {
            if !reader.is_replaced()? {
                match reader
                    .contains_batch(batch, &mut answers)
                    .map_err(Error::from)
                {
                    Ok(()) => return Ok(answers),
                    Err(error) if error.kind() == ErrorKind::Replaced => {}
                    Err(error) => return Err(error.into()),
                }
            }
            *reader = Reader::open(&self.store)?;
        }
    }
}
