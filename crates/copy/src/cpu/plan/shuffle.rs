//! Short axes as shuffles: interleaving, splitting, reversing or dropping channels, mirrors and
//! steps.
//!
//! The pixel is the short axes that are innermost in the destination, and the *planes* are a short
//! axis that is innermost in the source. A group is some trips of the long axis between them.

use super::footprint::Footprint;
use super::grid::Order;
use super::kernel::{Kernel, Pick, Proposal, Shuffle, Window};
use super::task::Task;
use crate::cpu::machine::{LANE, LINE, cost};
use crate::nest::{Axes, Axis, offsets};

/// The most windows that a group may load, since they stay in registers.
pub const MOST_LOADS: usize = 8;
/// The most loads of an even shuffle, and the most stores.
pub const MOST_EVEN: usize = 4;
/// The most windows that a group may store.
const MOST_STORES: usize = 16;

/// A way to group the rows of a nest.
#[derive(Clone, Copy)]
struct Grouping {
    word: Option<usize>,
    /// The position of the long axis. Those before it are the pixel, of `unit` bytes.
    long: usize,
    unit: usize,
    group: usize,
    planes: Option<usize>,
}

/// The cheapest shuffle, if one costs less than `limit`.
pub fn propose(task: &Task<'_>, limit: f32) -> Option<Proposal> {
    let (axes, cell) = (&task.nest.axes[..], task.nest.cell);
    if !task.terms.machine.tier.shuffles() || cell >= LANE {
        return None;
    }
    let all_bits = axes.iter().fold(cell | 4, |bits, axis| bits | axis.src as usize);
    let word = Some(1 << all_bits.trailing_zeros());
    let word = word.filter(|&word| task.terms.machine.permutes.is_some_and(|least| least <= word));

    let mut best = (limit, None);
    let mut unit = cell;
    for long in 0..task.nest.unbroken() {
        let planes = (long + 1..axes.len()).min_by_key(|&i| axes[i].nearness());
        let planes = planes.filter(|&i| axes[i].len <= MOST_STORES && axes[i].nearness() < LINE);
        for planes in planes.map(Some).into_iter().chain([None]) {
            for word in [None].into_iter().chain(word.map(Some)) {
                let window = if word.is_some() { LINE } else { LANE };
                let near = axes[long].src.unsigned_abs() <= 2 * window;
                let sizes = (1..=if near { 4 } else { 0 }).map(|stores| stores * window / unit);
                for group in sizes.filter(|&group| group > 1).chain([1]) {
                    let grouping = Grouping { word, long, unit, group, planes };
                    if let Some(cost) = grouping.cost(task, best.0) {
                        best = (cost, Some(grouping));
                    }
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
    fn window(self) -> usize {
        if self.word.is_some() { LINE } else { LANE }
    }

    /// The groups that are moved at once.
    fn lanes(self, task: &Task<'_>) -> usize {
        if self.word.is_some() { 1 } else { task.terms.machine.tier.lanes() }
    }

    fn block(self, task: &Task<'_>) -> usize {
        self.group * self.lanes(task)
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
        let gap = if task.terms.gaps_readable { self.window() - 1 } else { 0 };
        Footprint::source(self.axes(task).chain([self.planes(task)]), task.nest.cell, gap)
    }

    /// The cost for each byte, if the group fits and that is under `limit`.
    fn cost(self, task: &Task<'_>, limit: f32) -> Option<f32> {
        let rows = &task.nest.axes[self.long..][..self.most_rows(task)];
        let height = rows.iter().map(|axis| axis.len as f32).product::<f32>();
        let (window, block) = (self.window(), self.block(task) as f32);
        let bytes = self.group * self.unit;
        let planes = self.planes(task).len;
        let stores = planes * bytes.div_ceil(window);
        let least =
            (stores + 1) as f32 * 2.0 * cost::ACCESS / (block * (self.unit * planes) as f32);
        if height < block || stores > MOST_STORES || least >= limit {
            return None;
        }
        let footprint = self.footprint(task);
        let runs = footprint.rest.iter().fold(1usize, |runs, axis| runs.saturating_mul(axis.len));
        let loads = runs.saturating_mul(footprint.run.div_ceil(window));
        let sticks_out = self.word.is_none() && footprint.run < LANE;
        if loads > MOST_LOADS || sticks_out && !task.terms.gaps_readable {
            return None;
        }

        let even = self.is_even(task, &footprint, loads);
        // Lanes whose windows touch each other are stored as one vector.
        let lanes = self.lanes(task) as f32;
        let parts = if even && bytes == LANE { 1.0 } else { lanes };
        let short = if self.word.is_none() && bytes < LANE { 3.0 } else { 1.0 };
        let accesses = loads as f32 * (lanes + 1.0) + stores as f32 * (parts * short + 1.0);
        let shuffles = (loads * stores) as f32 * if self.word == Some(2) { 1.5 } else { 1.0 };
        let tables =
            if even { 0.0 } else { cost::BLOCK + (lanes + 4.0 * stores as f32) * cost::LOOKUP };
        let masking = if self.word.is_some() { 1.5 } else { 1.0 };
        let work = masking * accesses * cost::ACCESS + shuffles * cost::SHUFFLE + tables + 3.0;
        let column = (height / block).ceil() * work + 2.0 * cost::BLOCK;
        Some(column / (height * (self.unit * planes) as f32)).filter(|&cost| cost < limit)
    }

    fn is_even(self, task: &Task<'_>, footprint: &Footprint, loads: usize) -> bool {
        let bytes = self.group * self.unit;
        let stores = self.planes(task).len * bytes.div_ceil(self.window());
        let is_full = self.word.is_some() || footprint.run.min(bytes) >= LANE;
        self.most_rows(task) == 1 && is_full && loads.max(stores) <= MOST_EVEN
    }

    /// The windows that cover `len` bytes, of which blocks are `pitch` apart. A lane has no mask,
    /// so the last one steps back.
    fn windows(
        self,
        plane: usize,
        start: isize,
        len: usize,
        pitch: isize,
    ) -> impl Iterator<Item = Window> {
        let window = self.window();
        let share = pitch / len.div_ceil(window) as isize;
        (0..len).step_by(window).zip(0..).map(move |(at, number)| {
            let at = if self.word.is_none() { at.min(len.saturating_sub(LANE)) } else { at };
            let len = window.min(len - at);
            let hint = if self.word.is_none() { number * share - at as isize } else { 0 };
            Window { plane, at: start + at as isize, len, mask: u64::MAX >> (LINE - len), hint }
        })
    }

    fn shuffle(self, task: &Task<'_>) -> Shuffle {
        let footprint = self.footprint(task);
        let planes = self.planes(task);
        let block = self.block(task) as isize;
        let pitch = task.nest.axes[self.long].src * block;
        let loads: Vec<_> = footprint
            .starts()
            .flat_map(|start| self.windows(0, start, footprint.run, pitch))
            .collect();
        let stores: Vec<_> = (0..planes.len)
            .flat_map(|plane| {
                self.windows(plane, 0, self.group * self.unit, block * self.unit as isize)
            })
            .collect();

        let word = self.word.unwrap_or(1);
        let words = Axis { len: task.nest.cell / word, src: word as isize, dst: 0 };
        let axes = Axes::from_iter([words].into_iter().chain(self.axes(task)));
        let origins = offsets(&axes, |axis| axis.src);
        let nothing = Pick { indices: [if self.word.is_some() { 0 } else { 0x80 }; LINE], mask: 0 };
        let mut picks = vec![nothing; stores.len() * loads.len()];
        for (store, picks) in stores.iter().zip(picks.chunks_exact_mut(loads.len())) {
            let origins = &origins[store.at as usize / word..][..store.len / word];
            for (i, origin) in origins.iter().enumerate() {
                let origin = origin + store.plane as isize * planes.src;
                let place = |load: &Window| origin.wrapping_sub(load.at) as usize;
                let load = loads.iter().position(|load| place(load) < load.len);
                let load = load.expect("the windows cover the footprint");
                picks[load].indices[i * word] = (place(&loads[load]) >> word.ilog2()) as u8;
                picks[load].mask |= 1 << i;
            }
        }
        if self.word.is_none() {
            for pick in &mut picks {
                (1..LINE / LANE).for_each(|lane| pick.indices.copy_within(..LANE, lane * LANE));
            }
        }
        let sticks_out = self.word.is_none() && footprint.run < LANE;
        let overhang =
            loads.iter().map(|load| load.at + LANE as isize).max().filter(|_| sticks_out);
        let (word, group) = (self.word, self.group);
        let even = self.is_even(task, &footprint, loads.len());
        Shuffle { word, group, planes: planes.len, loads, stores, picks, overhang, even }
    }
}
