//! Keys that come with their hashes.

use std::cell::Cell;

use everbloom::{Keys, Prehashed, Reader, Writer};

use crate::{numbered, options};

struct Hashed {
    keys: Vec<([u8; 8], Prehashed)>,
    read_a_key: Cell<bool>,
}

impl Keys for Hashed {
    fn len(&self) -> usize {
        self.keys.len()
    }

    fn key(&self, index: usize) -> &[u8] {
        self.read_a_key.set(true);
        &self.keys[index].0
    }

    fn prehashed(&self, index: usize) -> Option<&Prehashed> {
        Some(&self.keys[index].1)
    }
}

#[test]
fn a_hash_is_used_only_by_a_store_with_its_seed() {
    let keys = numbered(0..1000);
    for seed in [5, 6] {
        let store = tempfile::tempdir().unwrap();
        let writer = Writer::create(&store, &options(1e-9, 1000).seed(seed)).unwrap();
        assert_eq!(
            (writer.seed(), Reader::open(&store).unwrap().seed()),
            (seed, seed)
        );
        let batch = Hashed {
            keys: keys
                .iter()
                .map(|key| (*key, Prehashed::new(key, 5)))
                .collect(),
            read_a_key: Cell::new(false),
        };
        writer.append_batch(&batch).unwrap();
        assert_eq!(batch.read_a_key.get(), seed != 5);
        assert!(keys.iter().all(|key| writer.contains(key).unwrap()));
    }
}
