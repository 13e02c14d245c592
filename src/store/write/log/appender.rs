//! The end of the log, where records are added, and the limits on adding them.

use std::sync::Arc;
use std::time::Instant;

use crate::filter::hash::Hash;
use crate::format::bookmark::Bookmark;
use crate::format::log_file::Live;
use crate::format::log_records::{
    COMMIT_SLOTS, Kind, MAX_KEY_SLOTS, Records, SPAN_SLOTS, commit_slots,
};
use crate::store::chain::pending::Pending;

/// How far ahead of its end a new log's pages are written for the first time: 1 MiB.
const INITIALIZE_AHEAD: u64 = 1 << 16;

/// Keys that this writer has logged.
#[derive(Clone, Copy, Default)]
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

/// A bookmark, and the position of its commit if it is in the log.
pub struct LoggedBookmark {
    pub bookmark: Bookmark,
    pub position: Option<u64>,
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
#[derive(Clone, Copy, Default)]
pub struct Base {
    /// The keys that had been logged when that checkpoint began. It applied all of them.
    pub tally: Tally,
    pub keys: u64,
    pub capacity: u64,
    pub tail_capacity: u64,
}

pub struct Appender {
    pub pending: Arc<Pending>,
    /// Slots from this position on are in use.
    pub start: u64,
    /// The end of the last commit.
    pub committed: u64,
    pub end: u64,
    kind: Kind,
    pub tally: Tally,
    base: Base,
    /// The chain's capacity, with the sub-filters that are reserved.
    pub reserved_capacity: u64,
    /// The background thread has failed to reserve more, and need not try again yet.
    pub is_reserve_refused: bool,
    pub bookmark: Arc<LoggedBookmark>,
    /// The positions of this file's first lap whose pages have not been written yet.
    pub uninitialized: std::ops::Range<u64>,
    /// When the last checkpoint began, unless there has been a sync since.
    pub unsynced_since: Option<Instant>,
    /// The log is being emptied for good, so it takes no more records.
    pub is_draining: bool,
    /// The background thread knows that there is a chore.
    pub has_called: bool,
}

impl Appender {
    pub fn new(pending: Arc<Pending>, start: u64, base: Base, bookmark: Bookmark) -> Self {
        Self {
            start,
            committed: start,
            end: start,
            kind: Kind::Inserted,
            tally: base.tally,
            base,
            reserved_capacity: base.capacity,
            is_reserve_refused: false,
            bookmark: Arc::new(LoggedBookmark {
                bookmark,
                position: None,
            }),
            uninitialized: start..start + pending.log.slots,
            unsynced_since: Some(Instant::now()),
            is_draining: false,
            has_called: false,
            pending,
        }
    }

    fn free_slots(&self) -> u64 {
        self.start + self.pending.log.slots - self.end
    }

    /// The slots that are left for new keys while a checkpoint runs.
    fn headroom(&self) -> u64 {
        self.pending.log.slots * 3 / 20
    }

    /// The store's count of keys, with those in the log.
    pub fn keys(&self) -> u64 {
        self.base.keys + self.tally.counted - self.base.tally.counted
    }

    /// The most keys that the chain can have once the log has been applied.
    pub fn most_keys(&self) -> u64 {
        self.base.keys + self.tally.records - self.base.tally.records
    }

    /// The capacity that should be reserved, so that inserts do not have to wait for it.
    pub fn wanted_capacity(&self) -> u64 {
        self.most_keys() + self.headroom().min(self.base.tail_capacity / 2) + 1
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

    pub fn has_room_for_bookmark(&self, bytes: usize) -> bool {
        self.free_slots() >= commit_slots(bytes)
    }

    pub fn is_nearly_full(&self) -> bool {
        self.free_slots() < self.headroom()
    }

    #[inline(always)]
    pub fn chore(&self) -> Option<Chore> {
        if self.is_draining {
            None
        } else if self.wanted_capacity() > self.reserved_capacity && !self.is_reserve_refused {
            Some(Chore::Reserve)
        } else if !self.uninitialized.is_empty()
            && self.end + INITIALIZE_AHEAD / 2 > self.uninitialized.start
        {
            Some(Chore::Initialize)
        // A checkpoint as soon as the tail is full keeps the next one from writing two sub-filters.
        } else if self.is_nearly_full() || self.keys() > self.base.capacity {
            Some(Chore::Checkpoint)
        } else {
            None
        }
    }

    /// The next positions whose pages should be written for the first time.
    pub fn take_uninitialized(&mut self) -> std::ops::Range<u64> {
        let start = self.uninitialized.start.max(self.end);
        self.uninitialized.start = self.uninitialized.end.min(start + INITIALIZE_AHEAD);
        start..self.uninitialized.start
    }

    /// Adds a key. There must be no [`shortage`](Self::shortage). `is_indexed` says that the key is
    /// pending already.
    #[inline(always)]
    pub fn push(&mut self, hash: Hash, kind: Kind, is_indexed: bool, durable: u64) {
        let (pending, records) = (&*self.pending, Records(&self.pending.log));
        if kind != self.kind {
            (self.end, self.kind) = (records.write_kind(self.end, kind), kind);
        }
        self.end = records.write_key(self.end, hash);
        self.tally.records += 1;
        self.tally.counted += u64::from(kind != Kind::Skipped);
        // The end comes before the index, so that whoever finds the key there and then syncs or
        // recovers the log covers its record.
        pending.log.set(Live::End, self.end);
        pending.log.set(Live::Keys, self.keys());
        pending.set_end(self.end);
        if !is_indexed {
            pending.add(hash, self.end);
        }
        if self.end - self.committed >= SPAN_SLOTS {
            self.commit(None, durable);
        }
    }

    /// Closes the span, if it has any records or there is a bookmark.
    pub fn commit(&mut self, bookmark: Option<&[u8]>, durable: u64) {
        if bookmark.is_none() && self.committed == self.end {
            return;
        }
        let bookmark = bookmark.map(|bytes| self.bookmark.bookmark.next(bytes));
        let log = &self.pending.log;
        let commit =
            Records(log).write_commit(self.committed..self.end, durable, bookmark.as_ref());
        (self.committed, self.end, self.kind) = (commit.end(), commit.end(), Kind::Inserted);
        log.set(Live::End, self.end);
        if let Some(bookmark) = bookmark {
            let position = Some(commit.position);
            self.bookmark = Arc::new(LoggedBookmark { bookmark, position });
        }
    }

    /// Takes note of a finished checkpoint.
    pub fn rebase(&mut self, base: Base) {
        self.base = base;
        self.is_reserve_refused = false;
        self.pending.log.set(Live::Keys, self.keys());
    }
}
