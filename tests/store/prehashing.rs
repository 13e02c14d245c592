//! Keys that come with their hashes.

use std::cell::Cell;

use everbloom::{Keys, Prehashed, Writer};

use crate::{numbered, options};

struct Hashed {
    keys: Vec<([u8; 8], Prehashed)>,
    keys_read: Cell<usize>,
}

impl Keys for Hashed {
    fn len(&self) -> usize {
        self.keys.len()
    }

    fn key(&self, index: usize) -> &[u8] {
        self.keys_read.set(self.keys_read.get() + 1);
        &self.keys[index].0
    }

    fn prehashed(&self, index: usize) -> Option<&Prehashed> {
        Some(&self.keys[index].1)
    }
}

#[test]
fn a_hash_is_used_only_by_a_store_with_its_seed() {
    let keys = numbered(0..1000);
    for (seed, keys_read) in [(5, 0), (6, 1000)] {
        let store = tempfile::tempdir().unwrap();
        let writer = Writer::create(&store, &options(1e-9, 1000).seed(seed)).unwrap();
        let batch = Hashed {
            keys: keys
                .iter()
                .map(|key| (*key, Prehashed::new(key, 5)))
                .collect(),
            keys_read: Cell::new(0),
        };
        writer.append_batch(&batch).unwrap();
        assert_eq!(batch.keys_read.get(), keys_read);
        assert!(keys.iter().all(|key| writer.contains(key).unwrap()));
    }
}
