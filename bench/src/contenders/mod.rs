//! The filters that are compared, each behind the same two calls.

mod boost;
pub mod floor;
mod others;
mod ours;
mod split_block;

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

/// Makes an empty contender for this many keys. Those that grow do not look at the number.
pub type Start = fn(usize) -> Box<dyn Contender>;

pub const BATCHED: &str = "everbloom, batches";
pub const SINGLE: &str = "everbloom, one key a call";
pub const SPLIT_BLOCK: &str = "split-block chain";
pub const PREFETCHED: &str = "split-block chain, prefetched";
pub const GROWABLE: &str = "growable-bloom-filter";
pub const FIXED: &str = "everbloom, told the size";
pub const BOOST: &str = "Boost.Bloom, told the size";
pub const FASTBLOOM: &str = "fastbloom, told the size";

pub const ALL: [(&str, Start); 8] = [
    (BATCHED, ours::batched),
    (SINGLE, ours::single),
    (SPLIT_BLOCK, split_block::plain),
    (PREFETCHED, split_block::prefetched),
    (GROWABLE, others::growable),
    (FIXED, ours::fixed),
    (BOOST, boost::start),
    (FASTBLOOM, others::fastbloom),
];

/// The fastest hash that a peer can be given: one multiplication, where ours is XXH3-128.
#[inline]
fn peer_hash(key: &Key) -> u64 {
    foldhash::fast::FixedState::with_seed(1).hash_one(u128::from_le_bytes(*key))
}

#[inline]
fn each(keys: &[Key], answers: &mut [bool], mut answer: impl FnMut(&Key) -> bool) {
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

/// Hashes a batch, asking for its keys ahead as everbloom does.
#[inline(always)]
fn hash_all(keys: &[Key], hash: impl Fn(&Key) -> u64) -> Vec<u64> {
    const AHEAD: usize = 128;
    let hash = |key: &Key| {
        prefetch(std::ptr::from_ref(key).wrapping_add(AHEAD).cast());
        hash(key)
    };
    keys.iter().map(hash).collect()
}

/// Visits each item in order, after asking for the line of one as far ahead as everbloom does.
#[inline(always)]
fn sweep<T: Copy>(items: &[T], line: impl Fn(T) -> *const u8, mut visit: impl FnMut(usize, T)) {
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
