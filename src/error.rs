//! The one error type.

use std::fmt::Display;
use std::io;
use std::path::Path;

use crate::error_kind::ErrorKind;

/// The result of a call that can fail.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A failure, with a message that names the file and the cause.
#[derive(Debug, thiserror::Error)]
#[error("{}", .0.message)]
pub struct Error(Box<Detail>);

#[derive(Debug)]
struct Detail {
    kind: ErrorKind,
    message: String,
    os_error: Option<i32>,
}

impl Error {
    /// What went wrong.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    /// The `errno` behind the failure, if there is one.
    pub fn os_error(&self) -> Option<i32> {
        self.0.os_error
    }

    #[cold]
    pub(crate) fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self(Box::new(Detail {
            kind,
            message: message.into(),
            os_error: None,
        }))
    }

    /// Whether the size cap or the disk leaves no room.
    pub(crate) fn is_lack_of_room(&self) -> bool {
        matches!(self.kind(), ErrorKind::Full | ErrorKind::NoSpace)
    }

    pub(crate) fn noting(mut self, remark: &str) -> Self {
        self.0.message += &format!("; {remark}");
        self
    }

    pub(crate) fn invalid(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::InvalidArgument, message)
    }

    pub(crate) fn out_of_memory(pages: u64) -> Self {
        Self::new(
            ErrorKind::Io,
            format!("out of memory for the marks of {pages} pages"),
        )
    }

    pub(crate) fn damaged(path: &Path, problem: impl Display) -> Self {
        Self::new(
            ErrorKind::Damaged,
            format!("{path:?} is damaged: {problem}; repair the store or restore it from a copy"),
        )
    }

    /// For a part whose keys nothing else can stand in for, such as a log.
    pub(crate) fn beyond_repair(path: &Path, problem: impl Display) -> Self {
        Self::new(
            ErrorKind::Damaged,
            format!("{path:?} is damaged: {problem}; restore the store from a copy"),
        )
    }

    pub(crate) fn io(action: &str, path: &Path, cause: io::Error) -> Self {
        Self::stream(&format!("{action} {path:?}"), cause)
    }

    /// The same, for what has no path.
    pub(crate) fn stream(action: &str, cause: io::Error) -> Self {
        use io::ErrorKind as Os;
        let kind = match cause.kind() {
            Os::StorageFull | Os::QuotaExceeded | Os::FileTooLarge => ErrorKind::NoSpace,
            Os::PermissionDenied | Os::ReadOnlyFilesystem => ErrorKind::PermissionDenied,
            Os::NotFound => ErrorKind::NotFound,
            _ => ErrorKind::Io,
        };
        let mut error = Self::new(kind, format!("cannot {action}: {cause}"));
        error.0.os_error = cause.raw_os_error();
        error
    }
}

/// The failure of a batch, part of which may have been applied.
///
/// The answers for the first `applied` keys are right. The others never read "absent": they are
/// `true` from `contains_batch`, and `false` from `insert_batch` and `preview`.
#[derive(Debug, thiserror::Error)]
#[error("{error} (after {applied} keys of the batch)")]
#[non_exhaustive]
pub struct BatchError {
    /// How many keys, from the first on, were applied and answered.
    pub applied: usize,
    /// Why the next key was not.
    pub error: Error,
}

impl From<BatchError> for Error {
    fn from(batch: BatchError) -> Self {
        batch.error
    }
}

impl Error {
    pub(crate) fn after(self, applied: usize) -> BatchError {
        BatchError {
            applied,
            error: self,
        }
    }
}
