//! Keeps a closed standard input or output from acting like /dev/null.
//!
//! Before `main`, Rust's runtime opens /dev/null on each standard descriptor that is closed. Lines
//! would then vanish, and missing input would pass for empty input. So a constructor gets there
//! first, and opens /dev/null in the wrong direction: the number is taken, so that no file of a
//! store can get it, but every read or write still fails with `EBADF`.

#![allow(unsafe_code)]

// SAFETY: the loader calls each entry of this section as a C function, before `main`. This one
// ignores any arguments, and uses nothing that Rust's runtime has yet to set up.
#[cfg_attr(target_os = "linux", unsafe(link_section = ".init_array"))]
#[cfg_attr(target_os = "macos", unsafe(link_section = "__DATA,__mod_init_func"))]
#[used]
static CONSTRUCTOR: extern "C" fn() = occupy_closed_descriptors;

extern "C" fn occupy_closed_descriptors() {
    // `open` gives the lowest free descriptor, so the order matters.
    for (descriptor, wrong_direction) in [
        (libc::STDIN_FILENO, libc::O_WRONLY),
        (libc::STDOUT_FILENO, libc::O_RDONLY),
    ] {
        // SAFETY: `F_GETFD` takes no argument and accepts any number, and the path is a C string.
        unsafe {
            if libc::fcntl(descriptor, libc::F_GETFD) == -1 {
                libc::open(c"/dev/null".as_ptr(), wrong_direction);
            }
        }
    }
}
