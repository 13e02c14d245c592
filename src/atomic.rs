//! The types that the lock-free code is written against. The model checker in `tests/loom`
//! compiles that same code with a stand-in for this module.

pub use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering, fence};

pub use once_cell::race::OnceBox;
use zerocopy::FromZeros;

/// Flags that are all false, or `None` if memory is short. Those that are never set take no memory.
pub fn cleared_flags(count: usize) -> Option<Box<[AtomicBool]>> {
    <[AtomicBool]>::new_box_zeroed_with_elems(count).ok()
}
