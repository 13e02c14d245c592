//! Statistics for programs to read.

use everbloom::{Stats, SubFilterStats};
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
        ("max_size", json!(stats.max_size)),
        ("sub_filters", stats.sub_filters.iter().map(entry).collect()),
        ("next", json!(stats.next.as_ref().map(entry))),
    ] {
        more[name] = value;
    }
    format!("{more}\n")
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
