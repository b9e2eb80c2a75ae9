//! A vector trait of a few operations, so that each kernel is written once for every tier.

#[cfg(target_arch = "aarch64")]
mod neon;
mod portable;
#[cfg(target_arch = "x86_64")]
mod x86;

use crate::Tier;

/// The bytes in one lane. Shuffles never cross lanes, so a wide vector does several blocks at once.
pub const LANE: usize = 16;
/// The bytes in a cache line.
pub const LINE: usize = 64;

/// One or more lanes in a register.
///
/// # Safety
/// Every method needs the processor to support the implementing tier, and pointers that are valid
/// for the bytes that it moves. Only streaming needs alignment.
pub trait Vector: Copy {
    const LANES: usize;
    const BYTES: usize = Self::LANES * LANE;

    unsafe fn load(from: *const u8) -> Self;
    unsafe fn store(self, to: *mut u8);

    /// Stores past the cache, at a multiple of `BYTES`. [`fence`] must follow on the same thread.
    #[inline(always)]
    unsafe fn stream(self, to: *mut u8) {
        // SAFETY: the trait's contract.
        unsafe { self.store(to) }
    }

    /// Loads lane `i` from `from(i)`.
    unsafe fn load_lanes(from: impl Fn(usize) -> *const u8) -> Self;
    /// Stores lane `i` at `to(i)`, in rising order.
    unsafe fn store_lanes(self, to: impl Fn(usize) -> *mut u8);
    /// As `store_lanes`, past the cache, at multiples of a lane. [`fence`] must follow.
    #[inline(always)]
    unsafe fn stream_lanes(self, to: impl Fn(usize) -> *mut u8) {
        // SAFETY: the trait's contract.
        unsafe { self.store_lanes(to) }
    }

    /// The same bytes in every lane.
    unsafe fn splat(lane: &[u8; LANE]) -> Self;

    /// Interleaves the `WIDTH`-byte elements of the low halves of each lane, and of the high halves.
    unsafe fn zip<const WIDTH: usize>(self, other: Self) -> (Self, Self);
    /// Picks the bytes of each lane by index. An index of `0x80` gives zero.
    unsafe fn shuffle(self, indices: Self) -> Self;
    unsafe fn or(self, other: Self) -> Self;
}

/// Code that is compiled once for each tier.
pub trait Routine {
    type Args<'a>;

    /// Must be `#[inline(always)]`, so that it takes on the tier's target features.
    unsafe fn run<V: Vector>(args: Self::Args<'_>);
}

/// A routine as compiled for one tier. Calling it needs that tier to be available.
pub type Compiled<R> = for<'a> unsafe fn(<R as Routine>::Args<'a>);

unsafe fn baseline<R: Routine, V: Vector>(args: R::Args<'_>) {
    // SAFETY: passed on from the caller.
    unsafe { R::run::<V>(args) }
}

impl Tier {
    pub(crate) fn is_available(self) -> bool {
        match self {
            Self::Portable => true,
            #[cfg(target_arch = "x86_64")]
            Self::Sse2 => true,
            #[cfg(target_arch = "x86_64")]
            Self::Avx2 => is_x86_feature_detected!("avx2") && is_x86_feature_detected!("f16c"),
            #[cfg(target_arch = "x86_64")]
            Self::Avx512 => {
                let native =
                    is_x86_feature_detected!("avx512f") && is_x86_feature_detected!("avx512bw");
                Self::Avx2.is_available() && (native || cfg!(restride_model_avx512))
            }
            #[cfg(target_arch = "aarch64")]
            Self::Neon => cfg!(target_endian = "little"),
            _ => false,
        }
    }

    #[inline]
    pub(crate) fn compile<R: Routine>(self) -> Compiled<R> {
        self.compile_shuffling::<R>().unwrap_or(match self {
            #[cfg(target_arch = "x86_64")]
            Self::Sse2 => baseline::<R, x86::Sse2>,
            _ => baseline::<R, portable::Lanes<1>>,
        })
    }

    /// As [`compile`](Self::compile), for a routine that only tiers which [shuffle](Self::shuffles) get.
    pub(crate) fn compile_shuffling<R: Routine>(self) -> Option<Compiled<R>> {
        match self {
            #[cfg(target_arch = "x86_64")]
            Self::Avx2 => Some(x86::with_avx2::<R>),
            #[cfg(target_arch = "x86_64")]
            Self::Avx512 => Some(x86::avx512::<R>()),
            #[cfg(target_arch = "aarch64")]
            Self::Neon => Some(baseline::<R, neon::Neon>),
            _ => None,
        }
    }

    /// As [`compile`](Self::compile), for a routine that has use for one lane only.
    pub(crate) fn compile_narrow<R: Routine>(self) -> Compiled<R> {
        match self {
            #[cfg(target_arch = "x86_64")]
            Self::Sse2 | Self::Avx2 | Self::Avx512 => baseline::<R, x86::Sse2>,
            #[cfg(target_arch = "aarch64")]
            Self::Neon => baseline::<R, neon::Neon>,
            _ => baseline::<R, portable::Lanes<1>>,
        }
    }

    #[inline]
    pub(crate) fn lanes(self) -> usize {
        match self {
            Self::Avx512 => 4,
            Self::Avx2 => 2,
            _ => 1,
        }
    }

    /// The widest tier, up to this one, that has at most `lanes` lanes.
    #[inline]
    pub(crate) fn at_most(self, lanes: usize) -> Self {
        match self {
            Self::Avx512 | Self::Avx2 if lanes < 2 => Self::Sse2,
            Self::Avx512 if lanes < 4 => Self::Avx2,
            tier => tier,
        }
    }

    /// Whether [`Vector::shuffle`] is one instruction.
    pub(crate) fn shuffles(self) -> bool {
        matches!(self, Self::Avx2 | Self::Avx512 | Self::Neon)
    }

    /// Whether [`Vector::stream`] bypasses the cache. Arm cores detect streams by themselves.
    pub(crate) fn streams(self) -> bool {
        matches!(self, Self::Sse2 | Self::Avx2 | Self::Avx512)
    }
}

/// Asks for a line to be brought into cache level 1 or 2. Any address will do.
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
