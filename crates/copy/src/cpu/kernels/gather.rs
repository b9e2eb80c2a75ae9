//! Cell by cell from a table of offsets. It fits every nest, and is the best for wide cells.

use super::{Fill, Kernel, Proposal, TILE, Task};
use crate::cpu::cells::{ForMover, Mover, with_mover};
use crate::cpu::simd::{LANE, LINE};
use crate::cpu::tiling::{Goal, Tiler};

pub fn propose(task: &Task<'_>) -> Option<Proposal> {
    let (mut tiler, cell) = (Tiler::new(task.nest), task.nest.cell);
    if cell >= 8 * LINE {
        return None;
    }
    let block = if cell.is_power_of_two() { (LINE / cell).max(1) } else { 1 };
    let rows = Goal { len: (8 * LINE / cell).clamp(4, 256), block };
    tiler.grow_rows(rows.len);
    let block = 4.min(crate::nest::count(&tiler.rows));
    let tiling = tiler.finish(rows, 1, TILE);
    let kernel = Kernel {
        // Enough columns to use up the source lines that one pass down the rows brings in.
        reads_per_strip: (2 * LINE / cell).clamp(1, 16),
        block,
        row_table: true,
        direct: task.is_direct(&tiling),
        ..Kernel::new("gather", cell, Some(with_mover::<Gather>(cell)))
    };
    let moves = cell.div_ceil(LANE) + usize::from(!cell.is_power_of_two());
    task.proposal(1.5 * moves as f32 / cell as f32, tiling, kernel)
}

struct Gather;

impl ForMover for Gather {
    type Output = Fill;

    fn compile<M: Mover>() -> Self::Output {
        |step| {
            let (cell, rows) = (step.kernel.cell, &step.row_table[step.rows.clone()]);
            for (slot, read) in step.reads.iter().enumerate() {
                // SAFETY: the contract of `Step`.
                unsafe {
                    let column = step.tile.offset(read.src);
                    let out = step.slot(slot).add(step.rows.start * cell);
                    for (i, &row) in rows.iter().enumerate() {
                        M::move_cell(column.offset(row), out.add(i * cell), cell);
                    }
                }
            }
        }
    }
}
