//! Boost.Bloom's `fast_multiblock64<8>`, through its bulk calls. Its insert gives no answers.

use std::ffi::c_void;

use super::common::Contender;
use crate::workload::{ERROR_RATE, Key};

unsafe extern "C" {
    safe fn boost_bloom_new(keys: usize, error_rate: f64) -> *mut c_void;
    fn boost_bloom_free(filter: *mut c_void);
    fn boost_bloom_bits(filter: *const c_void) -> usize;
    fn boost_bloom_insert(filter: *mut c_void, keys: *const Key, count: usize);
    fn boost_bloom_contains(
        filter: *const c_void,
        keys: *const Key,
        count: usize,
        present: *mut bool,
    );
}

struct Boost(*mut c_void);

pub fn start(keys: usize) -> Box<dyn Contender> {
    Box::new(Boost(boost_bloom_new(keys, ERROR_RATE)))
}

fn aligned(keys: &[Key]) -> *const Key {
    assert!(keys.as_ptr().cast::<u64>().is_aligned());
    keys.as_ptr()
}

impl Contender for Boost {
    fn insert(&mut self, keys: &[Key], _: &mut [bool]) {
        // SAFETY: the filter is live, and there are this many aligned keys.
        unsafe { boost_bloom_insert(self.0, aligned(keys), keys.len()) }
    }

    fn contains(&self, keys: &[Key], present: &mut [bool]) {
        assert_eq!(keys.len(), present.len());
        // SAFETY: as above, and there is room for each answer.
        unsafe { boost_bloom_contains(self.0, aligned(keys), keys.len(), present.as_mut_ptr()) }
    }

    fn bytes(&self) -> u64 {
        // SAFETY: the filter is live.
        unsafe { boost_bloom_bits(self.0) as u64 / 8 }
    }
}

impl Drop for Boost {
    fn drop(&mut self) {
        // SAFETY: the filter is live, and is not used again.
        unsafe { boost_bloom_free(self.0) }
    }
}
