//! Reserving room, and recording a set of keys all at once.

use std::collections::HashSet;
use std::fs;
use std::ops::Range;

use everbloom::{ErrorKind, KeySet, Options, Writer};
use tempfile::tempdir;

use crate::{bytes_on_disk, closed_store, edit, numbered, options, stats};

fn set_of(writer: &Writer, numbers: Range<u64>) -> KeySet {
    let (mut set, keys) = (writer.key_set().unwrap(), numbered(numbers));
    set.keep_firsts(&keys, &mut vec![true; keys.len()]).unwrap();
    set
}

fn count_present(writer: &Writer, numbers: Range<u64>) -> usize {
    let keys = numbered(numbers).into_iter();
    keys.filter(|key| writer.contains(key).unwrap()).count()
}

#[test]
fn a_key_set_agrees_with_a_hash_set_as_it_grows() {
    let scratch = tempdir().unwrap();
    let hashing = everbloom::plan(&options(0.01, 1), 0)
        .unwrap()
        .stats
        .parameters
        .hashing();
    let (mut set, mut model) = (KeySet::new(&scratch, hashing).unwrap(), HashSet::new());
    let mut random = fastrand::Rng::with_seed(1);
    for length in [0, 1, 40, 16_384, 100_000, 3, 300_000] {
        let keys: Vec<_> = (0..length)
            .map(|_| random.u64(..400_000).to_le_bytes())
            .collect();
        let mut marks: Vec<_> = keys.iter().map(|_| random.u8(..8) > 0).collect();
        let firsts = keys.iter().zip(&marks);
        let firsts: Vec<_> = firsts
            .map(|(key, &mark)| mark && model.insert(*key))
            .collect();
        set.keep_firsts(&keys, &mut marks).unwrap();
        assert!(marks == firsts && set.len() == model.len() as u64);
    }
    assert_eq!(fs::read_dir(&scratch).unwrap().count(), 0);
}

#[test]
fn a_commit_gives_the_files_that_appending_would() {
    let options = options(0.01, 100);
    let (appended, committed) = (closed_store(&options, 5000), closed_store(&options, 0));
    let writer = Writer::open(&committed, &options).unwrap();
    writer
        .commit(set_of(&writer, 0..5000), Some(b"done"))
        .unwrap();
    assert_eq!(writer.bookmark().unwrap(), b"done");
    writer.close().unwrap();
    assert_eq!(stats(&committed).sub_filters, stats(&appended).sub_filters);
    for (index, sub_filter) in stats(&appended).sub_filters.iter().enumerate() {
        let [one, other] = [&appended, &committed].map(|store| {
            let mut file = fs::read(store.path().join(format!("{index:04}.filter"))).unwrap();
            file.split_off(file.len() - sub_filter.bits as usize / 8)
        });
        assert!(one == other);
    }
}

#[test]
fn room_is_exactly_what_can_be_reserved_and_unused_space_is_given_back() {
    let store = closed_store(&options(0.01, 1000).max_size(Some(200_000)), 10);
    let before = bytes_on_disk(store.path());
    let writer = Writer::open(&store, &Options::new()).unwrap();
    let stats = writer.stats().unwrap();
    let room = stats.room(stats.max_size);
    assert!(room > 50_000 && stats.room(None) > 1 << 40);
    let refusal = writer
        .commit(set_of(&writer, 10..room + 11), None)
        .unwrap_err();
    let foretold = stats.require_room(stats.max_size, room + 1, store.path());
    assert_eq!(refusal.kind(), ErrorKind::Full);
    assert_eq!(refusal.to_string(), foretold.unwrap_err().to_string());
    assert_eq!(writer.stats().unwrap(), stats);
    assert_eq!(bytes_on_disk(store.path()), before);

    writer.reserve(room).unwrap();
    assert!(bytes_on_disk(store.path()) > 190_000);
    writer.close().unwrap();
    assert_eq!(bytes_on_disk(store.path()), before);
}

#[test]
fn a_prepared_transaction_waits_for_the_next_writer() {
    let store = closed_store(&options(1e-9, 100), 0);
    let open = || Writer::open(&store, &Options::new()).unwrap();
    for (commits, later_bookmark) in [(false, None), (true, None), (true, Some(b"later"))] {
        let first = open().stats().unwrap().keys;
        let (numbers, receipt) = (first..first + 500, [first as u8; 16]);
        let writer = open();
        let keys = set_of(&writer, numbers.clone());
        drop(
            writer
                .prepare(keys, receipt, b"note", Some(b"own"))
                .unwrap(),
        );
        if let Some(bookmark) = later_bookmark {
            writer.sync_with_bookmark(bookmark).unwrap();
        }
        writer.close().unwrap();

        let writer = open();
        assert_eq!(count_present(&writer, numbers.clone()), 0);
        let prepared = writer.prepared().unwrap().unwrap();
        assert!(prepared.note() == b"note" && !prepared.is_decided());
        match commits {
            true => prepared.commit().unwrap(),
            false => prepared.abort().unwrap(),
        }
        writer.close().unwrap();

        let writer = open();
        assert!(writer.prepared().unwrap().is_none());
        assert_eq!(count_present(&writer, numbers), 500 * usize::from(commits));
        assert_eq!(writer.has_receipt(receipt).unwrap(), commits);
        let own: &[u8] = if commits { b"own" } else { b"" };
        assert_eq!(
            writer.bookmark().unwrap(),
            later_bookmark.map_or(own, |later| later)
        );
    }
}

#[test]
fn a_damaged_transaction_is_an_error() {
    let store = closed_store(&options(1e-9, 100), 0);
    let writer = Writer::open(&store, &Options::new()).unwrap();
    drop(
        writer
            .prepare(set_of(&writer, 0..9), [0; 16], b"", None)
            .unwrap(),
    );
    let sound = fs::read(store.path().join("TRANSACTION")).unwrap();
    let harms: [fn(&mut Vec<u8>); 3] = [
        |bytes| bytes[30] ^= 1,
        |bytes| *bytes.last_mut().unwrap() ^= 1,
        |bytes| bytes.truncate(1000),
    ];
    for harm in harms {
        edit(&store, "TRANSACTION", |bytes| {
            sound.clone_into(bytes);
            harm(bytes);
        });
        assert_eq!(writer.prepared().err().unwrap().kind(), ErrorKind::Damaged);
    }
}

#[test]
fn key_options_are_kept_and_do_not_count_toward_the_cap() {
    let store = closed_store(&options(0.01, 1000).max_size(Some(50_000)), 0);
    let before = stats(&store);
    let (writer, text) = (
        Writer::open(&store, &Options::new()).unwrap(),
        "x".repeat(4096),
    );
    writer.set_key_options(&text).unwrap();
    writer.set_key_options(&text.repeat(2)).unwrap_err();
    writer.close().unwrap();
    let after = stats(&store);
    assert_eq!((before.key_options, after.key_options), (None, Some(text)));
    assert_eq!(
        (after.next, after.bytes),
        (before.next, bytes_on_disk(store.path()))
    );
}
