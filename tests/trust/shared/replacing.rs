//! Shared writers notice when another program deletes or replaces their files.

use std::fs;
use std::path::Path;

use everbloom::ErrorKind;

use super::support::*;
use crate::support::log::*;
use crate::support::*;

/// No sync may succeed once `change` has happened to the store.
fn assert_noticed(case: &str, change: impl FnOnce(&Path)) {
    let (_scratch, store) = scratch();
    drop(store_with(&store, &exact(), 0..1500));
    let writers = [join(&store), join(&store)];
    insert_all(&writers[0], 1500..1600);
    writers[1].sync().unwrap();
    let index = index_of(&store);
    change(&store);
    for (writer, number) in writers.into_iter().zip(1600..) {
        let synced = writer
            .insert(key(number))
            .and_then(|_| writer.sync_with_bookmark(b"lost"));
        let error = synced.expect_err(case);
        assert_eq!(error.kind(), ErrorKind::Replaced, "{case}: {error}");
        assert!(writer.close().is_err(), "{case}");
    }
    index
        .into_iter()
        .for_each(|index| drop(fs::remove_file(index)));
}

const NAMES: [&str; 6] = [
    "0000.filter",
    "0001.filter",
    "BOOKMARK",
    "MANIFEST",
    LOG,
    ROSTER,
];

#[test]
fn a_deleted_file() {
    for name in NAMES {
        assert_noticed(name, |store| fs::remove_file(store.join(name)).unwrap());
    }
}

/// These are the files that they have mapped for writing. The others they open again by name.
#[test]
fn a_file_that_is_replaced_by_its_copy() {
    for name in ["0001.filter", LOG, ROSTER] {
        assert_noticed(name, |store| {
            let copy = store.with_file_name("copy");
            fs::copy(store.join(name), &copy).unwrap();
            fs::rename(copy, store.join(name)).unwrap();
        });
    }
}

#[test]
fn a_deleted_store() {
    assert_noticed("deleted", |store| fs::remove_dir_all(store).unwrap());
}

#[test]
fn a_store_that_is_made_anew_in_its_place_is_left_alone() {
    let (_scratch, store) = scratch();
    let old = join(&store);
    insert_all(&old, 0..100);
    files::paths(&store).for_each(|file| fs::remove_file(file).unwrap());
    let new = join(&store);
    assert_eq!(insert_all(&new, 0..200), 200);
    assert_fails(old.sync(), ErrorKind::Replaced, "replaced or deleted");
    assert!(old.close().is_err());
    assert_eq!(insert_all(&new, 0..5000), 4800);
    new.close().unwrap();
    assert_closed(&store);
    assert_whole(&store, 0..5000);
}

/// The newcomer takes itself for the first writer, and recovers the store under the old one.
#[test]
fn a_writer_that_comes_after_the_roster_is_deleted_loses_no_key() {
    let (_scratch, store) = scratch();
    let old = join(&store);
    insert_all(&old, 0..100);
    fs::remove_file(store.join(ROSTER)).unwrap();
    let new = join(&store);
    assert_eq!(insert_all(&new, 0..200), 100);
    assert_fails(
        old.insert(key(200)),
        ErrorKind::Replaced,
        "replaced or deleted",
    );
    assert!(old.close().is_err());
    new.close().unwrap();
    assert_closed(&store);
    assert_whole(&store, 0..200);
}
