//! A snapshot is a closed store of its own, with every key inserted before it began.

use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

use everbloom::{ErrorKind, Reader, ShipOptions, Writer, snapshot};

use crate::support::*;

#[test]
fn beside_a_live_writer() {
    let mut taken = 0;
    for error_rate in [1e-6, 0.5].repeat(quick_or_long(1, 30)) {
        let (place, store) = scratch();
        let copy = place.path().join("copy");
        let options = options(error_rate, 3000)
            .growth(1.5)
            .max_size(Some(1 << 30));
        let writer = Writer::create(&store, &options).unwrap();
        writer.sync_with_bookmark(&key(0)).unwrap();
        let (original, acknowledged) = (writer.stats().unwrap(), AtomicU64::new(0));
        let mut take = || {
            let before = acknowledged.load(SeqCst);
            let stats =
                snapshot(&store, &copy, &ShipOptions::new().replace(true), |_, _| ()).unwrap();
            let reader = Reader::open(&copy).unwrap();
            assert_eq!(reader.stats().unwrap(), stats);
            assert!(stats.closed && stats.id != original.id);
            assert_eq!(
                (stats.parameters, stats.max_size),
                (original.parameters, original.max_size)
            );
            let bookmark = u64::from_le_bytes(reader.bookmark().unwrap().try_into().unwrap());
            assert_whole(&copy, 0..before.max(bookmark));
            taken += 1;
        };
        beside(&mut [&mut take], || {
            for end in (1..=100).map(|step| step * 1000) {
                insert_all(&writer, end - 1000..end);
                writer.sync_with_bookmark(&key(end)).unwrap();
                acknowledged.store(end, SeqCst);
            }
        });

        insert_all(&open_writer(&copy), 0..200_000);
        assert_whole(&copy, 0..200_000);
        assert!(measured_rate(&copy, 50_000) <= error_rate + 1e-4);
        assert_eq!(files::names(place.path()), ["copy", "store"]);
    }
    println!("snapshots beside a live writer: {taken}");
}

#[test]
fn growth_in_the_middle_of_one_loses_no_earlier_key() {
    let (place, store) = scratch();
    let copy = place.path().join("copy");
    let writer = store_with(&store, &options(1e-9, 400_000), 0..1000);
    let mut reports = Vec::new();
    let progress = |done, total| {
        if reports.len() == 1 {
            assert!(!copy.exists());
            insert_all(&writer, 1000..410_000);
            writer.sync_with_bookmark(b"later").unwrap();
        }
        reports.push((done, total));
    };
    let stats = snapshot(&store, &copy, &ShipOptions::new(), progress).unwrap();
    assert!(reports.is_sorted() && reports.len() > 3);
    assert_eq!(stats.sub_filters.len(), 1);
    assert_whole(&copy, 0..1000);
    assert_eq!(Reader::open(&copy).unwrap().bookmark().unwrap(), b"");
    // Most of its pages were copied full, so it must not take more keys.
    assert_eq!(stats.keys, 400_000);
}

#[test]
fn it_goes_only_where_nothing_is() {
    let (place, store) = scratch();
    drop(store_with(&store, &options(0.01, 100), 0..500));
    let take = |name| {
        snapshot(
            &store,
            place.path().join(name),
            &ShipOptions::new(),
            |_, _| (),
        )
    };
    std::fs::write(place.path().join("file"), "mine").unwrap();
    std::fs::create_dir(place.path().join("empty")).unwrap();
    take("empty").unwrap();
    for name in ["empty", "file", "store", "."] {
        assert_fails(take(name), ErrorKind::AlreadyExists, "already exists");
    }
    assert_fails(take("missing/copy"), ErrorKind::NotFound, "missing");
    assert_eq!(files::names(place.path()), ["empty", "file", "store"]);
    assert_whole(&place.path().join("empty"), 0..500);
}

#[test]
fn no_store_is_made_inside_another() {
    let (place, store) = scratch();
    let at = |name| place.path().join(name);
    drop(store_with(&store, &options(0.01, 100), 0..10));
    std::fs::create_dir_all(at("store/deep/empty")).unwrap();
    for (link, target) in [("link", "store"), ("way-in", "store/deep/empty")] {
        std::os::unix::fs::symlink(target, at(link)).unwrap();
    }
    let names = || [&store, &at("store/deep")].map(|directory| files::names(directory));
    let before = names();
    let inside = [
        "store/bak",
        "store/deep/bak",
        "store/deep/empty",
        "link/bak/",
        "way-in",
        "way-in/../bak",
    ];
    for path in inside.map(at) {
        let (kind, words) = (ErrorKind::InvalidArgument, "is inside the store");
        let copied = snapshot(&store, &path, &ShipOptions::new(), |_, _| ());
        assert_fails(copied, kind, words);
        assert_fails(build(&path, 0..10), kind, words);
        assert_fails(Writer::create(&path, &options(0.01, 100)), kind, words);
        assert_eq!(names(), before);
    }
    build(&at("store/../beside"), 0..10).unwrap();

    // One that is there already still opens, and is not lost to a replacement of the outer one.
    let inner = at("beside/inner");
    files::write(&inner, &files::read(&at("beside")));
    open_writer(&inner).close().unwrap();
    let replace = ShipOptions::new().replace(true);
    let copied = snapshot(&inner, at("beside"), &replace, |_, _| ());
    assert_fails(copied, ErrorKind::NotAStore, "holds \"inner\"");
    assert_whole(&inner, 0..10);
}
