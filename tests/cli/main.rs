//! The `everbloom` command, run as users run it.

mod add;
mod also;
mod archive;
mod build;
mod case;
mod check;
mod compressed;
mod create;
mod csv;
mod daily_exports;
mod dedupe;
#[cfg(target_os = "linux")]
mod faults;
mod info;
mod input;
mod json_lines;
mod key_options;
mod logged;
mod manual;
mod merge;
mod output;
mod output_file;
mod plan;
#[cfg(target_os = "linux")]
mod redirected;
mod repair;
mod sandbox;
mod shared;
mod signals;
mod snapshot;
#[cfg(target_os = "linux")]
mod syncing;
mod terminal;
mod verify;
mod window;
mod window_runs;
