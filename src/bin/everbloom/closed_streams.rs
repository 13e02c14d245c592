//! Keeps a closed standard input or output from acting like /dev/null.
//!
//! Before `main`, Rust's runtime opens /dev/null on each standard descriptor that is closed. Lines
//! would then vanish, and missing input would pass for empty input. So a constructor gets there
//! first, and opens something in the wrong direction: the number is taken, so that no file of a
//! store can get it, but every read or write still fails with `EBADF`.

#![allow(unsafe_code)]

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

static STDIN_WAS_CLOSED: AtomicBool = AtomicBool::new(false);

// SAFETY: the loader calls each entry of this section as a C function, before `main`. This one
// ignores any arguments, and uses nothing that Rust's runtime has yet to set up.
#[cfg_attr(target_os = "linux", unsafe(link_section = ".init_array"))]
#[cfg_attr(target_os = "macos", unsafe(link_section = "__DATA,__mod_init_func"))]
#[used]
static CONSTRUCTOR: extern "C" fn() = occupy_closed_descriptors;

extern "C" fn occupy_closed_descriptors() {
    // Each new descriptor is the lowest free one, so the order matters.
    // SAFETY: `F_GETFD` takes no argument and accepts any number, `ends` has room for a pipe's two
    // descriptors, which nothing else owns, and the path is a C string.
    unsafe {
        // Unlike /dev/null, a new pipe can be told from every file that the user may name.
        let mut ends = [0; 2];
        if libc::fcntl(libc::STDIN_FILENO, libc::F_GETFD) == -1
            && libc::pipe(ends.as_mut_ptr()) == 0
        {
            libc::dup2(ends[1], libc::STDIN_FILENO);
            libc::close(ends[1]);
            STDIN_WAS_CLOSED.store(true, Relaxed);
        }
        if libc::fcntl(libc::STDOUT_FILENO, libc::F_GETFD) == -1 {
            libc::open(c"/dev/null".as_ptr(), libc::O_RDONLY);
        }
    }
}

pub fn stdin_was_closed() -> bool {
    STDIN_WAS_CLOSED.load(Relaxed)
}
