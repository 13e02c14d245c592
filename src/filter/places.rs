//! The two ways in which a sweep tracks the keys that it has not found yet: a flag for each key, or a
//! list of their places.

use zerocopy::IntoBytes;

use super::hash::Hash;
use super::probe::Probes;

/// A key's index within its sweep.
pub type Place = u16;

/// Probes every key, even those found already. That is faster than a list while few are found.
pub struct Flagged<'a> {
    pub hashes: &'a [Hash],
    pub found: &'a mut [bool],
}

impl Probes for Flagged<'_> {
    #[inline(always)]
    fn len(&self) -> usize {
        assert!(self.hashes.len() == self.found.len());
        self.hashes.len()
    }

    #[inline(always)]
    fn hash(&self, key: usize) -> Hash {
        self.hashes[key]
    }

    #[inline(always)]
    fn is_found(&self, key: usize) -> bool {
        self.found[key]
    }

    #[inline(always)]
    fn note(&mut self, key: usize, found: bool) {
        self.found[key] |= found;
    }
}

/// Probes the keys on a list. Those that are not found move to its front, and `kept` counts them.
pub struct Listed<'a> {
    pub hashes: &'a [Hash],
    pub places: &'a mut [Place],
    pub kept: usize,
}

impl<'a> Listed<'a> {
    pub fn new(hashes: &'a [Hash], places: &'a mut [Place]) -> Self {
        Self {
            hashes,
            places,
            kept: 0,
        }
    }
}

impl Probes for Listed<'_> {
    #[inline(always)]
    fn len(&self) -> usize {
        self.places.len()
    }

    #[inline(always)]
    fn hash(&self, key: usize) -> Hash {
        self.hashes[usize::from(self.places[key])]
    }

    #[inline(always)]
    fn is_found(&self, _: usize) -> bool {
        false
    }

    #[inline(always)]
    fn note(&mut self, key: usize, found: bool) {
        self.places[self.kept] = self.places[key];
        self.kept += usize::from(!found);
    }
}

/// `list_places` reads this many flags at a time, as one word.
const WORD: usize = size_of::<u64>();

/// For each value of a byte, the positions of its set bits, followed by zeros.
static SET_BITS: [[Place; WORD]; 256] = {
    let mut table = [[0; WORD]; 256];
    let mut byte = 0;
    while byte < table.len() {
        let (mut bits, mut nth) = (byte, 0);
        while bits != 0 {
            table[byte][nth] = bits.trailing_zeros() as Place;
            (bits, nth) = (bits & (bits - 1), nth + 1);
        }
        byte += 1;
    }
    table
};

/// Fills `places` with the indexes of the flags that equal `wanted`, with no branch to mispredict.
pub fn list_places(wanted: bool, flags: &[bool], places: &mut Vec<Place>) {
    const ALL_TRUE: u64 = u64::from_le_bytes([1; WORD]);
    /// Multiplying eight flags by this gathers them into the top byte, a bit each.
    const GATHER: u64 = 0x0102_0408_1020_4080;
    places.resize(flags.len(), 0);
    let (words, rest) = flags.as_bytes().as_chunks();
    let flip = if wanted { 0 } else { ALL_TRUE };
    let (mut count, mut first) = (0, 0);
    for &word in words {
        let word = u64::from_le_bytes(word) ^ flip;
        let offsets = SET_BITS[(word.wrapping_mul(GATHER) >> 56) as usize];
        places[count..][..WORD].copy_from_slice(&offsets.map(|offset| first + offset));
        count += (word.wrapping_mul(ALL_TRUE) >> 56) as usize;
        first += WORD as Place;
    }
    places.truncate(count);
    let rest = rest.iter().zip(first..);
    places.extend(rest.filter_map(|(&flag, place)| (flag == u8::from(wanted)).then_some(place)));
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_listed_places_are_those_of_the_wanted_flags() {
        let every_word = (0..=u8::MAX).flat_map(|byte| (0..8).map(move |bit| byte >> bit & 1 == 1));
        let flags: Vec<_> = every_word.collect();
        let mut places = vec![7; 3];
        for length in (0..20).chain(flags.len() - 20..=flags.len()) {
            for wanted in [false, true] {
                list_places(wanted, &flags[..length], &mut places);
                let expected = (0..length).filter(|&at| flags[at] == wanted);
                assert!(places.iter().map(|&place| usize::from(place)).eq(expected));
            }
        }
    }
}
