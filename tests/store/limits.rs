//! No growth, and the size cap.

use std::fs;

use everbloom::{ErrorKind, Options, Reader, Writer, plan};
use tempfile::tempdir;

use crate::{bytes_on_disk, closed_store, edit, numbered, options};

#[test]
fn the_last_sub_filter_shrinks_to_the_cap_which_can_be_raised() {
    let store = tempdir().unwrap();
    let keys = numbered(0..400_000);
    let mut writer = Writer::create(&store, &options(0.01, 10_000)).unwrap();
    let reader = Reader::open(&store).unwrap();
    let mut applied = 0;
    for cap in [100_000, 101_000, 300_000] {
        writer.close().unwrap();
        writer = Writer::open(&store, &Options::new().max_size(Some(cap))).unwrap();
        let failure = writer.append_batch(&keys[applied..]).unwrap_err();
        assert_eq!(failure.error.kind(), ErrorKind::Full);
        assert!(
            failure
                .error
                .to_string()
                .contains(&format!("cap is {cap} bytes"))
        );
        applied += failure.applied;

        let stats = reader.stats().unwrap();
        assert_eq!(
            (stats.keys, stats.max_size, stats.next),
            (applied as u64, Some(cap), None)
        );
        assert!((cap - 3 * 4096..=cap).contains(&bytes_on_disk(store.path())));
        assert!(
            !writer.insert(keys[0]).unwrap(),
            "a full store still answers"
        );
        writer.sync().unwrap();
    }
    writer.close().unwrap();
    let writer = Writer::open(&store, &Options::new()).unwrap();
    assert_eq!(writer.stats().unwrap().max_size, Some(300_000));
    writer.set_max_size(None).unwrap();
    writer.append_batch(&keys[applied..]).unwrap();
    assert!(keys.iter().all(|key| reader.contains(key).unwrap()));
    assert!(reader.stats().unwrap().compound_error_rate < 0.01);
}

#[test]
fn a_store_that_cannot_be_made_leaves_nothing() {
    let scratch = tempdir().unwrap();
    let store = scratch.path().join("store");
    for (options, cause) in [
        (
            options(0.01, 10).max_size(Some(1000)),
            "at least 28832 bytes",
        ),
        (options(0.01, 10).max_size(Some(28_831)), "not 28831"),
        (options(0.01, u64::MAX), "64 TiB"),
        (options(0.01, u64::MAX).max_size(Some(u64::MAX)), "64 TiB"),
        (Options::new(), "needs an error rate"),
        (
            options(0.6, 10),
            "error rate must be from 1e-15 to 0.5, not 0.6",
        ),
        (options(f64::NAN, 10), "not NaN"),
        (options(1e-16, 10), "error rate"),
        (options(0.01, 0), "capacity"),
        (options(0.01, 10).growth(1.4), "growth"),
        (options(0.01, 10).growth(17.0), "growth"),
        (options(0.01, 10).tightening(0.96), "tightening"),
        (options(0.01, 10).tightening(0.4), "tightening"),
        (options(0.01, 10).no_growth(true).growth(2.0), "no growth"),
    ] {
        let error = Writer::create(&store, &options).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::InvalidArgument, "{error}");
        assert!(error.to_string().contains(cause), "{error}");
        assert!(!store.exists());
    }
    Writer::create(&store, &options(0.01, 10).max_size(Some(28_832))).unwrap();
    assert_eq!(bytes_on_disk(&store), 28_832);
}

#[test]
fn a_cap_that_the_chain_just_fits_changes_no_sub_filter() {
    let options = options(0.01, 10_000);
    let free = plan(&options, 30_000).unwrap().stats;
    let capped = |cap| plan(&options.clone().max_size(Some(cap)), 10_001).unwrap();
    let second = |cap| capped(cap).stats.sub_filters[1];
    assert_eq!(second(free.bytes).capacity, 20_000);
    assert_eq!(second(free.bytes).bytes, free.sub_filters[1].bytes);
    assert_eq!(
        second(free.bytes - 1).bytes,
        free.sub_filters[1].bytes - 4096
    );
}

#[test]
fn a_store_without_growth_says_why_it_is_full() {
    let error = plan(&options(0.01, 10).no_growth(true), 11).unwrap_err();
    assert_eq!(
        error.to_string(),
        "the store is full at 10 keys, since it was made with no growth; make a store that grows, or one with a larger capacity"
    );
}

#[test]
fn the_file_of_an_interrupted_growth_is_adopted_only_within_the_cap() {
    const NEXT: &str = "0001.filter";
    let store = closed_store(&options(0.01, 10_000), 10_000);
    let path = |name| store.path().join(name);
    let full = ["MANIFEST", "0000.filter"].map(|name| (name, fs::read(path(name)).unwrap()));
    let writer = Writer::open(&store, &Options::new()).unwrap();
    writer.append("one more").unwrap();
    let (cap, open) = (writer.stats().unwrap().bytes, fs::read(path(NEXT)).unwrap());
    writer.close().unwrap();
    for (name, bytes) in full {
        fs::write(path(name), bytes).unwrap();
    }
    edit(&store, NEXT, |bytes| {
        *bytes = open;
        // The key's count and bits.
        bytes[256..264].fill(0);
        bytes[2 * 4096..].fill(0);
    });

    let writer = Writer::open(&store, &Options::new().max_size(Some(cap - 1))).unwrap();
    assert_eq!(
        writer.append("one more").unwrap_err().kind(),
        ErrorKind::Full
    );
    writer.set_max_size(Some(cap)).unwrap();
    writer.append("one more").unwrap();
    assert_eq!(writer.stats().unwrap().bytes, cap);
}

#[test]
fn a_full_store_that_does_not_grow_names_the_cap_that_shrank_it() {
    let store = tempdir().unwrap();
    let options = options(0.01, 100_000).no_growth(true);
    let writer = Writer::create(&store, &options.max_size(Some(50_000))).unwrap();
    let failure = writer.append_batch(&numbered(0..100_000)).unwrap_err();
    let message = failure.error.to_string();
    assert!(
        message.ends_with("a size cap left no room for all 100000; make a store with a larger cap"),
        "{message}"
    );
}

#[test]
fn growth_stays_in_proportion_to_the_keys_after_many_raises_of_the_cap() {
    let store = tempdir().unwrap();
    let writer = Writer::create(&store, &options(0.01, 10_000)).unwrap();
    let fill = |count: u64| {
        let held = writer.stats().unwrap().keys;
        writer.append_batch(&numbered(held..held + count))
    };
    for step in 1..=12 {
        writer.set_max_size(Some(step * 100_000)).unwrap();
        assert_eq!(fill(100_000).unwrap_err().error.kind(), ErrorKind::Full);
    }
    let capped = writer.stats().unwrap();
    writer.set_max_size(None).unwrap();
    fill(capped.keys + 10_000).unwrap();
    let grown = writer.stats().unwrap();
    let added = &grown.sub_filters[capped.sub_filters.len()..];
    assert_eq!((added.len(), added[0].capacity), (1, capped.keys + 10_000));
    assert!(grown.bytes < 3 * capped.bytes && grown.compound_error_rate <= 0.01);

    let absent = numbered(1 << 40..(1 << 40) + 200_000).into_iter();
    assert!(absent.filter(|key| writer.contains(key).unwrap()).count() < 2000);
}

/// The error's least cap must let another key in, until the chain is as long as it can be.
#[test]
fn a_full_store_names_a_cap_that_works_and_then_the_length_of_its_chain() {
    let store = tempdir().unwrap();
    let writer = Writer::create(&store, &options(0.01, 10_000).max_size(Some(28_832))).unwrap();
    let keys = numbered(0..10_000);
    for length in 1..=128 {
        let message = writer.append_batch(&keys).unwrap_err().error.to_string();
        assert_eq!(writer.stats().unwrap().sub_filters.len(), length);
        let Some((_, rest)) = message.split_once("raise the cap (to ") else {
            assert!(
                length == 128 && message.contains("has 128 sub-filters"),
                "{message}"
            );
            return;
        };
        let least: u64 = rest.split(' ').next().unwrap().parse().unwrap();
        writer.set_max_size(Some(least - 1)).unwrap();
        assert_eq!(writer.append("key").unwrap_err().kind(), ErrorKind::Full);
        writer.set_max_size(Some(least)).unwrap();
    }
    panic!("the longest chain blames its cap");
}
