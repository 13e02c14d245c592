//! A window of four seconds of event time, which gets one generation of keys in each second.

use std::ops::Range;
use std::path::Path;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use everbloom::{Options, Reader, Writer};

use crate::support::*;

pub const KEYS_A_SECOND: u64 = 50;
/// How many generations a busy window has.
pub const ALIVE: u64 = 5;
pub const OWN_FILES: [&str; 4] = ["BOOKMARK", "CLOCK", "GENERATIONS", "MANIFEST"];

/// No test meets a false positive in it.
pub fn four_seconds() -> Options {
    let options = options(1e-12, 1000).window(Duration::from_secs(4));
    options.event_time(true)
}

pub fn at(second: u64) -> SystemTime {
    UNIX_EPOCH + Duration::from_secs(1_500_000_000 + second)
}

pub fn keys_of(seconds: Range<u64>) -> Range<u64> {
    seconds.start * KEYS_A_SECOND..seconds.end * KEYS_A_SECOND
}

#[track_caller]
pub fn live_through(writer: &Writer, seconds: Range<u64>) {
    for second in seconds {
        writer.advance_time(at(second)).unwrap();
        let new = insert_all(writer, keys_of(second..second + 1));
        assert_eq!(new, KEYS_A_SECOND);
    }
}

#[track_caller]
pub fn window_with(path: &Path, seconds: Range<u64>) -> Writer {
    let writer = Writer::create(path, &four_seconds()).unwrap();
    live_through(&writer, seconds);
    writer
}

/// The keys that a window must have when it has lived through the seconds before `end`.
pub fn alive_before(end: u64) -> Range<u64> {
    keys_of(end.saturating_sub(ALIVE)..end)
}

/// It must have those keys, and have forgotten the ones just before them.
#[track_caller]
pub fn assert_has_only_alive(reader: &Reader, end: u64) {
    let alive = alive_before(end);
    let expired = alive.start.saturating_sub(10 * KEYS_A_SECOND)..alive.start;
    assert_eq!(count_present(reader, expired), 0);
    assert_has(reader, alive);
}

pub fn generation(number: u64) -> String {
    format!("{number:08}.generation")
}

/// The window must be sound and closed, and have nothing but its own files and its generations.
#[track_caller]
pub fn assert_tidy(store: &Path) {
    assert_sound(store);
    let stats = Reader::open(store).unwrap().stats().unwrap();
    let listed = stats.generations.iter().map(|each| generation(each.number));
    let names: Vec<_> = listed.chain(OWN_FILES.map(String::from)).collect();
    assert_eq!((files::names(store), stats.closed), (names, true));
}
