//! Taking a partitioned batch through one sub-filter at a time, so that a disk reads each in sequence.

use std::ops::Range;

use super::footprint::Plan;
use super::partition::{ABSENT, CANDIDATE, FOUND, Mark, Partition};
use super::sweep::Sweep;
use crate::Result;
use crate::filter::hash::Hash;
use crate::filter::probe::Lines;
use crate::store::chain::Chain;
use crate::store::chain::paging::Passage;
use crate::store::chain::sub_filter::SubFilter;

/// Some consecutive keys of a large batch, on their way through the chain.
pub struct Walk {
    pub keys: Partition,
    /// The lines of some of those keys. A key's later lines lie anywhere, so they need sorting again.
    pub lines: Partition,
    pub walker: Walker,
}

/// Takes a partition through a sub-filter.
pub struct Walker {
    pub plan: Plan,
    pub sweep: Sweep,
}

impl Walker {
    /// [`Partition::walk`], with the pages that the absent keys pick asked for ahead. If the store
    /// exceeds its memory, `left_behind` hears of the pages that the walk is done with.
    pub fn walk(
        &mut self,
        partition: &mut Partition,
        sub_filter: &SubFilter,
        mark: Mark,
        mut left_behind: impl FnMut(Range<u64>),
        mut visit: impl FnMut(&mut Sweep) -> Result<()>,
    ) -> Result<()> {
        if !self.plan.is_on_disk {
            return partition.walk(&mut self.sweep, mark, visit);
        }
        let mut passage = Passage::new(&sub_filter.file);
        partition.walk(&mut self.sweep, mark, |sweep| {
            let pages = sweep.pages(sub_filter.file.lines().first_only());
            if self.plan.exceeds_memory
                && let Some(released) = pages.first().and_then(|&next| passage.release_before(next))
            {
                left_behind(released);
            }
            passage.request(&pages);
            visit(sweep)
        })
    }

    /// Gives `mark` to each absent hash whose own line matches. That verifies the line's page.
    pub fn probe(
        &mut self,
        partition: &mut Partition,
        sub_filter: &SubFilter,
        mark: Mark,
    ) -> Result<()> {
        self.walk(partition, sub_filter, mark, drop, |sweep| {
            sweep.search_first_lines(sub_filter)
        })
    }
}

impl Walk {
    /// `None` if the system refuses the memory.
    pub fn new(plan: Plan, sweep: Sweep) -> Option<Self> {
        Some(Self {
            keys: Partition::new(plan.keys, plan.buckets)?,
            lines: Partition::new(plan.lines, plan.buckets)?,
            walker: Walker { plan, sweep },
        })
    }

    /// Marks the keys that `search` finds in their sweeps.
    pub fn each_sweep(&mut self, search: impl FnMut(&mut Sweep) -> Result<()>) -> Result<()> {
        self.keys.walk(&mut self.walker.sweep, FOUND, search)
    }

    /// Marks the keys that these sub-filters hold.
    pub fn search(&mut self, chain: &Chain, indexes: Range<usize>) -> Result<()> {
        if indexes.is_empty() {
            return Ok(());
        }
        if !self.walker.plan.is_on_disk {
            return self.each_sweep(|sweep| sweep.search(chain, indexes.clone()));
        }
        for sub_filter in chain.newest_first(indexes) {
            match sub_filter.file.header.shape.lines_per_key {
                1 => self.walker.probe(&mut self.keys, sub_filter, FOUND)?,
                _ => self.search_several_lines(sub_filter).inspect_err(|_| {
                    // A window may search again, in other sub-filters.
                    self.keys.remark(0..self.keys.len(), CANDIDATE, || ABSENT)
                })?,
            }
        }
        Ok(())
    }

    /// Few keys match their first line by chance. So all other lines of those that do are tested
    /// together, which reads the file twice, and not once for each line.
    fn search_several_lines(&mut self, sub_filter: &SubFilter) -> Result<()> {
        self.walker.probe(&mut self.keys, sub_filter, CANDIDATE)?;
        let (mut first, mut left) = (0, self.keys.count(CANDIDATE));
        while left > 0 {
            let round = self.spread(sub_filter.file.lines(), 1, CANDIDATE, first, left);
            self.walker.probe(&mut self.lines, sub_filter, FOUND)?;
            self.judge(&round);
            (first, left) = (round.positions.end, left - round.keys);
        }
        Ok(())
    }

    /// Fills `self.lines` with the lines, but for the first `skipped`, of the next keys from position
    /// `first` on that have this mark. It takes as many keys as fit, up to `most`, which must be there.
    pub fn spread(
        &mut self,
        lines: Lines,
        skipped: usize,
        mark: Mark,
        first: usize,
        most: usize,
    ) -> Round {
        let lines_a_key = lines.per_key() - skipped;
        let keys = most.min(self.lines.capacity() / lines_a_key);
        let mut marked = self.keys.marked(first, mark);
        let (mut end, mut hash, mut left) = (first, Hash::default(), 0);
        self.lines
            .fill(keys * lines_a_key, lines.count(), |_, hashes| {
                for slot in hashes {
                    if left == 0 {
                        let (position, own) = marked.next().expect("that many keys have the mark");
                        hash = (0..skipped).fold(own, |hash, _| hash.next());
                        (end, left) = (position + 1, lines_a_key);
                    } else {
                        hash = hash.next();
                    }
                    (*slot, left) = (hash, left - 1);
                }
            });
        Round {
            positions: first..end,
            mark,
            keys,
            lines_a_key,
        }
    }

    /// Marks a round's keys as found if all of their lines were, and otherwise as absent. Returns how
    /// many are absent.
    pub fn judge(&mut self, round: &Round) -> usize {
        let (mut lines, mut absent) = (self.lines.marks(), 0);
        self.keys.remark(round.positions.clone(), round.mark, || {
            let own = lines.by_ref().take(round.lines_a_key);
            let mark = own.fold(FOUND, |all, line| all & line);
            absent += usize::from(mark == ABSENT);
            mark
        });
        absent
    }
}

/// The keys whose lines are partitioned together: those with one mark, among some positions.
pub struct Round {
    pub positions: Range<usize>,
    mark: Mark,
    pub keys: usize,
    lines_a_key: usize,
}
