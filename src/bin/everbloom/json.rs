//! Statistics for programs to read.

use everbloom::{Stats, SubFilterStats, Window, WindowLength};
use serde_json::{Value, json};

/// One line with the fields that `info` and `plan` share, and those of the object `more`.
pub fn line(stats: &Stats, mut more: Value) -> String {
    let parameters = &stats.parameters;
    for (name, value) in [
        ("keys", json!(stats.keys)),
        ("bytes", json!(stats.bytes)),
        ("error_rate", json!(parameters.error_rate)),
        ("compound_error_rate", json!(stats.compound_error_rate)),
        ("current_error_rate", json!(stats.current_error_rate)),
        ("capacity", json!(parameters.capacity)),
        ("growth", json!(parameters.growth)),
        ("tightening", json!(parameters.tightening)),
        ("no_growth", json!(parameters.no_growth)),
        ("ignore_case", json!(parameters.ignore_case)),
        ("max_size", json!(stats.max_size)),
        ("sub_filters", stats.sub_filters.iter().map(entry).collect()),
        (
            "window",
            json!(parameters.window.map(|window| self::window(window, stats))),
        ),
        ("next", json!(stats.next.as_ref().map(entry))),
    ] {
        more[name] = value;
    }
    format!("{more}\n")
}

fn window(window: Window, stats: &Stats) -> Value {
    let (milliseconds, keys) = match window.length {
        WindowLength::Time(length) => (Some(length.as_millis() as u64), None),
        WindowLength::Keys(keys) => (None, Some(keys)),
    };
    let live = stats.generations.iter().map(|generation| {
        json!({
            "number": generation.number,
            "start": generation.start,
            "end": generation.end,
            "expiry": generation.expiry,
            "keys": generation.keys,
            "bytes": generation.bytes,
            "chain_length": generation.sub_filters,
        })
    });
    json!({
        "milliseconds": milliseconds,
        "keys": keys,
        "generations": window.generations,
        "refresh": window.refresh,
        "event_time": window.event_time,
        "time": stats.time,
        "live_generations": live.collect::<Value>(),
    })
}

fn entry(sub_filter: &SubFilterStats) -> Value {
    json!({
        "capacity": sub_filter.capacity,
        "target": sub_filter.target,
        "keys": sub_filter.keys,
        "bytes": sub_filter.bytes,
        "bits": sub_filter.bits,
        "bits_set_per_key": sub_filter.bits_set_per_key,
        "filled_pages": sub_filter.filled_pages,
    })
}
