//! Telling exactly which keys repeat. Keys with equal hashes are one key to the filter.

use std::collections::HashSet;

use super::hash::{Hash, scale};

/// For each hash, whether no earlier one equals it.
///
/// This is a hash table with linear probing, whose slots hold positions in `hashes`. A `HashSet`
/// would copy each hash, and takes up to twice as long once it outgrows the processor's cache.
pub fn firsts(hashes: &[Hash]) -> Vec<bool> {
    /// With most slots empty, the processor predicts the branch on an empty one.
    const SLOTS_PER_HASH: usize = 4;
    if hashes.len() > u32::MAX as usize {
        let mut seen = HashSet::new();
        return (hashes
            .iter()
            .map(|hash| seen.insert((hash.line, hash.lanes))))
        .collect();
    }
    // A slot is 0 if it is empty, and otherwise 1 more than a position.
    let mut slots = vec![0_u32; SLOTS_PER_HASH * hashes.len()];
    let is_first = |(position, hash): (usize, &Hash)| {
        // Not `hash.line`, since a build passes groups of hashes that share its top bits.
        let mut slot = scale(hash.lanes, slots.len());
        while let Some(earlier) = slots[slot].checked_sub(1) {
            if hashes[earlier as usize] == *hash {
                return false;
            }
            slot = if slot + 1 < slots.len() { slot + 1 } else { 0 };
        }
        slots[slot] = position as u32 + 1;
        true
    };
    hashes.iter().enumerate().map(is_first).collect()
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

    #[test]
    fn hashes_that_collide_in_the_last_slot_are_told_apart() {
        let lanes = u64::MAX;
        let hashes = [1, 2, 3, 2, 1, 4].map(|line| Hash { line, lanes });
        assert_eq!(firsts(&hashes), [true, true, true, false, false, true]);
    }
}
