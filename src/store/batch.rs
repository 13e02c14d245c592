//! Taking many keys through the chain together, so that their cache misses overlap.

use std::ops::Range;

use super::chain::Chain;
use super::sub_filter::SubFilter;
use crate::filter::hash::Hash;
use crate::filter::kernel::with_simd;
use crate::{BatchError, Error, Keys, Result};

/// Keys in one sweep: enough to amortise its start, few enough to stay in the cache.
const SWEEP_KEYS: usize = 4096;
/// Up to this many keys go one by one, after all of their lines have been asked for.
const FEW_KEYS: usize = 32;

/// A batch, seen as hashes.
pub trait Source {
    fn len(&self) -> usize;
    fn fill(&self, first: usize, hashes: &mut [Hash]);
}

pub struct Hashed<'a, K: ?Sized> {
    keys: &'a K,
    seed: u64,
}

impl<K: Keys + ?Sized> Source for Hashed<'_, K> {
    fn len(&self) -> usize {
        self.keys.len()
    }

    fn fill(&self, first: usize, hashes: &mut [Hash]) {
        for (hash, index) in hashes.iter_mut().zip(first..) {
            *hash = Hash::of(self.keys.key(index), self.seed);
        }
    }
}

impl Source for &[Hash] {
    fn len(&self) -> usize {
        <[Hash]>::len(self)
    }

    fn fill(&self, first: usize, hashes: &mut [Hash]) {
        hashes.copy_from_slice(&self[first..][..hashes.len()]);
    }
}

/// Hashes, each with the position in the sweep of the key that it came from.
#[derive(Default)]
struct Probes {
    hashes: Vec<Hash>,
    origins: Vec<u32>,
}

/// Some of a batch's keys, on their way through the chain.
#[derive(Default)]
pub struct Sweep {
    found: Vec<bool>,
    /// In order: every key not yet found, and `stale` that are.
    pending: Probes,
    stale: usize,
    hits: Vec<u32>,
    /// The keys that matched on their lines so far, where a key has several.
    survivors: [Probes; 2],
}

impl Sweep {
    fn start(&mut self, source: &dyn Source, first: usize, keys: usize) {
        self.found.clear();
        self.found.resize(keys, false);
        self.pending.hashes.resize(keys, Hash::default());
        source.fill(first, &mut self.pending.hashes);
        self.pending.origins.clear();
        self.pending.origins.extend(0..keys as u32);
        self.stale = 0;
    }

    pub fn len(&self) -> usize {
        self.found.len()
    }

    /// Marks the keys that these sub-filters hold.
    pub fn search(&mut self, chain: &Chain, indexes: Range<usize>) -> Result<()> {
        for sub_filter in chain.newest_first(indexes) {
            // Probing a few keys again costs less than a pass to drop them.
            if self.stale > self.pending.hashes.len() / 32 {
                self.drop_found();
            }
            self.search_one(sub_filter)?;
        }
        Ok(())
    }

    fn search_one(&mut self, sub_filter: &SubFilter) -> Result<()> {
        let (kernel, lines) = (sub_filter.file.kernel, sub_filter.file.lines());
        let [mut next, mut spare] = self.survivors.each_mut();
        let mut probes = &mut self.pending;
        for round in 1..sub_filter.file.header.shape.lines_per_key {
            sub_filter.admit_all(probes.hashes.iter().copied())?;
            self.hits.resize(self.found.len(), 0);
            let hits = &mut self.hits[..];
            let count = with_simd!(kernel, |simd| {
                let mut count = 0;
                lines.sweep(simd, &probes.hashes, |at, hit| {
                    hits[count] = at as u32;
                    count += usize::from(hit);
                });
                count
            });
            let hits = hits[..count].iter().map(|&at| at as usize);
            next.hashes.clear();
            next.hashes
                .extend(hits.clone().map(|at| probes.hashes[at].next()));
            next.origins.clear();
            next.origins.extend(hits.map(|at| probes.origins[at]));
            std::mem::swap(&mut probes, &mut next);
            if round == 1 {
                // The pending keys are still needed for the next sub-filter.
                std::mem::swap(&mut next, &mut spare);
            }
        }
        sub_filter.admit_all(probes.hashes.iter().copied())?;
        let (found, origins) = (&mut self.found[..], &probes.origins[..]);
        self.stale += with_simd!(kernel, |simd| {
            let mut count = 0;
            lines.sweep(simd, &probes.hashes, |at, hit| {
                found[origins[at] as usize] |= hit;
                count += usize::from(hit);
            });
            count
        });
        Ok(())
    }

    fn drop_found(&mut self) {
        if std::mem::take(&mut self.stale) == 0 {
            return;
        }
        let Probes { hashes, origins } = &mut self.pending;
        let mut kept = 0;
        for at in 0..hashes.len() {
            let origin = origins[at];
            (hashes[kept], origins[kept]) = (hashes[at], origin);
            kept += usize::from(!self.found[origin as usize]);
        }
        hashes.truncate(kept);
        origins.truncate(kept);
    }

    /// Sets the keys that were not found, in order, for as long as the tail has room. Returns how
    /// many of the sweep's keys, from the first on, now have their answer.
    pub fn set_absent(&mut self, tail: &SubFilter, count_repeats: bool) -> Result<usize> {
        self.drop_found();
        let (found, origins) = (&mut self.found[..], &self.pending.origins[..]);
        let set = match tail.room() {
            0 => 0,
            _ => tail.set_each(&self.pending.hashes, count_repeats, |at, new| {
                found[origins[at] as usize] = !new;
            })?,
        };
        Ok(origins
            .get(set)
            .map_or(found.len(), |&origin| origin as usize))
    }
}

/// Some consecutive keys' answers.
pub struct Answers<'a> {
    /// The first key's position in the batch.
    pub first: usize,
    pub found: &'a [bool],
    /// Every key that was not found, and perhaps others, with positions in `found`.
    hashes: &'a [Hash],
    origins: &'a [u32],
}

impl Answers<'_> {
    pub fn range(&self) -> Range<usize> {
        self.first..self.first + self.found.len()
    }

    /// The position in the batch and the hash of each key that a lookup did not find.
    pub fn absent(&self) -> impl Iterator<Item = (usize, Hash)> {
        let keys = self
            .origins
            .iter()
            .map(|&origin| origin as usize)
            .zip(self.hashes);
        keys.filter(|&(origin, _)| !self.found[origin])
            .map(|(origin, &hash)| (self.first + origin, hash))
    }
}

impl Chain {
    pub fn hashed<'a, K: Keys + ?Sized>(&self, keys: &'a K) -> Hashed<'a, K> {
        let seed = self.identity.parameters.seed;
        Hashed { keys, seed }
    }

    /// Takes a batch through `sweep`, which says how many keys it settled, or else key by key
    /// through `single`, which says whether one was found. So growth and failure happen only in
    /// `single`, at exactly the key where they would without a batch.
    pub fn run_batch(
        &self,
        source: &dyn Source,
        searches: bool,
        mut sweep: impl FnMut(&mut Sweep) -> Result<usize>,
        mut single: impl FnMut(Hash) -> Result<bool>,
        mut answer: impl FnMut(Answers),
    ) -> Result<(), BatchError> {
        let (mut first, end) = (0, source.len());
        let mut keys = Sweep::default();
        while first < end {
            if end - first > FEW_KEYS {
                keys.start(source, first, SWEEP_KEYS.min(end - first));
                let settled = sweep(&mut keys).unwrap_or(0);
                let Probes { hashes, origins } = &keys.pending;
                if settled > 0 {
                    answer(Answers {
                        first,
                        found: &keys.found[..settled],
                        hashes,
                        origins,
                    });
                }
                first += settled;
                if settled == keys.len() {
                    continue;
                }
            }
            let few = &mut [Hash::default(); FEW_KEYS][..FEW_KEYS.min(end - first)];
            source.fill(first, few);
            let length = self.len();
            for sub_filter in self.newest_first(if searches { 0 } else { length - 1 }..length) {
                let lines = sub_filter.file.lines();
                few.iter().for_each(|&hash| lines.prefetch(hash));
            }
            for &hash in &*few {
                let found = single(hash).map_err(|error| error.after(first))?;
                answer(Answers {
                    first,
                    found: &[found],
                    hashes: &[hash],
                    origins: &[0],
                });
                first += 1;
            }
        }
        Ok(())
    }
}

/// Runs a batch call that has an answer for each key. After an error, the answers that it did not
/// give are set to `present`, whichever value that is for the call.
pub fn answering(
    keys: usize,
    answers: &mut [bool],
    present: bool,
    call: impl FnOnce(&mut [bool]) -> Result<(), BatchError>,
) -> Result<(), BatchError> {
    match answers.len() {
        room if room == keys => call(answers),
        room => Err(Error::invalid(format!(
            "a batch of {keys} keys has room for {room} answers"
        ))
        .after(0)),
    }
    .inspect_err(|failure| answers[failure.applied..].fill(present))
}
