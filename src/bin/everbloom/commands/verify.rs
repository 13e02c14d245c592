//! `everbloom verify`.

use std::path::PathBuf;

use anyhow::Result;
use clap::Args;

use crate::arguments::store_path;
use crate::progress::{Progress, Unit};
use crate::{output, text};

/// Check every byte of a store
///
/// Exits with 0 if it is sound, 1 if it is damaged, and 2 if it could not be read. It works beside
/// a writer.
#[derive(Args)]
#[command(after_help = "Example:\n  everbloom verify seen.bloom")]
pub struct Verify {
    /// The store's directory
    #[arg(value_parser = store_path())]
    store: PathBuf,
}

impl Verify {
    /// Whether the store is sound.
    pub fn run(self) -> Result<bool> {
        let store = &self.store;
        let found = everbloom::verify(store, Progress::callback("verifying", Unit::Bytes))?;
        output::print(&if found.is_sound() {
            format!("{store:?} is sound: {} checked\n", text::size(found.bytes))
        } else {
            format!(
                "{}{store:?} is damaged; `everbloom repair --dry-run` tells what a repair would do\n",
                text::damage(&found.damage),
            )
        })?;
        Ok(found.is_sound())
    }
}
