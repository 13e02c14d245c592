//! Stores that ignore the case of ASCII letters.

use std::collections::HashSet;
use std::fs;
use std::time::Duration;

use everbloom::{
    Builder, ErrorKind, KeySet, Options, Reader, RepairOptions, ShipOptions, Writer, repair,
    snapshot, verify,
};

use crate::{options, stats};

fn ignoring_case() -> Options {
    options(1e-12, 50).ignore_case(true)
}

/// Few enough to repeat, and of the lengths that are hashed in different ways. Beside letters they have
/// the bytes that differ from one another as the cases of a letter do.
fn keys(count: usize, seed: u64) -> Vec<Vec<u8>> {
    let mut random = fastrand::Rng::with_seed(seed);
    let mut key = || {
        let length = random.choice([3, 7, 12, 40, 100, 300, 5000]).unwrap();
        let mut key: Vec<_> = (0..length).map(|_| b"qQ"[random.usize(..2)]).collect();
        for at in [0, length - 1] {
            key[at] = *random.choice(b"aAzZ@`[{\xc9\xe9").unwrap();
        }
        key
    };
    (0..count).map(|_| key()).collect()
}

fn lowercase(keys: &[Vec<u8>]) -> HashSet<Vec<u8>> {
    keys.iter().map(|key| key.to_ascii_lowercase()).collect()
}

#[track_caller]
fn assert_has_exactly(reader: &Reader, model: &HashSet<Vec<u8>>) {
    assert!(reader.stats().unwrap().parameters.ignore_case);
    let asked = keys(500, 99);
    let expected: Vec<_> = (asked.iter())
        .map(|key| model.contains(&key.to_ascii_lowercase()))
        .collect();
    assert!(expected.contains(&true) && expected.contains(&false));
    let mut present = vec![false; asked.len()];
    reader.contains_batch(&asked, &mut present).unwrap();
    assert_eq!(present, expected);
    assert!((asked.iter().map(|key| reader.contains(key).unwrap())).eq(expected));
}

#[test]
fn every_kind_of_writer_and_call_agrees_with_a_set_of_lower_case_keys() {
    let window = || ignoring_case().window(Duration::from_secs(86_400));
    for options in [ignoring_case(), window()] {
        for shared in [false, true] {
            let store = tempfile::tempdir().unwrap();
            Writer::create(&store, &options).unwrap().close().unwrap();
            // A later writer need not know.
            let writer = Writer::open(&store, &Options::new().shared(shared)).unwrap();
            let mut model = HashSet::new();
            for key in keys(100, 1) {
                let is_new = model.insert(key.to_ascii_lowercase());
                assert_eq!(writer.contains(&key).unwrap(), !is_new);
                assert_eq!(writer.insert(&key).unwrap(), is_new);
            }

            let batch = keys(200, 2);
            let expected: Vec<_> = (batch.iter())
                .map(|key| model.insert(key.to_ascii_lowercase()))
                .collect();
            let (mut previewed, mut new) = ([false; 200], [false; 200]);
            writer.preview(&batch, &mut previewed).unwrap();
            writer.insert_batch(&batch, &mut new).unwrap();
            assert!(previewed[..] == expected && new[..] == expected);

            let appended = keys(50, 3);
            writer.append(&appended[0]).unwrap();
            writer.append_batch(&appended[1..]).unwrap();
            model.extend(lowercase(&appended));
            assert_has_exactly(&Reader::open(&store).unwrap(), &model);
            writer.close().unwrap();
            assert_eq!(verify(&store, |_, _| ()).unwrap().damage, []);
        }
    }
}

#[test]
fn a_build_counts_each_key_once_and_its_snapshot_ignores_case_too() {
    let [built, copy] = [(); 2].map(|()| tempfile::tempdir().unwrap());
    let (options, ship) = (Options::new().error_rate(1e-12), ShipOptions::new());
    let mut builder = Builder::new(&built, &options.ignore_case(true), &ship).unwrap();
    let (keys, hashing) = (keys(400, 1), builder.hashing());
    builder.add(&keys[0]).unwrap();
    builder.add_batch(&keys[1..]).unwrap();
    let stats = builder.finish(|_, _| ()).unwrap();
    assert_eq!(stats.keys, lowercase(&keys).len() as u64);
    snapshot(&built, &copy, &ship, |_, _| ()).unwrap();
    for reader in [built, copy].iter().map(|path| Reader::open(path).unwrap()) {
        assert_eq!(reader.hashing(), hashing);
        assert_has_exactly(&reader, &lowercase(&keys));
    }
}

#[test]
fn it_is_fixed_when_the_store_is_made() {
    for stored in [false, true] {
        let store = tempfile::tempdir().unwrap();
        let writer = Writer::create(&store, &ignoring_case().ignore_case(stored)).unwrap();
        assert!(writer.insert("key").unwrap());
        assert_eq!(writer.contains("KEY").unwrap(), stored);
        writer.close().unwrap();
        let error = Writer::open(&store, &Options::new().ignore_case(!stored)).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Mismatch);
        assert!(error.to_string().contains("ignore case"), "{error}");
    }
}

#[test]
fn a_repair_keeps_it_whichever_files_are_lost() {
    let window = ignoring_case().window(Duration::from_secs(86_400));
    for (options, lost) in [
        (&ignoring_case(), &["MANIFEST", "BOOKMARK"][..]),
        (&window, &["MANIFEST", "00000000.generation/MANIFEST"]),
        (&window, &["GENERATIONS", "CLOCK"]),
    ] {
        let (store, keys) = (tempfile::tempdir().unwrap(), keys(400, 1));
        let writer = Writer::create(&store, options).unwrap();
        writer.append_batch(&keys).unwrap();
        writer.close().unwrap();
        for name in lost {
            fs::remove_file(store.path().join(name)).unwrap();
        }
        repair(&store, &RepairOptions::new(), |_, _| ()).unwrap();
        assert_has_exactly(&Reader::open(&store).unwrap(), &lowercase(&keys));
    }
}

#[test]
fn a_transaction_takes_only_keys_that_were_hashed_for_it() {
    let [store, other] = [(); 2].map(|()| tempfile::tempdir().unwrap());
    let writer = Writer::create(&store, &ignoring_case()).unwrap();
    let exact = Writer::create(&other, &ignoring_case().ignore_case(false)).unwrap();
    let mut foreign = KeySet::new(&other, exact.hashing()).unwrap();
    foreign.keep_firsts(&["KEY"], &mut [true]).unwrap();
    let error = writer.commit(foreign, None).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::InvalidArgument);

    let (mut own, mut marks) = (writer.key_set().unwrap(), [true; 2]);
    own.keep_firsts(&["KEY", "Key"], &mut marks).unwrap();
    assert_eq!(marks, [true, false]);
    writer.commit(own, None).unwrap();
    assert!(writer.contains("key").unwrap() && stats(&store).keys == 1);
}
