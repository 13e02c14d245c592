//! The error object, and the one place where errors and panics become statuses.

use std::any::Any;
use std::ffi::{CString, c_char, c_int};
use std::panic::{AssertUnwindSafe, catch_unwind};

use super::owned::c_string;
use super::pointer::Out;
use super::status::{EVERBLOOM_OK, EVERBLOOM_PANIC, everbloom_status};
use crate::{Error, ErrorKind, Result};

/// The details of one failed call. You own it, and free it with everbloom_error_free(). Threads may
/// share it.
pub struct everbloom_error {
    status: everbloom_status,
    errno: c_int,
    message: CString,
}

/// Runs the body of an exported function.
#[inline(always)]
pub(super) fn guard(
    error: Out<Box<everbloom_error>>,
    body: impl FnOnce() -> Result<()>,
) -> everbloom_status {
    match catch_unwind(AssertUnwindSafe(body)) {
        Ok(Ok(())) => EVERBLOOM_OK,
        Ok(Err(cause)) => report_error(error, cause),
        Err(payload) => report_panic(error, payload),
    }
}

/// Drops a handle for a function that has no status to return.
pub(super) fn discard<T>(handle: T) {
    guard(None, || {
        drop(handle);
        Ok(())
    });
}

#[cold]
fn report_error(out: Out<Box<everbloom_error>>, cause: Error) -> everbloom_status {
    let status = cause.kind() as everbloom_status;
    if let Some(out) = out {
        out.write(Box::new(everbloom_error {
            status,
            errno: cause.os_error().unwrap_or(0),
            message: c_string(&cause.to_string()),
        }));
    }
    status
}

#[cold]
fn report_panic(out: Out<Box<everbloom_error>>, payload: Box<dyn Any + Send>) -> everbloom_status {
    if let Some(out) = out {
        let text = (payload.downcast_ref::<&str>().copied())
            .or_else(|| payload.downcast_ref::<String>().map(String::as_str))
            .unwrap_or("no message");
        out.write(Box::new(everbloom_error {
            status: EVERBLOOM_PANIC,
            errno: 0,
            message: c_string(&format!("a bug in everbloom stopped the call: {text}")),
        }));
    }
    EVERBLOOM_PANIC
}

/// The status that the failed call returned, or EVERBLOOM_INVALID_ARGUMENT for NULL.
#[unsafe(no_mangle)]
pub extern "C" fn everbloom_error_status(error: Option<&everbloom_error>) -> everbloom_status {
    error.map_or(ErrorKind::InvalidArgument as everbloom_status, |error| {
        error.status
    })
}

/// What happened and to which file, in UTF-8. It lasts as long as `error`, and is "" for NULL.
#[unsafe(no_mangle)]
pub extern "C" fn everbloom_error_message(error: Option<&everbloom_error>) -> *const c_char {
    error.map_or(c"", |error| &error.message).as_ptr()
}

/// The errno of the system call that failed, or 0 if there was none.
#[unsafe(no_mangle)]
pub extern "C" fn everbloom_error_errno(error: Option<&everbloom_error>) -> c_int {
    error.map_or(0, |error| error.errno)
}

/// Frees an error.
#[unsafe(no_mangle)]
pub extern "C" fn everbloom_error_free(error: Option<Box<everbloom_error>>) {
    drop(error);
}
