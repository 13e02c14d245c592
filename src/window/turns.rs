//! The locks of a window's writer: its own, or ones that it shares with other processes.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Mutex, MutexGuard};
use std::time::Duration;

use crate::Result;
use crate::format::names::WRITERS;
use crate::os::directory::Directory;
use crate::os::roster::{self, Entrance, Member};
use crate::store::write::health::Health;

/// Change it with the numbers of the duties or the flags.
const LAYOUT: &[u8; 8] = b"EVBLWIN1";
/// Each duty's word has a pair of cache lines, and the flags come after them.
const WORDS_APART: usize = 16;

/// Turns are taken in this order. No work under either needs undoing if its holder dies: the clock
/// file and the flags say what may be unfinished.
#[derive(Clone, Copy)]
pub enum Duty {
    /// Adding keys to the newest generation, and changing the time or the list of generations.
    Insert,
    /// Writing the bookmark or the manifest.
    Files,
}

/// Each is clear when the first writer comes.
#[derive(Clone, Copy)]
pub enum Flag {
    /// What the last writers left has been recovered.
    Started,
    /// The bookmark's latest slot is known to be on the disk.
    BookmarkDurable,
    /// The next generation's directory was made by a writer whose every sync of it succeeded.
    NextDurable,
}

pub enum Turns {
    Own([Mutex<()>; 2], [AtomicU64; 3]),
    Shared(Member),
}

#[expect(dead_code, reason = "the guards only have to live")]
pub enum Turn<'a> {
    Own(MutexGuard<'a, ()>),
    Shared(roster::Turn<'a>),
}

impl Turns {
    pub fn new(entrance: Option<Entrance>, wait: Duration) -> Result<Self> {
        Ok(match entrance {
            Some(entrance) => Self::Shared(entrance.join(LAYOUT, wait)?),
            None => Self::Own(Default::default(), Default::default()),
        })
    }

    #[inline(always)]
    pub fn take(&self, duty: Duty, health: &Health) -> Result<Turn<'_>> {
        match self {
            Self::Own(locks, _) => health
                .guard(|| locks[duty as usize].lock().ok())
                .map(Turn::Own),
            Self::Shared(member) => {
                health.require_good()?;
                let turn = member.turn(duty as usize * WORDS_APART, member.wait)?;
                health.require_good().map(|()| Turn::Shared(turn))
            }
        }
    }

    fn word(&self, flag: Flag) -> &AtomicU64 {
        match self {
            Self::Own(_, flags) => &flags[flag as usize],
            Self::Shared(member) => &member.words()[2 * WORDS_APART + flag as usize],
        }
    }

    pub fn has(&self, flag: Flag) -> bool {
        self.has_for(flag, 0)
    }

    pub fn set(&self, flag: Flag, value: bool) {
        self.word(flag).store(value.into(), SeqCst);
    }

    /// For a flag that is about one generation at a time.
    pub fn has_for(&self, flag: Flag, number: u64) -> bool {
        self.word(flag).load(SeqCst) == number + 1
    }

    pub fn set_for(&self, flag: Flag, number: u64) {
        self.word(flag).store(number + 1, SeqCst);
    }

    /// Whether the roster, if there is one, still has its name.
    pub fn has_own_roster(&self, directory: &Directory) -> Result<bool> {
        match self {
            Self::Own(..) => Ok(true),
            Self::Shared(member) => Ok(directory.inode_of(WRITERS)? == Some(member.inode)),
        }
    }

    /// Runs `as_last` unless another writer stays.
    pub fn leave(&self, directory: &Directory, as_last: impl FnOnce() -> Result<()>) -> Result<()> {
        match self {
            Self::Own(..) => as_last(),
            Self::Shared(member) => {
                member.leave(|| as_last().map(|()| drop(directory.remove(WRITERS))))
            }
        }
    }
}
