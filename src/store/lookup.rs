//! Asking the chain for keys, as readers and the writer both do.

use std::ops::Range;

use super::batch::{Answers, Source, answering};
use super::chain::Chain;
use crate::filter::hash::{Hash, Hashes};
use crate::filter::kernel::{Simd, with_simd};
use crate::{BatchError, Result};

impl Chain {
    #[inline(always)]
    pub fn holds(&self, simd: impl Simd, indexes: Range<usize>, hash: Hash) -> Result<bool> {
        for sub_filter in self.newest_first(indexes) {
            if sub_filter.holds(simd, hash)? {
                return Ok(true);
            }
        }
        Ok(false)
    }

    #[inline]
    pub fn contains(&self, hash: Hash) -> Result<bool> {
        with_simd!(self.kernel, |simd| self.holds(simd, 0..self.len(), hash))
    }

    /// `ready` is whether the handle may answer at all.
    fn look_up(
        &self,
        ready: Result<()>,
        source: &dyn Source,
        answer: impl FnMut(Answers),
    ) -> Result<(), BatchError> {
        ready.map_err(|error| error.after(0))?;
        self.run_batch(
            source,
            true,
            |sweep| sweep.search(self, 0..self.len()).map(|()| sweep.len()),
            |hash| self.contains(hash),
            answer,
        )
    }

    pub fn contains_batch(
        &self,
        ready: Result<()>,
        source: &dyn Source,
        present: &mut [bool],
    ) -> Result<(), BatchError> {
        answering(source.len(), present, true, |present| {
            self.look_up(ready, source, |answers| {
                present[answers.range()].copy_from_slice(answers.found)
            })
        })
    }

    pub fn preview(
        &self,
        ready: Result<()>,
        source: &dyn Source,
        new: &mut [bool],
    ) -> Result<(), BatchError> {
        answering(source.len(), new, false, |new| {
            let mut seen = Hashes::default();
            self.look_up(ready, source, |answers| {
                new[answers.range()].fill(false);
                for (position, hash) in answers.absent() {
                    if seen.is_empty() {
                        seen.reserve(new.len() - position);
                    }
                    new[position] = seen.insert(hash);
                }
            })
        })
    }
}
