//! A union has every key of its parts, and keeps the promised error rate or is refused.

use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

use everbloom::{
    ErrorKind, Options, Reader, RepairOptions, Result, ShipOptions, Stats, Writer, create_like,
    merge, repair,
};

use crate::support::*;

/// A closed part in `place` for each range of keys.
fn parts(place: &Path, options: &Options, ranges: &[Range<u64>]) -> Vec<PathBuf> {
    let paths: Vec<_> = (0..ranges.len())
        .map(|index| place.join(format!("part-{index}")))
        .collect();
    Writer::create(&paths[0], options).unwrap();
    for (path, numbers) in paths.iter().zip(ranges) {
        if !path.exists() {
            create_like(&paths[0], path, &ShipOptions::new()).unwrap();
        }
        insert_all(&open_writer(path), numbers.clone());
    }
    paths
}

fn merged(parts: &[impl AsRef<Path>], union: &Path) -> Result<Stats> {
    merge(parts, union, &ShipOptions::new().replace(true), |_, _| ())
}

#[test]
fn the_union_has_the_bits_of_one_store_that_got_all_the_keys() {
    let (place, union) = scratch();
    let options = options(1e-9, 30_000);
    let parts = parts(
        place.path(),
        &options,
        &[0..10_000, 10_000..15_000, 15_000..30_000],
    );
    let stats = merged(&parts, &union).unwrap();
    assert!(stats.keys == 30_000 && stats.closed);
    assert_eq!(Reader::open(&union).unwrap().stats().unwrap(), stats);

    let whole = place.path().join("whole");
    drop(store_with(&whole, &options, 0..30_000));
    let lines = |store| files::read(store)["0000.filter"][2 * files::PAGE..].to_vec();
    assert!(lines(&union) == lines(&whole));
    insert_all(&open_writer(&union), 30_000..40_000);
    assert_whole(&union, 0..40_000);
}

#[test]
fn overlapping_parts_that_just_fit_are_counted_once() {
    for (seed, error_rate) in (0..quick_or_long(3, 60)).zip([1e-2, 1e-4, 1e-9].iter().cycle()) {
        let (place, union) = scratch();
        let options = options(*error_rate, 100_000).seed(seed);
        let parts = parts(
            place.path(),
            &options,
            &[0..70_000, 20_000..100_000, 0..100_000],
        );
        let keys = merged(&parts, &union).unwrap().keys;
        assert!((99_500..=100_000).contains(&keys), "{keys}");
        assert_whole(&union, 0..100_000);
    }
}

#[test]
fn a_full_store_that_does_not_grow_takes_its_own_keys_again() {
    for (seed, error_rate) in (0..quick_or_long(9, 200)).zip([0.1, 1e-2, 1e-6].iter().cycle()) {
        let (place, _) = scratch();
        let options = options(*error_rate, 50_000).no_growth(true).seed(seed);
        let parts = parts(place.path(), &options, &[0..25_000, 25_000..50_000, 0..200]);
        for others in [&parts[..2], &parts[..2], &parts] {
            merged(others, &parts[0]).unwrap();
        }
        assert_whole(&parts[0], 0..50_000);
    }
}

#[test]
fn a_few_keys_in_a_large_store_are_counted_closely() {
    for (each, most_off) in [(1, 0), (30, 1), (5000, 20)] {
        let (place, union) = scratch();
        let ranges = [0..each, each..2 * each, 0..2 * each];
        let parts = parts(place.path(), &options(1e-6, 200_000), &ranges);
        assert_eq!(merged(&parts[..2], &union).unwrap().keys, 2 * each);
        // Two keys against four are within the noise, and the larger count is the safe one.
        let keys = merged(&parts, &union).unwrap().keys;
        assert!(
            each == 1 && keys == 4 || keys.abs_diff(2 * each) <= most_off,
            "{keys}"
        );
    }
}

#[test]
fn a_union_that_does_not_fit_is_refused_with_a_capacity_that_does() {
    for (no_growth, each) in [
        (true, 10_500),
        (false, 10_500),
        (false, 20_000),
        (true, 20_000),
    ] {
        let (place, union) = scratch();
        let options = options(0.01, 20_000).no_growth(no_growth);
        let ranges = [0..each, each..2 * each, 0..each];
        let refusal = merged(&parts(place.path(), &options, &ranges), &union);
        let message = assert_fails(refusal, ErrorKind::Full, "sized for 20000 keys").to_string();
        assert_eq!(files::names(place.path()), ["part-0", "part-1", "part-2"]);

        let advised: u64 = message.rsplit(' ').next().unwrap().parse().unwrap();
        assert!((2 * each..2 * each * 9 / 8).contains(&advised), "{message}");
        let (place, union) = scratch();
        merged(
            &parts(place.path(), &options.capacity(advised), &ranges),
            &union,
        )
        .unwrap();
        assert!(measured_rate(&union, 200_000) < 0.01);
    }
}

#[test]
fn parts_whose_union_matches_everything_are_refused() {
    let (place, union) = scratch();
    let ranges: Vec<_> = (0..40).map(|part| part * 3000..(part + 1) * 3000).collect();
    let parts = parts(place.path(), &options(0.1, 3000).no_growth(true), &ranges);
    let message = assert_fails(merged(&parts, &union), ErrorKind::Full, "at least").to_string();
    let advised: u64 = message.rsplit(' ').next().unwrap().parse().unwrap();
    assert!(advised >= 110_000, "{message}");
}

#[test]
fn parts_in_which_a_key_has_other_bits_are_refused() {
    let model = options(0.01, 5000);
    let window = Options::new().error_rate(0.01).window_keys(5000);
    for (other, keys, kind, words) in [
        (model.clone().seed(12), 10, ErrorKind::Mismatch, "seeds"),
        (
            model.clone().ignore_case(true),
            10,
            ErrorKind::Mismatch,
            "ignores case",
        ),
        (
            model.clone().capacity(5001),
            10,
            ErrorKind::Mismatch,
            "5001 keys",
        ),
        (
            model.clone().error_rate(0.001),
            10,
            ErrorKind::Mismatch,
            "0.001",
        ),
        (model.clone(), 6000, ErrorKind::Mismatch, "has grown"),
        (window, 10, ErrorKind::InvalidArgument, "window"),
    ] {
        let (place, union) = scratch();
        let [first, second] = ["first", "second"].map(|name| place.path().join(name));
        drop(store_with(&first, &model, 0..10));
        drop(store_with(&second, &other, 0..keys));
        assert_fails(merged(&[&first, &second], &union), kind, words);
        assert_fails(merged(&[&second, &first], &union), kind, words);
        assert_eq!(files::names(place.path()), ["first", "second"]);
    }
}

#[test]
fn a_part_with_a_live_log_gives_every_key_before_its_bookmark() {
    let (place, union) = scratch();
    let options = options(1e-6, 40_000);
    let closed = parts(place.path(), &options, &[0..0, 50_000..60_000]).remove(1);
    let live = place.path().join("live");
    let writer = log::logging_store(&live, &options);
    writer.sync_with_bookmark(&key(0)).unwrap();
    let acknowledged = AtomicU64::new(0);
    let mut take = || {
        let before = acknowledged.load(SeqCst);
        merged(&[&live, &closed], &union).unwrap();
        let bookmark = Reader::open(&union).unwrap().bookmark().unwrap();
        assert_whole(
            &union,
            0..before.max(u64::from_le_bytes(bookmark.try_into().unwrap())),
        );
        assert_whole(&union, 50_000..60_000);
    };
    beside(&mut [&mut take], || {
        for end in (1..=20).map(|step| step * 1000) {
            log::stream(&writer, end - 1000..end);
            acknowledged.store(end, SeqCst);
        }
    });
    writer.insert(key(20_000)).unwrap();
    assert!(writer.stats().unwrap().pending_keys > 0);
    let keys = merged(&[&closed, &live], &union).unwrap().keys;
    assert!((30_000..30_300).contains(&keys), "{keys}");
    assert_whole(&union, 0..20_001);
}

#[test]
fn keys_in_a_log_count_toward_the_capacity() {
    for no_growth in [false, true] {
        let (place, union) = scratch();
        let options = options(1e-6, 1000).no_growth(no_growth);
        let closed = parts(place.path(), &options, &[0..0, 5000..5900]).remove(1);
        let live = place.path().join("live");
        let writer = log::logging_store(&live, &options);
        insert_all(&writer, 0..500);
        assert!(writer.stats().unwrap().pending_keys > 400);
        assert_fails(
            merged(&[&closed, &live], &union),
            ErrorKind::Full,
            "at least 1500",
        );
    }
}

#[test]
fn a_part_can_take_the_union_once_its_writer_has_gone() {
    let (place, _) = scratch();
    let parts = parts(place.path(), &options(1e-6, 5000), &[0..1000, 1000..2000]);
    let writer = open_writer(&parts[0]);
    assert_fails(merged(&parts, &parts[0]), ErrorKind::Locked, "writer");
    writer.sync_with_bookmark(b"mine").unwrap();
    drop(writer);
    // Running it again changes nothing, so it is safe to retry.
    for _ in 0..3 {
        let keys = merged(&parts, &parts[0]).unwrap().keys;
        assert!((1950..=2050).contains(&keys), "{keys}");
    }
    assert_whole(&parts[0], 0..2000);
    assert_eq!(
        Reader::open(&parts[0]).unwrap().bookmark().unwrap(),
        b"mine"
    );
}

#[test]
fn damage_is_refused_and_repairs_count_toward_the_rate() {
    for (pages, is_within_the_rate) in [(1, true), (20, false)] {
        let (place, union) = scratch();
        let parts = parts(
            place.path(),
            &options(0.01, 1_000_000),
            &[0..50_000, 50_000..99_000],
        );
        files::zero_end(&parts[1].join("0000.filter"), pages);
        assert_fails(
            merged(&parts, &union),
            ErrorKind::Damaged,
            "part-1/0000.filter",
        );
        repair(
            &parts[1],
            &RepairOptions::new().accept_rate(true),
            |_, _| (),
        )
        .unwrap();
        match (merged(&parts, &union), is_within_the_rate) {
            (Ok(stats), true) => {
                assert_eq!(stats.sub_filters[0].filled_pages, 1);
                assert_whole(&union, 0..99_000);
            }
            (outcome, _) => {
                assert_fails(outcome, ErrorKind::RateNotAccepted, "filled 20 pages");
            }
        }
    }
}
