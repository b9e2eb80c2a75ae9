//! Choosing the rows, the segment and the form of a transpose.

use super::grid::Order;
use super::kernel::{Form, Kernel, Proposal, Transpose};
use super::task::Task;
use crate::hardware::{LANE, LINE, WAYS, aliases, cost};
use crate::request::nest::Axis;

/// More cells than this on a side change no estimate.
const PLENTY: usize = 4 * LINE;

pub fn propose(task: &Task<'_>) -> Option<Proposal> {
    let axes = &task.nest.axes[..];
    let cell = task.nest.cell;
    let widened = matches!(cell, 3 | 6) && task.tier.shuffles() && task.gaps_readable;
    if !(widened || matches!(cell, 1 | 2 | 4 | 8)) {
        return None;
    }
    let nearest = (1..axes.len()).min_by_key(|&i| axes[i].nearness())?;
    let stride = axes[nearest].src.unsigned_abs();
    let stepped = task.gaps_readable && stride <= LANE / 2 && stride.is_multiple_of(cell);
    if stride == 0 || stride != cell && !stepped {
        return None;
    }

    let mut best: Option<Proposal> = None;
    let most_rows = nearest.min(task.nest.unbroken());
    let mut height = 1;
    for rows in 1..=most_rows {
        height = PLENTY.min(height * axes[rows - 1].len.min(PLENTY));
        let (segment, width) = segment(axes, nearest, rows, PLENTY / cell);
        let step = if stride == cell { 1 } else { stride / cell };
        if let Some((cost, transpose)) = cheapest(task, step, [height, width])
            && best.as_ref().is_none_or(|best| cost < best.cost)
        {
            let [rows, columns] = transpose.block();
            let least = transpose.least(task.gaps_readable);
            best = Some(Proposal {
                kernel: Kernel::Transpose(transpose),
                cost,
                pixel: 0,
                most_rows: segment.iter().copied().fold(most_rows, usize::min),
                segment,
                block: [rows.min(height), columns.min(width).max(least[1])],
            });
        }
        if height * cell >= PLENTY {
            break;
        }
    }
    best
}

/// The axes that continue `nearest` in the source, up to `enough` columns, and how many those
/// are. The first `rows` axes are taken.
fn segment(axes: &[Axis], nearest: usize, rows: usize, enough: usize) -> (Order, usize) {
    let mut segment = Order::from_slice(&[nearest]);
    let mut width = axes[nearest].len;
    while width < enough
        && let reach = axes[nearest].src.unsigned_abs() * width
        && let Some(next) = (rows..axes.len()).find(|&i| axes[i].src.unsigned_abs() == reach)
    {
        segment.push(next);
        width *= axes[next].len;
    }
    (segment, width.min(PLENTY))
}

/// The best form and tier for a matrix, and its cost for each byte.
fn cheapest(task: &Task<'_>, step: usize, [height, width]: [usize; 2]) -> Option<(f32, Transpose)> {
    let cell = task.nest.cell;
    let mut best: Option<(f32, Transpose)> = None;
    for tier in task.tier.and_narrower() {
        for form in [Form::Square, Form::Tall, Form::Wide] {
            let transpose = Transpose { form, tier, cell, step };
            let least = transpose.least(task.gaps_readable);
            let exists = match form {
                Form::Square => cell.is_power_of_two() && step == 1,
                Form::Tall => cell.is_power_of_two() || tier.shuffles(),
                Form::Wide => matches!(cell, 1 | 2 | 4),
            };
            if !exists || height < least[0] || width < least[1] {
                continue;
            }
            let [rows, columns] = transpose.block();
            let blocks =
                (height as f32 / rows as f32).ceil() * (width as f32 / columns as f32).ceil();
            let cost = blocks * block_cost(task, transpose, width) / (height * width * cell) as f32;
            if best.is_none_or(|best| cost < best.0) {
                best = Some((cost, transpose));
            }
            // Whole vectors touch each line once, which no estimate of a block shows.
            if form == Form::Square && height >= 2 * rows && width >= 2 * columns {
                return Some((cost, transpose));
            }
        }
    }
    best
}

fn block_cost(task: &Task<'_>, transpose: Transpose, width: usize) -> f32 {
    let [rows, columns] = transpose.block();
    let lanes = transpose.tier.lanes();
    let vectors = transpose.lane_cells() as f32;
    let respacing = if transpose.cell.is_power_of_two() { 0 } else { 2 + 2 * lanes as u32 };
    let zips = (transpose.lane_cells().ilog2() + respacing) as f32 * cost::SHUFFLE;
    let stores = columns.min(width) as f32 * cost::LOOKUP;
    let crowded = rows > WAYS && aliases(task.nest.axes[0].src);
    let loads = rows as f32 * cost::LOOKUP * if crowded { 2.0 } else { 1.0 };
    let work = match transpose.form {
        Form::Square => rows as f32 * (zips + lanes.ilog2() as f32 * cost::SHUFFLE),
        Form::Tall => vectors * zips + stores,
        Form::Wide => vectors * (zips + cost::ACCESS) + 4.0 * stores,
    };
    work + loads + stores + cost::BLOCK
}
