//! The kernels that take one column at a time.

use super::strip::{Strip, StripKernel};
use crate::host::run::cells::{ForMover, Mover};
use crate::host::run::runs::copy_run;
use crate::host::simd::{Routine, Vector};
use crate::request::nest::Offset;

/// Copies columns that are contiguous on both sides.
pub struct Run;

impl Routine for Run {
    type Args<'a> = &'a Strip<'a>;

    #[inline(always)]
    unsafe fn run<V: Vector>(strip: &Strip<'_>) {
        debug_assert!(strip.tiles.cell == 1 && strip.spacing == 1);
        let len = strip.tables.height;
        let mut prefetcher = strip.prefetcher();
        for (from, to) in strip.columns() {
            prefetcher.prefetch_evenly(len);
            // SAFETY: the contract of `Strip`.
            unsafe { copy_run::<V, false>(from, to, len, Offset::default()) };
        }
        prefetcher.prefetch_rest();
    }
}

/// How many cells are gathered between prefetches.
const BURST: usize = 64;

/// Moves cells one by one. It fits every tile.
pub struct Gather;

impl ForMover for Gather {
    type Output = StripKernel;

    fn compile<M: Mover>() -> StripKernel {
        |strip| {
            let cell = strip.tiles.cell;
            let spacing = strip.spacing;
            let rows = &strip.tables.rows[..];
            let mut prefetcher = strip.prefetcher();
            // SAFETY: the contract of `Strip`.
            unsafe {
                // The longer side is the inner loop.
                if rows.len() < strip.columns.len().min(8) {
                    for (&row, i) in rows.iter().zip(0..) {
                        prefetcher.prefetch_bytes_apart(strip.columns.len() * cell);
                        for (from, to) in strip.columns() {
                            M::move_cell(from.offset(row), to.offset(i * spacing), cell);
                        }
                    }
                    return prefetcher.prefetch_rest();
                }
                for (from, mut to) in strip.columns() {
                    for rows in rows.chunks(BURST) {
                        prefetcher.prefetch_bytes_apart(rows.len() * spacing as usize);
                        let mut gather = |&row: &isize| {
                            M::move_cell(from.offset(row), to, cell);
                            to = to.wrapping_offset(spacing);
                        };
                        let (fours, rest) = rows.as_chunks::<4>();
                        fours.iter().for_each(|four| four.iter().for_each(&mut gather));
                        rest.iter().take(3).for_each(gather);
                    }
                }
            }
            prefetcher.prefetch_rest();
        }
    }
}
