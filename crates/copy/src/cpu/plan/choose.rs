//! Choosing the kernel of a nest.

use super::kernel::{Kernel, Proposal};
use super::task::Task;
use super::{shuffle, transpose};
use crate::cpu::machine::{CONVERTED_RUN, FEW_CELLS, LANE, LINE, cost};
use crate::nest::{Nest, count};

/// The cheapest kernel for cells that are not runs.
pub fn kernel(task: &Task<'_>) -> Proposal {
    let Nest { ref axes, cell, .. } = *task.nest;
    // A kernel whose output is converted writes a stage, which has no gaps.
    let dense = task.nest.is_dense() || task.terms.converts;
    if task.terms.converts
        && cell == task.nest.sizes.src
        && axes[0].src == cell as isize
        && axes[0].len >= CONVERTED_RUN / 2
    {
        return Proposal::plain(Kernel::Run, 0.0, 1);
    }
    if dense && axes[0].src == 0 && cell.is_power_of_two() && cell <= LANE {
        let bytes = axes[0].len * cell;
        if bytes >= LINE || bytes >= LANE && count(axes) < FEW_CELLS {
            return Proposal::plain(Kernel::Splat, 0.0, 1);
        }
    }
    let accesses = if cell.is_power_of_two() { 0.0 } else { 2.0 * cost::ACCESS };
    let moves = cost::LOOKUP + cost::ACCESS + accesses;
    let mut best = Proposal::plain(Kernel::Gather, moves / cell as f32, task.nest.unbroken());
    if dense && let Some(transpose) = transpose::propose(task) {
        best = if transpose.cost < best.cost { transpose } else { best };
    }
    // What planning a shuffle costs must be won back.
    let outlay = cost::PLANNING / (count(axes) as f32 * cell as f32);
    if dense && best.cost > 1.3 * outlay {
        best = shuffle::propose(task, best.cost - outlay).unwrap_or(best);
    }
    best
}
