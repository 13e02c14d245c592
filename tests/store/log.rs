//! The log changes how keys reach the disk, and nothing about the store that they end up in.

use std::fs;
use std::path::Path;

use everbloom::{ErrorKind, Options, Reader, Writer};
use fastrand::Rng;
use tempfile::tempdir;

use crate::{bytes_on_disk, numbered, options, stats};

const SMALL_LOG: u64 = 32 << 10;

fn log_bytes(writer: &Writer) -> u64 {
    writer.stats().unwrap().log_bytes
}

/// Adds this many keys, with a sync after each. Eight such syncs start the log.
fn sync_often(writer: &Writer, times: u64) {
    for _ in 0..times {
        writer.append("often").unwrap();
        writer.sync().unwrap();
    }
}

/// The calls that were refused as `Full`, each with how many of its keys were taken.
type Refusals = Vec<(u64, usize)>;

/// Makes the same calls for the same seed, until five have been refused. Returns those, and how many
/// checkpoints there were.
fn feed(store: &Path, options: &Options, seed: u64) -> (Refusals, u64) {
    let (writer, mut random) = (
        Writer::create(store, options).unwrap(),
        Rng::with_seed(seed),
    );
    let cap = writer.stats().unwrap().max_size.unwrap_or(u64::MAX);
    let mut refusals = Refusals::new();
    sync_often(&writer, 8);
    for call in 0..300_u64 {
        let length = random.choice([1, 1, 1, 5, 60, 400]).unwrap();
        let keys: Vec<_> = (0..length)
            .map(|_| random.u64(..call * 300 + 1).to_le_bytes())
            .collect();
        let outcome = match (random.u8(..4) == 0, &keys[..]) {
            (true, [key]) => writer.append(key).map_err(|error| (error, 0)),
            (false, [key]) => writer.insert(key).map(drop).map_err(|error| (error, 0)),
            (true, _) => writer
                .append_batch(&keys)
                .map_err(|failure| (failure.error, failure.applied)),
            (false, _) => writer
                .insert_batch(&keys, &mut vec![false; length])
                .map_err(|failure| (failure.error, failure.applied)),
        };
        if let Err((error, applied)) = outcome {
            assert_eq!(error.kind(), ErrorKind::Full, "{error}");
            refusals.push((call, applied));
        }
        if length > 5 {
            writer.sync_with_bookmark(&call.to_le_bytes()).unwrap();
            // A file may be renamed while the directory is read, and then counts as empty.
            let files = fs::read_dir(store)
                .unwrap()
                .filter_map(|file| file.ok()?.metadata().ok());
            let sizes = files.map(|file| (std::os::unix::fs::MetadataExt::ino(&file), file.len()));
            let bytes: u64 = std::collections::BTreeMap::from_iter(sizes)
                .into_values()
                .sum();
            // A new manifest is written beside the old one.
            assert!(
                bytes <= cap.saturating_add(1024),
                "{bytes} bytes under a cap of {cap}"
            );
        }
        if refusals.len() == 5 {
            break;
        }
    }
    let checkpoints = writer.counters().checkpoints;
    writer.close().unwrap();
    (refusals, checkpoints)
}

/// Returns the refusals, which are the same too.
fn assert_same_with_and_without_a_log(options: Options, seed: u64) -> Refusals {
    let (plain, logged) = (tempdir().unwrap(), tempdir().unwrap());
    let (refusals, checkpoints) = feed(plain.path(), &options.clone().max_log_size(0), seed);
    assert_eq!(checkpoints, 0);
    let with_log = feed(logged.path(), &options.max_log_size(SMALL_LOG), seed);
    assert_eq!(with_log.0, refusals);
    assert!(with_log.1 > 0);

    let sub_filters = stats(&plain).sub_filters;
    assert_eq!(stats(&logged).sub_filters, sub_filters);
    for (index, sub_filter) in sub_filters.iter().enumerate() {
        let [plain, logged] = [&plain, &logged]
            .map(|store| fs::read(store.path().join(format!("{index:04}.filter"))).unwrap());
        // What comes before the bits depends on the store's random id.
        let bits = (sub_filter.bytes - sub_filter.bits / 8) as usize..;
        assert!(plain[bits.clone()] == logged[bits], "sub-filter {index}");
    }
    let bookmark = |store| Reader::open(store).unwrap().bookmark().unwrap();
    assert_eq!(bookmark(&plain), bookmark(&logged));
    assert_eq!(bytes_on_disk(plain.path()), bytes_on_disk(logged.path()));
    refusals
}

fn rates_and_seeds() -> impl Iterator<Item = (f64, u64)> {
    let is_long = std::env::var_os("EVERBLOOM_LONG").is_some_and(|value| value == "1");
    let rates = [0.5, 0.01, 1e-9].into_iter().cycle();
    rates.zip(0..if is_long { 150 } else { 3 })
}

#[test]
fn a_store_that_grows_is_the_same() {
    for (rate, seed) in rates_and_seeds() {
        let refusals = assert_same_with_and_without_a_log(options(rate, 2000).growth(1.5), seed);
        assert_eq!(refusals, []);
    }
}

#[test]
fn a_store_that_cannot_grow_is_full_at_the_same_key() {
    for (rate, seed) in rates_and_seeds() {
        let refusals =
            assert_same_with_and_without_a_log(options(rate, 5000).no_growth(true), seed);
        assert_eq!(refusals.len(), 5);
    }
}

#[test]
fn a_store_with_a_size_cap_is_full_at_the_same_key() {
    for (rate, seed) in rates_and_seeds() {
        // There is room for three sub-filters, so the log must give way to the last of them.
        let (options, store) = (options(rate, 1000).growth(2.0), tempdir().unwrap());
        let writer = Writer::create(&store, &options.clone().max_log_size(0)).unwrap();
        while writer.stats().unwrap().sub_filters.len() < 3 {
            writer.append_batch(&numbered(0..500)).unwrap();
        }
        writer.close().unwrap();
        let cap = bytes_on_disk(store.path()) + 12_000;
        let refusals = assert_same_with_and_without_a_log(options.max_size(Some(cap)), seed);
        assert_eq!(refusals.len(), 5);
    }
}

#[test]
fn the_counters_and_the_figures_count_the_logs_keys() {
    let store = tempdir().unwrap();
    let writer = Writer::create(&store, &options(1e-12, 1000).max_log_size(SMALL_LOG)).unwrap();
    let counts = || {
        let now = writer.counters();
        [
            now.keys_offered,
            now.keys_new,
            now.keys_unsynced,
            now.keys_pending,
            now.syncs,
        ]
    };
    assert_eq!(writer.counters(), Default::default());
    writer
        .insert_batch(&numbered(0..50), &mut [false; 50])
        .unwrap();
    assert!(!writer.insert(0_u64.to_le_bytes()).unwrap());
    assert_eq!(counts(), [51, 50, 50, 0, 0]);
    sync_often(&writer, 8);
    assert_eq!(counts(), [59, 58, 0, 0, 8]);

    writer
        .insert_batch(&numbered(40..140), &mut [false; 100])
        .unwrap();
    assert!(!writer.insert(139_u64.to_le_bytes()).unwrap());
    writer.append(139_u64.to_le_bytes()).unwrap();
    assert_eq!(counts(), [161, 149, 91, 91, 8]);
    for figures in [writer.stats().unwrap(), stats(&store)] {
        assert_eq!(
            (figures.keys, figures.pending_keys, figures.log_bytes),
            (149, 91, SMALL_LOG)
        );
        assert_eq!(figures.bytes, bytes_on_disk(store.path()));
    }

    // A sync flushes the one page that the records are on, and a second sync flushes nothing.
    let before = writer.counters();
    writer.sync().unwrap();
    writer.sync().unwrap();
    let after = writer.counters();
    assert_eq!(counts(), [161, 149, 0, 91, 10]);
    assert_eq!(after.bytes_flushed - before.bytes_flushed, 4096);
    assert!(after.sync_time > before.sync_time);
    assert_eq!((after.checkpoints, after.growths), (0, 0));

    // A new size cap needs a checkpoint.
    writer.set_max_size(Some(1 << 30)).unwrap();
    assert_eq!(counts(), [161, 149, 0, 0, 10]);
    writer.append_batch(&numbered(0..1000)).unwrap();
    assert_eq!(
        (writer.counters().checkpoints, writer.counters().growths),
        (1, 1)
    );
}

#[test]
fn a_short_run_and_a_writer_that_is_told_not_to_never_start_a_log() {
    let store = tempdir().unwrap();
    for (options, syncs) in [
        (options(0.01, 100_000), 7),
        (Options::new().max_log_size(0), 30),
    ] {
        let writer = Writer::open_or_create(&store, &options).unwrap();
        writer.append_batch(&numbered(0..1000)).unwrap();
        sync_often(&writer, syncs);
        assert_eq!(log_bytes(&writer), 0);
        assert!(!store.path().join("PENDING").exists());
    }
}

#[test]
fn a_bulk_load_leaves_the_log_and_frequent_syncs_bring_it_back() {
    let store = tempdir().unwrap();
    let writer = Writer::create(&store, &options(0.01, 100_000).max_log_size(1 << 20)).unwrap();
    sync_often(&writer, 8);
    let keys = numbered(0..100_000);
    // On a busy machine a load can be as slow as a stream for a while.
    let has_left = (0..100).any(|_| {
        writer.append_batch(&keys).unwrap();
        log_bytes(&writer) == 0
    });
    assert!(has_left);
    sync_often(&writer, 9);
    assert_eq!(log_bytes(&writer), 1 << 20);
    let (reader, mut present) = (Reader::open(&store).unwrap(), vec![false; keys.len()]);
    reader.contains_batch(&keys, &mut present).unwrap();
    assert!(!present.contains(&false));
}
