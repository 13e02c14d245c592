//! Facts about the library itself.

use std::ffi::{CStr, c_char};
use std::mem::MaybeUninit;

use super::error::{everbloom_error, guard};
use super::pointer::{preset, required};
use super::status::everbloom_status;

/// The library's version, such as "1.2.3", as a static string.
#[unsafe(no_mangle)]
pub extern "C" fn everbloom_version() -> *const c_char {
    concat!(env!("CARGO_PKG_VERSION"), "\0").as_ptr().cast()
}

/// Names the probe kernel that new handles use, "avx512", "avx2", "neon" or "portable", as a static
/// string. All kernels set the same bits. The environment variable EVERBLOOM_KERNEL overrides the
/// choice; this fails if it names one that cannot run here.
#[unsafe(no_mangle)]
pub extern "C" fn everbloom_kernel(
    name: Option<&mut MaybeUninit<*const c_char>>,
    error: Option<&mut MaybeUninit<Box<everbloom_error>>>,
) -> everbloom_status {
    const NAMES: [&CStr; 4] = [c"avx512", c"avx2", c"neon", c"portable"];
    guard(error, || {
        let name = required(preset(name, std::ptr::null()), "name")?;
        let kernel = crate::kernel()?;
        let known = NAMES.iter().find(|known| known.to_str() == Ok(kernel));
        *name = known.expect("every kernel is listed").as_ptr();
        Ok(())
    })
}
