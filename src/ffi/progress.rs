//! Progress callbacks, and cancelling from within one.
//!
//! The released callback type returns nothing, so a callback asks to stop by calling
//! `everbloom_cancel`. That serves every long call, with no second form of each.

use std::cell::Cell;
use std::ffi::c_void;
use std::mem::MaybeUninit;
use std::ops::ControlFlow;

use super::error::{everbloom_error, guard};
use super::status::everbloom_status;
use crate::Error;

thread_local! {
    /// The reply of the innermost callback that is running on this thread, if there is one.
    static REPLY: Cell<Option<ControlFlow<()>>> = const { Cell::new(None) };
}

/// Hears how far a long call has come, along with the `context` that you passed beside it. Either
/// may be NULL. It runs on the calling thread, and must return: no longjmp(), no exception. To stop
/// the call, it calls everbloom_cancel() before it returns.
pub type everbloom_progress =
    Option<unsafe extern "C" fn(context: *mut c_void, done: u64, total: u64)>;

/// # Safety
/// `progress` may be called with `context` for as long as the closure lives.
pub(super) unsafe fn reporter(
    progress: everbloom_progress,
    context: *mut c_void,
) -> impl FnMut(u64, u64) -> ControlFlow<()> {
    const GO_ON: ControlFlow<()> = ControlFlow::Continue(());
    move |done, total| {
        // This call may itself have been made by another call's callback.
        let outer = REPLY.replace(Some(GO_ON));
        if let Some(progress) = progress {
            // SAFETY: the caller guarantees what `# Safety` above asks.
            unsafe { progress(context, done, total) }
        }
        REPLY.replace(outer).unwrap_or(GO_ON)
    }
}

/// Call this from a progress callback, to stop the call that it reports on. Once the callback returns,
/// that call gives EVERBLOOM_CANCELLED, having changed nothing and left nothing behind. Anywhere else,
/// this gives EVERBLOOM_INVALID_ARGUMENT: to cancel from another thread or a signal handler, set a
/// flag that the callback reads. Added after 0.1.
#[unsafe(no_mangle)]
pub extern "C" fn everbloom_cancel(
    error: Option<&mut MaybeUninit<Box<everbloom_error>>>,
) -> everbloom_status {
    guard(error, || {
        if REPLY.get().is_none() {
            return Err(Error::invalid(
                "only a progress callback can cancel, and none is running on this thread",
            ));
        }
        REPLY.set(Some(ControlFlow::Break(())));
        Ok(())
    })
}
