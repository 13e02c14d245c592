//! The pending keys: those in the log that no checkpoint has put in the sub-filters yet.
//!
//! A lookup must ask them first and the chain second. A checkpoint sets a key's bits before it
//! removes the key from here, so in that order a key that is moving is never missed.

use std::ops::Range;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU64, fence};

use super::pending_index::{BUCKET_WORDS, Index, Spot, likely_slot, needs_search};
use super::rules::OpenLog;
use crate::filter::hash::Hash;
use crate::filter::kernel::{Kernel, Line, Simd, prefetch, with_simd};
use crate::filter::page::PAGE_BYTES;
use crate::format::live_words;
use crate::format::log_file::{INDEX_ABANDONED, Live, LogFile};
use crate::format::log_records::{Commit, Record, Records};
use crate::format::record::StoreId;
use crate::os::file::StoreFile;
use crate::os::mapping::Mapping;
use crate::os::shared_memory;
use crate::{Error, Result};

/// Words in the index's first page: the positions that it covers.
const START_OFFSET: usize = 0;
const END_OFFSET: usize = 128;
/// Shared memory of the right name and owner must also have this word of the log's id.
const ID_OFFSET: usize = 256;

/// How many buckets a batch fetches ahead of the one that it tests.
pub const LOOKAHEAD: usize = 96;

/// A log, and an index of its keys.
pub struct Pending {
    pub log: LogFile,
    index: Mapping,
    /// Whether the index is in shared memory, which only writers change.
    pub is_shared: bool,
    /// Whether it is an exclusive writer's, which lasts through checkpoints. Any other is opened again.
    is_exclusive: bool,
    slot_mask: u32,
    /// While the log has this generation, each entry of the index leads to its key.
    generation: AtomicU64,
    /// The log's `Retired` word while it was the store's log.
    retired: u64,
}

fn index_bytes(log: &LogFile) -> u64 {
    // A bucket of 15 then holds 9 on average when the log is full, and 3% of them overflow.
    const BYTES_A_SLOT: u64 = 7;
    PAGE_BYTES + (log.slots * BYTES_A_SLOT).next_multiple_of(PAGE_BYTES)
}

/// A copy of the store has the same log id, but another inode, so it never finds this index.
fn index_name(log: &LogFile) -> String {
    format!("{}-{:x}-{:x}", StoreId(log.id), log.inode.0, log.inode.1)
}

/// Removes the shared index of this log, if there is one. Those who have it mapped keep it.
pub fn remove_shared_index(log: &LogFile) {
    shared_memory::remove(&index_name(log));
}

impl Pending {
    /// For a writer: an empty index from `start` on, in shared memory if that can be had.
    pub fn create(log: LogFile, file: &StoreFile, start: u64) -> Result<Self> {
        let shared = shared_memory::create(&index_name(&log), index_bytes(&log), PAGE_BYTES, file);
        let (generation, retired) = (log.word(Live::Generation), log.word(Live::Retired));
        let mut pending = Self::new(log, shared, generation, retired)?;
        pending.is_exclusive = true;
        pending
            .index
            .word(ID_OFFSET)
            .store(pending.log.id_word(), Relaxed);
        pending.index.word(START_OFFSET).store(start, Relaxed);
        pending.index.word(END_OFFSET).store(start, Release);
        Ok(pending)
    }

    /// For a reader, or a shared writer if `writable`: the shared index if it can be shown to go with
    /// this log, or else one of its own, which takes a scan of the log. It keeps the maps of
    /// `previous` where it can, since new ones would fault on every page.
    pub fn open(open: OpenLog, previous: Option<&Self>, writable: bool) -> Result<Self> {
        let (file, start, generation) = (&open.file, open.checkpoint.start, open.generation);
        let identity = |log: &LogFile| (log.inode, log.id, log.slots);
        let previous = previous.filter(|previous| identity(&previous.log) == identity(&open.log));
        if writable && previous.is_none() {
            file.mark_in_use();
        }
        let log = previous.map_or(open.log, |previous| previous.log.clone());
        let shared = match previous {
            _ if generation & INDEX_ABANDONED != 0 => None,
            Some(previous) if previous.is_shared => Some(previous.index.clone()),
            _ => {
                let (name, bytes) = (index_name(&log), index_bytes(&log));
                shared_memory::open(&name, bytes, PAGE_BYTES, file, writable)
            }
        };
        // An older copy of the log may have been restored to the same inode.
        let shared = shared.filter(|index| {
            let word = |offset| live_words::load(index.word(offset));
            let (first, end) = (word(START_OFFSET), word(END_OFFSET));
            word(ID_OFFSET) == log.id_word() && first <= start && Some(end) <= log.get(Live::End)
        });
        let pending = Self::new(log, shared, generation, open.retired)?;
        if writable && !pending.is_shared && generation & INDEX_ABANDONED == 0 {
            // This changes the generation, so the caller opens the log once more.
            pending.log.abandon_shared_index(generation);
        } else if !pending.is_shared {
            let extent = Records(&pending.log).scan(start)?;
            pending.index.word(START_OFFSET).store(start, Relaxed);
            pending.add_records(start..extent.end, |_| true)?;
        }
        Ok(pending)
    }

    fn new(log: LogFile, shared: Option<Mapping>, generation: u64, retired: u64) -> Result<Self> {
        let (bytes, is_shared) = (index_bytes(&log), shared.is_some());
        let private = || Mapping::anonymous(bytes as usize, PAGE_BYTES as usize);
        shared.iter().for_each(|index| index.set_resident(true));
        Ok(Self {
            index: shared
                .map_or_else(private, Ok)
                .map_err(|_| Error::out_of_memory(bytes / PAGE_BYTES))?,
            slot_mask: (log.slots.next_power_of_two() - 1) as u32,
            generation: generation.into(),
            is_shared,
            is_exclusive: false,
            retired,
            log,
        })
    }

    /// Whether the log has reused no slot, and has not been retired, since this was opened.
    #[inline(always)]
    pub fn is_fresh(&self) -> bool {
        self.log.word(Live::Generation) == self.generation.load(Relaxed)
    }

    /// A retired log is erased, so ask this after a miss, and start again if it is true.
    #[inline(always)]
    pub fn is_retired(&self) -> bool {
        fence(Acquire);
        self.log.word(Live::Retired) != self.retired
    }

    #[inline(always)]
    fn table(&self) -> Index<'_> {
        let words = &self.index.words()[PAGE_BYTES as usize / 8..];
        Index {
            buckets: words.as_chunks::<BUCKET_WORDS>().0,
            slot_mask: self.slot_mask,
        }
    }

    /// The tag depends on every bit of the hash, so that damage to a record nearly always shows. The
    /// rotation keeps the same damage in both halves from cancelling out.
    #[inline(always)]
    fn tag(&self, hash: Hash) -> u32 {
        let mixed = (hash.line ^ hash.lanes.rotate_left(29)).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        ((mixed >> 32) as u32 & !self.slot_mask).max(self.slot_mask + 1)
    }

    #[inline(always)]
    fn spot(&self, hash: Hash) -> Spot {
        Spot {
            bucket: hash.index(self.index.lines().len()),
            tag: self.tag(hash),
        }
    }

    #[inline(always)]
    pub fn buckets(&self) -> &[Line] {
        self.index.lines()
    }

    #[inline(always)]
    fn bucket(&self, hash: Hash) -> &Line {
        let buckets = self.buckets();
        &buckets[hash.index(buckets.len())]
    }

    #[inline(always)]
    pub fn prefetch(&self, hash: Hash) {
        prefetch(self.bucket(hash));
    }

    #[inline(always)]
    pub fn holds(&self, simd: impl Simd, hash: Hash) -> Result<bool> {
        let (words, tag) = (simd.lanes(simd.load(self.bucket(hash))), self.tag(hash));
        if !needs_search(words, tag, self.slot_mask) {
            return Ok(false);
        }
        Ok(self.logged(likely_slot(words, tag, self.slot_mask)) == hash || self.search(hash)?)
    }

    /// [`holds`](Self::holds), for code that has no SIMD kernel.
    #[inline(always)]
    fn holds_plainly(&self, hash: Hash) -> Result<bool> {
        let words = self
            .bucket(hash)
            .0
            .each_ref()
            .map(|word| word.load(Relaxed));
        Ok(needs_search(words, self.tag(hash), self.slot_mask) && self.search(hash)?)
    }

    #[inline(never)]
    fn search(&self, hash: Hash) -> Result<bool> {
        let spot = self.spot(hash);
        for slot in self.table().candidates(spot) {
            let logged = self.logged(slot);
            // Either half will do, so that damage to the other cannot hide the key.
            if logged.line == hash.line || logged.lanes == hash.lanes {
                return Ok(true);
            }
            if !self.could_have_tag(logged, spot.tag) {
                self.require_reused(spot, slot)?;
            }
        }
        Ok(false)
    }

    #[inline(always)]
    fn slot(&self, number: u32) -> &[AtomicU64; 2] {
        self.log.slot(u64::from(number).min(self.log.slots - 1))
    }

    #[inline(always)]
    fn logged(&self, slot: u32) -> Hash {
        let [line, lanes] = self.slot(slot).each_ref().map(|word| word.load(Relaxed));
        Hash { line, lanes }
    }

    fn could_have_tag(&self, logged: Hash, tag: u32) -> bool {
        logged != Hash::default() && self.tag(logged) == tag
    }

    /// A slot does not hold the key that its entry was made for. That is damage, unless a checkpoint
    /// has freed the slot since the entry was read.
    #[cold]
    fn require_reused(&self, spot: Spot, slot: u32) -> Result<()> {
        fence(Acquire);
        let is_damaged = self.table().candidates(spot).any(|other| other == slot)
            && !self.could_have_tag(self.logged(slot), spot.tag)
            && {
                fence(Acquire);
                self.is_fresh() && !self.is_retired()
            };
        match is_damaged {
            true => Err(self
                .log
                .damaged("a record has changed since it was written")),
            false => Ok(()),
        }
    }

    /// Sets the flag of each key that is pending.
    pub fn mark_each(&self, kernel: Kernel, hashes: &[Hash], found: &mut [bool]) -> Result<()> {
        // One pass reads the buckets and a second the records, each with its reads far ahead.
        let mut guesses = Vec::new();
        with_simd!(kernel, |simd| {
            hashes
                .iter()
                .take(LOOKAHEAD)
                .for_each(|&hash| self.prefetch(hash));
            for (at, &hash) in hashes.iter().enumerate() {
                if let Some(&later) = hashes.get(at + LOOKAHEAD) {
                    self.prefetch(later);
                }
                let (words, tag) = (simd.lanes(simd.load(self.bucket(hash))), self.tag(hash));
                if needs_search(words, tag, self.slot_mask) {
                    guesses.push((at, likely_slot(words, tag, self.slot_mask)));
                }
            }
        });
        let fetch = |&(_, slot): &(usize, u32)| prefetch(self.slot(slot));
        guesses.iter().take(LOOKAHEAD).for_each(fetch);
        for (nth, &(at, slot)) in guesses.iter().enumerate() {
            guesses.get(nth + LOOKAHEAD).into_iter().for_each(fetch);
            found[at] |= self.logged(slot) == hashes[at] || self.search(hashes[at])?;
        }
        Ok(())
    }

    /// Indexes the key that ends at `end`, which [`holds`](Self::holds) did not find.
    #[inline(always)]
    pub fn add(&self, hash: Hash, end: u64) {
        self.table()
            .add(self.spot(hash), ((end - 1) % self.log.slots) as u32);
    }

    /// Says that the index covers the log up to `end`. For the writer.
    #[inline(always)]
    pub fn set_end(&self, end: u64) {
        self.index.word(END_OFFSET).store(end, Release);
    }

    /// Indexes the keys at these positions. Returns false, part of the way, at a commit that
    /// `accepts` does not. Threads may race to do this for the same positions.
    pub fn add_records(
        &self,
        positions: Range<u64>,
        accepts: impl Fn(&Commit) -> bool,
    ) -> Result<bool> {
        let records = Records(&self.log);
        for (record, end) in records.walk(positions.clone()) {
            if end + (LOOKAHEAD as u64) < positions.end {
                self.prefetch(self.logged(((end + LOOKAHEAD as u64) % self.log.slots) as u32));
            }
            match record {
                Record::Key(hash) if !self.holds_plainly(hash)? => self.add(hash, end),
                Record::Commit(commit) if !accepts(&commit) => return Ok(false),
                _ => {}
            }
        }
        self.index
            .word(END_OFFSET)
            .fetch_max(positions.end, Release);
        Ok(true)
    }

    /// For a reader or a shared writer: makes the index cover every key that has been inserted. Returns false if the
    /// log must be opened again instead.
    #[inline(always)]
    pub fn catch_up(&self) -> Result<bool> {
        if self.is_shared {
            return Ok(self.is_fresh());
        }
        let indexed = self.index.word(END_OFFSET).load(Acquire);
        let caught_up = match self.log.get(Live::End) {
            Some(end) if end > indexed => self.index_new_records(indexed..end)?,
            _ => true,
        };
        fence(Acquire);
        Ok(caught_up && self.is_fresh())
    }

    #[inline(never)]
    fn index_new_records(&self, mut positions: Range<u64>) -> Result<bool> {
        if !self.is_fresh() {
            return Ok(false);
        }
        let start = self.index.word(START_OFFSET).load(Relaxed);
        positions.end = positions.end.min(start + self.log.slots);
        self.add_records(positions, |commit| Records(&self.log).is_sound(commit))
    }

    /// For a checkpoint: forgets the keys at these positions, which a checkpoint has put in the
    /// sub-filters. Afterwards their slots may be used again.
    pub fn forget(&self, positions: Range<u64>) {
        self.log.bump(Live::Generation);
        if !self.is_shared && !self.is_exclusive {
            return;
        }
        self.index.word(START_OFFSET).store(positions.end, Release);
        let (slots, first) = (self.log.slots, positions.start % self.log.slots);
        self.table().sweep(|slot| {
            let slot = u64::from(slot);
            let distance = slot + if slot < first { slots } else { 0 } - first;
            distance < positions.end - positions.start
        });
        if self.is_exclusive {
            (self.generation).store(self.log.word(Live::Generation), Relaxed);
        }
    }

    /// For the writer: gives back the disk space and the memory of a retired log.
    pub fn release(&self) {
        remove_shared_index(&self.log);
        self.log.release();
        self.index.release_lines();
    }
}
