//! Short axes as shuffles: interleaving, splitting, reversing or dropping channels, mirrors and
//! steps.
//!
//! The pixel is the short axes that are innermost in the destination, and the *planes* are a short
//! axis that is innermost in the source. A group is some trips of the long axis between them.

use super::footprint::Footprint;
use super::grid::Order;
use super::kernel::{Kernel, NO_BYTE, Proposal, Shuffle, Window};
use super::task::Task;
use crate::hardware::{LANE, LINE, cost};
use crate::request::nest::{Axes, Axis, offsets};

/// The most windows that a group may load, since they stay in registers.
pub const MOST_LOADS: usize = 8;
/// The most loads of an even shuffle, and the most stores.
pub const MOST_EVEN: usize = 4;
/// The most windows that a group may store.
const MOST_STORES: usize = 16;

/// A way to group the rows of a nest.
#[derive(Clone, Copy)]
struct Grouping {
    /// The position of the long axis. Those before it are the pixel, of `unit` bytes.
    long: usize,
    unit: usize,
    group: usize,
    planes: Option<usize>,
}

/// The cheapest shuffle, if one costs less than `limit`.
pub fn propose(task: &Task<'_>, limit: f32) -> Option<Proposal> {
    let axes = &task.nest.axes[..];
    let cell = task.nest.cell;
    if !task.tier.shuffles() || cell >= LANE {
        return None;
    }
    let mut best = (limit, None);
    let mut unit = cell;
    for long in 0..task.nest.unbroken() {
        let planes = (long + 1..axes.len()).min_by_key(|&i| axes[i].nearness());
        let planes = planes.filter(|&i| axes[i].len <= MOST_STORES && axes[i].nearness() < LINE);
        for planes in planes.map(Some).into_iter().chain([None]) {
            let is_near = axes[long].src.unsigned_abs() <= 2 * LANE;
            let sizes =
                (1..=if is_near { MOST_EVEN } else { 0 }).map(|stores| stores * LANE / unit);
            for group in sizes.filter(|&group| group > 1).chain([1]) {
                let grouping = Grouping { long, unit, group, planes };
                if let Some(cost) = grouping.cost(task, best.0) {
                    best = (cost, Some(grouping));
                }
            }
        }
        unit = unit.saturating_mul(axes[long].len);
        if unit > MOST_LOADS * LANE {
            break;
        }
    }

    let grouping = best.1?;
    Some(Proposal {
        kernel: Kernel::Shuffle(grouping.shuffle(task)),
        cost: best.0,
        pixel: grouping.long,
        most_rows: grouping.most_rows(task),
        segment: Order::from_iter(grouping.planes),
        block: [grouping.block(task), grouping.planes(task).len],
    })
}

impl Grouping {
    /// The rows that are moved at once: a group for each lane.
    fn block(self, task: &Task<'_>) -> usize {
        self.group * task.tier.narrow().lanes()
    }

    fn planes(self, task: &Task<'_>) -> Axis {
        self.planes.map_or(Axis::ONCE, |i| task.nest.axes[i])
    }

    /// Groups of one row can come from a table, and so from several short axes.
    fn most_rows(self, task: &Task<'_>) -> usize {
        let end = self.planes.unwrap_or(usize::MAX).min(task.nest.unbroken());
        let is_short = task.nest.axes[self.long].len < LINE / 2;
        if self.group == 1 && is_short { end - self.long } else { 1 }
    }

    /// The axes of one plane of a group.
    fn axes(self, task: &Task<'_>) -> impl Iterator<Item = Axis> {
        let axes = &task.nest.axes;
        axes[..self.long].iter().copied().chain([Axis { len: self.group, ..axes[self.long] }])
    }

    fn footprint(self, task: &Task<'_>) -> Footprint {
        let gap = if task.gaps_readable { LANE - 1 } else { 0 };
        Footprint::source(self.axes(task).chain([self.planes(task)]), task.nest.cell, gap)
    }

    /// The cost for each byte, if the group fits and that is under `limit`.
    fn cost(self, task: &Task<'_>, limit: f32) -> Option<f32> {
        let rows = &task.nest.axes[self.long..][..self.most_rows(task)];
        let height = rows.iter().map(|axis| axis.len as f32).product::<f32>();
        let block = self.block(task) as f32;
        let bytes = self.group * self.unit;
        let planes = self.planes(task).len;
        let stores = planes * bytes.div_ceil(LANE);
        let least =
            (stores + 1) as f32 * 2.0 * cost::ACCESS / (block * (self.unit * planes) as f32);
        if height < block || stores > MOST_STORES || least >= limit {
            return None;
        }
        let footprint = self.footprint(task);
        let runs = footprint.rest.iter().fold(1usize, |runs, axis| runs.saturating_mul(axis.len));
        let loads = runs.saturating_mul(footprint.run.div_ceil(LANE));
        if loads > MOST_LOADS || footprint.run < LANE && !task.gaps_readable {
            return None;
        }

        let even = self.is_even(task, &footprint, loads);
        let lanes = task.tier.narrow().lanes() as f32;
        // Lanes whose windows touch are stored as one vector, and a short window in several pieces.
        let pieces = match bytes {
            LANE if even => 1.0,
            LANE.. => lanes,
            _ => 3.0 * lanes,
        };
        let accesses = loads as f32 * (lanes + 1.0) + stores as f32 * (pieces + 1.0);
        // With its picks in registers, a shuffle loads nothing, and its merge runs beside it.
        let shuffle = if even { cost::SHUFFLE / 2.0 } else { cost::SHUFFLE };
        let tables =
            if even { 0.0 } else { cost::BLOCK + (lanes + 4.0 * stores as f32) * cost::LOOKUP };
        let work = accesses * cost::ACCESS + (loads * stores) as f32 * shuffle + tables + 3.0;
        let column = (height / block).ceil() * work + 2.0 * cost::BLOCK;
        Some(column / (height * (self.unit * planes) as f32)).filter(|&cost| cost < limit)
    }

    fn is_even(self, task: &Task<'_>, footprint: &Footprint, loads: usize) -> bool {
        let bytes = self.group * self.unit;
        let stores = self.planes(task).len * bytes.div_ceil(LANE);
        let is_full = footprint.run.min(bytes) >= LANE;
        self.most_rows(task) == 1 && is_full && loads.max(stores) <= MOST_EVEN
    }

    fn shuffle(self, task: &Task<'_>) -> Shuffle {
        let footprint = self.footprint(task);
        let planes = self.planes(task);
        let loads = footprint.starts().flat_map(|start| windows(0, start, footprint.run));
        let loads = Vec::from_iter(loads);
        let stores = (0..planes.len).flat_map(|plane| windows(plane, 0, self.group * self.unit));
        let stores = Vec::from_iter(stores);

        let bytes = Axis { len: task.nest.cell, src: 1, dst: 0 };
        let axes = Axes::from_iter([bytes].into_iter().chain(self.axes(task)));
        let origins = offsets(&axes, |axis| axis.src);
        let mut picks = vec![[NO_BYTE; LANE]; stores.len() * loads.len()];
        for (store, picks) in stores.iter().zip(picks.chunks_exact_mut(loads.len())) {
            for (byte, origin) in origins[store.at as usize..][..store.len].iter().enumerate() {
                let origin = origin + store.plane as isize * planes.src;
                let place = |load: &Window| origin.wrapping_sub(load.at) as usize;
                let load = loads.iter().position(|load| place(load) < load.len);
                let load = load.expect("the windows cover the footprint");
                picks[load][byte] = place(&loads[load]) as u8;
            }
        }
        let loads_end = loads.iter().map(|load| load.at + LANE as isize).max();
        let overhang = loads_end.filter(|_| footprint.run < LANE);
        let even = self.is_even(task, &footprint, loads.len());
        Shuffle { group: self.group, planes: planes.len, loads, stores, picks, overhang, even }
    }
}

/// The windows that cover `len` bytes. The last one steps back, and overlaps the one before.
fn windows(plane: usize, start: isize, len: usize) -> impl Iterator<Item = Window> {
    (0..len).step_by(LANE).map(move |at| {
        let at = at.min(len.saturating_sub(LANE));
        Window { plane, at: start + at as isize, len: LANE.min(len - at) }
    })
}
