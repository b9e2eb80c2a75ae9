//! Cell by cell from a table of offsets. It fits every nest, and is the best for wide cells.

use super::{Kernel, Proposal, Step, TILE, Task};
use crate::cpu::cells::{ForMover, Mover, with_mover};
use crate::cpu::simd::{LANE, LINE};
use crate::cpu::tiling::{Goal, Tiler};

pub fn propose(task: &Task<'_>) -> Option<Proposal> {
    let (mut tiler, cell) = (Tiler::new(task.nest), task.nest.cell);
    if cell >= 8 * LINE {
        return None;
    }
    let block = if cell.is_power_of_two() { (LINE / cell).max(1) } else { 1 };
    let rows = Goal { len: (8 * LINE / cell).clamp(8, 256), block };
    tiler.grow_rows(rows.len);
    let kernel = Kernel {
        // Enough columns to use up the source lines that one pass down the rows brings in.
        reads_per_strip: (2 * LINE / cell).clamp(1, 16),
        block: 8.min(crate::nest::count(&tiler.rows)),
        row_table: true,
        ..Kernel::new("gather", cell, Some(with_mover::<Gather>(cell)))
    };
    let moves = cell.div_ceil(LANE) + usize::from(!cell.is_power_of_two());
    let tiling = tiler.finish(rows, 1, TILE / 2);
    Some(Proposal::new(1.1 * moves as f32 / cell as f32, tiling, kernel))
}

struct Gather;

impl ForMover for Gather {
    type Output = unsafe fn(&Step<'_>);

    fn compile<M: Mover>() -> Self::Output {
        |step| {
            let (cell, rows) = (step.kernel.cell, &step.row_table[step.rows.clone()]);
            for (slot, &read) in step.reads.iter().enumerate() {
                // SAFETY: the contract of `Step`.
                unsafe {
                    let column = step.tile.offset(read);
                    let out = step.out.offset(slot as isize * step.pitch).add(step.rows.start * cell);
                    for (i, &row) in rows.iter().enumerate() {
                        M::move_cell(column.offset(row), out.add(i * cell), cell);
                    }
                }
            }
        }
    }
}
