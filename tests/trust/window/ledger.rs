//! Writers that race through the same blocks of keys, and a record of their answers that outlives them.
//!
//! A writer may stall until its block has expired. So an answer is judged only if a clock of the test's
//! own, read after the call, shows that the block was still within its window.

use std::ops::Range;
use std::path::Path;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::SeqCst;
use std::time::{Duration, UNIX_EPOCH};

use everbloom::{Options, Reader, Writer};
use fastrand::Rng;

use super::support::at;
use crate::support::process::SharedNumbers;
use crate::support::*;

const BLOCK: u64 = 16;
const BLOCKS: u64 = 200_000;
/// The length of a window that does not follow the clock.
const WINDOW_BLOCKS: u64 = 24;
const WINDOW_MILLISECONDS: u64 = 200;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Time {
    /// A second of event time passes with each block.
    Events,
    Keys,
    Clock,
}

impl Time {
    pub fn options(self) -> Options {
        let options = Options::new().seed(11).error_rate(1e-12);
        match self {
            Self::Events => {
                (options.capacity(1000).event_time(true)).window(Duration::from_secs(WINDOW_BLOCKS))
            }
            Self::Keys => options.window_keys(WINDOW_BLOCKS * BLOCK),
            Self::Clock => {
                (options.capacity(1000)).window(Duration::from_millis(WINDOW_MILLISECONDS))
            }
        }
    }
}

fn keys_in(blocks: Range<u64>) -> Range<u64> {
    blocks.start * BLOCK..blocks.end * BLOCK
}

pub struct Ledger {
    time: Time,
    writers: u64,
    /// How many blocks are done, and then a reading of the test's clock from before each was begun.
    blocks: SharedNumbers,
    /// For each block, a bit for each key that has been called new.
    called_new: SharedNumbers,
}

impl Ledger {
    pub fn beside(store: &Path, time: Time, writers: u64) -> Self {
        Self {
            time,
            writers,
            blocks: SharedNumbers::at(&store.with_file_name("blocks"), BLOCKS + 1),
            called_new: SharedNumbers::at(&store.with_file_name("called new"), BLOCKS),
        }
    }

    pub fn done(&self) -> u64 {
        self.blocks[0].load(SeqCst)
    }

    fn began(&self, block: u64) -> &AtomicU64 {
        &self.blocks[1 + block as usize]
    }

    fn milliseconds() -> u64 {
        UNIX_EPOCH.elapsed().unwrap().as_millis() as u64
    }

    fn is_within_window(&self, block: u64) -> bool {
        match self.time {
            Time::Events => self.done() - block <= WINDOW_BLOCKS,
            // Each other writer may be late with two blocks, whose keys have become new again.
            Time::Keys => self.done() - block + 2 * (self.writers - 1) < WINDOW_BLOCKS,
            Time::Clock => {
                Self::milliseconds() - self.began(block).load(SeqCst) < WINDOW_MILLISECONDS
            }
        }
    }

    /// Inserts the first block that is not done, and repeats the one before it.
    pub fn insert_next(&self, writer: &Writer, random: &mut Rng) {
        let block = self.done();
        let _ = (self.began(block)).compare_exchange(0, Self::milliseconds(), SeqCst, SeqCst);
        match self.time {
            Time::Events => writer.advance_time(at(block)).unwrap(),
            Time::Keys => {}
            // Otherwise a fast machine would run out of blocks.
            Time::Clock => std::thread::sleep(Duration::from_millis(1)),
        }
        let numbers = keys_in(block.saturating_sub(1)..block + 1);
        let keys = keys(numbers.clone());
        let mut new = vec![false; keys.len()];
        match random.bool() {
            true => writer.insert_batch(&keys, &mut new).unwrap(),
            false => new = keys.iter().map(|key| writer.insert(key).unwrap()).collect(),
        }
        for (number, _) in numbers.zip(new).filter(|&(_, is_new)| is_new) {
            let (own, bit) = (number / BLOCK, 1 << (number % BLOCK));
            let was_new = self.called_new[own as usize].fetch_or(bit, SeqCst) & bit != 0;
            if self.is_within_window(own) {
                assert!(own == block, "key {number} was lost");
                assert!(!was_new, "key {number} was new twice");
            }
        }
        // A few syncs in a row start a log.
        if block % 64 < 12 {
            writer.sync_with_bookmark(&key(block)).unwrap();
        }
        self.blocks[0].fetch_max(block + 1, SeqCst);
    }

    /// Looks for the blocks before `done`, and returns how many of them had to be there.
    #[track_caller]
    pub fn check(&self, reader: &Reader, done: u64) -> u64 {
        let judged = (0..done).rev().take_while(|&block| {
            let found = count_present(reader, keys_in(block..block + 1));
            let is_judged = self.is_within_window(block);
            assert!(found == BLOCK || !is_judged, "block {block} was lost");
            is_judged
        });
        judged.count() as u64
    }

    /// How many keys were called new to a writer that lived to say so, and how many there are.
    pub fn new_keys(&self) -> (u64, u64) {
        let blocks = self.called_new[..self.done() as usize].iter();
        let new = blocks.map(|bits| u64::from(bits.load(SeqCst).count_ones()));
        (new.sum(), self.done() * BLOCK)
    }
}
