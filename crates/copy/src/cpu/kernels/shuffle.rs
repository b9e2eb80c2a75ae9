//! Short axes as byte shuffles: interleaving, splitting, reversing or dropping channels, flips
//! and steps.
//!
//! A *pixel* is the short axes that are innermost in the destination, and *planes* are a short
//! axis that is innermost in the source. A lane takes a *group* of pixels along the long axis
//! between them: it loads the windows that cover the group, and each window of output is the
//! union of one shuffle of each. Windows overlap rather than stick out, so there is no ragged end.

use std::fmt;

use super::{Kernel, Proposal, Reads, SHORT_TILE, Step, TILE, Task, blocks};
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
    stores: Vec<(isize, usize, [[u8; LANE]; MOST])>,
}

/// The windows that cover `len` bytes.
fn windows(len: usize) -> impl Iterator<Item = usize> {
    blocks(0..len, LANE)
}

impl Program {
    fn pieces(&self, pixel: &[Axis], cell: usize) -> Pieces {
        Pieces::new(pixel.iter().copied().chain([self.group, self.planes]), cell, self.gap)
    }

    /// The number of loads and the cycles for each byte, if the group fits.
    fn estimate(&self, tiler: &Tiler, lanes: usize) -> Option<(usize, f32)> {
        let (pieces, bytes) = (self.pieces(&tiler.pixel, tiler.cell), self.group.dst_end() as usize);
        let (loads, stores) = (count(&pieces.rest) * pieces.len.div_ceil(LANE), self.planes.len * bytes.div_ceil(LANE));
        if pieces.len < LANE || bytes < LANE || loads > MOST || stores > MOST {
            return None;
        }
        let pieces_of = |step: isize| if step == LANE as isize { 1 } else { lanes };
        let reading = loads * (pieces_of(self.group.src * self.group.len as isize) + stores);
        let writing = stores * pieces_of(bytes as isize);
        let cycles = 2.0 + (0.55 * reading as f32).max(1.3 * writing as f32);
        Some((loads, cycles / (bytes * self.planes.len * lanes) as f32))
    }

    pub fn prepare(&mut self, tiling: &Tiling) {
        let Pieces { start, len, rest } = self.pieces(&tiling.pixel, tiling.cell);
        for piece in offsets(&rest) {
            self.loads.extend(windows(len).map(|window| start + piece.src + window as isize));
        }
        let cells = offsets(&tiling.pixel.iter().copied().chain([self.group]).collect::<Axes>());
        for plane in 0..self.planes.len as isize {
            for window in windows(self.group.dst_end() as usize) {
                let mut shuffles = [[0x80; LANE]; MOST];
                for (i, byte) in (window..window + LANE).enumerate() {
                    let src = plane * self.planes.src + cells[byte / tiling.cell].src + (byte % tiling.cell) as isize;
                    let holds = |&load: &isize| (load..load + LANE as isize).contains(&src);
                    let load = self.loads.iter().position(holds).expect("the windows cover every piece");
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
        for (tiler, planes) in [(&tiler, Axis::ONCE)].into_iter().chain(planes.map(|axis| (&split, axis))) {
            let pixel = long.dst as usize;
            let sizes = (1..=MOST).map(|stores| stores * LANE / pixel).chain([LANE.div_ceil(pixel)]);
            for len in sizes.filter(|len| (1..=long.len / lanes).contains(len)) {
                let program = Program { group: Axis { len, ..long }, planes, gap, loads: Vec::new(), stores: Vec::new() };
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
    let fill = match loads {
        1 => task.tier.compile::<Groups<1>>(),
        2 => task.tier.compile::<Groups<2>>(),
        3 => task.tier.compile::<Groups<3>>(),
        4 => task.tier.compile::<Groups<4>>(),
        5 => task.tier.compile::<Groups<5>>(),
        6 => task.tier.compile::<Groups<6>>(),
        7 => task.tier.compile::<Groups<7>>(),
        _ => task.tier.compile::<Groups<8>>(),
    };
    let block = group.len * lanes;
    let rows = Goal { len: SHORT_TILE / (group.dst as usize * planes.len), block };
    let bytes = if group.src.unsigned_abs() > 2 * LINE { TILE } else { SHORT_TILE };
    let kernel = Kernel {
        reads: Reads::Groups(planes.len),
        block,
        exact: true,
        slot_stride: planes.dst,
        shuffle: Some(Box::new(program)),
        ..Kernel::new("shuffle", tiler.cell, Some(fill))
    };
    Some(Proposal::new(cost, tiler.finish(rows, planes.len, bytes), kernel))
}

struct Groups<const LOADS: usize>;

impl<const LOADS: usize> Routine for Groups<LOADS> {
    type Args<'a> = &'a Step<'a>;

    #[inline(always)]
    unsafe fn run<V: Vector>(step: &Step<'_>) {
        let Some(program) = &step.kernel.shuffle else { return };
        let (group, stores, pitch) = (program.group, &program.stores[..], step.pitch);
        let (src_step, dst_step) = (group.src * group.len as isize, group.dst_end() as usize);
        let first = step.tile.wrapping_offset(step.reads[0]);
        let loads: [_; LOADS] = std::array::from_fn(|i| first.wrapping_offset(program.loads[i]));
        let (rows, out) = (step.rows.clone(), step.out);
        for row in blocks(rows, group.len * V::LANES) {
            // SAFETY: the contract of `Step`, which has at least a block of rows. Each window lies
            // inside one piece of its own group, and a piece has gaps only if they are readable.
            unsafe {
                let mut windows = [V::splat(&[0; LANE]); LOADS];
                unroll!(i < LOADS, {
                    let from = loads[i].offset(row as isize * group.src);
                    windows[i] = match src_step == LANE as isize {
                        true => V::load(from),
                        false => V::load_lanes(|lane| from.offset(lane as isize * src_step)),
                    };
                });
                for (plane, window, shuffles) in stores {
                    let mut result = V::splat(&[0; LANE]);
                    for i in 0..LOADS {
 result = result.or(windows[i].shuffle(V::splat(&shuffles[i])));
}
                    let to = out.offset(plane * pitch).add(row * group.dst as usize + window);
                    match dst_step == LANE {
                        true => result.store(to),
                        false => result.store_lanes(|lane| to.add(lane * dst_step)),
                    }
                }
            }
        }
    }
}
