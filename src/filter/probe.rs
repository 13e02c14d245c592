//! Testing and setting keys in one sub-filter's lines, written once for all kernels.

use super::hash::Hash;
use super::kernel::{Line, Simd, Span, prefetch};
use super::page::LINES_PER_PAGE;

/// How many lines a sweep fetches ahead of the one that it tests.
const LOOKAHEAD: usize = 128;

#[derive(Clone, Copy)]
pub struct Lines<'a> {
    lines: Span<'a>,
    per_key: u32,
}

impl<'a> Lines<'a> {
    #[inline(always)]
    pub fn new(lines: &'a [Line], per_key: u32) -> Self {
        let lines = Span::new(lines);
        Self { lines, per_key }
    }

    pub fn page(self, page: usize) -> &'a [Line; LINES_PER_PAGE] {
        &self.lines.all().as_chunks().0[page]
    }

    #[inline(always)]
    pub fn page_of(self, hash: Hash) -> usize {
        hash.index(self.lines.all().len()) / LINES_PER_PAGE
    }

    /// The hash of each of a key's lines.
    #[inline(always)]
    pub fn hashes(self, first: Hash) -> impl Iterator<Item = Hash> {
        let mut hash = first;
        (0..self.per_key).map(move |nth| {
            if nth > 0 {
                hash = hash.next();
            }
            hash
        })
    }

    #[inline(always)]
    pub fn prefetch(self, hash: Hash) {
        prefetch(self.lines.pick(hash));
    }

    #[inline(always)]
    pub fn prefetch_key(self, first: Hash) {
        for hash in self.hashes(first) {
            self.prefetch(hash);
        }
    }

    /// Whether one line has all of the bits of `hash`.
    #[inline(always)]
    pub fn matches(self, simd: impl Simd, hash: Hash) -> bool {
        simd.matches(self.lines, hash)
    }

    /// The same lines, if a key has one of them, with that count as a constant.
    #[inline(always)]
    pub fn if_one_a_key(self) -> Option<Self> {
        (self.per_key == 1).then_some(Self { per_key: 1, ..self })
    }

    /// Sets a key's bits, and says whether any was missing. `changed` gets the page of each line
    /// after it is written. A line that has the bits is not written, so its page stays clean.
    #[inline(always)]
    pub fn set(self, simd: impl Simd, first: Hash, mut changed: impl FnMut(usize)) -> bool {
        let mut new = false;
        for hash in self.hashes(first) {
            let line = self.lines.pick(hash);
            let (bits, mask) = (simd.load(line), simd.mask(hash));
            if !simd.covers(bits, mask) {
                simd.store_union(line, bits, mask);
                changed(self.page_of(hash));
                new = true;
            }
        }
        new
    }

    /// Tests one line for each hash.
    #[inline(always)]
    pub fn sweep(self, simd: impl Simd, hashes: &[Hash], matched: &mut [bool]) {
        let (first, later) = hashes.split_at(LOOKAHEAD.min(hashes.len()));
        for &hash in first {
            self.prefetch(hash);
        }
        for ((&hash, &later), matched) in hashes.iter().zip(later).zip(&mut *matched) {
            self.prefetch(later);
            *matched = self.matches(simd, hash);
        }
        for (&hash, matched) in hashes[later.len()..]
            .iter()
            .zip(&mut matched[later.len()..])
        {
            *matched = self.matches(simd, hash);
        }
    }

    /// Sets keys in order, and notes which were `held` already, until `room` of them have counted.
    /// Returns how many were set.
    #[inline(always)]
    pub fn set_each(
        self,
        simd: impl Simd,
        hashes: &[Hash],
        held: &mut [bool],
        room: &mut Room,
        changed: impl FnMut(usize),
    ) -> usize {
        // The fewer instructions a key takes, the more fetches are in flight. So the usual cases
        // get loops of their own, with the count as a constant.
        match self.per_key {
            1 => Self { per_key: 1, ..self }.set_in_order(simd, hashes, held, room, changed),
            2 => Self { per_key: 2, ..self }.set_in_order(simd, hashes, held, room, changed),
            _ => self.set_in_order(simd, hashes, held, room, changed),
        }
    }

    #[inline(always)]
    fn set_in_order(
        self,
        simd: impl Simd,
        hashes: &[Hash],
        held: &mut [bool],
        room: &mut Room,
        mut changed: impl FnMut(usize),
    ) -> usize {
        let Room {
            mut keys,
            counts_repeats,
        } = *room;
        let lookahead = LOOKAHEAD / self.per_key as usize;
        for &hash in hashes.iter().take(lookahead) {
            self.prefetch_key(hash);
        }
        let held = &mut held[..hashes.len()];
        let mut at = 0;
        while at < hashes.len() && keys > 0 {
            if let Some(&later) = hashes.get(at + lookahead) {
                self.prefetch_key(later);
            }
            let new = self.set(simd, hashes[at], &mut changed);
            held[at] = !new;
            keys -= u64::from(new | counts_repeats);
            at += 1;
        }
        room.keys = keys;
        at
    }
}

/// How many more keys a sub-filter takes.
#[derive(Clone, Copy)]
pub struct Room {
    pub keys: u64,
    /// Whether a key that was there already takes room too.
    pub counts_repeats: bool,
}
