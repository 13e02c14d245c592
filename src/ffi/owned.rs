//! Results that the library allocates and C reads through plain pointers.

use std::any::Any;
use std::ffi::{CString, c_char};
use std::ptr;

pub(super) fn c_string(text: &str) -> CString {
    CString::new(text.replace('\0', "\\0")).unwrap_or_default()
}

/// Owns whatever a result points to. It holds vectors, whose contents stay put when they move.
#[derive(Default)]
pub(super) struct Arena(Vec<Box<dyn Any>>);

impl Arena {
    pub(super) fn array<T: 'static>(&mut self, values: Vec<T>) -> *const T {
        let start = if values.is_empty() {
            ptr::null()
        } else {
            values.as_ptr()
        };
        self.0.push(Box::new(values));
        start
    }

    /// An array of pointers, so that C's indexing does not depend on the size of `T`.
    pub(super) fn list<T: 'static>(&mut self, values: Vec<T>) -> *const *const T {
        let pointers = values.iter().map(ptr::from_ref).collect();
        self.array(values);
        self.array(pointers)
    }

    pub(super) fn text(&mut self, text: &str) -> *const c_char {
        self.array(c_string(text).into_bytes_with_nul()).cast()
    }
}

/// cbindgen:ignore
#[repr(C)]
struct Owned<T> {
    result: T,
    arena: Arena,
}

/// Allocates a result together with all that it points to. [`free`] releases both.
pub(super) fn allocate<T>(make: impl FnOnce(&mut Arena) -> T) -> *mut T {
    let mut arena = Arena::default();
    let result = make(&mut arena);
    Box::into_raw(Box::new(Owned { result, arena })).cast()
}

/// # Safety
/// `result` is null, or came from [`allocate`] and is not used again.
pub(super) unsafe fn free<T>(result: *mut T) {
    if !result.is_null() {
        // SAFETY: `allocate` made this pointer from a `Box<Owned<T>>`.
        drop(unsafe { Box::from_raw(result.cast::<Owned<T>>()) });
    }
}
