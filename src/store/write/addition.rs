//! Adding a batch of keys, through either kind of writer.

use super::bulk;
use super::counters::Meters;
use super::tail::{self, Mode};
use crate::filter::hash::Hash;
use crate::filter::keys::Source;
use crate::store::read::batch::{self, Call};
use crate::store::read::footprint::Plan;
use crate::store::read::large_batch::{self, LargeCall};
use crate::store::read::lookup::Handle;
use crate::store::read::partition::ABSENT;
use crate::store::read::sweep::Sweep;
use crate::store::read::walk::Walk;
use crate::{BatchError, Result};

/// A writer, as batches see it.
pub trait Adder: Handle + Sized {
    fn meters(&self) -> &Meters;

    /// Adds one key, and says whether it was counted. The mode is a constant, so that each gets code
    /// of its own.
    fn add<const APPENDS: bool>(&self, hash: Hash) -> Result<bool>;

    /// Returns how many of the sweep's keys it settled.
    fn add_sweep(&self, sweep: &mut Sweep, mode: Mode) -> Result<usize>;

    /// Inserts the keys and says which were `new` or, with no room for answers, appends them.
    fn add_batch(&self, source: &dyn Source, new: Option<&mut [bool]>) -> Result<(), BatchError> {
        self.refresh().map_err(|error| error.after(0))?;
        let mut addition = Addition { writer: self, new };
        batch::run(self.sweeps(), source, 0..source.len(), &mut addition)
    }
}

/// A writer that can set bits out of order, which a log would not let it.
pub trait BulkAdder: Adder {
    /// Whether it would set the bits of a batch with this plan directly.
    fn accepts(&self, plan: &Plan) -> bool;

    /// Returns how many of the walk's keys it settled.
    fn add_walk(&self, walk: &mut Walk, mode: Mode) -> Result<usize>;

    /// [`Adder::add_batch`], in address order where that pays.
    fn add_in_bulk(&self, source: &dyn Source, new: Option<&mut [bool]>) -> Result<(), BatchError> {
        self.refresh().map_err(|error| error.after(0))?;
        let mut addition = Addition { writer: self, new };
        large_batch::run(self.sweeps(), source, &mut addition)
    }
}

struct Addition<'a, W> {
    writer: &'a W,
    new: Option<&'a mut [bool]>,
}

impl<W: Adder> Call for Addition<'_, W> {
    fn prefetch(&self, hashes: &[Hash]) {
        batch::prefetch(self.writer.chain(), hashes, self.new.is_some());
    }

    fn sweep(&mut self, first: usize, sweep: &mut Sweep) -> Result<usize> {
        let Some(new) = &mut self.new else {
            return self.writer.add_sweep(sweep, Mode::Append);
        };
        let settled = self.writer.add_sweep(sweep, Mode::Insert)?;
        let mut repeats = 0;
        for (new, &found) in new[first..][..settled].iter_mut().zip(sweep.found()) {
            *new = !found;
            repeats += u32::from(found);
        }
        self.writer.meters().repeats.add(repeats.into());
        Ok(settled)
    }

    fn single(&mut self, position: usize, hash: Hash) -> Result<()> {
        match &mut self.new {
            Some(new) => new[position] = self.writer.add::<false>(hash)?,
            None => _ = self.writer.add::<true>(hash)?,
        }
        Ok(())
    }
}

impl<W: BulkAdder> LargeCall for Addition<'_, W> {
    fn plan(&self, keys: usize) -> Option<Plan> {
        let mode = (self.new.as_ref()).map_or(Mode::Append, |_| Mode::Insert);
        let plan = bulk::footprint(self.writer.chain(), mode).plan(keys, self.room());
        plan.filter(|plan| self.writer.accepts(plan))
    }

    fn room(&self) -> u64 {
        tail::room(self.writer.chain().tail())
    }

    fn tail_lines(&self) -> Option<usize> {
        Some(self.writer.chain().tail().file.lines().count())
    }

    fn walk(&mut self, first: usize, walk: &mut Walk) -> Result<usize> {
        let Some(new) = &mut self.new else {
            return self.writer.add_walk(walk, Mode::Append);
        };
        let settled = self.writer.add_walk(walk, Mode::Insert)?;
        let new = &mut new[first..][..settled];
        walk.keys.answer(ABSENT, new);
        // A walk has far fewer keys than 32 bits count, and that width is the faster to sum.
        let repeats: u32 = new.iter().map(|&new| u32::from(!new)).sum();
        self.writer.meters().repeats.add(repeats.into());
        Ok(settled)
    }
}
