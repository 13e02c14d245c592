//! `everbloom dedupe`.

mod rehearsal;

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Result, ensure};
use clap::Args;
use everbloom::{Error, Keys, Stats, Writer};

use super::room_in_tail;
use crate::arguments::{Bookmark, Opening};
use crate::input::{self, Batch, Echo, Round, Selection, Sources};
use crate::progress::Summary;
use crate::syncing::Feed;
use crate::{failure, output, signals, text};
use rehearsal::Rehearsal;

/// Each round ends with an fsync of the output file, so there must be few of them.
const ROUND_FOR_FILES: Round = Round {
    keys: 128 << 10,
    bytes: 8 << 20,
    wait: Duration::from_millis(100),
};

/// Print the lines not seen before, and remember them
///
/// A line is remembered only once it has been written out, so a crash may repeat a line but never
/// loses one. New lines are dropped as false positives at up to the error rate: choose one such as
/// 1e-9. A missing store is made only if --error-rate is given.
#[derive(Args)]
#[command(
    after_help = "Example:\n  everbloom dedupe seen.bloom --error-rate 1e-9 today.log > new.log"
)]
pub struct Dedupe {
    /// The store's directory
    store: PathBuf,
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
    opening: Opening,
}

impl Dedupe {
    pub fn run(self) -> Result<()> {
        let sources = self.input.find(Echo::Lines)?;
        let (tally, ending) = if self.dry_run {
            signals::catch()?;
            let rehearsal = Rehearsal::new(&self.store, &self.opening.parameters)?;
            let tally = filter(sources, &rehearsal, &self.store)?;
            (tally, "nothing was stored".to_owned())
        } else {
            let options = self.opening.options();
            let writer = Writer::open_or_create(&self.store, &options)?;
            let work = |feed: &Feed| filter(sources, feed, &self.store);
            let (tally, stats) = Feed::new(writer).run(self.bookmark.bytes(), work)?;
            (tally, format!("the store has {}", text::contents(&stats)))
        };
        let dropped = match tally.dropped.round() as u64 {
            0 => "probably none".to_owned(),
            lines => format!("about {}", text::count(lines)),
        };
        self.summary.print(&format!(
            "{} read, {} new, {dropped} dropped as false positives; {ending}",
            text::counted(tally.read, "line"),
            text::count(tally.printed),
        ));
        Ok(())
    }
}

/// What knows the lines so far: the store, or its stand-in in a dry run.
trait Memory {
    /// Which lines are unknown, and the first of their kind in `batch`.
    fn preview(&self, batch: &Batch) -> Result<Vec<bool>>;
    fn record(&self, lines: &Selection) -> Result<()>;
    fn outlook(&self) -> Result<Outlook>;
}

struct Outlook {
    /// How many lines may be printed before they are recorded.
    room: u64,
    seed: u64,
    error_rate: f64,
    /// How many more lines may be recorded before `error_rate` is too old to use. Statistics take
    /// time in step with the store's size, so they are not fetched for every batch.
    good_for: u64,
}

impl Outlook {
    fn new(stats: &Stats, room: u64) -> Self {
        Self {
            room,
            seed: stats.parameters.seed,
            error_rate: stats.current_error_rate,
            good_for: room.min(
                stats
                    .sub_filters
                    .last()
                    .map_or(0, |tail| tail.capacity / 32),
            ),
        }
    }
}

impl Memory for Feed {
    fn preview(&self, batch: &Batch) -> Result<Vec<bool>> {
        let mut answers = vec![false; batch.len()];
        self.writer
            .preview(batch, &mut answers)
            .map_err(Error::from)?;
        Ok(answers)
    }

    fn record(&self, lines: &Selection) -> Result<()> {
        // The preview has looked already, and nobody else writes.
        self.append(lines)
    }

    fn outlook(&self) -> Result<Outlook> {
        let stats = self.writer.stats()?;
        // Growth can fail for lack of space, so only the one line that sets it off is risked.
        let room = room_in_tail(&stats).max(stats.next.is_some().into());
        Ok(Outlook::new(&stats, room))
    }
}

#[derive(Default)]
struct Tally {
    read: u64,
    printed: u64,
    /// The expected number of new lines that were taken for known ones.
    dropped: f64,
}

fn filter(sources: Sources, memory: &impl Memory, store: &Path) -> Result<Tally> {
    let mut output = output::Lines::new()?;
    let round = match output.is_regular_file() {
        true => ROUND_FOR_FILES,
        false => Round::PROMPT,
    };
    let mut outlook = memory.outlook()?;
    let mut input = sources.hashed_with(outlook.seed).read()?;
    let mut tally = Tally::default();
    while let Some(batch) = input.next(&round)? {
        let mut new = batch.select(&memory.preview(batch)?, true);
        tally.printed += new.len() as u64;
        if !new.is_empty() {
            tally.dropped += new.len() as f64 * outlook.error_rate / (1.0 - outlook.error_rate);
        }
        // A line that the store could not take would be printed again by every later run.
        while !new.is_empty() {
            ensure!(outlook.room > 0, failure::Full(store.into()));
            let rest = new.split_off(new.len().min(outlook.room as usize));
            output.write(&new)?;
            output.sync()?;
            memory.record(&new)?;
            outlook.room -= new.len() as u64;
            outlook.good_for = outlook.good_for.saturating_sub(new.len() as u64);
            if outlook.good_for == 0 {
                outlook = memory.outlook()?;
            }
            new = rest;
        }
    }
    tally.read = input.finish().records;
    Ok(tally)
}
