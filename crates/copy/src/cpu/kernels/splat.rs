//! One cell repeated: fills, and broadcasts along the innermost axis.

use super::{Fill, Kernel, Proposal, SHORT_TILE, Step, Task, blocks};
use crate::cpu::simd::{LANE, LINE, Routine, Vector};
use crate::cpu::tiling::{Goal, Tiler};

pub fn propose(task: &Task<'_>) -> Option<Proposal> {
    let (mut tiler, cell) = (Tiler::new(task.nest), task.nest.cell);
    let axis =
        tiler.take_row().filter(|axis| axis.src == 0 && axis.len * cell >= LINE && cell <= LINE)?;
    let rows = Goal { len: SHORT_TILE / cell, block: LINE.div_ceil(cell) };
    let (fill, block) = match LANE % cell {
        0 => (task.tier.compile::<Vectors>(), rows.block),
        _ => (double as Fill, rows.len.min(axis.len)),
    };
    let tiling = tiler.finish(rows, 1, SHORT_TILE);
    let kernel =
        Kernel { block, direct: task.is_direct(&tiling), ..Kernel::new("splat", cell, Some(fill)) };
    task.proposal(0.03, tiling, kernel)
}

/// For cells that divide a lane.
struct Vectors;

impl Routine for Vectors {
    type Args<'a> = &'a Step<'a>;

    #[inline(always)]
    unsafe fn run<V: Vector>(step: &Step<'_>) {
        let cell = step.kernel.cell;
        // SAFETY: the contract of `Step`. Its rows are at least a line, and vectors start on cells.
        unsafe {
            let (from, out) = (step.tile.offset(step.reads[0].src), step.slot(0));
            let pattern = V::splat(&std::array::from_fn(|i| from.add(i & (cell - 1)).read()));
            for at in blocks(step.rows.start * cell..step.rows.end * cell, V::BYTES) {
                pattern.store(out.add(at));
            }
        }
    }
}

/// For any other cell: write it once, then keep copying all that has been written.
unsafe fn double(step: &Step<'_>) {
    let (mut done, len) = (step.kernel.cell, step.rows.len() * step.kernel.cell);
    // SAFETY: the contract of `Step`. Each copy reads only bytes that an earlier one wrote.
    unsafe {
        let out = step.slot(0).add(step.rows.start * done);
        out.copy_from_nonoverlapping(step.tile.offset(step.reads[0].src), done);
        while done < len {
            out.add(done).copy_from_nonoverlapping(out, done.min(len - done));
            done *= 2;
        }
    }
}
