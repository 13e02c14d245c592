//! A key whose insert has returned is found by every process, also after `kill -9`.

use std::path::Path;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use everbloom::{ErrorKind, Options, Reader, Writer};
use fastrand::Rng;

use crate::support::process::{self, Child, SharedNumber};
use crate::support::*;

const KILLS_PER_STORE: u64 = 5;

/// How far the writer has come.
struct Board {
    starts: SharedNumber,
    acknowledged: SharedNumber,
    bookmarked: SharedNumber,
    skipped: SharedNumber,
}

impl Board {
    fn at(place: &Path) -> Self {
        let number = |name| SharedNumber::at(&place.join(name));
        Self {
            starts: number("starts"),
            acknowledged: number("acknowledged"),
            bookmarked: number("bookmarked"),
            skipped: number("skipped"),
        }
    }
}

fn write_until_killed(place: &Path, options: &Options, keys_per_life: u64) {
    let board = Board::at(place);
    let mut next = board.acknowledged.load(SeqCst);
    let mut random = Rng::with_seed(next + board.starts.fetch_add(1, SeqCst));
    let open = || Writer::open_or_create(place.join("store"), options).unwrap();
    let (mut writer, end) = (open(), next + keys_per_life);
    while next < end {
        let mut added = 0;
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
            90..96 => {
                added = 20;
                writer.append_batch(&keys(next..next + added)).unwrap();
            }
            96..99 => {
                writer.sync_with_bookmark(&key(next)).unwrap();
                board.bookmarked.store(next, SeqCst);
            }
            _ => {
                writer.close().unwrap();
                writer = open();
            }
        }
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

#[derive(Debug, Default)]
struct Counts {
    kills: u64,
    kills_that_left_a_temporary_file: u64,
    growths: usize,
    keys: u64,
    keys_skipped_as_present: u64,
    live_verifications: u64,
}

fn kill_writers(error_rate: f64, capacity: u64, keys_per_life: u64) -> Counts {
    let options = options(error_rate, capacity).growth(1.5).tightening(0.5);
    process::play("writer", |place| {
        write_until_killed(place, &options, keys_per_life);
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
        counts.keys += acknowledged;
        counts.keys_skipped_as_present += board.skipped.load(SeqCst);
    }
    println!("kills at the error rate {error_rate:e}: {counts:?}");
    assert!(counts.growths as u64 > counts.kills / 5, "{counts:?}");
    counts
}

#[test]
fn at_a_low_error_rate() {
    kill_writers(1e-6, 1, 3000);
}

#[test]
fn at_a_high_error_rate() {
    let counts = kill_writers(0.5, 3000, 30_000);
    assert!(counts.keys_skipped_as_present > counts.keys / 100);
}
