//! Checked conversions of the caller's pointers.

use std::ffi::{CStr, OsStr, c_char, c_void};
use std::mem::MaybeUninit;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::ptr::NonNull;

use crate::{Error, Result};

/// An output parameter. Exported functions spell it out, since cbindgen would give an alias a name
/// of its own in the header.
pub(super) type Out<'a, T> = Option<&'a mut MaybeUninit<T>>;

#[cold]
fn null(name: &str) -> Error {
    Error::invalid(format!("`{name}` is NULL"))
}

#[inline]
pub(super) fn required<T>(pointer: Option<T>, name: &str) -> Result<T> {
    pointer.ok_or_else(|| null(name))
}

/// Gives an output the value that it must have if the call fails. Do this before anything else.
#[inline]
pub(super) fn preset<T>(out: Out<'_, T>, on_failure: T) -> Option<&mut T> {
    out.map(|out| out.write(on_failure))
}

/// Checks all that can be checked of an array, and gives an empty one an address that Rust accepts.
#[inline]
pub(super) fn array_start<T>(start: *const T, length: usize, name: &str) -> Result<NonNull<T>> {
    match NonNull::new(start.cast_mut()) {
        Some(start) if start.is_aligned() && length <= isize::MAX as usize / size_of::<T>() => {
            Ok(start)
        }
        _ if length == 0 => Ok(NonNull::dangling()),
        _ => Err(bad_array(start, length, name)),
    }
}

#[cold]
fn bad_array<T>(start: *const T, length: usize, name: &str) -> Error {
    Error::invalid(if start.is_null() {
        format!("`{name}` is NULL, but its length is {length}")
    } else if start.is_aligned() {
        format!("`{name}` has the impossible length {length}")
    } else {
        format!("`{name}` is not aligned to {} bytes", align_of::<T>())
    })
}

/// # Safety
/// `start` is null or points to `length` values that do not change during `'a`.
#[inline]
pub(super) unsafe fn array<'a, T>(start: *const T, length: usize, name: &str) -> Result<&'a [T]> {
    let start = array_start(start, length, name)?;
    // SAFETY: `array_start` checked the address and length, and the caller promises the rest.
    Ok(unsafe { std::slice::from_raw_parts(start.as_ptr(), length) })
}

/// # Safety
/// As for [`array`].
#[inline]
pub(super) unsafe fn bytes<'a>(
    start: *const c_void,
    length: usize,
    name: &str,
) -> Result<&'a [u8]> {
    // SAFETY: the caller guarantees what `# Safety` above asks.
    unsafe { array(start.cast(), length, name) }
}

/// # Safety
/// `start` is null or points to a NUL-terminated string that does not change during `'a`.
pub(super) unsafe fn path<'a>(start: *const c_char, name: &str) -> Result<&'a Path> {
    if start.is_null() {
        return Err(null(name));
    }
    // SAFETY: the caller guarantees what `# Safety` above asks.
    let text = unsafe { CStr::from_ptr(start) };
    Ok(Path::new(OsStr::from_bytes(text.to_bytes())))
}

/// Copies a bookmark into the caller's buffer, and reports its length even if it does not fit.
///
/// # Safety
/// `buffer` is null or points to `capacity` writable bytes.
pub(super) unsafe fn copy_bookmark(
    bookmark: impl FnOnce() -> Result<Vec<u8>>,
    buffer: *mut c_void,
    capacity: usize,
    length: Out<usize>,
) -> Result<()> {
    let length = required(preset(length, 0), "length")?;
    let buffer = array_start(buffer.cast::<u8>(), capacity, "buffer")?;
    let bookmark = bookmark()?;
    *length = bookmark.len();
    if *length > capacity {
        return Err(Error::invalid(format!(
            "the bookmark has {length} bytes, but `buffer` holds only {capacity}"
        )));
    }
    // SAFETY: the bookmark fits, and is a new allocation, so the two do not overlap.
    unsafe {
        buffer
            .as_ptr()
            .copy_from_nonoverlapping(bookmark.as_ptr(), *length)
    };
    Ok(())
}
