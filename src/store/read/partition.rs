//! A large batch, grouped by the top bits of the hash that picks a key's line. In every sub-filter the
//! line rises with that hash, so taking the groups in turn walks each file in address order.

use std::ops::Range;

use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout};

use super::sweep::{SWEEP_KEYS, Sweep};
use crate::Result;
use crate::filter::hash::Hash;
use crate::filter::kernel::prefetch;
use crate::os::memory::Scratch;

/// Keys that are sorted together. That is done within the processor's second cache.
const RUN_KEYS: usize = 32_768;
const _: () = assert!(RUN_KEYS <= u16::MAX as usize);
pub const MOST_BUCKETS: usize = 1024;
/// The memory for each hash, rounded up.
pub const BYTES_A_HASH: u64 = size_of::<Run>().div_ceil(RUN_KEYS) as u64;

/// What is known of a key. It is a number, so that loops over marks become vector instructions.
pub type Mark = u8;
pub const ABSENT: Mark = 0;
pub const FOUND: Mark = 1;
/// Its first line matched, and the others are still to be tested.
pub const CANDIDATE: Mark = 2;

/// Picks a hash's bucket by its line in one sub-filter, so that no line of that is split between two
/// buckets. Keys that share a line have to keep their order when their bits are set.
#[derive(Clone, Copy)]
struct Grid {
    lines: usize,
    /// Buckets for each line, as a fixed-point number.
    factor: usize,
}

impl Grid {
    const POINT: u32 = usize::BITS - 1 - MOST_BUCKETS.ilog2();

    fn new(lines: usize, buckets: usize) -> Self {
        let factor = (buckets << Self::POINT) / lines;
        Self { lines, factor }
    }

    #[inline(always)]
    fn bucket(self, hash: &Hash) -> usize {
        (hash.index(self.lines) * self.factor) >> Self::POINT
    }
}

/// Consecutive keys, sorted by bucket. A bucket's keys keep their order.
#[derive(FromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(C)]
struct Run {
    hashes: [Hash; RUN_KEYS],
    marks: [Mark; RUN_KEYS],
    /// For each key in the caller's order, where it is in `hashes` and `marks`.
    slots: [u16; RUN_KEYS],
    /// Where each bucket starts, and the last one ends. The padding makes a run whole cache lines.
    bounds: [u16; MOST_BUCKETS + 32],
}

impl Run {
    /// A counting sort. The remainders change nothing, and save the bounds checks.
    fn sort(&mut self, hashes: &[Hash], grid: Grid, buckets: usize) {
        let bucket = |hash: &Hash| grid.bucket(hash) % MOST_BUCKETS;
        let mut next = [0_u32; MOST_BUCKETS];
        hashes.iter().for_each(|hash| next[bucket(hash)] += 1);
        let mut end = 0;
        for (next, bound) in next[..buckets].iter_mut().zip(&mut self.bounds[1..]) {
            (*next, end) = (end, end + *next);
            *bound = end as u16;
        }
        for (hash, slot) in hashes.iter().zip(&mut self.slots) {
            let next = &mut next[bucket(hash)];
            let place = *next;
            *next = place + 1;
            (self.hashes[place as usize % RUN_KEYS], *slot) = (*hash, place as u16);
        }
        self.marks[..hashes.len()].fill(ABSENT);
    }

    fn bucket(&self, bucket: usize) -> Range<usize> {
        self.bounds[bucket].into()..self.bounds[bucket + 1].into()
    }

    fn prefetch(&self, bucket: usize) {
        const HASHES_A_LINE: usize = 4;
        let (slots, first) = (self.bucket(bucket), self.hashes.as_ptr());
        prefetch(self.marks.as_ptr().wrapping_add(slots.start));
        for slot in (slots.start..slots.end + HASHES_A_LINE - 1).step_by(HASHES_A_LINE) {
            prefetch(first.wrapping_add(slot));
        }
    }
}

/// Hashes, each with a mark. A key's *position* is its place in the order that they came in.
pub struct Partition {
    /// The runs, and a spare one.
    memory: Scratch,
    capacity: usize,
    buckets: usize,
    len: usize,
    whole_lines: usize,
}

impl Partition {
    /// `None` if the system refuses the memory.
    pub fn new(capacity: usize, buckets: usize) -> Option<Self> {
        assert!((1..=MOST_BUCKETS).contains(&buckets));
        let bytes = (capacity.div_ceil(RUN_KEYS) + 1) * size_of::<Run>();
        Some(Self {
            memory: Scratch::new(bytes).ok()?,
            capacity,
            buckets,
            len: 0,
            whole_lines: 0,
        })
    }

    pub fn len(&self) -> usize {
        self.len
    }

    pub fn capacity(&self) -> usize {
        self.capacity
    }

    /// Whether the keys of each line are in order, in a sub-filter of this many lines.
    pub fn keeps_whole(&self, lines: usize) -> bool {
        self.whole_lines == lines
    }

    fn runs(&self) -> &[Run] {
        let runs = <[Run]>::ref_from_prefix(self.memory.bytes());
        runs.expect("a map is aligned").0
    }

    fn runs_mut(&mut self) -> &mut [Run] {
        let runs = <[Run]>::mut_from_prefix(self.memory.bytes_mut());
        runs.expect("a map is aligned").0
    }

    /// Replaces the contents with `count` absent keys. `hash` fills a slice with those from a position on.
    /// The buckets will [keep whole](Self::keeps_whole) the lines of a sub-filter that has this many.
    pub fn fill(&mut self, count: usize, lines: usize, mut hash: impl FnMut(usize, &mut [Hash])) {
        assert!(count <= self.capacity);
        (self.len, self.whole_lines) = (count, lines);
        let (grid, buckets) = (Grid::new(lines, self.buckets), self.buckets);
        for first in (0..count).step_by(RUN_KEYS) {
            let [run, next, ..] = &mut self.runs_mut()[first / RUN_KEYS..] else {
                unreachable!("there is a spare run")
            };
            // The next run is free, and is in the cache when its own turn comes.
            let unsorted = &mut next.hashes[..RUN_KEYS.min(count - first)];
            hash(first, unsorted);
            run.sort(unsorted, grid, buckets);
        }
    }

    /// The keys from position `first` on, with their positions, if they have this mark.
    pub fn marked(&self, first: usize, mark: Mark) -> impl Iterator<Item = (usize, Hash)> {
        let runs = self.runs();
        (first..self.len).filter_map(move |position| {
            let run = &runs[position / RUN_KEYS];
            let slot = usize::from(run.slots[position % RUN_KEYS]) % RUN_KEYS;
            (run.marks[slot] == mark).then(|| (position, run.hashes[slot]))
        })
    }

    /// Each key's mark, by position.
    pub fn marks(&self) -> impl Iterator<Item = Mark> {
        let runs = self.runs();
        (0..self.len).map(|position| {
            let run = &runs[position / RUN_KEYS];
            run.marks[usize::from(run.slots[position % RUN_KEYS]) % RUN_KEYS]
        })
    }

    /// Gives a new mark to each key at these positions that has the `old` one, in order.
    pub fn remark(&mut self, positions: Range<usize>, old: Mark, mut new: impl FnMut() -> Mark) {
        let runs = self.runs_mut();
        for position in positions {
            let run = &mut runs[position / RUN_KEYS];
            let mark = &mut run.marks[usize::from(run.slots[position % RUN_KEYS]) % RUN_KEYS];
            if *mark == old {
                *mark = new();
            }
        }
    }

    /// How many keys have this mark.
    pub fn count(&self, mark: Mark) -> usize {
        let counts = self.runs().iter().zip((0..self.len).step_by(RUN_KEYS));
        let counts = counts.map(|(run, first)| {
            let marks = &run.marks[..RUN_KEYS.min(self.len - first)];
            (marks.iter()).fold(0, |count, &other| count + u16::from(other == mark))
        });
        counts.map(usize::from).sum()
    }

    /// Says for the first keys, as many as there are `answers`, whether they have this mark.
    pub fn answer(&self, mark: Mark, answers: &mut [bool]) {
        assert!(answers.len() <= self.len);
        for (run, answers) in self.runs().iter().zip(answers.chunks_mut(RUN_KEYS)) {
            for (answer, &slot) in answers.iter_mut().zip(&run.slots) {
                *answer = run.marks[usize::from(slot) % RUN_KEYS] == mark;
            }
        }
    }

    /// Takes all keys through `visit`, bucket after bucket and within a bucket by position. A sweep
    /// starts with the keys found that are not `ABSENT`, and those that `visit` finds get `mark`.
    pub fn walk(
        &mut self,
        sweep: &mut Sweep,
        mark: Mark,
        mut visit: impl FnMut(&mut Sweep) -> Result<()>,
    ) -> Result<()> {
        const RUNS_AHEAD: usize = 8;
        let (buckets, used) = (self.buckets, self.len.div_ceil(RUN_KEYS));
        let runs = &mut self.runs_mut()[..used];
        // Where the sweep's keys are from.
        let mut parts: Vec<(usize, Range<usize>)> = Vec::new();
        sweep.clear();
        for bucket in 0..buckets {
            for index in 0..used {
                if let Some(later) = runs.get(index + RUNS_AHEAD) {
                    later.prefetch(bucket);
                }
                let mut rest = runs[index].bucket(bucket);
                loop {
                    let slots = rest.start..rest.end.min(rest.start + SWEEP_KEYS - sweep.len());
                    let run = &runs[index];
                    let found = run.marks[slots.clone()].iter().map(|&mark| mark != ABSENT);
                    sweep.extend(&run.hashes[slots.clone()], found);
                    rest.start = slots.end;
                    parts.push((index, slots));
                    if rest.is_empty() {
                        break;
                    }
                    finish_sweep(runs, &mut parts, sweep, mark, &mut visit)?;
                }
            }
            finish_sweep(runs, &mut parts, sweep, mark, &mut visit)?;
        }
        Ok(())
    }
}

/// Visits the sweep, marks its keys in the `parts` that they came from, and empties both.
fn finish_sweep(
    runs: &mut [Run],
    parts: &mut Vec<(usize, Range<usize>)>,
    sweep: &mut Sweep,
    new_mark: Mark,
    visit: &mut impl FnMut(&mut Sweep) -> Result<()>,
) -> Result<()> {
    if sweep.len() > 0 {
        visit(sweep)?;
    }
    let mut found = sweep.found();
    for (index, slots) in parts.drain(..) {
        let own;
        (own, found) = found.split_at(slots.len());
        for (mark, &is_found) in runs[index].marks[slots].iter_mut().zip(own) {
            *mark |= new_mark * Mark::from(is_found & (*mark == ABSENT));
        }
    }
    sweep.clear();
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_walk_goes_by_bucket_and_then_by_position_however_skewed_the_keys() {
        const LINES: usize = 1500;
        let mut random = fastrand::Rng::with_seed(1);
        for (count, buckets, kinds) in [
            (0, 1, 1),
            (100, MOST_BUCKETS, 50),
            (RUN_KEYS, 1, 1000),
            (2 * RUN_KEYS + 5, 7, 3),
            (3 * RUN_KEYS - 1, MOST_BUCKETS, 100_000),
        ] {
            let hashes: Vec<_> = (0..count as u64)
                .map(|position| Hash {
                    line: Hash::of(&random.u32(..kinds).to_le_bytes(), 0).line,
                    lanes: position,
                })
                .collect();
            let mut partition = Partition::new(count, buckets).unwrap();
            partition.fill(count, LINES, |first, part| {
                part.copy_from_slice(&hashes[first..][..part.len()])
            });
            let mut walked = Vec::new();
            for (divisor, mark) in [(3, FOUND), (2, CANDIDATE)] {
                walked.clear();
                let visit = |sweep: &mut Sweep| {
                    let (hashes, found) = sweep.hashes_and_found();
                    assert!((1..=SWEEP_KEYS).contains(&hashes.len()));
                    walked.extend_from_slice(hashes);
                    for (hash, found) in hashes.iter().zip(found) {
                        *found |= hash.lanes % divisor == 0;
                    }
                    Ok(())
                };
                partition.walk(&mut Sweep::default(), mark, visit).unwrap();
            }
            let mut sorted = hashes.clone();
            sorted.sort_by_key(|hash| Grid::new(LINES, buckets).bucket(hash));
            assert!(walked == sorted);
            let mut latest = [None; LINES];
            for hash in &walked {
                assert!(latest[hash.index(LINES)].replace(hash.lanes) < Some(hash.lanes));
            }
            let expected = [FOUND, ABSENT, CANDIDATE, FOUND, CANDIDATE, ABSENT];
            let expected = expected.into_iter().cycle().take(count);
            assert!(partition.marks().eq(expected));
            assert_eq!(partition.count(FOUND), count.div_ceil(3));
            let found = partition.marked(0, FOUND);
            assert!(found.eq(hashes.iter().copied().enumerate().step_by(3)));
        }
    }
}
