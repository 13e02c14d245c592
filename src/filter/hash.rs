//! From a key to the lines and bits that stand for it. All of this is part of the format.

use xxhash_rust::xxh3::xxh3_128_with_seed;
use zerocopy::{FromBytes, Immutable, IntoBytes};

/// One line's worth of a key's hash. The same value serves every sub-filter.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct Hash {
    /// Picks the line.
    pub line: u64,
    /// The low six bits of byte `i` pick the bit in lane `i`.
    pub lanes: u64,
}

impl Hash {
    #[inline(always)]
    pub fn of(key: &[u8], seed: u64) -> Self {
        let hash = xxh3_128_with_seed(key, seed);
        Self {
            line: (hash >> 64) as u64,
            lanes: hash as u64,
        }
    }

    /// The hash for the key's next line. Two Feistel rounds keep all 128 bits, so keys that share
    /// one line are no likelier to share the next.
    #[inline(always)]
    pub fn next(self) -> Self {
        let line = self.line.wrapping_add(fold(self.lanes));
        let lanes = self.lanes.wrapping_add(fold(line));
        Self { line, lanes }
    }

    /// Which of `lines` lines this picks. Always below `lines`, unless that is zero.
    #[inline(always)]
    pub fn index(self, lines: usize) -> usize {
        ((u128::from(self.line) * lines as u128) >> 64) as usize
    }

    /// The bit's position in each of the eight lanes, a byte each.
    #[inline(always)]
    pub fn positions(self) -> u64 {
        self.lanes & 0x3f3f_3f3f_3f3f_3f3f
    }
}

#[inline(always)]
fn fold(word: u64) -> u64 {
    let product = u128::from(word ^ 0x243f_6a88_85a3_08d3) * 0x9e37_79b9_7f4a_7c15;
    (product >> 64) as u64 ^ product as u64
}
