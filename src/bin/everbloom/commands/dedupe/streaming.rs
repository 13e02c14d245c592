//! A run with a pipe or a terminal at either end, which records its keys as it goes.

use std::path::Path;
use std::time::Duration;

use anyhow::Result;
use everbloom::{Error, Keys, Stats, WindowLength, Writer};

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

/// The most memory that a preview takes for each key.
const PREVIEW_BYTES_A_KEY: u64 = 40;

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
    // A window that refreshes its keys is given all of them, in their order.
    let mut record = |output: &mut Lines, mut new: Selection, refreshed: Option<Selection>| {
        // A line that the store cannot take must not be printed, or the retry would repeat it.
        let wanted = recorded + new.len() as u64;
        new.split_off((wanted.min(room) - recorded) as usize);
        writer.reserve(refreshed.as_ref().unwrap_or(&new).len() as u64)?;
        let mut delivered = 0;
        if let Err(error) = write_durably(output, &new, &mut delivered) {
            // A stalled consumer may have got some more of these lines.
            if error.is::<Stopped>() || delivered > 0 {
                *aftermath = Aftermath::RecordingMore(recorded);
            }
            if delivered > 0 {
                new.split_off(delivered);
                feed.append(&new)?;
                *aftermath = Aftermath::RecordingMore(recorded + delivered as u64);
            }
            return Err(error);
        }
        if !new.is_empty() || refreshed.is_some() {
            *aftermath = Aftermath::RecordingMore(recorded);
            match refreshed {
                Some(all) => feed.insert(&all)?,
                // The preview has looked for these keys already, and nobody else writes.
                None => feed.append(&new)?,
            }
            recorded += new.len() as u64;
            *aftermath = Aftermath::Recorded(recorded);
        }
        if wanted > room {
            stats.require_room(stats.max_size, wanted, store)?;
        }
        tally.count(&new, rate.value);
        rate.advance(writer, new.len() as u64)?;
        anyhow::Ok(())
    };
    let (mut pace, refreshes) = (Pace::of(&stats), writer.refreshes());
    let mut pacing = feed.pacing(PREVIEW_BYTES_A_KEY + Selection::BYTES_A_KEY);
    let look = || writer.footprint_of_adding(false);
    while let Some(batch) = input.next_paced(&round, &mut pacing, look)? {
        if let Some(header) = batch.header() {
            output.write_header(header)?;
        }
        let all = || batch.select(&vec![true; batch.len()], true);
        let Some(pace) = &mut pace else {
            let marks = preview(writer, batch)?;
            record(&mut output, batch.select(&marks, true), refreshes.then(all))?;
            continue;
        };
        let mut rest = all();
        while rest.records() > 0 {
            let (piece, marks) = pace.take(writer, &mut rest)?;
            record(
                &mut output,
                piece.select(&marks, true),
                refreshes.then_some(piece),
            )?;
        }
    }
    tally.read = input.finish();
    Ok(tally)
}

fn preview(writer: &Writer, keys: &impl Keys) -> Result<Vec<bool>> {
    let mut marks = vec![false; keys.len()];
    writer.preview(keys, &mut marks).map_err(Error::from)?;
    Ok(marks)
}

/// Where a window of keys stands. It can turn or forget in the middle of a batch, and a preview holds
/// only until then.
struct Pace {
    length: u64,
    span: u64,
    time: u64,
}

impl Pace {
    fn of(stats: &Stats) -> Option<Self> {
        let window = stats.parameters.window?;
        let WindowLength::Keys(length) = window.length else {
            return None;
        };
        Some(Self {
            length,
            span: length.div_ceil(window.generations.into()),
            time: stats.time?,
        })
    }

    /// Takes the first records from `rest`, up to the window's next change, and says which are new.
    fn take<'a>(
        &mut self,
        writer: &Writer,
        rest: &mut Selection<'a>,
    ) -> Result<(Selection<'a>, Vec<bool>)> {
        // A generation starts at a multiple of the span, and one expires a whole length after that.
        let until = |phase: u64| self.span - (self.time + self.span - phase) % self.span;
        let most = until(0).min(until(self.length % self.span)) as usize;
        let looked_at = rest.len().min(2 * self.span as usize + 1000);
        let first = (0..looked_at).map(|at| rest.key(at)).collect::<Vec<_>>();
        let mut marks = preview(writer, &first)?;
        let mut new = marks.iter().enumerate().filter(|(_, new)| **new);
        marks.truncate(new.nth(most - 1).map_or(looked_at, |(last, _)| last + 1));
        self.time += marks.iter().filter(|&&new| new).count() as u64;
        let later = rest.split_off(marks.len());
        Ok((std::mem::replace(rest, later), marks))
    }
}

/// If a file cannot be synced, its new lines are taken back, since they will not be recorded.
fn write_durably(output: &mut Lines, lines: &Selection, delivered: &mut usize) -> Result<()> {
    if lines.records() == 0 {
        return Ok(());
    }
    let before = output.mark()?;
    output.write_counting(lines, delivered)?;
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
