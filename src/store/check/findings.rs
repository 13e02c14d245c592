//! What a survey has found in one sub-filter.

use std::ops::Range;

use crate::Result;
use crate::filter::page::PAGE_BYTES;
use crate::format::filter_file::{FilterFile, Verdict};
use crate::format::manifest::Listing;
use crate::store::progress::Progress;

/// A sub-filter whose keys can be vouched for, and what must be written to make it sound.
pub struct Findings {
    /// As it is, or as it must be rebuilt.
    pub listing: Listing,
    pub bad_header: bool,
    pub bad_padding: bool,
    pub too_long: bool,
    pub bad_pages: Vec<Range<u64>>,
    /// By earlier repairs, not counting the bad ones.
    pub filled_pages: u64,
}

impl Findings {
    pub fn read_pages(
        &mut self,
        file: &FilterFile,
        state_is_sound: bool,
        progress: &mut Progress,
    ) -> Result<()> {
        file.scan(|page, _, examined| {
            match examined.verdict {
                Verdict::Exact => self.filled_pages += u64::from(examined.entry.is_filled()),
                Verdict::Ahead if state_is_sound => {}
                _ => self.add_bad(page..page + 1),
            }
            progress.advance(PAGE_BYTES)
        })
    }

    pub fn add_bad(&mut self, pages: Range<u64>) {
        match self.bad_pages.last_mut() {
            Some(last) if last.end == pages.start => last.end = pages.end,
            _ if pages.is_empty() => {}
            _ => self.bad_pages.push(pages),
        }
    }

    pub fn is_sound(&self) -> bool {
        !(self.bad_header || self.bad_padding || self.too_long) && self.bad_pages.is_empty()
    }

    pub fn bad_page_count(&self) -> u64 {
        self.bad_pages
            .iter()
            .map(|pages| pages.end - pages.start)
            .sum()
    }
}
