//! Asking the chain for keys, as readers and the writer both do.

use super::batch::{self, Call, answering};
use super::sweep::{Sweep, SweepPool};
use crate::filter::hash::Hash;
use crate::filter::kernel::with_simd;
use crate::filter::keys::{Hashed, Source};
use crate::filter::repeats::firsts;
use crate::store::chain::Chain;
use crate::store::chain::link::Link;
use crate::{BatchError, Keys, Result};

/// A reader or a writer, as lookups see it.
pub trait Handle {
    fn chain(&self) -> &Chain;
    fn sweeps(&self) -> &SweepPool;
    /// A quick test that the chain up to `last` has every key. If it fails, `refresh` is called.
    fn is_current(&self, last: &Link) -> bool;
    /// Makes sure that the chain has every key that was inserted before this call.
    fn refresh(&self) -> Result<()>;

    #[inline(always)]
    fn hash(&self, key: &[u8]) -> Hash {
        Hash::of(key, self.chain().identity.parameters.seed)
    }

    fn hashed<'a, K: Keys + ?Sized>(&self, keys: &'a K) -> Hashed<'a, K> {
        let (seed, kernel) = (self.chain().identity.parameters.seed, self.chain().kernel);
        Hashed { keys, seed, kernel }
    }
}

#[inline(always)]
pub fn contains(handle: &impl Handle, hash: Hash) -> Result<bool> {
    with_simd!(handle.chain().kernel, move |simd, hash| {
        let last = handle.chain().last();
        if handle.is_current(last)
            && let Some(held) = last.holds(simd, hash)
        {
            return Ok(held);
        }
        contains_slow_path(handle, hash)
    })
}

#[inline(never)]
fn contains_slow_path(handle: &impl Handle, hash: Hash) -> Result<bool> {
    handle.refresh()?;
    let chain = handle.chain();
    chain.enable_fast_path();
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
    handle.refresh().map_err(|error| error.after(0))?;
    let chain = handle.chain();
    let mut lookup = Lookup {
        chain,
        found,
        absent,
    };
    batch::run(chain, handle.sweeps(), source, &mut lookup)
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
        self.found[position] = self.chain.contains(hash)?;
        if let (Some(absent), false) = (&mut self.absent, self.found[position]) {
            absent.push(hash);
        }
        Ok(())
    }
}
