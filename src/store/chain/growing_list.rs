//! A list that only gets longer, which threads read and extend without a lock.

use std::ops::Range;

use crate::atomic::Ordering::{Acquire, Release};
use crate::atomic::{AtomicUsize, OnceBox};

/// Holds from 1 to `N` items.
pub struct GrowingList<T, const N: usize> {
    /// The index of the last item. It rises only after that item's slot is set.
    last: AtomicUsize,
    slots: [OnceBox<T>; N],
}

impl<T, const N: usize> GrowingList<T, N> {
    pub fn new(first: T) -> Self {
        let list = Self {
            last: AtomicUsize::new(0),
            slots: std::array::from_fn(|_| OnceBox::new()),
        };
        list.set(0, first);
        list
    }

    /// Puts `item` at `index`, which must not leave a gap. If another thread has put an item there
    /// first, that one stays.
    pub fn set(&self, index: usize, item: T) {
        let _ = self.slots[index].set(Box::new(item));
        self.last.fetch_max(index, Release);
    }

    pub fn replace_last(&mut self, item: T) {
        let index = self.len() - 1;
        self.slots[index] = OnceBox::new();
        self.set(index, item);
    }

    #[inline(always)]
    pub fn len(&self) -> usize {
        self.last.load(Acquire) + 1
    }

    #[inline(always)]
    pub fn last(&self) -> &T {
        self.get(self.last.load(Acquire))
    }

    #[inline(always)]
    pub fn get(&self, index: usize) -> &T {
        Self::item(&self.slots[index])
    }

    #[inline(always)]
    pub fn range(&self, indexes: Range<usize>) -> impl DoubleEndedIterator<Item = &T> {
        self.slots[indexes].iter().map(Self::item)
    }

    #[inline(always)]
    fn item(slot: &OnceBox<T>) -> &T {
        slot.get().expect("the index is below the length")
    }
}
