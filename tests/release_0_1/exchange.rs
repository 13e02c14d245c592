//! Each release opens, whole, what the other has finished with.

use std::path::Path;

use everbloom::{Builder, Options, Reader, ShipOptions, snapshot};

use crate::flushes::alone;
use crate::old::Old;
use crate::stores::{
    assert_has, files, insert, open, scratch, start_log, store_of, wait_for_growth,
};

/// Release 0.1 reads the store and then makes it grow, and this release reads the result.
#[track_caller]
fn assert_usable(path: &Path, keys: u32, bookmark: &str) {
    let mut old = Old::start();
    assert_eq!(old.call("verify", 0, path), "ok 0");
    assert_eq!(old.call("ask", keys, path), "ok 0");
    assert_eq!(old.call("bookmark", 0, path), format!("ok {bookmark}"));
    assert_eq!(old.call("repair", 0, path), "ok");
    assert_has(path, keys);
    assert_eq!(old.call("write", 2000, path), "ok");
    assert_has(path, 2000);
}

#[test]
fn it_opens_a_store_that_had_a_log_and_was_closed_recovered_or_copied() {
    let (_alone, (_directory, path)) = (alone(), scratch());
    let writer = open(&path);
    start_log(&writer, 0);
    insert(&writer, 8..250);
    wait_for_growth(&writer);
    insert(&writer, 250..300);
    writer.sync_with_bookmark(b"logged").unwrap();
    insert(&writer, 300..320);

    let (_directory, killed) = store_of(&files(&path));
    for source in [&path, &killed] {
        let (_directory, copy) = scratch();
        snapshot(source, &copy, &ShipOptions::new(), |_, _| ()).unwrap();
        assert_usable(&copy, 320, "logged");
    }
    open(&killed).close().unwrap();
    assert_usable(&killed, 320, "logged");
    writer.close().unwrap();
    assert_usable(&path, 320, "logged");
}

#[test]
fn it_opens_a_store_with_key_options_and_receipts_and_keeps_them() {
    let (_alone, (_directory, path)) = (alone(), scratch());
    let writer = open(&path);
    writer.set_key_options("--column id").unwrap();
    start_log(&writer, 0);
    let mut set = writer.key_set().unwrap();
    let keys: Vec<_> = (8..100_u32).map(u32::to_le_bytes).collect();
    set.keep_firsts(&keys, &mut [true; 92]).unwrap();
    let prepared = writer.prepare(set, [7; 16], b"", Some(b"day 1"));
    prepared.unwrap().commit().unwrap();
    writer.close().unwrap();

    assert_usable(&path, 100, "day 1");
    let writer = open(&path);
    assert!(writer.has_receipt([7; 16]).unwrap());
    let key_options = writer.stats().unwrap().key_options;
    assert_eq!(key_options.as_deref(), Some("--column id"));
}

#[test]
fn it_opens_and_replaces_a_store_that_was_built() {
    let (_alone, (_directory, path)) = (alone(), scratch());
    let options = Options::new().error_rate(1e-9);
    let mut builder = Builder::new(&path, &options, &ShipOptions::new()).unwrap();
    let keys: Vec<_> = (0..300_u32).map(u32::to_le_bytes).collect();
    builder.add_batch(&keys).unwrap();
    builder.finish(|_, _| ()).unwrap();
    let mut old = Old::start();
    assert_eq!(old.call("verify", 0, &path), "ok 0");
    assert_eq!(old.call("ask", 300, &path), "ok 0");
    assert_eq!(old.call("replace", 400, &path), "ok");
    assert_has(&path, 400);
}

#[test]
fn what_it_closed_or_died_with_opens_and_takes_a_log() {
    let _alone = alone();
    for command in ["write", "write-and-stay"] {
        let (_directory, path) = scratch();
        assert_eq!(Old::start().call(command, 500, &path), "ok");
        assert_has(&path, 500);
        let reader = Reader::open(&path).unwrap();
        assert_eq!(reader.stats().unwrap().closed, command == "write");

        let writer = open(&path);
        start_log(&writer, 500);
        insert(&writer, 508..550);
        assert_has(&path, 550);
        writer.close().unwrap();
        assert_usable(&path, 550, "old");
    }
}
