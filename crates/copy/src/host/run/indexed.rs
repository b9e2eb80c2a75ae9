//! Gathers and scatters on the CPU.

use super::cells::{ForMover, Mover, with_mover};
use super::runs::copy_long_run;
use crate::candidate::Candidate;
use crate::hardware::{LINE, LONG_CELL, PREFETCH_DISTANCE};
use crate::host::simd::{fence, prefetch};
use crate::request::indexed_nest::{Direction, IndexedNest};
use crate::request::loops::{Loop, Walk};
use crate::request::nest::Offset;
use crate::tier::Tier;

/// How many cells ahead to prefetch, since the processor cannot guess where an index leads.
const AHEAD: usize = 16;
/// Shorter axes are soon in cache anyway.
const PREFETCH_FROM: usize = 1 << 20;

struct Row<const SCATTER: bool>;

impl<const SCATTER: bool> ForMover for Row<SCATTER> {
    /// Takes the walked side, the picked side and the indices, at the start of the innermost loop.
    /// Says whether every index was in range.
    type Output = unsafe fn(&IndexedNest, [*mut u8; 3]) -> bool;

    fn compile<M: Mover>() -> Self::Output {
        |nest, starts| {
            let IndexedNest { cell, bound, step, index_size, .. } = *nest;
            let row = nest.loops[0];
            let is_long = bound * step.unsigned_abs() >= PREFETCH_FROM;
            let dense = |index_size: usize| [M::SIZE as isize, 0, index_size as isize];
            let is_dense = M::SIZE > 0
                && !is_long
                && row.steps == dense(index_size)
                && step == M::SIZE as isize;
            // SAFETY: the contract of `run_indexed`.
            unsafe {
                // Where all steps are constants, a cell takes half the instructions.
                macro_rules! move_dense_cells {
                    ($index_size:literal) => {{
                        let row = Loop { steps: dense($index_size), ..row };
                        let axis = (bound, M::SIZE as isize);
                        Self::move_cells::<M>(starts, row, [cell, $index_size], axis, false)
                    }};
                }
                match index_size {
                    4 if is_dense => move_dense_cells!(4),
                    8 if is_dense => move_dense_cells!(8),
                    _ => Self::move_cells::<M>(
                        starts,
                        row,
                        [cell, index_size],
                        (bound, step),
                        is_long,
                    ),
                }
            }
        }
    }
}

impl<const SCATTER: bool> Row<SCATTER> {
    #[inline(always)]
    unsafe fn move_cells<M: Mover>(
        starts: [*mut u8; 3],
        Loop { len, steps }: Loop<3>,
        [cell, index_size]: [usize; 2],
        (bound, step): (usize, isize),
        prefetches: bool,
    ) -> bool {
        // SAFETY: the contract of `run_indexed`. No index is used before it is checked.
        unsafe {
            let at = |side: usize, i: usize| starts[side].wrapping_offset(i as isize * steps[side]);
            let index = |i: usize| read_index(at(2, i), index_size);
            for i in 0..len {
                if prefetches && i + AHEAD < len {
                    let skipped = (index(i + AHEAD) as isize).wrapping_mul(step);
                    let ahead = at(1, i + AHEAD).wrapping_offset(skipped);
                    let lines = (0..cell.min(4 * LINE)).step_by(LINE);
                    lines.for_each(|line| prefetch::<1>(ahead.wrapping_add(line)));
                }
                let Some(position) = position(index(i), bound) else { return false };
                let picked = at(1, i).offset(position * step);
                if SCATTER {
                    M::move_cell(at(0, i), picked, cell)
                } else {
                    M::move_cell(picked, at(0, i), cell)
                }
            }
        }
        true
    }
}

/// Reads an `i32` or an `i64`.
///
/// # Safety
/// `size` bytes are readable, and that is 4 or 8.
#[inline(always)]
pub unsafe fn read_index(from: *const u8, size: usize) -> i64 {
    // SAFETY: the caller's contract.
    unsafe {
        match size {
            4 => from.cast::<i32>().read_unaligned().into(),
            _ => from.cast::<i64>().read_unaligned(),
        }
    }
}

/// The position that an index names along an axis of length `bound`, if there is one.
#[inline(always)]
fn position(index: i64, bound: usize) -> Option<isize> {
    if (index as u64) < bound as u64 {
        return Some(index as isize);
    }
    rarely();
    let from_end = (index as u64).wrapping_add(bound as u64);
    (from_end < bound as u64).then_some(from_end as isize)
}

/// Keeps a branch out of the loop's straight line.
#[cold]
fn rarely() {}

/// Gathers one row of long cells as a candidate does, prefetching each while an earlier one moves.
unsafe fn gather_runs(
    nest: &IndexedNest,
    [dst, src, indices]: [*mut u8; 3],
    candidate: Candidate,
    tier: Tier,
) -> bool {
    let Loop { len, steps } = nest.loops[0];
    let cells_ahead = PREFETCH_DISTANCE.div_ceil(nest.cell);
    // SAFETY: the contract of `run_indexed`. No index is used before it is checked.
    unsafe {
        let source = |i: usize| {
            let index = read_index(indices.offset(i as isize * steps[2]), nest.index_size);
            Some(i as isize * steps[1] + position(index, nest.bound)? * nest.step)
        };
        (0..len).all(|i| {
            let Some(from) = source(i) else { return false };
            let distance = match nest.cell > 2 * PREFETCH_DISTANCE {
                true => Offset { src: PREFETCH_DISTANCE as isize, dst: PREFETCH_DISTANCE as isize },
                false => Offset {
                    src: source((i + cells_ahead).min(len - 1)).unwrap_or(from) - from,
                    dst: cells_ahead as isize * steps[0],
                },
            };
            let ends = (src.offset(from).cast_const(), dst.offset(i as isize * steps[0]));
            copy_long_run(ends, nest.cell, distance, candidate, tier);
            true
        })
    }
}

/// Stops and gives `false` at an index that is out of range. Only long cells heed the candidate.
///
/// # Safety
/// C1 and C2 hold for the layouts that the nest was made from, and the indices are readable
/// as `i32` or `i64`.
pub unsafe fn run_indexed(
    nest: &IndexedNest,
    direction: Direction,
    [src, indices]: [*const u8; 2],
    dst: *mut u8,
    (candidate, tier): (Candidate, Tier),
) -> bool {
    let (row, walked, picked) = match direction {
        Direction::Gather => (with_mover::<Row<false>>(nest.cell), dst, src.cast_mut()),
        Direction::Scatter => (with_mover::<Row<true>>(nest.cell), src.cast_mut(), dst),
    };
    let has_runs =
        direction == Direction::Gather && nest.cell >= LONG_CELL && candidate != Candidate::Direct;
    let bases = [walked, picked, indices.cast_mut()];
    let mut walk = Walk::new(&nest.loops[1..], nest.start, 0);
    loop {
        let starts = [0, 1, 2].map(|i| bases[i].wrapping_offset(walk.at[i]));
        // SAFETY: the caller's contract.
        let fits = unsafe {
            if has_runs { gather_runs(nest, starts, candidate, tier) } else { row(nest, starts) }
        };
        if !(fits && walk.advance()) {
            if candidate.streams() {
                fence();
            }
            return fits;
        }
    }
}
