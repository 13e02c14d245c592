//! The end of the log, where records are added, and the limits on adding them.

use std::ops::Range;

use zerocopy::{FromBytes, Immutable, IntoBytes};

use crate::Result;
use crate::filter::hash::Hash;
use crate::filter::kernel::Simd;
use crate::format::bookmark::Bookmark;
use crate::format::log_file::{Live, LogFile};
use crate::format::log_records::{
    COMMIT_SLOTS, Kind, MAX_KEY_SLOTS, Record, Records, SPAN_SLOTS, commit_slots,
};
use crate::store::chain::pending::{LOOKAHEAD, Pending};
use crate::store::write::tail::Mode;

/// How far ahead of its end a new log's pages are written for the first time: 1 MiB.
const INITIALIZE_AHEAD: u64 = 1 << 16;

/// Keys that have been logged.
#[derive(Clone, Copy, Default, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct Tally {
    /// All of them. Each might take room in the tail.
    records: u64,
    /// Those that were new or appended.
    pub counted: u64,
}

impl Tally {
    /// The tally to start a log from, when earlier logs took this many new keys.
    pub fn after(counted: u64) -> Self {
        Self {
            records: counted,
            counted,
        }
    }
}

/// Why a record cannot be added now.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Shortage {
    /// The ring is full, and needs a checkpoint.
    Slots,
    /// The key might not fit in the chain, unless another sub-filter is reserved.
    Capacity,
}

/// Work for the background thread.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Chore {
    Initialize,
    Reserve,
    Checkpoint,
}

/// The chain as the last checkpoint left it.
#[derive(Clone, Copy, Default, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct Base {
    /// The keys that had been logged when that checkpoint began. It applied all of them.
    pub tally: Tally,
    pub keys: u64,
    pub capacity: u64,
    pub tail_capacity: u64,
    pub sealed_sub_filters: u64,
}

/// Keys on their way to the log.
pub struct Offer<'a> {
    pub hashes: &'a [Hash],
    /// Which of them the chain holds, and afterwards which were not new.
    pub found: &'a mut [bool],
    pub mode: Mode,
    /// A new key can match a checkpoint's bits by chance. If a power loss then takes those bits,
    /// nothing else stands for the key, so while they are not flushed a found key is logged too.
    pub logs_found_keys: bool,
}

impl Offer<'_> {
    #[inline(always)]
    pub fn has_nothing_to_log(&self) -> bool {
        !self.logs_found_keys && !self.found.contains(&false)
    }
}

/// It is all words, so that shared writers can keep it in a map. Those that each key changes come
/// first.
#[derive(Clone, Copy, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct Appender {
    pub end: u64,
    pub tally: Tally,
    /// The [`Kind`] of the last key since the last commit.
    kind: u64,
    /// The end of the last commit.
    pub committed: u64,
    bookmark_sequence: u64,
    /// One more than the position of the latest commit with a bookmark, or zero.
    bookmark_after: u64,
    /// Slots from this position on are in use.
    pub start: u64,
    pub slots: u64,
    base: Base,
    /// How many sub-filters were sealed before any key in the log was looked for in them.
    pub searched_sub_filters: u64,
    /// The chain's capacity, with the sub-filters that are reserved.
    pub reserved_capacity: u64,
    /// 1 if the background thread has failed to reserve more, and need not try again yet.
    is_reserve_refused: u64,
    /// The positions of this file's first lap whose pages have not been written yet.
    uninitialized: [u64; 2],
}

impl Appender {
    pub fn new(slots: u64, start: u64, base: Base, bookmark_sequence: u64) -> Self {
        Self {
            end: start,
            tally: base.tally,
            kind: Kind::Inserted as u64,
            committed: start,
            bookmark_sequence,
            bookmark_after: 0,
            start,
            slots,
            base,
            searched_sub_filters: base.sealed_sub_filters,
            reserved_capacity: base.capacity,
            is_reserve_refused: 0,
            uninitialized: [start, start + slots],
        }
    }

    /// Takes note that the log has moved to a new file.
    pub fn move_to(&mut self, slots: u64) {
        (self.slots, self.uninitialized) = (slots, [self.end, self.start + slots]);
    }

    pub fn free_slots(&self) -> u64 {
        self.start + self.slots - self.end
    }

    /// The slots that are left for new keys while a checkpoint runs.
    fn headroom(&self) -> u64 {
        self.slots * 3 / 20
    }

    /// The new keys that no checkpoint has applied.
    pub fn pending_keys(&self) -> u64 {
        self.tally.counted.saturating_sub(self.base.tally.counted)
    }

    /// The store's count of keys, with those in the log.
    pub fn keys(&self) -> u64 {
        self.base.keys + self.pending_keys()
    }

    /// Whether a checkpoint would have any key to look at.
    pub fn has_keys(&self) -> bool {
        self.tally.records > self.base.tally.records
    }

    /// The most keys that the chain can have once the log has been applied.
    pub fn most_keys(&self) -> u64 {
        self.base.keys + self.tally.records - self.base.tally.records
    }

    /// The capacity that should be reserved, so that inserts do not have to wait for it.
    pub fn wanted_capacity(&self) -> u64 {
        self.most_keys() + self.headroom().min(self.base.tail_capacity / 2) + 1
    }

    /// Takes note of the capacity that a reservation reached, or that it failed.
    pub fn note_reserved(&mut self, capacity: Option<u64>) {
        self.reserved_capacity = self.reserved_capacity.max(capacity.unwrap_or(0));
        self.is_reserve_refused = capacity.is_none().into();
    }

    #[inline(always)]
    pub fn shortage(&self) -> Option<Shortage> {
        // A commit without a bookmark must always fit, since a checkpoint starts with one.
        if self.free_slots() < MAX_KEY_SLOTS + COMMIT_SLOTS {
            Some(Shortage::Slots)
        } else if self.most_keys() >= self.reserved_capacity {
            Some(Shortage::Capacity)
        } else {
            None
        }
    }

    pub fn has_room_for(&self, bookmark: Option<&[u8]>) -> bool {
        bookmark.is_none_or(|bytes| self.free_slots() >= commit_slots(bytes.len()))
    }

    /// How many keys the log surely takes before one has to wait.
    #[cfg(test)]
    pub fn room(&self) -> u64 {
        (self.free_slots().saturating_sub(8) / 2).min(self.reserved_capacity - self.most_keys())
    }

    pub fn is_nearly_full(&self) -> bool {
        self.free_slots() < self.headroom()
    }

    #[inline(always)]
    pub fn chore(&self) -> Option<Chore> {
        let [uninitialized, first_lap_end] = self.uninitialized;
        if self.wanted_capacity() > self.reserved_capacity && self.is_reserve_refused == 0 {
            Some(Chore::Reserve)
        } else if uninitialized < first_lap_end && self.end + INITIALIZE_AHEAD / 2 > uninitialized {
            Some(Chore::Initialize)
        // A checkpoint as soon as the tail is full keeps the next one from writing two sub-filters.
        } else if self.is_nearly_full() || self.keys() > self.base.capacity {
            Some(Chore::Checkpoint)
        } else {
            None
        }
    }

    /// The next positions whose pages should be written for the first time. That only makes syncs
    /// faster, so there are none while the log is far ahead of its last flush.
    pub fn take_uninitialized(&mut self, durable: u64) -> Range<u64> {
        let [uninitialized, first_lap_end] = &mut self.uninitialized;
        let start = self.end.max(*uninitialized);
        *uninitialized = (start + INITIALIZE_AHEAD).min(*first_lap_end);
        match self.end > durable + INITIALIZE_AHEAD {
            true => start..start,
            false => start..*uninitialized,
        }
    }

    /// Logs keys in order. Returns how many it settled, and if that is not all, why.
    #[inline(always)]
    pub fn add_each(
        &mut self,
        pending: &Pending,
        simd: impl Simd,
        offer: Offer,
        durable: u64,
    ) -> Result<(usize, Option<Shortage>)> {
        let hashes = offer.hashes;
        hashes
            .iter()
            .take(LOOKAHEAD)
            .for_each(|&hash| pending.prefetch(hash));
        for (at, (&hash, found)) in hashes.iter().zip(offer.found).enumerate() {
            if let Some(&later) = hashes.get(at + LOOKAHEAD) {
                pending.prefetch(later);
            }
            if *found && !offer.logs_found_keys {
                continue;
            }
            let is_pending = pending.holds(simd, hash)?;
            let kind = match offer.mode {
                Mode::Append => Kind::Appended,
                Mode::Insert if is_pending => {
                    *found = true;
                    continue;
                }
                Mode::Insert if *found => Kind::Skipped,
                Mode::Insert => Kind::Inserted,
            };
            if let Some(shortage) = self.shortage() {
                return Ok((at, Some(shortage)));
            }
            self.push(pending, hash, kind, is_pending);
            if self.end - self.committed >= SPAN_SLOTS {
                self.commit(&pending.log, None, durable);
            }
        }
        Ok((hashes.len(), None))
    }

    /// `is_indexed` says that the key is pending already.
    #[inline(always)]
    fn push(&mut self, pending: &Pending, hash: Hash, kind: Kind, is_indexed: bool) {
        let records = Records(&pending.log);
        if kind as u64 != self.kind {
            (self.end, self.kind) = (records.write_kind(self.end, kind), kind as u64);
        }
        self.end = records.write_key(self.end, hash);
        self.tally.records += 1;
        self.tally.counted += u64::from(kind != Kind::Skipped);
        // The end comes before the index, so that whoever finds the key there and then syncs or
        // recovers the log covers its record.
        pending.log.set(Live::End, self.end);
        pending.log.set(Live::Keys, self.keys());
        if !is_indexed {
            pending.add(hash, self.end);
        }
        // Last, since a thread that sees this does not index the key for itself.
        pending.set_end(self.end);
    }

    /// Closes the span, if it has any records or there is a bookmark.
    pub fn commit(&mut self, log: &LogFile, bookmark: Option<&[u8]>, durable: u64) {
        if bookmark.is_none() && self.committed == self.end {
            return;
        }
        let numbered = bookmark.map(|bytes| (self.bookmark_sequence + 1, bytes));
        let commit = Records(log).write_commit(self.committed..self.end, durable, numbered);
        (self.committed, self.end) = (commit.end(), commit.end());
        self.kind = Kind::Inserted as u64;
        log.set(Live::End, self.end);
        if let Some((sequence, _)) = numbered {
            (self.bookmark_sequence, self.bookmark_after) = (sequence, commit.position + 1);
        }
    }

    /// The latest bookmark, if its commit is at `position` or later. No checkpoint may free that.
    pub fn bookmark_from(&self, log: &LogFile, position: u64) -> Option<Bookmark> {
        let at = (self.bookmark_after.checked_sub(1)).filter(|&at| at >= position)?;
        match Records(log).at(at) {
            (Record::Commit(commit), _) => Records(log).bookmark(&commit),
            _ => None,
        }
    }

    /// Flushes the committed records from `durable` on, and says so in the log's header. Returns how
    /// many bytes that took. The caller must have the turn to flush.
    pub fn flush_committed(&self, log: &LogFile, durable: u64) -> Result<u64> {
        let bytes = log.flush_records(durable..self.committed)?;
        log.set(Live::Durable, self.committed);
        log.set(Live::Bookmark, self.bookmark_after);
        Ok(bytes)
    }

    /// Takes note of a finished checkpoint.
    pub fn rebase(&mut self, log: &LogFile, base: Base) {
        // The keys that remain came while it ran, and may not have seen its growth.
        self.searched_sub_filters = self.base.sealed_sub_filters;
        (self.base, self.is_reserve_refused) = (base, 0);
        log.set(Live::Keys, self.keys());
    }
}
