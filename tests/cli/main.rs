//! The `everbloom` command, run as users run it.

mod add;
mod build;
mod check;
mod create;
mod dedupe;
mod info;
mod input;
mod manual;
mod output;
mod plan;
mod repair;
mod sandbox;
mod signals;
mod snapshot;
#[cfg(target_os = "linux")]
mod syncing;
mod terminal;
mod verify;
