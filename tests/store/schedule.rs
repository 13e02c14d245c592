//! The chain that parameters give, in a real store and in a plan.

use everbloom::{ErrorKind, Options, Stats, Writer, plan};
use tempfile::tempdir;

use crate::{bytes_on_disk, numbered, options};

fn capacities(stats: &Stats) -> Vec<u64> {
    stats
        .sub_filters
        .iter()
        .map(|sub_filter| sub_filter.capacity)
        .collect()
}

#[test]
fn the_insert_that_finds_the_tail_full_grows_the_chain() {
    let store = tempdir().unwrap();
    let writer = Writer::create(&store, &options(0.1, 4).tightening(0.5).growth(2.0)).unwrap();
    writer.append_batch(&numbered(0..4)).unwrap();
    assert_eq!(capacities(&writer.stats().unwrap()), [4]);

    writer.append_batch(&numbered(4..124)).unwrap();
    let stats = writer.stats().unwrap();
    assert_eq!(capacities(&stats), [4, 8, 16, 32, 64]);
    let targets: Vec<_> = stats
        .sub_filters
        .iter()
        .map(|sub_filter| sub_filter.target)
        .collect();
    assert_eq!(targets, [0.05, 0.025, 0.0125, 0.00625, 0.003125]);
    assert!((stats.compound_error_rate - 0.093_885).abs() < 5e-7);
    assert_eq!(stats.keys, 124);

    assert!(!writer.insert(0_u64.to_le_bytes()).unwrap());
    assert_eq!(writer.stats().unwrap(), stats, "a repeat needs no room");
    writer.append("the 125th").unwrap();
    let grown = writer.stats().unwrap();
    assert_eq!(capacities(&grown), [4, 8, 16, 32, 64, 128]);
    assert_eq!(grown.sub_filters[5].bytes, stats.next.unwrap().bytes);
}

#[test]
fn first_targets_and_chain_lengths() {
    let chain = |options: Options, keys| plan(&options, keys).unwrap().stats.sub_filters;
    assert!((chain(options(0.01, 1000).tightening(0.9), 1)[0].target - 0.001).abs() < 1e-15);
    let large = chain(options(0.01, 10_000_000).tightening(0.8), 500_000_000);
    assert!((large[0].target - 0.002).abs() < 1e-15);
    assert_eq!(large.len(), 6);
    for (keys, length) in [
        (0, 1),
        (10_000_000, 1),
        (100_000_000, 4),
        (1_000_000_000, 7),
    ] {
        assert_eq!(chain(options(0.01, 10_000_000), keys).len(), length);
    }
    assert_eq!(
        chain(options(0.01, 1000).no_growth(true), 1000)[0].target,
        0.01
    );
}

#[test]
fn the_defaults() {
    let stats = plan(&Options::new().error_rate(0.01), 100_000_000)
        .unwrap()
        .stats;
    let parameters = stats.parameters;
    assert_eq!(
        (
            parameters.capacity,
            parameters.growth,
            parameters.tightening
        ),
        (1_000_000, 2.0, 0.85)
    );
    assert_eq!((stats.sub_filters.len(), stats.max_size), (7, None));
    assert!(stats.bytes * 8 <= 22 * 100_000_000, "{} bytes", stats.bytes);
}

#[test]
fn the_rate_is_kept_to_a_hundred_billion_keys_at_every_extreme() {
    for error_rate in [0.5, 1e-15] {
        for (growth, tightening) in [(1.5, 0.5), (1.5, 0.95), (16.0, 0.5), (16.0, 0.95)] {
            let options = options(error_rate, 1).growth(growth).tightening(tightening);
            let stats = plan(&options, 100_000_000_000).unwrap().stats;
            assert_eq!(stats.keys, 100_000_000_000);
            assert!(
                stats.compound_error_rate <= error_rate * (1.0 + 1e-12),
                "{options:?}"
            );
            assert!(stats.current_error_rate <= error_rate, "{options:?}");
        }
    }
    let too_many = plan(&options(0.01, 1), u64::MAX).unwrap_err();
    assert_eq!(too_many.kind(), ErrorKind::Full);
}

#[test]
fn a_plan_has_the_bytes_of_the_real_store() {
    for (options, keys) in [
        (options(0.01, 1000), 100_000),
        (options(1e-9, 3).growth(1.5), 5000),
        (options(0.5, 100).growth(16.0), 30_000),
        (options(0.001, 10_000).max_size(Some(150_000)), 40_000),
    ] {
        let store = tempdir().unwrap();
        let writer = Writer::create(&store, &options).unwrap();
        writer.append_batch(&numbered(0..keys)).unwrap();
        let real = writer.stats().unwrap();
        writer.close().unwrap();
        let planned = plan(&options, keys).unwrap();
        assert_eq!(planned.stats.sub_filters, real.sub_filters);
        assert_eq!(
            (planned.stats.bytes, real.bytes),
            (bytes_on_disk(store.path()), real.bytes)
        );
        assert_eq!(planned.stats.bytes, real.bytes);

        let single = tempdir().unwrap();
        let told = crate::options(real.parameters.error_rate, keys).no_growth(true);
        Writer::create(&single, &told).unwrap().close().unwrap();
        assert_eq!(planned.single_filter_bytes, bytes_on_disk(single.path()));
    }
}
