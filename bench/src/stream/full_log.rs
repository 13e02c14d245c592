//! Lookups, readers and memory just before a checkpoint, when the log is at its fullest.

use std::fs;
use std::ops::Range;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use everbloom::Reader;

use super::store::{CHECKPOINT_SHARE, Store, log_slots};
use crate::measure::{Samples, figure, milliseconds, nanoseconds_each, row, table};
use crate::system;
use crate::team::Team;
use crate::workload::{self, BATCH, Key, count_true, key};

const LOOKUPS: usize = 1_000_000;
const READERS: u64 = 8;
const MIB: f64 = (1 << 20) as f64;

pub fn run(store: &mut Store, rounds: usize) {
    // They are forked before the writer has a thread or any memory for them to inherit.
    let mut readers = fork_readers(store);
    let anonymous_before = system::anonymous_memory();
    let writer = store.logging_writer();
    let pending = store.take((log_slots(&writer) as f64 * (CHECKPOINT_SHARE - 0.01)) as u64);
    workload::stream(pending.clone(), |keys| {
        writer.append_batch(keys).unwrap();
        writer.sync().unwrap();
    });
    assert_eq!(
        writer.counters().checkpoints,
        0,
        "the store grew. Try other --keys"
    );
    let stats = writer.stats().unwrap();
    let index = shared_index();
    let writer_memory = || system::anonymous_memory() - anonymous_before + allocated(&index);
    let log = store.directory.path().join("PENDING");
    let (memory, disk) = (writer_memory(), allocated(&log));

    table(
        &store.title(&format!(
            "Readers beside a writer with {} pending keys",
            stats.pending_keys
        )),
        &["", ""],
    );
    let before = readers.memory();
    readers.step();
    let after = readers.memory();
    readers.step();
    readers.wait();
    for (at, name) in ["memory (PSS)", "page tables"].into_iter().enumerate() {
        let added = after[at] - before[at];
        row!(
            format!("{name} that {READERS} reader processes add, MiB"),
            format!(
                "{} ({}% of {})",
                figure(added / MIB),
                figure(100.0 * added / before[0]),
                figure(before[0] / MIB)
            )
        );
    }
    let open_and_look = || {
        let mut reader = None;
        let time = milliseconds(|| {
            assert!(
                reader
                    .insert(store.reader())
                    .contains(key(pending.end - 1))
                    .unwrap()
            )
        });
        (time, reader.unwrap())
    };
    row!(
        "open and one lookup, ms",
        Samples::of(101, || open_and_look().0)
    );

    // A reader in another container does not find the index either.
    let hidden = index.with_extension("hidden");
    fs::rename(&index, &hidden).unwrap();
    let [time, private] = Samples::interleaved(rounds, || {
        let before = system::anonymous_memory();
        let (time, reader) = open_and_look();
        let private = system::anonymous_memory() - before;
        assert!(
            pending
                .clone()
                .step_by(101)
                .all(|number| reader.contains(key(number)).unwrap())
        );
        [time, private / MIB]
    });
    fs::rename(&hidden, &index).unwrap();
    row!(
        "the same for a reader that cannot share the index, ms",
        time
    );
    row!("that reader's own memory, MiB", private);

    let of_writer = lookups(
        &pending,
        rounds,
        |key| writer.contains(key).unwrap(),
        |keys, present| writer.contains_batch(keys, present).unwrap(),
    );
    let of_reader = reader_lookups(store.reader(), &pending, rounds);
    writer.close().unwrap();
    let (memory_after, disk_after) = (writer_memory(), allocated(&log));
    let of_closed = reader_lookups(store.reader(), &pending, rounds);

    table(
        &store.title("Lookups with the log nearly full, in ns a key"),
        &["", "closed store", "reader", "times", "writer", "times"],
    );
    for (at, (name, closed)) in of_closed.iter().enumerate() {
        let times = |open: &Samples| figure(open.median() / closed.median());
        let (reader, writer) = (&of_reader[at].1, &of_writer[at].1);
        row!(name, closed, reader, times(reader), writer, times(writer));
    }

    let tail = stats.sub_filters.last().unwrap().bytes as f64;
    table(
        &store.title(&format!(
            "The writer's costs beside a tail of {} MiB",
            figure(tail / MIB)
        )),
        &["", "MiB", "share of the tail", "MiB after close"],
    );
    for (name, open, closed) in [
        (
            "anonymous memory and the shared index",
            memory,
            memory_after,
        ),
        ("the log on disk", disk, disk_after),
    ] {
        row!(
            name,
            figure(open / MIB),
            figure(open / tail),
            figure(closed / MIB)
        );
    }
}

/// The file in shared memory that this process's writer has mapped.
fn shared_index() -> PathBuf {
    let maps = fs::read_to_string("/proc/self/maps").unwrap();
    let path = maps
        .split_whitespace()
        .find(|word| word.starts_with("/dev/shm/everbloom-index-"));
    path.expect("/dev/shm has too little room for the index")
        .into()
}

/// The bytes that a file takes up, or zero if it is gone.
fn allocated(path: &Path) -> f64 {
    path.metadata()
        .map_or(0.0, |file| 512.0 * file.blocks() as f64)
}

fn reader_lookups(reader: Reader, pending: &Range<u64>, rounds: usize) -> Vec<(String, Samples)> {
    reader.preload(|_, _| ()).unwrap();
    lookups(
        pending,
        rounds,
        |key| reader.contains(key).unwrap(),
        |keys, present| reader.contains_batch(keys, present).unwrap(),
    )
}

fn lookups(
    pending: &Range<u64>,
    rounds: usize,
    single: impl Fn(&Key) -> bool,
    batch: impl Fn(&[Key], &mut [bool]),
) -> Vec<(String, Samples)> {
    let recent = workload::present_numbers(LOOKUPS, pending.end - pending.start);
    let cases = [
        ("absent", workload::absent(LOOKUPS), 0..LOOKUPS / 50),
        (
            "present in the chain",
            workload::present(LOOKUPS, pending.start),
            LOOKUPS..LOOKUPS + 1,
        ),
        (
            "pending",
            recent.map(|number| key(pending.start + number)).collect(),
            LOOKUPS..LOOKUPS + 1,
        ),
    ];
    let mut results = Vec::new();
    for (name, keys, expected) in cases {
        let mut measure = |calls: &str, count: &dyn Fn() -> usize| {
            let time = || nanoseconds_each(LOOKUPS, || assert!(expected.contains(&count())));
            // The first pass maps the pages of the log and of its index.
            time();
            results.push((format!("{name}, {calls}"), Samples::of(rounds, time)));
        };
        measure("batches", &|| count_true(&keys, BATCH, &batch));
        measure("one key a call", &|| {
            keys.iter().filter(|key| single(key)).count()
        });
    }
    results
}

/// Processes that open a reader and use it at their first step, and end at their second.
fn fork_readers(store: &Store) -> Team {
    Team::fork(READERS, |_, steps| {
        let mut reader = None;
        steps.take(|| {
            let reader = reader.insert(store.reader());
            let numbers = workload::absent_numbers(LOOKUPS / 4);
            numbers
                .filter(|&number| reader.contains(key(number)).unwrap())
                .count() as u64
        });
        steps.take(|| 0);
    })
}
