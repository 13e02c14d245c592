//! Opening shared writers, and seeing from outside what one is doing.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::Path;

use everbloom::{Options, Reader, Writer};

use crate::support::log::SMALL_LOG;
use crate::support::process::{self, Child};
use crate::support::*;

pub const ROSTER: &str = ".everbloom-tmp-writers";

/// With the smallest log, so that checkpoints come often.
pub fn shared(options: Options) -> Options {
    let options = options.shared(true).max_log_size(SMALL_LOG);
    options.turn_wait(PATIENCE)
}

/// For a store that grows soon, and in which no test meets a false positive.
pub fn exact() -> Options {
    options(1e-12, 1000)
}

pub fn join(store: &Path) -> Writer {
    Writer::open_or_create(store, &shared(exact())).unwrap()
}

/// For a child: lets the parent's [`start_until_ready`] return, and waits to be dismissed.
pub fn be_ready(store: &Path) {
    std::fs::write(store.with_file_name("ready"), "").unwrap();
    process::wait_for_dismissal();
}

pub fn start_until_ready(role: &str, store: &Path) -> Child {
    let mut child = Child::start(&[], role, store);
    child.wait_until(|| std::fs::remove_file(store.with_file_name("ready")).is_ok());
    child
}

/// The last writer out must leave what an exclusive one would.
#[track_caller]
pub fn assert_closed(store: &Path) {
    let stats = Reader::open(store).unwrap().stats().unwrap();
    let filters = (0..stats.sub_filters.len()).map(|index| format!("{index:04}.filter"));
    let names: Vec<_> = filters
        .chain(["BOOKMARK", "MANIFEST"].map(String::from))
        .collect();
    assert_eq!((files::names(store), stats.closed), (names, true));
}

/// The turns, by their words in the roster.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Turn {
    Append = 16,
    Flush = 64,
    Chain = 80,
}

fn roster_word(store: &Path, index: u64) -> u64 {
    let mut word = [0; 8];
    // There is no page before the first writer has joined, or after the last has left.
    let _ =
        File::open(store.join(ROSTER)).and_then(|file| file.read_exact_at(&mut word, 8 * index));
    u64::from_le_bytes(word)
}

impl Turn {
    pub fn is_held_by(self, writer: &Child, store: &Path) -> bool {
        self.holder(store) == writer.0.id()
    }

    /// Stops and resumes a busy writer until it is caught with this turn.
    pub fn stop_while_held_by(self, writer: &Child, store: &Path) {
        wait_until(|| {
            writer.stop();
            let is_caught = self.is_held_by(writer, store);
            if !is_caught {
                writer.resume();
            }
            is_caught
        });
    }

    /// A process id, or 0.
    pub fn holder(self, store: &Path) -> u32 {
        (roster_word(store, self as u64) >> 32) as u32
    }
}

/// Whether a checkpoint has begun to set bits, and has not flushed them.
pub fn has_unflushed_bits(store: &Path) -> bool {
    roster_word(store, 49) != 0
}
