//! A run with a pipe or a terminal at either end, which records its keys as it goes.

use std::path::Path;
use std::time::Duration;

use anyhow::Result;
use everbloom::{Error, Keys, Stats, Writer};

use super::aftermath::Aftermath;
use super::tally::Tally;
use crate::input::{Round, Selection, Sources};
use crate::output::Lines;
use crate::signals::Stopped;
use crate::syncing::Feed;

/// Each round ends with an fsync of the output file, so there must be few of them.
const ROUND_FOR_FILES: Round = Round {
    keys: 128 << 10,
    bytes: 8 << 20,
    wait: Duration::from_millis(100),
};

pub fn run(
    sources: Sources,
    mut output: Lines,
    feed: &Feed,
    store: &Path,
    aftermath: &mut Aftermath,
) -> Result<Tally> {
    let writer = &feed.writer;
    let round = match output.is_regular_file() {
        true => ROUND_FOR_FILES,
        false => Round::PROMPT,
    };
    let stats = writer.stats()?;
    let room = stats.room(stats.max_size);
    let mut rate = RecentRate::new(&stats);
    let mut input = sources.read()?;
    let (mut tally, mut recorded) = (Tally::default(), 0);
    while let Some(batch) = input.next(&round)? {
        if let Some(header) = batch.header() {
            output.write_header(header)?;
        }
        let mut marks = vec![false; batch.len()];
        writer.preview(batch, &mut marks).map_err(Error::from)?;
        let mut new = batch.select(&marks, true);
        // A line that the store cannot take must not be printed, or the retry would repeat it.
        let wanted = recorded + new.len() as u64;
        new.split_off((wanted.min(room) - recorded) as usize);
        writer.reserve(new.len() as u64)?;
        write_durably(&mut output, &new).inspect_err(|error| {
            // A stalled consumer may have got some of these lines.
            if error.is::<Stopped>() {
                *aftermath = Aftermath::RecordingMore(recorded);
            }
        })?;
        if !new.is_empty() {
            *aftermath = Aftermath::RecordingMore(recorded);
            // The preview has looked for these keys already, and nobody else writes.
            feed.append(&new)?;
            recorded += new.len() as u64;
            *aftermath = Aftermath::Recorded(recorded);
        }
        if writer.refreshes() {
            feed.insert(&batch.select(&marks, false))?;
        }
        if wanted > room {
            stats.require_room(stats.max_size, wanted, store)?;
        }
        tally.count(&new, rate.value);
        rate.advance(writer, new.len() as u64)?;
    }
    tally.read = input.finish();
    Ok(tally)
}

/// If a file cannot be synced, its new lines are taken back, since they will not be recorded.
fn write_durably(output: &mut Lines, lines: &Selection) -> Result<()> {
    if lines.records() == 0 {
        return Ok(());
    }
    let before = output.mark()?;
    output.write(lines)?;
    // The failed sync is what has to be reported.
    output.sync().inspect_err(|_| drop(output.cut_back(before)))
}

/// The store's error rate a little while ago. Working it out takes time in step with the store's
/// size, so that is not done for every batch.
struct RecentRate {
    value: f64,
    /// How many more keys may be recorded before `value` is too old to use.
    good_for: u64,
}

impl RecentRate {
    fn new(stats: &Stats) -> Self {
        let tail = stats.sub_filters.last();
        Self {
            value: stats.current_error_rate,
            good_for: tail.map_or(0, |tail| tail.capacity / 32),
        }
    }

    fn advance(&mut self, writer: &Writer, keys: u64) -> Result<()> {
        match self.good_for.checked_sub(keys) {
            Some(left) => self.good_for = left,
            None => *self = Self::new(&writer.stats()?),
        }
        Ok(())
    }
}
