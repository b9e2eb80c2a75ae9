//! Moving cells of any size one at a time, touching no byte outside them.

use super::ahead::Pacer;
use crate::cpu::machine::LINE;
use crate::cpu::simd::{Vector, copy_ends};
use crate::nest::Axis;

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

struct Block;

impl ForMover for Block {
    type Output = unsafe fn(*const u8, *mut u8, usize, &Axis, &Axis);

    fn compile<M: Mover>() -> Self::Output {
        |src, dst, cell, &inner, &outer| {
            for row in 0..outer.len as isize {
                for i in 0..inner.len as isize {
                    // SAFETY: the contract of `move_block`.
                    unsafe {
                        let from = src.offset(row * outer.src + i * inner.src);
                        M::move_cell(from, dst.offset(row * outer.dst + i * inner.dst), cell);
                    }
                }
            }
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

/// `memcpy` without the call, for runs of up to a few kilobytes.
///
/// # Safety
/// Both runs are valid and do not overlap, and C2.
#[inline(always)]
pub unsafe fn copy_run<V: Vector>(src: *const u8, dst: *mut u8, len: usize, pacer: &mut Pacer<'_>) {
    let mut ask = || {
        pacer.src.ask_one();
        pacer.dst.ask_one();
    };
    ask();
    // SAFETY: the caller's contract. The first line and the last overlap the others, so that those
    // are stored whole.
    unsafe {
        let Some(last) = len.checked_sub(LINE) else { return V::copy_short(src, dst, len) };
        copy_line::<V>(src, dst);
        let mut done = LINE - dst.addr() % LINE;
        while done < last {
            ask();
            copy_line::<V>(src.add(done), dst.add(done));
            done += LINE;
        }
        ask();
        copy_line::<V>(src.add(last), dst.add(last));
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
