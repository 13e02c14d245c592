//! A line as one 512-bit register.

use std::arch::asm;
use std::arch::x86_64::*;

use super::avx2::Avx2;
use super::simd::{LANES, Line, Simd, Span, any_unrolled};
use crate::filter::hash::Hash;

#[derive(Clone, Copy, Debug)]
pub struct Avx512(());

impl Avx512 {
    /// Requiring the vector population count also rules out the first processors with AVX-512, which
    /// lower their clock speed when they run it.
    pub fn detect() -> Option<Self> {
        let present = Avx2::detect().is_some()
            && is_x86_feature_detected!("avx512f")
            && is_x86_feature_detected!("avx512cd")
            && is_x86_feature_detected!("avx512dq")
            && is_x86_feature_detected!("avx512vpopcntdq");
        present.then_some(Self(()))
    }
}

#[target_feature(enable = "avx512f,avx512cd,avx512dq,avx512vpopcntdq,bmi2,popcnt")]
fn enabled<A, T>(argument: A, work: impl FnOnce(A) -> T) -> T {
    work(argument)
}

#[inline]
#[target_feature(enable = "avx512f")]
fn load(line: &Line) -> __m512i {
    let bits;
    // SAFETY: reads the 64 aligned bytes of `line`, as relaxed atomic loads would.
    unsafe {
        asm!(
            "vmovdqa64 {}, [{}]", out(zmm_reg) bits, in(reg) line,
            options(nostack, readonly, preserves_flags),
        );
    }
    bits
}

#[inline]
#[target_feature(enable = "avx512f")]
fn store_union(line: &Line, bits: __m512i, mask: __m512i) {
    // SAFETY: writes the 64 aligned bytes of `line`, as relaxed atomic stores would.
    unsafe {
        asm!(
            "vmovdqa64 [{}], {}", in(reg) line, in(zmm_reg) _mm512_or_si512(bits, mask),
            options(nostack, preserves_flags),
        );
    }
}

/// A bit for each lane that lacks its part of `mask`, repeated in every lane. It is in assembly
/// because the compiler would use a general register, and the number of free ones limits how many
/// calls the processor can overlap.
#[inline]
#[target_feature(enable = "avx512f,avx512cd")]
fn missing_lanes(bits: __m512i, mask: __m512i) -> __m512i {
    let missing;
    // SAFETY: touches only the registers that it names.
    unsafe {
        asm!(
            "vptestnmq {lanes}, {bits}, {mask}",
            "vpbroadcastmb2q {missing}, {lanes}",
            bits = in(zmm_reg) bits, mask = in(zmm_reg) mask,
            lanes = out(kreg) _, missing = lateout(zmm_reg) missing,
            options(pure, nomem, nostack, preserves_flags),
        );
    }
    missing
}

impl Simd for Avx512 {
    type Vector = __m512i;

    #[inline(always)]
    fn enable<A, T>(self, argument: A, work: impl FnOnce(A) -> T) -> T {
        // SAFETY: `self` proves that the features were detected.
        unsafe { enabled(argument, work) }
    }

    #[inline(always)]
    fn mask(self, hash: Hash) -> Self::Vector {
        // SAFETY: `self` proves AVX-512F.
        unsafe {
            // A rotation ignores all but the low six bits of its count.
            let positions = _mm512_cvtepu8_epi64(_mm_cvtsi64_si128(hash.lanes as i64));
            _mm512_rolv_epi64(_mm512_set1_epi64(1), positions)
        }
    }

    #[inline(always)]
    fn load(self, line: &Line) -> Self::Vector {
        // SAFETY: `self` proves AVX-512F.
        unsafe { load(line) }
    }

    #[inline(always)]
    fn store_union(self, line: &Line, bits: Self::Vector, mask: Self::Vector) {
        // SAFETY: `self` proves AVX-512F.
        unsafe { store_union(line, bits, mask) }
    }

    #[inline(always)]
    fn covers(self, bits: Self::Vector, mask: Self::Vector) -> bool {
        // SAFETY: `self` proves AVX-512F.
        unsafe { _mm512_testn_epi64_mask(bits, mask) == 0 }
    }

    #[inline(always)]
    fn lanes(self, bits: Self::Vector) -> [u64; LANES] {
        // SAFETY: both types are 64 bytes for which any bits are valid.
        unsafe { std::mem::transmute(bits) }
    }

    /// The processor cannot predict which span holds a key, so this tests them all without a branch.
    #[inline(always)]
    fn any_matches(self, spans: &[Span], hash: Hash) -> bool {
        let mask = self.mask(hash);
        // SAFETY: `self` proves AVX-512F and CD.
        unsafe {
            let mut least = _mm512_set1_epi64(-1);
            any_unrolled(
                spans,
                #[inline(always)]
                |span| {
                    least =
                        _mm512_min_epu64(least, missing_lanes(self.load(span.pick(hash)), mask));
                    false
                },
            );
            _mm512_test_epi64_mask(least, least) == 0
        }
    }
}
