//! Transposing a matrix by its strides, with no tables.
//!
//! ```text
//! for each strip of rows:
//!     for each lane's worth of columns:  load single lanes, transpose, and store whole vectors
//! ```
//!
//! A lane that is loaded into the upper half of a vector takes no shuffle, and never straddles two
//! lines where `malloc` has put the array.

use super::registers::{blocks, transposed};
use crate::hardware::LINE;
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
    /// Whether it prefetches the lines of the next columns. Otherwise the stores that miss the
    /// first-level cache wait for each other.
    pub prefetches: bool,
}

impl Matrix {
    /// # Safety
    /// C1 and C2. Cells have 1, 2, 4 or 8 bytes, `down` fills a vector, and `across` a lane.
    pub unsafe fn transpose(&self, cell: usize, tier: Tier) {
        let transpose = match cell {
            1 => tier.dispatch_narrow::<Transpose<1, 16>>(),
            2 => tier.dispatch_narrow::<Transpose<2, 8>>(),
            4 => tier.dispatch_narrow::<Transpose<4, 4>>(),
            _ => tier.dispatch_narrow::<Transpose<8, 2>>(),
        };
        // SAFETY: the caller's contract.
        unsafe { transpose(self) }
    }
}

/// For cells of `CELL` bytes, of which a lane holds `N`.
struct Transpose<const CELL: usize, const N: usize>;

impl<const CELL: usize, const N: usize> Routine for Transpose<CELL, N> {
    type Args<'a> = &'a Matrix;

    #[inline(always)]
    unsafe fn run<V: Vector>(&Matrix { src, dst, down, across, strip, prefetches }: &Matrix) {
        let height = N * V::LANES;
        // Among several strips, the first is cut short so that the others store aligned vectors.
        let aligns = down.len > 2 * strip && across.dst % V::BYTES as isize == 0;
        let misfit = if aligns { dst.addr().wrapping_neg() % LINE / CELL } else { 0 };
        let mut rows = 0..if misfit > 0 { misfit } else { strip };
        while rows.start < down.len {
            let end = rows.end.clamp(height, down.len);
            for left in blocks(0..across.len, N) {
                let src = src.wrapping_add(left * CELL);
                let dst = dst.wrapping_offset(left as isize * across.dst);
                for top in blocks(rows.start.min(end - height)..end, height) {
                    let src = src.wrapping_offset(top as isize * down.src);
                    let column = |i: usize| {
                        dst.wrapping_add(top * CELL)
                            .wrapping_offset((i as isize).wrapping_mul(across.dst))
                    };
                    if prefetches && top * CELL % LINE < V::BYTES {
                        unroll!(i < N, { prefetch::<1>(column(N + i).wrapping_add(V::BYTES)) });
                    }
                    // SAFETY: the contract of `transpose`, and the block lies inside the matrix.
                    unsafe {
                        let columns = transposed::<V, CELL, N>(
                            #[inline(always)]
                            |i| {
                                V::load_lanes(|lane| src.offset((lane * N + i) as isize * down.src))
                            },
                        );
                        unroll!(i < N, { columns[i].store(column(i)) });
                    }
                }
            }
            rows = rows.end..rows.end + strip;
        }
    }
}
