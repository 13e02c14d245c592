//! A sub-filter's file, mapped: its status, its pages and their entries.

use std::ops::Range;
use std::path::PathBuf;
use std::sync::atomic::Ordering::{Acquire, Relaxed};
use std::sync::atomic::{AtomicU64, fence};

use zerocopy::IntoBytes;

use super::header::{
    COUNT_OFFSET, Entry, Header, STATE_OFFSET, Status, claimed_state, entry_offset,
};
use super::live_words;
use super::names;
use super::record::{Identity, crc};
use crate::filter::kernel::Kernel;
use crate::filter::page::{PAGE_BYTES, Page};
use crate::filter::probe::Lines;
use crate::filter::schedule::Usage;
use crate::os::directory::Directory;
use crate::os::file::{Inode, StoreFile};
use crate::os::mapping::{Mapping, Spans};
use crate::{Error, Result};

/// How a page stands to its entry.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Verdict {
    Exact,
    /// It has more set bits, as it may while the file is open.
    Ahead,
    Damaged,
}

/// What was learned from one copy of a page.
#[derive(Clone, Copy)]
pub struct Examined {
    pub verdict: Verdict,
    pub page_crc: u32,
    /// The entry that the copy should have.
    pub entry: Entry,
}

pub struct FilterFile {
    mapping: Mapping,
    pub kernel: Kernel,
    pub header: Header,
    pub inode: Inode,
    path: PathBuf,
}

impl FilterFile {
    /// Maps a file after checking that it is whole, and is sub-filter `index` of this store.
    pub fn open(
        file: StoreFile,
        identity: &Identity,
        index: usize,
        kernel: Kernel,
        writable: bool,
    ) -> Result<Self> {
        let header = Header::read(&file)?.map_err(|fault| fault.at(file.path()))?;
        let length = file.length()?;
        if let Some(problem) =
            misplacement(&header, identity, index).or(wrong_length(&header, length))
        {
            return Err(Error::damaged(file.path(), problem));
        }
        if writable {
            file.allocate(length)?;
        }
        Self::map(file, header, length, kernel, writable)
    }

    /// Opens sub-filter `index`, which the store must have.
    pub fn require(
        directory: &Directory,
        identity: &Identity,
        index: usize,
        kernel: Kernel,
        writable: bool,
    ) -> Result<Self> {
        let name = names::sub_filter(index);
        let file = match writable {
            true => directory.require_unshared(&name)?,
            false => directory.require(&name, false)?,
        };
        Self::open(file, identity, index, kernel, writable)
    }

    /// Maps the whole pages of a file of `length` bytes, at least one, whatever they hold.
    pub fn map(
        file: StoreFile,
        header: Header,
        length: u64,
        kernel: Kernel,
        writable: bool,
    ) -> Result<Self> {
        let inode = file.inode()?;
        let length = length.min(header.file_bytes()) / PAGE_BYTES * PAGE_BYTES;
        let (mapping, path) = file.map(length, header.page_offset(0), writable)?;
        Ok(Self {
            mapping,
            kernel,
            header,
            inode,
            path,
        })
    }

    pub fn damaged(&self, problem: impl std::fmt::Display) -> Error {
        Error::damaged(&self.path, problem)
    }

    pub fn damaged_page(&self, page: u64) -> Error {
        let Range { start, end } = self.header.page_range(&(page..page + 1));
        self.damaged(format_args!(
            "bytes {start}..{end} do not match their checksum"
        ))
    }

    #[inline(always)]
    pub fn lines(&self) -> Lines<'_> {
        Lines::new(self.mapping.lines(), self.header.shape.lines_per_key)
    }

    /// `spans`, with these lines in front.
    pub fn lines_before(&self, mut spans: Spans) -> Spans {
        spans.push_front(&self.mapping);
        spans
    }

    /// Fewer than the header says if the file is cut short.
    pub fn mapped_pages(&self) -> u64 {
        size_of_val(self.mapping.lines()) as u64 / PAGE_BYTES
    }

    /// The number of keys. Only the writer may rely on it without [`status`](Self::status).
    #[inline(always)]
    pub fn count(&self) -> &AtomicU64 {
        self.mapping.word(COUNT_OFFSET)
    }

    #[inline(always)]
    pub fn state_word(&self) -> u64 {
        live_words::load(self.mapping.word(STATE_OFFSET))
    }

    fn with_steady_state<T>(&self, read: impl FnMut(u64) -> T) -> T {
        live_words::with_steady_state(self.mapping.word(STATE_OFFSET), read)
    }

    pub fn status(&self) -> Result<Status> {
        self.with_steady_state(|word| self.header.decode_status(word, self.count().load(Relaxed)))
            .ok_or_else(|| self.damaged("its state and count do not match their checksum"))
    }

    /// The file's figures, given its [`filled_pages`](Self::filled_pages).
    pub fn usage(&self, filled_pages: u64) -> Result<Usage> {
        Ok(Usage {
            shape: self.header.shape,
            keys: self.status()?.keys,
            filled_pages,
        })
    }

    pub fn store_status(&self, status: Status) {
        self.count().store(status.keys, Relaxed);
        live_words::store_state(
            self.mapping.word(STATE_OFFSET),
            self.header.state_word(status),
        );
    }

    fn table_word(&self, page: u64) -> &AtomicU64 {
        self.mapping.word(entry_offset(page) as usize)
    }

    pub fn store_entry(&self, page: u64, entry: Entry) {
        live_words::store_entry(self.table_word(page), entry.0);
    }

    /// Copies a page and compares it with its entry. A page that is ahead of its entry is damaged
    /// unless the file is open.
    pub fn examine(&self, page: u64, copy: &mut Page) -> Examined {
        self.examine_with(page, copy, &mut |copy| {
            copy.copy_from(self.kernel, self.lines().page(page as usize));
        })
    }

    fn examine_with(
        &self,
        page: u64,
        copy: &mut Page,
        take: &mut impl FnMut(&mut Page),
    ) -> Examined {
        self.with_steady_state(|word| {
            loop {
                let recorded = Entry(live_words::entry_before_page(self.table_word(page), || {
                    take(copy)
                }));
                let page_crc = crc(0, &[copy.as_bytes()]);
                let mut entry = self.header.entry(page, page_crc, recorded.set_bits());
                let mut verdict = Verdict::Exact;
                if entry != recorded {
                    entry = self
                        .header
                        .entry(page, page_crc, copy.set_bits(self.kernel));
                    verdict = match claimed_state(word).is_open()
                        && entry.set_bits() > recorded.set_bits()
                    {
                        true => Verdict::Ahead,
                        false => Verdict::Damaged,
                    };
                }
                if verdict == Verdict::Ahead {
                    // The new bits may be those of a repair that is halfway through a damaged page.
                    fence(Acquire);
                    if Entry(self.table_word(page).load(Relaxed)).is_filled() {
                        continue;
                    }
                }
                break Examined {
                    verdict,
                    page_crc,
                    entry,
                };
            }
        })
    }

    /// Examines every page in order.
    pub fn scan(&self, mut visit: impl FnMut(u64, &Page, Examined) -> Result<()>) -> Result<()> {
        let mut copy = Page::filled_with(0);
        self.each_page_read_ahead(|page| {
            let examined = self.examine(page, &mut copy);
            visit(page, &copy, examined)
        })
    }

    /// Visits each page's number in order, while the disk reads the pages that come next.
    pub fn each_page_read_ahead(&self, mut visit: impl FnMut(u64) -> Result<()>) -> Result<()> {
        (0..self.mapped_pages()).try_for_each(|page| {
            self.read_ahead_of(page);
            visit(page)
        })
    }

    /// Keeps the disk ahead of a scan that calls this for each page in order.
    pub fn read_ahead_of(&self, page: u64) {
        const STRIDE: u64 = 1024;
        if page == 0 {
            self.read_table_ahead();
            self.read_ahead(0..STRIDE);
        }
        if page.is_multiple_of(STRIDE) {
            self.read_ahead(page + STRIDE..page + 2 * STRIDE);
        }
    }

    /// How many pages a repair has filled with ones. This reads the whole checksum table.
    pub fn filled_pages(&self) -> u64 {
        self.read_table_ahead();
        let entries =
            (0..self.header.shape.pages).map(|page| Entry(self.table_word(page).load(Relaxed)));
        entries.filter(|entry| entry.is_filled()).count() as u64
    }

    fn byte_range(&self, pages: Range<u64>) -> Range<usize> {
        let bytes = self.header.page_range(&pages);
        bytes.start as usize..bytes.end as usize
    }

    fn head(&self) -> Range<usize> {
        0..self.header.page_offset(0) as usize
    }

    pub fn read_ahead(&self, pages: Range<u64>) {
        self.mapping.read_ahead(self.byte_range(pages));
    }

    /// See [`Mapping::unmap`].
    pub fn unmap(&self, pages: Range<u64>) {
        self.mapping.unmap(self.byte_range(pages));
    }

    /// Reads a word of the page, which brings it into memory.
    pub fn touch(&self, page: u64) {
        let word = self.mapping.word(self.header.page_offset(page) as usize);
        std::hint::black_box(word.load(Relaxed));
    }

    /// See [`Mapping::set_resident`].
    pub fn set_resident(&self, is_resident: bool) {
        self.mapping.set_resident(is_resident);
    }

    /// Undoes the large folios that these pages and their entries, just flushed, may be cached in.
    /// Another program's reading or copying leaves them, and one key dirties a whole one.
    pub fn split_folios(&self, pages: &[u64]) {
        let entries = pages.iter().map(|&page| entry_offset(page));
        let lines = pages.iter().map(|&page| self.header.page_offset(page));
        let mut previous = 0;
        for offset in entries.chain(lines) {
            // Where nearly every page changes, large folios cost nothing.
            if previous == 0 || offset - previous > 2 * PAGE_BYTES {
                self.mapping.split_folio(offset as usize);
            }
            previous = offset;
        }
    }

    fn read_table_ahead(&self) {
        self.mapping.read_ahead(self.head());
    }

    #[track_caller]
    pub fn mark_page_dirty(&self, page: u64) {
        self.mapping.mark_dirty(self.byte_range(page..page + 1));
    }

    #[track_caller]
    pub fn mark_head_dirty(&self) {
        self.mapping.mark_dirty(self.head());
    }

    /// Starts writing these pages to the disk. Waiting for that could take an error that a sync on
    /// another thread must see.
    pub fn start_writing(&self, pages: Range<u64>) -> Result<()> {
        let started = self.mapping.write_out(self.byte_range(pages), false);
        started.map_err(|cause| Error::io("sync", &self.path, cause))
    }

    /// Writes the lines to the disk in small pieces, so that other files' flushes get a turn.
    pub fn write_out_lines(&self) -> Result<()> {
        const PAGES_A_PIECE: u64 = 256;
        let pages = self.header.shape.pages;
        for first in (0..pages).step_by(PAGES_A_PIECE as usize) {
            let piece = self.byte_range(first..pages.min(first + PAGES_A_PIECE));
            let written = self.mapping.write_out(piece, true);
            written.map_err(|cause| Error::io("sync", &self.path, cause))?;
        }
        Ok(())
    }

    #[track_caller]
    pub fn flush_lines(&self) -> Result<()> {
        self.flush(self.byte_range(0..self.header.shape.pages))
    }

    #[track_caller]
    pub fn flush_table(&self) -> Result<()> {
        self.flush(entry_offset(0) as usize..self.head().end)
    }

    /// Flushes the header and the table.
    #[track_caller]
    pub fn flush_head(&self) -> Result<()> {
        self.flush(self.head())
    }

    #[track_caller]
    fn flush(&self, range: Range<usize>) -> Result<()> {
        self.mapping
            .flush(range)
            .map_err(|cause| Error::io("sync", &self.path, cause))
    }
}

/// Why a file with this header cannot be sub-filter `index` of this store.
pub fn misplacement(header: &Header, identity: &Identity, index: usize) -> Option<String> {
    if header.identity != *identity {
        Some(format!(
            "it belongs to the store {}, not {}",
            header.identity.id, identity.id
        ))
    } else if header.index != index {
        Some(format!("it should be named {}", header.name()))
    } else {
        None
    }
}

pub fn wrong_length(header: &Header, length: u64) -> Option<String> {
    let expected = header.file_bytes();
    (length != expected).then(|| format!("it has {length} bytes instead of {expected}"))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Options, Writer};

    #[test]
    fn a_page_that_a_repair_has_half_filled_is_not_ahead() {
        let store = tempfile::tempdir().unwrap();
        let _writer =
            Writer::create(&store, &Options::new().error_rate(0.01).capacity(10)).unwrap();
        let directory = Directory::open(store.path()).unwrap();
        let open = || directory.require("0000.filter", true).unwrap();
        let header = Header::read(&open()).unwrap().ok().unwrap();
        let kernel = Kernel::select().unwrap();
        let file = FilterFile::open(open(), &header.identity, 0, kernel, false).unwrap();

        let examined = file.examine_with(0, &mut Page::filled_with(0), &mut |copy| {
            header
                .write_uniform_entries(&open(), 0..1, u64::MAX)
                .unwrap();
            open()
                .write(header.page_offset(0), &[u8::MAX; 2048])
                .unwrap();
            copy.copy_from(kernel, file.lines().page(0));
        });
        assert_eq!(examined.verdict, Verdict::Damaged);
    }
}
