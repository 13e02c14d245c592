//! Windows, beside a plain store of as many keys and beside expiring keys in Valkey.

mod traffic;
mod turns;

use std::time::{Duration, Instant};

use everbloom::{Options, Reader, Writer};

use self::traffic::{Traffic, bytes_under, timed_inserts};
use crate::measure::{Samples, figure, milliseconds, nanoseconds_each, row, table};
use crate::settings::Settings;
use crate::valkey::Server;
use crate::workload::{BATCH, absent, count_true, key, keys, scratch};

pub fn run(settings: &Settings) {
    if settings.includes("steady") {
        [0.01, 1e-6]
            .into_iter()
            .for_each(|rate| steady(settings, rate));
    }
    if settings.includes("Valkey") {
        beside_valkey(settings);
    }
    if settings.includes("pauses") {
        pauses(settings.keys);
    }
    if settings.includes("turns") {
        turns::run(settings.keys / 1000);
    }
}

/// The ns for an absent key in batches and alone, and the share that is reported present.
fn lookups(store: &std::path::Path) -> [f64; 3] {
    let (reader, keys) = (Reader::open(store).unwrap(), absent(4_000_000));
    reader.preload(|_, _| ()).unwrap();
    let ask = || {
        count_true(&keys, BATCH, |keys, present| {
            reader.contains_batch(keys, present).unwrap()
        })
    };
    let present = ask();
    let batches = nanoseconds_each(keys.len(), || assert_eq!(ask(), present));
    let singles = nanoseconds_each(keys.len(), || {
        assert_eq!(
            keys.iter()
                .filter(|key| reader.contains(key).unwrap())
                .count(),
            present
        );
    });
    [batches, singles, present as f64 / keys.len() as f64]
}

fn steady(settings: &Settings, error_rate: f64) {
    let (count, options) = (settings.keys, Options::new().error_rate(error_rate));
    let figures = |insert: f64, store: &std::path::Path| {
        let [batches, singles, rate] = lookups(store);
        [
            insert,
            batches,
            singles,
            8.0 * bytes_under(store) as f64 / count as f64,
            rate / error_rate,
        ]
    };
    let samples = Samples::interleaved::<11>(settings.rounds, || {
        let store = scratch();
        let insert = timed_inserts(
            Writer::create(&store, &options).unwrap(),
            0..count,
            |_, _| (),
        );
        let plain = figures(insert, store.path());
        let writer = Writer::open(&store, &Options::new()).unwrap();
        let further = timed_inserts(writer, count..count + count / 4, |_, _| ());
        drop(store);
        let mut traffic = Traffic::after_two_windows(&options, count);
        let window = figures(traffic.send(count), traffic.store.path());
        std::array::from_fn(|at| [plain, window, [further; 5]][at / 5][at % 5])
    });
    table(
        &format!("{count} keys, or as many in each window, at {error_rate:e}"),
        &[
            "",
            "batch insert, ns",
            "absent in batches, ns",
            "absent alone, ns",
            "bits a key",
            "share of the asked rate",
        ],
    );
    for (name, samples) in ["plain store", "window"].into_iter().zip(samples.chunks(5)) {
        row!(
            name, samples[0], samples[1], samples[2], samples[3], samples[4]
        );
    }
    row!(
        "plain store, a quarter more keys",
        samples[10],
        "",
        "",
        "",
        ""
    );
}

fn beside_valkey(settings: &Settings) {
    const PIPELINE: usize = 1000;
    let count = settings.keys / 10;
    let [ours, our_bytes, theirs, their_bytes] = Samples::interleaved(settings.rounds, || {
        let mut traffic = Traffic::after_two_windows(&Options::new().error_rate(1e-9), count);
        let ours = traffic.send(count);
        let (server, keys) = (Server::start(), keys(0..count));
        let mut client = server.connect().unwrap();
        let theirs = nanoseconds_each(keys.len(), || {
            for keys in keys.chunks(PIPELINE) {
                let (before, after) = (
                    b"*6\r\n$3\r\nSET\r\n$16\r\n",
                    b"\r\n$1\r\n1\r\n$2\r\nNX\r\n$2\r\nEX\r\n$6\r\n604800\r\n",
                );
                let parts = keys.iter().flat_map(|key| [&before[..], key, after]);
                client.send(|buffer| parts.for_each(|part| buffer.extend_from_slice(part)));
                keys.iter().for_each(|_| assert_eq!(client.reply(), "+OK"));
            }
        });
        let our_bytes = bytes_under(traffic.store.path()) as f64;
        [
            ours,
            our_bytes / count as f64,
            theirs,
            server.memory() / count as f64,
        ]
    });
    table(
        &format!("{count} keys in a window, at 1e-9"),
        &["", "ns a key", "bytes a key"],
    );
    row!("window", ours, our_bytes);
    row!("Valkey, `SET key 1 NX EX`", theirs, their_bytes);
}

/// A service adds 200 keys and syncs, 250 times a second, while a large window turns three times.
fn pauses(count: u64) {
    const ROUNDS: u64 = 4000;
    let traffic = Traffic::after_two_windows(&Options::new().error_rate(0.01), count);
    let writer = traffic.writer();
    let (start, mut times) = (Instant::now(), Vec::new());
    for round in 0..ROUNDS {
        let keys: Vec<_> = (0..200)
            .map(|at| key((1 << 40) + 200 * round + at))
            .collect();
        // The first quarter, in which the writer starts its log, is the end of a span.
        let position = traffic.sent - count / 4 + round * count / ROUNDS;
        let calls = [
            milliseconds(|| traffic.advance(&writer, position)),
            milliseconds(|| writer.insert_batch(&keys, &mut [false; 200]).unwrap()),
            milliseconds(|| writer.sync().unwrap()),
        ];
        times.extend((round >= ROUNDS / 8).then_some(calls));
        std::thread::sleep(
            (Duration::from_millis(4) * round as u32).saturating_sub(start.elapsed()),
        );
    }
    table(
        &format!("50,000 keys a second through three turns of a window of {count} keys, ms"),
        &["call", "median", "slowest"],
    );
    for (at, name) in ["advance the time", "insert 200 keys", "sync"]
        .into_iter()
        .enumerate()
    {
        let mut times: Vec<_> = times.iter().map(|calls| calls[at]).collect();
        times.sort_by(f64::total_cmp);
        row!(
            name,
            figure(times[times.len() / 2]),
            figure(times[times.len() - 1])
        );
    }
}
