//! Finding and repairing damage.

use std::ffi::{c_char, c_void};
use std::mem::MaybeUninit;
use std::ptr::null_mut;

use super::error::{everbloom_error, guard};
use super::options::{everbloom_repair_options, repair_options};
use super::owned::{Arena, allocate, free};
use super::pointer::{self, preset, required};
use super::progress::{everbloom_progress, reporter};
use super::status::everbloom_status;
use crate::Damage;

/// One damaged part of a store. It belongs to the result that points to it.
#[repr(C)]
pub struct everbloom_damage {
    /// The size of this struct in the library.
    pub size: usize,
    /// The file's name within the store.
    pub file: *const c_char,
    /// The offset of the first damaged byte.
    pub start: u64,
    /// The offset just past the last.
    pub end: u64,
    /// What is wrong, in words.
    pub problem: *const c_char,
}

/// What everbloom_verify() found. You own it, and free it with everbloom_verification_free().
/// Threads may share it.
#[repr(C)]
pub struct everbloom_verification {
    /// The size of this struct in the library.
    pub size: usize,
    /// How many bytes were checked.
    pub bytes: u64,
    /// How many parts are damaged: 0 if the store is sound.
    pub damage_count: usize,
    /// The damaged parts.
    pub damage: *const *const everbloom_damage,
}

/// What everbloom_repair() did, or would do in a dry run. You own it, and free it with
/// everbloom_repair_report_free(). Threads may share it.
#[repr(C)]
pub struct everbloom_repair_report {
    /// The size of this struct in the library.
    pub size: usize,
    /// How many parts were damaged: 0 if the store was sound.
    pub damage_count: usize,
    /// The damaged parts.
    pub damage: *const *const everbloom_damage,
    /// How many pages were filled with ones.
    pub filled_pages: u64,
    /// The error rate that the store was made with.
    pub promised_error_rate: f64,
    /// The error rate after the repair, once the present sub-filters are full.
    pub compound_error_rate: f64,
    /// 1 if that is worse than the promised rate, otherwise 0.
    pub exceeds_promised_rate: u64,
}

fn export_damage(damage: &[Damage], arena: &mut Arena) -> *const *const everbloom_damage {
    let parts = damage
        .iter()
        .map(|part| everbloom_damage {
            size: size_of::<everbloom_damage>(),
            file: arena.text(&part.file),
            start: part.bytes.start,
            end: part.bytes.end,
            problem: arena.text(&part.problem),
        })
        .collect();
    arena.list(parts)
}

/// Checks every byte of the store at `path`, also beside a live writer. EVERBLOOM_OK means that it
/// could look, not that the store is sound: test `damage_count`. Progress is in bytes.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn everbloom_verify(
    path: *const c_char,
    progress: everbloom_progress,
    context: *mut c_void,
    verification: Option<&mut MaybeUninit<*mut everbloom_verification>>,
    error: Option<&mut MaybeUninit<Box<everbloom_error>>>,
) -> everbloom_status {
    guard(error, || {
        let verification = required(preset(verification, null_mut()), "verification")?;
        // SAFETY: everbloom.h requires the caller's pointers to be null or valid.
        let found =
            unsafe { crate::verify(pointer::path(path, "path")?, reporter(progress, context)) }?;
        *verification = allocate(|arena| everbloom_verification {
            size: size_of::<everbloom_verification>(),
            bytes: found.bytes,
            damage_count: found.damage.len(),
            damage: export_damage(&found.damage, arena),
        });
        Ok(())
    })
}

/// Frees a verification, and all that it points to.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn everbloom_verification_free(verification: *mut everbloom_verification) {
    // SAFETY: everbloom.h allows only a result of this library here, and each comes from `allocate`.
    unsafe { free(verification) }
}

/// Repairs the store at `path` without ever losing a key: it fills damaged pages with ones, which
/// raises the error rate, and rebuilds a lost manifest or header. It can be interrupted and run again.
/// See EVERBLOOM_RATE_NOT_ACCEPTED and EVERBLOOM_KEYS_LOST. Progress is in bytes. `options` may be
/// NULL.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn everbloom_repair(
    path: *const c_char,
    options: *const everbloom_repair_options,
    progress: everbloom_progress,
    context: *mut c_void,
    report: Option<&mut MaybeUninit<*mut everbloom_repair_report>>,
    error: Option<&mut MaybeUninit<Box<everbloom_error>>>,
) -> everbloom_status {
    guard(error, || {
        let report = required(preset(report, null_mut()), "report")?;
        // SAFETY: everbloom.h requires the caller's pointers to be null or valid.
        let done = unsafe {
            crate::repair(
                pointer::path(path, "path")?,
                &repair_options(options)?,
                reporter(progress, context),
            )
        }?;
        *report = allocate(|arena| everbloom_repair_report {
            size: size_of::<everbloom_repair_report>(),
            damage_count: done.damage.len(),
            damage: export_damage(&done.damage, arena),
            filled_pages: done.filled_pages,
            promised_error_rate: done.promised_error_rate,
            compound_error_rate: done.compound_error_rate,
            exceeds_promised_rate: done.exceeds_promised_rate().into(),
        });
        Ok(())
    })
}

/// Frees a report, and all that it points to.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn everbloom_repair_report_free(report: *mut everbloom_repair_report) {
    // SAFETY: everbloom.h allows only a result of this library here, and each comes from `allocate`.
    unsafe { free(report) }
}
