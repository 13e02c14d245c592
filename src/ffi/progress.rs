//! Progress callbacks.

use std::ffi::c_void;

/// Hears how far a long call has come, along with the `context` that you passed beside it. Either
/// may be NULL. It runs on the calling thread, and must return: no longjmp(), no exception.
pub type everbloom_progress =
    Option<unsafe extern "C" fn(context: *mut c_void, done: u64, total: u64)>;

/// # Safety
/// `progress` may be called with `context` for as long as the closure lives.
pub(super) unsafe fn reporter(
    progress: everbloom_progress,
    context: *mut c_void,
) -> impl FnMut(u64, u64) {
    move |done, total| {
        if let Some(progress) = progress {
            // SAFETY: the caller's promise.
            unsafe { progress(context, done, total) }
        }
    }
}
