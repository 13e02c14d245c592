//! From a key to the lines and bits that stand for it. All of this is part of the format.

use std::cell::RefCell;

use twox_hash::XxHash3_128;
use xxhash_rust::const_xxh3::const_custom_default_secret;
use xxhash_rust::xxh3::{Xxh3, xxh3_128_with_seed};
use zerocopy::{FromBytes, Immutable, IntoBytes};

use super::case::lowercase;

/// How a store turns keys into hashes, for a [`Prehashed`](crate::Prehashed) to do the same.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Hashing {
    pub(crate) seed: u64,
    pub(crate) ignore_case: bool,
}

impl Hashing {
    #[inline(always)]
    pub(crate) fn hash(self, key: &[u8]) -> Hash {
        /// This keeps a jump out of other stores' single calls.
        #[cold]
        fn unlikely() {}

        if self.ignore_case {
            unlikely();
            return Hash::of_lowercase(key, self.seed);
        }
        Hash::of(key, self.seed)
    }
}

/// A key's hash, which picks one line and eight bits in it. The same value serves every sub-filter.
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
        Self::from_xxh3(match key.len() {
            ..=LONGEST_SHORT_KEY => xxh3_128_with_seed(key, seed),
            _ => xxh3_of_long_key(key, seed),
        })
    }

    /// The hash of the key with its ASCII letters in lower case. It is out of line, so that the code for
    /// other stores stays small.
    #[inline(never)]
    fn of_lowercase(key: &[u8], seed: u64) -> Self {
        // A buffer has to be zeroed first, so most keys get a small one.
        Self::from_xxh3(match key.len() {
            ..=64 => xxh3_128_with_seed(lowercase(key, &mut [0; 64]), seed),
            65..=LONGEST_SHORT_KEY => {
                xxh3_128_with_seed(lowercase(key, &mut [0; LONGEST_SHORT_KEY]), seed)
            }
            _ => xxh3_of_long_lowercase(key, seed),
        })
    }

    #[inline(always)]
    fn from_xxh3(hash: u128) -> Self {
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
        scale(self.line, lines)
    }

    /// The bit's position in each of the eight lanes, a byte each.
    #[inline(always)]
    pub fn positions(self) -> u64 {
        self.lanes & 0x3f3f_3f3f_3f3f_3f3f
    }
}

/// Maps `word` to `0..count` by its top bits, with a multiplication in place of a division.
#[inline(always)]
pub fn scale(word: u64, count: usize) -> usize {
    ((u128::from(word) * count as u128) >> 64) as usize
}

/// XXH3 uses its seed directly for keys up to this length. For longer keys it first derives a
/// 192-byte table from the seed, which it calls the secret.
const LONGEST_SHORT_KEY: usize = 240;

/// The same XXH3-128, in about 60% of the time that `xxhash-rust` takes for a long key.
///
/// `twox-hash` picks its SIMD instructions at run time, but is the slower crate on short keys. Each
/// thread keeps the secret of its last seed, since deriving it would add 40% to a 256-byte key.
#[inline(never)]
fn xxh3_of_long_key(key: &[u8], seed: u64) -> u128 {
    thread_local! {
        static SEED_AND_SECRET: RefCell<(u64, [u8; 192])> =
            const { RefCell::new((0, const_custom_default_secret(0))) };
    }
    SEED_AND_SECRET.with_borrow_mut(|last| {
        if last.0 != seed {
            *last = (seed, const_custom_default_secret(seed));
        }
        XxHash3_128::oneshot_with_secret(&last.1, key).expect("the secret has the usual length")
    })
}

/// A key of any length goes through a buffer on the stack.
#[inline(never)]
fn xxh3_of_long_lowercase(key: &[u8], seed: u64) -> u128 {
    match key.len() {
        0..=512 => xxh3_of_long_key(lowercase(key, &mut [0; 512]), seed),
        513..=4096 => xxh3_of_long_key(lowercase(key, &mut [0; 4096]), seed),
        _ => {
            // Using the streaming hasher of `twox-hash` stops the compiler from inlining its last step
            // into the one above, which then takes 20 ns longer in every store.
            let (mut hasher, mut buffer) = (Xxh3::with_seed(seed), [0; 4096]);
            for piece in key.chunks(buffer.len()) {
                hasher.update(lowercase(piece, &mut buffer));
            }
            hasher.digest128()
        }
    }
}

#[inline(always)]
fn fold(word: u64) -> u64 {
    let product = u128::from(word ^ 0x243f_6a88_85a3_08d3) * 0x9e37_79b9_7f4a_7c15;
    (product >> 64) as u64 ^ product as u64
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keys_of_every_length_get_the_one_hash_whichever_seed_came_before() {
        let mut random = fastrand::Rng::with_seed(1);
        let bytes: Vec<_> = (0..2200).map(|_| random.u8(..)).collect();
        for key in (0..=bytes.len()).rev().map(|length| &bytes[..length]) {
            for seed in [0, 7, 7, u64::MAX, random.u64(..)] {
                let Hash { line, lanes } = Hash::of(key, seed);
                let whole = u128::from(line) << 64 | u128::from(lanes);
                assert_eq!(whole, xxh3_128_with_seed(key, seed), "{} bytes", key.len());
            }
        }
    }

    #[test]
    fn ignoring_case_hashes_the_key_with_only_its_ascii_letters_in_lower_case() {
        let mut random = fastrand::Rng::with_seed(2);
        let mut bytes: Vec<_> = (0..=255).cycle().take(8400).collect();
        for length in 0..=bytes.len() {
            // Letters at both ends show a piece that is left out.
            random.shuffle(&mut bytes);
            let mut key = bytes[..length].to_vec();
            (key.iter_mut().take(length % 2)).for_each(|first| *first = b'A');
            (key.iter_mut().rev().take(1)).for_each(|last| *last = b'Z');
            for seed in [0, random.u64(..)] {
                let whole = xxh3_128_with_seed(&key.to_ascii_lowercase(), seed);
                let hash = Hash::of_lowercase(&key, seed);
                assert_eq!(hash, Hash::from_xxh3(whole), "{length} bytes");
            }
        }
    }
}
