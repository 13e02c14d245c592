//! Reading and writing the words of a sub-filter's file that change while others read them.
//!
//! A reader's map is read-only, and Rust defines only relaxed loads on such memory. So the loads
//! here are relaxed, and fences give the ordering.

use crate::atomic::Ordering::{Acquire, Relaxed, Release};
use crate::atomic::{AtomicU64, fence};

/// Loads a word, and makes whatever was written before it visible too.
#[inline(always)]
pub fn load(word: &AtomicU64) -> u64 {
    let value = word.load(Relaxed);
    fence(Acquire);
    value
}

/// Changes the state word. Whoever sees the new state sees all earlier writes, and whoever sees a
/// later write sees the new state.
pub fn store_state(state: &AtomicU64, value: u64) {
    state.store(value, Release);
    fence(Release);
}

/// Runs `read` until the state word is the same before and after it, as a seqlock's reader does.
/// `read` gets that word.
pub fn with_steady_state<T>(state: &AtomicU64, mut read: impl FnMut(u64) -> T) -> T {
    loop {
        let before = load(state);
        let result = read(before);
        fence(Acquire);
        if load(state) == before {
            return result;
        }
    }
}

/// Stores a page's checksum entry, after the bits that it describes.
pub fn store_entry(entry: &AtomicU64, value: u64) {
    entry.store(value, Release);
}

/// Returns a page's checksum entry, and then lets `copy` read the page. In this order the copy has
/// at least the bits that the entry describes.
pub fn entry_before_page(entry: &AtomicU64, copy: impl FnOnce()) -> u64 {
    let value = load(entry);
    copy();
    value
}
