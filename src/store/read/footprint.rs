//! When a batch is worth [partitioning](super::partition), and how much memory that may take.

use super::partition::{BYTES_A_HASH, MOST_BUCKETS};
use super::sweep::SWEEP_KEYS;
use crate::os::memory::spare_memory;
use crate::store::chain::paging;
use crate::store::chain::sub_filter::SubFilter;

/// Fewer keys than this are never partitioned.
pub const LEAST_KEYS: usize = 1 << 16;
/// In memory, fewer keys than this lie too far apart to gain from their order.
const LEAST_KEYS_IN_MEMORY: usize = 1 << 19;
/// The most that one call takes. It holds 32M hashes.
const MOST_BYTES: u64 = BYTES_A_HASH << 25;
/// The same for a store that fits in memory. More gains a tenth at best, and can double the time on a
/// virtual machine whose host has to supply the fresh pages.
const MOST_BYTES_IN_MEMORY: u64 = BYTES_A_HASH << 23;
/// The memory that is left for the pages that a walk is reading and writing.
const WALK_CACHE_BYTES: u64 = 20 << 20;
/// What it costs to sort a key and to put its answer back, with a margin.
const NANOSECONDS_A_KEY: i32 = 6;
/// The same for one of its lines, where those are sorted too.
const NANOSECONDS_A_LINE: i32 = 10;

/// The sub-filters that a batch goes through. This serves the `everbloom` command and the Python
/// package too, and may change in any release.
#[derive(Clone, Copy, Debug)]
pub struct Footprint {
    /// The size of their files.
    pub bytes: u64,
    /// Whether a sample of their pages was not all in memory.
    pub is_on_disk: bool,
    /// About how much faster each key is in address order, in memory. It may be negative.
    pub nanoseconds_saved: i32,
    /// How many lines are partitioned for each key, besides the key itself.
    further_lines: u32,
    /// False if the keys have to go in their own order.
    may_reorder: bool,
}

/// How to partition the next keys of a batch.
#[derive(Clone, Copy, Debug)]
pub struct Plan {
    pub keys: usize,
    /// The room for keys' lines, where those get a partition of their own.
    pub lines: usize,
    pub buckets: usize,
    pub is_on_disk: bool,
    /// Whether pages have to leave memory to make room for others.
    pub exceeds_memory: bool,
}

/// How much slower a random probe of a file is than one in order. A small file stays in the processor's
/// caches anyway, and each doubling beyond that was measured to add about 1 ns.
fn nanoseconds_saved(sub_filter: &SubFilter) -> i32 {
    const CACHED_BYTES: u64 = 8 << 20;
    let doublings = (sub_filter.file.header.file_bytes() / CACHED_BYTES).checked_ilog2();
    doublings.unwrap_or(0) as i32
}

impl Footprint {
    /// That of looking keys up in these sub-filters.
    pub(crate) fn of<'a>(sub_filters: impl Iterator<Item = &'a SubFilter>) -> Self {
        let (mut bytes, mut is_on_disk, mut saved, mut has_several_lines) = (0, false, 0, false);
        for sub_filter in sub_filters {
            bytes += sub_filter.file.header.file_bytes();
            is_on_disk = is_on_disk || paging::is_partly_on_disk(&sub_filter.file);
            saved += nanoseconds_saved(sub_filter);
            has_several_lines |= sub_filter.file.header.shape.lines_per_key > 1;
        }
        Self {
            bytes,
            is_on_disk,
            nanoseconds_saved: saved - NANOSECONDS_A_KEY,
            // Only candidates have further lines to test, and a round takes as many as there are keys.
            further_lines: u32::from(is_on_disk && has_several_lines),
            may_reorder: true,
        }
    }

    /// The same, for a batch that then sets bits in `tail`.
    pub(crate) fn adding_to(mut self, tail: &SubFilter) -> Self {
        if let lines @ 2.. = tail.file.header.shape.lines_per_key {
            self.further_lines = lines;
            self.nanoseconds_saved += (lines as i32 - 1) * nanoseconds_saved(tail);
            self.nanoseconds_saved -= lines as i32 * NANOSECONDS_A_LINE;
        }
        self
    }

    /// The same, for a writer that never partitions.
    pub(crate) fn in_order(mut self) -> Self {
        self.may_reorder = false;
        self
    }

    /// The footprint of a batch that goes through both.
    pub fn and(self, other: Self) -> Self {
        Self {
            bytes: self.bytes + other.bytes,
            is_on_disk: self.is_on_disk | other.is_on_disk,
            nanoseconds_saved: self.nanoseconds_saved.max(other.nanoseconds_saved),
            further_lines: self.further_lines.max(other.further_lines),
            may_reorder: self.may_reorder | other.may_reorder,
        }
    }

    /// The memory in which the files stay cached, with their page tables and some buffers.
    pub fn memory_needed(&self) -> u64 {
        self.bytes + self.bytes / 128 + (8 << 20)
    }

    /// Whether the files are read again and again, because they do not fit in this much memory.
    pub fn exceeds(&self, spare: u64) -> bool {
        self.is_on_disk && self.memory_needed() > spare
    }

    /// The best size for a batch, if the caller needs `own_bytes` of the `spare` memory for each key.
    /// `None` if a large batch is no faster.
    pub fn batch_keys(&self, spare: u64, own_bytes: u64) -> Option<usize> {
        let least = self.least_keys()?;
        let bytes_a_key = BYTES_A_HASH * u64::from(1 + self.further_lines);
        let (memory, enough) = match self.exceeds(spare) {
            // Each batch reads the files once, so its size is its speed. A walk needs little cache.
            true => (
                spare - (spare / 4).max(WALK_CACHE_BYTES).min(spare / 2),
                u64::MAX,
            ),
            // Buffers never push out files that fit, and the gain levels off at a key for each line.
            false => (
                spare.saturating_sub(self.memory_needed()) / 2,
                (self.bytes / 64)
                    .min(MOST_BYTES_IN_MEMORY / bytes_a_key)
                    .max(least as u64),
            ),
        };
        // The margin keeps the caller's batch in one part, when its memory is measured and not estimated.
        let keys =
            (memory / (own_bytes + own_bytes / 8 + bytes_a_key)).min(MOST_BYTES / bytes_a_key);
        Some(keys.min(enough) as usize).filter(|&keys| keys >= least)
    }

    /// The smallest batch that is worth partitioning, if any is.
    fn least_keys(&self) -> Option<usize> {
        match self.is_on_disk {
            _ if !self.may_reorder => None,
            true => Some(LEAST_KEYS),
            false => (self.nanoseconds_saved >= 0).then_some(LEAST_KEYS_IN_MEMORY),
        }
    }

    /// A plan for the first of `keys` keys, if partitioning pays. `room` is how many the tail takes.
    pub(crate) fn plan(&self, keys: usize, room: u64) -> Option<Plan> {
        #[cfg(test)]
        if let Some(plan) = FORCED.get() {
            let keys = keys.min(plan.keys);
            return Some(Plan { keys, ..plan });
        }
        // Keys that come after a growth are searched for again. On the disk, that costs less than
        // reading the files for a few keys.
        let keys = match self.is_on_disk {
            true => keys,
            false => keys.min(room as usize),
        };
        (keys >= self.least_keys()?).then(|| self.plan_within(spare_memory(), keys))?
    }

    fn plan_within(&self, spare: u64, keys: usize) -> Option<Plan> {
        let parts = keys.div_ceil(self.batch_keys(spare, 0)?);
        let keys = keys.div_ceil(parts);
        Some(Plan {
            keys,
            // Keys of one line need any only where the tail fills up.
            lines: (keys * self.further_lines as usize).max(keys / 32),
            buckets: match self.is_on_disk {
                true => MOST_BUCKETS,
                // So that a bucket seldom overflows a sweep.
                false => (keys / (SWEEP_KEYS - SWEEP_KEYS / 16)).clamp(64, MOST_BUCKETS),
            },
            is_on_disk: self.is_on_disk,
            exceeds_memory: self.exceeds(spare),
        })
    }
}

/// Whether a batch has enough keys that its footprint is worth a look.
pub fn is_large(keys: usize) -> bool {
    #[cfg(test)]
    if FORCED.get().is_some() {
        return keys > 0;
    }
    keys >= LEAST_KEYS
}

#[cfg(test)]
thread_local! {
    /// The plan for all of this thread's batches, so that tests can partition small ones.
    pub static FORCED: std::cell::Cell<Option<Plan>> = const { std::cell::Cell::new(None) };
}

#[cfg(test)]
mod tests {
    use super::*;

    const MIB: u64 = 1 << 20;

    fn footprint(bytes: u64, is_on_disk: bool, further_lines: u32) -> Footprint {
        Footprint {
            bytes,
            is_on_disk,
            nanoseconds_saved: 0,
            further_lines,
            may_reorder: true,
        }
    }

    #[test]
    fn a_plan_keeps_within_its_share_of_the_memory() {
        let mut random = fastrand::Rng::with_seed(1);
        let mut plans = 0;
        for _ in 0..10_000 {
            let mut sized = |most_bits: u32| random.u64(..1_u64 << most_bits) >> random.u32(..12);
            let (bytes, spare, keys) = (sized(36), sized(36), sized(28) as usize + LEAST_KEYS);
            let footprint = footprint(bytes, random.bool(), random.u32(..6));
            let Some(plan) = footprint.plan_within(spare, keys) else {
                continue;
            };
            plans += 1;
            let share = match plan.exceeds_memory {
                true => spare - spare / 4,
                false => ((spare - bytes) / 2).min(MOST_BYTES_IN_MEMORY),
            };
            let taken = (plan.keys + plan.lines) as u64 * BYTES_A_HASH;
            assert!(taken <= share.min(MOST_BYTES) / 32 * 33, "{plan:?}");
            assert!(plan.keys <= keys && plan.lines >= 32, "{plan:?}");
        }
        assert!(plans > 1000);
    }

    #[test]
    fn a_batch_of_the_best_size_is_partitioned_whole() {
        for (bytes, is_on_disk) in [(4000 * MIB, true), (200 * MIB, true), (200 * MIB, false)] {
            let (footprint, spare) = (footprint(bytes, is_on_disk, 4), 1000 * MIB);
            let keys = footprint.batch_keys(spare, 50).unwrap();
            let plan = footprint.plan_within(spare - 50 * keys as u64, keys);
            assert_eq!(plan.unwrap().keys, keys);
            assert_eq!(plan.unwrap().exceeds_memory, bytes > spare);
        }
    }

    #[test]
    fn nothing_is_partitioned_without_a_gain_or_without_memory() {
        let cached = footprint(200 * MIB, false, 0);
        let small = Footprint {
            nanoseconds_saved: -1,
            ..cached
        };
        assert!(cached.batch_keys(1000 * MIB, 0).is_some());
        assert_eq!(small.batch_keys(1000 * MIB, 0), None);
        assert_eq!(cached.in_order().batch_keys(1000 * MIB, 0), None);
        assert_eq!(cached.batch_keys(215 * MIB, 0), None);
        assert_eq!(footprint(200 * MIB, true, 0).batch_keys(MIB, 0), None);
    }
}
