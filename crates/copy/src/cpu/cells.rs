//! Moving cells of any size one at a time, touching no byte outside them.

use super::simd::{LINE, Vector};
use crate::nest::Axis;

/// Moves one cell with a fixed number of loads and stores.
pub trait Mover {
    /// `cell`, as a constant if the type knows it.
    #[inline(always)]
    fn size(cell: usize) -> usize {
        cell
    }

    /// # Safety
    /// Both pointers are valid for `cell` bytes, a size that [`with_mover`] chose this type for.
    unsafe fn move_cell(from: *const u8, to: *mut u8, cell: usize);
}

/// Cells of exactly `N` bytes.
struct Exact<const N: usize>;

impl<const N: usize> Mover for Exact<N> {
    #[inline(always)]
    fn size(_: usize) -> usize {
        N
    }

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
        // SAFETY: the trait's contract, and `cell >= N`.
        unsafe {
            to.copy_from_nonoverlapping(from, N);
            to.add(cell - N).copy_from_nonoverlapping(from.add(cell - N), N);
        }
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

/// `memcpy` without the call, for runs of up to a few lines.
///
/// # Safety
/// Both runs are valid and do not overlap, and C2.
#[inline(always)]
pub unsafe fn store_run<V: Vector>(src: *const u8, dst: *mut u8, len: usize) {
    // SAFETY: the caller's contract. The last vector overlaps the others.
    unsafe {
        let Some(last) = len.checked_sub(V::BYTES) else { return store_part(src, dst, len) };
        let mut done = 0;
        while done < last {
            V::load(src.add(done)).store(dst.add(done));
            done += V::BYTES;
        }
        V::load(src.add(last)).store(dst.add(last));
    }
}

/// Copies less than a line.
#[inline(always)]
unsafe fn store_part(src: *const u8, dst: *mut u8, len: usize) {
    // SAFETY: the caller vouches for `len` bytes on both sides, and each mover suits its sizes.
    unsafe {
        match len {
            32.. => Ends::<32>::move_cell(src, dst, len),
            16.. => Ends::<16>::move_cell(src, dst, len),
            8.. => Ends::<8>::move_cell(src, dst, len),
            4.. => Ends::<4>::move_cell(src, dst, len),
            2.. => Ends::<2>::move_cell(src, dst, len),
            1 => Exact::<1>::move_cell(src, dst, len),
            0 => {}
        }
    }
}

/// Copies a run, and streams the cache lines that lie wholly inside it.
///
/// # Safety
/// As for [`store_run`]. A [`fence`](super::simd::fence) must follow.
#[inline(always)]
pub unsafe fn stream_run<V: Vector>(src: *const u8, dst: *mut u8, len: usize) {
    let mut done = 0;
    // SAFETY: the caller's contract, and every streamed line is aligned.
    unsafe {
        if !dst.addr().is_multiple_of(LINE) {
            done = len.min(dst.addr().wrapping_neg() % LINE);
            store_part(src, dst, done);
        }
        let lines = (len - done) / LINE;
        stream_lines::<V>(src.add(done), dst.add(done), lines);
        done += lines * LINE;
        if done < len {
            store_part(src.add(done), dst.add(done), len - done);
        }
    }
}

/// # Safety
/// As for [`stream_run`], and `dst` starts a line.
#[inline(always)]
pub unsafe fn stream_lines<V: Vector>(mut src: *const u8, mut dst: *mut u8, lines: usize) {
    for _ in 0..lines {
        // SAFETY: the caller's contract.
        unsafe {
            for at in (0..LINE).step_by(V::BYTES) {
                V::load(src.add(at)).stream(dst.add(at));
            }
            (src, dst) = (src.add(LINE), dst.add(LINE));
        }
    }
}
