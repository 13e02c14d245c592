//! `everbloom merge`.

use std::path::PathBuf;

use anyhow::Result;
use clap::Args;

use crate::arguments::{Shipping, store_path};
use crate::progress::{Progress, Summary};
use crate::text;

/// Make the union of stores that were made alike
///
/// Create the first part with a --capacity for the keys of all the parts, and the others with
/// `create --like`. A union that does not fit is refused. The parts are not changed, and may have
/// writers. The union has the first part's bookmark.
#[derive(Args)]
#[command(after_help = "Example:\n  everbloom merge all.bloom blocked.bloom served.bloom")]
pub struct Merge {
    /// The directory to make; with --replace it may be one of the parts
    #[arg(value_name = "DEST", value_parser = store_path())]
    destination: PathBuf,
    /// The parts
    #[arg(value_name = "STORE", required = true, value_parser = store_path())]
    parts: Vec<PathBuf>,
    #[command(flatten)]
    summary: Summary,
    #[command(flatten)]
    shipping: Shipping,
}

impl Merge {
    pub fn run(self) -> Result<()> {
        let options = self.shipping.options();
        let stats = Progress::during("merging", |progress| {
            everbloom::merge(&self.parts, &self.destination, &options, progress)
        })?;
        self.summary.print(&format!(
            "{:?} has {}",
            self.destination,
            text::contents(&stats)
        ));
        Ok(())
    }
}
