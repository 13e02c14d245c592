//! The log's file, mapped: a header page, and a ring of 16-byte slots.
//!
//! A *position* counts slots since the writer's first log began, and never wraps. Position `p` is
//! kept in slot `p % slots`. What the slots hold is in `log_records`.

use std::fmt::Display;
use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU64, fence};

use zerocopy::little_endian::U64;
use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout, Unaligned};

use super::header::{Header, State, Status};
use super::live_words;
use super::record::{self, Fault, StoreId, crc, take};
use crate::filter::page::PAGE_BYTES;
use crate::os::file::{Inode, StoreFile};
use crate::os::mapping::Mapping;
use crate::{Error, Result};

const MAGIC: &[u8; 8] = b"EVBLPEND";
pub const SLOT_BYTES: u64 = 16;
pub const SLOTS_A_PAGE: u64 = PAGE_BYTES / SLOT_BYTES;
/// The index keeps a slot's number and at least one bit of its key in 32 bits.
pub const MAX_SLOTS: u64 = 1 << 31;
/// A bit of the generation: some writer cannot reach the shared index, which therefore lacks keys.
pub const INDEX_ABANDONED: u64 = 1 << 63;
/// Two copies, written in turn, so that a torn write spares the other.
const CHECKPOINT_OFFSETS: [usize; 2] = [1024, 2048];

/// The header's words that change while the log is in use. They are never flushed for their own
/// sake, so after a power loss each may have any value that it has had.
#[derive(Clone, Copy)]
pub enum Live {
    /// The position after the last record.
    End = 256,
    /// The store's count of keys, with those in the log.
    Keys = 264,
    /// Every record before this position is on the disk.
    Durable = 512,
    /// One more than the position of the latest durable commit with a bookmark, or zero.
    Bookmark = 520,
    /// Changes before slots are used again, and when the log is retired.
    Generation = 768,
    /// Changes when the log is deleted or replaced, before its slots are erased.
    Retired = 776,
}

#[derive(FromBytes, IntoBytes, Immutable, KnownLayout, Unaligned)]
#[repr(C)]
struct HeaderRecord {
    store: [u8; 16],
    id: [u8; 16],
    slots: U64,
}

/// How far the sub-filters on the disk have taken in the log. Recovery starts from here.
#[derive(Clone, Copy, Debug, Default, PartialEq, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct Checkpoint {
    /// Rises with each checkpoint.
    pub serial: u64,
    /// Where the records that are still needed begin. It is always the end of a commit.
    pub start: u64,
    /// How many keys from `start` on are in the sub-filters already.
    pub applied: u64,
    pub tail_index: u64,
    pub tail_epoch: u64,
    pub tail_keys: u64,
}

impl Checkpoint {
    /// The status that recovery starts from, if this is the tail. `None` if it cannot be.
    pub fn status_of(&self, tail: &Header) -> Option<Status> {
        let unused = Status::unused(State::Logging);
        match (tail.index as u64).checked_sub(self.tail_index)? {
            0 => (self.tail_keys <= tail.shape.capacity).then_some(Status {
                epoch: self.tail_epoch as u32,
                keys: self.tail_keys,
                ..unused
            }),
            // Growth adds a sub-filter before a checkpoint names it.
            _ => Some(unused),
        }
    }
}

const CHECKPOINT_WORDS: usize = size_of::<Checkpoint>() / 8;

#[derive(Clone)]
pub struct LogFile {
    mapping: Mapping,
    has_been_flushed: Arc<AtomicBool>,
    pub store: StoreId,
    /// Random, and in every checksum, so that no other log's bytes pass for this one's.
    pub id: [u8; 16],
    pub slots: u64,
    pub inode: Inode,
    path: PathBuf,
}

pub fn file_bytes(slots: u64) -> u64 {
    PAGE_BYTES + slots * SLOT_BYTES
}

/// The most slots that a file of `bytes` can have.
pub fn slots_within(bytes: u64) -> u64 {
    ((bytes / PAGE_BYTES).saturating_sub(1) * SLOTS_A_PAGE).min(MAX_SLOTS)
}

/// A live word has its value in the low 48 bits, and a check of it in the others.
#[inline(always)]
fn with_check(value: u64) -> u64 {
    value | (value + 1).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 48 << 48
}

impl LogFile {
    /// Makes an empty file into a log with no checkpoint yet.
    pub fn create(file: &StoreFile, store: StoreId, id: [u8; 16], slots: u64) -> Result<Self> {
        let header = HeaderRecord {
            store: store.0,
            id,
            slots: slots.into(),
        };
        file.allocate(file_bytes(slots))?;
        file.write(0, &record::wrap(MAGIC, &[header.as_bytes()]))?;
        Self::map(file, &header, true)
    }

    pub fn open(file: &StoreFile, store: StoreId, writable: bool) -> Result<Self> {
        let bytes = file.read_start(Live::End as u64)?;
        let header =
            record::unwrap(MAGIC, &bytes).and_then(|(mut body, _)| take::<HeaderRecord>(&mut body));
        let damaged = |fault: Fault| match fault.problem(file.path()) {
            Ok(problem) => Error::beyond_repair(file.path(), problem),
            Err(too_new) => too_new,
        };
        let (header, length) = (header.map_err(damaged)?, file.length()?);
        if header.store != store.0 {
            return Err(damaged(Fault::damaged("it belongs to another store")));
        }
        let slots = header.slots.get();
        if slots == 0 || slots != slots_within(length) || length != file_bytes(slots) {
            return Err(damaged(Fault::damaged("it has the wrong length")));
        }
        Self::map(file, header, writable)
    }

    fn map(file: &StoreFile, header: &HeaderRecord, writable: bool) -> Result<Self> {
        let slots = header.slots.get();
        let (mapping, path) = file
            .duplicate()?
            .map(file_bytes(slots), PAGE_BYTES, writable)?;
        Ok(Self {
            mapping,
            has_been_flushed: Arc::default(),
            store: StoreId(header.store),
            id: header.id,
            slots,
            inode: file.inode()?,
            path,
        })
    }

    pub fn damaged(&self, problem: impl Display) -> Error {
        Error::beyond_repair(&self.path, problem)
    }

    /// Half of the id, for telling logs apart in one word.
    #[inline(always)]
    pub fn id_word(&self) -> u64 {
        u64::from_le_bytes(self.id.as_chunks().0[1])
    }

    pub fn bytes(&self) -> u64 {
        file_bytes(self.slots)
    }

    /// A live word as it is, for telling whether it has changed.
    #[inline(always)]
    pub fn word(&self, word: Live) -> u64 {
        live_words::load(self.mapping.word(word as usize))
    }

    /// A live word's value, or `None` if it is damaged or was never written.
    #[inline(always)]
    pub fn get(&self, word: Live) -> Option<u64> {
        let word = self.word(word);
        let value = word << 16 >> 16;
        (with_check(value) == word).then_some(value)
    }

    /// Whoever sees the new value sees all earlier writes too.
    #[inline(always)]
    pub fn set(&self, word: Live, value: u64) {
        self.mapping
            .word(word as usize)
            .store(with_check(value), Release);
    }

    /// Changes a word that only counts changes. Whoever sees a later write sees this one too.
    pub fn bump(&self, word: Live) {
        self.mapping.word(word as usize).fetch_add(1, Release);
        fence(Release);
    }

    /// Tells everyone to stop using the shared index, unless the log has left this generation.
    pub fn abandon_shared_index(&self, generation: u64) {
        let word = self.mapping.word(Live::Generation as usize);
        let _ = word.compare_exchange(generation, generation | INDEX_ABANDONED, SeqCst, Relaxed);
    }

    /// True only once for each opening of the file.
    pub fn is_first_flush(&self) -> bool {
        !self.has_been_flushed.swap(true, Relaxed)
    }

    fn checkpoint_words(&self, copy: usize) -> &[AtomicU64] {
        &self.mapping.words()[CHECKPOINT_OFFSETS[copy] / 8..][..=CHECKPOINT_WORDS]
    }

    fn checkpoint_crc(&self, checkpoint: &Checkpoint) -> u64 {
        crc(0, &[&self.id, checkpoint.as_bytes()]).into()
    }

    /// The later of the sound copies.
    pub fn checkpoint(&self) -> Result<Checkpoint> {
        let read = || {
            [0, 1].map(|copy| -> [u64; CHECKPOINT_WORDS + 1] {
                std::array::from_fn(|at| live_words::load(&self.checkpoint_words(copy)[at]))
            })
        };
        let mut copies = read();
        // A live writer can tear a copy while we read it, and then the next reading differs.
        while std::mem::replace(&mut copies, read()) != copies {}
        let sound = copies.into_iter().filter_map(|[words @ .., sum]| {
            let checkpoint: Checkpoint = zerocopy::transmute!(words);
            (self.checkpoint_crc(&checkpoint) == sum && checkpoint.start < 1 << 47)
                .then_some(checkpoint)
        });
        let latest = sound.max_by_key(|checkpoint| checkpoint.serial);
        latest.ok_or_else(|| self.damaged("it has no sound checkpoint"))
    }

    /// Overwrites the older copy. The caller flushes the header.
    pub fn store_checkpoint(&self, checkpoint: Checkpoint) {
        let words: [u64; CHECKPOINT_WORDS] = zerocopy::transmute!(checkpoint);
        let values = words.into_iter().chain([self.checkpoint_crc(&checkpoint)]);
        for (word, value) in self
            .checkpoint_words(checkpoint.serial as usize % 2)
            .iter()
            .zip(values)
        {
            word.store(value, Release);
        }
    }

    /// The two words of the slot with this number.
    #[inline(always)]
    pub fn slot(&self, number: u64) -> &[AtomicU64; 2] {
        &self.mapping.words().as_chunks().0[(SLOTS_A_PAGE + number) as usize]
    }

    #[inline(always)]
    pub fn read(&self, position: u64) -> [u64; 2] {
        self.slot(position % self.slots)
            .each_ref()
            .map(|word| word.load(Relaxed))
    }

    #[inline(always)]
    pub fn write(&self, position: u64, [first, second]: [u64; 2]) {
        let slot = self.slot(position % self.slots);
        slot[0].store(first, Relaxed);
        slot[1].store(second, Relaxed);
    }

    /// Copies these positions from another file of the same log.
    pub fn copy_from(&self, other: &Self, positions: Range<u64>) {
        positions.for_each(|position| self.write(position, other.read(position)));
    }

    /// The bytes of the pages that hold these positions: two ranges if they wrap around.
    fn pages_of(&self, positions: Range<u64>) -> impl Iterator<Item = Range<usize>> + use<> {
        let first = positions.start % self.slots;
        let last = first
            + positions
                .end
                .saturating_sub(positions.start)
                .min(self.slots);
        let parts = [
            first..last.min(self.slots),
            0..last.saturating_sub(self.slots),
        ];
        parts
            .into_iter()
            .filter(|part| !part.is_empty())
            .map(|part| {
                let start = file_bytes(part.start) / PAGE_BYTES * PAGE_BYTES;
                start as usize..file_bytes(part.end).next_multiple_of(PAGE_BYTES) as usize
            })
    }

    pub fn read_ahead(&self, positions: Range<u64>) {
        self.pages_of(positions)
            .for_each(|bytes| self.mapping.read_ahead(bytes));
    }

    /// Has the file system place these positions' pages on the disk now. Until a page has been
    /// written once, each flush of it must also change the file's metadata. Appends may go on.
    pub fn initialize(&self, positions: Range<u64>) -> Result<()> {
        for bytes in self.pages_of(positions) {
            for offset in bytes.clone().step_by(PAGE_BYTES as usize) {
                // This dirties the page, and cannot undo an append.
                let zero = std::hint::black_box(0);
                let _ = self
                    .mapping
                    .word(offset)
                    .compare_exchange(0, zero, Relaxed, Relaxed);
            }
            // Waiting here could take an error that a sync on another thread must see.
            self.named(self.mapping.write_out(bytes, false))?;
        }
        Ok(())
    }

    /// Makes the next flush write the header and these positions again.
    #[track_caller]
    pub fn mark_dirty(&self, positions: Range<u64>) {
        for bytes in self
            .pages_of(positions)
            .chain(std::iter::once(0..PAGE_BYTES as usize))
        {
            self.mapping.mark_dirty(bytes);
        }
    }

    /// Flushes the pages of these positions and no others. Returns their size.
    #[track_caller]
    pub fn flush_records(&self, positions: Range<u64>) -> Result<u64> {
        let mut flushed = 0;
        for bytes in self.pages_of(positions) {
            flushed += bytes.len() as u64;
            self.named(self.mapping.flush(bytes))?;
        }
        Ok(flushed)
    }

    #[track_caller]
    pub fn flush_header(&self) -> Result<()> {
        self.named(self.mapping.flush(0..PAGE_BYTES as usize))
    }

    #[track_caller]
    pub fn flush_all(&self) -> Result<()> {
        self.named(self.mapping.flush(0..self.bytes() as usize))
    }

    fn named(&self, result: std::io::Result<()>) -> Result<()> {
        result.map_err(|cause| Error::io("sync", &self.path, cause))
    }

    /// Tells readers that this file is no longer the store's log.
    pub fn retire(&self) {
        // In the other order, a writer that died halfway would leave readers with a log that is
        // retired, and no reason to open another.
        self.bump(Live::Generation);
        self.bump(Live::Retired);
    }

    /// Gives a retired log's disk space back, which idle readers' maps would otherwise hold.
    pub fn release(&self) {
        self.mapping.release_lines();
    }
}
