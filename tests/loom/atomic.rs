//! Stands in for `src/atomic.rs`, with types that loom can watch.

use std::cell::{Cell, OnceCell};

pub use loom::sync::atomic::{AtomicU64, AtomicUsize, Ordering, fence};

pub fn cleared_flags(count: usize) -> Option<Box<[AtomicBool]>> {
    Some((0..count).map(|_| AtomicBool::default()).collect())
}

#[derive(Default)]
pub struct AtomicBool(loom::sync::atomic::AtomicBool);

impl AtomicBool {
    pub fn load(&self, order: Ordering) -> bool {
        self.0.load(order)
    }

    /// Loom lets a plain store fall between the read and the write of another thread's swap, which
    /// no processor does. It orders two swaps correctly, and this one acquires nothing.
    pub fn store(&self, value: bool, order: Ordering) {
        self.0.swap(value, order);
    }

    pub fn swap(&self, value: bool, order: Ordering) -> bool {
        self.0.swap(value, order)
    }
}

/// `once_cell::race::OnceBox`, with the same orderings, and an index in place of the pointer.
///
/// Loom runs all of a model's threads on one real thread, so plain cells can hold the values.
pub struct OnceBox<T> {
    winner: AtomicUsize,
    offers: [OnceCell<Box<T>>; loom::MAX_THREADS],
    offered: Cell<usize>,
}

const UNSET: usize = usize::MAX;

impl<T> OnceBox<T> {
    pub fn new() -> Self {
        Self {
            winner: AtomicUsize::new(UNSET),
            offers: Default::default(),
            offered: Cell::new(0),
        }
    }

    pub fn get(&self) -> Option<&T> {
        let winner = self.winner.load(Ordering::Acquire);
        Some(self.offers.get(winner)?.get()?)
    }

    pub fn set(&self, value: Box<T>) -> Result<usize, usize> {
        let own = self.offered.replace(self.offered.get() + 1);
        self.offers[own].get_or_init(|| value);
        (self.winner).compare_exchange(UNSET, own, Ordering::Release, Ordering::Acquire)
    }
}
