//! Shared writers fill a store exactly as an exclusive one does, and stop where it would.

use std::path::Path;

use everbloom::{ErrorKind, Options, Reader, Writer};
use fastrand::Rng;

use super::support::*;
use crate::support::disk::Disk;
use crate::support::files::PAGE;
use crate::support::log::*;
use crate::support::process::Fork;
use crate::support::*;

/// Each sub-filter's count and every byte after its header, which has the store's own id.
fn contents(store: &Path) -> Vec<(u64, Vec<u8>)> {
    let stats = Reader::open(store).unwrap().stats().unwrap();
    let sub_filters = stats
        .sub_filters
        .iter()
        .zip(files::read(store).into_values());
    let lines = |(stats, bytes): (&everbloom::SubFilterStats, Vec<u8>)| {
        let pages = (stats.bits / 8) as usize / PAGE;
        (stats.keys, bytes[bytes.len() - pages * PAGE..].to_vec())
    };
    sub_filters.map(lines).collect()
}

/// Makes the same seeded calls, through whichever of the writers, up to `end` or the first error.
/// Returns the first key that was not applied.
fn feed(writers: &[Writer], end: u64) -> (u64, Option<ErrorKind>) {
    let (mut random, mut next) = (Rng::with_seed(3), 0_u64);
    while next < end {
        let writer = &writers[random.usize(..6) % writers.len()];
        let first = next.saturating_sub(random.u64(..30));
        let batch = keys(first..first + random.u64(1..400));
        let outcome = match random.u8(..10) {
            0 => writer
                .append_batch(&batch)
                .map_err(|failure| (failure.applied, failure.error)),
            1..4 => (batch.iter().enumerate()).try_for_each(|(at, key)| {
                writer.insert(key).map(drop).map_err(|error| (at, error))
            }),
            _ => (writer.insert_batch(&batch, &mut vec![false; batch.len()]))
                .map_err(|failure| (failure.applied, failure.error)),
        };
        if let Err((applied, error)) = outcome {
            return (first + applied as u64, Some(error.kind()));
        }
        next = next.max(first + batch.len() as u64);
    }
    (next, None)
}

#[track_caller]
fn assert_same_as_exclusive(options: Options, end: u64, failure: Option<ErrorKind>) {
    let fill = |options: &Options, writers| {
        let (_scratch, store) = scratch();
        let open = |_| Writer::open_or_create(&store, options).unwrap();
        let writers: Vec<_> = (0..writers).map(open).collect();
        let outcome = feed(&writers, end);
        writers
            .into_iter()
            .for_each(|writer| writer.close().unwrap());
        assert_closed(&store);
        assert_whole(&store, 0..outcome.0);
        (outcome, contents(&store))
    };
    let (expected, bits) = fill(&options.clone().max_log_size(0), 1);
    assert_eq!(expected.1, failure);
    for (options, writers) in [
        (shared(options.clone()), 1),
        (shared(options.clone()), 3),
        (options.shared(true), 2),
    ] {
        let (outcome, shared_bits) = fill(&options, writers);
        assert_eq!(outcome, expected, "{writers} writers");
        assert!(shared_bits == bits, "{writers} writers");
    }
}

const RATES: [f64; 3] = [0.3, 0.01, 1e-9];

#[test]
fn the_closed_store_has_an_exclusive_writers_bits_and_counts() {
    for rate in RATES {
        assert_same_as_exclusive(options(rate, 1000), 50_000, None);
    }
}

#[test]
fn without_growth_they_are_full_at_the_same_key() {
    for rate in RATES {
        let options = options(rate, 10_000).no_growth(true);
        assert_same_as_exclusive(options, u64::MAX, Some(ErrorKind::Full));
    }
}

#[test]
fn under_a_size_cap_they_are_full_at_the_same_key() {
    for (rate, cap) in RATES.into_iter().zip([100_000, 150_000, 400_000]) {
        let options = options(rate, 1000).max_size(Some(cap));
        assert_same_as_exclusive(options, u64::MAX, Some(ErrorKind::Full));
    }
}

#[test]
fn the_log_passes_the_size_cap_only_by_its_least_size_and_one_writer_lifts_the_cap_for_all() {
    const CAP: u64 = 400_000;
    let (_scratch, store) = scratch();
    let options = exact().max_size(Some(CAP)).shared(true);
    let open = || Writer::open_or_create(&store, &options).unwrap();
    let (writers, mut next) = ([open(), open()], 0);
    while writers[next as usize % 2].insert(key(next)).is_ok() {
        next += 1;
        if next % 200 == 0 {
            assert!(writers[0].stats().unwrap().bytes <= CAP + SMALL_LOG);
        }
    }
    assert_fails(writers[0].insert(key(next)), ErrorKind::Full, "size cap");
    assert!(!writers[0].insert(key(0)).unwrap());
    writers[1].set_max_size(None).unwrap();
    assert_eq!(insert_all(&writers[0], 0..next + 5000), 5000);
}

#[test]
fn on_a_full_disk_they_go_on_until_the_store_must_grow() {
    const CAPACITY: u64 = 20_000;
    Disk::with(|disk| {
        let store = disk.path("store");
        let open = || Writer::open_or_create(&store, &shared(options(1e-12, CAPACITY))).unwrap();
        let [first, second] = [open(), open()];
        disk.fill();
        stream(&first, 0..5000);
        let third = open();
        let failure = second.append_batch(&keys(5000..30_000)).unwrap_err();
        let applied = 5000 + failure.applied as u64;
        assert_eq!(
            (failure.error.kind(), applied),
            (ErrorKind::NoSpace, CAPACITY)
        );
        assert_fails(first.insert(key(CAPACITY)), ErrorKind::NoSpace, "");
        third.sync_with_bookmark(b"full").unwrap();
        assert_whole(&store, 0..CAPACITY);

        disk.make_room();
        assert_eq!(insert_all(&first, 0..30_000), 10_000);
        disk.fill();
        for writer in [first, second, third] {
            writer.close().unwrap();
        }
        assert_closed(&store);
        assert_whole(&store, 0..30_000);
    });
}

#[test]
fn without_room_for_a_log_they_do_not_open_and_lose_nothing() {
    Disk::with(|disk| {
        let store = disk.path("store");
        Fork::run(|| {
            let writer = join(&store);
            insert_all(&writer, 0..500);
            std::mem::forget(writer);
        })
        .finish();
        // The first attempt finds the dead writer's log, and the second a closed store.
        for _ in 0..2 {
            disk.fill();
            assert_fails(
                Writer::open(&store, &shared(exact())),
                ErrorKind::NoSpace,
                "",
            );
            assert_whole(&store, 0..500);
            open_writer(&store).close().unwrap();
            assert_closed(&store);
        }

        // A log that is smaller than the default will do.
        disk.make_room();
        disk.fill_but(2 << 20);
        let writer = Writer::open(&store, &exact().shared(true)).unwrap();
        assert_eq!(insert_all(&writer, 0..600), 100);
    });
}
