//! The reader's calls.

use std::ffi::{c_char, c_void};
use std::mem::MaybeUninit;
use std::ptr::null_mut;

use super::batch::{NOT_NEW, PRESENT, Packed, Pointers, answer, everbloom_key};
use super::error::{discard, everbloom_error, guard};
use super::pointer::{self, copy_bookmark, preset, required};
use super::progress::{everbloom_progress, reporter};
use super::stats::{everbloom_stats, export_stats};
use super::status::everbloom_status;
use crate::{Reader, Result};

/// A read-only handle. You own it, and end it with everbloom_reader_close().
///
/// It never writes and never waits, and it sees a live writer's keys and growth at once. Threads may
/// share it for every call but the close, and it keeps working in a child of fork(). All readers of
/// a store share one copy of it in memory.
pub struct everbloom_reader(Reader);

#[inline]
fn inner(reader: Option<&everbloom_reader>) -> Result<&Reader> {
    Ok(&required(reader, "reader")?.0)
}

/// Opens the store at `path` for reading. This reads only headers, so it is quick at any size. But
/// see THE LOG above for a reader that cannot reach the writer's shared memory.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn everbloom_reader_open(
    path: *const c_char,
    reader: Option<&mut MaybeUninit<Option<Box<everbloom_reader>>>>,
    error: Option<&mut MaybeUninit<Box<everbloom_error>>>,
) -> everbloom_status {
    guard(error, || {
        let reader = required(preset(reader, None), "reader")?;
        // SAFETY: everbloom.h requires the caller's pointers to be null or valid.
        let path = unsafe { pointer::path(path, "path") }?;
        *reader = Some(Box::new(everbloom_reader(Reader::open(path)?)));
        Ok(())
    })
}

/// Frees a reader. No other call on it may be running.
#[unsafe(no_mangle)]
pub extern "C" fn everbloom_reader_close(reader: Option<Box<everbloom_reader>>) {
    discard(reader);
}

/// As everbloom_writer_contains().
#[unsafe(no_mangle)]
pub unsafe extern "C" fn everbloom_reader_contains(
    reader: Option<&everbloom_reader>,
    key: *const c_void,
    key_length: usize,
    present: Option<&mut MaybeUninit<bool>>,
    error: Option<&mut MaybeUninit<Box<everbloom_error>>>,
) -> everbloom_status {
    guard(error, || {
        let present = required(preset(present, PRESENT), "present")?;
        // SAFETY: everbloom.h requires the caller's pointers to be null or valid.
        let key = unsafe { pointer::bytes(key, key_length, "key") }?;
        *present = inner(reader)?.contains(key)?;
        Ok(())
    })
}

/// As everbloom_writer_contains_batch().
#[unsafe(no_mangle)]
pub unsafe extern "C" fn everbloom_reader_contains_batch(
    reader: Option<&everbloom_reader>,
    keys: *const everbloom_key,
    count: usize,
    answers: *mut u8,
    applied: Option<&mut MaybeUninit<usize>>,
    error: Option<&mut MaybeUninit<Box<everbloom_error>>>,
) -> everbloom_status {
    // SAFETY: everbloom.h requires the caller's pointers to be null or valid.
    unsafe {
        let keys = Pointers::new(keys, count);
        answer(
            Reader::contains_batch,
            PRESENT,
            inner(reader),
            keys,
            count,
            answers,
            applied,
            error,
        )
    }
}

/// everbloom_reader_contains_batch() for packed keys.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn everbloom_reader_contains_packed(
    reader: Option<&everbloom_reader>,
    bytes: *const c_void,
    bytes_length: usize,
    offsets: *const u64,
    count: usize,
    answers: *mut u8,
    applied: Option<&mut MaybeUninit<usize>>,
    error: Option<&mut MaybeUninit<Box<everbloom_error>>>,
) -> everbloom_status {
    // SAFETY: everbloom.h requires the caller's pointers to be null or valid.
    unsafe {
        let keys = Packed::new(bytes, bytes_length, offsets, count);
        answer(
            Reader::contains_batch,
            PRESENT,
            inner(reader),
            keys,
            count,
            answers,
            applied,
            error,
        )
    }
}

/// As everbloom_writer_preview_batch().
#[unsafe(no_mangle)]
pub unsafe extern "C" fn everbloom_reader_preview_batch(
    reader: Option<&everbloom_reader>,
    keys: *const everbloom_key,
    count: usize,
    answers: *mut u8,
    applied: Option<&mut MaybeUninit<usize>>,
    error: Option<&mut MaybeUninit<Box<everbloom_error>>>,
) -> everbloom_status {
    // SAFETY: everbloom.h requires the caller's pointers to be null or valid.
    unsafe {
        let keys = Pointers::new(keys, count);
        answer(
            Reader::preview,
            NOT_NEW,
            inner(reader),
            keys,
            count,
            answers,
            applied,
            error,
        )
    }
}

/// everbloom_reader_preview_batch() for packed keys.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn everbloom_reader_preview_packed(
    reader: Option<&everbloom_reader>,
    bytes: *const c_void,
    bytes_length: usize,
    offsets: *const u64,
    count: usize,
    answers: *mut u8,
    applied: Option<&mut MaybeUninit<usize>>,
    error: Option<&mut MaybeUninit<Box<everbloom_error>>>,
) -> everbloom_status {
    // SAFETY: everbloom.h requires the caller's pointers to be null or valid.
    unsafe {
        let keys = Packed::new(bytes, bytes_length, offsets, count);
        answer(
            Reader::preview,
            NOT_NEW,
            inner(reader),
            keys,
            count,
            answers,
            applied,
            error,
        )
    }
}

/// Says whether the reader's path now names another store, at the cost of a few system calls. If so,
/// open the path again and close this reader, which keeps the old files alive until then.
#[unsafe(no_mangle)]
pub extern "C" fn everbloom_reader_is_replaced(
    reader: Option<&everbloom_reader>,
    replaced: Option<&mut MaybeUninit<bool>>,
    error: Option<&mut MaybeUninit<Box<everbloom_error>>>,
) -> everbloom_status {
    guard(error, || {
        let replaced = required(preset(replaced, false), "replaced")?;
        *replaced = inner(reader)?.is_replaced()?;
        Ok(())
    })
}

/// As everbloom_writer_bookmark().
#[unsafe(no_mangle)]
pub unsafe extern "C" fn everbloom_reader_bookmark(
    reader: Option<&everbloom_reader>,
    buffer: *mut c_void,
    capacity: usize,
    length: Option<&mut MaybeUninit<usize>>,
    error: Option<&mut MaybeUninit<Box<everbloom_error>>>,
) -> everbloom_status {
    let bookmark = || inner(reader)?.bookmark();
    // SAFETY: everbloom.h requires the caller's pointers to be null or valid.
    guard(error, || unsafe {
        copy_bookmark(bookmark, buffer, capacity, length)
    })
}

/// As everbloom_writer_stats().
#[unsafe(no_mangle)]
pub extern "C" fn everbloom_reader_stats(
    reader: Option<&everbloom_reader>,
    stats: Option<&mut MaybeUninit<*mut everbloom_stats>>,
    error: Option<&mut MaybeUninit<Box<everbloom_error>>>,
) -> everbloom_status {
    guard(error, || {
        let stats = required(preset(stats, null_mut()), "stats")?;
        *stats = export_stats(&inner(reader)?.stats()?);
        Ok(())
    })
}

/// As everbloom_writer_preload(). Added after 0.1.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn everbloom_reader_preload(
    reader: Option<&everbloom_reader>,
    progress: everbloom_progress,
    context: *mut c_void,
    error: Option<&mut MaybeUninit<Box<everbloom_error>>>,
) -> everbloom_status {
    // SAFETY: everbloom.h requires a callback that can be called with its context during this call.
    let report = unsafe { reporter(progress, context) };
    guard(error, || inner(reader)?.preload(report))
}
