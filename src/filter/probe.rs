//! Testing and setting keys in one sub-filter's lines, written once for all SIMD kernels.

use super::hash::Hash;
use super::kernel::{Line, Simd, Span, prefetch};
use super::page::LINES_PER_PAGE;

/// How many lines a sweep fetches ahead of the one that it tests.
const LOOKAHEAD: usize = 192;

/// The keys of a sweep, by index, and where the answer for each goes.
pub trait Probes {
    fn len(&self) -> usize;
    fn hash(&self, key: usize) -> Hash;
    /// Whether the key was found in a sub-filter that was searched earlier.
    fn is_found(&self, key: usize) -> bool;
    /// Records a key's answer. Keys are noted in order, at most once each. The sweep never reads that
    /// key or an earlier one again, so a list may be compacted in place.
    fn note(&mut self, key: usize, found: bool);
}

/// A sub-filter's lines, and how many of them each key uses.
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

    pub fn count(self) -> usize {
        self.lines.all().len()
    }

    pub fn per_key(self) -> usize {
        self.per_key as usize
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

    /// The same lines, as if each key used only its first line.
    #[inline(always)]
    pub fn first_only(self) -> Self {
        Self { per_key: 1, ..self }
    }

    /// The same lines, if each key uses only one. The compiler then knows that count, and drops the
    /// loop over a key's lines.
    #[inline(always)]
    pub fn if_one_a_key(self) -> Option<Self> {
        (self.per_key == 1).then_some(self.first_only())
    }

    /// The pages that hold the keys' lines and pass `wanted`, sorted and without repeats.
    pub fn pages(self, probes: &impl Probes, wanted: impl Fn(usize) -> bool) -> Vec<usize> {
        let mut pages = Vec::new();
        for key in 0..probes.len() {
            let own = self.hashes(probes.hash(key)).map(|hash| self.page_of(hash));
            own.filter(|&page| wanted(page))
                .for_each(|page| pages.push(page));
        }
        sorted_without_repeats(pages)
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

    /// Tests the first line of each key.
    #[inline(always)]
    pub fn sweep<P: Probes>(self, simd: impl Simd, probes: &mut P) {
        self.first_only().visit_prefetched(
            probes,
            #[inline(always)]
            |probes, key| {
                probes.note(key, self.matches(simd, probes.hash(key)));
                true
            },
        );
    }

    /// Sets the bits of the keys that are not found yet, until `room` runs out, and notes which had
    /// their bits already. Returns the index of the first key that did not fit, or the number of keys.
    #[inline(always)]
    pub fn set_each(
        self,
        simd: impl Simd,
        probes: &mut impl Probes,
        room: &mut Room,
        changed: impl FnMut(usize),
    ) -> usize {
        // The fewer instructions a key takes, the more cache misses overlap. So one and two lines a
        // key, the usual cases, get loops in which that number is a constant.
        match self.per_key {
            1 => self.first_only().set_in_order(simd, probes, room, changed),
            2 => Self { per_key: 2, ..self }.set_in_order(simd, probes, room, changed),
            _ => self.set_in_order(simd, probes, room, changed),
        }
    }

    #[inline(always)]
    fn set_in_order<P: Probes>(
        self,
        simd: impl Simd,
        probes: &mut P,
        room: &mut Room,
        mut changed: impl FnMut(usize),
    ) -> usize {
        let Room {
            mut keys,
            counts_repeats,
        } = *room;
        let visited = self.visit_prefetched(
            probes,
            #[inline(always)]
            |probes, key| {
                if probes.is_found(key) {
                    return true;
                }
                if keys == 0 {
                    return false;
                }
                if self.set(simd, probes.hash(key), &mut changed) {
                    probes.note(key, false);
                    keys -= 1;
                } else {
                    probes.note(key, true);
                    keys -= u64::from(counts_repeats);
                }
                true
            },
        );
        room.keys = keys;
        visited
    }

    /// Visits each key in order, while prefetching the lines of later ones. Stops when `visit` returns
    /// false, and returns that key's index, or else the number of keys.
    #[inline(always)]
    fn visit_prefetched<P: Probes>(
        self,
        probes: &mut P,
        mut visit: impl FnMut(&mut P, usize) -> bool,
    ) -> usize {
        let count = probes.len();
        let lead = LOOKAHEAD.div_ceil(self.per_key as usize);
        for key in 0..lead.min(count) {
            self.prefetch_key(probes.hash(key));
        }
        for later in lead..count {
            self.prefetch_key(probes.hash(later));
            if !visit(probes, later - lead) {
                return later - lead;
            }
        }
        for key in count.saturating_sub(lead)..count {
            if !visit(probes, key) {
                return key;
            }
        }
        count
    }
}

/// A partitioned sweep has many keys on each of a few pages. Flags put those in order several times
/// faster than a sort.
fn sorted_without_repeats(mut pages: Vec<usize>) -> Vec<usize> {
    let least = pages
        .iter()
        .fold(usize::MAX, |least, &page| least.min(page));
    let span = pages
        .iter()
        .fold(0, |span, &page| span.max(page - least + 1));
    if span > 8 * pages.len() {
        pages.sort_unstable();
        pages.dedup();
        return pages;
    }
    let mut is_used = vec![false; span];
    pages
        .drain(..)
        .for_each(|page| is_used[page - least] = true);
    pages.extend((0..span).filter(|&at| is_used[at]).map(|at| least + at));
    pages
}

/// How many more keys a sub-filter takes.
#[derive(Clone, Copy)]
pub struct Room {
    pub keys: u64,
    /// Whether a key that was there already takes room too.
    pub counts_repeats: bool,
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    #[test]
    fn pages_come_sorted_and_once_however_far_apart() {
        let mut random = fastrand::Rng::with_seed(1);
        for (count, span) in [(0, 1), (1, 1), (500, 3), (500, 2000), (500, 1 << 40)] {
            let pages: Vec<_> = (0..count).map(|_| 70 + random.usize(..span)).collect();
            let expected = BTreeSet::from_iter(pages.clone());
            assert!(sorted_without_repeats(pages).into_iter().eq(expected));
        }
    }
}
