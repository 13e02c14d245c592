//! The `everbloom` command.

mod arguments;
mod closed_streams;
mod commands;
mod failure;
mod followed;
mod input;
mod json;
mod numbers;
mod output;
mod progress;
mod signals;
mod syncing;
mod text;
mod warning;

use std::process::ExitCode;

use clap::Parser;

fn main() -> ExitCode {
    let outcome = match commands::Cli::try_parse() {
        Ok(cli) => cli.run(),
        Err(mistake) if mistake.use_stderr() => mistake.exit(),
        // clap would print the help or the version too, but ignore a failure to do so.
        Err(answer) => {
            output::print(&answer.render().ansi().to_string()).map(|()| ExitCode::SUCCESS)
        }
    };
    outcome.unwrap_or_else(|error| failure::report(&error))
}
