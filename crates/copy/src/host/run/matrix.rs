//! Transposing a matrix by its strides, with no tables.
//!
//! ```text
//! for each strip of rows:
//!     for each band of columns, which is one lane or one cache line wide:
//!         for each block, from the top down:  load single lanes, transpose, and store whole vectors
//! ```
//!
//! A lane that is loaded into the upper half of a vector takes no shuffle, and never straddles two
//! lines where `malloc` has put the array.

use super::registers::{blocks, transposed};
use crate::hardware::{LANE, LINE};
use crate::host::plan::Band;
use crate::host::simd::{Routine, Vector, prefetch, unroll};
use crate::request::nest::Axis;
use crate::tier::Tier;

/// The cells of two loops: `down` is contiguous in the destination, and `across` in the source.
pub struct Matrix {
    pub src: *const u8,
    pub dst: *mut u8,
    pub down: Axis,
    pub across: Axis,
    /// The rows of a strip.
    pub strip: usize,
    pub band: Band,
    /// Whether it prefetches the lines of the next band. Otherwise the stores that miss the
    /// first-level cache may wait for each other.
    pub prefetches: bool,
}

impl Matrix {
    /// # Safety
    /// C1 and C2. Cells have 1, 2, 4 or 8 bytes, `down` fills a vector, and `across` a band.
    pub unsafe fn transpose(&self, cell: usize, tier: Tier) {
        fn with_band<const BAND: usize>(cell: usize, tier: Tier) -> unsafe fn(&Matrix) {
            match cell {
                1 => tier.dispatch_narrow::<Transpose<1, 16, BAND>>(),
                2 => tier.dispatch_narrow::<Transpose<2, 8, BAND>>(),
                4 => tier.dispatch_narrow::<Transpose<4, 4, BAND>>(),
                _ => tier.dispatch_narrow::<Transpose<8, 2, BAND>>(),
            }
        }
        let transpose = match self.band {
            Band::Lane => with_band::<LANE>(cell, tier),
            Band::Line => with_band::<LINE>(cell, tier),
        };
        // SAFETY: the caller's contract.
        unsafe { transpose(self) }
    }
}

/// For cells of `CELL` bytes, of which a lane holds `N`, in bands of `BAND` bytes.
struct Transpose<const CELL: usize, const N: usize, const BAND: usize>;

impl<const CELL: usize, const N: usize, const BAND: usize> Routine for Transpose<CELL, N, BAND> {
    type Args<'a> = &'a Matrix;

    #[inline(always)]
    unsafe fn run<V: Vector>(matrix: &Matrix) {
        let Matrix { src, dst, down, across, strip, prefetches, .. } = *matrix;
        let height = N * V::LANES;
        let width = BAND / CELL;
        // Among several strips, the first is cut short so that the others store aligned vectors.
        let aligns = down.len > 2 * strip && across.dst % V::BYTES as isize == 0;
        let misfit = if aligns { dst.addr().wrapping_neg() % LINE / CELL } else { 0 };
        let mut rows = 0..if misfit > 0 { misfit } else { strip };
        while rows.start < down.len {
            let end = rows.end.clamp(height, down.len);
            for left in blocks(0..across.len, width) {
                let src = src.wrapping_add(left * CELL);
                let dst = dst.wrapping_offset(left as isize * across.dst);
                for top in blocks(rows.start.min(end - height)..end, height) {
                    let src = src.wrapping_offset(top as isize * down.src);
                    let mut dst = dst.wrapping_add(top * CELL);
                    let column = |dst: *mut u8, i: usize| {
                        dst.wrapping_offset((i as isize).wrapping_mul(across.dst))
                    };
                    let row = |i: usize| src.wrapping_offset(i as isize * down.src);
                    if prefetches && top * CELL % LINE < V::BYTES {
                        (width..2 * width)
                            .for_each(|i| prefetch::<1>(column(dst, i).wrapping_add(V::BYTES)));
                    }
                    if prefetches && BAND == LINE {
                        (0..height).for_each(|i| prefetch::<1>(row(i).wrapping_add(2 * LINE - 1)));
                    }
                    for block in 0..BAND / LANE {
                        // SAFETY: the contract of `transpose`, and the block lies inside the matrix.
                        unsafe {
                            let columns = transposed::<V, CELL, N>(
                                #[inline(always)]
                                |i| V::load_lanes(|lane| row(lane * N + i).add(block * LANE)),
                            );
                            unroll!(i < N, { columns[i].store(column(dst, i)) });
                        }
                        dst = column(dst, N);
                    }
                }
            }
            rows = rows.end..rows.end + strip;
        }
    }
}
