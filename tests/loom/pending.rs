//! The index of the log's keys, while threads add to it, sweep it and search it.

use std::rc::Rc;

use crate::atomic::AtomicU64;
use crate::atomic::Ordering::Relaxed;
use crate::library::pending_index::{BUCKET_WORDS, Index, Spot};
use crate::spawn;

const SLOT_MASK: u32 = 0xff;
const BUCKET_ENTRIES: u32 = 2 * BUCKET_WORDS as u32 - 1;
/// A slot that no model starts with.
const NEW: u32 = 100;

#[derive(Default)]
struct Shared {
    buckets: [[AtomicU64; BUCKET_WORDS]; 2],
    /// Stands for a key's record in the log, or for its bits in the chain.
    data: AtomicU64,
}

/// Every key starts at the first bucket, and has a tag of its own.
fn spot(slot: u32) -> Spot {
    Spot {
        bucket: 0,
        tag: (slot + 1) * (SLOT_MASK + 1),
    }
}

impl Shared {
    fn with_slots(count: u32) -> Rc<Self> {
        let shared = Self::default();
        (0..count).for_each(|slot| shared.add(slot));
        Rc::new(shared)
    }

    fn index(&self) -> Index<'_> {
        Index {
            buckets: &self.buckets,
            slot_mask: SLOT_MASK,
        }
    }

    fn add(&self, slot: u32) {
        self.index().add(spot(slot), slot);
    }

    fn entries_of(&self, slot: u32) -> usize {
        let candidates = self.index().candidates(spot(slot));
        candidates.inspect(|&found| assert_eq!(found, slot)).count()
    }
}

pub fn an_entry_comes_with_its_record() {
    let shared = Shared::with_slots(0);
    let writer = spawn(&shared, |shared| {
        shared.data.store(1, Relaxed);
        shared.add(NEW);
    });
    if shared.entries_of(NEW) == 1 {
        assert_eq!(shared.data.load(Relaxed), 1);
    }
    writer.join().unwrap();
    assert_eq!(shared.entries_of(NEW), 1);
}

/// This is why a lookup asks the index first and the chain second.
pub fn a_key_that_has_left_the_index_is_in_the_chain() {
    let shared = Shared::with_slots(1);
    let checkpoint = spawn(&shared, |shared| {
        shared.data.store(1, Relaxed);
        shared.index().sweep(|_| true);
    });
    assert!(shared.entries_of(0) == 1 || shared.data.load(Relaxed) == 1);
    checkpoint.join().unwrap();
}

fn add_during_a_sweep(old_slots: u32) {
    let shared = Shared::with_slots(old_slots);
    let checkpoint = spawn(&shared, |shared| shared.index().sweep(|slot| slot == 0));
    shared.add(NEW);
    checkpoint.join().unwrap();
    assert_eq!((shared.entries_of(0), shared.entries_of(NEW)), (0, 1));
}

/// The old entry and the new one share a word.
pub fn a_sweep_spares_an_entry_that_is_added_meanwhile() {
    add_during_a_sweep(1);
}

pub fn an_entry_that_overflows_during_a_sweep_is_found() {
    add_during_a_sweep(BUCKET_ENTRIES);
}

/// Two entries have passed the full bucket, and the mark must outlast the older one.
pub fn an_entry_that_has_overflowed_is_found_during_a_sweep() {
    let shared = Shared::with_slots(BUCKET_ENTRIES + 1);
    shared.add(NEW);
    let checkpoint = spawn(&shared, |shared| {
        shared
            .index()
            .sweep(|slot| slot == 0 || slot == BUCKET_ENTRIES);
    });
    assert_eq!(shared.entries_of(NEW), 1);
    checkpoint.join().unwrap();
    assert_eq!(shared.entries_of(NEW), 1);
}

/// Two threads of a reader index the same records.
pub fn racing_threads_add_each_entry_once() {
    let add_both = |shared: &Shared| [NEW, NEW + 1].map(|slot| shared.add(slot));
    let shared = Shared::with_slots(0);
    let other = spawn(&shared, add_both);
    add_both(&shared);
    other.join().unwrap();
    assert_eq!([NEW, NEW + 1].map(|slot| shared.entries_of(slot)), [1, 1]);
}
