//! Writes all of the input's new lines, and gathers their keys without recording any.

use std::path::Path;

use anyhow::Result;
use everbloom::{BatchError, Error, KeySet, Keys, Stats};

use super::destination::Destination;
use super::tally::Tally;
use crate::input::{Batch, Round, Sources};
use crate::output::Lines;
use crate::signals;

/// Writes the lines that are new to `store`, and gives their keys once the output is durable and the
/// store has room for them.
pub fn for_writer(
    sources: Sources,
    output: &mut Lines,
    store: &mut Destination,
) -> Result<(KeySet, Tally)> {
    let (stats, mut keys) = (store.stats()?, store.writer.key_set()?);
    let look_up = |batch: &Batch, known: &mut [bool]| store.contains_batch(batch, known);
    let tally = run(sources, output, &mut keys, &stats, store.path, look_up)?;
    output.sync()?;
    // This is the last chance to stop. After it, a signal lets the run finish and succeed.
    signals::check()?;
    store.advance_time()?;
    store.writer.reserve(keys.len())?;
    Ok((keys, tally))
}

/// Writes each line that is neither known to `look_up` nor in `keys`, and adds its key there.
///
/// It stops at the first line that a store with these `stats` would have no room for.
pub fn run(
    sources: Sources,
    output: &mut Lines,
    keys: &mut KeySet,
    stats: &Stats,
    store: &Path,
    look_up: impl Fn(&Batch, &mut [bool]) -> Result<(), BatchError>,
) -> Result<Tally> {
    let room = stats.room(stats.max_size);
    let refreshes = stats.parameters.window.is_some_and(|window| window.refresh);
    let mut input = sources.read()?;
    let mut tally = Tally::default();
    while let Some(batch) = input.next(&Round::PROMPT)? {
        if let Some(header) = batch.header() {
            output.write_header(header)?;
        }
        let mut known = vec![false; batch.len()];
        look_up(batch, &mut known).map_err(Error::from)?;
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
