//! The least that an absent key can cost: its hash, and one prefetched line of each sub-filter.

use std::fs::File;

use memmap2::Mmap;
use tempfile::TempDir;
use xxhash_rust::xxh3::xxh3_128_with_seed;

use super::common::{hash_all, sweep};
use crate::workload::{Key, defaults, filled};

pub struct Floor {
    maps: Vec<Mmap>,
    _store: TempDir,
}

/// Maps each sub-filter's file of a store that nothing writes to.
pub fn map_sub_filters(store: &TempDir) -> Vec<Mmap> {
    let files =
        (0..).map_while(|index| File::open(store.path().join(format!("{index:04}.filter"))).ok());
    // SAFETY: the store is the benchmark's own, and closed.
    files
        .map(|file| unsafe { Mmap::map(&file) }.unwrap())
        .collect()
}

impl Floor {
    /// The lines are those of a real store, so that they are paged in the same way.
    pub fn new(keys: usize) -> Self {
        let store = filled(&defaults(), keys as u64);
        Self {
            maps: map_sub_filters(&store),
            _store: store,
        }
    }

    pub fn fetch(&self, keys: &[Key]) {
        let seed = std::hint::black_box(1);
        let hashes = hash_all(keys, |key| (xxh3_128_with_seed(key, seed) >> 64) as u64);
        let mut sum = 0;
        for map in self.maps.iter().rev() {
            let lines = map.as_chunks::<64>().0;
            let line = |hash| &lines[((u128::from(hash) * lines.len() as u128) >> 64) as usize];
            sweep(
                &hashes,
                |hash| line(hash).as_ptr(),
                |_, hash| sum ^= line(hash)[0],
            );
        }
        std::hint::black_box(sum);
    }
}
