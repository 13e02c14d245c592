//! Telling exactly which keys repeat. Keys with equal hashes are one key to the filter.

use std::collections::HashSet;
use std::hash::{BuildHasherDefault, Hasher};

use super::hash::{Hash, scale};

/// Whether each hash is the first of its kind.
pub fn firsts(hashes: &[Hash]) -> Vec<bool> {
    if hashes.len() <= 16 {
        return (0..hashes.len())
            .map(|at| !hashes[..at].contains(&hashes[at]))
            .collect();
    }
    // A set is slow, so a small one-word Bloom filter first finds the hashes that may repeat.
    let words = hashes.len().div_ceil(4);
    let mask = |hash: &Hash| {
        1_u64 << (hash.lanes % 64) | 1 << (hash.lanes / 64 % 64) | 1 << (hash.lanes / 4096 % 64)
    };
    // Not by the hash's line, which the hashes of a build's group have much in common.
    let word = |hash: &Hash| scale(hash.lanes, words);
    let mut seen_and_repeated = vec![(0, 0); words];
    for hash in hashes {
        let (seen, repeated) = &mut seen_and_repeated[word(hash)];
        *repeated |= if mask(hash) & !*seen == 0 {
            mask(hash)
        } else {
            0
        };
        *seen |= mask(hash);
    }
    let mut met = Hashes::default();
    let is_first =
        |hash: &Hash| mask(hash) & !seen_and_repeated[word(hash)].1 != 0 || met.insert(*hash);
    hashes.iter().map(is_first).collect()
}

/// An exact set of hashes.
type Hashes = HashSet<Hash, BuildHasherDefault<AlreadyHashed>>;

impl std::hash::Hash for Hash {
    fn hash<H: Hasher>(&self, state: &mut H) {
        state.write_u64(self.lanes);
    }
}

#[derive(Default)]
struct AlreadyHashed(u64);

impl Hasher for AlreadyHashed {
    fn write(&mut self, _: &[u8]) {
        unreachable!("a Hash writes one u64");
    }

    fn write_u64(&mut self, word: u64) {
        self.0 = word;
    }

    fn finish(&self) -> u64 {
        self.0
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn firsts_agree_with_a_set() {
        let mut random = fastrand::Rng::with_seed(1);
        for count in [0, 1, 16, 17, 1000, 50_000] {
            for kinds in [1, count / 2 + 1, 10 * count + 1] {
                let hashes: Vec<_> = (0..count)
                    .map(|_| Hash::of(&random.u32(..kinds).to_le_bytes(), 0))
                    .collect();
                let mut seen = HashSet::new();
                let expected = hashes
                    .iter()
                    .map(|hash| seen.insert((hash.line, hash.lanes)));
                assert!(
                    firsts(&hashes).into_iter().eq(expected),
                    "{count} of {kinds}"
                );
            }
        }
    }
}
