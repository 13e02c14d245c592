//! Status codes. Each error kind is its own status, and `build.rs` puts those in the header.

use std::ffi::c_char;

use crate::error_kind::KINDS;

/// The outcome of a call: EVERBLOOM_OK, or the kind of failure.
pub type everbloom_status = i32;

/// A bug in the library stopped the call. It may have done part of its work, even in a batch that
/// reports no keys as applied. Close the handle.
pub const EVERBLOOM_PANIC: everbloom_status = 20;
/// Success.
pub const EVERBLOOM_OK: everbloom_status = 0;

/// A few words for any status, as a static string. An everbloom_error says more.
#[unsafe(no_mangle)]
pub extern "C" fn everbloom_status_message(status: everbloom_status) -> *const c_char {
    match status {
        EVERBLOOM_OK => c"success",
        EVERBLOOM_PANIC => c"internal error",
        _ => (KINDS.iter())
            .find(|&&(kind, ..)| kind as everbloom_status == status)
            .map_or(c"unknown status", |&(_, summary, _)| summary),
    }
    .as_ptr()
}
