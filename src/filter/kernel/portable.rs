//! Eight words at a time, for any processor.

use std::sync::atomic::Ordering::Relaxed;

use super::simd::{LANES, Line, Simd, Span};
use crate::filter::hash::Hash;

#[derive(Clone, Copy, Debug)]
pub struct Portable;

impl Simd for Portable {
    type Vector = [u64; LANES];

    #[inline(never)]
    fn enable<A, T>(self, argument: A, work: impl FnOnce(A) -> T) -> T {
        work(argument)
    }

    #[inline(always)]
    fn mask(self, hash: Hash) -> Self::Vector {
        std::array::from_fn(|lane| 1 << ((hash.positions() >> (8 * lane)) & 63))
    }

    #[inline(always)]
    fn load(self, line: &Line) -> Self::Vector {
        std::array::from_fn(|lane| line.0[lane].load(Relaxed))
    }

    #[inline(always)]
    fn store_union(self, line: &Line, bits: Self::Vector, mask: Self::Vector) {
        for lane in 0..LANES {
            line.0[lane].store(bits[lane] | mask[lane], Relaxed);
        }
    }

    #[inline(always)]
    fn covers(self, bits: Self::Vector, mask: Self::Vector) -> bool {
        (0..LANES).fold(0, |missing, lane| missing | (mask[lane] & !bits[lane])) == 0
    }

    #[inline(always)]
    fn lanes(self, bits: Self::Vector) -> [u64; LANES] {
        bits
    }

    /// Shifting each lane's bit down to bit 0 takes fewer instructions than building the mask.
    #[inline(always)]
    fn matches(self, span: Span, hash: Hash) -> bool {
        let lanes = self
            .load(span.pick(hash))
            .into_iter()
            .zip(hash.lanes.to_le_bytes());
        lanes.fold(1, |all, (bits, position)| {
            all & bits.wrapping_shr(position.into())
        }) != 0
    }
}
