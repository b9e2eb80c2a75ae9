//! A vector trait of a few operations, so that each kernel is written once for every tier.

#[cfg(target_arch = "aarch64")]
mod neon;
mod portable;
mod vector;
#[cfg(target_arch = "x86_64")]
mod x86;

use self::vector::baseline;
pub use self::vector::{Compiled, Routine, Vector, copy_ends};
use crate::tier::Tier;

impl Tier {
    /// The routine as it was compiled for this tier.
    #[inline]
    pub(crate) fn dispatch<R: Routine>(self) -> Compiled<R> {
        match self {
            #[cfg(target_arch = "x86_64")]
            Self::Avx512 => x86::avx512::<R>(),
            tier => tier.dispatch_narrow::<R>(),
        }
    }

    /// Dispatches a routine that is not compiled for AVX-512, and takes AVX2 there.
    #[inline]
    pub(crate) fn dispatch_narrow<R: Routine>(self) -> Compiled<R> {
        match self {
            tier if tier.shuffles() => tier.dispatch_narrow_shuffling::<R>(),
            // Every x86-64 processor has SSE2, so portable kernels there would only lengthen the build.
            #[cfg(all(target_arch = "x86_64", not(miri)))]
            _ => baseline::<R, x86::Sse2>,
            #[cfg(not(all(target_arch = "x86_64", not(miri))))]
            _ => baseline::<R, portable::Lanes<1>>,
        }
    }

    /// Dispatches a routine that is compiled only for the tiers that shuffle bytes.
    #[inline]
    pub(crate) fn dispatch_shuffling<R: Routine>(self) -> Compiled<R> {
        match self {
            #[cfg(target_arch = "x86_64")]
            Self::Avx512 => x86::avx512::<R>(),
            tier => tier.dispatch_narrow_shuffling::<R>(),
        }
    }

    /// Dispatches a routine that is compiled only for AVX2 and NEON.
    #[inline]
    pub(crate) fn dispatch_narrow_shuffling<R: Routine>(self) -> Compiled<R> {
        match self {
            #[cfg(target_arch = "x86_64")]
            Self::Avx2 | Self::Avx512 => x86::with_avx2::<R>,
            #[cfg(target_arch = "aarch64")]
            Self::Neon => baseline::<R, neon::Neon>,
            _ => unreachable!("{self} has no shuffles"),
        }
    }
}

/// Prefetches a line into cache level 1 or 2. Any address will do.
#[inline(always)]
pub fn prefetch<const LEVEL: u8>(address: *const u8) {
    #[cfg(all(target_arch = "x86_64", not(miri)))]
    // SAFETY: a prefetch never faults and has no visible effect.
    unsafe {
        use std::arch::x86_64::{_MM_HINT_T0, _MM_HINT_T1, _mm_prefetch};
        match LEVEL {
            1 => _mm_prefetch::<_MM_HINT_T0>(address.cast()),
            _ => _mm_prefetch::<_MM_HINT_T1>(address.cast()),
        }
    }
    #[cfg(all(target_arch = "aarch64", not(miri)))]
    // SAFETY: as above.
    unsafe {
        std::arch::asm!("prfm pldl{}keep, [{}]", const LEVEL, in(reg) address, options(nostack, readonly, preserves_flags));
    }
    let _ = address;
}

/// Orders this thread's streaming stores before whatever it does next.
#[inline(always)]
pub fn fence() {
    #[cfg(all(target_arch = "x86_64", not(miri)))]
    // SAFETY: SSE is part of x86-64.
    unsafe {
        std::arch::x86_64::_mm_sfence();
    }
}

/// Repeats a block with a constant index for each of `0..count`, where `count` is at most 16.
///
/// Left to itself the compiler keeps long loops rolled, and their vectors then live on the stack.
macro_rules! unroll {
    ($i:ident < $count:expr, $body:block) => {
        unroll!(@ $i, $count, $body, 0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15)
    };
    (@ $i:ident, $count:expr, $body:block, $($n:literal)*) => {$(
        if const { $n < $count } {
            let $i: usize = $n;
            $body
        }
    )*};
}
pub(crate) use unroll;
