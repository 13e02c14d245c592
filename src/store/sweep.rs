//! Taking thousands of keys through the chain together, so that their cache misses overlap.

use std::ops::Range;

use zerocopy::IntoBytes;

use super::chain::Chain;
use super::sub_filter::SubFilter;
use crate::Result;
use crate::filter::hash::Hash;
use crate::filter::keys::Source;

/// Keys in one sweep: enough to meet a page table entry again, few enough to stay in the cache.
pub const SWEEP_KEYS: usize = 16_384;
// `drop_held` counts in 16 bits, which vectorises well.
const _: () = assert!(SWEEP_KEYS <= u16::MAX as usize);

/// Some consecutive keys of a batch, on their way through the chain.
#[derive(Default)]
pub struct Sweep {
    keys: usize,
    /// These three describe, in order, every key that is not yet found, and some that are.
    hashes: Vec<Hash>,
    origins: Vec<u32>,
    held: Vec<bool>,
    /// The outcome of the latest probes.
    matched: Vec<bool>,
    /// Where a key has several lines: the keys that have matched so far, by their place in `hashes`.
    places: Vec<u32>,
    next_lines: Vec<Hash>,
}

impl Sweep {
    /// Hashes all of the keys first. Hashing between prefetches would leave fewer of them in flight.
    pub fn start(&mut self, source: &dyn Source, keys: Range<usize>) {
        self.keys = keys.len();
        self.hashes.resize(self.keys, Hash::default());
        source.fill(keys.start, &mut self.hashes);
        self.origins.clear();
        self.origins.extend(0..self.keys as u32);
        self.held.clear();
        self.held.resize(self.keys, false);
    }

    pub fn len(&self) -> usize {
        self.keys
    }

    /// Marks the keys that these sub-filters hold.
    pub fn search(&mut self, chain: &Chain, indexes: Range<usize>) -> Result<()> {
        for sub_filter in chain.newest_first(indexes) {
            // Probing a few keys again costs less than a pass to drop them.
            self.drop_held(self.held.len() / 32);
            sub_filter.probe(&self.hashes, &mut self.matched)?;
            if sub_filter.file.header.shape.lines_per_key > 1 {
                self.probe_further_lines(sub_filter)?;
            } else {
                for (held, matched) in self.held.iter_mut().zip(&self.matched) {
                    *held |= matched;
                }
            }
        }
        Ok(())
    }

    fn probe_further_lines(&mut self, sub_filter: &SubFilter) -> Result<()> {
        const WORD: usize = size_of::<u64>();
        self.places.resize(self.matched.len(), 0);
        let mut count = 0;
        for (matched, first) in self.matched.chunks(WORD).zip((0..).step_by(WORD)) {
            // Few absent keys match, so most words are passed over.
            if <[u8; WORD]>::try_from(matched.as_bytes()).ok() != Some([0; WORD]) {
                for (&matched, place) in matched.iter().zip(first..) {
                    self.places[count] = place;
                    count += usize::from(matched);
                }
            }
        }
        self.places.truncate(count);
        self.next_lines.clear();
        self.next_lines
            .extend(self.places.iter().map(|&place| self.hashes[place as usize]));

        for _ in 1..sub_filter.file.header.shape.lines_per_key {
            self.next_lines
                .iter_mut()
                .for_each(|hash| *hash = hash.next());
            sub_filter.probe(&self.next_lines, &mut self.matched)?;
            keep_where(&self.matched, true, &mut self.next_lines, &mut self.places);
        }
        self.places
            .iter()
            .for_each(|&place| self.held[place as usize] = true);
        Ok(())
    }

    /// Drops the keys that were found, if there are more than `tolerated`.
    fn drop_held(&mut self, tolerated: usize) {
        let held: u16 = self.held.iter().map(|&held| u16::from(held)).sum();
        if usize::from(held) > tolerated {
            keep_where(&self.held, false, &mut self.hashes, &mut self.origins);
            self.held.truncate(self.hashes.len());
            self.held.fill(false);
        }
    }

    /// Sets the keys that were not found, in order, for as long as the tail has room. Returns how
    /// many of the sweep's keys, from the first on, now have their answer.
    pub fn set_absent(&mut self, tail: &SubFilter, counts_repeats: bool) -> Result<usize> {
        self.drop_held(0);
        let set = tail.set_each(&self.hashes, counts_repeats, &mut self.held)?;
        Ok(self
            .origins
            .get(set)
            .map_or(self.len(), |&origin| origin as usize))
    }

    /// Whether each of the sweep's keys was found.
    pub fn found(&mut self) -> &[bool] {
        if self.held.len() == self.len() {
            return &self.held;
        }
        self.matched.clear();
        self.matched.resize(self.keys, true);
        for (&origin, &held) in self.origins.iter().zip(&self.held) {
            self.matched[origin as usize] = held;
        }
        &self.matched
    }

    /// The hashes of the keys that were not found, in order.
    pub fn absent(&mut self) -> &[Hash] {
        self.drop_held(0);
        &self.hashes
    }
}

/// Keeps the pairs whose flag is `wanted`, with no branch to mispredict.
fn keep_where(flags: &[bool], wanted: bool, hashes: &mut Vec<Hash>, numbers: &mut Vec<u32>) {
    let mut kept = 0;
    let pairs = (&mut hashes[..flags.len()], &mut numbers[..flags.len()]);
    for (at, &flag) in flags.iter().enumerate() {
        (pairs.0[kept], pairs.1[kept]) = (pairs.0[at], pairs.1[at]);
        kept += usize::from(flag == wanted);
    }
    hashes.truncate(kept);
    numbers.truncate(kept);
}
