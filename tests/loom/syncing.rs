//! Inserts, a sync and a reader share the tail's file, with no lock between them.

use std::rc::Rc;

use crate::atomic::AtomicU64;
use crate::atomic::Ordering::Relaxed;
use crate::library::dirty_pages::DirtyPages;
use crate::library::live_words;
use crate::spawn;

/// A tail with one page, whose checksum entry is simply a copy of it.
struct Tail {
    page: AtomicU64,
    entry: AtomicU64,
    dirty: DirtyPages,
}

impl Tail {
    fn new() -> Rc<Self> {
        Rc::new(Self {
            page: AtomicU64::new(0),
            entry: AtomicU64::new(0),
            dirty: DirtyPages::none_of(1).unwrap(),
        })
    }

    /// The steps of `Lines::set`.
    fn insert(&self, bit: u64) {
        self.page.store(self.page.load(Relaxed) | bit, Relaxed);
        self.dirty.marker()(0);
    }

    /// The steps of `Flusher::sync_lines`.
    fn sync(&self) {
        for _ in self.dirty.take() {
            live_words::store_entry(&self.entry, self.page.load(Relaxed));
        }
    }
}

/// Otherwise a close would leave a page that does not match its entry.
pub fn no_change_is_lost_by_a_racing_sync() {
    let tail = Tail::new();
    let inserter = spawn(&tail, |tail| [1, 2].map(|bit| tail.insert(bit)));
    let syncer = spawn(&tail, Tail::sync);
    inserter.join().unwrap();
    syncer.join().unwrap();
    tail.sync();
    assert_eq!(tail.entry.load(Relaxed), 3);
}

/// Otherwise a reader would call a sound page damaged.
pub fn a_copy_of_a_page_never_lags_its_entry() {
    let tail = Tail::new();
    let inserter = spawn(&tail, |tail| tail.insert(1));
    let syncer = spawn(&tail, Tail::sync);
    let reader = spawn(&tail, |tail| {
        let mut copy = 0;
        let entry = live_words::entry_before_page(&tail.entry, || copy = tail.page.load(Relaxed));
        assert_eq!(entry & !copy, 0);
    });
    for thread in [inserter, syncer, reader] {
        thread.join().unwrap();
    }
}

/// A closed state word has a checksum of the count. Here it is the count itself.
pub fn a_closed_state_comes_with_its_own_count() {
    const OPEN: u64 = 0;
    let header = Rc::new([AtomicU64::new(1), AtomicU64::new(1)]);
    let writer = spawn(&header, |[state, count]| {
        live_words::store_state(state, OPEN);
        count.store(2, Relaxed);
        live_words::store_state(state, 2);
    });
    let reader = spawn(&header, |[state, count]| {
        live_words::with_steady_state(state, |word| (word, count.load(Relaxed)))
    });
    writer.join().unwrap();
    let (word, count) = reader.join().unwrap();
    assert!(word == OPEN || word == count, "state {word}, count {count}");
}
