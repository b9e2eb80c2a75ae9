//! One cell repeated: fills, and broadcasts along the innermost axis.

use super::{Fill, Kernel, Proposal, Step};
use crate::cpu::blocks::blocks;
use crate::cpu::simd::{LANE, LINE, Routine, Vector};
use crate::cpu::task::{SHORT_TILE, Task};
use crate::cpu::tiling::{Goal, Run, Tiler};
use crate::nest::count;

pub fn propose(task: &Task<'_>) -> Option<Proposal> {
    let cell = task.nest.cell;
    task.nest
        .axes
        .first()
        .filter(|axis| axis.src == 0 && axis.len * cell >= LINE && cell <= LINE)?;
    let dst = Run { len: SHORT_TILE / cell, block: LINE.div_ceil(cell) };
    let goal = Goal { dst, src: Run { len: 1, block: 1 }, bytes: None };
    let tiling = Tiler::new(task.nest, goal).finish(0, 1);
    let (fill, pass) = match LANE % cell {
        0 => (task.tier.compile::<Vectors>(), 16 * dst.block),
        _ => (double as Fill, count(tiling.tile.rows()).max(dst.block)),
    };
    let kernel = Kernel::new("splat", Some(fill), task.stores(&tiling));
    task.proposal(0.03, tiling, Kernel { block: dst.block, grain: [pass, 1], ..kernel })
}

/// For cells that divide a lane.
struct Vectors;

impl Routine for Vectors {
    type Args<'a> = &'a Step<'a>;

    #[inline(always)]
    unsafe fn run<V: Vector>(step: &Step<'_>) {
        let (cell, (reads, targets)) = (step.tables.tile.cell, step.reads::<1>());
        for (&read, &[target]) in reads.iter().zip(targets) {
            // SAFETY: the contract of `Step`. Its rows are at least a line, and vectors start on
            // cells.
            unsafe {
                let (from, out) = (step.tile.offset(read), step.out.offset(target));
                let pattern = V::splat(&std::array::from_fn(|i| from.add(i & (cell - 1)).read()));
                for at in blocks(step.rows.start * cell..step.rows.end * cell, V::BYTES) {
                    pattern.store(out.add(at));
                }
            }
        }
    }
}

/// For any other cell: write it once, then keep copying all that has been written.
unsafe fn double(step: &Step<'_>) {
    let (cell, (reads, targets)) = (step.tables.tile.cell, step.reads::<1>());
    for (&read, &[target]) in reads.iter().zip(targets) {
        let (mut done, len) = (cell, step.rows.len() * cell);
        // SAFETY: the contract of `Step`. Each copy reads only bytes that an earlier one wrote.
        unsafe {
            let out = step.out.offset(target).add(step.rows.start * cell);
            out.copy_from_nonoverlapping(step.tile.offset(read), cell);
            while done < len {
                out.add(done).copy_from_nonoverlapping(out, done.min(len - done));
                done *= 2;
            }
        }
    }
}
