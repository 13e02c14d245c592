//! Records as ranges of one buffer.

use std::iter;
use std::ops::Range;
use std::sync::Arc;

use everbloom::{Hashing, Keys, Prehashed};

/// Where a record and its key are. A buffer holds little over 2 GiB at most, so 32 bits do.
#[derive(Clone, Copy)]
pub(super) struct Line {
    start: u32,
    key_start: u32,
    key_end: u32,
    /// Just past the terminator.
    end: u32,
}

impl Line {
    pub(super) fn new(line: Range<usize>, key: Range<usize>) -> Self {
        Self {
            start: line.start as u32,
            key_start: key.start as u32,
            key_end: key.end as u32,
            end: line.end as u32,
        }
    }

    fn shifted(self, by: u32, key_by: u32) -> Self {
        Self {
            start: self.start + by,
            key_start: self.key_start + key_by,
            key_end: self.key_end + key_by,
            end: self.end + by,
        }
    }

    pub(super) fn span(self) -> Range<usize> {
        self.start as usize..self.end as usize
    }

    #[inline]
    pub(super) fn key(self, buffer: &[u8]) -> &[u8] {
        &buffer[self.key_start as usize..self.key_end as usize]
    }
}

/// What the reading thread hands over.
pub(super) enum Delivery {
    Batch(Batch),
    /// The end of the input, and its digest if one was wanted.
    End(Option<u128>),
}

/// What a parser has found in a batch's buffer.
#[derive(Default)]
pub(super) struct Records {
    /// The records that have a key.
    pub lines: Vec<Line>,
    /// The bytes of all keys, or nothing if the keys are in the buffer itself, as plain lines' are.
    pub keys: Vec<u8>,
    /// The records without a key that are printed all the same.
    pub keyless: Vec<Range<u32>>,
    /// How many records without a key were left out.
    pub dropped: usize,
    pub header: Option<Vec<u8>>,
}

impl Records {
    pub fn count(&self) -> usize {
        self.lines.len() + self.keyless.len() + self.dropped
    }

    pub fn is_empty(&self) -> bool {
        self.count() == 0 && self.header.is_none()
    }

    fn clear(&mut self) {
        self.lines.clear();
        self.keys.clear();
        self.keyless.clear();
        self.dropped = 0;
        self.header = None;
    }

    /// Adds the records of a buffer that has been copied to `offset` in this one's.
    fn append(&mut self, other: &Self, offset: u32) {
        let key_offset = match other.keys.is_empty() {
            true => offset,
            false => self.keys.len() as u32,
        };
        let lines = other
            .lines
            .iter()
            .map(|line| line.shifted(offset, key_offset));
        self.lines.extend(lines);
        self.keys.extend_from_slice(&other.keys);
        let shift = |record: &Range<u32>| record.start + offset..record.end + offset;
        self.keyless.extend(other.keyless.iter().map(shift));
        self.dropped += other.dropped;
        self.header = self.header.take().or_else(|| other.header.clone());
    }

    #[inline]
    fn key_bytes<'a>(&'a self, buffer: &'a [u8]) -> &'a [u8] {
        if self.keys.is_empty() {
            buffer
        } else {
            &self.keys
        }
    }
}

/// Where a batch starts, for the errors of a parser on another thread.
#[derive(Default)]
pub(super) struct Origin {
    pub source: Arc<str>,
    pub first_line: u64,
}

/// Whole records of the input, in order. As [`Keys`] it covers only those that have a key.
#[derive(Default)]
pub struct Batch {
    /// It keeps its length when reused, so that reading into it needs no zeroing.
    pub(super) buffer: Vec<u8>,
    pub(super) records: Records,
    pub(super) origin: Origin,
    /// One for each key, or none.
    hashes: Vec<Prehashed>,
}

impl Batch {
    /// The header record with its line end. Only the first batch of a run has it.
    pub fn header(&self) -> Option<&[u8]> {
        self.records.header.as_deref()
    }

    /// The records whose answer is `wanted`, and those that pass without a key.
    pub fn select(&self, answers: &[bool], wanted: bool) -> Selection<'_> {
        let mut indexes = vec![0; answers.len()];
        let mut count = 0;
        for (&answer, index) in answers.iter().zip(0..) {
            indexes[count] = index;
            count += usize::from(answer == wanted);
        }
        indexes.truncate(count);
        Selection {
            batch: self,
            indexes,
            keyless: &self.records.keyless,
        }
    }

    pub(super) fn hash(&mut self, hashing: Hashing) {
        let bytes = self.records.key_bytes(&self.buffer);
        let keys = self.records.lines.iter().map(|line| line.key(bytes));
        self.hashes
            .extend(keys.map(|key| Prehashed::with(key, hashing)));
    }

    pub(super) fn byte_count(&self) -> usize {
        let keyed = self.records.lines.last().map(|line| line.end);
        let keyless = self.records.keyless.last().map(|record| record.end);
        keyed.max(keyless).unwrap_or(0) as usize
    }

    pub(super) fn clear(&mut self) {
        self.records.clear();
        self.hashes.clear();
    }

    /// The buffer from `start` on, grown if need be to hold `length` bytes there.
    pub(super) fn space(&mut self, start: usize, length: usize) -> &mut [u8] {
        if self.buffer.len() < start + length {
            self.buffer.resize(start + length, 0);
        }
        &mut self.buffer[start..start + length]
    }

    /// The bytes that its records take, without their hashes.
    pub(super) fn memory(&self) -> usize {
        let records = &self.records;
        let places = size_of_val(&records.lines[..]) + size_of_val(&records.keyless[..]);
        self.byte_count() + records.keys.len() + places
    }

    /// Reserves addresses, which take memory only once they are used. False if there are too few.
    pub(super) fn make_room(&mut self, keys: usize, bytes: usize) -> bool {
        self.records.clear();
        let more = bytes.saturating_sub(self.buffer.len());
        self.buffer.try_reserve(more).is_ok() && self.records.lines.try_reserve(keys).is_ok()
    }

    pub(super) fn append(&mut self, other: &Self) {
        self.append_records(other);
        self.hashes.extend_from_slice(&other.hashes);
    }

    /// Leaves out the hashes, which take more memory than most lines do.
    pub(super) fn append_records(&mut self, other: &Self) {
        let offset = self.byte_count();
        let bytes = &other.buffer[..other.byte_count()];
        self.space(offset, bytes.len()).copy_from_slice(bytes);
        self.records.append(&other.records, offset as u32);
    }
}

/// Some of a batch's records, in order. As [`Keys`] it covers only those that have a key.
pub struct Selection<'a> {
    batch: &'a Batch,
    indexes: Vec<u32>,
    keyless: &'a [Range<u32>],
}

impl Selection<'_> {
    /// The memory for each key of the batch, with the answers that it is selected by.
    pub const BYTES_A_KEY: u64 = 6;

    /// How many records [`runs`](Self::runs) gives, with or without a key.
    pub fn records(&self) -> usize {
        self.indexes.len() + self.keyless.len()
    }

    /// Where each of its keys is among the batch's.
    pub fn places(&self) -> impl Iterator<Item = usize> {
        self.indexes.iter().map(|&index| index as usize)
    }

    /// Leaves out the records that have no key.
    pub fn only_keyed(self) -> Self {
        Self {
            keyless: &[],
            ..self
        }
    }

    /// Its records whose answer is `wanted`, and those that pass without a key.
    pub fn select(&self, answers: &[bool], wanted: bool) -> Self {
        let mut selected = self.batch.select(answers, wanted);
        (selected.indexes.iter_mut()).for_each(|index| *index = self.indexes[*index as usize]);
        Self {
            keyless: self.keyless,
            ..selected
        }
    }

    /// Keeps everything before the keyed record number `count`, and returns the rest.
    pub fn split_off(&mut self, count: usize) -> Self {
        let indexes = self.indexes.split_off(count);
        let cut = indexes.first().map(|&index| self.span(index).start);
        let is_before = |record: &Range<u32>| cut.is_none_or(|cut| record.start < cut);
        let keyless;
        (self.keyless, keyless) = self
            .keyless
            .split_at(self.keyless.partition_point(is_before));
        Self {
            batch: self.batch,
            indexes,
            keyless,
        }
    }

    /// The selection in order, cut between records into parts that each span about `bytes` of input.
    pub fn pieces(&self, bytes: u32) -> impl Iterator<Item = Self> {
        let (mut indexes, mut keyless) = (&self.indexes[..], self.keyless);
        iter::from_fn(move || {
            let keyed_start = indexes.first().map(|&index| self.span(index).start);
            let keyless_start = keyless.first().map(|record| record.start);
            let start = keyed_start.into_iter().chain(keyless_start).min()?;
            let is_near = |record: u32| record - start < bytes;
            let (own_indexes, own_keyless);
            (own_indexes, indexes) =
                indexes.split_at(indexes.partition_point(|&index| is_near(self.span(index).start)));
            (own_keyless, keyless) =
                keyless.split_at(keyless.partition_point(|record| is_near(record.start)));
            Some(Self {
                batch: self.batch,
                indexes: own_indexes.to_vec(),
                keyless: own_keyless,
            })
        })
    }

    /// The records with their line ends, neighbours joined.
    pub fn runs(&self) -> impl Iterator<Item = &[u8]> {
        let mut keyed = self
            .indexes
            .chunk_by(|&one, &next| self.span(one).end == self.span(next).start)
            .map(|run| self.span(run[0]).start..self.span(run[run.len() - 1]).end)
            .peekable();
        let mut keyless = self.keyless.iter().cloned().peekable();
        iter::from_fn(move || {
            let run = keyless
                .next_if(|record| keyed.peek().is_none_or(|run| record.start < run.start))
                .or_else(|| keyed.next())?;
            Some(&self.batch.buffer[run.start as usize..run.end as usize])
        })
    }

    fn span(&self, index: u32) -> Range<u32> {
        let line = &self.batch.records.lines[index as usize];
        line.start..line.end
    }
}

impl Keys for Batch {
    fn len(&self) -> usize {
        self.records.lines.len()
    }

    #[inline]
    fn key(&self, index: usize) -> &[u8] {
        self.records.lines[index].key(self.records.key_bytes(&self.buffer))
    }

    #[inline]
    fn prehashed(&self, index: usize) -> Option<&Prehashed> {
        self.hashes.get(index)
    }
}

impl Keys for Selection<'_> {
    fn len(&self) -> usize {
        self.indexes.len()
    }

    #[inline]
    fn key(&self, index: usize) -> &[u8] {
        self.batch.key(self.indexes[index] as usize)
    }

    #[inline]
    fn prehashed(&self, index: usize) -> Option<&Prehashed> {
        self.batch.prehashed(self.indexes[index] as usize)
    }
}
