//! A bookmark comes back whole from every handle.

use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

use everbloom::{ErrorKind, MAX_BOOKMARK_BYTES, Reader, RepairOptions, repair};

use crate::support::*;

#[test]
fn it_lasts_until_the_next_one() {
    let (_scratch, store) = scratch();
    let mut writer = store_with(&store, &options(0.01, 10), 0..1);
    let reader = Reader::open(&store).unwrap();
    assert_eq!(reader.bookmark().unwrap(), b"");
    let bookmarks = [&b"\0one\n"[..], &[7; MAX_BOOKMARK_BYTES], b"short", b""];
    for (step, bookmark) in bookmarks.into_iter().enumerate() {
        writer.sync_with_bookmark(bookmark).unwrap();
        let too_long = writer.sync_with_bookmark(&[0; MAX_BOOKMARK_BYTES + 1]);
        assert_fails(too_long, ErrorKind::InvalidArgument, "4096");
        insert_all(&writer, 0..100 << step);
        writer.sync().unwrap();
        assert_eq!(reader.bookmark().unwrap(), bookmark);
        writer.close().unwrap();
        assert_sound(&store);
        writer = open_writer(&store);
        assert_eq!(writer.bookmark().unwrap(), bookmark);
    }
}

#[test]
fn a_reader_never_sees_a_torn_or_stale_one() {
    let scratch = tempfile::tempdir_in("/dev/shm").unwrap();
    let writer = store_with(scratch.path(), &options(0.01, 10), 0..1);
    let (reader, written) = (Reader::open(&scratch).unwrap(), AtomicU64::new(0));
    let bookmark = |number| key(number).repeat(MAX_BOOKMARK_BYTES / 8);
    writer.sync_with_bookmark(&bookmark(0)).unwrap();
    let mut read = || {
        let least = written.load(SeqCst);
        let seen = reader.bookmark().unwrap();
        let number = u64::from_le_bytes(*seen.first_chunk().unwrap());
        assert!(number >= least && seen == bookmark(number));
    };
    beside(&mut [&mut read], || {
        for number in 1..quick_or_long(20_000, 1_000_000) {
            writer.sync_with_bookmark(&bookmark(number)).unwrap();
            written.store(number, SeqCst);
        }
    });
}

#[test]
fn a_repair_goes_back_to_the_one_before_a_damaged_one() {
    let (_scratch, store) = scratch();
    let writer = store_with(&store, &options(0.01, 10), 0..1);
    writer.sync_with_bookmark(b"earlier").unwrap();
    writer.sync_with_bookmark(b"latest").unwrap();
    writer.close().unwrap();
    let reader = Reader::open(&store).unwrap();

    let mut slots = std::fs::read(store.join("BOOKMARK")).unwrap();
    let latest = slots.windows(6).position(|bytes| bytes == b"latest");
    slots[latest.unwrap()] ^= 1;
    std::fs::write(store.join("BOOKMARK"), slots).unwrap();
    assert_fails(reader.bookmark(), ErrorKind::Damaged, "BOOKMARK");
    repair(&store, &RepairOptions::new(), |_, _| ()).unwrap();
    assert_eq!(reader.bookmark().unwrap(), b"earlier");
}
