//! File locks that end with the process that took them, such as a writer's `flock` on its store.
//!
//! A forked child shares its parent's locks, and would keep them after the parent's death. So the
//! locked descriptors live in one table, which a fork handler empties in the child.

use std::cell::Cell;
use std::fs::File;
use std::io;
use std::mem::ManuallyDrop;
use std::os::fd::{AsRawFd, RawFd};
use std::path::Path;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use super::directory::Directory;
use super::sys::{self, Hold, Open};
use crate::{Error, ErrorKind, Result};

type Table = MutexGuard<'static, Vec<File>>;

static HELD: Mutex<Vec<File>> = Mutex::new(Vec::new());
/// How many forks lie between the first process and this one.
static GENERATION: AtomicU64 = AtomicU64::new(0);
static HANDLERS_INSTALLED: AtomicBool = AtomicBool::new(false);

thread_local! {
    static TABLE_DURING_FORK: Cell<Option<ManuallyDrop<Table>>> = const { Cell::new(None) };
}

fn table() -> Table {
    HELD.lock().unwrap_or_else(PoisonError::into_inner)
}

// Racing threads may each install these, so they must bear running twice for one fork. A `Once`
// would hang a child that was forked while it ran.
extern "C" fn before_fork() {
    let held = TABLE_DURING_FORK
        .take()
        .unwrap_or_else(|| ManuallyDrop::new(table()));
    TABLE_DURING_FORK.set(Some(held));
}

extern "C" fn after_fork_in_parent() {
    drop(TABLE_DURING_FORK.take().map(ManuallyDrop::into_inner));
}

extern "C" fn after_fork_in_child() {
    if let Some(held) = TABLE_DURING_FORK.take() {
        ManuallyDrop::into_inner(held).clear();
        GENERATION.fetch_add(1, Ordering::Relaxed);
    }
}

/// Tells the process that took a lock from its forked children.
#[derive(Clone, Copy)]
pub struct Owner {
    generation: u64,
}

impl Owner {
    /// Whether this is a forked child, where the lock is not held.
    #[inline]
    pub fn is_inherited(self) -> bool {
        self.generation != GENERATION.load(Ordering::Relaxed)
    }

    /// Fails in a forked child. `path` names the store.
    #[inline]
    pub fn require_own(self, path: &Path) -> Result<()> {
        match self.is_inherited() {
            true => Err(inherited(path)),
            false => Ok(()),
        }
    }
}

/// A descriptor that only this process has, and the locks on it. It must never be mapped, since a
/// child's copy of the map would keep them.
pub struct Lock {
    descriptor: RawFd,
    pub owner: Owner,
}

impl Lock {
    /// Takes the directory's `flock`, unless another holder is in the way.
    pub fn try_acquire(directory: &Directory, hold: Hold) -> Result<Option<Self>> {
        let locked = Self::open(directory, ".", Open::Directory).and_then(|lock| {
            let is_locked = lock.with_file(|file| sys::try_lock(file, hold))?;
            Ok(is_locked.then_some(lock))
        });
        locked.map_err(|cause| Error::io("lock", directory.path(), cause))
    }

    /// Opens a file to lock, and takes no lock yet.
    pub(super) fn open(directory: &Directory, name: &str, how: Open) -> io::Result<Self> {
        if !HANDLERS_INSTALLED.load(Ordering::Acquire) {
            sys::at_fork(before_fork, after_fork_in_parent, after_fork_in_child)?;
            HANDLERS_INSTALLED.store(true, Ordering::Release);
        }
        // Held from before the open, so that no fork copies a descriptor that is not in the table.
        let mut held = table();
        let file = sys::open(directory.fd(), Path::new(name), how)?;
        let descriptor = file.as_raw_fd();
        held.push(file);
        Ok(Self {
            descriptor,
            owner: Owner {
                generation: GENERATION.load(Ordering::Relaxed),
            },
        })
    }

    /// A forked child must not call this.
    pub(super) fn with_file<T>(&self, work: impl FnOnce(&File) -> T) -> T {
        let held = table();
        let own = held.iter().find(|file| file.as_raw_fd() == self.descriptor);
        work(own.expect("only a fork or a drop takes a descriptor from the table"))
    }
}

/// Repeats `attempt` until it gives something, or until `wait` after `start`.
pub fn poll<T>(
    start: Instant,
    wait: Duration,
    mut attempt: impl FnMut() -> Result<Option<T>>,
) -> Result<Option<T>> {
    const LONGEST_PAUSE: Duration = Duration::from_millis(5);
    let mut pause = Duration::from_micros(100);
    loop {
        let (outcome, left) = (attempt()?, wait.saturating_sub(start.elapsed()));
        if outcome.is_some() || left.is_zero() {
            return Ok(outcome);
        }
        std::thread::sleep(left.min(pause));
        pause = LONGEST_PAUSE.min(2 * pause);
    }
}

#[cold]
fn inherited(path: &Path) -> Error {
    let message = format!(
        "the writer of {path:?} belongs to the parent process; open a reader, or give each process \
         a shared writer of its own"
    );
    Error::new(ErrorKind::Forked, message)
}

impl Drop for Lock {
    fn drop(&mut self) {
        if self.owner.is_inherited() {
            return;
        }
        let mut held = table();
        if let Some(at) = held
            .iter()
            .position(|file| file.as_raw_fd() == self.descriptor)
        {
            // Closing is not enough: a child being spawned has a copy until it calls exec.
            sys::unlock(&held.swap_remove(at));
        }
    }
}
