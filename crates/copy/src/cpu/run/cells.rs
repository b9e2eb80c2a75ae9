//! Moving cells of any size one at a time, touching no byte outside them.

use crate::cpu::machine::LINE;
use crate::cpu::simd::{Vector, copy_ends, prefetch};
use crate::nest::{Axis, Offset};

/// Moves one cell with a fixed number of loads and stores.
pub trait Mover {
    /// # Safety
    /// Both pointers are valid for `cell` bytes, a size that [`with_mover`] chose this type for.
    unsafe fn move_cell(from: *const u8, to: *mut u8, cell: usize);
}

/// Cells of exactly `N` bytes.
struct Exact<const N: usize>;

impl<const N: usize> Mover for Exact<N> {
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

#[inline]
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
pub fn each_trip(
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
#[inline]
pub unsafe fn move_block(src: *const u8, dst: *mut u8, cell: usize, inner: Axis, outer: Axis) {
    // SAFETY: passed on from the caller.
    unsafe { with_mover::<Block>(cell)(src, dst, cell, &inner, &outer) }
}

/// `memcpy` without the call, for runs of up to a few kilobytes. If `LED`, it asks meanwhile for the
/// lines that lie `lead` further on.
///
/// # Safety
/// Both runs are valid and do not overlap, and C2.
#[inline(always)]
pub unsafe fn copy_run<V: Vector, const LED: bool>(
    src: *const u8,
    dst: *mut u8,
    len: usize,
    lead: Offset,
) {
    // SAFETY: the caller's contract. The first line and the last overlap the others, so that those
    // are stored whole.
    unsafe {
        let Some(last) = len.checked_sub(LINE) else { return V::copy_short(src, dst, len) };
        let (mut at, mut next) = (0, LINE - dst.addr() % LINE);
        loop {
            if LED {
                prefetch::<1>(src.add(at).wrapping_offset(lead.src));
                prefetch::<1>(dst.add(at).wrapping_offset(lead.dst));
            }
            copy_line::<V>(src.add(at), dst.add(at));
            if at == last {
                return;
            }
            at = next.min(last);
            next += LINE;
        }
    }
}

/// # Safety
/// As for [`copy_run`], of one line's length.
#[inline(always)]
pub unsafe fn copy_line<V: Vector>(src: *const u8, dst: *mut u8) {
    for at in (0..LINE).step_by(V::BYTES) {
        // SAFETY: the caller's contract.
        unsafe { V::load(src.add(at)).store(dst.add(at)) }
    }
}
