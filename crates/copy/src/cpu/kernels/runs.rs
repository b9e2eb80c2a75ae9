//! Long cells, which need no rearranging: they drain straight from the source.

use super::{Kernel, Proposal, Reads};
use crate::cpu::drain::Stores;
use crate::cpu::simd::LINE;
use crate::cpu::task::{SHORT_TILE, Task};
use crate::cpu::tiling::{Goal, Run, Tiler};
use crate::nest::Axis;

pub fn propose(task: &Task<'_>) -> Option<Proposal> {
    // Shorter cells are worth collecting into longer writes, if the destination lets them join.
    let joinable = task.nest.axes.first().is_some_and(|axis| axis.dst == task.nest.cell as isize);
    if task.nest.cell < if joinable { 8 * LINE } else { LINE } {
        return None;
    }
    let (mut nest, size) =
        (task.nest.clone(), task.converter.map_or(1, |converter| converter.from.size()));
    nest.axes.insert(0, Axis { len: nest.cell / size, src: size as isize, dst: size as isize });
    nest.cell = size;
    let [dst, src] = [LINE, SHORT_TILE / size].map(|len| Run { len, block: LINE });
    let tiling = Tiler::new(&nest, Goal { dst, src, bytes: None }).finish(0, 1);
    let stores = match task.staged_stores(&tiling, false) {
        // There is no stage to carry to.
        Stores::Streaming { aligned, .. } => Stores::Streaming { carry: 0, aligned },
        stores => stores,
    };
    let kernel =
        Kernel { reads: Reads::InPlace, grain: [LINE, 1], ..Kernel::new("runs", None, stores) };
    task.proposal(0.0, tiling, kernel)
}
