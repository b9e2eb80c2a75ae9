//! A gather of *pixels*: short axes that are innermost on both sides, but reversed or stepped in
//! the source. A byte shuffle puts each pixel in order on its way.

use std::array::from_fn;
use std::sync::Arc;

use super::gather::{PASS, each_pass};
use super::{Kernel, Proposal, Step};
use crate::cpu::blocks::blocks;
use crate::cpu::simd::{LANE, LINE, Routine, Vector};
use crate::cpu::task::{Shape, Task};
use crate::nest::{Axis, offsets};

/// Up to a lane of a pixel, stored as two halves that may overlap.
struct Window {
    /// Where each half goes in the pixel.
    halves: [usize; 2],
    /// Where each load comes from, and the bytes that it gives.
    loads: [(isize, [u8; LANE]); 2],
}

/// The windows of a pixel, if two loads are enough for each.
fn windows(pixel: &[Axis], cell: usize, half: usize) -> Option<Vec<Window>> {
    let cells = offsets(pixel);
    let (unit, source) =
        (cells.len() * cell, |byte: usize| cells[byte / cell].src + (byte % cell) as isize);
    let window = |start: usize| {
        let halves = [start, unit.min(start + LANE) - half];
        let bytes = || halves.into_iter().flat_map(|at| at..at + half).map(source);
        let first = bytes().min()?;
        let second = bytes().filter(|&byte| byte >= first + LANE as isize).min().unwrap_or(first);
        let mut loads = [first, second].map(|from| (from, [0x80; LANE]));
        for (i, byte) in bytes().enumerate() {
            let (from, shuffle) = loads.iter_mut().find(|load| byte - load.0 < LANE as isize)?;
            shuffle[i] = (byte - *from) as u8;
        }
        Some(Window { halves, loads })
    };
    blocks(0..unit, LANE).map(window).collect()
}

pub fn propose(task: &Task<'_>) -> Option<Proposal> {
    let (nest, cell) = (task.nest, task.nest.cell);
    if !(task.tier.shuffles() && task.gaps_readable) || nest.axes.first()?.dst != cell as isize {
        return None;
    }
    let program = |pixel: usize| {
        let (unit, axes) = (nest.axes[pixel].dst as usize, &nest.axes[..pixel]);
        let near = axes.iter().all(|axis| axis.src.unsigned_abs() < 2 * LANE);
        let cost = 2.5 * unit.div_ceil(LANE) as f32 / unit as f32;
        let half = 1 << unit.ilog2().min(3);
        let worthwhile = near && unit <= LINE && cost < task.limit;
        Some((pixel, unit, cost, half, worthwhile.then(|| windows(axes, cell, half))??))
    };
    let (pixel, unit, cost, half, windows) = (1..nest.unbroken()).rev().find_map(program)?;
    let one_load = windows.iter().all(|window| window.loads[0].0 == window.loads[1].0);
    let fill = match (half, one_load) {
        (8, true) => task.tier.compile_shuffling::<Pixels<8, 1>>(),
        (8, false) => task.tier.compile_shuffling::<Pixels<8, 2>>(),
        (4, _) => task.tier.compile_shuffling::<Pixels<4, 2>>(),
        _ => task.tier.compile_shuffling::<Pixels<2, 2>>(),
    };
    let blocks = [PASS * unit / cell, 1];
    let tiling = task.tiling(Shape::Square, blocks, |tiler| Some(tiler.across_source(pixel)))?;
    let kernel = Kernel {
        grain: [PASS, 1],
        row_table: true,
        overhangs: true,
        program: Some(Arc::new(windows)),
        ..Kernel::new("pixels", Some(fill?), task.stores(&tiling))
    };
    task.proposal(cost, tiling, kernel)
}

/// Each lane takes one row.
struct Pixels<const HALF: usize, const LOADS: usize>;

impl<const HALF: usize, const LOADS: usize> Routine for Pixels<HALF, LOADS> {
    type Args<'a> = &'a Step<'a>;

    #[inline(always)]
    unsafe fn run<V: Vector>(step: &Step<'_>) {
        let unit = step.tables.tile.unit();
        for &Window { halves, ref loads } in step.program::<Vec<Window>>() {
            // SAFETY: the contract of `Step`. Each load starts at a byte of its pixel, and the
            // kernel has said that it overhangs.
            unsafe {
                let starts: [_; LOADS] = from_fn(|i| loads[i].0);
                let shuffles = [V::splat(&loads[0].1), V::splat(&loads[1].1)];
                each_pass(
                    step,
                    unit,
                    #[inline(always)]
                    |rows, mut to| {
                        for rows in rows.chunks(V::LANES) {
                            let mut lanes = V::splat(&[0; LANE]);
                            for (&start, &shuffle) in starts.iter().zip(&shuffles) {
                                let loaded =
                                    V::load_lanes(|lane| rows[lane % rows.len()].offset(start));
                                lanes = lanes.or(loaded.shuffle(shuffle));
                            }
                            for lane in 0..rows.len() {
                                let from = (&raw const lanes).cast::<u8>().add(lane * LANE);
                                to.add(halves[0]).copy_from_nonoverlapping(from, HALF);
                                to.add(halves[1]).copy_from_nonoverlapping(from.add(HALF), HALF);
                                to = to.wrapping_add(unit);
                            }
                        }
                    },
                );
            }
        }
    }
}
