//! A store that is being served can be swapped for another.

use std::fs;
use std::path::Path;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

use everbloom::{Builder, ErrorKind, Options, Reader, Result, ShipOptions, Stats, Writer};

use crate::support::disk::Disk;
use crate::support::*;

const KEYS: u64 = 300;

fn begin(store: &Path) -> Result<Builder> {
    let options = Options::new().error_rate(1e-12);
    Builder::new(store, &options, &ShipOptions::new().replace(true))
}

/// Each version has keys of its own, and its number as the bookmark.
fn publish(store: &Path, version: u64) -> Result<Stats> {
    let mut builder = begin(store)?;
    builder.add_batch(&keys(version * KEYS..(version + 1) * KEYS))?;
    builder.set_bookmark(&key(version))?;
    builder.finish(|_, _| ())
}

/// Which version a reader answers from. It must have all of that one, and nothing of another.
fn version(reader: &Reader, versions: u64) -> u64 {
    let has = |version: &u64| reader.contains(key(version * KEYS)).unwrap();
    let found: Vec<_> = (0..versions).filter(has).collect();
    assert_eq!(found.len(), 1);
    assert_has(reader, found[0] * KEYS..(found[0] + 1) * KEYS);
    found[0]
}

#[test]
fn under_load() {
    let (place, store) = scratch();
    let (versions, published) = (quick_or_long(30, 1000), AtomicU64::new(0));
    publish(&store, 0).unwrap();
    let mut served = Reader::open(&store).unwrap();
    let mut serve = || {
        let least = published.load(SeqCst);
        if served.is_replaced().unwrap() {
            served = Reader::open(&store).unwrap();
        }
        let version = version(&served, versions);
        assert!(version >= least);
        assert_eq!(served.stats().unwrap().keys, KEYS);
        match served.bookmark() {
            Ok(bookmark) => assert_eq!(bookmark, key(version)),
            error => drop(assert_fails(error, ErrorKind::Replaced, "open it again")),
        }
    };
    let mut open = || drop(Reader::open(&store).unwrap());
    beside(
        &mut [&mut serve, &mut open, &mut || assert_sound(&store)],
        || {
            for version in 1..versions {
                publish(&store, version).unwrap();
                published.store(version, SeqCst);
            }
        },
    );
    assert_eq!(files::names(place.path()), ["store"]);
    println!("replacements under load: {}", versions - 1);
}

#[test]
fn the_old_files_are_freed_when_their_last_reader_closes() {
    Disk::with(|disk| {
        let store = disk.path("store");
        let free = || {
            rustix::fs::syncfs(fs::File::open(&store).unwrap()).unwrap();
            let space = rustix::fs::statvfs(&store).unwrap();
            space.f_bfree * space.f_frsize
        };
        let bytes = store_with(&store, &options(0.01, 4_000_000), 0..KEYS)
            .stats()
            .unwrap()
            .bytes;
        let [first, last] = [(); 2].map(|()| Reader::open(&store).unwrap());
        let before = free();
        publish(&store, 1).unwrap();
        drop(first);
        assert!(free() < before + bytes / 2);
        assert!(last.is_replaced().unwrap());
        assert_eq!(version(&last, 2), 0);
        drop(last);
        wait_until(|| free() > before + bytes / 2);
    });
}

#[test]
fn a_reader_that_missed_a_growth_is_told() {
    let (_scratch, store) = scratch();
    let writer = store_with(&store, &options(0.01, 10), 0..5);
    let reader = Reader::open(&store).unwrap();
    insert_all(&writer, 5..100);
    drop(writer);
    assert!(!reader.is_replaced().unwrap());
    publish(&store, 1).unwrap();
    assert_fails(
        reader.contains(key(99)),
        ErrorKind::Replaced,
        "open it again",
    );
}

#[test]
fn only_a_store_without_a_writer_is_replaced() {
    let (place, store) = scratch();
    let writer = store_with(&store, &options(0.01, 10), 0..100);
    assert_fails(publish(&store, 1), ErrorKind::Locked, "another writer");
    drop(writer);
    fs::write(store.join("notes"), "mine").unwrap();
    assert_fails(publish(&store, 1), ErrorKind::NotAStore, "notes");
    let file = place.path().join("notes");
    fs::rename(store.join("notes"), &file).unwrap();
    assert_fails(publish(&file, 1), ErrorKind::NotAStore, "notes");
    assert_fails(
        publish(place.path(), 1),
        ErrorKind::NotAStore,
        "not a store",
    );
    assert_whole(&store, 0..100);

    // A damaged one is, since that is how it gets restored.
    fs::remove_file(file).unwrap();
    fs::remove_file(store.join("MANIFEST")).unwrap();
    publish(&store, 1).unwrap();
    assert_eq!(files::names(place.path()), ["store"]);
}

#[test]
fn a_waiting_writer_gets_the_new_store() {
    let (place, store) = scratch();
    let link = place.path().join("link");
    publish(&store, 0).unwrap();
    std::os::unix::fs::symlink("store", &link).unwrap();
    let mut builder = begin(&link).unwrap();
    builder.add(key(KEYS)).unwrap();
    std::thread::scope(|scope| {
        let waiting = scope.spawn(|| Writer::open(&store, &Options::new().wait(PATIENCE)));
        std::thread::sleep(std::time::Duration::from_millis(20));
        let new = builder.finish(|_, _| ()).unwrap();
        assert_eq!(waiting.join().unwrap().unwrap().stats().unwrap().id, new.id);
    });
    assert!(link.is_symlink());
    assert_whole(&link, KEYS..KEYS + 1);
}

#[test]
fn a_file_that_came_during_the_build_stops_the_swap() {
    let (place, store) = scratch();
    publish(&store, 0).unwrap();
    let mut builder = begin(&store).unwrap();
    builder.add(key(KEYS)).unwrap();
    fs::write(store.join("notes"), "mine").unwrap();
    assert_fails(builder.finish(|_, _| ()), ErrorKind::NotAStore, "notes");
    assert_eq!(fs::read(store.join("notes")).unwrap(), b"mine");
    assert_eq!(files::names(place.path()), ["store"]);
}
