//! Asking the chain for keys, as readers and the writer both do.

use std::ops::Range;

use super::batch::{Call, answering};
use super::chain::Chain;
use super::link::Link;
use super::sub_filter::SubFilter;
use super::sweep::Sweep;
use crate::filter::hash::Hash;
use crate::filter::kernel::{Simd, with_simd};
use crate::filter::keys::Source;
use crate::filter::repeats::firsts;
use crate::{BatchError, Result};

/// What sets a reader's lookups apart from the writer's.
pub trait Handle {
    fn chain(&self) -> &Chain;
    /// Whether it is known, with no work, that the chain up to `last` may answer.
    fn is_ready(&self, last: &Link) -> bool;
    /// Makes sure that the chain may answer.
    fn get_ready(&self) -> Result<()>;
}

#[inline(always)]
pub fn contains(handle: &impl Handle, hash: Hash) -> Result<bool> {
    with_simd!(handle.chain().kernel, move |simd, hash| {
        let last = handle.chain().last();
        if handle.is_ready(last)
            && let Some(held) = last.holds(simd, hash)
        {
            return Ok(held);
        }
        contains_the_long_way(handle, hash)
    })
}

#[inline(never)]
fn contains_the_long_way(handle: &impl Handle, hash: Hash) -> Result<bool> {
    handle.get_ready()?;
    let chain = handle.chain();
    chain.open_short_way();
    with_simd!(chain.kernel, move |simd, hash| chain.holds(
        simd,
        0..chain.len(),
        hash
    ))
}

pub fn contains_batch(
    handle: &impl Handle,
    source: &dyn Source,
    present: &mut [bool],
) -> Result<(), BatchError> {
    answering(source.len(), present, true, |found| {
        look_up(handle, source, found, None)
    })
}

pub fn preview(
    handle: &impl Handle,
    source: &dyn Source,
    new: &mut [bool],
) -> Result<(), BatchError> {
    answering(source.len(), new, false, |answers| {
        let mut absent = Vec::new();
        let outcome = look_up(handle, source, answers, Some(&mut absent));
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

fn look_up(
    handle: &impl Handle,
    source: &dyn Source,
    found: &mut [bool],
    absent: Option<&mut Vec<Hash>>,
) -> Result<(), BatchError> {
    handle.get_ready().map_err(|error| error.after(0))?;
    let chain = handle.chain();
    chain.run_batch(
        source,
        &mut Lookup {
            chain,
            found,
            absent,
        },
    )
}

impl Chain {
    /// The long way, which checks pages and reads all of a key's lines.
    #[inline(always)]
    pub fn holds(&self, simd: impl Simd, indexes: Range<usize>, hash: Hash) -> Result<bool> {
        for sub_filter in self.newest_first(indexes) {
            if sub_filter.holds(simd, hash)? {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Lets later calls go the short way, if no page is left to check.
    #[inline(always)]
    pub fn open_short_way(&self) {
        let last = self.last();
        let mut sub_filters = self.newest_first(0..last.sub_filter.file.header.index + 1);
        if !last.is_all_checked() && sub_filters.all(SubFilter::is_checked_throughout) {
            last.note_all_checked();
        }
    }
}

/// A chain whose handle has been made ready.
impl Handle for Chain {
    #[inline(always)]
    fn chain(&self) -> &Chain {
        self
    }

    #[inline(always)]
    fn is_ready(&self, _: &Link) -> bool {
        true
    }

    fn get_ready(&self) -> Result<()> {
        Ok(())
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
            absent.extend(sweep.absent());
        }
        Ok(sweep.len())
    }

    fn single(&mut self, position: usize, hash: Hash) -> Result<()> {
        self.found[position] = contains(self.chain, hash)?;
        if let (Some(absent), false) = (&mut self.absent, self.found[position]) {
            absent.push(hash);
        }
        Ok(())
    }
}
