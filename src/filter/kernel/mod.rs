//! The few operations on one line that differ by instruction set, and the choice between them.
//!
//! Lines change under us, from other threads and other processes. Rust's SIMD loads and stores
//! would be data races, so the kernels use inline assembly. Bits are only ever set, which makes
//! any mix of old and new bytes a valid line.

#[cfg(target_arch = "x86_64")]
mod avx2;
#[cfg(target_arch = "x86_64")]
mod avx512;
#[cfg(target_arch = "aarch64")]
mod neon;
mod portable;
#[cfg(test)]
mod tests;

use std::sync::atomic::AtomicU64;

use super::hash::Hash;
use crate::{Error, Result};

pub const LANES: usize = 8;

/// One cache line of a sub-filter. A key sets one bit in each lane.
#[derive(Default)]
#[repr(C, align(64))]
pub struct Line(pub [AtomicU64; LANES]);

impl Line {
    #[inline(always)]
    pub fn prefetch(&self) {
        #[cfg(target_arch = "x86_64")]
        // SAFETY: a prefetch has no effect that the program can see, and x86-64 always has it.
        unsafe {
            use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
            _mm_prefetch::<_MM_HINT_T0>(std::ptr::from_ref(self).cast());
        }
        #[cfg(target_arch = "aarch64")]
        // SAFETY: a prefetch has no effect that the program can see.
        unsafe {
            std::arch::asm!("prfm pldl1keep, [{}]", in(reg) self, options(nostack, readonly, preserves_flags));
        }
    }
}

/// An instruction set. Holding a value proves that this processor has it.
pub trait Simd: Copy {
    /// A line, in registers.
    type Vector: Copy;

    /// Runs `work` with the instruction set enabled. Everything that it calls must be inlined.
    fn enable<T>(self, work: impl FnOnce() -> T) -> T;
    /// The eight bits that `hash` stands for.
    fn mask(self, hash: Hash) -> Self::Vector;
    fn load(self, line: &Line) -> Self::Vector;
    /// Stores `bits | mask`. The caller keeps other writers out.
    fn store_union(self, line: &Line, bits: Self::Vector, mask: Self::Vector);
    /// Whether every bit of `mask` is in `bits`.
    fn covers(self, bits: Self::Vector, mask: Self::Vector) -> bool;
    fn lanes(self, bits: Self::Vector) -> [u64; LANES];
}

#[derive(Clone, Copy, Debug)]
pub enum Kernel {
    #[cfg(target_arch = "x86_64")]
    Avx512(avx512::Avx512),
    #[cfg(target_arch = "x86_64")]
    Avx2(avx2::Avx2),
    #[cfg(target_arch = "aarch64")]
    Neon(neon::Neon),
    Portable(portable::Portable),
}

/// Compiles `$work` once for each instruction set, and runs the one that `$kernel` names.
macro_rules! with_simd {
    ($kernel:expr, |$simd:ident| $work:expr) => {{
        use $crate::filter::kernel::{Kernel, Simd};
        match $kernel {
            #[cfg(target_arch = "x86_64")]
            Kernel::Avx512($simd) => Simd::enable(
                $simd,
                #[inline(always)]
                || $work,
            ),
            #[cfg(target_arch = "x86_64")]
            Kernel::Avx2($simd) => Simd::enable(
                $simd,
                #[inline(always)]
                || $work,
            ),
            #[cfg(target_arch = "aarch64")]
            Kernel::Neon($simd) => Simd::enable(
                $simd,
                #[inline(always)]
                || $work,
            ),
            Kernel::Portable($simd) => Simd::enable(
                $simd,
                #[inline(always)]
                || $work,
            ),
        }
    }};
}
pub(crate) use with_simd;

impl Kernel {
    /// The kernels that this processor can run, fastest first.
    pub fn available() -> impl Iterator<Item = Self> {
        [
            #[cfg(target_arch = "x86_64")]
            avx512::Avx512::detect().map(Self::Avx512),
            #[cfg(target_arch = "x86_64")]
            avx2::Avx2::detect().map(Self::Avx2),
            #[cfg(target_arch = "aarch64")]
            neon::Neon::detect().map(Self::Neon),
            Some(Self::Portable(portable::Portable)),
        ]
        .into_iter()
        .flatten()
    }

    pub fn select() -> Result<Self> {
        let wanted = std::env::var_os("EVERBLOOM_KERNEL").unwrap_or_default();
        Self::available()
            .find(|kernel| wanted.is_empty() || wanted == kernel.name())
            .ok_or_else(|| {
                let names: Vec<_> = Self::available().map(Self::name).collect();
                Error::invalid(format!(
                    "EVERBLOOM_KERNEL is {wanted:?}, but this processor runs only: {}",
                    names.join(", ")
                ))
            })
    }

    pub fn name(self) -> &'static str {
        match self {
            #[cfg(target_arch = "x86_64")]
            Self::Avx512(_) => "avx512",
            #[cfg(target_arch = "x86_64")]
            Self::Avx2(_) => "avx2",
            #[cfg(target_arch = "aarch64")]
            Self::Neon(_) => "neon",
            Self::Portable(_) => "portable",
        }
    }
}

/// The probe kernel that new handles use: `avx512`, `avx2`, `neon` or `portable`.
///
/// It is the fastest that the processor has, unless the environment variable `EVERBLOOM_KERNEL`
/// names another. All of them set the same bits.
pub fn kernel() -> Result<&'static str> {
    Kernel::select().map(Kernel::name)
}
