//! Taking over from a writer that did not close.
//!
//! That writer may have had a flush fail, which leaves pages that look right in the cache and are
//! not on the disk (see `health`). So all that it changed since its last sync is written again. Each
//! step is safe to interrupt.

use crate::Result;
use crate::filter::model::keys_per_line_at;
use crate::filter::page::Page;
use crate::format::bookmark::BookmarkFile;
use crate::format::filter_file::{Examined, FilterFile, Verdict};
use crate::format::header::STATE_OFFSET;
use crate::os::directory::Directory;
use crate::store::chain::Chain;

/// Returns the tail's count. The caller stores it and flushes the head.
pub fn recover(
    directory: &Directory,
    chain: &Chain,
    tail: &FilterFile,
    bookmark: &BookmarkFile,
) -> Result<u64> {
    // The flush of the last seal may have failed.
    if let Some(previous) = tail.header.index.checked_sub(1) {
        let sealed = &chain.get(previous).file;
        let file = directory.require(&sealed.header.name(), true)?;
        file.rewrite(STATE_OFFSET as u64, &sealed.state_word().to_le_bytes())?;
        file.sync()?;
    }

    // The disk may still say "closed", which allows neither a new count nor a torn bookmark.
    tail.mark_head_dirty();
    tail.flush_head()?;

    let mut fill = Fill::default();
    let mut entries = Vec::new();
    tail.scan(|page, copy, examined| {
        match examined.verdict {
            Verdict::Exact => {}
            Verdict::Ahead => {
                tail.mark_page_dirty(page);
                entries.push((page, examined.entry));
            }
            Verdict::Damaged => return Err(tail.damaged_page(page)),
        }
        fill.add(tail, copy, examined);
        Ok(())
    })?;
    tail.flush_lines()?;
    for (page, entry) in entries {
        tail.store_entry(page, entry);
    }
    bookmark.recover()?;
    fill.keys(tail)
}

/// The measured error rate of an open sub-filter, whose count may be behind its bits.
///
/// After a power loss some pages are full and others empty, so the number of set bits would
/// understate the rate many times over.
#[derive(Default)]
pub struct Fill {
    line_rates: f64,
    pages: u64,
}

impl Fill {
    pub fn add(&mut self, file: &FilterFile, copy: &Page, examined: Examined) {
        // A page that a repair filled with ones says nothing of the load. The error rate allows for
        // such pages separately.
        if !examined.entry.is_filled() {
            self.line_rates += copy.line_rate(file.kernel);
            self.pages += 1;
        }
    }

    /// The count, raised to where the model gives the measured rate.
    pub fn keys(&self, file: &FilterFile) -> Result<u64> {
        let shape = file.header.shape;
        let line_rate = self.line_rates / self.pages.max(1) as f64;
        let measured = keys_per_line_at(line_rate, shape.lines_per_key) * shape.lines() as f64;
        Ok(file
            .status()?
            .keys
            .max(measured.round() as u64)
            .min(shape.capacity))
    }
}
