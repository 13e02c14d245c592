//! The Rust peers that are used just as they come.

use fastbloom::BloomFilter;
use growable_bloom_filter::GrowableBloom;

use super::common::{Contender, each, peer_hash};
use crate::workload::{ERROR_RATE, Key};

pub fn growable(_: usize) -> Box<dyn Contender> {
    Box::new(GrowableBloom::new(ERROR_RATE, 1_000_000))
}

/// It has no choice of hasher. A `u128` spares it the length that a byte array would add.
impl Contender for GrowableBloom {
    fn insert(&mut self, keys: &[Key], new: &mut [bool]) {
        each(keys, new, |key| {
            GrowableBloom::insert(self, u128::from_le_bytes(*key))
        });
    }

    fn contains(&self, keys: &[Key], present: &mut [bool]) {
        each(keys, present, |key| {
            GrowableBloom::contains(self, u128::from_le_bytes(*key))
        });
    }

    fn bytes(&self) -> u64 {
        postcard::to_allocvec(self).unwrap().len() as u64
    }
}

/// It grows by doubling, but must be told the most keys that it will get. That is taken to be ten times
/// the true number.
pub fn qfilter(keys: usize) -> Box<dyn Contender> {
    Box::new(qfilter::Filter::new_resizeable(1_000_000, 10 * keys as u64, ERROR_RATE).unwrap())
}

impl Contender for qfilter::Filter {
    fn insert(&mut self, keys: &[Key], new: &mut [bool]) {
        each(keys, new, |key| {
            self.insert_fingerprint(false, peer_hash(key)).unwrap()
        });
    }

    fn contains(&self, keys: &[Key], present: &mut [bool]) {
        each(keys, present, |key| {
            self.contains_fingerprint(peer_hash(key))
        });
    }

    fn bytes(&self) -> u64 {
        self.memory_usage() as u64
    }
}

pub fn fastbloom(keys: usize) -> Box<dyn Contender> {
    Box::new(BloomFilter::with_false_pos(ERROR_RATE).expected_items(keys))
}

impl Contender for BloomFilter {
    fn insert(&mut self, keys: &[Key], answers: &mut [bool]) {
        each(keys, answers, |key| self.insert_hash(peer_hash(key)));
    }

    fn contains(&self, keys: &[Key], present: &mut [bool]) {
        each(keys, present, |key| self.contains_hash(peer_hash(key)));
    }

    fn bytes(&self) -> u64 {
        self.num_bits() as u64 / 8
    }
}
