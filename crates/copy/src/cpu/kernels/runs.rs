//! Long cells, which need no rearranging: they drain straight from the source.

use super::{Kernel, Proposal, Reads, SHORT_TILE, Task};
use crate::cpu::simd::LINE;
use crate::cpu::tiling::{Goal, Tiler};

pub fn propose(task: &Task<'_>) -> Option<Proposal> {
    let mut tiler = Tiler::new(task.nest);
    // Shorter cells are worth collecting into longer writes, if the destination lets them join.
    let joinable = !tiler.free.is_empty() && tiler.spacing == tiler.cell as isize;
    if tiler.cell < if joinable { 8 * LINE } else { LINE } {
        return None;
    }
    let element = task.converter.map_or(1, |converter| converter.from.size());
    tiler.unfold_cell(element);
    let rows = Goal { len: SHORT_TILE / element, block: 4 * LINE / element };
    let kernel = Kernel {
        reads: Reads::InPlace,
        block: 4 * LINE / element,
        ..Kernel::new("runs", element, None)
    };
    task.proposal(0.0, tiler.finish(rows, 1, SHORT_TILE), kernel)
}
