//! `everbloom check`.

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::Result;
use clap::Args;
use everbloom::{Error, ErrorKind, Keys, Reader};

use crate::arguments::store_path;
use crate::input::{self, Batch, Echo, Round};
use crate::progress::{Progress, Summary, Unit};
use crate::{output, text, warning};

/// How long STORE may fail to open before that is worth a warning.
const PATIENCE: Duration = Duration::from_secs(10);

/// Print the lines that are probably in a store
///
/// Exits with 0 if a line was selected, 1 if none was, and 2 on an error, as grep does. It works
/// beside a writer, and when STORE is replaced it moves on as soon as the new store opens. A record
/// that passes without a key counts as absent.
#[derive(Args)]
#[command(after_help = "Example:\n  everbloom check seen.bloom today.log --count")]
pub struct Check {
    /// The store's directory
    #[arg(value_parser = store_path())]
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
    /// Read and check the whole store first, so that no lookup waits for the disk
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
        let mut store = Follower::open(&self.store, self.preload)?;
        let mut output = output::Lines::new()?;
        let mut input = sources.for_lookups(&store.reader)?.read()?;
        let mut selected = 0;
        while let Some(batch) = input.next(&Round::PROMPT)? {
            let answers = store.look_up(batch)?;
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

/// Reads the newest store at a path that could be opened.
struct Follower<'a> {
    path: &'a Path,
    reader: Reader,
    preloads: bool,
    /// Since when the path has named something that does not open.
    stale_since: Option<Instant>,
    has_warned: bool,
}

impl<'a> Follower<'a> {
    fn open(path: &'a Path, preloads: bool) -> Result<Self> {
        Self::new(path, Reader::open(path)?, preloads)
    }

    fn new(path: &'a Path, reader: Reader, preloads: bool) -> Result<Self> {
        if preloads {
            reader.preload(Progress::callback("preloading", Unit::Bytes))?;
        }
        Ok(Self {
            path,
            reader,
            preloads,
            stale_since: None,
            has_warned: false,
        })
    }

    fn look_up(&mut self, batch: &Batch) -> Result<Vec<bool>> {
        self.move_on()?;
        let mut answers = vec![true; batch.len()];
        loop {
            match self
                .reader
                .contains_batch(batch, &mut answers)
                .map_err(Error::from)
            {
                Ok(()) => return Ok(answers),
                // The old store cannot answer any more, so the new one has to.
                Err(error) if error.kind() == ErrorKind::Replaced => {
                    *self = Self::open(self.path, self.preloads)?
                }
                Err(error) => return Err(error.into()),
            }
        }
    }

    /// Changes to a new store if there is one. `rsync` replaces a store file by file, and halfway
    /// through it looks damaged, while the old one's maps still give sound answers.
    fn move_on(&mut self) -> Result<()> {
        if let Ok(false) = self.reader.is_replaced() {
            self.stale_since = None;
            return Ok(());
        }
        match Reader::open(self.path) {
            Ok(new) => *self = Self::new(self.path, new, self.preloads)?,
            Err(error) => {
                let since = self.stale_since.get_or_insert_with(Instant::now);
                if since.elapsed() >= PATIENCE && !self.has_warned {
                    self.has_warned = true;
                    warning::print(&format!(
                        "still answering from the old store, since the new one does not open: {error}"
                    ));
                }
            }
        }
        Ok(())
    }
}
