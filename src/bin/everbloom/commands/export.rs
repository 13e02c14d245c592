//! `everbloom export`.

use std::path::PathBuf;

use anyhow::Result;
use clap::Args;
use everbloom::ShipOptions;

use crate::arguments::store_path;
use crate::output::Stream;
use crate::progress::{Progress, Summary};
use crate::text;

/// Write a store as one file, even while it is being written
///
/// The file is a plain tar of a verified snapshot, for `import`. It appears whole or not at all, and
/// replaces an earlier export. A closed store gives the same bytes each time, unless it is a window.
#[derive(Args)]
#[command(after_help = "Example:\n  everbloom export blocked.bloom blocked.tar")]
pub struct Export {
    /// The store to export
    #[arg(value_parser = store_path())]
    store: PathBuf,
    /// The file to make, or - for standard output, which first needs room for a copy in TMPDIR
    file: PathBuf,
    /// Replace FILE even if it is not an earlier export
    #[arg(long)]
    replace: bool,
    #[command(flatten)]
    summary: Summary,
}

impl Export {
    pub fn run(self) -> Result<()> {
        let (store, options) = (&self.store, ShipOptions::new().replace(self.replace));
        let stats = if let Some(mut output) = Stream::open(&self.file)? {
            let exported = Progress::during("exporting", |progress| {
                everbloom::export_to(store, &mut output, progress)
            });
            output.failure.map_or(exported, Err)?
        } else {
            Progress::during("exporting", |progress| {
                everbloom::export(store, &self.file, &options, progress)
            })?
        };
        let contents = text::contents(&stats);
        self.summary.print(&format!("exported {contents}"));
        Ok(())
    }
}
