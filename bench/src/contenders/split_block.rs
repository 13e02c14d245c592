//! A chain of `sbbf-rs-safe` filters with everbloom's default capacities and targets, in memory.

use sbbf_rs_safe::Filter;

use super::common::{Contender, each, hash_all, peer_hash, sweep};
use crate::workload::{ERROR_RATE, Key};

const BLOCK_BYTES: usize = 32;

/// The rate of a split-block filter with this many keys in the mean block.
fn rate(load: f64) -> f64 {
    let mut weight = (-load).exp();
    let terms = (1..200).map(|keys| {
        weight *= load / f64::from(keys);
        weight * (1.0 - (31.0_f64 / 32.0).powi(keys)).powi(8)
    });
    terms.sum()
}

#[derive(Default)]
struct Chain {
    filters: Vec<Filter>,
    room: usize,
}

impl Chain {
    fn grow(&mut self) {
        let index = self.filters.len();
        let target = ERROR_RATE * 0.15 * 0.85_f64.powi(index as i32);
        let load = (1..)
            .map(|step| 40.0 * 0.998_f64.powi(step))
            .find(|&load| rate(load) <= target);
        self.room = 1_000_000 << index;
        let blocks = (self.room as f64 / load.unwrap()) as usize;
        self.filters.push(Filter::new(8 * BLOCK_BYTES, blocks));
    }

    #[inline]
    fn holds(filters: &[Filter], hash: u64) -> bool {
        filters
            .iter()
            .rev()
            .any(|filter| filter.contains_hash(hash))
    }
}

pub fn plain(_: usize) -> Box<dyn Contender> {
    Box::new(Chain::default())
}

impl Contender for Chain {
    fn insert(&mut self, keys: &[Key], new: &mut [bool]) {
        each(keys, new, |key| {
            if self.room == 0 {
                self.grow();
            }
            let (tail, sealed) = self.filters.split_last_mut().unwrap();
            let hash = peer_hash(key);
            let new = !Self::holds(sealed, hash) && !tail.insert_hash(hash);
            self.room -= usize::from(new);
            new
        });
    }

    fn contains(&self, keys: &[Key], present: &mut [bool]) {
        each(keys, present, |key| {
            Self::holds(&self.filters, peer_hash(key))
        });
    }

    fn bytes(&self) -> u64 {
        self.filters
            .iter()
            .map(|filter| filter.as_bytes().len() as u64)
            .sum()
    }
}

/// The same chain, swept a filter at a time with prefetching, which its API does not offer.
struct Prefetched(Chain);

pub fn prefetched(_: usize) -> Box<dyn Contender> {
    Box::new(Prefetched(Chain::default()))
}

/// Where `sbbf-rs` looks for a hash.
fn block_finder(filter: &Filter) -> impl Fn(u64) -> *const u8 + use<> {
    let (start, blocks) = (
        filter.as_bytes().as_ptr(),
        filter.as_bytes().len() / BLOCK_BYTES,
    );
    move |hash| start.wrapping_add((((hash >> 32) * blocks as u64) >> 32) as usize * BLOCK_BYTES)
}

fn search(filters: &[Filter], keys: &[Key], found: &mut [bool]) -> Vec<u64> {
    let hashes = hash_all(keys, peer_hash);
    found.fill(false);
    for filter in filters.iter().rev() {
        sweep(&hashes, block_finder(filter), |at, hash| {
            found[at] |= filter.contains_hash(hash)
        });
    }
    hashes
}

impl Contender for Prefetched {
    /// Grows a batch early rather than in the middle of one.
    fn insert(&mut self, keys: &[Key], found: &mut [bool]) {
        let chain = &mut self.0;
        if chain.room < keys.len() {
            chain.grow();
        }
        let (tail, sealed) = chain.filters.split_last_mut().unwrap();
        let hashes = search(sealed, keys, found);
        sweep(&hashes, block_finder(tail), |at, hash| {
            found[at] = found[at] || tail.insert_hash(hash);
            chain.room -= usize::from(!found[at]);
        });
    }

    fn contains(&self, keys: &[Key], present: &mut [bool]) {
        search(&self.0.filters, keys, present);
    }

    fn bytes(&self) -> u64 {
        self.0.bytes()
    }
}
