//! Writes all of the input's new lines, and gathers their keys without recording any.

use std::path::Path;

use anyhow::Result;
use everbloom::{BatchError, Error, Footprint, KeySet, Keys, Reader, Stats};

use super::destination::Destination;
use super::tally::Tally;
use crate::input::{Batch, Pacing, Round, Selection, Sources};
use crate::output::Lines;
use crate::signals;

/// The keys of earlier runs.
pub trait Known {
    fn look_up(&self, batch: &Batch, known: &mut [bool]) -> Result<(), BatchError>;
    fn footprint(&self) -> everbloom::Result<Footprint>;
}

impl Known for Reader {
    fn look_up(&self, batch: &Batch, known: &mut [bool]) -> Result<(), BatchError> {
        self.contains_batch(batch, known)
    }

    fn footprint(&self) -> everbloom::Result<Footprint> {
        Reader::footprint(self)
    }
}

impl Known for Destination<'_> {
    fn look_up(&self, batch: &Batch, known: &mut [bool]) -> Result<(), BatchError> {
        self.contains_batch(batch, known)
    }

    fn footprint(&self) -> everbloom::Result<Footprint> {
        self.writer.footprint()
    }
}

/// Writes the lines that are new to `store`, and gives their keys once the output is durable and the
/// store has room for them.
pub fn for_writer(
    sources: Sources,
    output: &mut Lines,
    store: &mut Destination,
) -> Result<(KeySet, Tally)> {
    let (stats, mut keys) = (store.stats()?, store.writer.key_set()?);
    let tally = run(
        sources,
        output,
        &mut keys,
        &stats,
        store.path,
        Some(&*store),
    )?;
    output.sync()?;
    // This is the last chance to stop. After it, a signal lets the run finish and succeed.
    signals::check()?;
    store.advance_time()?;
    store.writer.reserve(keys.len())?;
    Ok((keys, tally))
}

/// Writes each line that is neither in `earlier` nor in `keys`, and adds its key there.
///
/// It stops at the first line that a store with these `stats` would have no room for.
pub fn run(
    sources: Sources,
    output: &mut Lines,
    keys: &mut KeySet,
    stats: &Stats,
    store: &Path,
    earlier: Option<&impl Known>,
) -> Result<Tally> {
    let room = stats.room(stats.max_size);
    let refreshes = stats.parameters.window.is_some_and(|window| window.refresh);
    let mut pacing = Pacing::new(Selection::BYTES_A_KEY).with_warning();
    let mut input = sources.read()?;
    let mut tally = Tally::default();
    while let Some(batch) = match earlier {
        Some(earlier) => input.next_paced(&Round::PROMPT, &mut pacing, || earlier.footprint())?,
        None => input.next(&Round::PROMPT)?,
    } {
        if let Some(header) = batch.header() {
            output.write_header(header)?;
        }
        let mut known = vec![false; batch.len()];
        if let Some(earlier) = earlier {
            earlier.look_up(batch, &mut known).map_err(Error::from)?;
        }
        // A window that refreshes its keys is given those of the lines that are held back, too.
        let mut marks: Vec<_> = known.iter().map(|&known| refreshes | !known).collect();
        keys.keep_firsts(batch, &mut marks)?;
        (marks.iter_mut().zip(known)).for_each(|(mark, known)| *mark &= !known);
        let mut new = batch.select(&marks, true);
        let excess = keys.len().saturating_sub(room) as usize;
        new.split_off(new.len() - excess);
        output.write(&new)?;
        if excess > 0 {
            stats.require_room(stats.max_size, keys.len(), store)?;
        }
        tally.count(&new, stats.current_error_rate);
    }
    tally.read = input.finish();
    Ok(tally)
}
