//! A line, and the operations on it that each instruction set provides.

use std::sync::atomic::AtomicU64;

use crate::filter::hash::Hash;

pub const LANES: usize = 8;

/// One cache line of a sub-filter. A key sets one bit in each lane.
#[derive(Default)]
#[repr(C, align(64))]
pub struct Line(pub [AtomicU64; LANES]);

/// A slice of lines that is never empty, so that every hash picks one without a bounds check.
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

/// Starts loading `address` into the processor's cache. The address need not be valid.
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

    /// Runs `work` with the instruction set enabled. Whatever `work` calls must be inlined, or it
    /// is compiled without those instructions.
    fn enable<A, T>(self, argument: A, work: impl FnOnce(A) -> T) -> T;
    /// The eight bits that `hash` stands for.
    fn mask(self, hash: Hash) -> Self::Vector;
    fn load(self, line: &Line) -> Self::Vector;
    /// Stores `bits | mask`. This is not atomic, so the caller must keep other writers out.
    fn store_union(self, line: &Line, bits: Self::Vector, mask: Self::Vector);
    /// Whether every bit of `mask` is in `bits`.
    fn covers(self, bits: Self::Vector, mask: Self::Vector) -> bool;
    fn lanes(self, bits: Self::Vector) -> [u64; LANES];

    /// Whether the line that `hash` picks has all of its bits.
    #[inline(always)]
    fn matches(self, span: Span, hash: Hash) -> bool {
        self.covers(self.load(span.pick(hash)), self.mask(hash))
    }

    /// Whether any of the first [`UNROLLED`] spans [`matches`](Self::matches).
    #[inline(always)]
    fn any_matches(self, spans: &[Span], hash: Hash) -> bool {
        any_unrolled(
            spans,
            #[inline(always)]
            |span| self.matches(span, hash),
        )
    }
}

/// How many sub-filters a single lookup tests without a loop.
pub const UNROLLED: usize = 8;

/// Whether any of the first [`UNROLLED`] spans passes `test`. A loop would take a third more instructions,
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
