//! A line as one 512-bit register.

use std::arch::asm;
use std::arch::x86_64::*;

use super::avx2::Avx2;
use super::{Hash, LANES, Line, Simd};

#[derive(Clone, Copy, Debug)]
pub struct Avx512(());

impl Avx512 {
    /// Asking for the population count also leaves out the first processors with AVX-512, which
    /// lower their clock when it is used.
    pub fn detect() -> Option<Self> {
        let present = Avx2::detect().is_some()
            && is_x86_feature_detected!("avx512f")
            && is_x86_feature_detected!("avx512vpopcntdq");
        present.then_some(Self(()))
    }
}

#[target_feature(enable = "avx512f,avx512vpopcntdq,bmi2,popcnt")]
fn enabled<T>(work: impl FnOnce() -> T) -> T {
    work()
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

impl Simd for Avx512 {
    type Vector = __m512i;

    #[inline(always)]
    fn enable<T>(self, work: impl FnOnce() -> T) -> T {
        // SAFETY: `self` proves that the features were detected.
        unsafe { enabled(work) }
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
}
