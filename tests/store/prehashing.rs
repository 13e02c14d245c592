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

#[test]
fn a_hash_is_used_only_by_a_store_that_treats_case_the_same_way() {
    for ignore_case in [false, true] {
        let options = options(1e-9, 1000).seed(5);
        let other = everbloom::plan(&options.clone().ignore_case(!ignore_case), 0).unwrap();
        let own = everbloom::plan(&options.clone().ignore_case(ignore_case), 0).unwrap();
        let key = *b"A Key To";
        for (hash, is_used) in [
            (Prehashed::with(&key, own.stats.parameters.hashing()), true),
            (
                Prehashed::with(&key, other.stats.parameters.hashing()),
                false,
            ),
            (Prehashed::new(&key, 5), !ignore_case),
        ] {
            let store = tempfile::tempdir().unwrap();
            let writer = Writer::create(&store, &options.clone().ignore_case(ignore_case)).unwrap();
            let batch = Hashed {
                keys: vec![(key, hash)],
                read_a_key: Cell::new(false),
            };
            writer.append_batch(&batch).unwrap();
            assert_eq!(batch.read_a_key.get(), !is_used);
            assert!(writer.contains(key).unwrap());
            assert_eq!(writer.contains("a key to").unwrap(), ignore_case);
        }
    }
}
