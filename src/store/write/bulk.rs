//! Adding a partitioned batch straight to the chain, with the outcome of its keys in their order.
//!
//! Keys affect each other only where they share a line, and a partition keeps the order of those. So
//! each line meets the bits that it would have met in turn. What is left is to stop at the right key
//! when the tail fills up, and to set no bit before every page is known to be sound.

use super::chain_writer::ChainWriter;
use super::tail::{Mode, Tail};
use crate::Result;
use crate::store::chain::Chain;
use crate::store::chain::sub_filter::SubFilter;
use crate::store::read::footprint::Footprint;
use crate::store::read::partition::{ABSENT, FOUND, Partition};
use crate::store::read::walk::{Walk, Walker};

/// The sub-filters that adding keys goes through.
pub fn footprint(chain: &Chain, mode: Mode) -> Footprint {
    let length = chain.len();
    let oldest = if mode == Mode::Insert { 0 } else { length - 1 };
    Footprint::of(chain.newest_first(oldest..length)).adding_to(chain.get(length - 1))
}

/// Adds the walk's keys for as long as the tail has room, and returns how many it settled. That is
/// none if keys now go to the log. The keys that are left marked as absent were new.
pub fn add(writer: &ChainWriter, walk: &mut Walk, mode: Mode) -> Result<usize> {
    let (chain, looks) = (&writer.chain, mode == Mode::Insert);
    let searched = chain.len() - 1;
    if looks {
        walk.search(chain, 0..searched)?;
    }
    let tail = writer.lock_tail()?;
    if writer.is_logging() {
        return Ok(0);
    }
    let (room, full) = (tail.room(), tail.full_sub_filters());
    if looks {
        walk.search(chain, searched..full)?;
        // Otherwise keys that a nearly full tail has already would go through it a few at a time.
        if walk.keys.count(ABSENT) as u64 > room {
            walk.search(chain, full..chain.len())?;
        }
    }
    let setter = BulkSetter {
        writer,
        tail: &tail,
        sub_filter: chain.tail(),
        mode,
    };
    let settled = setter.set_absent(walk);
    writer.meters.set_directly.add_locked(room - tail.room());
    settled
}

struct BulkSetter<'a> {
    writer: &'a ChainWriter,
    tail: &'a Tail<'a>,
    sub_filter: &'a SubFilter,
    mode: Mode,
}

impl BulkSetter<'_> {
    fn set_absent(&self, walk: &mut Walk) -> Result<usize> {
        let lines = self.sub_filter.file.lines();
        let (mut first, mut left) = (0, walk.keys.count(ABSENT));
        // Another thread may have grown the chain since the keys were partitioned.
        let is_in_order = lines.per_key() == 1 && walk.keys.keeps_whole(lines.count());
        if is_in_order && left as u64 <= self.tail.room() {
            self.set_lines(&mut walk.walker, &mut walk.keys)?;
            self.count(left, walk.keys.count(ABSENT));
            return Ok(walk.keys.len());
        }
        // All lines of a key go in one round. Were they set in a round each, a later key's first line
        // could come before an earlier key's second, and the wrong one would count as new.
        while left > 0 && self.tail.room() > 0 {
            let round = walk.spread(lines, 0, ABSENT, first, left.min(self.tail.room() as usize));
            let new = match self.set_lines(&mut walk.walker, &mut walk.lines) {
                Ok(()) => walk.judge(&round),
                Err(error) if first == 0 => return Err(error),
                // The next call meets the error again.
                Err(_) => break,
            };
            self.count(round.keys, new);
            (first, left) = (round.positions.end, left - round.keys);
            // Repeats use no room, so the rest would pass through a nearly full tail a few at a time.
            // The next call finds most of them in one search.
            if self.mode == Mode::Insert
                && new < round.keys / 2
                && left as u64 / 8 > self.tail.room()
            {
                break;
            }
        }
        let unsettled = walk.keys.marked(first, ABSENT).next();
        Ok(unsettled.map_or(walk.keys.len(), |(position, _)| position))
    }

    /// Sets the bits of each absent hash in its own line, and marks it as found if they were there.
    /// After an error, none is set.
    fn set_lines(&self, walker: &mut Walker, lines: &mut Partition) -> Result<()> {
        if !self.sub_filter.is_all_verified() {
            walker.probe(lines, self.sub_filter, ABSENT)?;
        }
        // Linux would start to write a page only once it needs the memory, and then wait for it.
        let write_out = |pages| {
            let started = self.sub_filter.file.start_writing(pages);
            // The keys still go in, as they would have before a sync that then failed.
            let _ = self.writer.health.poison_on_error(started);
        };
        walker.walk(lines, self.sub_filter, FOUND, write_out, |sweep| {
            sweep.set_absent(&mut self.tail.line_setter()).map(drop)
        })
    }

    fn count(&self, keys: usize, new: usize) {
        self.tail.add_to_count(match self.mode {
            Mode::Insert => new as u64,
            Mode::Append => keys as u64,
        });
    }
}
