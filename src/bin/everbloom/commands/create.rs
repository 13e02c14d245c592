//! `everbloom create`.

use std::path::PathBuf;

use anyhow::Result;
use clap::Args;
use everbloom::{Stats, Writer};

use crate::arguments::{Opening, store_path};
use crate::progress::Summary;
use crate::text;

/// Make an empty store
///
/// It never replaces anything. STORE must be a new name or an empty directory.
#[derive(Args)]
#[command(mut_arg("error_rate", |arg| arg.required_unless_present("like")))]
#[command(after_help = "Example:\n  everbloom create urls.bloom --error-rate 1% --capacity 10M")]
pub struct Create {
    /// The directory to make
    #[arg(value_parser = store_path())]
    store: PathBuf,
    /// Take every parameter and the seed from this store, so that the two can be merged
    #[arg(long, value_name = "STORE", value_parser = store_path())]
    #[arg(conflicts_with_all = ["Parameters", "Window", "EventTime"])]
    like: Option<PathBuf>,
    #[command(flatten)]
    summary: Summary,
    #[command(flatten)]
    opening: Opening,
}

impl Create {
    pub fn run(self) -> Result<()> {
        let stats = match &self.like {
            Some(model) => {
                everbloom::create_like(model, &self.store, &self.opening.locking.ship_options())?
            }
            None => self.create_from_options()?,
        };
        let contents = match stats.parameters.window {
            Some(window) => format!("a window of {}", text::window_length(window.length)),
            None => format!(
                "{} for the first {}",
                text::size(stats.bytes),
                text::counted(stats.sub_filters[0].capacity, "key"),
            ),
        };
        self.summary
            .print(&format!("created {:?}: {contents}", self.store));
        Ok(())
    }

    fn create_from_options(&self) -> Result<Stats> {
        let (options, time) = (self.opening.options(), &self.opening.time);
        time.require_fit(&self.store, &options)?;
        let writer = Writer::create(&self.store, &options)?;
        time.advance(&writer)?;
        let stats = writer.stats()?;
        writer.close()?;
        Ok(stats)
    }
}
