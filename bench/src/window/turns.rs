//! What a writer and its readers hold, as a small window turns again and again.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::SeqCst;
use std::time::{Duration, Instant};

use everbloom::{Options, Reader, Writer};

use super::traffic::bytes_under;
use crate::measure::{figure, row, table};
use crate::system::anonymous_memory;
use crate::workload::{ERROR_RATE, key, keys};

const KEYS_A_TURN: u64 = 100;

pub fn run(turns: u64) {
    // In memory, since each turn takes some twenty flushes.
    let store = tempfile::tempdir_in("/dev/shm").unwrap();
    let options = Options::new()
        .error_rate(ERROR_RATE)
        .window_keys(4 * KEYS_A_TURN);
    let (writer, done) = (Writer::create(&store, &options).unwrap(), AtomicU64::new(0));
    table(
        "A window that turns under two live readers",
        &[
            "turns",
            "seconds",
            "KiB of files",
            "KiB of anonymous memory",
            "maps",
            "descriptors",
        ],
    );
    std::thread::scope(|scope| {
        for _ in 0..2 {
            scope.spawn(|| {
                let reader = Reader::open(&store).unwrap();
                while let Some(turn) = Some(done.load(SeqCst)).filter(|&turn| turn <= turns) {
                    let is_found =
                        turn == 0 || reader.contains(key(turn * KEYS_A_TURN - 1)).unwrap();
                    assert!(is_found || done.load(SeqCst) > turn + 2);
                    std::thread::sleep(Duration::from_micros(500));
                }
            });
        }
        let start = Instant::now();
        for turn in 1..=turns {
            writer
                .append_batch(&keys((turn - 1) * KEYS_A_TURN..turn * KEYS_A_TURN))
                .unwrap();
            done.store(turn, SeqCst);
            if [turns / 100, turns / 10, turns].contains(&turn) {
                // The background thread finishes deleting.
                std::thread::sleep(Duration::from_millis(100));
                row!(
                    turn,
                    figure(start.elapsed().as_secs_f64()),
                    bytes_under(store.path()) / 1024,
                    figure(anonymous_memory() / 1024.0),
                    std::fs::read_to_string("/proc/self/maps")
                        .unwrap()
                        .lines()
                        .count(),
                    std::fs::read_dir("/proc/self/fd").unwrap().count(),
                );
            }
        }
        done.store(u64::MAX, SeqCst);
    });
}
