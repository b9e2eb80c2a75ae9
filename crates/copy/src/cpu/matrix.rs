//! A transpose with no tables, for a matrix that is in the cache.

use super::blocks::{blocks, load, transposed};
use super::simd::{Routine, Vector, unroll};
use crate::Tier;
use crate::nest::Axis;

/// How many columns are begun before any is finished, so that their lines stay in the cache.
const BAND: usize = 64;

/// At least one block on each side. `rows` are adjacent cells in the destination, and `columns`
/// in the source.
pub struct Matrix {
    pub src: *const u8,
    pub dst: *mut u8,
    pub rows: Axis,
    pub columns: Axis,
}

/// The function that transposes a [`Matrix`] of cells of 1, 2, 4, 8 or 16 bytes.
#[inline]
pub fn transposer(tier: Tier, cell: usize) -> unsafe fn(&Matrix) {
    match cell {
        1 => tier.compile::<Transpose<1, 16>>(),
        2 => tier.compile::<Transpose<2, 8>>(),
        4 => tier.compile::<Transpose<4, 4>>(),
        8 => tier.compile::<Transpose<8, 2>>(),
        _ => tier.compile::<Transpose<16, 1>>(),
    }
}

struct Transpose<const CELL: usize, const N: usize>;

impl<const CELL: usize, const N: usize> Routine for Transpose<CELL, N> {
    type Args<'a> = &'a Matrix;

    #[inline(always)]
    unsafe fn run<V: Vector>(&Matrix { src, dst, rows, columns }: &Matrix) {
        for band in (0..columns.len).step_by(BAND) {
            for top in blocks(0..rows.len, N * V::LANES) {
                for left in blocks(band..columns.len.min(band + BAND), N) {
                    // SAFETY: the caller vouches for the matrix, and every block lies inside it.
                    unsafe {
                        let corner = src.offset(top as isize * rows.src).add(left * CELL);
                        let out = dst.offset(left as isize * columns.dst).add(top * CELL);
                        let windows = load(|i| corner.offset(i as isize * rows.src));
                        let block = transposed::<V, CELL, N>(windows);
                        unroll!(i < N, { block[i].store(out.offset(i as isize * columns.dst)) });
                    }
                }
            }
        }
    }
}
