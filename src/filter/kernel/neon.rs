//! A line as four 128-bit registers.

use std::arch::aarch64::*;
use std::arch::{asm, is_aarch64_feature_detected};

use super::simd::{LANES, Line, Simd};
use crate::filter::hash::Hash;

#[derive(Clone, Copy, Debug)]
pub struct Neon(());

impl Neon {
    pub fn detect() -> Option<Self> {
        is_aarch64_feature_detected!("neon").then_some(Self(()))
    }
}

impl Simd for Neon {
    type Vector = [uint64x2_t; 4];

    #[inline(always)]
    fn enable<A, T>(self, argument: A, work: impl FnOnce(A) -> T) -> T {
        work(argument)
    }

    #[inline(always)]
    fn mask(self, hash: Hash) -> Self::Vector {
        // SAFETY: `self` proves NEON.
        unsafe {
            let positions = vmovl_s8(vcreate_s8(hash.positions()));
            let low = vmovl_s16(vget_low_s16(positions));
            let high = vmovl_high_s16(positions);
            let one = vdupq_n_u64(1);
            [
                vshlq_u64(one, vmovl_s32(vget_low_s32(low))),
                vshlq_u64(one, vmovl_high_s32(low)),
                vshlq_u64(one, vmovl_s32(vget_low_s32(high))),
                vshlq_u64(one, vmovl_high_s32(high)),
            ]
        }
    }

    #[inline(always)]
    fn load(self, line: &Line) -> Self::Vector {
        let (a, b, c, d);
        // SAFETY: reads the 64 aligned bytes of `line`, as relaxed atomic loads would.
        unsafe {
            asm!(
                "ldp {a:q}, {b:q}, [{line}]",
                "ldp {c:q}, {d:q}, [{line}, #32]",
                line = in(reg) line,
                a = out(vreg) a, b = out(vreg) b, c = out(vreg) c, d = out(vreg) d,
                options(nostack, readonly, preserves_flags),
            );
        }
        [a, b, c, d]
    }

    #[inline(always)]
    fn store_union(self, line: &Line, bits: Self::Vector, mask: Self::Vector) {
        // SAFETY: `self` proves NEON. Writes the 64 aligned bytes of `line`, as relaxed atomic
        // stores would.
        unsafe {
            asm!(
                "stp {a:q}, {b:q}, [{line}]",
                "stp {c:q}, {d:q}, [{line}, #32]",
                line = in(reg) line,
                a = in(vreg) vorrq_u64(bits[0], mask[0]),
                b = in(vreg) vorrq_u64(bits[1], mask[1]),
                c = in(vreg) vorrq_u64(bits[2], mask[2]),
                d = in(vreg) vorrq_u64(bits[3], mask[3]),
                options(nostack, preserves_flags),
            );
        }
    }

    #[inline(always)]
    fn covers(self, bits: Self::Vector, mask: Self::Vector) -> bool {
        // SAFETY: `self` proves NEON.
        unsafe {
            let missing = vorrq_u64(
                vorrq_u64(vbicq_u64(mask[0], bits[0]), vbicq_u64(mask[1], bits[1])),
                vorrq_u64(vbicq_u64(mask[2], bits[2]), vbicq_u64(mask[3], bits[3])),
            );
            vmaxvq_u32(vreinterpretq_u32_u64(missing)) == 0
        }
    }

    #[inline(always)]
    fn lanes(self, bits: Self::Vector) -> [u64; LANES] {
        // SAFETY: both types are 64 bytes for which any bits are valid.
        unsafe { std::mem::transmute(bits) }
    }
}
