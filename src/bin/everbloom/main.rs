//! The `everbloom` command.

mod arguments;
mod commands;
mod failure;
mod input;
mod json;
mod numbers;
mod output;
mod progress;
mod signals;
mod syncing;
mod text;

use std::process::ExitCode;

use clap::Parser;

fn main() -> ExitCode {
    commands::Cli::parse()
        .run()
        .unwrap_or_else(|error| failure::report(&error))
}
