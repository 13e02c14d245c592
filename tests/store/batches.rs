//! A batch is the same as single calls in order, false positives and failures included.

use std::cell::Cell;
use std::os::unix::fs::FileExt;

use everbloom::{ErrorKind, Keys, Options, Prehashed, Reader, Writer};
use tempfile::tempdir;

use crate::{numbered, options};

fn with_repeats(count: usize, distinct: u64) -> Vec<[u8; 8]> {
    let mut random = fastrand::Rng::with_seed(3);
    (0..count)
        .map(|_| random.u64(..distinct).to_le_bytes())
        .collect()
}

#[test]
fn batches_give_the_answers_and_counts_of_single_calls() {
    let keys = with_repeats(60_000, 50_000);
    let others = numbered(25_000..75_000);
    for options in [
        options(0.5, 1000),
        options(0.5, 3).tightening(0.5),
        options(1e-4, 5000),
        // The first sub-filters take one line a key, and the later ones two.
        options(0.01, 20),
        options(1e-9, 2000),
    ] {
        let store = tempdir().unwrap();
        let singly = Writer::create(&store, &options).unwrap();
        let new: Vec<_> = keys.iter().map(|key| singly.insert(key).unwrap()).collect();
        let present: Vec<_> = others
            .iter()
            .map(|key| singly.contains(key).unwrap())
            .collect();
        for size in [1, 4, 7, 32, 33, 200, 1000, 16_385, 60_000] {
            let store = tempdir().unwrap();
            let batched = Writer::create(&store, &options).unwrap();
            let mut answers = vec![true; keys.len()];
            for (keys, answers) in keys.chunks(size).zip(answers.chunks_mut(size)) {
                batched.insert_batch(keys, answers).unwrap();
            }
            assert!(answers == new, "{options:?}, batches of {size}");
            assert_eq!(
                batched.stats().unwrap().sub_filters,
                singly.stats().unwrap().sub_filters
            );
            answers.truncate(others.len());
            for (keys, answers) in others.chunks(size).zip(answers.chunks_mut(size)) {
                batched.contains_batch(keys, answers).unwrap();
            }
            assert!(answers == present, "{options:?}, batches of {size}");
        }
    }
}

#[test]
fn a_batch_that_fills_the_store_applies_exactly_its_first_keys() {
    for capacity in [5, 8192, 16_384, 20_000] {
        let store = tempdir().unwrap();
        let writer = Writer::create(&store, &options(1e-12, capacity).no_growth(true)).unwrap();
        let keys = [
            numbered(0..capacity),
            numbered(0..capacity + 100),
            numbered(0..50),
        ]
        .concat();
        let mut new = vec![true; keys.len()];
        let failure = writer.insert_batch(&keys, &mut new).unwrap_err();
        assert_eq!(
            (failure.applied as u64, failure.error.kind()),
            (2 * capacity, ErrorKind::Full)
        );
        assert!(new.iter().zip(0..).all(|(&new, at)| new == (at < capacity)));
        assert!(
            numbered(capacity..capacity + 100)
                .iter()
                .all(|key| !writer.contains(key).unwrap())
        );
        assert_eq!(writer.append_batch(&keys).unwrap_err().applied, 0);
    }
}

#[test]
fn a_batch_stops_at_the_key_that_meets_damage() {
    for error_rate in [0.01, 1e-9] {
        let store = tempdir().unwrap();
        let options = options(error_rate, 1_000_000).no_growth(true);
        let writer = Writer::create(&store, &options).unwrap();
        let keys = numbered(0..20_000);
        writer.append_batch(&keys[..10_000]).unwrap();
        writer.close().unwrap();
        let file = std::fs::File::options()
            .write(true)
            .open(store.path().join("0000.filter"))
            .unwrap();
        file.write_all_at(&[0; 4096], 100 * 4096).unwrap();

        let reader = Reader::open(&store).unwrap();
        let first_failure = keys
            .iter()
            .position(|key| reader.contains(key).is_err())
            .unwrap();
        let mut present = vec![false; keys.len()];
        let failure = Reader::open(&store)
            .unwrap()
            .contains_batch(&keys, &mut present)
            .unwrap_err();
        assert_eq!(
            (failure.applied, failure.error.kind()),
            (first_failure, ErrorKind::Damaged)
        );
        assert!(
            present.iter().all(|&present| present),
            "no answer reads absent"
        );

        let writer = Writer::open(&store, &Options::new()).unwrap();
        let mut new = vec![true; 10_000];
        let applied = writer
            .insert_batch(&keys[10_000..], &mut new)
            .unwrap_err()
            .applied;
        assert!(new.iter().zip(0..).all(|(&new, at)| new == (at < applied)));
        assert_eq!(writer.stats().unwrap().keys, 10_000 + applied as u64);
        assert_eq!(
            writer.insert(keys[10_000 + applied]).unwrap_err().kind(),
            ErrorKind::Damaged
        );
    }
}

#[test]
fn the_answers_must_be_as_many_as_the_keys() {
    let store = tempdir().unwrap();
    let writer = Writer::create(&store, &options(0.01, 10)).unwrap();
    let mut answers = [false; 3];
    let failure = writer
        .contains_batch(&["a", "b"], &mut answers)
        .unwrap_err();
    assert_eq!(
        (failure.applied, failure.error.kind()),
        (0, ErrorKind::InvalidArgument)
    );
    assert_eq!(answers, [true; 3]);
    assert_eq!(
        writer
            .insert_batch(&["a"], &mut answers)
            .unwrap_err()
            .applied,
        0
    );
    assert!(!writer.contains("a").unwrap());
    writer.insert_batch(&[""; 0], &mut []).unwrap();
}

/// Counts how often a key is about to be hashed.
struct Counted {
    keys: Vec<[u8; 8]>,
    hashings: Cell<usize>,
}

impl Keys for Counted {
    fn len(&self) -> usize {
        self.keys.len()
    }

    fn key(&self, index: usize) -> &[u8] {
        &self.keys[index]
    }

    fn prehashed(&self, _: usize) -> Option<&Prehashed> {
        self.hashings.update(|hashings| hashings + 1);
        None
    }
}

/// What a sweep does not settle is hashed again and goes key by key, with the same answers. So only
/// this shows that sweeps do their work.
#[test]
fn a_batch_that_meets_no_growth_hashes_each_key_once() {
    let store = tempdir().unwrap();
    let writer = Writer::create(&store, &options(0.01, 10_000)).unwrap();
    let batch = Counted {
        keys: numbered(0..1000),
        hashings: Cell::new(0),
    };
    writer.insert_batch(&batch, &mut [false; 1000]).unwrap();
    assert_eq!(batch.hashings.take(), 1000);
    writer.append_batch(&batch).unwrap();
    assert_eq!(batch.hashings.take(), 1000);
    writer.contains_batch(&batch, &mut [false; 1000]).unwrap();
    assert_eq!(batch.hashings.take(), 1000);
}

#[test]
fn a_batch_is_empty_only_without_keys() {
    assert!(Keys::is_empty(&[""; 0]));
    assert!(!Keys::is_empty(&[""]));
}

#[test]
fn a_damaged_page_does_not_make_a_batch_repeat_its_sweep() {
    let store = crate::closed_store(&options(0.01, 1_000_000), 0);
    crate::edit(&store, "0000.filter", |bytes| bytes[100_000] ^= 1);
    let reader = Reader::open(&store).unwrap();
    let (mut keys, on_damage): (Vec<_>, Vec<_>) =
        (numbered(0..16_000).into_iter()).partition(|key| reader.contains(key).is_ok());
    keys.push(on_damage[0]);
    let (length, hashings) = (keys.len(), Cell::new(0));
    let keys = Counted { keys, hashings };
    let failure = reader
        .contains_batch(&keys, &mut vec![false; length])
        .unwrap_err();
    assert_eq!(failure.applied, length - 1);
    // Once for the sweep, and once alone.
    assert_eq!(keys.hashings.get(), 2 * length);
}
