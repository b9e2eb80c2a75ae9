//! Short axes as byte shuffles: interleaving, splitting, reversing or dropping channels, flips
//! and steps.
//!
//! A *pixel* is the short axes that are innermost in the destination, and *planes* are a short
//! axis that is innermost in the source. A lane takes a *group* of pixels along the long axis
//! between them: it loads the windows that cover the group, and each window of output is the
//! union of one shuffle of each. Windows overlap rather than stick out, so there is no ragged end.

use std::array::from_fn;
use std::ops::Range;
use std::sync::Arc;

use super::{Fill, Kernel, Proposal, Reads, Step};
use crate::Tier;
use crate::cpu::blocks::blocks;
use crate::cpu::drain::Stores;
use crate::cpu::pieces::Pieces;
use crate::cpu::simd::{LANE, LINE, Routine, Vector};
use crate::cpu::task::{SHORT_TILE, Shape, Task};
use crate::cpu::tile::Tile;
use crate::cpu::tiling::{Goal, Run, Tiler};
use crate::nest::{Axes, Axis, Offset, count, offsets};

/// The most windows that a group may load or store.
const MOST: usize = 8;

struct Program {
    /// The long axis, cut to one group.
    group: Axis,
    planes: Axis,
    gap: usize,
    loads: Vec<isize>,
    stores: Vec<Store>,
}

/// A window of output.
struct Store {
    plane: usize,
    at: usize,
    /// The bytes that each load gives it.
    shuffles: [[u8; LANE]; MOST],
}

/// The windows that cover `len` bytes.
fn windows(len: usize) -> impl Iterator<Item = usize> {
    blocks(0..len, LANE)
}

impl Program {
    fn pieces(&self, pixel: &[Axis], cell: usize) -> Pieces {
        Pieces::new(pixel.iter().copied().chain([self.group, self.planes]), cell, self.gap)
    }

    fn store_count(&self) -> usize {
        self.planes.len * (self.group.dst_end() as usize).div_ceil(LANE)
    }

    /// The number of loads and the cycles for each byte, if the group fits.
    fn estimate(&self, pixel: &[Axis], cell: usize, lanes: usize) -> Option<(usize, f32)> {
        let (pieces, bytes) = (self.pieces(pixel, cell), self.group.dst_end() as usize);
        let (loads, stores) = (count(&pieces.rest) * pieces.len.div_ceil(LANE), self.store_count());
        if pieces.len < LANE || bytes < LANE || loads > MOST || stores > MOST {
            return None;
        }
        let pieces_of = |step: isize| if step == LANE as isize { 1 } else { lanes };
        let reading =
            loads * stores.div_ceil(4) * pieces_of(self.group.src * self.group.len as isize);
        let cycles = 0.35
            * (7 + reading + 2 * loads * stores + 2 * stores * pieces_of(bytes as isize)) as f32;
        Some((loads, cycles / (bytes * self.planes.len * lanes) as f32))
    }

    fn prepare(&mut self, tile: &Tile) {
        if self.planes.len > 1 {
            self.planes = tile.columns()[0];
        }
        let Pieces { start, len, rest } = self.pieces(tile.pixel(), tile.cell);
        for piece in offsets(&rest) {
            self.loads.extend(windows(len).map(|window| start + piece.src + window as isize));
        }
        let cells = offsets(&tile.pixel().iter().copied().chain([self.group]).collect::<Axes>());
        for plane in 0..self.planes.len {
            for window in windows(self.group.dst_end() as usize) {
                let mut shuffles = [[0x80; LANE]; MOST];
                for (i, byte) in (window..window + LANE).enumerate() {
                    let src = plane as isize * self.planes.src
                        + cells[byte / tile.cell].src
                        + (byte % tile.cell) as isize;
                    let holds = |&load: &isize| (load..load + LANE as isize).contains(&src);
                    let load =
                        self.loads.iter().position(holds).expect("the windows cover every piece");
                    shuffles[load][i] = (src - self.loads[load]) as u8;
                }
                self.stores.push(Store { plane, at: window, shuffles });
            }
        }
    }
}

pub fn propose(task: &Task<'_>) -> Option<Proposal> {
    let (nest, cell, lanes) = (task.nest, task.nest.cell, task.tier.lanes());
    if !task.tier.shuffles() || nest.axes.first()?.dst != cell as isize || cell >= LANE {
        return None;
    }
    let gap = if task.gaps_readable { LANE - 1 } else { 0 };
    let mut best: Option<(f32, usize, Program, usize)> = None;
    // Try each axis as the long one, with all those inside it as the pixel.
    let unbroken = nest.axes[..nest.unbroken()].iter().enumerate();
    for (i, &long) in unbroken.take_while(|(_, long)| long.dst as usize <= MOST * LANE) {
        let nearest = nest.axes[i + 1..].iter().copied().min_by_key(|axis| axis.nearness());
        for planes in
            [Axis::ONCE].into_iter().chain(nearest.filter(|axis| axis.len <= MOST && axis.src != 0))
        {
            let pixel = long.dst as usize;
            let sizes =
                (1..=MOST).map(|stores| stores * LANE / pixel).chain([LANE.div_ceil(pixel)]);
            for len in sizes.filter(|len| (1..=long.len / lanes).contains(len)) {
                let program = Program {
                    group: Axis { len, ..long },
                    planes,
                    gap,
                    loads: Vec::new(),
                    stores: Vec::new(),
                };
                let Some((loads, cost)) = program.estimate(&nest.axes[..i], cell, lanes) else {
                    continue;
                };
                let covered = long.len.next_multiple_of(len * lanes) as f32 / long.len as f32;
                let cost = cost * covered + 15.0 / (long.dst_end() as usize * planes.len) as f32;
                if best.as_ref().is_none_or(|best| cost < best.0) {
                    best = Some((cost, loads, program, i));
                }
            }
        }
    }

    let (cost, loads, mut program, pixel) = best.filter(|best| best.0 < task.limit)?;
    let Program { group, planes, .. } = program;
    let compile = [
        compile::<1>,
        compile::<2>,
        compile::<3>,
        compile::<4>,
        compile::<5>,
        compile::<6>,
        compile::<7>,
        compile::<8>,
    ];
    let fill = compile[loads - 1](task.tier, program.store_count())?;
    let (block, cells) = (group.len * lanes, group.dst as usize / cell);
    let scattered = group.src.unsigned_abs() > 2 * LINE
        || nest.axes[pixel].dst_end() as usize <= SHORT_TILE / 4;
    let finish = |tiler: Tiler<'_>| Some(tiler.with_whole(planes).finish(pixel, 1));
    let tiling = if scattered {
        task.tiling(Shape::Square, [block * cells, 1], finish)?
    } else {
        let dst = Run { len: SHORT_TILE / (cell * planes.len), block: LINE / LANE * block * cells };
        finish(Tiler::new(nest, Goal { dst, src: Run { len: 1, block: 1 }, bytes: None }))?
    };
    // Long, aligned runs fill whole lines in order by themselves, and are faster with no stage.
    let in_order = match planes.len {
        1 => (group.dst_end() as usize).is_multiple_of(LANE),
        // Planes that lie whole pages apart hold each other up, and four do not fit the registers.
        len => {
            group.dst_end() as usize == LANE && loads == len && len < 4 && planes.dst % 4096 != 0
        }
    };
    let steps = tiling.walk.iter().chain(tiling.tile.columns()).map(|axis| axis.dst);
    let streaming = task.may_stream_directly()
        && !scattered
        && in_order
        && loads.max(program.store_count()) <= 4
        && task.on_lines(steps);
    let stores = if streaming { Stores::Direct { streaming } } else { task.stores(&tiling) };
    program.prepare(&tiling.tile);
    let kernel = Kernel {
        reads: Reads::Groups(planes.len),
        block,
        prefetch: !streaming,
        grain: [LINE / LANE * block * 4, 1],
        program: Some(Arc::new(program)),
        ..Kernel::new("shuffle", Some(fill), stores)
    };
    task.proposal(cost, tiling, kernel)
}

/// The kernel for this many loads, which stores up to four windows in one pass over a step.
fn compile<const LOADS: usize>(tier: Tier, stores: usize) -> Option<Fill> {
    match stores.div_ceil(stores.div_ceil(4)) {
        1 => tier.compile_shuffling::<Groups<LOADS, 1>>(),
        2 => tier.compile_shuffling::<Groups<LOADS, 2>>(),
        3 => tier.compile_shuffling::<Groups<LOADS, 3>>(),
        _ => tier.compile_shuffling::<Groups<LOADS, 4>>(),
    }
}

/// Both counts are constants, so that the shuffles and addresses stay in registers.
struct Groups<const LOADS: usize, const STORES: usize>;

impl<const LOADS: usize, const STORES: usize> Routine for Groups<LOADS, STORES> {
    type Args<'a> = &'a Step<'a>;

    #[inline(always)]
    unsafe fn run<V: Vector>(step: &Step<'_>) {
        let &Program { group, planes, ref loads, ref stores, .. } = step.program();
        let streams = step.kernel.stores == Stores::Direct { streaming: true }
            && [step.rows.start, step.rows.end].map(|row| row % (group.len * LINE / LANE))
                == [0; 2];
        let (src_step, dst_step) = (group.src * group.len as isize, group.dst_end());
        for pass in blocks(0..stores.len(), STORES) {
            let stores = &stores[pass..][..STORES];
            // SAFETY: the contract of `Step`, which has at least a block of rows. Each window lies
            // inside one piece of its own group, and a piece has gaps only if they are readable.
            // A kernel that streams has columns that start on lines, and groups of whole lanes.
            unsafe {
                let mut shuffles = [[V::splat(&[0; LANE]); LOADS]; STORES];
                for (shuffles, store) in shuffles.iter_mut().zip(stores) {
                    for (shuffle, indices) in shuffles.iter_mut().zip(&store.shuffles) {
                        *shuffle = V::splat(indices);
                    }
                }
                for read in step.reads.clone() {
                    let first = step.tile.wrapping_offset(step.tables.reads[read]);
                    let target =
                        |store: &Store| step.tables.targets[read * planes.len + store.plane];
                    let column = Column {
                        loads: from_fn(|i| first.wrapping_offset(loads[i])),
                        outs: from_fn(|i| {
                            step.out.wrapping_offset(target(&stores[i]) + stores[i].at as isize)
                        }),
                        shuffles: &shuffles,
                        group,
                    };
                    // Whole vectors on one side are worth their own loop for splits and merges.
                    let (rows, square) = (step.rows.clone(), LOADS == STORES && LOADS > 1);
                    match (streams, square && dst_step == LANE as isize) {
                        (true, true) => column.stream_planes(rows),
                        (true, false) if LOADS <= 4 => column.run::<false, STREAM>(rows),
                        (_, true) => column.run::<false, WHOLE>(rows),
                        _ if square && src_step == LANE as isize => {
                            column.run::<true, BY_LANE>(rows)
                        }
                        _ => column.run::<false, BY_LANE>(rows),
                    }
                }
            }
        }
    }
}

/// Ways to store a vector.
const BY_LANE: u8 = 0;
const WHOLE: u8 = 1;
const STREAM: u8 = 2;

/// The windows of a column's first group. Its methods need those of all their rows to be valid.
struct Column<'a, V, const LOADS: usize, const STORES: usize> {
    loads: [*const u8; LOADS],
    outs: [*mut u8; STORES],
    shuffles: &'a [[V; LOADS]; STORES],
    group: Axis,
}

impl<V: Vector, const LOADS: usize, const STORES: usize> Column<'_, V, LOADS, STORES> {
    /// The output of one group in each lane, from `at` on. `ADJACENT` groups are a lane apart.
    #[inline(always)]
    unsafe fn shuffled<const ADJACENT: bool>(&self, at: isize) -> [V; STORES] {
        let step = self.group.src * self.group.len as isize;
        // SAFETY: the caller vouches for the windows and the tier.
        unsafe {
            let mut results = [V::splat(&[0; LANE]); STORES];
            for (i, load) in self.loads.iter().enumerate() {
                let window = match ADJACENT {
                    true => V::load(load.offset(at)),
                    false => V::load_lanes(|lane| load.offset(at + lane as isize * step)),
                };
                for (result, shuffles) in results.iter_mut().zip(self.shuffles) {
                    *result = result.or(window.shuffle(shuffles[i]));
                }
            }
            results
        }
    }

    #[inline(always)]
    unsafe fn run<const ADJACENT: bool, const STORE: u8>(&self, rows: Range<usize>) {
        let (block, step) = (self.group.len * V::LANES, self.group.dst_end());
        let mut top = rows.start;
        // Once for the whole blocks, and again for a last one that overlaps them.
        loop {
            let mut at = Offset::default().moved(self.group, top as isize);
            while top + block <= rows.end {
                // SAFETY: the caller vouches for the windows and the tier.
                unsafe {
                    for (result, out) in
                        self.shuffled::<ADJACENT>(at.src).into_iter().zip(self.outs)
                    {
                        let lanes = |lane| out.offset(at.dst + lane as isize * step);
                        match STORE {
                            STREAM => result.stream_lanes(lanes),
                            WHOLE => result.store(lanes(0)),
                            _ => result.store_lanes(lanes),
                        }
                    }
                }
                (top, at) = (top + block, at.moved(self.group, block as isize));
            }
            if top == rows.end {
                return;
            }
            top = rows.end - block;
        }
    }

    /// Writes a whole line of each plane at a time, or they would push each other out.
    #[inline(always)]
    unsafe fn stream_planes(&self, rows: Range<usize>) {
        let block = self.group.len * V::LANES;
        for top in rows.step_by(self.group.len * LINE / LANE) {
            let at = Offset::default().moved(self.group, top as isize);
            // SAFETY: the caller vouches for the windows and the tier, and the rows are whole lines.
            unsafe {
                let mut line = [[V::splat(&[0; LANE]); STORES]; LINE / LANE];
                for (i, results) in line[..LINE / V::BYTES].iter_mut().enumerate() {
                    *results =
                        self.shuffled::<false>(at.moved(self.group, (i * block) as isize).src);
                }
                for (plane, out) in self.outs.iter().enumerate() {
                    for (i, results) in line[..LINE / V::BYTES].iter().enumerate() {
                        results[plane].stream(out.offset(at.dst).add(i * V::BYTES));
                    }
                }
            }
        }
    }
}
