//! Gathers and scatters on the CPU.

use super::cells::{ForMover, Mover, with_mover};
use super::simd::{LINE, prefetch};
use crate::indexed::{Direction, IndexedNest};
use crate::nest::{Axes, Axis, Cursor, Offset};

/// How many cells ahead to prefetch, since the processor cannot guess where an index leads.
const AHEAD: isize = 8;
/// Shorter axes are soon in cache anyway.
const PREFETCH_FROM: usize = 256 << 10;

struct Row<const SCATTER: bool>;

impl<const SCATTER: bool> ForMover for Row<SCATTER> {
    /// Takes the walked side, the picked side and the indices, at the start of the innermost loop.
    type Output = unsafe fn(&IndexedNest, [*mut u8; 3]);

    fn compile<M: Mover>() -> Self::Output {
        |nest, [walked, picked, indices]| {
            let IndexedNest { cell, bound, step, .. } = *nest;
            let (len, steps) = (nest.loops[0].len as isize, nest.loops[0].steps);
            let far = bound * step.unsigned_abs() >= PREFETCH_FROM;
            // SAFETY: the contract of `run_indexed`. Whatever an index holds, it is clamped to its axis.
            unsafe {
                let pick = |i: isize| {
                    let index = indices.offset(i * steps[2]).cast::<i64>().read_unaligned();
                    let position = (index.wrapping_add((index >> 63) & bound as i64) as u64)
                        .min(bound as u64 - 1);
                    picked.offset(i * steps[1] + position as isize * step)
                };
                for i in 0..len {
                    if far && i + AHEAD < len {
                        let ahead = pick(i + AHEAD);
                        (0..cell.min(4 * LINE))
                            .step_by(LINE)
                            .for_each(|at| prefetch::<1>(ahead.add(at)));
                    }
                    match SCATTER {
                        true => M::move_cell(walked.offset(i * steps[0]), pick(i), cell),
                        false => M::move_cell(pick(i), walked.offset(i * steps[0]), cell),
                    }
                }
            }
        }
    }
}

/// # Safety
/// C1 holds for the layouts that the nest was made from, and the indices are readable.
pub unsafe fn run_indexed(
    nest: &IndexedNest,
    direction: Direction,
    src: *const u8,
    indices: *const u8,
    dst: *mut u8,
) {
    let (row, walked, picked) = match direction {
        Direction::Gather => (with_mover::<Row<false>>(nest.cell), dst, src.cast_mut()),
        Direction::Scatter => (with_mover::<Row<true>>(nest.cell), src.cast_mut(), dst),
    };
    // A cursor follows two sides, so the indices get one of their own.
    let outer = |a: usize, b: usize| -> Axes {
        nest.loops[1..]
            .iter()
            .map(|l| Axis { len: l.len, src: l.steps[a], dst: l.steps[b] })
            .collect()
    };
    let (data_axes, index_axes) = (outer(0, 1), outer(2, 2));
    let mut data = Cursor::new(&data_axes, Offset { src: nest.start[0], dst: nest.start[1] }, 0);
    let mut index = Cursor::new(&index_axes, Offset { src: nest.start[2], dst: 0 }, 0);
    loop {
        // SAFETY: the caller's contract.
        unsafe {
            row(
                nest,
                [
                    walked.offset(data.at.src),
                    picked.offset(data.at.dst),
                    indices.offset(index.at.src).cast_mut(),
                ],
            )
        };
        if !(data.advance() && index.advance()) {
            return;
        }
    }
}
