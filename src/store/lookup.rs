//! Asking the chain for keys, as readers and the writer both do.

use std::ops::Range;

use super::batch::{Call, answering};
use super::chain::Chain;
use super::sweep::Sweep;
use crate::filter::hash::Hash;
use crate::filter::kernel::{Simd, with_simd};
use crate::filter::keys::Source;
use crate::filter::repeats::firsts;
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
    pub fn contains_batch(
        &self,
        ready: Result<()>,
        source: &dyn Source,
        present: &mut [bool],
    ) -> Result<(), BatchError> {
        answering(source.len(), present, true, |found| {
            ready.map_err(|error| error.after(0))?;
            self.run_batch(
                source,
                &mut Lookup {
                    chain: self,
                    found,
                    absent: None,
                },
            )
        })
    }

    pub fn preview(
        &self,
        ready: Result<()>,
        source: &dyn Source,
        new: &mut [bool],
    ) -> Result<(), BatchError> {
        answering(source.len(), new, false, |answers| {
            ready.map_err(|error| error.after(0))?;
            let mut absent = Vec::new();
            let outcome = self.run_batch(
                source,
                &mut Lookup {
                    chain: self,
                    found: answers,
                    absent: Some(&mut absent),
                },
            );
            let firsts = firsts(&absent);
            let mut next = 0;
            for answer in answers {
                let is_absent = !*answer;
                *answer = is_absent & (firsts.get(next) == Some(&true));
                next += usize::from(is_absent);
            }
            outcome
        })
    }
}

struct Lookup<'a> {
    chain: &'a Chain,
    found: &'a mut [bool],
    /// Collects the keys that are not found.
    absent: Option<&'a mut Vec<Hash>>,
}

impl Call for Lookup<'_> {
    fn searches(&self) -> bool {
        true
    }

    fn sweep(&mut self, first: usize, sweep: &mut Sweep) -> Result<usize> {
        sweep.search(self.chain, 0..self.chain.len())?;
        self.found[first..][..sweep.len()].copy_from_slice(sweep.found());
        if let Some(absent) = &mut self.absent {
            absent.extend_from_slice(sweep.absent());
        }
        Ok(sweep.len())
    }

    fn single(&mut self, position: usize, hash: Hash) -> Result<()> {
        self.found[position] = self.chain.contains(hash)?;
        if let (Some(absent), false) = (&mut self.absent, self.found[position]) {
            absent.push(hash);
        }
        Ok(())
    }
}
