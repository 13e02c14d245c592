//! Stores that earlier versions wrote. Every later one must read them, and write the same lines.

use std::fs;
use std::path::Path;

use everbloom::{Options, Reader, Writer, verify};

use crate::independent_reader::Store;
use crate::{copy_of, golden};

const BOOKMARK: &[u8] = b"line 900";

pub fn keys() -> Vec<String> {
    let keys = fs::read_to_string(golden("keys.txt")).unwrap();
    keys.lines().map(String::from).collect()
}

fn options(name: &str) -> Options {
    let options = Options::new().seed(0x0123_4567_89ab_cdef);
    match name {
        "closed" => options.error_rate(1e-9).capacity(200),
        "ignoring-case" => options.error_rate(1e-9).capacity(200).ignore_case(true),
        _ => options.error_rate(0.1).capacity(400),
    }
}

/// How they were written. The killed one's writer got no further.
fn write(path: &Path, name: &str) -> Writer {
    let writer = Writer::create(path, &options(name)).unwrap();
    for (line, key) in keys().iter().enumerate() {
        if line == 900 {
            writer.sync_with_bookmark(BOOKMARK).unwrap();
        }
        writer.insert(key).unwrap();
    }
    writer
}

pub fn assert_whole(path: &Path) {
    assert_eq!(verify(path, |_, _| ()).unwrap().damage, []);
    let (reader, independent) = (Reader::open(path).unwrap(), Store::read(path));
    for key in keys() {
        assert!(reader.contains(&key).unwrap(), "{key:?}");
        assert!(independent.contains(key.as_bytes()), "{key:?}");
    }
    assert_eq!(reader.bookmark().unwrap(), BOOKMARK);
    assert_eq!(independent.bookmark, BOOKMARK);
}

#[test]
fn they_open_whole_and_can_grow() {
    for (name, bits_set_per_key) in [("closed", &[32, 32, 32][..]), ("killed", &[8, 8])] {
        assert_whole(&golden(name));
        let stats = Reader::open(golden(name)).unwrap().stats().unwrap();
        assert_eq!((stats.keys, stats.closed), (1000, name == "closed"));
        let stored = stats.sub_filters.iter().map(|one| one.bits_set_per_key);
        assert_eq!(stored.collect::<Vec<_>>(), bits_set_per_key);

        let copy = copy_of(&golden(name));
        let writer = Writer::open(&copy, &options(name)).unwrap();
        let more: Vec<_> = (0..2000_u32).map(u32::to_le_bytes).collect();
        writer.append_batch(&more).unwrap();
        assert!(writer.stats().unwrap().sub_filters.len() > stats.sub_filters.len());
        writer.close().unwrap();
        assert_whole(copy.path());
    }
}

#[test]
fn the_one_that_ignores_case_has_its_keys_in_both_cases() {
    let path = golden("ignoring-case");
    assert_whole(&path);
    let (reader, independent) = (Reader::open(&path).unwrap(), Store::read(&path));
    let exact = Reader::open(golden("closed")).unwrap();
    let mut missed = 0;
    for key in keys() {
        for key in [key.to_ascii_uppercase(), key.to_ascii_lowercase()] {
            assert!(reader.contains(&key).unwrap(), "{key:?}");
            assert!(independent.contains(key.as_bytes()), "{key:?}");
            missed += usize::from(!exact.contains(&key).unwrap());
        }
    }
    assert!(missed > 900, "{missed}");
}

#[test]
fn the_same_keys_and_seed_give_the_same_lines() {
    for name in ["closed", "killed", "ignoring-case"] {
        let today = tempfile::tempdir().unwrap();
        write(today.path(), name).close().unwrap();
        let [today, then] = [today.path(), &golden(name)].map(Store::read);
        assert!(today.sub_filters == then.sub_filters, "{name}");
    }
}

#[test]
fn the_independent_reader_gives_the_same_false_positives() {
    // The second is large enough for a table of two pages.
    for (error_rate, capacity, keys) in [(0.5, 5000, 40_000_u32), (1e-5, 700_000, 2000)] {
        let store = tempfile::tempdir().unwrap();
        let options = Options::new().error_rate(error_rate).capacity(capacity);
        let writer = Writer::create(&store, &options.seed(3)).unwrap();
        let asked: Vec<_> = (0..2 * keys).map(u32::to_le_bytes).collect();
        writer.append_batch(&asked[..keys as usize]).unwrap();
        let independent = Store::read(store.path());
        for key in asked {
            assert_eq!(independent.contains(&key), writer.contains(key).unwrap());
        }
    }
}
