//! A window's options, and its plan.

use std::time::{Duration, UNIX_EPOCH};

use everbloom::{ErrorKind, Options, WindowLength, Writer, plan};

use crate::{closed_store, numbered, options, stats};

const HOUR: Duration = Duration::from_secs(3600);

fn an_hour() -> Options {
    options(1e-6, 1000).window(HOUR)
}

#[test]
fn options_are_stored_and_have_defaults() {
    let by_keys = Options::new().error_rate(0.01).window_keys(70);
    let short = an_hour().window(Duration::from_micros(1001));
    let rounded = WindowLength::Time(Duration::from_millis(2));
    for (options, expected) in [
        (an_hour(), (WindowLength::Time(HOUR), 4, false, false)),
        (
            short.generations(1).event_time(true),
            (rounded, 1, false, true),
        ),
        (
            by_keys.generations(32).refresh(true),
            (WindowLength::Keys(70), 32, true, false),
        ),
    ] {
        let parameters = stats(closed_store(&options, 0)).parameters;
        let own = parameters.window.unwrap();
        assert_eq!(
            (own.length, own.generations, own.refresh, own.event_time),
            expected
        );
        assert_eq!(parameters.tightening, 0.5);
    }
}

#[test]
fn impossible_options_are_refused_by_a_writer_and_by_a_plan() {
    let scratch = tempfile::tempdir().unwrap();
    let (path, plain) = (scratch.path().join("store"), || {
        Options::new().error_rate(0.01)
    });
    for (options, words) in [
        (plain().window(Duration::ZERO), "1 ms"),
        (plain().window(Duration::MAX), "100 years"),
        (plain().window_keys(0), "from 1 to"),
        (plain().window_keys(u64::MAX), "from 1 to"),
        (plain().window_keys(9).window(HOUR), "not both"),
        (plain().generations(4), "need a window"),
        (an_hour().generations(u32::MAX), "1 to 32"),
        (an_hour().error_rate(4e-15), "at least 5e-15"),
    ] {
        let errors = [
            Writer::create(&path, &options).err(),
            plan(&options, 1).err(),
        ];
        for error in errors.map(|error| error.expect(words)) {
            assert_eq!(error.kind(), ErrorKind::InvalidArgument, "{error}");
            assert!(error.to_string().contains(words), "{error}");
        }
        assert!(!path.exists());
    }
    assert_eq!(
        stats(closed_store(&an_hour().error_rate(5e-15), 10)).keys,
        10
    );
}

#[test]
fn a_given_option_must_match_the_stored_one() {
    let stored = an_hour().generations(3).refresh(true).event_time(true);
    let (window, plain) = (closed_store(&stored, 1), closed_store(&options(0.1, 9), 1));
    let none = Options::new;
    for options in [none(), stored, none().generations(3), none().refresh(true)] {
        Writer::open(&window, &options).unwrap().close().unwrap();
    }
    Writer::open(&plain, &none().refresh(false).event_time(false)).unwrap();
    for (store, options, words) in [
        (&window, none().window(2 * HOUR), "a window of 1h, not 2h"),
        (&window, none().window_keys(3_600_000), "not 3600000 keys"),
        (&window, none().generations(4), "generations"),
        (&window, none().refresh(false), "refresh"),
        (&window, none().event_time(false), "event time"),
        (&window, none().error_rate(0.25e-6), "error rate"),
        (&plain, none().window(HOUR), "no window"),
        (&plain, none().event_time(true), "no window"),
    ] {
        let error = Writer::open(store, &options).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Mismatch, "{error}");
        assert!(error.to_string().contains(words), "{error}");
    }
}

#[test]
fn a_plan_is_the_window_that_steady_traffic_makes() {
    const EACH: u64 = 10_000;
    let (store, options) = (tempfile::tempdir().unwrap(), an_hour().event_time(true));
    let writer = Writer::create(&store, &options).unwrap();
    for span in 0..12 {
        writer.advance_time(UNIX_EPOCH + HOUR / 4 * span).unwrap();
        let first = u64::from(span) * EACH;
        writer.append_batch(&numbered(first..first + EACH)).unwrap();
    }
    writer.close().unwrap();
    let (real, planned) = (stats(&store), plan(&options, 4 * EACH).unwrap().stats);
    assert_eq!((planned.bytes, planned.generations.len()), (real.bytes, 5));
    assert_eq!(planned.compound_error_rate, real.compound_error_rate);
    assert!(real.compound_error_rate <= 1e-6);

    let capped = |bytes| plan(&options.clone().max_size(Some(bytes)), 4 * EACH);
    capped(real.bytes).unwrap();
    assert_eq!(capped(real.bytes - 1).unwrap_err().kind(), ErrorKind::Full);
}
