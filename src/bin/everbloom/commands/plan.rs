//! `everbloom plan`.

use anyhow::Result;
use clap::Args;
use serde_json::json;

use crate::arguments::{Parameters, Window, required};
use crate::text::{self, BOLD};
use crate::{json, numbers, output};

/// Work out how large a store would be, without making one
///
/// Each size is set beside that of one filter that was told the number of keys in advance. The
/// ratio is the price of not knowing, and a larger --capacity lowers it.
#[derive(Args)]
#[command(mut_arg("error_rate", required))]
#[command(after_help = "Example:\n  everbloom plan --error-rate 1% --keys 10M,100M,1B")]
pub struct Plan {
    /// The numbers of keys to plan for, such as 10M,1B; for a window, those in one window
    #[arg(
        long,
        required_unless_present = "window_keys",
        value_name = "N",
        value_delimiter = ','
    )]
    #[arg(value_parser = numbers::listed_count)]
    keys: Vec<u64>,
    /// Print one JSON object a line, for each number of keys
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    parameters: Parameters,
    #[command(flatten)]
    window: Window,
}

impl Plan {
    pub fn run(self) -> Result<()> {
        let options = self.window.added_to(self.parameters.options());
        // A window that counts keys knows how many it has.
        let keys = if self.keys.is_empty() {
            &[0]
        } else {
            &self.keys[..]
        };
        let plans = keys.iter().map(|&keys| everbloom::plan(&options, keys));
        let plans = plans.collect::<Result<Vec<_>, _>>()?;
        output::print(&if self.json {
            plans.iter().map(as_json).collect()
        } else {
            as_text(&plans)
        })
    }
}

fn as_json(plan: &everbloom::Plan) -> String {
    let more = json!({ "single_filter_bytes": plan.single_filter_bytes });
    json::line(&plan.stats, more)
}

fn as_text(plans: &[everbloom::Plan]) -> String {
    let row = |name: &str, cell: fn(&everbloom::Plan) -> String| {
        let cells = plans.iter().map(cell);
        [name.to_owned()].into_iter().chain(cells).collect()
    };
    let lines = text::columns([
        row("keys", |plan| text::count(plan.stats.keys)),
        row("size", |plan| text::size(plan.stats.bytes)),
        row("bits a key", |plan| match plan.stats.keys {
            0 => "-".to_owned(),
            keys => format!("{:.1}", plan.stats.bytes as f64 * 8.0 / keys as f64),
        }),
        row("sub-filters", |plan| {
            plan.stats.sub_filters.len().to_string()
        }),
        row("error rate", |plan| {
            text::rate(plan.stats.current_error_rate)
        }),
        row("size if keys were known", |plan| {
            text::size(plan.single_filter_bytes)
        }),
        row("price of not knowing", |plan| {
            format!(
                "{:.2}x",
                plan.stats.bytes as f64 / plan.single_filter_bytes as f64
            )
        }),
    ]);
    let mut report = format!("{BOLD}{}{BOLD:#}\n{}\n", lines[0], lines[1..].join("\n"));
    if let Some(largest) = plans
        .iter()
        .map(|plan| &plan.stats)
        .max_by_key(|stats| stats.keys)
    {
        let subject = largest.parameters.window.map_or("chain", |_| "generations");
        report += &format!(
            "\nThe {subject} at {}:\n",
            text::counted(largest.keys, "key")
        );
        report += &text::chain(&largest.sub_filters);
    }
    report
}
