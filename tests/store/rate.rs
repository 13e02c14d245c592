//! Measured error rates, with every sub-filter full.

use everbloom::{ErrorKind, Options, Writer, plan};

use crate::options;

const BATCH: u64 = 4096;

/// Writes the key with this number into a reused buffer.
type Kind = fn(u64, &mut Vec<u8>);

const KINDS: [(&str, Kind); 3] = [
    ("sequential", |number, key| key.extend(number.to_be_bytes())),
    ("URL-like", |number, key| {
        key.extend(b"https://example.com/catalogue/item?id=");
        key.extend((0..12).map(|digit| b"0123456789abcdef"[(number >> (4 * digit)) as usize % 16]));
    }),
    ("random", |number, key| {
        key.extend(fastrand::Rng::with_seed(number).u128(..).to_le_bytes())
    }),
];

fn fill(keys: &mut [Vec<u8>], kind: Kind, first: u64) {
    for (key, number) in keys.iter_mut().zip(first..) {
        key.clear();
        kind(number, key);
    }
}

/// Inserts until the store is full, and returns its measured and its estimated rate.
fn rate_when_full(options: &Options, kind: Kind, probes: u64) -> (f64, f64) {
    let store = tempfile::tempdir().unwrap();
    let writer = Writer::create(&store, options).unwrap();
    let (mut keys, mut answers) = (vec![Vec::new(); BATCH as usize], [false; BATCH as usize]);
    let full = (0..).find_map(|batch| {
        fill(&mut keys, kind, batch * BATCH);
        writer.insert_batch(&keys, &mut answers).err()
    });
    assert_eq!(full.unwrap().error.kind(), ErrorKind::Full);

    let batches = probes.div_ceil(BATCH);
    let mut false_positives = 0;
    for batch in 0..batches {
        fill(&mut keys, kind, (1 << 40) + batch * BATCH);
        writer.contains_batch(&keys, &mut answers).unwrap();
        false_positives += answers.iter().filter(|&&present| present).count();
    }
    (
        false_positives as f64 / (batches * BATCH) as f64,
        writer.stats().unwrap().current_error_rate,
    )
}

/// Enough for 400 false positives, or 20 at the lowest rate.
fn probes_for(error_rate: f64) -> u64 {
    (400.0 / error_rate).clamp(2e5, 2e7) as u64
}

/// Four standard deviations of the sampling, and 3% for the luck of one filter.
fn tolerance(rate: f64, probes: u64) -> f64 {
    4.0 * (rate / probes as f64).sqrt() + 0.03 * rate
}

#[test]
fn one_full_sub_filter_has_the_asked_rate() {
    for error_rate in [0.5, 0.1, 0.01, 1e-3, 1e-4, 1e-5, 1e-6] {
        for (name, kind) in KINDS {
            let probes = probes_for(error_rate);
            let (measured, estimated) =
                rate_when_full(&options(error_rate, 500_000).no_growth(true), kind, probes);
            let case =
                format!("{name} keys at {error_rate}: measured {measured}, estimated {estimated}");
            assert!(
                (0.95 * error_rate..=error_rate).contains(&estimated),
                "{case}"
            );
            assert!(
                (measured - estimated).abs() <= tolerance(estimated, probes),
                "{case}"
            );
        }
    }
}

/// Tightening by half spends nearly all of the rate on the first, smallest sub-filters.
#[test]
fn a_full_chain_keeps_the_asked_rate_from_any_first_capacity() {
    let mut kinds = KINDS.into_iter().cycle();
    for error_rate in [0.5, 0.1, 0.01, 1e-4, 1e-6] {
        for (capacity, tightening) in [(1, 0.85), (10, 0.5), (1000, 0.85), (30_000, 0.5)] {
            let (name, kind) = kinds.next().unwrap();
            let options = options(error_rate, capacity).tightening(tightening);
            let cap = plan(&options, 200_000).unwrap().stats.bytes;
            let probes = probes_for(error_rate).min(5_000_000);
            let (measured, estimated) = rate_when_full(&options.max_size(Some(cap)), kind, probes);
            let case = format!(
                "{name} keys from {capacity} at {error_rate}: measured {measured}, estimated {estimated}"
            );
            assert!(estimated <= error_rate, "{case}");
            assert!(
                measured <= error_rate + tolerance(error_rate, probes),
                "{case}"
            );
            assert!(
                (measured - estimated).abs() <= tolerance(estimated, probes) + 0.1 * estimated,
                "{case}"
            );
        }
    }
}
