//! The format of a sub-filter's file: header page, checksum table, lines.

use std::ops::Range;

use zerocopy::little_endian::{U32, U64};
use zerocopy::{Immutable, IntoBytes};

use super::names;
use super::record::{self, Fault, IGNORES_CASE, Identity, IdentityRecord, ShapeRecord, crc, take};
use crate::Result;
use crate::filter::page::{PAGE_BITS, PAGE_BYTES, Page};
use crate::filter::schedule::Shape;
use crate::os::file::StoreFile;

const MAGIC: &[u8; 8] = b"EVBLFILT";

// Far enough apart that counting keys does not slow the readers who watch the state.
pub const COUNT_OFFSET: usize = 256;
pub const STATE_OFFSET: usize = 512;

const ENTRY_BYTES: u64 = 8;
const EPOCH_BITS: u32 = 30;

#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub enum State {
    /// As `Open`, but the newest keys are in the log and not yet in the sub-filters.
    Logging = 0,
    /// The tail. A writer has it, or died with it.
    Open = 1,
    /// The tail, closed cleanly.
    Closed = 2,
    /// Finished for good. The chain goes on in the next file.
    Sealed = 3,
}

impl State {
    /// Whether a writer may be changing the file, so that pages may be ahead of their checksums and
    /// nothing checks the count.
    pub fn is_open(self) -> bool {
        self <= Self::Open
    }
}

/// The part of a header that changes.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Status {
    pub state: State,
    /// Rises each time that a writer opens the file, or starts or stops a log. It wraps.
    pub epoch: u32,
    pub keys: u64,
}

impl Status {
    /// A file that no writer has opened or inserted into.
    pub fn unused(state: State) -> Self {
        Self {
            state,
            epoch: 0,
            keys: 0,
        }
    }

    /// What a state word says, whether or not its check holds.
    pub fn claimed(word: u64, keys: u64) -> Self {
        Self {
            state: claimed_state(word),
            epoch: word as u32 >> 2,
            keys,
        }
    }

    /// The low half of its state word.
    pub fn epoch_and_state(self) -> u32 {
        self.epoch << 2 | self.state as u32
    }

    /// The status when a writer opens the file, or starts or stops its log.
    pub fn in_next_epoch(self, state: State) -> Self {
        Self {
            state,
            epoch: (self.epoch + 1) % (1 << EPOCH_BITS),
            ..self
        }
    }

    pub fn is_older_than(self, other: Self) -> bool {
        let behind = (other.epoch.wrapping_sub(self.epoch) << (32 - EPOCH_BITS)) as i32;
        match (self.state, other.state) {
            (State::Sealed, _) => false,
            (_, State::Sealed) => true,
            (own, others) => behind > 0 || (behind == 0 && own < others),
        }
    }
}

/// The state that a state word claims, whether or not its check holds.
#[inline(always)]
pub fn claimed_state(word: u64) -> State {
    [State::Logging, State::Open, State::Closed, State::Sealed][word as usize & 3]
}

/// A page's entry in the checksum table.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Entry(pub u64);

impl Entry {
    pub fn set_bits(self) -> u32 {
        self.0 as u32
    }

    /// Whether a repair filled the page with ones. No load that a store allows comes close.
    pub fn is_filled(self) -> bool {
        self.set_bits() == PAGE_BITS
    }
}

/// What an entry's checksum covers after the page's bytes.
#[derive(IntoBytes, Immutable)]
#[repr(C)]
struct PageTrailer {
    id: [u8; 16],
    index: U32,
    set_bits: U32,
    page: U64,
}

/// What a state word's check covers.
#[derive(IntoBytes, Immutable)]
#[repr(C)]
struct StateRecord {
    id: [u8; 16],
    index: U32,
    epoch_and_state: U32,
    keys: U64,
}

/// The part of a header that never changes.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Header {
    pub identity: Identity,
    pub index: usize,
    pub shape: Shape,
}

pub fn file_bytes(pages: u64) -> u64 {
    lines_offset(pages) + pages * PAGE_BYTES
}

/// The most pages of lines that a file of `bytes` can hold.
pub fn pages_within(bytes: u64) -> u64 {
    let after_header = (bytes / PAGE_BYTES).saturating_sub(1);
    after_header - after_header.div_ceil(PAGE_BYTES / ENTRY_BYTES + 1)
}

fn lines_offset(pages: u64) -> u64 {
    entry_offset(pages).next_multiple_of(PAGE_BYTES)
}

pub fn entry_offset(page: u64) -> u64 {
    PAGE_BYTES + page * ENTRY_BYTES
}

impl Header {
    pub fn name(&self) -> String {
        names::sub_filter(self.index)
    }

    pub fn file_bytes(&self) -> u64 {
        file_bytes(self.shape.pages)
    }

    pub fn page_offset(&self, page: u64) -> u64 {
        lines_offset(self.shape.pages) + page * PAGE_BYTES
    }

    pub fn page_range(&self, pages: &Range<u64>) -> Range<u64> {
        self.page_offset(pages.start)..self.page_offset(pages.end)
    }

    /// The zeros between the last entry and the first line.
    pub fn table_padding(&self) -> Range<u64> {
        entry_offset(self.shape.pages)..self.page_offset(0)
    }

    pub fn encode(&self, status: Status) -> Vec<u8> {
        let identity = IdentityRecord::new(&self.identity);
        let shape = ShapeRecord::new(self.index, &self.shape);
        let body = [identity.as_bytes(), shape.as_bytes()];
        let mut page = record::wrap_with_features(MAGIC, self.identity.features(), &body);
        page.resize(PAGE_BYTES as usize, 0);
        for (offset, word) in [
            (COUNT_OFFSET, status.keys),
            (STATE_OFFSET, self.state_word(status)),
        ] {
            page[offset..][..8].copy_from_slice(&word.to_le_bytes());
        }
        page
    }

    pub fn decode(page: &[u8]) -> Result<Self, Fault> {
        let (features, mut body, _) = record::unwrap_with_features(MAGIC, IGNORES_CASE, page)?;
        let identity = take::<IdentityRecord>(&mut body)?.decode()?;
        identity.other_features(features)?;
        let (index, shape) = take::<ShapeRecord>(&mut body)?.decode(&identity.parameters)?;
        if !body.is_empty() {
            return Err(Fault::damaged("its header is too long"));
        }
        Ok(Self {
            identity,
            index,
            shape,
        })
    }

    pub fn read(file: &StoreFile) -> Result<Result<Self, Fault>> {
        Ok(Self::decode(&file.read_start(PAGE_BYTES)?))
    }

    /// The status of a file that nothing has checked, or `None` if its header page does not give one.
    pub fn read_status(file: &StoreFile) -> Result<Option<Status>> {
        let page = file.read_start(PAGE_BYTES)?;
        let word = |offset: usize| Some(u64::from_le_bytes(*page.get(offset..)?.first_chunk()?));
        let header = Self::decode(&page).ok();
        Ok(
            header
                .and_then(|header| header.decode_status(word(STATE_OFFSET)?, word(COUNT_OFFSET)?)),
        )
    }

    pub fn state_word(&self, status: Status) -> u64 {
        let epoch_and_state = status.epoch_and_state();
        let checked = StateRecord {
            id: self.identity.id.0,
            index: (self.index as u32).into(),
            epoch_and_state: epoch_and_state.into(),
            keys: if status.state.is_open() {
                0
            } else {
                status.keys
            }
            .into(),
        };
        u64::from(crc(0, &[checked.as_bytes()])) << 32 | u64::from(epoch_and_state)
    }

    /// `None` if the word's check fails.
    pub fn decode_status(&self, word: u64, keys: u64) -> Option<Status> {
        // Nothing checks an open file's count, and recovery sets it.
        let keys = if claimed_state(word).is_open() {
            keys.min(self.shape.capacity)
        } else {
            keys
        };
        let status = Status::claimed(word, keys);
        (self.state_word(status) == word && keys <= self.shape.capacity).then_some(status)
    }

    /// The entry for a page whose bytes have the CRC `page_crc`.
    pub fn entry(&self, page: u64, page_crc: u32, set_bits: u32) -> Entry {
        let trailer = PageTrailer {
            id: self.identity.id.0,
            index: (self.index as u32).into(),
            set_bits: set_bits.into(),
            page: page.into(),
        };
        Entry(u64::from(crc(page_crc, &[trailer.as_bytes()])) << 32 | u64::from(set_bits))
    }

    /// Writes the entries for `pages` that hold nothing but `word`: all zeros or all ones.
    pub fn write_uniform_entries(
        &self,
        file: &StoreFile,
        pages: Range<u64>,
        word: u64,
    ) -> Result<()> {
        // A longer write is cached as one large folio, all of which each sync would then write.
        const ENTRIES_PER_WRITE: u64 = PAGE_BYTES / ENTRY_BYTES;
        let page_crc = crc(0, &[Page::filled_with(word).as_bytes()]);
        let set_bits = word.count_ones() * (PAGE_BITS / u64::BITS);
        for first in pages.clone().step_by(ENTRIES_PER_WRITE as usize) {
            let entries: Vec<U64> = (first..pages.end.min(first + ENTRIES_PER_WRITE))
                .map(|page| self.entry(page, page_crc, set_bits).0.into())
                .collect();
            file.write(entry_offset(first), entries.as_bytes())?;
        }
        Ok(())
    }

    /// Fills a new file with a sub-filter that has no keys.
    pub fn write_empty(&self, file: &StoreFile, state: State) -> Result<()> {
        file.allocate(self.file_bytes())?;
        file.write(0, &self.encode(Status::unused(state)))?;
        self.write_uniform_entries(file, 0..self.shape.pages, 0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pages_within_inverts_file_bytes() {
        for pages in (1..1100).chain([1 << 20, (1 << 32) + 1, 1 << 34]) {
            assert_eq!(pages_within(file_bytes(pages)), pages);
            assert_eq!(pages_within(file_bytes(pages) - 1), pages - 1);
        }
        assert_eq!(pages_within(0), 0);
        assert_eq!(file_bytes(1), 3 * 4096);
    }

    #[test]
    fn statuses_are_ordered_across_the_epochs_wrap() {
        let mut closed = Status {
            state: State::Closed,
            epoch: (1 << EPOCH_BITS) - 2,
            keys: 0,
        };
        for _ in 0..4 {
            let open = closed.in_next_epoch(State::Open);
            let closed_again = Status {
                state: State::Closed,
                ..open
            };
            let sealed = Status {
                state: State::Sealed,
                ..open
            };
            let history = [closed, open, closed_again, sealed];
            for (first, one) in history.into_iter().enumerate() {
                for (second, other) in history.into_iter().enumerate() {
                    assert_eq!(
                        one.is_older_than(other),
                        first < second,
                        "{one:?} {other:?}"
                    );
                }
            }
            closed = closed_again;
        }
        assert_eq!(closed.epoch, 2);
    }
}
