//! What a kernel may ask of a vector.
//!
//! A vector is one or more *lanes* of 16 bytes, because the shuffles of x86 stay inside those. A
//! kernel is written for one lane, and wider vectors do the same work on several blocks at once.

use crate::hardware::LANE;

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

    /// A non-temporal store, which bypasses the cache, at a multiple of `BYTES`. A fence must follow on the same thread.
    #[inline(always)]
    unsafe fn stream(self, to: *mut u8) {
        // SAFETY: the trait's contract.
        unsafe { self.store(to) }
    }

    /// Loads lane `i` from `from(i)`.
    #[inline(always)]
    unsafe fn load_lanes(from: impl Fn(usize) -> *const u8) -> Self {
        const { assert!(Self::LANES == 1) };
        // SAFETY: the trait's contract.
        unsafe { Self::load(from(0)) }
    }

    /// Stores lane `i` at `to(i)`, in rising order.
    #[inline(always)]
    unsafe fn store_lanes(self, to: impl Fn(usize) -> *mut u8) {
        const { assert!(Self::LANES == 1) };
        // SAFETY: the trait's contract.
        unsafe { self.store(to(0)) }
    }

    /// The same bytes in every lane.
    #[inline(always)]
    unsafe fn splat(lane: &[u8; LANE]) -> Self {
        // SAFETY: the trait's contract.
        unsafe { Self::load_lanes(|_| lane.as_ptr()) }
    }

    /// Interleaves the `WIDTH`-byte elements of the low halves of each lane, and of the high halves.
    unsafe fn zip<const WIDTH: usize>(self, other: Self) -> (Self, Self);
    /// Picks the bytes of each lane by index. An index of `0x80` gives zero.
    unsafe fn shuffle(self, indices: Self) -> Self;
    unsafe fn or(self, other: Self) -> Self;
    /// The bytes of `set` where this vector has `0xff`, and those of `clear` where it has 0.
    unsafe fn select(self, set: Self, clear: Self) -> Self;

    /// Exchanges lane `i` of vector `j` with lane `j` of vector `i`, among the first `LANES`.
    #[inline(always)]
    unsafe fn transpose_lanes(vectors: [Self; 4]) -> [Self; 4] {
        const { assert!(Self::LANES == 1) };
        vectors
    }

    /// Copies up to 64 bytes, and touches no others.
    #[inline(always)]
    unsafe fn copy_short(from: *const u8, to: *mut u8, len: usize) {
        // SAFETY: the trait's contract, and each size is from half of `len` to all of it.
        unsafe {
            match len {
                32.. => copy_ends::<32>(from, to, len),
                16.. => copy_ends::<16>(from, to, len),
                8.. => copy_ends::<8>(from, to, len),
                4.. => copy_ends::<4>(from, to, len),
                2.. => copy_ends::<2>(from, to, len),
                1 => copy_ends::<1>(from, to, len),
                0 => {}
            }
        }
    }

    /// Copies up to a lane, and touches no other bytes.
    #[inline(always)]
    unsafe fn copy_in_lane(from: *const u8, to: *mut u8, len: usize) {
        // SAFETY: the trait's contract.
        unsafe { Self::copy_short(from, to, len.min(LANE)) }
    }
}

/// Copies `N` to `2 * N` bytes, as their first `N` and their last `N`.
///
/// # Safety
/// Both runs are valid, and do not overlap.
#[inline(always)]
pub unsafe fn copy_ends<const N: usize>(from: *const u8, to: *mut u8, len: usize) {
    debug_assert!((N..=2 * N).contains(&len));
    // SAFETY: the caller's contract.
    unsafe {
        to.copy_from_nonoverlapping(from, N);
        to.add(len - N).copy_from_nonoverlapping(from.add(len - N), N);
    }
}

/// Code that is compiled once for each tier.
pub trait Routine {
    type Args<'a>;

    /// Must be `#[inline(always)]`, so that it takes on the tier's target features.
    unsafe fn run<V: Vector>(args: Self::Args<'_>);
}

/// A routine as compiled for one tier. Calling it needs that tier to be available.
pub type Compiled<R> = for<'a> unsafe fn(<R as Routine>::Args<'a>);

pub unsafe fn baseline<R: Routine, V: Vector>(args: R::Args<'_>) {
    // SAFETY: passed on from the caller.
    unsafe { R::run::<V>(args) }
}
