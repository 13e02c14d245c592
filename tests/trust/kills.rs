//! A key whose insert has returned is found by every process, also after `kill -9`.

use std::path::Path;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use everbloom::{ErrorKind, Options, Reader, ShipOptions, Writer, snapshot};
use fastrand::Rng;

use crate::support::log::*;
use crate::support::process::{self, Child, SharedNumber};
use crate::support::*;

const KILLS_PER_STORE: u64 = 5;

/// How far the writer has come.
struct Board {
    starts: SharedNumber,
    acknowledged: SharedNumber,
    bookmarked: SharedNumber,
    skipped: SharedNumber,
    checkpoints: SharedNumber,
}

impl Board {
    fn at(place: &Path) -> Self {
        let number = |name| SharedNumber::at(&place.join(name));
        Self {
            starts: number("starts"),
            acknowledged: number("acknowledged"),
            bookmarked: number("bookmarked"),
            skipped: number("skipped"),
            checkpoints: number("checkpoints"),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Log {
    Off,
    /// Readers use the writer's index.
    Shared,
    /// Each reader has to build an index of its own.
    Unshared,
}

fn write_until_killed(place: &Path, options: &Options, keys_per_life: u64, log: Log) {
    let board = Board::at(place);
    let mut next = board.acknowledged.load(SeqCst);
    let mut random = Rng::with_seed(next + board.starts.fetch_add(1, SeqCst));
    let open = || Writer::open_or_create(place.join("store"), options).unwrap();
    let (mut writer, end) = (open(), next + keys_per_life);
    while next < end {
        if log != Log::Off && !has_log(&writer) {
            start_log(&writer);
            if log == Log::Unshared {
                hide_index(&place.join("store"));
            }
        }
        let (mut added, checkpoints) = (0, writer.counters().checkpoints);
        match random.u8(..100) {
            0..60 => {
                added = 1;
                let skipped = !writer.insert(key(next)).unwrap();
                board.skipped.fetch_add(skipped.into(), SeqCst);
            }
            60..90 => {
                added = random.u64(..keys_per_life / 30);
                let new = insert_all(&writer, next..next + added);
                board.skipped.fetch_add(added - new, SeqCst);
            }
            90..93 => {
                added = 20;
                writer.append_batch(&keys(next..next + added)).unwrap();
            }
            // A change of the size cap stops the log.
            93 if log != Log::Off => writer.set_max_size(Some((1 << 40) + next)).unwrap(),
            93..99 => {
                writer.sync_with_bookmark(&key(next)).unwrap();
                board.bookmarked.store(next, SeqCst);
            }
            _ => {
                writer.close().unwrap();
                writer = open();
            }
        }
        let checkpoints = writer.counters().checkpoints.saturating_sub(checkpoints);
        board.checkpoints.fetch_add(checkpoints, SeqCst);
        next += added;
        board.acknowledged.store(next, SeqCst);
    }
    process::wait_for_dismissal();
}

/// `None` only before the store exists.
fn open_reader(store: &Path, board: &Board) -> Option<Reader> {
    let exists = board.acknowledged.load(SeqCst) > 0;
    match Reader::open(store) {
        Err(error) if error.kind() == ErrorKind::NotFound && !exists => None,
        reader => Some(reader.unwrap()),
    }
}

fn check_afresh(store: &Path, board: &Board, latest: u64) {
    let Some(reader) = open_reader(store, board) else {
        return;
    };
    let bookmarked = board.bookmarked.load(SeqCst);
    let bookmark = reader.bookmark().unwrap().try_into();
    let bookmark = bookmark.map_or(0, u64::from_le_bytes);
    let acknowledged = board.acknowledged.load(SeqCst);
    assert!((bookmarked..=acknowledged).contains(&bookmark));
    assert_has(&reader, acknowledged.saturating_sub(latest)..acknowledged);
    assert_sound(store);
}

/// A snapshot must have every key that was inserted before it began.
fn check_snapshot(store: &Path, board: &Board) {
    let (copy, acknowledged) = (
        store.with_file_name("copy"),
        board.acknowledged.load(SeqCst),
    );
    if acknowledged > 0 {
        snapshot(store, &copy, &ShipOptions::new().replace(true), |_, _| ()).unwrap();
        assert_whole(&copy, 0..acknowledged);
    }
}

#[derive(Debug, Default)]
struct Counts {
    kills: u64,
    kills_that_left_a_temporary_file: u64,
    kills_that_left_a_log: u64,
    checkpoints: u64,
    growths: usize,
    keys: u64,
    keys_skipped_as_present: u64,
    live_verifications: u64,
}

fn kill_writers(error_rate: f64, capacity: u64, keys_per_life: u64, log: Log) -> Counts {
    let options = options(error_rate, capacity).growth(1.5).tightening(0.5);
    let options = options.max_log_size(if log == Log::Off { 0 } else { SMALL_LOG });
    process::play("writer", |place| {
        write_until_killed(place, &options, keys_per_life, log);
    });
    let (mut random, mut counts) = (Rng::with_seed(capacity), Counts::default());
    while counts.kills < quick_or_long(20, 500) {
        let (place, store) = scratch();
        let board = Board::at(place.path());
        let (mut follower, mut asked) = (None, 0);
        let mut follow = || {
            let acknowledged = board.acknowledged.load(SeqCst);
            match &follower {
                None => follower = open_reader(&store, &board),
                Some(reader) => {
                    // Newest first, since that is the one that a race would lose.
                    for number in (asked..acknowledged).rev() {
                        assert!(reader.contains(key(number)).unwrap(), "key {number}");
                    }
                    asked = acknowledged;
                }
            }
        };
        let mut inspect = || {
            check_afresh(&store, &board, 100);
            if log != Log::Off && counts.live_verifications % 8 == 0 {
                check_snapshot(&store, &board);
            }
            counts.live_verifications += 1;
        };
        beside(&mut [&mut follow, &mut inspect], || {
            for life in 0..KILLS_PER_STORE {
                // Some are killed while they create or recover the store.
                let keys = random.u64(..keys_per_life / 2) * u64::from(random.u8(..4) > 0);
                let due = board.acknowledged.load(SeqCst) + keys;
                let mut writer = Child::start(&[], "writer", place.path());
                writer.wait_until(|| {
                    board.starts.load(SeqCst) > life && board.acknowledged.load(SeqCst) >= due
                });
                std::thread::sleep(Duration::from_micros(random.u64(..3000)));
                writer.kill();

                check_afresh(&store, &board, u64::MAX);
                let left = store.exists()
                    && files::names(&store)[..]
                        .iter()
                        .any(|name| name.starts_with('.'));
                counts.kills_that_left_a_temporary_file += u64::from(left);
                counts.kills_that_left_a_log += u64::from(store.join(LOG).exists());
                counts.kills += 1;
            }
        });

        let acknowledged = board.acknowledged.load(SeqCst);
        let writer = Writer::open_or_create(&store, &options).unwrap();
        assert_eq!(insert_all(&writer, 0..acknowledged), 0);
        counts.growths += writer.stats().unwrap().sub_filters.len() - 1;
        writer.close().unwrap();
        assert_whole(&store, 0..acknowledged);
        assert!(
            files::names(&store)
                .iter()
                .all(|name| !name.starts_with('.'))
        );
        assert!(measured_rate(&store, 50_000) <= error_rate + 1e-4);
        assert!(!store.join(LOG).exists());
        counts.checkpoints += board.checkpoints.load(SeqCst);
        counts.keys += acknowledged;
        counts.keys_skipped_as_present += board.skipped.load(SeqCst);
    }
    println!("kills at the error rate {error_rate:e}, log {log:?}: {counts:?}");
    let has_logged = counts.kills_that_left_a_log > 0 && counts.checkpoints > 0;
    assert_eq!(has_logged, log != Log::Off, "{counts:?}");
    assert!(counts.growths as u64 > counts.kills / 5, "{counts:?}");
    counts
}

#[test]
fn at_a_low_error_rate() {
    kill_writers(1e-6, 1, 3000, Log::Off);
}

#[test]
fn at_a_high_error_rate() {
    let counts = kill_writers(0.5, 3000, 30_000, Log::Off);
    assert!(counts.keys_skipped_as_present > counts.keys / 100);
}

#[test]
fn with_a_log_at_a_low_error_rate() {
    kill_writers(1e-6, 500, 8000, Log::Shared);
}

#[test]
fn with_a_log_at_a_high_error_rate() {
    let counts = kill_writers(0.5, 3000, 15_000, Log::Shared);
    assert!(counts.keys_skipped_as_present > counts.keys / 100);
}

#[test]
fn with_a_log_whose_index_readers_cannot_share() {
    kill_writers(1e-6, 500, 8000, Log::Unshared);
}

#[test]
fn with_a_log_that_moves_to_a_larger_file() {
    /// The second sub-filter is then large enough for more than the default log of 8 MiB.
    const CAPACITY: u64 = 160_000;
    process::play("writer", |place| {
        let options = options(1e-15, CAPACITY).growth(16.0);
        let writer = Writer::create(place.join("store"), &options).unwrap();
        let board = Board::at(place);
        writer
            .append_batch(&vec![key(0); CAPACITY as usize - 1000])
            .unwrap();
        start_log(&writer);
        for end in (10..500_000).step_by(10) {
            insert_all(&writer, end - 10..end);
            board.acknowledged.store(end, SeqCst);
            writer.sync_with_bookmark(&key(end)).unwrap();
            board.bookmarked.store(end, SeqCst);
        }
        process::wait_for_dismissal();
    });
    let (mut random, kills) = (Rng::with_seed(1), quick_or_long(3, 150));
    let mut kills_after_the_move = 0;
    for kill in 0..kills {
        let (place, store) = scratch();
        let board = Board::at(place.path());
        let mut writer = Child::start(&[], "writer", place.path());
        writer.wait_until(|| board.acknowledged.load(SeqCst) > 0);
        let reader = Reader::open(&store).unwrap();
        let has_moved = || std::fs::metadata(store.join(LOG)).unwrap().len() > 8 << 20;
        let is_moving = || {
            // Once the store has grown, only the new log is a large file with a temporary name.
            let is_large =
                |name| std::fs::metadata(store.join(name)).is_ok_and(|file| file.len() > 8 << 20);
            store.join("0001.filter").exists()
                && files::names(&store)
                    .into_iter()
                    .any(|name| name.starts_with('.') && is_large(name))
        };
        let mut follow = || assert_has(&reader, 0..board.acknowledged.load(SeqCst));
        beside(&mut [&mut follow], || {
            writer.wait_until(|| has_moved() || kill % 3 > 0 && is_moving());
            std::thread::sleep(Duration::from_micros(random.u64(..3000)));
            writer.kill();
        });
        kills_after_the_move += u64::from(has_moved());
        check_afresh(&store, &board, u64::MAX);
        open_writer(&store).close().unwrap();
        assert_has(&reader, 0..board.acknowledged.load(SeqCst));
        check_afresh(&store, &board, u64::MAX);
        let expected = ["0000.filter", "0001.filter", "BOOKMARK", "MANIFEST"];
        assert_eq!(files::names(&store), expected);
    }
    println!("kills around a move to a larger log: {kills}, and after it: {kills_after_the_move}");
}
