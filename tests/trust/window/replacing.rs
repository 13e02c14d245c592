//! A window is swapped whole, and notices when another program takes a part of it away.

use std::fs;
use std::path::Path;

use everbloom::{ErrorKind, Options, Reader, ShipOptions, Writer, snapshot};

use super::support::*;
use crate::support::*;

fn replace(store: &Path, source: &Path) -> everbloom::Result<()> {
    snapshot(source, store, &ShipOptions::new().replace(true), |_, _| ()).map(drop)
}

#[test]
fn a_snapshot_replaces_a_window_or_a_plain_store_and_leaves_nothing_of_it() {
    let (place, served) = scratch();
    let source = place.path().join("source");
    let writer = window_with(&source, 0..3);
    build(&served, 0..10).unwrap();
    let mut old = Reader::open(&served).unwrap();
    for end in [10, 17] {
        live_through(&writer, end - 7..end);
        writer.sync_with_bookmark(&key(end)).unwrap();
        assert!(!old.is_replaced().unwrap());
        replace(&served, &source).unwrap();
        assert!(old.is_replaced().unwrap());
        assert_has(
            &old,
            alive_before(end - 7).start..alive_before(end - 7).start + 10,
        );

        old = Reader::open(&served).unwrap();
        assert_has_only_alive(&old, end);
        assert_eq!(old.bookmark().unwrap(), key(end));
        assert_tidy(&served);
    }

    // The copy has the same time, and goes on from there.
    let own = open_writer(&served);
    assert_eq!(own.stats().unwrap().time, writer.stats().unwrap().time);
    assert_fails(replace(&served, &source), ErrorKind::Locked, "");
    live_through(&own, 17..19);
    own.close().unwrap();
    assert_has_only_alive(&old, 19);

    build(&served, 0..10).unwrap();
    assert!(old.is_replaced().unwrap());
    assert_has_only_alive(&old, 19);
    assert_eq!(files::names(place.path()), ["source", "store"]);
}

#[test]
fn no_store_is_made_inside_a_window() {
    let (_scratch, store) = scratch();
    drop(window_with(&store, 0..2));
    let before = (files::names(&store), files::read(&store));
    for name in ["inner", &generation(2), &format!("{}/inner", generation(1))] {
        let (inside, invalid) = (store.join(name), ErrorKind::InvalidArgument);
        assert_fails(Writer::create(&inside, &four_seconds()), invalid, "inside");
        assert_fails(build(&inside, 0..10), invalid, "inside");
        assert_fails(replace(&inside, &store), invalid, "inside");
    }
    assert!((files::names(&store), files::read(&store)) == before);
}

#[test]
fn a_sync_says_that_any_part_has_been_deleted() {
    let generations = [0, 2].map(generation);
    let in_newest = format!("{}/0000.filter", generations[1]);
    let names = [
        &OWN_FILES[..],
        &[&generations[0], &generations[1], &in_newest, ""],
    ]
    .concat();
    for (name, is_shared) in names.iter().flat_map(|name| [(name, false), (name, true)]) {
        let (_scratch, store) = scratch();
        drop(window_with(&store, 0..3));
        let writer = Writer::open(&store, &Options::new().shared(is_shared)).unwrap();
        writer.insert("key").unwrap();
        let path = store.join(name);
        (fs::remove_file(&path).or_else(|_| fs::remove_dir_all(&path))).unwrap();
        let kind = writer.sync().map_err(|error| error.kind());
        assert_eq!(kind, Err(ErrorKind::Replaced), "{name}");
        assert!(writer.insert("later").is_err(), "{name}");
        assert!(writer.close().is_err(), "{name}");
    }
}
