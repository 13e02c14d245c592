//! A file through which processes know of each other, and share locks that outlive any of them.
//!
//! Each *member* has a number, and keeps that byte of the file locked. The kernel ends such a lock
//! with its process, in any container, so testing it tells who is alive. The lock on byte 0 is the
//! *door*, which lets one process at a time join or leave.
//!
//! The file's one page is mapped. A *turn* is a word in it that names the member who holds it. That
//! costs no system call unless someone has to wait, and a waiter takes it from a dead holder. A robust
//! mutex would do the same, but mistakes one PID namespace's threads for another's.

use std::io::ErrorKind::NotFound;
use std::ops::Range;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::sync::atomic::Ordering::{Acquire, Relaxed, SeqCst};
use std::sync::atomic::{AtomicU64, fence};
use std::time::{Duration, Instant};

use super::directory::Directory;
use super::file::Inode;
use super::lock::{Lock, poll};
use super::mapping::Mapping;
use super::sys::{self, Hold, Open};
use crate::filter::page::PAGE_BYTES;
use crate::{Error, ErrorKind, Result};

/// In a turn's word, the bits below this one have the holder's number, and the high half has its
/// process id, for messages. This one says that someone may be asleep on the word.
const HAS_SLEEPERS: u64 = 1 << 31;
const DOOR: Range<u64> = 0..1;
const MEMBERS: Range<u64> = 1..HAS_SLEEPERS;

/// The page starts with the caller's name for its layout, and the last number that was given out.
const LAYOUT_WORD: usize = 0;
const LAST_NUMBER_WORD: usize = 1;
/// The caller's words start on the next pair of cache lines.
const OWN_WORDS: usize = 16;

/// How often a waiter looks whether the holder is still alive.
const LIVENESS_PERIOD: Duration = Duration::from_millis(10);

/// The file, opened for its locks.
struct Locks {
    lock: Lock,
    store: PathBuf,
}

impl Locks {
    fn try_lock(&self, bytes: Range<u64>) -> Result<bool> {
        let locked =
            (self.lock).with_file(|file| sys::try_lock_bytes(file, bytes, Hold::Exclusive));
        locked.map_err(|cause| Error::io("lock", &self.store, cause))
    }

    fn unlock(&self, bytes: Range<u64>) {
        self.lock.with_file(|file| sys::unlock_bytes(file, bytes));
    }

    fn others_hold(&self, bytes: Range<u64>) -> Result<bool> {
        let held = self
            .lock
            .with_file(|file| sys::has_locked_bytes(file, bytes));
        held.map_err(|cause| Error::io("examine the locks of", &self.store, cause))
    }

    /// Whether the last to leave has not deleted the file.
    fn has_name(&self) -> Result<bool> {
        let metadata = self.lock.with_file(|file| file.metadata());
        Ok(metadata
            .map_err(|cause| Error::io("examine", &self.store, cause))?
            .nlink()
            > 0)
    }

    fn lock_door(&self, start: Instant, wait: Duration) -> Result<()> {
        let locked = poll(start, wait, || Ok(self.try_lock(DOOR)?.then_some(())))?;
        locked.ok_or_else(|| self.held_up(wait, "one that is opening or closing the store"))
    }

    #[cold]
    fn held_up(&self, wait: Duration, holder: &str) -> Error {
        let message = format!(
            "another shared writer of {:?} ({holder}) has held this one up for {wait:?}; continue or \
             kill it if it is stopped, or wait longer",
            self.store
        );
        Error::new(ErrorKind::Locked, message)
    }
}

/// A process that has the door, and is about to join.
pub struct Entrance {
    /// It comes first, so that it is dropped while the door is still locked.
    file: Unjoined,
    locks: Locks,
}

/// Deletes the file, if the first to come does not join after all.
struct Unjoined {
    directory: Directory,
    name: &'static str,
    has_no_members: bool,
}

impl Drop for Unjoined {
    fn drop(&mut self) {
        if self.has_no_members {
            let _ = self.directory.remove(self.name);
        }
    }
}

impl Entrance {
    /// Makes the file if there is none, and waits for its door.
    pub fn reach(directory: &Directory, name: &'static str, wait: Duration) -> Result<Self> {
        let start = Instant::now();
        let failed = |cause| Error::io("open for writing", &directory.path_of(name), cause);
        loop {
            let lock = match Lock::open(directory, name, Open::WriteUnlessLink) {
                Err(cause) if cause.kind() == NotFound => {
                    directory.make_unless_taken(name)?;
                    continue;
                }
                lock => lock.map_err(failed)?,
            };
            let store = directory.path().to_owned();
            let locks = Locks { lock, store };
            locks.lock_door(start, wait)?;
            // The last to leave deletes the file while it has the door.
            let is_named = |file: &_| sys::names(directory.fd(), name.as_ref(), file);
            if locks.lock.with_file(is_named).map_err(failed)? {
                let file = Unjoined {
                    directory: directory.clone(),
                    name,
                    has_no_members: !locks.others_hold(MEMBERS)?,
                };
                return Ok(Self { file, locks });
            }
        }
    }

    /// Becomes a member, and lets go of the door. The first one finds zeros in the page.
    pub fn join(mut self, layout: &[u8; 8], wait: Duration) -> Result<Member> {
        let file = self.file.directory.require_unshared(self.file.name)?;
        if self.file.has_no_members {
            file.allocate(PAGE_BYTES)?;
            file.write(0, &[layout, &[0; PAGE_BYTES as usize - 8][..]].concat())?;
        }
        let (inode, is_whole) = (file.inode()?, file.length()? >= PAGE_BYTES);
        let (page, path) = file.map(PAGE_BYTES, PAGE_BYTES, true)?;
        if !is_whole || page.words()[LAYOUT_WORD].load(Acquire).to_le_bytes() != *layout {
            let message = format!(
                "{path:?} belongs to shared writers of another release of everbloom; run the same \
                 release in all of them"
            );
            return Err(Error::new(ErrorKind::Locked, message));
        }
        // A number is not used again for two billion joins, so a dead holder never seems alive.
        let number = loop {
            let last = page.words()[LAST_NUMBER_WORD].fetch_add(1, Relaxed);
            let number = MEMBERS.start + last % (MEMBERS.end - MEMBERS.start);
            if self.locks.try_lock(number..number + 1)? {
                break number;
            }
        };
        self.file.has_no_members = false;
        self.locks.unlock(DOOR);
        Ok(Member {
            token: u64::from(std::process::id()) << 32 | number,
            locks: self.locks,
            page,
            inode,
            wait,
            timeouts: 0.into(),
        })
    }
}

/// One handle's place in the roster. Its threads share it, and a forked child must not use it.
pub struct Member {
    locks: Locks,
    page: Mapping,
    /// What a turn's word holds while this member has the turn.
    token: u64,
    pub inode: Inode,
    /// How long to wait for another member.
    pub wait: Duration,
    /// How often one of its threads has waited that long in vain.
    timeouts: AtomicU64,
}

impl Member {
    /// The words that the members share.
    #[inline(always)]
    pub fn words(&self) -> &[AtomicU64] {
        &self.page.words()[OWN_WORDS..]
    }

    /// Takes the turn that is kept in the word with this index. Fails with `Locked` if other members
    /// keep it for longer than `wait`.
    #[inline(always)]
    pub fn turn(&self, index: usize, wait: Duration) -> Result<Turn<'_>> {
        let word = &self.words()[index];
        let was_abandoned = match word.compare_exchange(0, self.token, Acquire, Relaxed) {
            Ok(_) => false,
            Err(_) => self.wait_for(word, wait)?,
        };
        Ok(Turn {
            word,
            was_abandoned,
        })
    }

    /// Says whether the turn was taken from a dead holder.
    #[inline(never)]
    fn wait_for(&self, word: &AtomicU64, wait: Duration) -> Result<bool> {
        /// Between tries, a waiter leaves the word alone for about a microsecond. The holder takes
        /// several turns meanwhile, instead of one for each trip of its cache lines between two cores.
        const PAUSES: u32 = 64;
        const TRIES: u32 = 32;
        let replace = |seen, new| word.compare_exchange(seen, new, Acquire, Relaxed).is_ok();
        for _ in 0..TRIES {
            (0..PAUSES).for_each(|_| std::hint::spin_loop());
            if word.load(Relaxed) == 0 && replace(0, self.token) {
                return Ok(false);
            }
        }
        let (start, timeouts) = (Instant::now(), self.timeouts.load(SeqCst));
        let mut waits_for_own = false;
        loop {
            let seen = word.load(Acquire);
            // Otherwise each thread in line would wait for the same member all over again.
            if waits_for_own && self.timeouts.load(SeqCst) != timeouts {
                return Err(self.locks.held_up(self.wait, "as another thread has found"));
            }
            let (number, is_own) = (seen % HAS_SLEEPERS, seen & !HAS_SLEEPERS == self.token);
            if seen == 0 || !is_own && !self.locks.others_hold(number..number + 1)? {
                // Others may still be asleep, so our release must wake one.
                match replace(seen, self.token | HAS_SLEEPERS) {
                    true => return Ok(seen != 0),
                    false => continue,
                }
            }
            waits_for_own = is_own;
            // Another thread of this member cannot have been stopped without this one.
            let left = match is_own {
                true => LIVENESS_PERIOD,
                false => wait.saturating_sub(start.elapsed()),
            };
            if left.is_zero() {
                self.timeouts.fetch_add((wait >= self.wait).into(), SeqCst);
                let holder = format!("process {} in its own PID namespace", seen >> 32);
                return Err(self.locks.held_up(wait, &holder));
            }
            if replace(seen, seen | HAS_SLEEPERS) {
                sys::sleep_on(word, seen | HAS_SLEEPERS, left.min(LIVENESS_PERIOD));
            }
        }
    }

    /// Stops being a member. If no other is left, `as_last` runs first, while no one can join.
    pub fn leave(&self, as_last: impl FnOnce() -> Result<()>) -> Result<()> {
        let mut wait = self.wait;
        loop {
            let is_last = self.stay_as_last(wait);
            if is_last.as_ref().is_ok_and(|&is_last| is_last) {
                let outcome = as_last();
                self.vanish();
                return outcome;
            }
            self.vanish();
            is_last?;
            // Those who seemed to stay may have given up waiting for the door, and gone.
            if self.locks.others_hold(DOOR.start..MEMBERS.end)? || !self.locks.has_name()? {
                return Ok(());
            }
            wait = Duration::ZERO;
        }
    }

    /// Says whether this is the only member, and has the door.
    fn stay_as_last(&self, wait: Duration) -> Result<bool> {
        let number = self.token % HAS_SLEEPERS;
        match self.locks.lock_door(Instant::now(), wait) {
            // Whoever has the door is in a position to be the last.
            Err(error) if error.kind() == ErrorKind::Locked => Ok(false),
            Err(error) => Err(error),
            Ok(()) => Ok(!self.locks.others_hold(MEMBERS)?
                && self.locks.has_name()?
                && self.locks.try_lock(number..number + 1)?),
        }
    }

    /// Unlocks this member's byte and the door at once, so that the next to leave does not count it.
    pub fn vanish(&self) {
        self.locks.unlock(DOOR.start..MEMBERS.end);
    }
}

/// The right to do what no other thread of any member may do at the same time.
pub struct Turn<'a> {
    word: &'a AtomicU64,
    /// The last holder died, perhaps in the middle of its work.
    pub was_abandoned: bool,
}

impl Drop for Turn<'_> {
    #[inline(always)]
    fn drop(&mut self) {
        if self.word.swap(0, SeqCst) & HAS_SLEEPERS != 0 {
            sys::wake_one(self.word);
        }
        // Others must see the turn's work by the time that its call returns. On x86-64, the swap is a
        // full fence already.
        if cfg!(not(target_arch = "x86_64")) {
            fence(SeqCst);
        }
    }
}
