//! Stores that other programs copy, restore or delete.

use std::fs;

use everbloom::{ErrorKind, Reader, Writer};

use crate::support::disk::{Disk, run};
use crate::support::*;

#[test]
fn a_restore_by_renaming_counts_as_replacing() {
    let (place, store) = scratch();
    let backup = place.path().join("backup");
    drop(store_with(&store, &options(1e-9, 100), 0..150));
    files::write(&backup, &files::read(&store));
    let reader = Reader::open(&store).unwrap();
    assert!(!reader.is_replaced().unwrap());
    for name in files::names(&backup) {
        fs::rename(backup.join(&name), store.join(&name)).unwrap();
    }
    assert!(reader.is_replaced().unwrap());
    assert!(!Reader::open(&store).unwrap().is_replaced().unwrap());
}

#[test]
fn a_deleted_store_is_not_called_damaged() {
    let (_scratch, store) = scratch();
    let writer = store_with(&store, &options(1e-9, 100), 0..10);
    let reader = Reader::open(&store).unwrap();
    insert_all(&writer, 10..150);
    drop(writer);
    fs::remove_dir_all(&store).unwrap();
    assert_fails(reader.contains(key(149)), ErrorKind::NotFound, "no store");
    assert_fails(reader.bookmark(), ErrorKind::NotFound, "no store");
    assert!(!reader.is_replaced().unwrap());
}

/// On XFS, each sync here may move the file to new blocks while another thread writes to its map.
#[test]
fn copying_a_busy_store_loses_none_of_its_keys() {
    Disk::with_xfs(|disk| {
        let (store, copy) = (disk.path("store"), disk.path("copy"));
        let writer = store_with(&store, &options(1e-9, 1_000_000), 0..5000);
        let mut inserted = 5000;
        let mut insert = || {
            insert_all(&writer, inserted..inserted + 1);
            inserted += 1;
            std::thread::sleep(std::time::Duration::from_micros(200));
        };
        beside(&mut [&mut insert], || {
            for _ in 0..quick_or_long(5, 200) {
                if disk.is_xfs() {
                    run(
                        "cp",
                        &["--reflink=always"],
                        &[&store.join("0000.filter"), &copy],
                    );
                }
                writer.sync().unwrap();
            }
        });
        writer.close().unwrap();
        // So that the check reads the disk.
        let file = fs::File::open(store.join("0000.filter")).unwrap();
        rustix::fs::fadvise(file, 0, None, rustix::fs::Advice::DontNeed).unwrap();
        assert_whole(&store, 0..inserted);
    });
}

/// How many pages this thread dirties to add and sync a key, on average.
fn pages_written_for_a_key(writer: &Writer) -> u64 {
    let written = || -> u64 {
        let counts = fs::read_to_string("/proc/thread-self/io").unwrap();
        let bytes = counts
            .lines()
            .find_map(|line| line.strip_prefix("write_bytes: "));
        bytes.unwrap().parse().unwrap()
    };
    let (first, before) = (writer.stats().unwrap().keys, written());
    for number in first..first + 20 {
        writer.append(key(number)).unwrap();
        writer.sync().unwrap();
    }
    (written() - before) / 20 / rustix::param::page_size() as u64
}

#[test]
fn a_sync_writes_little_even_in_a_copy_that_is_cached_in_large_folios() {
    let (place, store) = scratch();
    let copy = place.path().join("copy");
    let writer = store_with(&store, &options(0.01, 10_000_000), 0..0);
    // A store of three pages shows what the file system adds of its own.
    let tiny = store_with(&place.path().join("tiny"), &options(0.01, 100), 0..0);
    let limit = pages_written_for_a_key(&tiny) * 5 / 4 + 2;
    let pages = pages_written_for_a_key(&writer);
    assert!(pages <= limit, "{pages}");
    drop(writer);

    files::write(&copy, &files::read(&store));
    let writer = open_writer(&copy);
    for round in 1..10 {
        insert_all(&writer, round * 100..(round + 1) * 100);
        writer.sync().unwrap();
    }
    let pages = pages_written_for_a_key(&writer);
    assert!(pages <= limit, "{pages}");
}
