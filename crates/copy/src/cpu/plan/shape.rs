//! Choosing the shape of a tile, and which of its axes are rows.

use super::footprint::Footprint;
use super::grid::{Cutter, Order};
use super::kernel::{Kernel, Proposal};
use super::tables::Roles;
use super::task::Task;
use crate::cpu::candidate::{Candidate, Goal};
use crate::cpu::machine::{LEAD, LINE, LONG_CELL};
use crate::nest::count;

/// The most columns of a tile, and the most cache lines on a side. That bounds its tables.
pub const MOST_ENTRIES: usize = 2048;

/// Grows a tile from the kernel's block to its candidate's goal, and says whether the sides cross.
pub fn grow<'a>(task: &Task<'a>, proposal: &Proposal) -> (Cutter<'a>, Goal, bool) {
    let nest = task.nest;
    let mut seed = Cutter::new(nest);
    seed.cover(0..proposal.pixel, usize::MAX);
    seed.cover(proposal.pixel..proposal.pixel + proposal.most_rows, proposal.block[0]);
    seed.cover(proposal.segment.iter().copied(), proposal.block[1]);

    let cell = nest.cell.max(nest.dst_cell());
    let column = &nest.axes[..proposal.pixel + proposal.most_rows];
    let column = column.iter().fold(cell, |bytes, axis| bytes.saturating_mul(axis.len));
    let is_direct = task.candidate == Candidate::Direct;
    // Tables are not worth building for much of a small copy.
    let entries = if is_direct { MOST_ENTRIES / 8 } else { MOST_ENTRIES };
    let most = column.saturating_mul(entries);

    if !matches!(proposal.kernel, Kernel::Transpose(_)) {
        let has_rows = matches!(&proposal.kernel, Kernel::Gather)
            || matches!(&proposal.kernel, Kernel::Shuffle(shuffle) if !shuffle.even);
        let bytes = match is_direct {
            true if has_rows => (entries * cell).max(LEAD),
            true if task.terms.converts => LEAD,
            true => 16 * LEAD,
            false if task.candidate == Candidate::Through && !has_rows && !task.terms.converts => {
                64 * LEAD
            }
            false if task.terms.converts && !task.candidate.streams() => 2 * LEAD,
            false => LEAD,
        };
        let goal = Goal { dst: bytes, src: 0, most: most.min(bytes) };
        let mut along = seed.clone();
        along.grow(goal);
        // The sides run together if the tile skips no cells between those that it reads, and reads
        // long runs or all that there is of short ones.
        let nearest = (0..nest.axes.len()).min_by_key(|&i| nest.axes[i].nearness());
        let skips = nearest.is_some_and(|i| along.chunk(i) == 1 && nest.axes[i].nearness() < LINE);
        let all = Footprint::source(nest.axes.iter().copied(), nest.cell, LINE).run;
        if !skips && Footprint::source(along.axes(), nest.cell, LINE).run >= all.min(LONG_CELL) {
            return (along, goal, false);
        }
    }

    let mut goal = task.candidate.goal();
    if column <= LONG_CELL {
        // Whole columns can join into longer runs.
        goal.dst = goal.dst.max(column);
    }
    // However long the rows or the runs are, a few of them go together.
    let is_run = matches!(proposal.kernel, Kernel::Run);
    let row = nest.dst_cell() * count(&nest.axes[..proposal.pixel + usize::from(is_run)]);
    goal.dst = goal.dst.max(4 * row.min(LONG_CELL));
    goal.most = goal.most.min(most);
    loop {
        let mut cutter = seed.clone();
        cutter.grow(goal);
        // A sparse tile takes more of the cache than its bytes.
        let lines = || Footprint::source(cutter.axes(), nest.cell, LINE).line_count();
        if is_direct || goal.most <= LEAD || lines() <= 2 * MOST_ENTRIES {
            return (cutter, goal, true);
        }
        goal.most /= 2;
    }
}

/// The axes of the tile in order: pixel, rows, segment, and the other columns.
pub fn assign_roles(
    task: &Task<'_>,
    proposal: &Proposal,
    cutter: &Cutter<'_>,
    goal: Goal,
) -> (Order, Roles) {
    let pixel = proposal.pixel;
    let mut order = Order::from_iter(0..=pixel);
    let mut height = cutter.chunk(pixel);
    let unit = task.nest.dst_cell() * count(&task.nest.axes[..pixel]);
    // An axis that is in the tile for the source's sake would make the strips too tall.
    for i in pixel + 1..pixel + proposal.most_rows {
        let fits = height * cutter.chunk(i) * unit <= 4 * goal.dst || height < proposal.block[0];
        if !cutter.is_whole(i - 1) || cutter.chunk(i) == 1 || !fits {
            break;
        }
        order.push(i);
        height *= cutter.chunk(i);
    }
    let rows = order.len() - pixel;
    for &i in proposal.segment.iter().take_while(|&&i| cutter.chunk(i) > 1) {
        order.push(i);
        if !cutter.is_whole(i) {
            break;
        }
    }
    let segment = order.len() - pixel - rows;
    for i in pixel + rows..task.nest.axes.len() {
        if cutter.chunk(i) > 1 && !order.contains(&i) {
            order.push(i);
        }
    }
    (order, Roles { pixel, rows, segment })
}
