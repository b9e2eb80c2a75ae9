//! Choosing the shape of a tile, and which of its axes are rows.

use super::footprint::Footprint;
use super::grid::{Cutter, Order, TileBudget};
use super::kernel::{Kernel, Proposal};
use super::tables::Roles;
use super::task::Task;
use crate::candidate::Candidate;
use crate::hardware::{LINE, LONG_CELL, PREFETCH_DISTANCE};
use crate::request::nest::count;

/// The most columns of a tile, and the most cache lines on a side. That bounds its tables.
pub const MOST_ENTRIES: usize = 2048;

/// The tile of a candidate, where the two sides run across each other.
fn budget_of(candidate: Candidate, cell: usize) -> TileBudget {
    let (dst, src, most) = match candidate {
        Candidate::Direct => (16 * LINE, 8 * LINE, 128 << 10),
        Candidate::Prefetched => (16 * LINE, 64 * LINE, 48 << 10),
        Candidate::Staged => (2 * LINE, 64 * LINE, 128 << 10),
        // Eight lines of single bytes would take 512 rows of the source.
        Candidate::StagedSquares if cell == 1 => (4 * LINE, 8 * LINE, 128 << 10),
        Candidate::StagedSquares => (8 * LINE, 8 * LINE, 128 << 10),
        Candidate::Streamed => (16 * LINE, 64 * LINE, 512 << 10),
    };
    TileBudget { dst, src, most }
}

/// Grows a tile from the kernel's block to its candidate's budget, and says whether the sides cross.
pub fn grow<'a>(task: &Task<'a>, proposal: &Proposal) -> (Cutter<'a>, TileBudget, bool) {
    let nest = task.nest;
    let mut seed = Cutter::new(nest);
    seed.cover(0..proposal.pixel, usize::MAX);
    seed.cover(proposal.pixel..proposal.pixel + proposal.most_rows, proposal.block[0]);
    seed.cover(proposal.segment.iter().copied(), proposal.block[1]);

    let cell = nest.cell;
    let column = &nest.axes[..proposal.pixel + proposal.most_rows];
    let column = column.iter().fold(cell, |bytes, axis| bytes.saturating_mul(axis.len));
    let is_direct = task.candidate == Candidate::Direct;
    // Tables are not worth building for much of a small copy.
    let entries = if is_direct && !task.is_reused { MOST_ENTRIES / 8 } else { MOST_ENTRIES };
    let most = column.saturating_mul(entries);

    if !matches!(proposal.kernel, Kernel::Transpose(_)) {
        let has_rows = matches!(&proposal.kernel, Kernel::Gather)
            || matches!(&proposal.kernel, Kernel::Shuffle(shuffle) if !shuffle.even);
        let bytes = match is_direct {
            true if has_rows => (entries * cell).max(PREFETCH_DISTANCE),
            true => 16 * PREFETCH_DISTANCE,
            false => PREFETCH_DISTANCE,
        };
        let budget = TileBudget { dst: bytes, src: 0, most: most.min(bytes) };
        let mut along = seed.clone();
        along.grow(budget);
        // The sides run together if the tile skips no cells between those that it reads, and reads
        // long runs or all that there is of short ones.
        let nearest = (0..nest.axes.len()).min_by_key(|&i| nest.axes[i].nearness());
        let skips = nearest.is_some_and(|i| along.chunk(i) == 1 && nest.axes[i].nearness() < LINE);
        let all = Footprint::source(nest.axes.iter().copied(), nest.cell, LINE).run;
        if !skips && Footprint::source(along.axes(), nest.cell, LINE).run >= all.min(LONG_CELL) {
            return (along, budget, false);
        }
    }

    let mut budget = budget_of(task.candidate, cell);
    if column <= LONG_CELL {
        // Whole columns can join into longer runs.
        budget.dst = budget.dst.max(column);
    }
    // However long the rows or the runs are, a few of them go together.
    let is_run = matches!(proposal.kernel, Kernel::Run);
    let row = nest.cell * count(&nest.axes[..proposal.pixel + usize::from(is_run)]);
    budget.dst = budget.dst.max(4 * row.min(LONG_CELL));
    budget.most = budget.most.min(most);
    loop {
        let mut cutter = seed.clone();
        cutter.grow(budget);
        // A sparse tile takes more of the cache than its bytes.
        let lines = || Footprint::source(cutter.axes(), nest.cell, LINE).line_count();
        if is_direct || budget.most <= PREFETCH_DISTANCE || lines() <= 2 * MOST_ENTRIES {
            return (cutter, budget, true);
        }
        budget.most /= 2;
    }
}

/// The axes of the tile in order: pixel, rows, segment, and the other columns.
pub fn assign_roles(
    task: &Task<'_>,
    proposal: &Proposal,
    cutter: &Cutter<'_>,
    budget: TileBudget,
) -> (Order, Roles) {
    let pixel = proposal.pixel;
    let mut order = Order::from_iter(0..=pixel);
    let mut height = cutter.chunk(pixel);
    let unit = task.nest.cell * count(&task.nest.axes[..pixel]);
    // An axis that is in the tile for the source's sake would make the strips too tall.
    for i in pixel + 1..pixel + proposal.most_rows {
        let fits = height * cutter.chunk(i) * unit <= 4 * budget.dst || height < proposal.block[0];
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
