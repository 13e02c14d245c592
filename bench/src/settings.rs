//! The benchmark's command line.

use std::path::PathBuf;

use clap::{Parser, ValueEnum};

#[derive(Clone, Copy, ValueEnum)]
pub enum Suite {
    /// Beside the other filters
    Peers,
    /// Batches of millions of keys, and of a few. Its cases for --only are `large`, `huge` and `tiny`
    BatchSizes,
    /// The command on a store that exceeds its memory. It needs root. Its cases for --only are `1%`
    /// and `1e-9`
    BeyondMemory,
    /// From C, C++ and Go
    Interfaces,
    /// From Python, beside its other filters. Its cases for --only are the contenders, `columns`
    /// and `import`
    Python,
    /// The command beside awk and sort
    Command,
    /// CSV and JSON Lines, beside DuckDB and Miller
    Tables,
    /// Other sizes, rates, keys, batches and kernels
    Shapes,
    /// Several threads and processes
    Sharing,
    /// Shared writers, beside Valkey. Its cases for --only are `batches`, `single` and `syncing`, each
    /// followed by a row, as in `batches shared 2`
    Processes,
    /// Opening, closing, recovering, verifying and repairing
    Upkeep,
    /// Building, exporting, importing and merging. Its cases for --only are `copies` and `build`
    Shipping,
    /// A service that syncs often, beside RocksDB and SQLite. Its cases for --only are `unsynced`,
    /// `databases`, and at `1%` and `1e-9`: `short`, `preload`, `each-key`, `full-log`, `checkpoints`
    Stream,
    /// Stores that forget, beside plain ones and Valkey. Its cases for --only are `steady`, `Valkey`,
    /// `pauses` and `turns`
    Window,
    /// Bytes written for each sync, with the log turned off
    Writes,
    /// Lookups from an empty page cache
    Cold,
}

#[derive(Parser)]
pub struct Settings {
    /// What to run [default: all of it]
    pub suites: Vec<Suite>,
    /// The size of the main store. The largest has ten times as many
    #[arg(long, default_value_t = 100_000_000)]
    pub keys: u64,
    /// How often to repeat the slow measurements
    #[arg(long, default_value_t = 3, value_parser = clap::builder::RangedU64ValueParser::<usize>::new().range(1..))]
    pub rounds: usize,
    /// Run only the contenders and cases whose names contain one of these
    #[arg(long)]
    pub only: Vec<String>,
    /// The input for the suites `command` and `tables`
    #[arg(long, env = "EVERBLOOM_BENCH_LINES")]
    pub lines: Option<PathBuf>,
    /// Draw the comparison with the peers into this SVG file
    #[arg(long)]
    pub chart: Option<PathBuf>,
}

impl Settings {
    pub fn lines(&self) -> PathBuf {
        let lines = self.lines.as_ref().expect("this suite needs --lines");
        lines.canonicalize().unwrap()
    }

    pub fn includes(&self, name: &str) -> bool {
        self.only.is_empty() || self.only.iter().any(|part| name.contains(part))
    }
}
