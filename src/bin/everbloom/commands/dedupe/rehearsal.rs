//! A dry run, which reads the store and keeps its own keys in scratch files.

use std::env;
use std::path::Path;

use anyhow::{Context, Result};
use everbloom::{ErrorKind, KeySet, Reader};

use super::gather;
use super::tally::Tally;
use crate::arguments::Opening;
use crate::input::Sources;
use crate::output::Lines;
use crate::signals;

pub fn run(sources: Sources, mut output: Lines, store: &Path, opening: &Opening) -> Result<Tally> {
    let (given, options) = (&opening.parameters, opening.options());
    signals::catch()?;
    let (reader, mut stats) = match Reader::open(store) {
        // The real run would make the store.
        Err(error) if error.kind() == ErrorKind::NotFound && given.error_rate.is_some() => {
            (None, everbloom::plan(&options, 0)?.stats)
        }
        reader => {
            let reader = reader?;
            let stats = reader.stats()?;
            options.require_match(&stats.parameters, store)?;
            opening.time.assume(&reader)?;
            (Some(reader), stats)
        }
    };
    if let Some(cap) = given.max_size {
        stats.max_size = cap.0;
    }
    let mut keys = KeySet::new(env::temp_dir(), stats.parameters.hashing())
        .map_err(|error| anyhow::anyhow!("{error}"))
        .context("cannot make scratch files; set TMPDIR to a directory for them")?;
    let sources = sources.for_reader(&stats);
    gather::run(
        sources,
        &mut output,
        &mut keys,
        &stats,
        store,
        reader.as_ref(),
    )
}
