//! Cutting a large batch into partitioned walks, with sweeps for whatever those leave.

use super::batch::{self, Call};
use super::footprint::{Plan, is_large};
use super::partition::MOST_BUCKETS;
use super::sweep::{SWEEP_KEYS, SweepPool};
use super::walk::Walk;
use crate::filter::keys::Source;
use crate::{BatchError, Result};

/// Where partitioning does not pay, it is considered again after this many keys.
const KEYS_A_REVIEW: u64 = 1 << 18;

/// A batch call that can take its keys in address order.
pub trait LargeCall: Call {
    /// How to partition the first of this many keys, if that pays.
    fn plan(&self, keys: usize) -> Option<Plan>;
    /// How many more keys it can take before the chain may grow.
    fn room(&self) -> u64;
    /// How many lines the sub-filter has in which it sets bits, if it sets any.
    fn tail_lines(&self) -> Option<usize>;
    /// Returns how many keys, from the first on, it settled. It has not touched the others, nor
    /// any after an error.
    fn walk(&mut self, first: usize, walk: &mut Walk) -> Result<usize>;
}

/// [`batch::run`], with the same outcome.
pub fn run(
    pool: &SweepPool,
    source: &dyn Source,
    call: &mut impl LargeCall,
) -> Result<(), BatchError> {
    let (mut first, end) = (0, source.len());
    while is_large(end - first) {
        let plan = call.plan(end - first);
        let in_order = match plan.and_then(|plan| Walk::new(plan, pool.take())) {
            // A new tail may be the one that no longer fits in memory.
            None => call.room().clamp(SWEEP_KEYS as u64, KEYS_A_REVIEW) as usize,
            Some(mut walk) => {
                let keys = walk.keys.capacity();
                // Lookups need no order within a line, and any fine grid serves.
                let lines = call.tail_lines().unwrap_or(MOST_BUCKETS << 20);
                (walk.keys).fill(keys, lines, |position, hashes| {
                    source.fill(first + position, hashes)
                });
                let outcome = call.walk(first, &mut walk);
                pool.give_back(walk.walker.sweep);
                match outcome {
                    // The key after a short walk makes the chain grow, or fails.
                    Ok(settled) => {
                        first += settled;
                        usize::from(settled < keys)
                    }
                    // Sweeps and single keys find out which key meets the error.
                    Err(_) => keys,
                }
            }
        };
        let keys = first..end.min(first + in_order);
        first = keys.end;
        batch::run(pool, source, keys, call)?;
    }
    batch::run(pool, source, first..end, call)
}
