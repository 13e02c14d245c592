//! What else works while shared writers have a store: copies, checks, counters and the bookmark.

use std::sync::atomic::Ordering::SeqCst;

use everbloom::{ErrorKind, Reader, ShipOptions, Writer, snapshot};

use super::support::*;
use crate::support::log::*;
use crate::support::process::{Fork, SharedNumbers, alone};
use crate::support::*;

#[test]
fn a_snapshot_has_every_writers_keys_and_verify_finds_no_damage() {
    const END: u64 = 40_000;
    alone(|place| {
        let [store, copy] = ["store", "copy"].map(|name| place.join(name));
        drop(join(&store));
        let (progress, firsts) = (SharedNumbers::at(&place.join("progress"), 3), [0, END]);
        let (acknowledged, snapshots) = (&progress[..2], &progress[2]);
        let writers = [0, 1].map(|seat| {
            Fork::run(|| {
                let writer = join(&store);
                for done in (500..=END).step_by(500) {
                    stream(&writer, firsts[seat] + done - 500..firsts[seat] + done);
                    acknowledged[seat].store(done, SeqCst);
                    wait_until(|| snapshots.load(SeqCst) >= done / 4000);
                }
            })
        });
        let mut done = [0, 0];
        while done != [END, END] || snapshots.load(SeqCst) < END / 4000 {
            done = [0, 1].map(|seat| acknowledged[seat].load(SeqCst));
            snapshot(&store, &copy, &ShipOptions::new().replace(true), |_, _| ()).unwrap();
            assert_sound(&store);
            assert_closed(&copy);
            for (first, done) in firsts.into_iter().zip(done) {
                assert_whole(&copy, first..first + done);
            }
            let reader = Reader::open(&copy).unwrap();
            if let Ok(end) = reader
                .bookmark()
                .unwrap()
                .try_into()
                .map(u64::from_le_bytes)
            {
                assert_has(&reader, end - 100..end);
            }
            snapshots.fetch_add(1, SeqCst);
        }
        writers.into_iter().for_each(Fork::finish);
    });
}

#[test]
fn counters_are_a_writers_own_except_the_pending_keys() {
    let (_scratch, store) = scratch();
    let [first, second] = [join(&store), join(&store)];
    let counts = |writer: &Writer| {
        let counters = writer.counters();
        [
            counters.keys_offered,
            counters.keys_new,
            counters.keys_unsynced,
            counters.keys_pending,
            counters.syncs,
        ]
    };
    insert_all(&first, 0..100);
    insert_all(&second, 50..130);
    assert!(!second.insert(key(0)).unwrap());
    second.append(key(130)).unwrap();
    assert_eq!(counts(&first), [100, 100, 100, 131, 0]);
    assert_eq!(counts(&second), [82, 31, 31, 131, 0]);
    second.sync().unwrap();
    assert_eq!(counts(&second), [82, 31, 0, 131, 1]);
    assert!(second.counters().bytes_flushed > 0 && first.counters().bytes_flushed == 0);
    let stats = first.stats().unwrap();
    assert_eq!((stats.keys, stats.pending_keys), (131, 131));

    // Whoever does a checkpoint or a growth counts it.
    insert_all(&first, 0..10_000);
    let sum = || first.counters().growths + second.counters().growths;
    wait_until(|| sum() == 3 && first.stats().unwrap().sub_filters.len() == 4);
    assert!(first.counters().checkpoints + second.counters().checkpoints >= 3);
    assert_eq!(second.stats().unwrap().keys, 10_000);
}

#[test]
fn there_is_one_bookmark_and_the_latest_syncs_wins() {
    let (_scratch, store) = scratch();
    let [first, second] = [join(&store), join(&store)];
    let reader = Reader::open(&store).unwrap();
    let assert_all_see = |bookmark: &[u8]| {
        for seen in [first.bookmark(), second.bookmark(), reader.bookmark()] {
            assert_eq!(seen.unwrap(), bookmark);
        }
    };
    assert_all_see(b"");
    // The longest bookmarks fill the log by themselves.
    for round in 0..30_u8 {
        let writer = [&first, &second][usize::from(round % 3 == 0)];
        let bookmark = vec![round; everbloom::MAX_BOOKMARK_BYTES];
        writer.sync_with_bookmark(&bookmark).unwrap();
        assert_all_see(&bookmark);
    }
    second.sync_with_bookmark(b"second").unwrap();
    insert_all(&first, 0..10_000);
    first.sync().unwrap();
    assert_all_see(b"second");
    second.close().unwrap();
    first.close().unwrap();
    assert_eq!(reader.bookmark().unwrap(), b"second");
}

#[test]
fn whoever_makes_the_log_decides_its_size() {
    let (_scratch, store) = scratch();
    let first = join(&store);
    let second = Writer::open(&store, &shared(exact()).max_log_size(1 << 20)).unwrap();
    assert_eq!(second.stats().unwrap().log_bytes, SMALL_LOG);
    second.set_max_size(Some(1 << 30)).unwrap();
    assert_eq!(first.stats().unwrap().log_bytes, 1 << 20);
}

#[test]
fn the_calls_that_need_the_store_alone_are_refused() {
    let (_scratch, store) = scratch();
    let writer = join(&store);
    let (invalid, words) = (ErrorKind::InvalidArgument, "a shared writer cannot");
    assert_fails(writer.reserve(10), invalid, words);
    assert_fails(writer.key_set().map(drop), invalid, words);
}
