//! The calls that every contender has, and the loops that several of them share.

use std::hash::BuildHasher;

use crate::workload::Key;

pub trait Contender {
    /// Adds keys. `answers` is there for those that say which were new.
    fn insert(&mut self, keys: &[Key], answers: &mut [bool]);
    fn contains(&self, keys: &[Key], present: &mut [bool]);
    fn bytes(&self) -> u64;
    /// Ends the inserts, outside the timing.
    fn finish(&mut self) {}
}

/// The fastest hash that a peer can be given: one multiplication, where ours is XXH3-128.
#[inline]
pub fn peer_hash(key: &Key) -> u64 {
    foldhash::fast::FixedState::with_seed(1).hash_one(u128::from_le_bytes(*key))
}

#[inline]
pub fn each(keys: &[Key], answers: &mut [bool], mut answer: impl FnMut(&Key) -> bool) {
    for (key, slot) in keys.iter().zip(answers) {
        *slot = answer(key);
    }
}

#[inline(always)]
fn prefetch(byte: *const u8) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch has no effect that the program can see, whatever the address.
    unsafe {
        std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T0 }>(byte.cast());
    }
    #[cfg(target_arch = "aarch64")]
    // SAFETY: as above.
    unsafe {
        std::arch::asm!("prfm pldl1keep, [{}]", in(reg) byte, options(nostack, readonly));
    }
}

/// Hashes a batch, prefetching its keys as everbloom does.
#[inline(always)]
pub fn hash_all(keys: &[Key], hash: impl Fn(&Key) -> u64) -> Vec<u64> {
    const AHEAD: usize = 128;
    let hash = |key: &Key| {
        prefetch(std::ptr::from_ref(key).wrapping_add(AHEAD).cast());
        hash(key)
    };
    keys.iter().map(hash).collect()
}

/// Visits each item in order, prefetching lines as far ahead as everbloom does.
#[inline(always)]
pub fn sweep<T: Copy>(items: &[T], line: impl Fn(T) -> *const u8, mut visit: impl FnMut(usize, T)) {
    const AHEAD: usize = 192;
    items
        .iter()
        .take(AHEAD)
        .for_each(|&item| prefetch(line(item)));
    for (at, &item) in items.iter().enumerate() {
        if let Some(&later) = items.get(at + AHEAD) {
            prefetch(line(later));
        }
        visit(at, item);
    }
}
