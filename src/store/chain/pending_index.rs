//! A hash table from keys to their slots in the log, which threads and processes use without a lock.
//!
//! A bucket is one cache line: 15 entries of 32 bits, and an overflow mark. An entry is a slot's
//! number under a *tag* of bits from the key's hash, and zero is free. The table only says where to
//! look. The log has the whole hash.
//!
//! When a bucket is full, a new entry goes to the next one, and a copy of it stays behind as the
//! mark. Entries leave oldest first, so a mark lasts as long as any entry that passed it.

use crate::atomic::Ordering::{AcqRel, Acquire, Relaxed};
use crate::atomic::{AtomicU64, fence};

pub const BUCKET_WORDS: usize = 8;
const MARK: usize = 2 * BUCKET_WORDS - 1;

/// Where a key's entry goes.
#[derive(Clone, Copy)]
pub struct Spot {
    pub bucket: usize,
    /// Not zero, and with no bits in the slot's mask.
    pub tag: u32,
}

#[derive(Clone, Copy)]
pub struct Index<'a> {
    pub buckets: &'a [[AtomicU64; BUCKET_WORDS]],
    /// The bits of an entry that hold the slot's number.
    pub slot_mask: u32,
}

#[inline(always)]
fn half(word: u64, place: usize) -> u32 {
    (word >> (place % 2 * 32)) as u32
}

/// Whether a search has anything to do in a bucket with these words. It compiles to a few vector
/// instructions, and settles nearly every absent key.
#[inline(always)]
pub fn needs_search(words: [u64; BUCKET_WORDS], tag: u32, slot_mask: u32) -> bool {
    let entries: [u32; 2 * BUCKET_WORDS] = zerocopy::transmute!(words);
    let mut found = false;
    for (place, entry) in entries.into_iter().enumerate() {
        let is_mark = place == MARK;
        found |= (entry & if is_mark { u32::MAX } else { !slot_mask }
            == if is_mark { 0 } else { tag })
            != is_mark;
    }
    found
}

/// The slot of one of the entries in these words that have the tag, or else zero. It is a guess
/// that is nearly always right for a key that is there.
#[inline(always)]
pub fn likely_slot(words: [u64; BUCKET_WORDS], tag: u32, slot_mask: u32) -> u32 {
    let entries: [u32; 2 * BUCKET_WORDS] = zerocopy::transmute!(words);
    let slots = entries.map(|entry| {
        if entry & !slot_mask == tag {
            entry & slot_mask
        } else {
            0
        }
    });
    slots.into_iter().fold(0, u32::max)
}

impl<'a> Index<'a> {
    fn buckets_from(self, first: usize) -> impl Iterator<Item = &'a [AtomicU64; BUCKET_WORDS]> {
        let (before, after) = self.buckets.split_at(first);
        after.iter().chain(before)
    }

    /// The slots of the entries that have this tag. What was written to a slot before its entry was
    /// added is visible.
    pub fn candidates(self, spot: Spot) -> impl Iterator<Item = u32> {
        let mut goes_on = true;
        let buckets = self.buckets_from(spot.bucket).map_while(move |bucket| {
            let words = goes_on.then(|| bucket.each_ref().map(|word| word.load(Relaxed)))?;
            fence(Acquire);
            goes_on = half(words[MARK / 2], MARK) != 0;
            Some(words)
        });
        buckets
            .flat_map(|words| (0..MARK).map(move |place| half(words[place / 2], place)))
            .filter(move |entry| entry & !self.slot_mask == spot.tag)
            .map(move |entry| entry & self.slot_mask)
    }

    /// Adds an entry, unless it is there. Threads may race to add the same ones.
    pub fn add(self, spot: Spot, slot: u32) {
        let entry = spot.tag | slot;
        for bucket in self.buckets_from(spot.bucket) {
            for place in 0..MARK {
                let before = replace(bucket, place, |old| (old == 0).then_some(entry));
                if before == 0 || before == entry {
                    return;
                }
            }
            replace(bucket, MARK, |_| Some(entry));
        }
        unreachable!("the table has more entries than the log has slots");
    }

    /// Removes the entries and marks whose slots `is_freed`. One thread may add entries meanwhile.
    pub fn sweep(self, is_freed: impl Fn(u32) -> bool) {
        let keep = |entry: u32| match entry != 0 && is_freed(entry & self.slot_mask) {
            true => 0,
            false => u64::from(entry),
        };
        for word in self.buckets.as_flattened() {
            let _ = word.fetch_update(AcqRel, Relaxed, |old| {
                Some(keep(half(old, 1)) << 32 | keep(half(old, 0))).filter(|&new| new != old)
            });
        }
    }
}

/// Changes one entry of a bucket, if `change` gives a new one. Returns what it was.
#[inline(always)]
fn replace(
    bucket: &[AtomicU64; BUCKET_WORDS],
    place: usize,
    change: impl Fn(u32) -> Option<u32>,
) -> u32 {
    let shift = place % 2 * 32;
    let (Ok(before) | Err(before)) = bucket[place / 2].fetch_update(AcqRel, Acquire, |word| {
        let entry = change(half(word, place))?;
        Some(word & !(u64::from(u32::MAX) << shift) | u64::from(entry) << shift)
    });
    half(before, place)
}
