//! `everbloom snapshot`.

use std::path::PathBuf;

use anyhow::Result;
use clap::Args;

use crate::arguments::{Shipping, store_path};
use crate::progress::{Progress, Summary};
use crate::text;

/// Copy a store, even while it is being written
///
/// The copy is verified, appears whole or not at all, and has every key that was inserted before
/// the command began.
#[derive(Args)]
#[command(after_help = "Example:\n  everbloom snapshot seen.bloom backup.bloom --replace")]
pub struct Snapshot {
    /// The store to copy
    #[arg(value_parser = store_path())]
    store: PathBuf,
    /// The directory to make
    #[arg(value_name = "DEST")]
    #[arg(value_parser = store_path())]
    destination: PathBuf,
    #[command(flatten)]
    summary: Summary,
    #[command(flatten)]
    shipping: Shipping,
}

impl Snapshot {
    pub fn run(self) -> Result<()> {
        let options = self.shipping.options();
        let stats = Progress::during("copying", |progress| {
            everbloom::snapshot(&self.store, &self.destination, &options, progress)
        })?;
        let contents = text::contents(&stats);
        self.summary
            .print(&format!("{:?} has {contents}", self.destination));
        Ok(())
    }
}
