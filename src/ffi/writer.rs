//! The writer's calls.

use std::ffi::{c_char, c_void};
use std::mem::MaybeUninit;
use std::ptr::null_mut;
use std::time::{Duration, UNIX_EPOCH};

use super::batch::{NOT_NEW, PRESENT, Packed, Pointers, answer, everbloom_key, note_applied};
use super::counters::{everbloom_counters, export_counters};
use super::error::{everbloom_error, guard};
use super::options::{everbloom_options, size_cap, store_options};
use super::pointer::{self, Out, copy_bookmark, preset, required};
use super::progress::{everbloom_progress, reporter};
use super::stats::{everbloom_stats, export_stats};
use super::status::everbloom_status;
use crate::{Error, Keys, Result, Writer};

/// The most bytes that a bookmark can have.
pub const EVERBLOOM_MAX_BOOKMARK_BYTES: usize = 4096;
const _: () = assert!(EVERBLOOM_MAX_BOOKMARK_BYTES == crate::MAX_BOOKMARK_BYTES);

/// EVERBLOOM_OPEN, EVERBLOOM_CREATE or EVERBLOOM_OPEN_OR_CREATE.
pub type everbloom_open_mode = u32;

/// Open a store that exists.
pub const EVERBLOOM_OPEN: everbloom_open_mode = 1;
/// Make a new store, at a free path or in an empty directory. It never replaces anything.
pub const EVERBLOOM_CREATE: everbloom_open_mode = 2;
/// Open the store, or make it if it is missing and the options give an error rate.
pub const EVERBLOOM_OPEN_OR_CREATE: everbloom_open_mode = 3;

/// A handle that may change a store: the only one, unless each asks for `shared`. You own it, and
/// end it with everbloom_writer_close().
///
/// Threads may share it for every call but that one. Lookups never wait, and inserts go on during a
/// sync. It may run a thread of its own; see THE LOG above. A child of fork() cannot use it
/// (EVERBLOOM_FORKED), does not hold its lock, and may close it without touching the store.
pub struct everbloom_writer(Writer);

#[inline]
fn inner(writer: Option<&everbloom_writer>) -> Result<&Writer> {
    Ok(&required(writer, "writer")?.0)
}

/// Opens or makes the store at `path`, and recovers it if its last writer died. Gives
/// EVERBLOOM_LOCKED if it has a writer already, unless both are shared. `options` may be NULL.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn everbloom_writer_open(
    path: *const c_char,
    mode: everbloom_open_mode,
    options: *const everbloom_options,
    writer: Option<&mut MaybeUninit<Option<Box<everbloom_writer>>>>,
    error: Option<&mut MaybeUninit<Box<everbloom_error>>>,
) -> everbloom_status {
    guard(error, || {
        let writer = required(preset(writer, None), "writer")?;
        // SAFETY: everbloom.h requires the caller's pointers to be null or valid.
        let (path, options) = unsafe { (pointer::path(path, "path")?, store_options(options)?) };
        let opened = match mode {
            EVERBLOOM_OPEN => Writer::open(path, &options),
            EVERBLOOM_CREATE => Writer::create(path, &options),
            EVERBLOOM_OPEN_OR_CREATE => Writer::open_or_create(path, &options),
            _ => Err(Error::invalid(format!(
                "`mode` is {mode}, which is no everbloom_open_mode"
            ))),
        }?;
        *writer = Some(Box::new(everbloom_writer(opened)));
        Ok(())
    })
}

/// Syncs, empties and deletes the log, marks the store as closed and releases it. The handle is freed
/// even if this fails. No other call on it may be running.
#[unsafe(no_mangle)]
pub extern "C" fn everbloom_writer_close(
    writer: Option<Box<everbloom_writer>>,
    error: Option<&mut MaybeUninit<Box<everbloom_error>>>,
) -> everbloom_status {
    guard(error, || writer.map_or(Ok(()), |writer| writer.0.close()))
}

/// Adds a key unless it is present, and says whether it was new. A false positive makes a new key
/// look old; an old key never looks new. Of racing inserts of one key, at most one says new.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn everbloom_writer_insert(
    writer: Option<&everbloom_writer>,
    key: *const c_void,
    key_length: usize,
    is_new: Option<&mut MaybeUninit<bool>>,
    error: Option<&mut MaybeUninit<Box<everbloom_error>>>,
) -> everbloom_status {
    guard(error, || {
        let is_new = required(preset(is_new, NOT_NEW), "is_new")?;
        // SAFETY: everbloom.h requires the caller's pointers to be null or valid.
        let key = unsafe { pointer::bytes(key, key_length, "key") }?;
        *is_new = inner(writer)?.insert(key)?;
        Ok(())
    })
}

/// Inserts each key. An answer is 1 if the key was new.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn everbloom_writer_insert_batch(
    writer: Option<&everbloom_writer>,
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
            Writer::insert_batch,
            NOT_NEW,
            inner(writer),
            keys,
            count,
            answers,
            applied,
            error,
        )
    }
}

/// everbloom_writer_insert_batch() for packed keys.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn everbloom_writer_insert_packed(
    writer: Option<&everbloom_writer>,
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
            Writer::insert_batch,
            NOT_NEW,
            inner(writer),
            keys,
            count,
            answers,
            applied,
            error,
        )
    }
}

/// Adds a key without looking for it first. That is faster, but a repeated key uses up capacity.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn everbloom_writer_append(
    writer: Option<&everbloom_writer>,
    key: *const c_void,
    key_length: usize,
    error: Option<&mut MaybeUninit<Box<everbloom_error>>>,
) -> everbloom_status {
    guard(error, || {
        // SAFETY: everbloom.h requires the caller's pointers to be null or valid.
        let key = unsafe { pointer::bytes(key, key_length, "key") }?;
        inner(writer)?.append(key)
    })
}

fn append_all(
    writer: Option<&everbloom_writer>,
    keys: Result<impl Keys>,
    applied: Out<usize>,
) -> Result<()> {
    let mut unwanted = 0;
    let applied = preset(applied, 0).unwrap_or(&mut unwanted);
    let (writer, keys) = (inner(writer)?, keys?);
    note_applied(writer.append_batch(&keys), &keys, applied)
}

/// Appends each key.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn everbloom_writer_append_batch(
    writer: Option<&everbloom_writer>,
    keys: *const everbloom_key,
    count: usize,
    applied: Option<&mut MaybeUninit<usize>>,
    error: Option<&mut MaybeUninit<Box<everbloom_error>>>,
) -> everbloom_status {
    // SAFETY: everbloom.h requires the caller's pointers to be null or valid.
    let keys = unsafe { Pointers::new(keys, count) };
    guard(error, || append_all(writer, keys, applied))
}

/// everbloom_writer_append_batch() for packed keys.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn everbloom_writer_append_packed(
    writer: Option<&everbloom_writer>,
    bytes: *const c_void,
    bytes_length: usize,
    offsets: *const u64,
    count: usize,
    applied: Option<&mut MaybeUninit<usize>>,
    error: Option<&mut MaybeUninit<Box<everbloom_error>>>,
) -> everbloom_status {
    // SAFETY: everbloom.h requires the caller's pointers to be null or valid.
    let keys = unsafe { Packed::new(bytes, bytes_length, offsets, count) };
    guard(error, || append_all(writer, keys, applied))
}

/// Says whether a key is probably present. If not, it was certainly never added.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn everbloom_writer_contains(
    writer: Option<&everbloom_writer>,
    key: *const c_void,
    key_length: usize,
    present: Option<&mut MaybeUninit<bool>>,
    error: Option<&mut MaybeUninit<Box<everbloom_error>>>,
) -> everbloom_status {
    guard(error, || {
        let present = required(preset(present, PRESENT), "present")?;
        // SAFETY: everbloom.h requires the caller's pointers to be null or valid.
        let key = unsafe { pointer::bytes(key, key_length, "key") }?;
        *present = inner(writer)?.contains(key)?;
        Ok(())
    })
}

/// Looks up each key. An answer is 1 if the key is probably present.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn everbloom_writer_contains_batch(
    writer: Option<&everbloom_writer>,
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
            Writer::contains_batch,
            PRESENT,
            inner(writer),
            keys,
            count,
            answers,
            applied,
            error,
        )
    }
}

/// everbloom_writer_contains_batch() for packed keys.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn everbloom_writer_contains_packed(
    writer: Option<&everbloom_writer>,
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
            Writer::contains_batch,
            PRESENT,
            inner(writer),
            keys,
            count,
            answers,
            applied,
            error,
        )
    }
}

/// Finds the new keys of a batch, and changes nothing. An answer is 1 if the key is absent and the
/// first of its kind in the batch. Do the work for those keys, make it durable, and then insert them:
/// a crash may then repeat work, but never skips it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn everbloom_writer_preview_batch(
    writer: Option<&everbloom_writer>,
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
            Writer::preview,
            NOT_NEW,
            inner(writer),
            keys,
            count,
            answers,
            applied,
            error,
        )
    }
}

/// everbloom_writer_preview_batch() for packed keys.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn everbloom_writer_preview_packed(
    writer: Option<&everbloom_writer>,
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
            Writer::preview,
            NOT_NEW,
            inner(writer),
            keys,
            count,
            answers,
            applied,
            error,
        )
    }
}

/// Makes every key that was added before this call survive a power loss. Gives EVERBLOOM_REPLACED if
/// another program has replaced or deleted the store's files.
#[unsafe(no_mangle)]
pub extern "C" fn everbloom_writer_sync(
    writer: Option<&everbloom_writer>,
    error: Option<&mut MaybeUninit<Box<everbloom_error>>>,
) -> everbloom_status {
    guard(error, || inner(writer)?.sync())
}

/// Syncs, and then stores up to EVERBLOOM_MAX_BOOKMARK_BYTES of your own, such as a position in your
/// input. The bookmark is durable only once the keys before it are.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn everbloom_writer_sync_with_bookmark(
    writer: Option<&everbloom_writer>,
    bookmark: *const c_void,
    bookmark_length: usize,
    error: Option<&mut MaybeUninit<Box<everbloom_error>>>,
) -> everbloom_status {
    guard(error, || {
        // SAFETY: everbloom.h requires the caller's pointers to be null or valid.
        let bookmark = unsafe { pointer::bytes(bookmark, bookmark_length, "bookmark") }?;
        inner(writer)?.sync_with_bookmark(bookmark)
    })
}

/// Copies the last bookmark into `buffer` and sets `length`, to 0 if there is none. If it is longer
/// than `capacity`, this sets only `length` and gives EVERBLOOM_INVALID_ARGUMENT.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn everbloom_writer_bookmark(
    writer: Option<&everbloom_writer>,
    buffer: *mut c_void,
    capacity: usize,
    length: Option<&mut MaybeUninit<usize>>,
    error: Option<&mut MaybeUninit<Box<everbloom_error>>>,
) -> everbloom_status {
    let bookmark = || inner(writer)?.bookmark();
    // SAFETY: everbloom.h requires the caller's pointers to be null or valid.
    guard(error, || unsafe {
        copy_bookmark(bookmark, buffer, capacity, length)
    })
}

/// Changes the size cap, in bytes. EVERBLOOM_NO_MAX_SIZE removes it.
#[unsafe(no_mangle)]
pub extern "C" fn everbloom_writer_set_max_size(
    writer: Option<&everbloom_writer>,
    max_size: u64,
    error: Option<&mut MaybeUninit<Box<everbloom_error>>>,
) -> everbloom_status {
    guard(error, || inner(writer)?.set_max_size(size_cap(max_size)))
}

/// Moves the time of a window that has `event_time` forward to this many milliseconds since 1970, and
/// forgets the keys that are then due. An earlier time changes nothing. The next sync makes the time
/// durable. Time never goes back, so one that is over a year and over ten windows ahead gives
/// EVERBLOOM_INVALID_ARGUMENT, unless it is `confirmed`.
/// Added after 0.1.
#[unsafe(no_mangle)]
pub extern "C" fn everbloom_writer_advance_time(
    writer: Option<&everbloom_writer>,
    unix_ms: i64,
    confirmed: u32,
    error: Option<&mut MaybeUninit<Box<everbloom_error>>>,
) -> everbloom_status {
    let time = UNIX_EPOCH + Duration::from_millis(unix_ms.max(0) as u64);
    guard(error, || match confirmed {
        0 => inner(writer)?.advance_time(time),
        _ => inner(writer)?.advance_time_confirmed(time),
    })
}

/// Describes the store as it is now. Free the result with everbloom_stats_free().
#[unsafe(no_mangle)]
pub extern "C" fn everbloom_writer_stats(
    writer: Option<&everbloom_writer>,
    stats: Option<&mut MaybeUninit<*mut everbloom_stats>>,
    error: Option<&mut MaybeUninit<Box<everbloom_error>>>,
) -> everbloom_status {
    guard(error, || {
        let stats = required(preset(stats, null_mut()), "stats")?;
        *stats = export_stats(&inner(writer)?.stats()?);
        Ok(())
    })
}

/// Says what this writer has done since it was opened. Free the result with
/// everbloom_counters_free(). It never waits for another call, and works even after a failed flush.
/// In a child of fork(), it gives the parent's counts at the fork. Added after 0.1.
#[unsafe(no_mangle)]
pub extern "C" fn everbloom_writer_counters(
    writer: Option<&everbloom_writer>,
    counters: Option<&mut MaybeUninit<*mut everbloom_counters>>,
    error: Option<&mut MaybeUninit<Box<everbloom_error>>>,
) -> everbloom_status {
    guard(error, || {
        let counters = required(preset(counters, null_mut()), "counters")?;
        *counters = export_counters(&inner(writer)?.counters());
        Ok(())
    })
}

/// Reads and checks every sub-filter in sequence, at the disk's speed, so that the first lookups do
/// not each wait for the disk. Other threads may use the handle meanwhile. `progress` counts bytes,
/// and may be NULL. Added after 0.1.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn everbloom_writer_preload(
    writer: Option<&everbloom_writer>,
    progress: everbloom_progress,
    context: *mut c_void,
    error: Option<&mut MaybeUninit<Box<everbloom_error>>>,
) -> everbloom_status {
    // SAFETY: everbloom.h requires a callback that can be called with its context during this call.
    let report = unsafe { reporter(progress, context) };
    guard(error, || inner(writer)?.preload(report))
}
