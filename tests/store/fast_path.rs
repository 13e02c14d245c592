//! Single calls take the fast path once a handle has verified every page. Their answers and errors
//! must stay the same.

use std::fs::File;
use std::os::unix::fs::FileExt;

use everbloom::{ErrorKind, Options, Reader, Writer};
use tempfile::{TempDir, tempdir};

use crate::{closed_store, numbered, options};

/// Enough absent keys to meet every page of a small store.
fn strangers() -> Vec<[u8; 8]> {
    numbered(1 << 40..(1 << 40) + 5000)
}

/// In place, since the file may be mapped.
fn zero_last_page(store: &TempDir, name: &str) {
    let path = store.path().join(name);
    let file = File::options().write(true).open(path).unwrap();
    let offset = file.metadata().unwrap().len() - 4096;
    file.write_all_at(&[0; 4096], offset).unwrap();
}

#[test]
fn a_checked_reader_follows_growth_and_answers_as_a_batch_does() {
    // One line a key, one and then two, and several.
    for error_rate in [0.5, 0.01, 1e-9] {
        let store = tempdir().unwrap();
        let writer = Writer::create(&store, &options(error_rate, 20).growth(1.5)).unwrap();
        let reader = Reader::open(&store).unwrap();
        let (mut end, strangers) = (0, strangers());
        while writer.stats().unwrap().sub_filters.len() < 14 {
            let start = end;
            end = 10 + end * 5 / 4;
            writer.append_batch(&numbered(start..end)).unwrap();
            for key in numbered(0..end).iter().rev() {
                assert!(reader.contains(key).unwrap() && !writer.insert(key).unwrap());
            }
            let mut present = vec![false; strangers.len()];
            reader.contains_batch(&strangers, &mut present).unwrap();
            let singly = strangers.iter().map(|key| reader.contains(key).unwrap());
            assert!(singly.eq(present), "{end} keys at {error_rate}");
        }
    }
}

#[test]
fn one_damaged_page_fails_its_keys_after_all_others_are_checked() {
    for damaged in ["0000.filter", "0001.filter"] {
        let store = closed_store(&options(0.01, 10_000), 25_000);
        zero_last_page(&store, damaged);
        let reader = Reader::open(&store).unwrap();
        let writer = Writer::open(&store, &Options::new()).unwrap();
        let mut failures = 0;
        for key in numbered(0..25_000).iter().rev() {
            for found in [reader.contains(key), writer.insert(key).map(|new| !new)] {
                match found {
                    Ok(found) => assert!(found, "{damaged}"),
                    Err(error) => {
                        assert_eq!(error.kind(), ErrorKind::Damaged);
                        failures += 1;
                    }
                }
            }
        }
        assert!(failures > 1000, "{damaged}");
    }
}

#[test]
fn an_append_never_writes_to_a_damaged_page() {
    let store = closed_store(&options(0.01, 20_000), 5000);
    zero_last_page(&store, "0000.filter");
    let writer = Writer::open(&store, &Options::new()).unwrap();
    let appended = strangers().into_iter().map(|key| writer.append(key));
    let failures: Vec<_> = appended.filter_map(Result::err).collect();
    assert!(failures.len() > 100);
    assert!(failures.iter().all(|one| one.kind() == ErrorKind::Damaged));
    let bytes = std::fs::read(store.path().join("0000.filter")).unwrap();
    assert!(bytes.ends_with(&[0; 4096]));
}

#[test]
fn a_checked_writer_refuses_every_single_call_after_a_failed_sync() {
    let store = closed_store(&options(0.01, 20_000), 10_000);
    let writer = Writer::open(&store, &Options::new()).unwrap();
    for key in strangers() {
        writer.insert(key).unwrap();
    }
    zero_last_page(&store, "0000.filter");
    assert_eq!(writer.sync().unwrap_err().kind(), ErrorKind::Damaged);
    for refused in [
        writer.contains("key").map(drop),
        writer.insert("key").map(drop),
        writer.append("key"),
    ] {
        assert_eq!(refused.unwrap_err().kind(), ErrorKind::Poisoned);
    }
}
