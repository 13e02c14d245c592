//! What an interrupted growth or shipment leaves in a store's directory.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use everbloom::{ErrorKind, RepairOptions, repair};

use crate::support::*;

const NEXT: &str = "0001.filter";

/// Makes a full store, and returns the file that its growth would put beside it.
fn full_store_and_spare(store: &Path) -> Vec<u8> {
    drop(store_with(store, &options(1e-9, 100), 0..100));
    let full = files::read(store);
    let writer = open_writer(store);
    writer.insert(key(100)).unwrap();
    let mut spare = fs::read(store.join(NEXT)).unwrap();
    drop(writer);
    // Without the key's count and bits.
    spare[256..264].fill(0);
    spare[2 * files::PAGE..].fill(0);
    files::write(store, &full);
    spare
}

#[test]
fn an_unreadable_spare_file_is_named_with_its_remedy() {
    // In the header, and in the state word.
    for offset in [30, 516] {
        let (_scratch, store) = scratch();
        let mut spare = full_store_and_spare(&store);
        spare[offset] ^= 1;
        fs::write(store.join(NEXT), spare).unwrap();
        let repaired = repair(&store, &RepairOptions::new(), |_, _| ());
        assert_fails(repaired, ErrorKind::KeysLost, "has no keys, so delete it");

        let writer = open_writer(&store);
        let error = assert_fails(writer.insert(key(100)), ErrorKind::Damaged, NEXT);
        assert!(
            error.to_string().ends_with("has no keys, so delete it"),
            "{error}"
        );
        fs::remove_file(store.join(NEXT)).unwrap();
        insert_all(&writer, 100..200);
        assert_whole(&store, 0..200);
    }
}

#[test]
fn a_spare_file_that_was_left_renamed_is_still_the_one_that_gets_the_keys() {
    for under_a_live_writer in [false, true] {
        let (_scratch, store) = scratch();
        let spare = full_store_and_spare(&store);
        let live = under_a_live_writer.then(|| open_writer(&store));
        let away = store.join(format!(".everbloom-tmp-{NEXT}"));
        fs::write(&away, spare).unwrap();
        let held = fs::File::open(&away).unwrap();
        insert_all(&live.unwrap_or_else(|| open_writer(&store)), 100..200);
        let next = fs::metadata(store.join(NEXT)).unwrap();
        assert_eq!(next.ino(), held.metadata().unwrap().ino());
        assert_whole(&store, 0..200);
    }
}

#[test]
fn a_temporary_directory_is_in_nobodys_way() {
    let (_scratch, store) = scratch();
    let [directory, file] = [".everbloom-tmp-a", ".everbloom-tmp-b"].map(|name| store.join(name));
    fs::create_dir_all(&directory).unwrap();
    fs::write(&file, "").unwrap();
    drop(store_with(&store, &options(0.01, 100), 0..10));
    assert!(!file.exists());
    fs::write(&file, "").unwrap();
    drop(open_writer(&store));
    assert!(directory.exists() && !file.exists());
}
