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

/// At least one line, so that every hash picks one without a bounds check.
#[derive(Clone, Copy)]
pub struct Span<'a>(&'a [Line]);

impl<'a> Span<'a> {
    #[inline(always)]
    pub fn new(lines: &'a [Line]) -> Self {
        assert!(!lines.is_empty());
        Self(lines)
    }

    #[inline(always)]
    pub fn all(self) -> &'a [Line] {
        self.0
    }

    #[inline(always)]
    pub fn pick(self, hash: Hash) -> &'a Line {
        // SAFETY: the index is below the length, which is not zero.
        unsafe { self.0.get_unchecked(hash.index(self.0.len())) }
    }
}

/// Asks for the cache line at any address.
#[inline(always)]
pub fn prefetch<T>(address: *const T) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch has no effect that the program can see, and x86-64 always has it.
    unsafe {
        use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
        _mm_prefetch::<_MM_HINT_T0>(address.cast());
    }
    #[cfg(target_arch = "aarch64")]
    // SAFETY: a prefetch has no effect that the program can see.
    unsafe {
        std::arch::asm!("prfm pldl1keep, [{}]", in(reg) address.addr(), options(nostack, nomem, preserves_flags));
    }
}

/// An instruction set. Holding a value proves that this processor has it.
pub trait Simd: Copy {
    /// A line, in registers.
    type Vector: Copy;

    /// Runs `work` with the instruction set enabled. Everything that it calls must be inlined.
    fn enable<A, T>(self, argument: A, work: impl FnOnce(A) -> T) -> T;
    /// The eight bits that `hash` stands for.
    fn mask(self, hash: Hash) -> Self::Vector;
    fn load(self, line: &Line) -> Self::Vector;
    /// Stores `bits | mask`. The caller keeps other writers out.
    fn store_union(self, line: &Line, bits: Self::Vector, mask: Self::Vector);
    /// Whether every bit of `mask` is in `bits`.
    fn covers(self, bits: Self::Vector, mask: Self::Vector) -> bool;
    fn lanes(self, bits: Self::Vector) -> [u64; LANES];

    /// Whether the line that `hash` picks has all of its bits.
    #[inline(always)]
    fn matches(self, span: Span, hash: Hash) -> bool {
        self.covers(self.load(span.pick(hash)), self.mask(hash))
    }

    /// Whether any of up to [`UNROLLED`] spans [`matches`](Self::matches).
    #[inline(always)]
    fn any_matches(self, spans: &[Span], hash: Hash) -> bool {
        any_unrolled(
            spans,
            #[inline(always)]
            |span| self.matches(span, hash),
        )
    }
}

pub const UNROLLED: usize = 8;

/// Whether any of the first [`UNROLLED`] spans passes. A loop would take a third more instructions,
/// and the compiler does not always unroll one.
#[inline(always)]
pub fn any_unrolled(spans: &[Span], mut test: impl FnMut(Span) -> bool) -> bool {
    macro_rules! test_each {
        ($($at:literal)+) => {
            const _: [usize; UNROLLED] = [$($at),+];
            $(match spans.get($at) {
                Some(&span) if test(span) => return true,
                Some(_) => {}
                None => return false,
            })+
        };
    }
    test_each!(0 1 2 3 4 5 6 7);
    false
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
///
/// The second form is for calls with one key. It passes `$hash`, and up to two words that `$work`
/// captures, in registers.
macro_rules! with_simd {
    ($kernel:expr, |$simd:ident| $work:expr) => {
        with_simd!(@ $kernel, $simd, (), #[inline(always)] |()| $work)
    };
    ($kernel:expr, move |$simd:ident, $hash:ident| $work:expr) => {
        with_simd!(@ $kernel, $simd, $hash, #[inline(always)] move |$hash| $work)
    };
    (@ $kernel:expr, $simd:ident, $argument:expr, $($closure:tt)+) => {{
        use $crate::filter::kernel::{Kernel, Simd};
        match $kernel {
            #[cfg(target_arch = "x86_64")]
            Kernel::Avx512($simd) => Simd::enable($simd, $argument, $($closure)+),
            #[cfg(target_arch = "x86_64")]
            Kernel::Avx2($simd) => Simd::enable($simd, $argument, $($closure)+),
            #[cfg(target_arch = "aarch64")]
            Kernel::Neon($simd) => Simd::enable($simd, $argument, $($closure)+),
            Kernel::Portable($simd) => Simd::enable($simd, $argument, $($closure)+),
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
