//! Keeps the library's code mapped after `dlclose`.
//!
//! Rust's standard library registers destructors that run when a thread exits, and never withdraws
//! them. If the code were unmapped by then, the thread would crash. The linker's `-z nodelete` would
//! not help a plugin that links the static library, so the library asks for the same as it is loaded.
//!
//! Only glibc needs this: musl never unloads, and macOS keeps any library that has thread-locals.

use std::ffi::{c_char, c_int, c_void};
use std::mem::{MaybeUninit, transmute};

type Dlopen = unsafe extern "C" fn(*const c_char, c_int) -> *mut c_void;

#[used]
#[unsafe(link_section = ".init_array")]
static AT_LOAD: extern "C" fn() = stay_loaded;

extern "C" fn stay_loaded() {
    // SAFETY: `getauxval` has no preconditions.
    let program_headers = unsafe { libc::getauxval(libc::AT_PHDR) } as *const c_void;
    let (Some(ours), Some(program)) = (
        object_at(stay_loaded as *const c_void),
        object_at(program_headers),
    ) else {
        return; // A fully static program has no loader.
    };
    if ours.dli_fbase == program.dli_fbase {
        return; // The program itself is never unloaded.
    }
    // Naming `dlopen` directly would make glibc warn in every fully static link.
    // SAFETY: the name ends with a NUL, and the result is null or a function of this type.
    let dlopen: Option<Dlopen> =
        unsafe { transmute(libc::dlsym(libc::RTLD_DEFAULT, c"dlopen".as_ptr())) };
    if let Some(dlopen) = dlopen {
        let flags = libc::RTLD_LAZY | libc::RTLD_NOLOAD | libc::RTLD_NODELETE;
        // SAFETY: the name is the loader's own, and with `RTLD_NOLOAD` no new code runs.
        unsafe { dlopen(ours.dli_fname, flags) };
    }
}

/// Describes the shared object or program that holds `address`.
fn object_at(address: *const c_void) -> Option<libc::Dl_info> {
    let mut info = MaybeUninit::uninit();
    // SAFETY: `dladdr` accepts any address, and fills `info` unless it returns 0.
    unsafe { (libc::dladdr(address, info.as_mut_ptr()) != 0).then(|| info.assume_init()) }
}
