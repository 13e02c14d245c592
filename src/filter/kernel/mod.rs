//! The SIMD kernels, one for each instruction set, and the choice between them.
//!
//! Other threads and processes may change a line while it is read. With Rust's SIMD loads and stores
//! that would be a data race, so the kernels use inline assembly. Bits are only ever set, which
//! makes any mix of old and new bytes a valid line.

#[cfg(target_arch = "x86_64")]
mod avx2;
#[cfg(target_arch = "x86_64")]
mod avx512;
#[cfg(target_arch = "aarch64")]
mod neon;
mod portable;
mod simd;
#[cfg(test)]
mod tests;

pub use self::simd::{LANES, Line, Simd, Span, UNROLLED, any_unrolled, prefetch};
use crate::{Error, Result};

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
/// The second form is for calls with one key. It passes `$hash` as an argument instead of capturing
/// it, so that it stays in registers, as do up to two words that `$work` captures.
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
