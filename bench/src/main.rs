//! everbloom's benchmark. It prints Markdown tables.

mod batch_sizes;
mod beyond_memory;
mod chart;
mod command;
mod contenders;
mod disk;
mod installed;
mod interfaces;
mod measure;
mod peers;
mod processes;
mod python;
mod settings;
mod shapes;
mod sharing;
mod shipping;
mod stream;
mod system;
mod tables;
mod team;
mod upkeep;
mod valkey;
mod window;
mod workload;

use clap::{Parser, ValueEnum};

use crate::settings::{Settings, Suite};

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
            Suite::BatchSizes => batch_sizes::run(&settings),
            Suite::BeyondMemory => beyond_memory::run(&settings),
            Suite::Interfaces => interfaces::run(&settings),
            Suite::Python => python::run(&settings),
            Suite::Command => command::run(&settings),
            Suite::Tables => tables::run(&settings),
            Suite::Shapes => shapes::run(&settings),
            Suite::Sharing => sharing::run(&settings),
            Suite::Processes => processes::run(&settings),
            Suite::Upkeep => upkeep::run(&settings),
            Suite::Shipping => shipping::run(&settings),
            Suite::Stream => stream::run(&settings),
            Suite::Window => window::run(&settings),
            Suite::Writes => disk::writes(&settings),
            Suite::Cold => disk::cold(&settings),
        }
    }
}
