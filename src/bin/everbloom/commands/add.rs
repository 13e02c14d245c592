//! `everbloom add`.

use std::path::PathBuf;

use anyhow::Result;
use clap::Args;
use everbloom::{Keys, Writer};

use crate::arguments::{Bookmark, Writing, store_path};
use crate::input::{self, Echo, Round};
use crate::progress::Summary;
use crate::syncing::Feed;
use crate::text;

/// Insert each line into a store
///
/// A missing store is made only if --error-rate is given. --max-size replaces the stored size cap;
/// any other parameter must agree with the stored one.
#[derive(Args)]
#[command(after_help = "Example:\n  everbloom add seen.bloom --error-rate 1e-9 yesterday.log")]
pub struct Add {
    /// The store's directory
    #[arg(value_parser = store_path())]
    store: PathBuf,
    #[command(flatten)]
    input: input::Arguments,
    /// Append without looking first: faster, but a repeated key uses up capacity
    #[arg(long)]
    assume_new: bool,
    #[command(flatten)]
    bookmark: Bookmark,
    #[command(flatten)]
    summary: Summary,
    #[command(flatten)]
    writing: Writing,
    /// Write beside other processes that give --shared too
    ///
    /// One that is stopped can hold up this run for as long as --wait says, or else for a minute.
    #[arg(long, help_heading = "Sharing")]
    shared: bool,
}

impl Add {
    pub fn run(self) -> Result<()> {
        let sources = self.input.find(Echo::Nothing)?;
        let options = self.writing.options().shared(self.shared);
        let time = &self.writing.opening.time;
        time.require_fit(&self.store, &options)?;
        let writer = Writer::open_or_create(&self.store, &options)?;
        time.advance(&writer)?;
        let ((lines, added), stats) = Feed::new(writer).run(self.bookmark.bytes(), |feed| {
            let (sources, mut note) = match self.shared {
                true => (sources.for_shared_writer(&feed.writer))
                    .map(|(sources, note)| (sources, Some(note)))?,
                false => (sources.for_writer(&feed.writer)?, None),
            };
            let mut pacing = feed.pacing(size_of::<bool>() as u64);
            let look = || feed.writer.footprint_of_adding(self.assume_new);
            let mut input = sources.read()?;
            while let Some(batch) = input.next_paced(&Round::PROMPT, &mut pacing, look)? {
                if let Some(note) = note.take_if(|_| !batch.is_empty()) {
                    note.before_first_key(&feed.writer)?;
                }
                if self.assume_new {
                    feed.append(batch)?;
                } else {
                    feed.insert(batch)?;
                }
            }
            Ok((input.finish().records, feed.writer.counters().keys_new))
        })?;
        self.summary.print(&format!(
            "{} read, {} added; the store has {}",
            text::counted(lines, "line"),
            text::count(added),
            text::contents(&stats),
        ));
        Ok(())
    }
}
