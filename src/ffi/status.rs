//! Status codes. Their values are part of the ABI: add new ones at the end.

use std::ffi::c_char;

use crate::ErrorKind;

/// The outcome of a call: EVERBLOOM_OK, or the kind of failure.
pub type everbloom_status = i32;

/// Success.
pub const EVERBLOOM_OK: everbloom_status = 0;
/// A NULL pointer, a bad offset, an unknown mode or a value out of range.
pub const EVERBLOOM_INVALID_ARGUMENT: everbloom_status = 1;
/// There is nothing at the path.
pub const EVERBLOOM_NOT_FOUND: everbloom_status = 2;
/// Something is already at the path.
pub const EVERBLOOM_ALREADY_EXISTS: everbloom_status = 3;
/// The path names something other than a store.
pub const EVERBLOOM_NOT_A_STORE: everbloom_status = 4;
/// The store is damaged. See everbloom_verify() and everbloom_repair().
pub const EVERBLOOM_DAMAGED: everbloom_status = 5;
/// The store needs a later version of the library.
pub const EVERBLOOM_TOO_NEW: everbloom_status = 6;
/// A given parameter contradicts the stored one.
pub const EVERBLOOM_MISMATCH: everbloom_status = 7;
/// Another writer has the store.
pub const EVERBLOOM_LOCKED: everbloom_status = 8;
/// The store has reached its size cap, or its capacity if it does not grow. It stays usable.
pub const EVERBLOOM_FULL: everbloom_status = 9;
/// The disk is full, or a quota or file-size limit was reached. Nothing is lost.
pub const EVERBLOOM_NO_SPACE: everbloom_status = 10;
/// Permission was denied, or the file system is read-only.
pub const EVERBLOOM_PERMISSION_DENIED: everbloom_status = 11;
/// Any other failure of a system call. See everbloom_error_errno().
pub const EVERBLOOM_IO: everbloom_status = 12;
/// The path now names another store. Open it again.
pub const EVERBLOOM_REPLACED: everbloom_status = 13;
/// An earlier failure disabled this writer. Close it and open the store again.
pub const EVERBLOOM_POISONED: everbloom_status = 14;
/// This writer was inherited through fork(), and works only in the parent.
pub const EVERBLOOM_FORKED: everbloom_status = 15;
/// The store is on NFS, SMB or FUSE, and the `single_host` option was not set.
pub const EVERBLOOM_NETWORK_FILE_SYSTEM: everbloom_status = 16;
/// Repair would raise the error rate past the promised one, and `accept_rate` was not set.
pub const EVERBLOOM_RATE_NOT_ACCEPTED: everbloom_status = 17;
/// Repair refuses, because a missing or stale file held keys.
pub const EVERBLOOM_KEYS_LOST: everbloom_status = 18;
/// A builder was given no keys. See everbloom_builder_allow_empty().
pub const EVERBLOOM_EMPTY_INPUT: everbloom_status = 19;
/// A bug in the library stopped the call. It may have done part of its work, even in a batch that
/// reports no keys as applied. Close the handle.
pub const EVERBLOOM_PANIC: everbloom_status = 20;
/// The caller stopped the call, which changed nothing.
pub const EVERBLOOM_CANCELLED: everbloom_status = 21;

pub(super) fn status_of(kind: ErrorKind) -> everbloom_status {
    match kind {
        ErrorKind::InvalidArgument => EVERBLOOM_INVALID_ARGUMENT,
        ErrorKind::NotFound => EVERBLOOM_NOT_FOUND,
        ErrorKind::AlreadyExists => EVERBLOOM_ALREADY_EXISTS,
        ErrorKind::NotAStore => EVERBLOOM_NOT_A_STORE,
        ErrorKind::Damaged => EVERBLOOM_DAMAGED,
        ErrorKind::TooNew => EVERBLOOM_TOO_NEW,
        ErrorKind::Mismatch => EVERBLOOM_MISMATCH,
        ErrorKind::Locked => EVERBLOOM_LOCKED,
        ErrorKind::Full => EVERBLOOM_FULL,
        ErrorKind::NoSpace => EVERBLOOM_NO_SPACE,
        ErrorKind::PermissionDenied => EVERBLOOM_PERMISSION_DENIED,
        ErrorKind::Io => EVERBLOOM_IO,
        ErrorKind::Replaced => EVERBLOOM_REPLACED,
        ErrorKind::Poisoned => EVERBLOOM_POISONED,
        ErrorKind::Forked => EVERBLOOM_FORKED,
        ErrorKind::NetworkFileSystem => EVERBLOOM_NETWORK_FILE_SYSTEM,
        ErrorKind::RateNotAccepted => EVERBLOOM_RATE_NOT_ACCEPTED,
        ErrorKind::KeysLost => EVERBLOOM_KEYS_LOST,
        ErrorKind::EmptyInput => EVERBLOOM_EMPTY_INPUT,
        ErrorKind::Cancelled => EVERBLOOM_CANCELLED,
    }
}

/// A few words for any status, as a static string. An everbloom_error says more.
#[unsafe(no_mangle)]
pub extern "C" fn everbloom_status_message(status: everbloom_status) -> *const c_char {
    match status {
        EVERBLOOM_OK => c"success",
        EVERBLOOM_INVALID_ARGUMENT => c"invalid argument",
        EVERBLOOM_NOT_FOUND => c"not found",
        EVERBLOOM_ALREADY_EXISTS => c"already exists",
        EVERBLOOM_NOT_A_STORE => c"not a store",
        EVERBLOOM_DAMAGED => c"store is damaged",
        EVERBLOOM_TOO_NEW => c"store needs a later version",
        EVERBLOOM_MISMATCH => c"parameter contradicts the stored one",
        EVERBLOOM_LOCKED => c"store has another writer",
        EVERBLOOM_FULL => c"store is full",
        EVERBLOOM_NO_SPACE => c"no space",
        EVERBLOOM_PERMISSION_DENIED => c"permission denied",
        EVERBLOOM_IO => c"input/output error",
        EVERBLOOM_REPLACED => c"store was replaced",
        EVERBLOOM_POISONED => c"writer was disabled by an earlier failure",
        EVERBLOOM_FORKED => c"writer was inherited through fork",
        EVERBLOOM_NETWORK_FILE_SYSTEM => c"store is on a network file system",
        EVERBLOOM_RATE_NOT_ACCEPTED => c"repair would pass the promised error rate",
        EVERBLOOM_KEYS_LOST => c"keys are lost",
        EVERBLOOM_EMPTY_INPUT => c"no keys were given",
        EVERBLOOM_PANIC => c"internal error",
        EVERBLOOM_CANCELLED => c"cancelled",
        _ => c"unknown status",
    }
    .as_ptr()
}
