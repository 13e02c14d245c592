//! What a reader makes of changes to its store.

use std::fs;
use std::os::unix::fs::symlink;

use everbloom::{ErrorKind, Options, Reader, Writer};
use tempfile::tempdir;

use crate::{closed_store, edit, numbered, options};

#[test]
fn it_fails_for_as_long_as_it_cannot_follow_a_growth() {
    let store = closed_store(&options(1e-9, 10), 10);
    let reader = Reader::open(&store).unwrap();
    let writer = Writer::open(&store, &Options::new()).unwrap();
    writer.append_batch(&numbered(10..20)).unwrap();
    let [next, away] = ["0001.filter", "away"].map(|name| store.path().join(name));
    let key = 19_u64.to_le_bytes();

    fs::rename(&next, &away).unwrap();
    for _ in 0..2 {
        assert_eq!(reader.contains(key).unwrap_err().kind(), ErrorKind::Damaged);
    }
    fs::rename(&away, &next).unwrap();
    assert!(reader.contains(key).unwrap());
}

#[test]
fn a_link_that_moves_to_a_copy_counts_as_replacing() {
    let (store, copy) = (closed_store(&options(0.01, 10), 5), tempdir().unwrap());
    for file in fs::read_dir(&store).unwrap().map(Result::unwrap) {
        fs::copy(file.path(), copy.path().join(file.file_name())).unwrap();
    }
    let scratch = tempdir().unwrap();
    let link = scratch.path().join("link");
    symlink(&store, &link).unwrap();
    let reader = Reader::open(&link).unwrap();
    fs::remove_file(&link).unwrap();
    assert!(!reader.is_replaced().unwrap());
    symlink(&copy, &link).unwrap();
    assert!(reader.is_replaced().unwrap());
}

#[test]
fn a_damaged_manifest_means_neither_replaced_nor_gone() {
    let store = closed_store(&options(0.01, 10), 5);
    let reader = Reader::open(&store).unwrap();
    edit(&store, "MANIFEST", |bytes| bytes[40] ^= 1);
    assert_eq!(reader.is_replaced().unwrap_err().kind(), ErrorKind::Damaged);
    edit(&store, "BOOKMARK", |bytes| bytes.fill(0));
    assert_eq!(reader.bookmark().unwrap_err().kind(), ErrorKind::Damaged);
}
