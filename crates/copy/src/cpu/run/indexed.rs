//! Gathers and scatters on the CPU.

use super::cells::{ForMover, Mover, with_mover};
use crate::cpu::machine::LINE;
use crate::cpu::simd::prefetch;
use crate::indexed_nest::{Direction, IndexedAxis, IndexedNest};
use crate::nest::{Axes, Axis, Cursor, Offset};

/// How many cells ahead to prefetch, since the processor cannot guess where an index leads.
const AHEAD: usize = 8;
/// Shorter axes are soon in cache anyway.
const PREFETCH_FROM: usize = 256 << 10;

struct Row<const SCATTER: bool>;

impl<const SCATTER: bool> ForMover for Row<SCATTER> {
    /// Takes the walked side, the picked side and the indices, at the start of the innermost loop.
    /// Says whether every index was in range.
    type Output = unsafe fn(&IndexedNest, [*mut u8; 3]) -> bool;

    fn compile<M: Mover>() -> Self::Output {
        |nest, [mut walked, mut picked, mut indices]| {
            let IndexedNest { cell, bound, step, .. } = *nest;
            let IndexedAxis { len, steps } = nest.loops[0];
            let is_long = bound * step.unsigned_abs() >= PREFETCH_FROM;
            // SAFETY: the contract of `run_indexed`. No index is used before it is checked.
            unsafe {
                let read = |index: *mut u8| index.cast::<i64>().read_unaligned();
                for left in (0..len).rev() {
                    if is_long && left >= AHEAD {
                        let index = read(indices.offset(AHEAD as isize * steps[2])) as isize;
                        let ahead = picked.wrapping_offset(
                            index.wrapping_mul(step).wrapping_add(AHEAD as isize * steps[1]),
                        );
                        (0..cell.min(4 * LINE))
                            .step_by(LINE)
                            .for_each(|at| prefetch::<1>(ahead.wrapping_add(at)));
                    }
                    let mut position = read(indices) as u64;
                    if position >= bound as u64 {
                        position = position.wrapping_add(bound as u64);
                        if position >= bound as u64 {
                            return false;
                        }
                    }
                    let there = picked.offset(position as isize * step);
                    if SCATTER {
                        M::move_cell(walked, there, cell)
                    } else {
                        M::move_cell(there, walked, cell)
                    }
                    walked = walked.wrapping_offset(steps[0]);
                    (picked, indices) =
                        (picked.wrapping_offset(steps[1]), indices.wrapping_offset(steps[2]));
                }
            }
            true
        }
    }
}

/// Stops and gives `false` at an index that is out of range.
///
/// # Safety
/// C1 holds for the layouts that the nest was made from, and the indices are readable.
pub unsafe fn run_indexed(
    nest: &IndexedNest,
    direction: Direction,
    src: *const u8,
    indices: *const u8,
    dst: *mut u8,
) -> bool {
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
        let fits = unsafe {
            row(
                nest,
                [
                    walked.offset(data.at.src),
                    picked.offset(data.at.dst),
                    indices.offset(index.at.src).cast_mut(),
                ],
            )
        };
        if !(fits && data.advance() && index.advance()) {
            return fits;
        }
    }
}
