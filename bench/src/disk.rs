//! What reaches the disk, and what it costs to come from there.

use everbloom::{Options, Reader, Writer};
use tempfile::TempDir;

use crate::measure::{Samples, figure, nanoseconds_each, row, seconds, table};
use crate::settings::Settings;
use crate::system;
use crate::workload::{self, BATCH, count_true, defaults, filled, scratch, stream};

fn open(store: &TempDir) -> Writer {
    Writer::open(store, &Options::new().max_log_size(0)).unwrap()
}

pub fn writes(settings: &Settings) {
    let store = filled(&defaults(), settings.keys);
    let tail_pages = Reader::open(&store)
        .unwrap()
        .stats()
        .unwrap()
        .sub_filters
        .last()
        .unwrap()
        .bits as f64
        / 32_768.0;
    let mut next_key = settings.keys;
    let mut report = |name: &str, writer: Writer, keys: u64| {
        let changed = tail_pages * (1.0 - (1.0 - 1.0 / tail_pages).powf(keys as f64));
        let [pages, bytes, time] = Samples::interleaved(settings.rounds, || {
            next_key += keys;
            let mut time = 0.0;
            let bytes = system::bytes_written(|| {
                stream(next_key - keys..next_key, |keys| {
                    writer.append_batch(keys).unwrap()
                });
                time = 1e3 * seconds(|| writer.sync().unwrap());
            });
            [bytes / 4096.0 / changed, bytes / keys as f64, time]
        });
        row!(name, keys, pages, bytes, time);
    };
    table(
        &format!("Syncing a store of {} keys without a log", settings.keys),
        &[
            "",
            "keys a sync",
            "pages written, over pages changed",
            "bytes a key",
            "ms a sync",
        ],
    );
    for keys in [1, 1000, 60_000] {
        report("as filled", open(&store), keys);
    }

    let copy = scratch();
    for entry in std::fs::read_dir(&store).unwrap().map(Result::unwrap) {
        let path = copy.path().join(entry.file_name());
        std::fs::copy(entry.path(), &path).unwrap();
        std::fs::File::open(path).unwrap().sync_all().unwrap();
    }
    report("a copy made by another program", open(&copy), 1000);
}

/// Run it under a memory limit to see a store that is larger than the memory it may use.
pub fn cold(settings: &Settings) {
    let store = filled(&defaults(), settings.keys);
    table(
        &format!(
            "Absent keys in a store of {} keys, from an empty page cache, in ns a key",
            settings.keys
        ),
        &["", "the first 10000", "the next 10000", "the next 100000"],
    );
    let keys = workload::absent(120_000);
    for (name, batch) in [("one key a call", 1), ("batches", BATCH)] {
        system::evict(&store);
        let reader = Reader::open(&store).unwrap();
        let [first, second, third] = [0..10_000, 10_000..20_000, 20_000..120_000].map(|range| {
            figure(nanoseconds_each(range.len(), || {
                count_true(&keys[range], batch, |keys, present| {
                    reader.contains_batch(keys, present).unwrap()
                });
            }))
        });
        row!(name, first, second, third);
    }
}
