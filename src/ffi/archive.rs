//! Export and import, with a path or with the caller's stream.

use std::ffi::{c_char, c_int, c_void};
use std::io::{self, Read, Write};
use std::mem::MaybeUninit;

use super::error::{everbloom_error, guard};
use super::options::{everbloom_ship_options, ship_options};
use super::pointer::{self, required};
use super::progress::{everbloom_progress, reporter};
use super::ship::ship;
use super::stats::everbloom_stats;
use super::status::everbloom_status;

/// Takes all `length` bytes, along with the `stream` that you passed beside it. It returns 0, or an
/// errno that makes the call fail. It runs on the calling thread, and must return. Added after 0.1.
pub type everbloom_sink =
    Option<unsafe extern "C" fn(stream: *mut c_void, bytes: *const c_void, length: usize) -> c_int>;

/// Puts up to `capacity` bytes in `buffer`, and their number in `length`, where 0 means the end.
/// Otherwise it is like everbloom_sink. Added after 0.1.
pub type everbloom_source = Option<
    unsafe extern "C" fn(
        stream: *mut c_void,
        buffer: *mut c_void,
        capacity: usize,
        length: *mut usize,
    ) -> c_int,
>;

fn outcome(errno: c_int) -> io::Result<()> {
    match errno {
        0 => Ok(()),
        // Rust would repeat the call, though the stream may have moved on.
        libc::EINTR => Err(io::Error::other("the stream was interrupted")),
        _ => Err(io::Error::from_raw_os_error(errno)),
    }
}

struct Sink<F>(F);

impl<F: FnMut(&[u8]) -> c_int> Write for Sink<F> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        outcome(self.0(bytes)).map(|()| bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

struct Source<F>(F);

impl<F: FnMut(&mut [u8], &mut usize) -> c_int> Read for Source<F> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let mut length = 0;
        outcome(self.0(buffer, &mut length))?;
        match length <= buffer.len() {
            true => Ok(length),
            false => Err(io::Error::other(
                "the source gave more than its buffer holds",
            )),
        }
    }
}

/// Writes a verified snapshot of the store at `path` to `file`, as a plain tar for everbloom_import().
/// It works beside a live writer, as everbloom_snapshot() does. A closed store that is no window gives
/// the same bytes each time. The file appears whole or not at all. It replaces an earlier export, and
/// any other file only if `options` say so. Progress is in bytes. `options` and `stats` are as for
/// everbloom_snapshot(). Added after 0.1.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn everbloom_export(
    path: *const c_char,
    file: *const c_char,
    options: *const everbloom_ship_options,
    progress: everbloom_progress,
    context: *mut c_void,
    stats: Option<&mut MaybeUninit<*mut everbloom_stats>>,
    error: Option<&mut MaybeUninit<Box<everbloom_error>>>,
) -> everbloom_status {
    // SAFETY: everbloom.h requires the caller's pointers to be null or valid.
    let export = || unsafe {
        crate::export(
            pointer::path(path, "path")?,
            pointer::path(file, "file")?,
            &ship_options(options)?,
            reporter(progress, context),
        )
    };
    guard(error, || ship(stats, export))
}

/// everbloom_export() to a stream. Nothing is sent until a whole copy is in the directory for
/// temporary files (TMPDIR), which must have room for it. Added after 0.1.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn everbloom_export_to(
    path: *const c_char,
    sink: everbloom_sink,
    stream: *mut c_void,
    progress: everbloom_progress,
    context: *mut c_void,
    stats: Option<&mut MaybeUninit<*mut everbloom_stats>>,
    error: Option<&mut MaybeUninit<Box<everbloom_error>>>,
) -> everbloom_status {
    // SAFETY: everbloom.h requires the caller's pointers to be null or valid, and the sink gets the
    // address and length of a slice.
    let export = || unsafe {
        let sink = required(sink, "sink")?;
        crate::export_to(
            pointer::path(path, "path")?,
            Sink(|bytes: &[u8]| sink(stream, bytes.as_ptr().cast(), bytes.len())),
            reporter(progress, context),
        )
    };
    guard(error, || ship(stats, export))
}

/// Makes the store that everbloom_export() wrote to `file` appear at `destination`, whole or not at
/// all. Every byte is checked first. It gives EVERBLOOM_NOT_A_STORE for a file that is no export, and
/// EVERBLOOM_DAMAGED for one that is corrupt or cut short. Progress is in bytes, and its total grows as
/// the archive tells more. `options` and `stats` are as for everbloom_snapshot(). Added after 0.1.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn everbloom_import(
    file: *const c_char,
    destination: *const c_char,
    options: *const everbloom_ship_options,
    progress: everbloom_progress,
    context: *mut c_void,
    stats: Option<&mut MaybeUninit<*mut everbloom_stats>>,
    error: Option<&mut MaybeUninit<Box<everbloom_error>>>,
) -> everbloom_status {
    // SAFETY: everbloom.h requires the caller's pointers to be null or valid.
    let import = || unsafe {
        crate::import(
            pointer::path(file, "file")?,
            pointer::path(destination, "destination")?,
            &ship_options(options)?,
            reporter(progress, context),
        )
    };
    guard(error, || ship(stats, import))
}

/// everbloom_import() from a stream, which is read to its end. For a compressed file, let the source
/// decompress it. After EVERBLOOM_LOCKED, nothing has been read. Added after 0.1.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn everbloom_import_from(
    source: everbloom_source,
    stream: *mut c_void,
    destination: *const c_char,
    options: *const everbloom_ship_options,
    progress: everbloom_progress,
    context: *mut c_void,
    stats: Option<&mut MaybeUninit<*mut everbloom_stats>>,
    error: Option<&mut MaybeUninit<Box<everbloom_error>>>,
) -> everbloom_status {
    // SAFETY: everbloom.h requires the caller's pointers to be null or valid, and the source gets the
    // address and length of a slice.
    let import = || unsafe {
        let source = required(source, "source")?;
        crate::import_from(
            Source(|buffer: &mut [u8], length: &mut usize| {
                source(stream, buffer.as_mut_ptr().cast(), buffer.len(), length)
            }),
            pointer::path(destination, "destination")?,
            &ship_options(options)?,
            reporter(progress, context),
        )
    };
    guard(error, || ship(stats, import))
}
