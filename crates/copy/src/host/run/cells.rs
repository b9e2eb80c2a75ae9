//! Moving cells of any size one at a time, touching no byte outside them.

use crate::host::simd::copy_ends;
use crate::request::nest::Axis;

/// Moves one cell with a fixed number of loads and stores.
pub trait Mover {
    /// The bytes of every cell, or 0 if it takes several sizes.
    const SIZE: usize = 0;

    /// # Safety
    /// Both pointers are valid for `cell` bytes, a size that [`with_mover`] chose this type for.
    unsafe fn move_cell(from: *const u8, to: *mut u8, cell: usize);
}

/// Cells of exactly `N` bytes.
struct Exact<const N: usize>;

impl<const N: usize> Mover for Exact<N> {
    const SIZE: usize = N;

    #[inline(always)]
    unsafe fn move_cell(from: *const u8, to: *mut u8, _: usize) {
        // SAFETY: the trait's contract.
        unsafe { to.copy_from_nonoverlapping(from, N) }
    }
}

/// Cells of `N` to `2 * N` bytes, as their first `N` and their last `N`.
struct Ends<const N: usize>;

impl<const N: usize> Mover for Ends<N> {
    #[inline(always)]
    unsafe fn move_cell(from: *const u8, to: *mut u8, cell: usize) {
        // SAFETY: the trait's contract.
        unsafe { copy_ends::<N>(from, to, cell) }
    }
}

/// Cells that are long enough to pay for a call.
struct Long;

impl Mover for Long {
    #[inline(always)]
    unsafe fn move_cell(from: *const u8, to: *mut u8, cell: usize) {
        // SAFETY: the trait's contract.
        unsafe { to.copy_from_nonoverlapping(from, cell) }
    }
}

/// Code that is compiled once for each [`Mover`].
pub trait ForMover {
    type Output;

    fn compile<M: Mover>() -> Self::Output;
}

pub fn with_mover<F: ForMover>(cell: usize) -> F::Output {
    match cell {
        1 => F::compile::<Exact<1>>(),
        2 => F::compile::<Exact<2>>(),
        3 => F::compile::<Ends<2>>(),
        4 => F::compile::<Exact<4>>(),
        5..8 => F::compile::<Ends<4>>(),
        8 => F::compile::<Exact<8>>(),
        9..16 => F::compile::<Ends<8>>(),
        16 => F::compile::<Exact<16>>(),
        17..=32 => F::compile::<Ends<16>>(),
        33..=64 => F::compile::<Ends<32>>(),
        65..=128 => F::compile::<Ends<64>>(),
        _ => F::compile::<Long>(),
    }
}

/// Calls `work` with both addresses of each trip of two loops.
#[inline(always)]
fn each_trip(
    src: *const u8,
    dst: *mut u8,
    inner: Axis,
    outer: Axis,
    work: impl Fn(*const u8, *mut u8),
) {
    for row in 0..outer.len as isize {
        let mut from = src.wrapping_offset(row * outer.src);
        let mut to = dst.wrapping_offset(row * outer.dst);
        let mut trip = || {
            work(from, to);
            from = from.wrapping_offset(inner.src);
            to = to.wrapping_offset(inner.dst);
        };
        // Unrolled by hand, so that the compiler has no need to make versions of it.
        for _ in 0..inner.len / 4 {
            trip();
            trip();
            trip();
            trip();
        }
        if inner.len & 2 != 0 {
            trip();
            trip();
        }
        if inner.len & 1 != 0 {
            trip();
        }
    }
}

/// The source, the destination, the bytes of a cell, and two loops, the inner first.
pub type MoveBlock = unsafe fn(*const u8, *mut u8, usize, &Axis, &Axis);

struct Block;

impl ForMover for Block {
    type Output = MoveBlock;

    fn compile<M: Mover>() -> MoveBlock {
        |src, dst, cell, &inner, &outer| {
            // SAFETY: the contract of `move_block`.
            each_trip(src, dst, inner, outer, |from, to| unsafe { M::move_cell(from, to, cell) });
        }
    }
}

/// Moves the cells of two loops.
///
/// # Safety
/// Every cell that the loops reach is valid, and none that is written is also read.
pub unsafe fn move_block(src: *const u8, dst: *mut u8, cell: usize, inner: Axis, outer: Axis) {
    // SAFETY: passed on from the caller.
    unsafe { with_mover::<Block>(cell)(src, dst, cell, &inner, &outer) }
}
