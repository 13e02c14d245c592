//! Lets a test look at a store between the steps of a writer, by standing in for libc's `msync`.
//!
//! A writer flushes a map after each change of state, so no state goes unseen.

#![allow(unsafe_code)]

use std::ffi::{c_int, c_void};
use std::sync::{Mutex, MutexGuard, PoisonError};

type Observer = Box<dyn FnMut() + Send>;

static OBSERVER: Mutex<Option<Observer>> = Mutex::new(None);

/// Each test holds this, because the observer would see the flushes of the others too.
pub fn alone() -> MutexGuard<'static, ()> {
    static TURN: Mutex<()> = Mutex::new(());
    let turn = TURN.lock().unwrap_or_else(PoisonError::into_inner);
    observe(None);
    turn
}

/// Calls `observer` before each flush of a map, on any thread. It must not use a writer.
pub fn observe(observer: Option<Observer>) {
    *OBSERVER.lock().unwrap() = observer;
}

// SAFETY: this has the signature of the function that it replaces. These tests cut no power, so
// nothing depends on the flush that it leaves out.
#[unsafe(no_mangle)]
extern "C" fn msync(_address: *mut c_void, _length: usize, _flags: c_int) -> c_int {
    if let Some(observer) = &mut *OBSERVER.lock().unwrap() {
        observer();
    }
    0
}
