//! The golden window, read by the library and by the independent reader.

use std::fs;
use std::path::Path;
use std::time::{Duration, UNIX_EPOCH};

use everbloom::{ErrorKind, Options, Reader, Writer, verify};

use crate::envelope::reseal;
use crate::golden::keys;
use crate::independent_window::Window;
use crate::{copy_of, golden};

/// In milliseconds since 1970.
fn january(day: u64) -> u64 {
    (1_577_836_800 + (day - 1) * 86_400) * 1000
}

/// The window must have exactly the lines of `keys.txt` from this one on.
#[track_caller]
fn assert_has_from(path: &Path, first: usize) {
    assert_eq!(verify(path, |_, _| ()).unwrap().damage, []);
    let (reader, independent) = (Reader::open(path).unwrap(), Window::read(path));
    let expired = (0..100_u32).map(|number| (number.to_le_bytes().to_vec(), false));
    let lines =
        (keys().into_iter().enumerate()).map(|(line, key)| (key.into_bytes(), line >= first));
    for (key, is_alive) in expired.chain(lines) {
        let answers = [reader.contains(&key).unwrap(), independent.contains(&key)];
        assert_eq!(answers, [is_alive; 2], "{key:?}");
    }
    assert_eq!(reader.bookmark().unwrap(), b"line 900");
    assert_eq!(independent.bookmark, b"line 900");
    let stats = reader.stats().unwrap();
    assert_eq!(
        (stats.time, stats.closed),
        (Some(independent.time), !independent.is_open)
    );
    let expiries = stats.generations.iter().map(|each| each.expiry);
    assert!(expiries.eq(independent.generations.iter().map(|each| each.0)));
}

#[test]
fn it_opens_whole() {
    assert_has_from(&golden("window"), 0);
    let window = Window::read(&golden("window"));
    assert_eq!(
        (window.time, window.is_open),
        (january(5) + 6 * 3_600_000, true)
    );
    assert_eq!(window.recorded, 0);
    let shapes = (window.generations.iter())
        .map(|(expiry, store)| (*expiry, store.sub_filters.len(), store.log.is_some()));
    let expected = [(6, 1, false), (7, 2, false), (8, 1, false), (9, 1, true)];
    assert!(shapes.eq(expected.map(|(day, length, has_log)| (january(day), length, has_log))));
}

#[test]
fn it_is_recovered_and_forgets_on_schedule() {
    let copy = copy_of(&golden("window"));
    for (day, before, after) in [(6, 0, 100), (7, 100, 700), (8, 700, 900), (9, 900, 1000)] {
        for (time, first) in [(january(day) - 1, before), (january(day), after)] {
            let writer = Writer::open(&copy, &Options::new()).unwrap();
            (writer.advance_time(UNIX_EPOCH + Duration::from_millis(time))).unwrap();
            assert!(writer.insert(time.to_le_bytes()).unwrap());
            writer.close().unwrap();
            assert_has_from(copy.path(), first);
            let window = Window::read(copy.path());
            assert_eq!(window.recorded, window.generations.len());
        }
    }
}

#[test]
fn an_unknown_flag_is_too_new_and_not_damage() {
    let copy = copy_of(&golden("window"));
    let mut manifest = fs::read(copy.path().join("MANIFEST")).unwrap();
    manifest[24 + 88 + 12] |= 8;
    let end = manifest.len();
    reseal(&mut manifest, end);
    fs::write(copy.path().join("MANIFEST"), manifest).unwrap();
    for error in [
        Reader::open(&copy).unwrap_err(),
        Writer::open(&copy, &Options::new()).unwrap_err(),
        verify(&copy, |_, _| ()).unwrap_err(),
    ] {
        assert_eq!(error.kind(), ErrorKind::TooNew, "{error}");
    }
}
