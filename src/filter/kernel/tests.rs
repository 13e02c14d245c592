//! Every kernel against an oracle that works one bit at a time.

use std::collections::BTreeSet;
use std::sync::atomic::Ordering::Relaxed;

use super::*;
use crate::filter::hash::Hash;
use crate::filter::page::{LINES_PER_PAGE, Page};
use crate::filter::places::Flagged;
use crate::filter::probe::Lines;

const LINES: usize = 3 * LINES_PER_PAGE;

fn oracle_bits(mut hash: Hash, lines_per_key: u32) -> BTreeSet<usize> {
    let mut bits = BTreeSet::new();
    for _ in 0..lines_per_key {
        let line = (u128::from(hash.line) * LINES as u128 / (1 << 64)) as usize;
        for (lane, byte) in hash.lanes.to_le_bytes().into_iter().enumerate() {
            bits.insert(line * 512 + lane * 64 + usize::from(byte % 64));
        }
        hash = hash.next();
    }
    bits
}

fn set_bits(words: impl Iterator<Item = u64>) -> BTreeSet<usize> {
    words
        .enumerate()
        .flat_map(|(at, word)| {
            (0..64)
                .filter(move |bit| word >> bit & 1 == 1)
                .map(move |bit| at * 64 + bit)
        })
        .collect()
}

#[test]
fn every_kernel_matches_the_oracle_bit_for_bit() {
    for kernel in Kernel::available() {
        for per_key in [1, 2, 5] {
            let mut random = fastrand::Rng::with_seed(per_key.into());
            let mut hashes: Vec<_> = (0..32_000 / per_key)
                .map(|_| Hash {
                    line: random.u64(..),
                    lanes: random.u64(..),
                })
                .collect();
            hashes.extend([0, u64::MAX].map(|edge| Hash {
                line: edge,
                lanes: edge,
            }));
            let memory: Vec<Line> = (0..LINES).map(|_| Line::default()).collect();
            let lines = Lines::new(&memory, per_key);

            let mut oracle = BTreeSet::new();
            let mut present = 0;
            for &hash in &hashes {
                let bits = oracle_bits(hash, per_key);
                let mut changed = BTreeSet::new();
                let new = with_simd!(kernel, |simd| lines.set(simd, hash, |page| {
                    changed.insert(page);
                }));
                let expected: BTreeSet<_> =
                    bits.difference(&oracle).map(|bit| bit / 32_768).collect();
                assert_eq!(changed, expected, "{kernel:?}");
                assert_eq!(new, !expected.is_empty(), "{kernel:?}");
                present += usize::from(!new);
                oracle.extend(bits);
            }
            assert!(present > 0, "some keys must be false positives");
            let words = memory.iter().flat_map(|line| &line.0);
            assert_eq!(
                set_bits(words.map(|word| word.load(Relaxed))),
                oracle,
                "{kernel:?}"
            );

            let probes: Vec<_> = hashes
                .iter()
                .map(|hash| Hash {
                    lanes: !hash.lanes,
                    ..*hash
                })
                .collect();
            let expected: Vec<_> = probes
                .iter()
                .map(|&hash| oracle_bits(hash, 1).is_subset(&oracle))
                .collect();
            assert!(expected.contains(&true) && expected.contains(&false));
            let mut swept = vec![false; probes.len()];
            let mut flagged = Flagged {
                hashes: &probes,
                found: &mut swept,
            };
            with_simd!(kernel, |simd| lines.sweep(simd, &mut flagged));
            assert_eq!(swept, expected, "{kernel:?}");

            let mut page = Page::filled_with(0);
            page.copy_from(kernel, lines.page(0));
            let first_page: BTreeSet<_> = oracle.range(..32_768).copied().collect();
            assert_eq!(
                set_bits(page.0.into_iter().flatten()),
                first_page,
                "{kernel:?}"
            );
            assert_eq!(
                page.set_bits(kernel) as usize,
                first_page.len(),
                "{kernel:?}"
            );
        }
    }
}

#[test]
fn the_processors_own_kernel_is_available() {
    let names: Vec<_> = Kernel::available().map(Kernel::name).collect();
    #[cfg(target_arch = "x86_64")]
    assert_eq!(names.contains(&"avx2"), is_x86_feature_detected!("avx2"));
    #[cfg(target_arch = "x86_64")]
    assert_eq!(
        names[0] == "avx512",
        is_x86_feature_detected!("avx512vpopcntdq")
    );
    #[cfg(target_arch = "aarch64")]
    assert_eq!(names[0], "neon");
    assert_eq!(names.last(), Some(&"portable"));
}

#[test]
fn a_key_is_found_in_any_one_of_the_unrolled_spans() {
    let hash = Hash::of(b"key", 0);
    for kernel in Kernel::available() {
        for (count, holder) in
            (0..=UNROLLED).flat_map(|count| (0..=count).map(move |at| (count, at)))
        {
            // The others each lack one lane, and between them every lane.
            let memory: Vec<Line> = (0..count).map(|_| Line::default()).collect();
            for (at, line) in memory.iter().enumerate() {
                for (lane, word) in line.0.iter().enumerate() {
                    word.store(if at == holder || lane != at { !0 } else { 0 }, Relaxed);
                }
            }
            let spans: Vec<_> = memory.chunks(1).map(Span::new).collect();
            let found = with_simd!(kernel, |simd| simd.any_matches(&spans, hash));
            assert_eq!(found, holder < count, "{kernel:?}, {holder} of {count}");
        }
    }
}
