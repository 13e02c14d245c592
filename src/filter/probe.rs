//! Testing and setting keys in one sub-filter's lines, written once for all kernels.

use super::hash::Hash;
use super::kernel::{Line, Simd};
use super::page::LINES_PER_PAGE;

/// How many lines a sweep fetches ahead of the one that it tests.
const LOOKAHEAD: usize = 128;

#[derive(Clone, Copy)]
pub struct Lines<'a> {
    lines: &'a [Line],
    per_key: u32,
}

impl<'a> Lines<'a> {
    #[inline(always)]
    pub fn new(lines: &'a [Line], per_key: u32) -> Self {
        Self { lines, per_key }
    }

    pub fn page(self, page: usize) -> &'a [Line; LINES_PER_PAGE] {
        &self.lines.as_chunks().0[page]
    }

    #[inline(always)]
    pub fn page_of(self, hash: Hash) -> usize {
        hash.index(self.lines.len()) / LINES_PER_PAGE
    }

    #[inline(always)]
    fn line(self, hash: Hash) -> &'a Line {
        &self.lines[hash.index(self.lines.len())]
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
        self.line(hash).prefetch();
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
        simd.covers(simd.load(self.line(hash)), simd.mask(hash))
    }

    /// Sets a key's bits, and says whether any was missing. `changed` gets the page of each line
    /// after it is written. A line that has the bits is not written, so its page stays clean.
    #[inline(always)]
    pub fn set(self, simd: impl Simd, first: Hash, mut changed: impl FnMut(usize)) -> bool {
        let mut new = false;
        for hash in self.hashes(first) {
            let line = self.line(hash);
            let (bits, mask) = (simd.load(line), simd.mask(hash));
            if !simd.covers(bits, mask) {
                simd.store_union(line, bits, mask);
                changed(self.page_of(hash));
                new = true;
            }
        }
        new
    }

    /// Tests one line for each hash, in order, and gives `answer` the position and the result.
    #[inline(always)]
    pub fn sweep(self, simd: impl Simd, hashes: &[Hash], mut answer: impl FnMut(usize, bool)) {
        for &hash in hashes.iter().take(LOOKAHEAD) {
            self.prefetch(hash);
        }
        for (at, &hash) in hashes.iter().enumerate() {
            if let Some(&later) = hashes.get(at + LOOKAHEAD) {
                self.prefetch(later);
            }
            answer(at, self.matches(simd, hash));
        }
    }

    /// Sets keys in order for as long as `proceed`, given each one's position and whether it was
    /// new, returns true. Returns how many were set.
    #[inline(always)]
    pub fn set_each(
        self,
        simd: impl Simd,
        hashes: &[Hash],
        mut changed: impl FnMut(usize),
        mut proceed: impl FnMut(usize, bool) -> bool,
    ) -> usize {
        let lookahead = LOOKAHEAD / self.per_key as usize;
        for &hash in hashes.iter().take(lookahead) {
            self.prefetch_key(hash);
        }
        for (at, &hash) in hashes.iter().enumerate() {
            if let Some(&later) = hashes.get(at + lookahead) {
                self.prefetch_key(later);
            }
            if !proceed(at, self.set(simd, hash, &mut changed)) {
                return at + 1;
            }
        }
        hashes.len()
    }
}
