//! Snapshots, merging and the builder.

use std::ffi::{c_char, c_void};
use std::mem::MaybeUninit;
use std::ptr::null_mut;

use super::batch::{Packed, Pointers, everbloom_key};
use super::error::{discard, everbloom_error, guard};
use super::options::{everbloom_options, everbloom_ship_options, ship_options, store_options};
use super::pointer::{self, Out, preset, required};
use super::progress::{everbloom_progress, reporter};
use super::stats::{everbloom_stats, export_stats};
use super::status::everbloom_status;
use crate::{Builder, Result, Stats};

/// Collects keys, and then makes a store that is sized for exactly those. You own it, and end it with
/// everbloom_builder_finish() or everbloom_builder_free(). Only one thread may use it at a time.
pub struct everbloom_builder(Builder);

fn inner(builder: Option<&mut everbloom_builder>) -> Result<&mut Builder> {
    Ok(&mut required(builder, "builder")?.0)
}

/// Makes a store, and describes it if the caller wants that.
pub(super) fn ship(
    stats: Out<*mut everbloom_stats>,
    make: impl FnOnce() -> Result<Stats>,
) -> Result<()> {
    let stats = preset(stats, null_mut());
    let made = make()?;
    if let Some(stats) = stats {
        *stats = export_stats(&made);
    }
    Ok(())
}

/// Makes a closed, verified copy of the store at `path`, which appears at `destination` whole or not
/// at all. It works beside a live writer, and holds the bookmark and at least every key inserted
/// before the call. Progress is in bytes. `options` may be NULL. `stats` may be NULL, or receives a
/// description of the copy, for everbloom_stats_free().
#[unsafe(no_mangle)]
pub unsafe extern "C" fn everbloom_snapshot(
    path: *const c_char,
    destination: *const c_char,
    options: *const everbloom_ship_options,
    progress: everbloom_progress,
    context: *mut c_void,
    stats: Option<&mut MaybeUninit<*mut everbloom_stats>>,
    error: Option<&mut MaybeUninit<Box<everbloom_error>>>,
) -> everbloom_status {
    // SAFETY: everbloom.h requires the caller's pointers to be null or valid.
    let snapshot = || unsafe {
        crate::snapshot(
            pointer::path(path, "path")?,
            pointer::path(destination, "destination")?,
            &ship_options(options)?,
            reporter(progress, context),
        )
    };
    guard(error, || ship(stats, snapshot))
}

/// Makes an empty store at `destination` that can be merged with the one at `model`: it has the same
/// parameters, seed and size cap. `options` and `stats` are as for everbloom_snapshot(). Added after 0.1.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn everbloom_create_like(
    model: *const c_char,
    destination: *const c_char,
    options: *const everbloom_ship_options,
    stats: Option<&mut MaybeUninit<*mut everbloom_stats>>,
    error: Option<&mut MaybeUninit<Box<everbloom_error>>>,
) -> everbloom_status {
    // SAFETY: everbloom.h requires the caller's pointers to be null or valid.
    let create = || unsafe {
        crate::create_like(
            pointer::path(model, "model")?,
            pointer::path(destination, "destination")?,
            &ship_options(options)?,
        )
    };
    guard(error, || ship(stats, create))
}

/// Makes a store at `destination` that has every key of the `count` stores at `parts`, and the first
/// one's bookmark. It appears whole or not at all, and may replace one of them. They may have live
/// writers. Each must have one sub-filter, with the same seed and size, as everbloom_create_like()
/// gives; otherwise this gives EVERBLOOM_MISMATCH. If their union does not fit that capacity, it gives
/// EVERBLOOM_FULL. Progress is in bytes. `options` and `stats` are as for everbloom_snapshot(). Added
/// after 0.1.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn everbloom_merge(
    parts: *const *const c_char,
    count: usize,
    destination: *const c_char,
    options: *const everbloom_ship_options,
    progress: everbloom_progress,
    context: *mut c_void,
    stats: Option<&mut MaybeUninit<*mut everbloom_stats>>,
    error: Option<&mut MaybeUninit<Box<everbloom_error>>>,
) -> everbloom_status {
    // SAFETY: everbloom.h requires the caller's pointers to be null or valid.
    let merge = || unsafe {
        let parts = pointer::array(parts, count, "parts")?.iter();
        let parts = parts.map(|&part| pointer::path(part, "parts[i]"));
        crate::merge(
            &parts.collect::<Result<Vec<_>>>()?,
            pointer::path(destination, "destination")?,
            &ship_options(options)?,
            reporter(progress, context),
        )
    };
    guard(error, || ship(stats, merge))
}

/// Starts a store that will appear at `destination`. `options` must give an error rate. A capacity
/// leaves room for that many keys in all. `ship` may be NULL. The keys' hashes wait on disk, not in
/// memory. The same seed, other options, bookmark and set of keys give the same files.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn everbloom_builder_new(
    destination: *const c_char,
    options: *const everbloom_options,
    ship: *const everbloom_ship_options,
    builder: Option<&mut MaybeUninit<Option<Box<everbloom_builder>>>>,
    error: Option<&mut MaybeUninit<Box<everbloom_error>>>,
) -> everbloom_status {
    guard(error, || {
        let builder = required(preset(builder, None), "builder")?;
        // SAFETY: everbloom.h requires the caller's pointers to be null or valid.
        let started = unsafe {
            Builder::new(
                pointer::path(destination, "destination")?,
                &store_options(options)?,
                &ship_options(ship)?,
            )
        }?;
        *builder = Some(Box::new(everbloom_builder(started)));
        Ok(())
    })
}

/// Adds a key. Repeats take no room in the store.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn everbloom_builder_add(
    builder: Option<&mut everbloom_builder>,
    key: *const c_void,
    key_length: usize,
    error: Option<&mut MaybeUninit<Box<everbloom_error>>>,
) -> everbloom_status {
    guard(error, || {
        // SAFETY: everbloom.h requires the caller's pointers to be null or valid.
        let key = unsafe { pointer::bytes(key, key_length, "key") }?;
        inner(builder)?.add(key)
    })
}

/// Adds each key.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn everbloom_builder_add_batch(
    builder: Option<&mut everbloom_builder>,
    keys: *const everbloom_key,
    count: usize,
    error: Option<&mut MaybeUninit<Box<everbloom_error>>>,
) -> everbloom_status {
    // SAFETY: everbloom.h requires the caller's pointers to be null or valid.
    let keys = unsafe { Pointers::new(keys, count) };
    guard(error, || inner(builder)?.add_batch(&keys?))
}

/// everbloom_builder_add_batch() for packed keys.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn everbloom_builder_add_packed(
    builder: Option<&mut everbloom_builder>,
    bytes: *const c_void,
    bytes_length: usize,
    offsets: *const u64,
    count: usize,
    error: Option<&mut MaybeUninit<Box<everbloom_error>>>,
) -> everbloom_status {
    // SAFETY: everbloom.h requires the caller's pointers to be null or valid.
    let keys = unsafe { Packed::new(bytes, bytes_length, offsets, count) };
    guard(error, || inner(builder)?.add_batch(&keys?))
}

/// Lets the builder finish with no keys. That is refused by default, so that a failed download cannot
/// replace a list with an empty one.
#[unsafe(no_mangle)]
pub extern "C" fn everbloom_builder_allow_empty(
    builder: Option<&mut everbloom_builder>,
    error: Option<&mut MaybeUninit<Box<everbloom_error>>>,
) -> everbloom_status {
    guard(error, || {
        inner(builder).map(|builder| {
            builder.allow_empty();
        })
    })
}

/// Sets the new store's bookmark, of up to EVERBLOOM_MAX_BOOKMARK_BYTES.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn everbloom_builder_set_bookmark(
    builder: Option<&mut everbloom_builder>,
    bookmark: *const c_void,
    bookmark_length: usize,
    error: Option<&mut MaybeUninit<Box<everbloom_error>>>,
) -> everbloom_status {
    guard(error, || {
        // SAFETY: everbloom.h requires the caller's pointers to be null or valid.
        let bookmark = unsafe { pointer::bytes(bookmark, bookmark_length, "bookmark") }?;
        inner(builder)?.set_bookmark(bookmark)
    })
}

/// Makes the store, which appears whole or not at all. The builder is freed even if this fails.
/// Progress is in keys. `stats` may be NULL, or receives a description of the store, for
/// everbloom_stats_free().
#[unsafe(no_mangle)]
pub unsafe extern "C" fn everbloom_builder_finish(
    builder: Option<Box<everbloom_builder>>,
    progress: everbloom_progress,
    context: *mut c_void,
    stats: Option<&mut MaybeUninit<*mut everbloom_stats>>,
    error: Option<&mut MaybeUninit<Box<everbloom_error>>>,
) -> everbloom_status {
    // SAFETY: everbloom.h requires the caller's pointers to be null or valid.
    let progress = unsafe { reporter(progress, context) };
    guard(error, || {
        ship(stats, || required(builder, "builder")?.0.finish(progress))
    })
}

/// Abandons a builder, leaving nothing behind on disk.
#[unsafe(no_mangle)]
pub extern "C" fn everbloom_builder_free(builder: Option<Box<everbloom_builder>>) {
    discard(builder);
}
