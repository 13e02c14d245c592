//! Lines as ranges of one buffer.

use std::ops::Range;

use everbloom::{Keys, Prehashed};

/// Where a line and its key are. A buffer holds a few lines of 16 MiB at most, so 32 bits do.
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

    fn shifted(self, by: u32) -> Self {
        Self {
            start: self.start + by,
            key_start: self.key_start + by,
            key_end: self.key_end + by,
            end: self.end + by,
        }
    }

    #[inline]
    fn key(self, buffer: &[u8]) -> &[u8] {
        &buffer[self.key_start as usize..self.key_end as usize]
    }
}

/// Whole lines of the input, in order.
#[derive(Default)]
pub struct Batch {
    /// It keeps its length when reused, so that reading into it needs no zeroing.
    pub(super) buffer: Vec<u8>,
    pub(super) lines: Vec<Line>,
    /// One for each line, or none.
    hashes: Vec<Prehashed>,
}

impl Batch {
    /// The lines whose answer is `wanted`.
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
        }
    }

    pub(super) fn hash(&mut self, seed: u64) {
        let keys = self.lines.iter().map(|line| line.key(&self.buffer));
        self.hashes
            .extend(keys.map(|key| Prehashed::new(key, seed)));
    }

    pub(super) fn byte_count(&self) -> usize {
        self.lines.last().map_or(0, |line| line.end as usize)
    }

    pub(super) fn clear(&mut self) {
        self.lines.clear();
        self.hashes.clear();
    }

    /// The buffer from `start` on, grown if need be to hold `length` bytes there.
    pub(super) fn space(&mut self, start: usize, length: usize) -> &mut [u8] {
        if self.buffer.len() < start + length {
            self.buffer.resize(start + length, 0);
        }
        &mut self.buffer[start..start + length]
    }

    pub(super) fn append(&mut self, other: &Self) {
        let offset = self.byte_count();
        let bytes = &other.buffer[..other.byte_count()];
        self.space(offset, bytes.len()).copy_from_slice(bytes);
        let lines = other.lines.iter().map(|line| line.shifted(offset as u32));
        self.lines.extend(lines);
        self.hashes.extend_from_slice(&other.hashes);
    }
}

/// Some of a batch's lines, in order.
pub struct Selection<'a> {
    batch: &'a Batch,
    indexes: Vec<u32>,
}

impl Selection<'_> {
    /// Keeps the first `count` lines, and returns the rest.
    pub fn split_off(&mut self, count: usize) -> Self {
        Self {
            batch: self.batch,
            indexes: self.indexes.split_off(count),
        }
    }

    /// The lines with their terminators, neighbours joined.
    pub fn runs(&self) -> impl Iterator<Item = &[u8]> {
        let line = |&index: &u32| self.batch.lines[index as usize];
        let runs = self
            .indexes
            .chunk_by(move |one, next| line(one).end == line(next).start);
        runs.map(move |run| {
            &self.batch.buffer[line(&run[0]).start as usize..line(&run[run.len() - 1]).end as usize]
        })
    }
}

impl Keys for Batch {
    fn len(&self) -> usize {
        self.lines.len()
    }

    #[inline]
    fn key(&self, index: usize) -> &[u8] {
        self.lines[index].key(&self.buffer)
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
