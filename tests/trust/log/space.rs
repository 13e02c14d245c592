//! A log is never the reason that a key does not fit on the disk.

use everbloom::{ErrorKind, Reader, Writer};

use crate::support::disk::Disk;
use crate::support::log::*;
use crate::support::process::Fork;
use crate::support::*;

#[test]
fn without_room_for_a_log_the_writer_does_without() {
    Disk::with(|disk| {
        let store = disk.path("store");
        let writer = Writer::create(&store, &options(1e-6, 10_000)).unwrap();
        let names = files::names(&store);
        disk.fill_but(100_000);
        assert!(!try_start_log(&writer));
        disk.fill();
        stream(&writer, 0..2000);
        assert_eq!(files::names(&store), names);
        writer.close().unwrap();
        assert_whole(&store, 0..2000);
    });
}

#[test]
fn a_log_goes_on_and_is_recovered_on_a_full_disk() {
    Disk::with(|disk| {
        let store = disk.path("store");
        Fork::run(|| {
            let writer = logging_store(&store, &options(1e-6, 10_000));
            disk.fill();
            stream(&writer, 0..5000);
            assert!(has_log(&writer) && writer.counters().checkpoints >= 2);
            std::mem::forget(writer);
        })
        .finish();
        disk.fill();
        assert_whole(&store, 0..5000);
        let writer = open_writer(&store);
        assert_eq!(writer.bookmark().unwrap(), key(5000));
        writer.close().unwrap();
        assert_whole(&store, 0..5000);
    });
}

#[test]
fn no_key_is_accepted_that_the_next_file_would_be_needed_for() {
    const CAPACITY: u64 = 300_000;
    Disk::with(|disk| {
        let store = disk.path("store");
        let writer = logging_store(&store, &options(1e-9, CAPACITY));
        let used = writer.stats().unwrap().keys;
        writer
            .append_batch(&vec![key(0); (CAPACITY - used - 1000) as usize])
            .unwrap();
        start_log(&writer);
        let room = CAPACITY - writer.stats().unwrap().keys;
        disk.fill();
        let reader = Reader::open(&store).unwrap();
        let failure = writer.append_batch(&keys(0..2000)).unwrap_err();
        assert_eq!(
            (failure.error.kind(), failure.applied as u64),
            (ErrorKind::NoSpace, room)
        );
        writer.sync_with_bookmark(b"full").unwrap();
        assert_has(&reader, 0..room);

        disk.make_room();
        stream(&writer, room..3000);
        writer.close().unwrap();
        assert_whole(&store, 0..3000);
    });
}
