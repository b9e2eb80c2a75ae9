//! A transpose that streams straight from its registers, with no stage.
//!
//! Only whole lines can stream. The columns all start equally far into a line, so the blocks are
//! shifted up by that many rows. The first and the last then stick out, and take ordinary stores.
//!
//! ```text
//! for each line's worth of columns, and each line down them:
//!     prefetch the rows' lines that lie further on, transpose, and store each column's line
//! ```

use std::array::from_fn;
use std::mem::MaybeUninit;

use super::strip::{Strip, StripKernel};
use super::transpose::Square;
use crate::hardware::LINE;
use crate::host::plan::Transpose;
use crate::host::run::registers::blocks;
use crate::host::run::scratch::Line;
use crate::host::simd::{Routine, Vector, prefetch};

/// How far along its rows a block prefetches. One line is too late on Zen 5, and four gain nothing.
const ROW_PREFETCH: usize = 3 * LINE;

/// A fence must follow the kernel, and it needs aligned cells, in columns that are whole lines apart.
pub fn dispatch(kernel: Transpose) -> StripKernel {
    match kernel.cell {
        1 => kernel.tier.dispatch_shuffling::<Streamed<1, 16>>(),
        2 => kernel.tier.dispatch_shuffling::<Streamed<2, 8>>(),
        4 => kernel.tier.dispatch_shuffling::<Streamed<4, 4>>(),
        _ => kernel.tier.dispatch_shuffling::<Streamed<8, 2>>(),
    }
}

/// The rows of a block that starts at row `first - shift`. Where it sticks out, it repeats the nearest.
#[inline(never)]
fn clamped(rows: &[isize], first: usize, shift: usize) -> [isize; LINE] {
    from_fn(|i| rows[(first + i).saturating_sub(shift).min(rows.len() - 1)])
}

struct Streamed<const CELL: usize, const N: usize>;

impl<const CELL: usize, const N: usize> Routine for Streamed<CELL, N> {
    type Args<'a> = &'a Strip<'a>;

    #[inline(always)]
    unsafe fn run<V: Vector>(strip: &Strip<'_>) {
        let rows = &strip.tables.rows[..];
        let side = N * V::LANES;
        let per_line = LINE / CELL;
        let phase = strip.out.addr() % LINE;
        debug_assert!(phase.is_multiple_of(CELL) && strip.spacing == CELL as isize);
        let shift = phase / CELL;
        let end = phase + rows.len() * CELL;
        let edges = [0, end - end % LINE].map(|at| clamped(rows, at / CELL, shift));

        for (src, targets) in strip.segments() {
            for left in blocks(0..targets.len(), side) {
                let src = src.wrapping_add(left * CELL);
                let later = &targets[(left + side).min(targets.len() - side)..][..side];
                let targets = &targets[left..][..side];
                for at in (0..end).step_by(LINE) {
                    let bytes = phase.saturating_sub(at)..LINE.min(end - at);
                    let out = strip.out.wrapping_sub(phase).wrapping_add(at);
                    let rows = match bytes.len() {
                        LINE => &rows[at / CELL - shift..][..per_line],
                        _ => {
                            later.iter().for_each(|&at| prefetch::<2>(out.wrapping_offset(at)));
                            &edges[usize::from(at > 0)][..per_line]
                        }
                    };
                    let ahead = src.wrapping_add(ROW_PREFETCH);
                    rows.iter().for_each(|&row| prefetch::<2>(ahead.wrapping_offset(row)));
                    let row = |i: usize| src.wrapping_offset(rows[i]);
                    let line = |i: usize| out.wrapping_offset(targets[i]);
                    // SAFETY: the contract of `Strip`. The block lies inside the segment, its rows
                    // are the tile's, and `bytes` of each line belong to its column.
                    unsafe { Self::lines::<V>(row, line, bytes) }
                }
            }
        }
    }
}

impl<const CELL: usize, const N: usize> Streamed<CELL, N> {
    /// Transposes a line's worth of rows, and writes these bytes of each column's line.
    #[inline(always)]
    unsafe fn lines<V: Vector>(
        row: impl Fn(usize) -> *const u8,
        line: impl Fn(usize) -> *mut u8,
        bytes: std::ops::Range<usize>,
    ) {
        let mut held = MaybeUninit::<[Line; LINE]>::uninit();
        let held = held.as_mut_ptr().cast::<u8>();
        let is_whole = bytes.len() == LINE;
        let last = LINE - V::BYTES;
        // SAFETY: the caller vouches for the rows and the lines. A held vector is written before it
        // is read.
        unsafe {
            for part in (0..LINE).step_by(V::BYTES) {
                Square::<CELL, N>::block::<V>(
                    |i| row(part / CELL + i),
                    #[inline(always)]
                    |i, vector| {
                        let held = held.add(i * LINE);
                        if is_whole && part == last {
                            let to = line(i);
                            for at in (0..last).step_by(V::BYTES) {
                                V::load(held.add(at)).stream(to.add(at));
                            }
                            vector.stream(to.add(last));
                        } else {
                            vector.store(held.add(part));
                        }
                    },
                    || (),
                );
            }
            for i in (0..N * V::LANES).filter(|_| !is_whole) {
                let to = line(i).wrapping_add(bytes.start);
                V::copy_short(held.add(i * LINE + bytes.start), to, bytes.len());
            }
        }
    }
}
