//! everbloom's benchmark. It prints Markdown tables.

mod chart;
mod command;
mod contenders;
mod disk;
mod installed;
mod interfaces;
mod measure;
mod peers;
mod shapes;
mod sharing;
mod system;
mod tables;
mod upkeep;
mod workload;

use std::path::PathBuf;

use clap::{Parser, ValueEnum};

#[derive(Clone, Copy, ValueEnum)]
enum Suite {
    /// Beside the other filters
    Peers,
    /// From C, C++ and Go
    Interfaces,
    /// The command beside awk and sort
    Command,
    /// CSV and JSON Lines, beside DuckDB and Miller
    Tables,
    /// Other sizes, rates, keys, batches and kernels
    Shapes,
    /// Several threads and processes
    Sharing,
    /// Opening, closing, recovering, verifying, repairing and shipping
    Upkeep,
    /// Bytes written for each sync
    Writes,
    /// Lookups from an empty page cache
    Cold,
}

#[derive(Parser)]
struct Settings {
    /// What to run [default: all of it]
    suites: Vec<Suite>,
    /// The size of the main store. The largest has ten times as many
    #[arg(long, default_value_t = 100_000_000)]
    keys: u64,
    /// How often to repeat the slow measurements
    #[arg(long, default_value_t = 3, value_parser = clap::builder::RangedU64ValueParser::<usize>::new().range(1..))]
    rounds: usize,
    /// Run only the contenders and cases whose names contain one of these
    #[arg(long)]
    only: Vec<String>,
    /// The input for the suites `command` and `tables`
    #[arg(long, env = "EVERBLOOM_BENCH_LINES")]
    lines: Option<PathBuf>,
    /// Draw the comparison with the peers into this SVG file
    #[arg(long)]
    chart: Option<PathBuf>,
}

impl Settings {
    fn lines(&self) -> PathBuf {
        let lines = self.lines.as_ref().expect("this suite needs --lines");
        lines.canonicalize().unwrap()
    }

    fn includes(&self, name: &str) -> bool {
        self.only.is_empty() || self.only.iter().any(|part| name.contains(part))
    }
}

fn main() {
    let settings = Settings::parse();
    let suites = if settings.suites.is_empty() {
        Suite::value_variants()
    } else {
        &settings.suites
    };
    println!("{}", system::describe());
    for suite in suites {
        match suite {
            Suite::Peers => peers::run(&settings),
            Suite::Interfaces => interfaces::run(&settings),
            Suite::Command => command::run(&settings),
            Suite::Tables => tables::run(&settings),
            Suite::Shapes => shapes::run(&settings),
            Suite::Sharing => sharing::run(&settings),
            Suite::Upkeep => upkeep::run(&settings),
            Suite::Writes => disk::writes(&settings),
            Suite::Cold => disk::cold(&settings),
        }
    }
}
