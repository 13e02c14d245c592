//! Numbers and tables for people to read.

use anstyle::{AnsiColor, Style};
use comfy_table::{CellAlignment, Table, presets};
use everbloom::{Damage, Stats, SubFilterStats, Window, WindowLength};
use indicatif::{BinaryBytes, HumanCount};
use jiff::Timestamp;

const BAR_WIDTH: usize = 12;
pub const BOLD: Style = Style::new().bold();

pub fn count(number: u64) -> String {
    HumanCount(number).to_string()
}

/// Such as "1 key" or "1,000 keys".
pub fn counted(number: u64, noun: &str) -> String {
    let plural = if number == 1 { "" } else { "s" };
    format!("{} {noun}{plural}", count(number))
}

pub fn size(bytes: u64) -> String {
    BinaryBytes(bytes).to_string()
}

/// A rate to three digits, in a form that `--error-rate` accepts.
pub fn rate(rate: f64) -> String {
    let round = |value: f64| format!("{value:.2e}").parse().unwrap_or(value);
    if rate == 0.0 {
        "0".to_owned()
    } else if rate >= 1e-4 {
        format!("{}%", round(rate * 100.0))
    } else {
        format!("{:e}", round(rate))
    }
}

/// Such as "12 keys in 1.70 MiB".
pub fn contents(stats: &Stats) -> String {
    format!("{} in {}", counted(stats.keys, "key"), size(stats.bytes))
}

pub fn window_length(length: WindowLength) -> String {
    match length {
        WindowLength::Keys(keys) => counted(keys, "key"),
        WindowLength::Time(_) => length.to_string(),
    }
}

/// A moment of a window's time.
pub fn moment(window: Window, time: u64) -> String {
    match (window.length, Timestamp::from_millisecond(time as i64)) {
        (WindowLength::Keys(_), _) => format!("key {}", count(time)),
        (_, Ok(timestamp)) => format!("{timestamp:.0}"),
        (_, Err(_)) => format!("{} s after 1970", time / 1000),
    }
}

/// A window's generations, one a line.
pub fn generations(window: Window, stats: &Stats) -> String {
    let heading = [
        "#",
        "takes keys from",
        "until",
        "goes at",
        "keys",
        "sub-filters",
        "size",
    ];
    // Keys that come before the first event time count as having come then.
    let moment = |time| stats.time.map_or("-".to_owned(), |_| moment(window, time));
    let rows = stats.generations.iter().map(|generation| {
        vec![
            generation.number.to_string(),
            moment(generation.start),
            moment(generation.end),
            moment(generation.expiry),
            count(generation.keys),
            generation.sub_filters.to_string(),
            size(generation.bytes),
        ]
    });
    let lines = columns([heading.map(String::from).to_vec()].into_iter().chain(rows));
    let body: String = lines[1..].iter().map(|line| format!("{line}\n")).collect();
    format!("{BOLD}{}{BOLD:#}\n{body}", lines[0])
}

/// A line for each damaged range.
pub fn damage(damage: &[Damage]) -> String {
    damage.iter().map(|range| format!("{range}\n")).collect()
}

/// Lines of right-aligned columns, but for the first, which names the rows.
pub fn columns(rows: impl IntoIterator<Item = Vec<String>>) -> Vec<String> {
    let mut table = Table::new();
    table.load_style(presets::NOTHING).add_rows(rows);
    for (index, column) in table.column_iter_mut().enumerate() {
        column.set_padding((if index == 0 { 0 } else { 2 }, 0));
        if index > 0 {
            column.set_cell_alignment(CellAlignment::Right);
        }
    }
    table.lines().collect()
}

/// The chain, a sub-filter a line, each with a bar for how full it is.
pub fn chain(sub_filters: &[SubFilterStats]) -> String {
    let heading = ["#", "capacity", "keys", "target", "k", "size"].map(String::from);
    let rows = sub_filters.iter().enumerate().map(|(index, sub_filter)| {
        vec![
            index.to_string(),
            count(sub_filter.capacity),
            count(sub_filter.keys),
            rate(sub_filter.target),
            sub_filter.bits_set_per_key.to_string(),
            size(sub_filter.bytes),
        ]
    });
    let lines = columns([heading.to_vec()].into_iter().chain(rows));
    let mut text = format!("{BOLD}{}  full{BOLD:#}\n", lines[0]);
    for (line, sub_filter) in lines[1..].iter().zip(sub_filters) {
        text += &format!("{line}  {}\n", bar(sub_filter));
    }
    text
}

fn bar(sub_filter: &SubFilterStats) -> String {
    let share = (sub_filter.keys as f64 / sub_filter.capacity as f64).min(1.0);
    let filled = (share * BAR_WIDTH as f64) as usize;
    let cyan = AnsiColor::Cyan.on_default();
    format!(
        "{cyan}{}{cyan:#}{} {:>3}%",
        "█".repeat(filled),
        "░".repeat(BAR_WIDTH - filled),
        (share * 100.0).floor()
    )
}
