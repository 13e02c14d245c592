//! A line as two 256-bit registers.

use std::arch::asm;
use std::arch::x86_64::*;

use super::simd::{LANES, Line, Simd};
use crate::filter::hash::Hash;

#[derive(Clone, Copy, Debug)]
pub struct Avx2(());

impl Avx2 {
    pub fn detect() -> Option<Self> {
        let present = is_x86_feature_detected!("avx2")
            && is_x86_feature_detected!("bmi2")
            && is_x86_feature_detected!("popcnt");
        present.then_some(Self(()))
    }
}

#[target_feature(enable = "avx2,bmi2,popcnt")]
fn enabled<A, T>(argument: A, work: impl FnOnce(A) -> T) -> T {
    work(argument)
}

#[inline]
#[target_feature(enable = "avx2")]
fn load(line: &Line) -> [__m256i; 2] {
    let (low, high);
    // SAFETY: reads the 64 aligned bytes of `line`, as relaxed atomic loads would.
    unsafe {
        asm!(
            "vmovdqa {low}, [{line}]",
            "vmovdqa {high}, [{line} + 32]",
            line = in(reg) line, low = out(ymm_reg) low, high = out(ymm_reg) high,
            options(nostack, readonly, preserves_flags),
        );
    }
    [low, high]
}

#[inline]
#[target_feature(enable = "avx2")]
fn store_union(line: &Line, bits: [__m256i; 2], mask: [__m256i; 2]) {
    // SAFETY: writes the 64 aligned bytes of `line`, as relaxed atomic stores would.
    unsafe {
        asm!(
            "vmovdqa [{line}], {low}",
            "vmovdqa [{line} + 32], {high}",
            line = in(reg) line,
            low = in(ymm_reg) _mm256_or_si256(bits[0], mask[0]),
            high = in(ymm_reg) _mm256_or_si256(bits[1], mask[1]),
            options(nostack, preserves_flags),
        );
    }
}

impl Simd for Avx2 {
    type Vector = [__m256i; 2];

    #[inline(always)]
    fn enable<A, T>(self, argument: A, work: impl FnOnce(A) -> T) -> T {
        // SAFETY: `self` proves that the features were detected.
        unsafe { enabled(argument, work) }
    }

    #[inline(always)]
    fn mask(self, hash: Hash) -> Self::Vector {
        // SAFETY: `self` proves AVX2.
        unsafe {
            let positions =
                _mm256_and_si256(_mm256_set1_epi64x(hash.lanes as i64), _mm256_set1_epi8(63));
            // A shuffle puts a zero for each byte of its pattern that has the top bit.
            const ZEROS: i64 = !0xff;
            let low = _mm256_setr_epi64x(ZEROS, ZEROS + 1, ZEROS + 2, ZEROS + 3);
            let high = _mm256_add_epi64(low, _mm256_set1_epi64x(4));
            let one = _mm256_set1_epi64x(1);
            [
                _mm256_sllv_epi64(one, _mm256_shuffle_epi8(positions, low)),
                _mm256_sllv_epi64(one, _mm256_shuffle_epi8(positions, high)),
            ]
        }
    }

    #[inline(always)]
    fn load(self, line: &Line) -> Self::Vector {
        // SAFETY: `self` proves AVX2.
        unsafe { load(line) }
    }

    #[inline(always)]
    fn store_union(self, line: &Line, bits: Self::Vector, mask: Self::Vector) {
        // SAFETY: `self` proves AVX2.
        unsafe { store_union(line, bits, mask) }
    }

    #[inline(always)]
    fn covers(self, bits: Self::Vector, mask: Self::Vector) -> bool {
        // SAFETY: `self` proves AVX2.
        unsafe {
            let missing = _mm256_or_si256(
                _mm256_andnot_si256(bits[0], mask[0]),
                _mm256_andnot_si256(bits[1], mask[1]),
            );
            _mm256_testz_si256(missing, missing) != 0
        }
    }

    #[inline(always)]
    fn lanes(self, bits: Self::Vector) -> [u64; LANES] {
        // SAFETY: both types are 64 bytes for which any bits are valid.
        unsafe { std::mem::transmute(bits) }
    }
}
