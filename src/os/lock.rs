//! The single writer's lock: `flock` on the store's directory.
//!
//! A forked child shares its parent's locks, and would keep them after the parent's death. So the
//! locked descriptors live in one table, which a fork handler empties in the child.

use std::cell::Cell;
use std::fs::File;
use std::mem::ManuallyDrop;
use std::os::fd::{AsRawFd, RawFd};
use std::path::Path;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use super::directory::Directory;
use super::sys::{self, Open};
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

pub struct Lock {
    descriptor: RawFd,
    pub owner: Owner,
}

impl Lock {
    /// Takes the lock, waiting until `wait` after `start` for another holder to let go.
    pub fn acquire(directory: &Directory, start: Instant, wait: Duration) -> Result<Self> {
        const POLL: Duration = Duration::from_millis(5);
        loop {
            if let Some(lock) = Self::try_acquire(directory)? {
                return Ok(lock);
            }
            let left = wait.saturating_sub(start.elapsed());
            if left.is_zero() {
                let path = directory.path();
                let message = format!("{path:?} has another writer; stop it, or wait for it");
                return Err(Error::new(ErrorKind::Locked, message));
            }
            std::thread::sleep(left.min(POLL));
        }
    }

    pub fn try_acquire(directory: &Directory) -> Result<Option<Self>> {
        let failed = |cause| Error::io("lock", directory.path(), cause);
        if !HANDLERS_INSTALLED.load(Ordering::Acquire) {
            sys::at_fork(before_fork, after_fork_in_parent, after_fork_in_child).map_err(failed)?;
            HANDLERS_INSTALLED.store(true, Ordering::Release);
        }
        // Held from before the open, so that no fork copies a descriptor that is not in the table.
        let mut held = table();
        let file = sys::open(directory.fd(), Path::new("."), Open::Directory).map_err(failed)?;
        if !sys::try_lock(&file).map_err(failed)? {
            return Ok(None);
        }
        let descriptor = file.as_raw_fd();
        held.push(file);
        Ok(Some(Self {
            descriptor,
            owner: Owner {
                generation: GENERATION.load(Ordering::Relaxed),
            },
        }))
    }
}

#[cold]
fn inherited(path: &Path) -> Error {
    let message = format!("the writer of {path:?} belongs to the parent process; open a reader");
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
