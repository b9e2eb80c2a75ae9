//! Short axes as byte shuffles: interleaving, splitting, reversing or dropping channels, flips
//! and steps.
//!
//! A *pixel* is the short axes that are innermost in the destination, and *planes* are a short
//! axis that is innermost in the source. A lane takes a *group* of pixels along the long axis
//! between them: it loads the windows that cover the group, and each window of output is the
//! union of one shuffle of each. Windows overlap rather than stick out, so there is no ragged end.

use crate::Tier;
use std::array::from_fn;
use std::fmt;

use super::{Fill, Kernel, Proposal, Reads, SHORT_TILE, Step, TILE, Task, blocks};
use crate::cpu::simd::{LANE, LINE, Routine, Vector, unroll};
use crate::cpu::tiling::{Goal, Pieces, Tiler, Tiling};
use crate::nest::{Axes, Axis, count, offsets};

/// The most windows that a group may load or store.
const MOST: usize = 8;

#[derive(Clone, Debug)]
pub struct Program {
    /// The long axis, cut to one group.
    group: Axis,
    planes: Axis,
    gap: usize,
    loads: Vec<isize>,
    /// For each window of output: its plane, its offset, and a shuffle for each load.
    stores: Vec<(usize, usize, [[u8; LANE]; MOST])>,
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
    fn estimate(&self, tiler: &Tiler, lanes: usize) -> Option<(usize, f32)> {
        let (pieces, bytes) =
            (self.pieces(&tiler.pixel, tiler.cell), self.group.dst_end() as usize);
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

    pub fn prepare(&mut self, tiling: &Tiling) {
        let Pieces { start, len, rest } = self.pieces(&tiling.pixel, tiling.cell);
        for piece in offsets(&rest) {
            self.loads.extend(windows(len).map(|window| start + piece.src + window as isize));
        }
        let cells = offsets(&tiling.pixel.iter().copied().chain([self.group]).collect::<Axes>());
        for plane in 0..self.planes.len {
            for window in windows(self.group.dst_end() as usize) {
                let mut shuffles = [[0x80; LANE]; MOST];
                for (i, byte) in (window..window + LANE).enumerate() {
                    let src = plane as isize * self.planes.src
                        + cells[byte / tiling.cell].src
                        + (byte % tiling.cell) as isize;
                    let holds = |&load: &isize| (load..load + LANE as isize).contains(&src);
                    let load =
                        self.loads.iter().position(holds).expect("the windows cover every piece");
                    shuffles[load][i] = (src - self.loads[load]) as u8;
                }
                self.stores.push((plane, window, shuffles));
            }
        }
    }
}

impl fmt::Display for Program {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "of {} windows into {}", self.loads.len(), self.stores.len())
    }
}

pub fn propose(task: &Task<'_>) -> Option<Proposal> {
    let (mut tiler, lanes) = (Tiler::new(task.nest), task.tier.lanes());
    if !task.tier.shuffles() || tiler.spacing != tiler.cell as isize || tiler.cell >= LANE {
        return None;
    }
    let gap = if task.gaps_readable { LANE - 1 } else { 0 };
    let mut best: Option<(f32, usize, Program, Tiler)> = None;
    // Try each axis as the long one, with all those inside it as the pixel.
    while let Some(long) = tiler.take_row().filter(|long| long.dst as usize <= MOST * LANE) {
        let mut split = tiler.clone();
        let planes = split.take_column().filter(|axis| axis.len <= MOST);
        for (tiler, planes) in
            [(&tiler, Axis::ONCE)].into_iter().chain(planes.map(|axis| (&split, axis)))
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
                let Some((loads, cost)) = program.estimate(tiler, lanes) else { continue };
                let covered = long.len.next_multiple_of(len * lanes) as f32 / long.len as f32;
                let cost = cost * covered + 40.0 / (long.dst_end() as usize * planes.len) as f32;
                if best.as_ref().is_none_or(|best| cost < best.0) {
                    best = Some((cost, loads, program, tiler.clone()));
                }
            }
        }
        tiler.pixel.extend(tiler.rows.pop());
    }

    let (cost, loads, program, tiler) = best?;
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
    let block = group.len * lanes;
    let rows = Goal { len: SHORT_TILE / (group.dst as usize * planes.len), block };
    let bytes = if group.src.unsigned_abs() > 2 * LINE
        || tiler.rows[0].len * group.dst as usize <= SHORT_TILE / 4
    {
        TILE
    } else {
        SHORT_TILE
    };
    let tiling = tiler.finish(rows, planes.len, bytes);
    // One long, aligned run fills whole lines in order by itself, and is faster with no stage.
    // Several planes would each leave a line half written, which can halve the speed.
    let mut steps = tiling.down.axes.iter().copied().chain(tiling.columns.part(true));
    let streams = task.streams(&tiling)
        && task.converter.is_none()
        && planes.len == 1
        && program.store_count() <= 4
        && (group.dst_end() as usize).is_multiple_of(LANE)
        && tiling.next_row as usize >= SHORT_TILE
        && steps.all(|axis| axis.len == 1 || axis.dst % LANE as isize == 0);
    let kernel = Kernel {
        reads: Reads::Groups(planes.len),
        block,
        direct: streams || task.is_direct(&tiling),
        streams,
        shuffle: Some(Box::new(program)),
        ..Kernel::new("shuffle", tiling.cell, Some(fill))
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
        let Some(program) = &step.kernel.shuffle else { return };
        let (group, first) = (program.group, step.tile.wrapping_offset(step.reads[0].src));
        let (src_step, dst_step) = (group.src * group.len as isize, group.dst_end() as usize);
        let loads: [_; LOADS] = from_fn(|i| first.wrapping_offset(program.loads[i]));
        for pass in blocks(0..program.stores.len(), STORES) {
            let stores = &program.stores[pass..][..STORES];
            let outs: [_; STORES] = from_fn(|i| step.slot(stores[i].0).wrapping_add(stores[i].1));
            let ends = [step.rows.start, step.rows.end].map(|row| row * group.dst as usize);
            let mut places = outs.iter().map(|out| out.addr()).chain(ends).chain([dst_step]);
            let streams = step.kernel.streams && places.all(|place| place.is_multiple_of(LANE));
            // SAFETY: the contract of `Step`, which has at least a block of rows. Each window lies
            // inside one piece of its own group, and a piece has gaps only if they are readable.
            unsafe {
                let mut shuffles = [[V::splat(&[0; LANE]); LOADS]; STORES];
                for (shuffles, store) in shuffles.iter_mut().zip(stores) {
                    for (shuffle, indices) in shuffles.iter_mut().zip(&store.2) {
                        *shuffle = V::splat(indices);
                    }
                }
                for row in blocks(step.rows.clone(), group.len * V::LANES) {
                    let (src, dst) = (row as isize * group.src, row * group.dst as usize);
                    let mut windows = shuffles[0];
                    if src_step == LANE as isize {
                        unroll!(i < LOADS, { windows[i] = V::load(loads[i].offset(src)) });
                    } else {
                        unroll!(i < LOADS, {
                            windows[i] = V::load_lanes(|lane| {
                                loads[i].offset(src + lane as isize * src_step)
                            })
                        });
                    }
                    let mut results = [V::splat(&[0; LANE]); STORES];
                    for store in 0..STORES {
                        for load in 0..LOADS {
                            results[store] =
                                results[store].or(windows[load].shuffle(shuffles[store][load]));
                        }
                    }
                    if streams {
                        unroll!(i < STORES, {
                            results[i].stream_lanes(|lane| outs[i].add(dst + lane * dst_step))
                        });
                    } else if dst_step == LANE {
                        unroll!(i < STORES, { results[i].store(outs[i].add(dst)) });
                    } else {
                        unroll!(i < STORES, {
                            results[i].store_lanes(|lane| outs[i].add(dst + lane * dst_step))
                        });
                    }
                }
            }
        }
    }
}
