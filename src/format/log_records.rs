//! The records in the log's slots, and telling a torn end from damage.
//!
//! Most slots are the hash of a key. The others start with a *marker*, a word that depends on the
//! log's id and on the position, so that a record left from an earlier lap of the ring never has it.
//! A *commit* closes a *span* of records with their checksum.

use std::ops::Range;

use zerocopy::IntoBytes;

use super::bookmark::{Bookmark, MAX_BOOKMARK_BYTES};
use super::log_file::{Live, LogFile, SLOT_BYTES};
use super::record::crc;
use crate::Result;
use crate::filter::hash::Hash;

/// A writer commits, without flushing, once a span is this long.
pub const SPAN_SLOTS: u64 = 16_384;
/// The length of a commit that has no bookmark.
pub const COMMIT_SLOTS: u64 = 2;
/// A key may need a change of kind and an escape before it.
pub const MAX_KEY_SLOTS: u64 = 3;

/// What the low four bits of a marked slot's second word can be, besides a [`Kind`].
const ESCAPE: u64 = 4;
const COMMIT: u64 = 5;

/// Why a key is in the log. Each span starts with `Inserted`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    Inserted = 1,
    Appended = 2,
    /// An insert found it, but perhaps only by bits that were not on the disk yet.
    Skipped = 3,
}

#[derive(Clone, Copy)]
pub enum Record {
    /// The hash is in the record's last slot.
    Key(Hash),
    /// The keys that follow are of this kind.
    Kind(Kind),
    Commit(Commit),
    /// A slot that was never written, or that is torn.
    Void,
}

#[derive(Clone, Copy)]
pub struct Commit {
    pub position: u64,
    /// The slots between the last commit and this one.
    span: u64,
    /// Every record before this position was on the disk when the commit was written.
    durable: u64,
    /// The bookmark's sequence number and length, if there is one.
    bookmark: Option<(u64, usize)>,
    crc: u32,
}

/// The length of a commit with a bookmark of this many bytes.
pub fn commit_slots(bookmark_bytes: usize) -> u64 {
    COMMIT_SLOTS + (bookmark_bytes as u64).div_ceil(SLOT_BYTES)
}

impl Commit {
    pub fn end(&self) -> u64 {
        self.position + commit_slots(self.bookmark.map_or(0, |(_, length)| length))
    }

    /// The low half of the second word: 4 bits of type, 13 of bookmark length plus one, 15 of span.
    fn fields(&self) -> u32 {
        let length = self.bookmark.map_or(0, |(_, length)| length as u64 + 1);
        (COMMIT | length << 4 | self.span << 17) as u32
    }
}

/// What [`Records::scan`] found.
pub struct Extent {
    /// The position after the last record. Those after the last commit are trusted.
    pub end: u64,
    /// The latest commit that has a bookmark.
    pub bookmark: Option<Commit>,
}

/// A log's file, seen as records.
#[derive(Clone, Copy)]
pub struct Records<'a>(pub &'a LogFile);

impl Records<'_> {
    #[inline(always)]
    fn marker(self, position: u64) -> u64 {
        let salt = u64::from_le_bytes(self.0.id.as_chunks().0[0]);
        salt ^ position.wrapping_mul(0x9e37_79b9_7f4a_7c15)
    }

    /// Writes a key, and returns the position after it.
    #[inline(always)]
    pub fn write_key(self, mut position: u64, hash: Hash) -> u64 {
        if hash.line == self.marker(position) || hash.line == 0 {
            self.0.write(position, [self.marker(position), ESCAPE]);
            position += 1;
        }
        self.0.write(position, [hash.line, hash.lanes]);
        position + 1
    }

    /// Writes a change of kind, and returns the position after it.
    pub fn write_kind(self, position: u64, kind: Kind) -> u64 {
        self.0.write(position, [self.marker(position), kind as u64]);
        position + 1
    }

    /// After a power loss, a slot from an earlier lap can pass for a key. Masked, a commit's slots
    /// are then spread over the sub-filter as keys are, and do not all fill one line.
    fn write_masked(self, position: u64, [first, second]: [u64; 2]) {
        self.0
            .write(position, [first ^ self.marker(position), second]);
    }

    fn read_masked(self, position: u64) -> [u64; 2] {
        let [first, second] = self.0.read(position);
        [first ^ self.marker(position), second]
    }

    /// Writes the commit of `span` just after it. A bookmark comes with its sequence number.
    pub fn write_commit(
        self,
        span: Range<u64>,
        durable: u64,
        bookmark: Option<(u64, &[u8])>,
    ) -> Commit {
        let mut commit = Commit {
            position: span.end,
            span: span.end - span.start,
            durable,
            bookmark: bookmark.map(|(sequence, bytes)| (sequence, bytes.len())),
            crc: 0,
        };
        let (sequence, bytes) = bookmark.unwrap_or_default();
        self.write_masked(span.end + 1, [durable, sequence]);
        let chunks = bytes.chunks(SLOT_BYTES as usize);
        for (chunk, position) in chunks.zip(span.end + COMMIT_SLOTS..) {
            let mut words = [0_u64; 2];
            words.as_mut_bytes()[..chunk.len()].copy_from_slice(chunk);
            self.write_masked(position, words);
        }
        commit.crc = self.crc_of(&commit);
        let second = u64::from(commit.crc) << 32 | u64::from(commit.fields());
        self.0.write(span.end, [self.marker(span.end), second]);
        commit
    }

    fn crc_of(self, commit: &Commit) -> u32 {
        let position = commit.position;
        let mut sum = crc(
            0,
            &[
                &self.0.id,
                &position.to_le_bytes(),
                &commit.fields().to_le_bytes(),
            ],
        );
        let mut buffer = [[0; 2]; 128];
        for part in [position - commit.span..position, position + 1..commit.end()] {
            for first in part.clone().step_by(buffer.len()) {
                let slots = &mut buffer[..(part.end - first).min(128) as usize];
                for (slot, position) in slots.iter_mut().zip(first..) {
                    *slot = self.0.read(position);
                }
                sum = crc(sum, &[slots.as_bytes()]);
            }
        }
        sum
    }

    /// Whether the commit and its span match their checksum.
    pub fn is_sound(self, commit: &Commit) -> bool {
        self.crc_of(commit) == commit.crc
    }

    /// A commit's bookmark. Check the commit afterwards, since a live writer may reuse its slots.
    pub fn bookmark(self, commit: &Commit) -> Option<Bookmark> {
        let (sequence, length) = commit.bookmark?;
        let slots = (commit.position + COMMIT_SLOTS..commit.end())
            .map(|position| self.read_masked(position));
        let bytes = slots.collect::<Vec<_>>().as_bytes()[..length].to_vec();
        Some(Bookmark {
            id: self.0.store,
            sequence,
            bytes,
        })
    }

    /// The record that starts at `position`, and the position after it.
    #[inline(always)]
    pub fn at(self, position: u64) -> (Record, u64) {
        let key = |[line, lanes]: [u64; 2]| Record::Key(Hash { line, lanes });
        let slot = self.0.read(position);
        let record = match slot {
            [0, _] => Record::Void,
            [first, _] if first != self.marker(position) => key(slot),
            [_, 1] => Record::Kind(Kind::Inserted),
            [_, 2] => Record::Kind(Kind::Appended),
            [_, 3] => Record::Kind(Kind::Skipped),
            [_, ESCAPE] => return (key(self.0.read(position + 1)), position + 2),
            [_, second] => match self.commit(position, second) {
                Some(commit) => return (Record::Commit(commit), commit.end()),
                None => Record::Void,
            },
        };
        (record, position + 1)
    }

    fn commit(self, position: u64, second: u64) -> Option<Commit> {
        let (length, span) = ((second >> 4 & 0x1fff) as usize, second >> 17 & 0x7fff);
        let [durable, sequence] = self.read_masked(position + 1);
        let is_valid = second & 15 == COMMIT
            && length <= MAX_BOOKMARK_BYTES + 1
            && span <= position
            && sequence <= i64::MAX as u64;
        is_valid.then(|| Commit {
            position,
            span,
            durable,
            bookmark: length.checked_sub(1).map(|length| (sequence, length)),
            crc: (second >> 32) as u32,
        })
    }

    /// The records at these positions, each with the position after it.
    pub fn walk(self, mut positions: Range<u64>) -> impl Iterator<Item = (Record, u64)> {
        std::iter::from_fn(
            #[inline(always)]
            move || {
                if positions.is_empty() {
                    return None;
                }
                let next = self.at(positions.start);
                positions.start = next.1;
                Some(next)
            },
        )
    }

    /// The keys at these positions, which start at the end of a commit.
    pub fn keys(self, positions: Range<u64>) -> impl Iterator<Item = (Hash, Kind)> {
        let mut kind = Kind::Inserted;
        self.walk(positions).filter_map(move |(record, _)| {
            match record {
                Record::Key(hash) => return Some((hash, kind)),
                Record::Kind(next) => kind = next,
                Record::Commit(_) => kind = Kind::Inserted,
                Record::Void => {}
            }
            None
        })
    }

    /// The sound commit of the span that starts at `start`, if it ends by `limit`.
    fn commit_after(self, start: u64, limit: u64) -> Option<Commit> {
        let longest = start + SPAN_SLOTS + MAX_KEY_SLOTS;
        let commit =
            self.walk(start..limit.min(longest + 1))
                .find_map(|(record, _)| match record {
                    Record::Commit(commit) => Some(Some(commit)),
                    Record::Void => Some(None),
                    _ => None,
                })??;
        let fits = commit.position - commit.span == start && commit.end() <= limit;
        (fits && self.is_sound(&commit)).then_some(commit)
    }

    /// Checks records that the caller knows to be whole spans.
    pub fn verify(self, mut positions: Range<u64>) -> Result<()> {
        while !positions.is_empty() {
            let commit = self.commit_after(positions.start, positions.end);
            positions.start = commit
                .ok_or_else(|| self.damaged_after(positions.start))?
                .end();
        }
        Ok(())
    }

    /// Checks the records from `start` on, and finds where they end.
    ///
    /// A power loss can leave any of the pages that were not flushed, so a bad span is damage only
    /// if something says that it had been flushed. A live writer that reuses the slots meanwhile
    /// also causes an error, so try again if the generation has changed.
    pub fn scan(self, start: u64) -> Result<Extent> {
        let limit = start + self.0.slots;
        // If the word is damaged, there may be a whole span of keys after the last commit.
        let live_end = |committed: u64| {
            let end = self
                .0
                .get(Live::End)
                .unwrap_or(committed + SPAN_SLOTS + MAX_KEY_SLOTS);
            end.clamp(committed, limit)
        };
        self.0.read_ahead(start..live_end(start));
        let (mut committed, mut bookmark, mut was_flushed) = (start, None, false);
        loop {
            match self.commit_after(committed, limit) {
                Some(commit) => {
                    bookmark = commit.bookmark.map(|_| commit).or(bookmark);
                    (committed, was_flushed) = (commit.end(), false);
                }
                None if was_flushed => return Err(self.damaged_after(committed)),
                // A live writer may have finished and flushed the span since we read it.
                None if self.was_flushed(committed, live_end(committed), limit) => {
                    was_flushed = true
                }
                None => {
                    let end = live_end(committed);
                    return Ok(Extent { end, bookmark });
                }
            }
        }
    }

    /// Whether the header or a later commit says that the record at `position` was on the disk.
    fn was_flushed(self, position: u64, live_end: u64, limit: u64) -> bool {
        /// Commits are never far apart, so the search ends after this many slots without one.
        const GAP: u64 = 4 * SPAN_SLOTS;
        if self
            .0
            .get(Live::Durable)
            .is_some_and(|durable| durable > position)
        {
            return true;
        }
        let (mut next, mut last_seen) = (position, position.max(live_end));
        while next < limit.min(last_seen + GAP) {
            if let (Record::Commit(commit), _) = self.at(next)
                && self.is_sound(&commit)
            {
                if commit.durable > position {
                    return true;
                }
                last_seen = last_seen.max(next);
            }
            next += 1;
        }
        false
    }

    fn damaged_after(self, position: u64) -> crate::Error {
        let offset = super::log_file::file_bytes(position % self.0.slots);
        self.0.damaged(format_args!(
            "the records from byte {offset} on do not match their checksum"
        ))
    }
}
