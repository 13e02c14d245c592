//! Random calls against a `HashSet`, with reopening.

use std::collections::HashSet;

use everbloom::{Options, Reader, Writer};
use fastrand::Rng;

use crate::options;

fn random_keys(random: &mut Rng) -> Vec<Vec<u8>> {
    let count = [1, 2, 31, 33, 200, 4500][random.usize(..6)];
    let key = |number: u32| {
        [&number.to_le_bytes()[..], b"\0 \r\n"]
            .concat()
            .repeat(number as usize % 40)
    };
    (0..count).map(|_| key(random.u32(..60_000))).collect()
}

/// At this rate no false positive is expected, so every answer must equal the set's.
#[test]
fn a_store_answers_as_a_set_does() {
    for seed in 0..4 {
        let mut random = Rng::with_seed(seed);
        let store = tempfile::tempdir().unwrap();
        let mut writer = Writer::create(&store, &options(1e-13, 1 + seed * 50).seed(seed)).unwrap();
        let old_reader = Reader::open(&store).unwrap();
        let mut set = HashSet::new();
        let mut count = 0;
        for _ in 0..120 {
            let keys = random_keys(&mut random);
            let mut answers = vec![random.bool(); keys.len()];
            let present: Vec<_> = keys.iter().map(|key| set.contains(key)).collect();
            match random.u32(..9) {
                0 => {
                    for key in keys {
                        let new = writer.insert(&key).unwrap();
                        assert_eq!(new, set.insert(key));
                        count += u64::from(new);
                    }
                }
                1 => {
                    writer.insert_batch(&keys, &mut answers).unwrap();
                    assert!(
                        answers
                            .iter()
                            .copied()
                            .eq(keys.into_iter().map(|key| set.insert(key)))
                    );
                    count += answers.iter().filter(|&&new| new).count() as u64;
                }
                2 => {
                    writer.append(&keys[0]).unwrap();
                    writer.append_batch(&keys[1..]).unwrap();
                    count += keys.len() as u64;
                    set.extend(keys);
                }
                3 => {
                    let mut batch = HashSet::new();
                    let expected: Vec<_> = keys
                        .iter()
                        .map(|key| !set.contains(key) && batch.insert(key))
                        .collect();
                    writer.preview(&keys, &mut answers).unwrap();
                    assert_eq!(answers, expected);
                    answers.fill(true);
                    old_reader.preview(&keys, &mut answers).unwrap();
                    assert_eq!(answers, expected);
                }
                4 => {
                    writer.contains_batch(&keys, &mut answers).unwrap();
                    assert_eq!(answers, present);
                    assert!(
                        keys.iter()
                            .map(|key| writer.contains(key).unwrap())
                            .eq(present)
                    );
                }
                5 => {
                    Reader::open(&store)
                        .unwrap()
                        .contains_batch(&keys, &mut answers)
                        .unwrap();
                    assert_eq!(answers, present);
                    assert!(
                        keys.iter()
                            .map(|key| old_reader.contains(key).unwrap())
                            .eq(present)
                    );
                }
                6 => writer.sync().unwrap(),
                closing => {
                    if closing == 7 {
                        writer.close().unwrap()
                    } else {
                        drop(writer)
                    }
                    assert!(old_reader.stats().unwrap().closed);
                    writer = Writer::open(&store, &Options::new()).unwrap();
                }
            }
            assert_eq!(writer.stats().unwrap().keys, count);
        }
        assert!(old_reader.stats().unwrap().sub_filters.len() > 5);
        assert!(set.iter().all(|key| old_reader.contains(key).unwrap()));
        assert!(everbloom::verify(&store, |_, _| ()).unwrap().is_sound());
    }
}
