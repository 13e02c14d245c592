//! `everbloom info`.

use std::path::PathBuf;

use anyhow::Result;
use clap::Args;
use everbloom::{Reader, Stats, Window};
use serde_json::json;

use crate::arguments::store_path;
use crate::text::{self, BOLD};
use crate::{input, json, output};

/// Show a store's size, error rates and chain of sub-filters
///
/// In the chain, k is the number of bits that a key sets. For a window, it shows each generation and when
/// that goes. It works beside a writer.
#[derive(Args)]
#[command(after_help = "Example:\n  everbloom info seen.bloom")]
pub struct Info {
    /// The store's directory
    #[arg(value_parser = store_path())]
    store: PathBuf,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
}

impl Info {
    pub fn run(self) -> Result<()> {
        let reader = Reader::open(&self.store)?;
        let bookmark = reader.bookmark()?;
        let stats = reader.stats()?;
        let kernel = everbloom::kernel()?;
        output::print(&if self.json {
            as_json(&stats, &bookmark, kernel)
        } else {
            as_text(&stats, &bookmark, kernel)
        })
    }
}

fn as_json(stats: &Stats, bookmark: &[u8], kernel: &str) -> String {
    let hex: String = bookmark.iter().map(|byte| format!("{byte:02x}")).collect();
    let more = json!({
        "id": stats.id.to_string(),
        // Many parsers would round a 64-bit number.
        "seed": stats.parameters.seed.to_string(),
        "closed": stats.closed,
        "pending_keys": stats.pending_keys,
        "log_bytes": stats.log_bytes,
        "key_options": stats.key_options,
        "bookmark": str::from_utf8(bookmark).ok(),
        "bookmark_hex": hex,
        "kernel": kernel,
    });
    json::line(stats, more)
}

fn as_text(stats: &Stats, bookmark: &[u8], kernel: &str) -> String {
    let state = match stats.closed {
        true => "closed",
        false => "open: a writer has it, or died with it",
    };
    let window = stats.parameters.window;
    let rows = [
        ("window", window.map(describe)),
        (
            "time",
            window.map(|window| {
                stats
                    .time
                    .map_or("not given yet".into(), |time| text::moment(window, time))
            }),
        ),
        ("keys", Some(text::count(stats.keys))),
        ("size", Some(size(stats))),
        ("log", log(stats)),
        ("error rate", Some(rates(stats))),
        ("repairs", repairs(stats)),
        ("next growth", window.is_none().then(|| next_growth(stats))),
        ("parameters", Some(parameters(stats))),
        (
            "key options",
            stats.key_options.as_deref().map(input::printable),
        ),
        ("bookmark", (!bookmark.is_empty()).then(|| quoted(bookmark))),
        ("state", Some(state.to_owned())),
        ("id", Some(stats.id.to_string())),
        ("kernel", Some(kernel.to_owned())),
    ];
    let lines = rows
        .into_iter()
        .filter_map(|(name, value)| Some(format!("{BOLD}{name:<12}{BOLD:#} {}\n", value?)));
    let table = match window {
        Some(window) => text::generations(window, stats),
        None => text::chain(&stats.sub_filters),
    };
    lines.collect::<String>() + "\n" + &table
}

fn describe(window: Window) -> String {
    format!(
        "{} in {}{}{}",
        text::window_length(window.length),
        text::counted(window.generations.into(), "generation"),
        if window.refresh { ", refreshing" } else { "" },
        if window.event_time {
            ", by event time"
        } else {
            ""
        },
    )
}

fn size(stats: &Stats) -> String {
    let size = text::size(stats.bytes);
    match stats.max_size {
        Some(cap) => format!("{size}, capped at {}", text::size(cap)),
        None => size,
    }
}

fn log(stats: &Stats) -> Option<String> {
    (stats.log_bytes > 0).then(|| {
        format!(
            "{}, with {} not yet in a sub-filter",
            text::size(stats.log_bytes),
            text::counted(stats.pending_keys, "key"),
        )
    })
}

fn rates(stats: &Stats) -> String {
    format!(
        "{} promised, {} now, {} once {} full",
        text::rate(stats.parameters.error_rate),
        text::rate(stats.current_error_rate),
        text::rate(stats.compound_error_rate),
        stats
            .parameters
            .window
            .map_or("this chain is", |_| "these generations are"),
    )
}

fn repairs(stats: &Stats) -> Option<String> {
    let pages = stats.sub_filters.iter().map(|sub| sub.filled_pages).sum();
    (pages > 0).then(|| format!("{} filled with ones", text::counted(pages, "page")))
}

fn next_growth(stats: &Stats) -> String {
    let capacity: u64 = stats.sub_filters.iter().map(|sub| sub.capacity).sum();
    let room = text::counted(capacity.saturating_sub(stats.keys), "more key");
    match &stats.next {
        Some(next) => format!(
            "after {room}, adds {} for another {}",
            text::size(next.bytes),
            text::count(next.capacity),
        ),
        None => format!("none; the store is full after {room}"),
    }
}

fn parameters(stats: &Stats) -> String {
    let parameters = &stats.parameters;
    let growth = match parameters.no_growth {
        true => "no growth".to_owned(),
        false => format!(
            "growth {}, tightening {}",
            parameters.growth, parameters.tightening
        ),
    };
    let case = if parameters.ignore_case {
        ", ignoring case"
    } else {
        ""
    };
    format!("{growth}{case}, seed {}", parameters.seed)
}

/// Escapes what a terminal would obey.
fn quoted(bytes: &[u8]) -> String {
    match str::from_utf8(bytes) {
        Ok(text) => format!("{text:?}"),
        Err(_) => format!("\"{}\"", bytes.escape_ascii()),
    }
}
