//! A dry run's stand-in for the store.
//!
//! The lines of the run go to a scratch store on disk, so that memory does not grow with them.

use std::path::Path;

use anyhow::{Context, Result};
use everbloom::{Error, ErrorKind, Keys, Options, Reader, Stats, Writer};
use tempfile::TempDir;

use super::{Memory, Outlook};
use crate::arguments::Parameters;
use crate::commands::room_in_tail;
use crate::input::{Batch, Selection};
use crate::syncing::Feed;

/// Beside a real store, the scratch one must add no false positives of its own.
const SCRATCH_ERROR_RATE: f64 = 1e-12;
/// No disk holds a store of this many keys.
const UNLIMITED: u64 = 1 << 48;

pub struct Rehearsal {
    /// The real store, unless the run would make it. Then the scratch one is made just like it.
    real: Option<Real>,
    scratch: Feed,
    /// Last, so that it is removed after the writer has closed.
    _directory: TempDir,
}

struct Real {
    reader: Reader,
    stats: Stats,
    /// How many more keys it could take.
    room: u64,
}

impl Rehearsal {
    pub fn new(store: &Path, parameters: &Parameters) -> Result<Self> {
        let (real, options) = match Reader::open(store) {
            Err(error)
                if error.kind() == ErrorKind::NotFound && parameters.error_rate.is_some() =>
            {
                (None, parameters.options())
            }
            reader => (
                Some(Real::new(reader?, store, parameters)?),
                Options::new().error_rate(SCRATCH_ERROR_RATE),
            ),
        };
        let directory = TempDir::with_prefix("everbloom-")
            .context("cannot make a scratch store; set TMPDIR to a directory for it")?;
        let path = directory.path().join("dry-run");
        Ok(Self {
            real,
            scratch: Feed::new(Writer::create(path, &options.single_host(true))?),
            _directory: directory,
        })
    }
}

impl Real {
    fn new(reader: Reader, store: &Path, given: &Parameters) -> Result<Self> {
        let stats = reader.stats()?;
        given.options().require_match(&stats.parameters, store)?;
        let cap = given.max_size.map_or(stats.max_size, |cap| cap.0);
        let room = room_in_tail(&stats) + room_by_growth(&stats, cap);
        Ok(Self {
            reader,
            stats,
            room,
        })
    }
}

/// The capacity of the sub-filters that the store could still add under `cap`.
fn room_by_growth(stats: &Stats, cap: Option<u64>) -> u64 {
    let stored = &stats.parameters;
    let options = Options::new()
        .error_rate(stored.error_rate)
        .capacity(stored.capacity)
        .growth(stored.growth)
        .tightening(stored.tightening)
        .no_growth(stored.no_growth)
        .max_size(cap);
    let present: u64 = stats.sub_filters.iter().map(|sub| sub.capacity).sum();
    let mut total = present;
    while total < UNLIMITED
        && let Ok(plan) = everbloom::plan(&options, total + 1)
    {
        total = plan.stats.sub_filters.iter().map(|sub| sub.capacity).sum();
    }
    total - present
}

impl Memory for Rehearsal {
    fn preview(&self, batch: &Batch) -> Result<Vec<bool>> {
        let mut new = self.scratch.preview(batch)?;
        if let Some(real) = &self.real {
            let mut known = vec![false; batch.len()];
            let asked = real.reader.contains_batch(batch, &mut known);
            asked.map_err(Error::from)?;
            for (new, known) in new.iter_mut().zip(known) {
                *new &= !known;
            }
        }
        Ok(new)
    }

    fn record(&self, lines: &Selection) -> Result<()> {
        self.scratch.record(lines)
    }

    fn outlook(&self) -> Result<Outlook> {
        let Some(real) = &self.real else {
            return self.scratch.outlook();
        };
        let recorded = self.scratch.writer.stats()?.keys;
        Ok(Outlook::new(&real.stats, real.room - recorded))
    }
}
