//! The subcommands.

mod add;
mod build;
mod check;
mod create;
mod dedupe;
mod export;
mod generate;
mod import;
mod info;
mod merge;
mod plan;
mod repair;
mod snapshot;
mod verify;

use std::process::ExitCode;

use anyhow::Result;
use clap::{CommandFactory, Parser, Subcommand};

use crate::signals;

/// A Bloom filter on disk that grows as needed and keeps its error rate
///
/// A store is a directory that remembers keys, here the lines of a file. It never forgets one, and
/// takes a new key for a known one no more often than the error rate that it was given.
#[derive(Parser)]
#[command(name = "everbloom", version, max_term_width = 100)]
#[command(after_help = "Example:\n  everbloom dedupe seen.bloom --error-rate 1e-9 today.log")]
pub struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    Create(create::Create),
    Add(add::Add),
    Dedupe(dedupe::Dedupe),
    Check(check::Check),
    Info(info::Info),
    Plan(plan::Plan),
    Build(build::Build),
    Snapshot(snapshot::Snapshot),
    Export(export::Export),
    Import(import::Import),
    Merge(merge::Merge),
    Verify(verify::Verify),
    Repair(repair::Repair),
    Generate(generate::Generate),
}

impl Cli {
    pub fn run(self) -> Result<ExitCode> {
        signals::survive_file_size_limit()?;
        let status = |yes: bool| ExitCode::from(u8::from(!yes));
        match self.command {
            Command::Check(check) => return check.run().map(status),
            Command::Verify(verify) => return verify.run().map(status),
            Command::Create(create) => create.run(),
            Command::Add(add) => add.run(),
            Command::Dedupe(dedupe) => dedupe.run(),
            Command::Info(info) => info.run(),
            Command::Plan(plan) => plan.run(),
            Command::Build(build) => build.run(),
            Command::Snapshot(snapshot) => snapshot.run(),
            Command::Export(export) => export.run(),
            Command::Import(import) => import.run(),
            Command::Merge(merge) => merge.run(),
            Command::Repair(repair) => repair.run(),
            Command::Generate(generate) => generate.run(Self::command()),
        }?;
        Ok(ExitCode::SUCCESS)
    }
}
