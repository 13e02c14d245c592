//! Writing a sub-filter's pages and their entries into a new file, from the first to the last.

use zerocopy::IntoBytes;

use crate::Result;
use crate::filter::page::Page;
use crate::format::header::{Header, entry_offset};
use crate::os::file::StoreFile;

const PAGES_PER_WRITE: u64 = 256;

pub struct PageOutput<'a> {
    header: &'a Header,
    file: &'a StoreFile,
    next_page: u64,
    pages: Vec<u8>,
    entries: Vec<u8>,
}

impl<'a> PageOutput<'a> {
    pub fn new(header: &'a Header, file: &'a StoreFile) -> Result<Self> {
        file.allocate(header.file_bytes())?;
        Ok(Self {
            header,
            file,
            next_page: 0,
            pages: Vec::new(),
            entries: Vec::new(),
        })
    }

    /// Adds the next page, whose bytes have the CRC `page_crc`.
    pub fn push(&mut self, contents: &Page, page_crc: u32, set_bits: u32) -> Result<()> {
        let (header, page) = (self.header, self.next_page);
        self.next_page += 1;
        self.pages.extend_from_slice(contents.as_bytes());
        (self.entries).extend(header.entry(page, page_crc, set_bits).0.to_le_bytes());
        if self.next_page.is_multiple_of(PAGES_PER_WRITE) || self.next_page == header.shape.pages {
            let first = page - page % PAGES_PER_WRITE;
            (self.file).write_through(header.page_offset(first), &self.pages)?;
            self.file.write(entry_offset(first), &self.entries)?;
            self.pages.clear();
            self.entries.clear();
        }
        Ok(())
    }
}
