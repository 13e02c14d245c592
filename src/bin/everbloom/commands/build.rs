//! `everbloom build`.

use std::path::PathBuf;

use anyhow::Result;
use clap::Args;
use everbloom::Builder;

use crate::arguments::{Bookmark, Parameters, Shipping, required, store_path};
use crate::input::{self, Echo, Round};
use crate::progress::{Progress, Summary, Unit};
use crate::{signals, text};

const ROOM: &str =
    "Leave room for this many keys in all, such as 10M [default: those of the input]";

/// Make a store that is sized for exactly this input
///
/// The store appears only if all of the input was read. It can grow later like any other. With
/// --seed, the same keys and options give the same files on every machine.
#[derive(Args)]
#[command(mut_arg("error_rate", required), mut_arg("capacity", |arg| arg.help(ROOM)))]
#[command(
    after_help = "Example:\n  everbloom build blocked.bloom hosts.txt --error-rate 1e-6 --replace"
)]
pub struct Build {
    /// The directory to make
    #[arg(value_parser = store_path())]
    store: PathBuf,
    #[command(flatten)]
    input: input::Arguments,
    /// Build the store even if the input has no keys
    #[arg(long)]
    allow_empty: bool,
    #[command(flatten)]
    bookmark: Bookmark,
    #[command(flatten)]
    summary: Summary,
    #[command(flatten)]
    shipping: Shipping,
    #[command(flatten)]
    parameters: Parameters,
}

impl Build {
    pub fn run(self) -> Result<()> {
        let sources = self.input.find(Echo::Nothing)?;

        let options = self.parameters.options();
        let mut builder = Builder::new(&self.store, &options, &self.shipping.options())?;
        signals::catch()?;
        if self.allow_empty {
            builder.allow_empty();
        }
        if let Some(bookmark) = self.bookmark.bytes() {
            builder.set_bookmark(bookmark)?;
        }
        let mut input = sources.for_builder(&mut builder)?.read()?;
        while let Some(batch) = input.next(&Round::PROMPT)? {
            builder.add_batch(batch)?;
        }
        let lines = input.finish().records;
        let progress = Progress::callback("building", Unit::Keys);
        let stats = signals::stoppable(|| builder.finish(progress))??;
        self.summary.print(&format!(
            "{} read; {:?} has {}",
            text::counted(lines, "line"),
            self.store,
            text::contents(&stats),
        ));
        Ok(())
    }
}
