//! The same rounds of inserts and syncs in RocksDB and SQLite.

use super::floor::Floor;
use super::rocksdb::RocksDb;
use super::service::{Outcome, ROUND_KEYS, run_until};
use super::sqlite::Sqlite;
use crate::measure::{figure, row, table};
use crate::workload::scratch;

/// The databases hold fewer keys than the filters, which favours them, since they load slowly.
pub fn run(filter_keys: u64, mut outcomes: Vec<Outcome>) {
    let keys = filter_keys / 10;
    outcomes.push(run_until("the floor", &mut Floor::new(), 0, |_, added| {
        added >= 10_000 * ROUND_KEYS
    }));
    outcomes.push(rocksdb(keys));
    let directory = scratch();
    let mut sqlite = Sqlite::filled(directory.path(), keys);
    outcomes.push(run_until(
        "SQLite, WAL, `synchronous=full`",
        &mut sqlite,
        keys,
        |_, added| added >= keys / 25,
    ));

    table(
        &format!("{ROUND_KEYS} inserts and a sync with a bookmark, beside databases"),
        &[
            "",
            "keys at the start",
            "keys added",
            "median ms",
            "times the first",
            "mean ms",
            "bytes a key, process",
            "bytes a key, device",
        ],
    );
    let first = outcomes[0].milliseconds.median();
    for Outcome {
        name,
        keys_at_start,
        keys_added,
        milliseconds,
        a_key,
    } in outcomes
    {
        let median = milliseconds.median();
        row!(
            name,
            keys_at_start,
            keys_added,
            figure(median),
            figure(median / first),
            figure(milliseconds.mean()),
            figure(a_key.process),
            figure(a_key.device)
        );
    }
}

/// Runs from a compacted database to the end of its next compaction.
fn rocksdb(keys: u64) -> Outcome {
    let directory = scratch();
    // The memtable has its default size at 10 million keys, and shrinks with a smaller run.
    let memtable_bytes = (64 << 20) * keys.min(10_000_000) / 10_000_000;
    let mut database = RocksDb::filled(directory.path(), keys, memtable_bytes as usize);
    let mut most_files = 0;
    run_until(
        "RocksDB, through one compaction",
        &mut database,
        keys,
        |database, _| {
            let files = database.level_zero_files();
            most_files = most_files.max(files);
            files < most_files
        },
    )
}
