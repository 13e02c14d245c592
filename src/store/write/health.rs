//! Whether a writer may still be used.
//!
//! When a flush fails, Linux reports the error once and marks the pages as clean, although the disk
//! never got them. A later flush would skip those pages and succeed. So after one failed flush the
//! writer is *poisoned*, and refuses every call. The next writer's recovery writes the pages again.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use once_cell::race::OnceBox;

use crate::os::lock::{Lock, Owner};
use crate::{Error, ErrorKind, Result};

pub struct Health {
    /// What every call fails with from now on.
    failure: OnceBox<(ErrorKind, String)>,
    /// A copy of the lock's, which saves each insert a load.
    owner: Owner,
    path: PathBuf,
    _lock: Arc<Lock>,
}

impl Health {
    /// Keeps the store's lock for as long as the writer lives.
    pub fn new(path: &Path, lock: Arc<Lock>) -> Self {
        Self {
            failure: OnceBox::new(),
            owner: lock.owner,
            path: path.to_owned(),
            _lock: lock,
        }
    }

    #[inline(always)]
    pub fn is_good(&self) -> bool {
        !self.owner.is_inherited() && self.failure.get().is_none()
    }

    /// Fails in a forked child, and once the writer is poisoned.
    #[inline]
    pub fn require_good(&self) -> Result<()> {
        match self.is_good() {
            true => Ok(()),
            false => Err(self.refusal()),
        }
    }

    #[cold]
    fn refusal(&self) -> Error {
        match (self.owner.require_own(&self.path), self.failure.get()) {
            (Err(forked), _) => forked,
            (Ok(()), Some((kind, message))) => Error::new(*kind, message),
            (Ok(()), None) => unreachable!("a writer never becomes good again"),
        }
    }

    /// Poisons the writer if `result` is an error.
    pub fn poison_on_error<T>(&self, result: Result<T>) -> Result<T> {
        result.inspect_err(|cause| self.poison(cause))
    }

    /// Poisons the writer if `result` says that its files were replaced.
    pub fn poison_if_replaced<T>(&self, result: Result<T>) -> Result<T> {
        match result {
            Err(ref error) if error.kind() == ErrorKind::Replaced => self.poison_on_error(result),
            result => result,
        }
    }

    /// Whether this is a forked child's copy of the writer.
    pub fn is_inherited(&self) -> bool {
        self.owner.is_inherited()
    }

    #[cold]
    pub fn poison(&self, cause: &Error) {
        let failure = match cause.kind() {
            ErrorKind::Replaced => (ErrorKind::Replaced, cause.to_string()),
            _ => {
                let message = format!(
                    "an earlier write to {:?} failed ({cause}); open the store again to recover it",
                    self.path
                );
                (ErrorKind::Poisoned, message)
            }
        };
        // The first failure is the one to report.
        let _ = self.failure.set(Box::new(failure));
    }

    /// Takes one of the writer's mutexes with `lock`, which gives `None` if a thread panicked with
    /// it. The writer is checked before, since in a forked child the mutex may never be released,
    /// and after, since the last holder's flush may have failed.
    #[inline]
    pub fn guard<Guard>(&self, lock: impl FnOnce() -> Option<Guard>) -> Result<Guard> {
        self.require_good()?;
        let guard = lock();
        if guard.is_none() {
            self.poison(&Error::new(ErrorKind::Poisoned, "a thread panicked"));
        }
        self.require_good()?;
        Ok(guard.expect("without a guard, the writer is poisoned"))
    }
}
