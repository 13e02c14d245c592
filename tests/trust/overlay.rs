//! A store in a lower layer of overlayfs, as in a container's image.

use std::path::PathBuf;

use everbloom::{ErrorKind, Options, Reader, ShipOptions, snapshot};

use crate::support::disk::Disk;
use crate::support::*;

fn store_in_a_lower_layer(disk: &Disk) -> PathBuf {
    let lower = disk.path("lower");
    std::fs::create_dir(&lower).unwrap();
    drop(store_with(
        &lower.join("store"),
        &options(1e-9, 100),
        0..150,
    ));
    // Images share equal files, but a writer gets a copy of its own.
    std::fs::hard_link(lower.join("store/0001.filter"), lower.join("link")).unwrap();
    disk.overlay(&lower).join("store")
}

#[test]
fn a_reader_of_the_lower_file_is_told_of_a_writer() {
    Disk::with(|disk| {
        let store = store_in_a_lower_layer(disk);
        let [used, unused] = [(); 2].map(|()| Reader::open(&store).unwrap());
        assert_has(&used, 0..150);
        assert!(!used.is_replaced().unwrap());

        let writer = open_writer(&store);
        insert_all(&writer, 150..160);
        for reader in [used, unused] {
            assert_fails(reader.contains(key(150)), ErrorKind::Replaced, "overlayfs");
            let batch = reader.contains_batch(&[key(150)], &mut [false]);
            assert_fails(batch, ErrorKind::Replaced, "open the store again");
            assert!(reader.is_replaced().unwrap());
        }
        assert_whole(&store, 0..160);
    });
}

#[test]
fn a_reader_of_the_upper_file_follows_its_writers() {
    Disk::with(|disk| {
        let store = store_in_a_lower_layer(disk);
        drop(open_writer(&store));
        let reader = Reader::open(&store).unwrap();
        for end in [160, 170, 2000] {
            let writer = open_writer(&store);
            insert_all(&writer, 0..end);
            assert_has(&reader, 0..end);
            assert!(!reader.is_replaced().unwrap());
        }
    });
}

#[test]
fn a_lower_store_cannot_be_swapped_until_it_is_deleted() {
    Disk::with(|disk| {
        let (store, new) = (store_in_a_lower_layer(disk), disk.path("new"));
        drop(store_with(&new, &options(1e-9, 100), 500..510));
        let replace = || snapshot(&new, &store, &ShipOptions::new().replace(true), |_, _| ());
        assert_fails(replace(), ErrorKind::InvalidArgument, "lower layer");
        assert_whole(&store, 0..150);
        std::fs::remove_dir_all(&store).unwrap();
        replace().unwrap();
        replace().unwrap();
        assert_whole(&store, 500..510);
    });
}

#[test]
fn a_reader_that_comes_after_the_writer_follows_it() {
    Disk::with(|disk| {
        let store = store_in_a_lower_layer(disk);
        let writer = open_writer(&store);
        let reader = Reader::open(&store).unwrap();
        for (start, end) in [(150, 150), (150, 160), (160, 2000)] {
            insert_all(&writer, start..end);
            assert_has(&reader, 0..end);
        }
    });
}

/// A reader looks for a writer only once a tick, which lasts far longer than an open on tmpfs.
#[test]
fn a_busy_reader_never_misses_the_first_key_of_a_writer() {
    Disk::with(|disk| {
        let lower = disk.path("lower");
        std::fs::create_dir(&lower).unwrap();
        let window = Options::new().error_rate(1e-9).window_keys(1000);
        let kinds = [options(1e-9, 100), window];
        for (number, options) in (0..40).zip(kinds.iter().cycle()) {
            drop(store_with(&lower.join(number.to_string()), options, 0..50));
        }
        let merged = disk.overlay(&lower);
        for store in files::paths(&merged) {
            let reader = Reader::open(&store).unwrap();
            reader.preload(|_, _| ()).unwrap();
            assert!(!reader.contains(key(50)).unwrap());
            let writer = open_writer(&store);
            writer.insert(key(50)).unwrap();
            match reader.contains(key(50)) {
                Ok(is_present) => assert!(is_present, "{store:?}"),
                error => drop(assert_fails(error, ErrorKind::Replaced, "overlayfs")),
            }
        }
    });
}
