//! `everbloom import`.

use std::path::PathBuf;

use anyhow::{Result, anyhow};
use clap::Args;
use everbloom::ErrorKind;

use crate::arguments::{Shipping, store_path};
use crate::input::Archive;
use crate::progress::{Progress, Summary};
use crate::text;

/// Make a store from the file that `export` wrote
///
/// Every byte is checked, and the store appears whole or not at all. With --replace, readers of the
/// old store go on without a pause.
#[derive(Args)]
#[command(after_help = "Example:\n  everbloom import blocked.tar served.bloom --replace")]
pub struct Import {
    /// The export, or - for standard input; it may be compressed with gzip, zstd, xz or bzip2
    file: PathBuf,
    /// The directory to make
    #[arg(value_name = "DEST", value_parser = store_path())]
    destination: PathBuf,
    #[command(flatten)]
    summary: Summary,
    #[command(flatten)]
    shipping: Shipping,
}

impl Import {
    pub fn run(self) -> Result<()> {
        let (mut archive, options) = (Archive::open(&self.file)?, self.shipping.options());
        let imported = Progress::during("importing", |progress| {
            everbloom::import_from(&mut archive, &self.destination, &options, progress)
        });
        let stats = imported.map_err(|error| match error.downcast_ref::<everbloom::Error>() {
            // Without its kind, the error gets no hint about checking or repairing a store.
            Some(cause) if is_about_the_archive(cause) => {
                anyhow!("cannot import {}: {cause}", archive.name)
            }
            _ => error,
        })?;
        let contents = text::contents(&stats);
        self.summary
            .print(&format!("{:?} has {contents}", self.destination));
        Ok(())
    }
}

fn is_about_the_archive(error: &everbloom::Error) -> bool {
    use ErrorKind::{Damaged, Io, NotAStore, TooNew};
    matches!(error.kind(), Damaged | Io | NotAStore | TooNew)
}
