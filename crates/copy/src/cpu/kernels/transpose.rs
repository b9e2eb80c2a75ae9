//! Square blocks transposed in registers, for cells of 1, 2, 4 and 8 bytes, and of 3 and 6.
//!
//! Each lane takes one window from each of `N` rows, and `log2(N)` rounds of interleaving turn
//! that into `N` rows of each column. Cells of 3 and 6 bytes are widened for the trip.

use super::{Kernel, Proposal, Reads, Step, TILE, Task, blocks};
use crate::Tier;
use crate::cpu::simd::{LANE, LINE, Routine, Vector, unroll};
use crate::cpu::tiling::{Goal, Pieces, Tiler};
use crate::nest::{Axis, count};

/// How many lines a set of the first-level cache holds, at least.
const WAYS: usize = 8;

pub fn propose(task: &Task<'_>) -> Option<Proposal> {
    let (mut tiler, cell) = (Tiler::new(task.nest), task.nest.cell);
    let widened = matches!(cell, 3 | 6) && task.tier.shuffles();
    if !matches!(cell, 1 | 2 | 4 | 8) && !widened {
        return None;
    }
    let slots = LANE / cell.next_power_of_two();
    let height = (8 * LINE / cell).min(192);
    tiler.take_row()?;
    tiler.take_column().filter(|axis| axis.src != 0)?;
    // Both sides want whole cache lines, and may want the same axis. The shorter side gets it.
    while count(&tiler.rows) < height {
        let piece = Pieces::new(tiler.columns.iter().chain(&tiler.rows).copied(), cell, LANE);
        let wanted = count(&tiler.columns) < count(&tiler.rows).min(4 * slots) || piece.len < count(&tiler.rows) * cell;
        let near = |axis: &Axis| axis.src != 0 && axis.src.unsigned_abs() <= piece.len + LINE;
        if wanted && tiler.free.iter().any(near) {
            tiler.take_column();
        } else if tiler.take_row().is_none() {
            break;
        }
    }
    let rows = count(&tiler.rows);
    let tier = if widened { task.tier } else { task.tier.at_most(rows / slots) };
    let (lanes, block) = (tier.lanes(), tier.lanes() * slots);
    let aliased = block > WAYS && tiler.rows.iter().any(|row| row.src % 1024 == 0);
    let tiling = tiler.finish(Goal { len: height, block: 4 * slots }, 4 * slots, TILE);

    let columns = tiling.columns.part(false);
    let pieces = Pieces::new(columns.iter().copied(), cell, LANE - 1);
    let windows = count(&pieces.rest) * pieces.len.div_ceil(slots * cell);
    let (height, width) = (count(&tiling.rows.part(false)), count(&columns));
    let cycles = lanes as f32 + slots.ilog2() as f32 / 2.0 + if widened { 2.0 } else { 0.0 };
    let vectors = windows.max(width.div_ceil(slots)) * slots * height.div_ceil(block);
    let fill = match (cell, aliased) {
        (1, false) => tier.compile::<Strip<1, 1, 16, false>>(),
        (1, true) => tier.compile::<Strip<1, 1, 16, true>>(),
        (2, false) => tier.compile::<Strip<2, 2, 8, false>>(),
        (2, true) => tier.compile::<Strip<2, 2, 8, true>>(),
        (3, _) => tier.compile::<Strip<3, 4, 4, false>>(),
        (4, false) => tier.compile::<Strip<4, 4, 4, false>>(),
        (4, true) => tier.compile::<Strip<4, 4, 4, true>>(),
        (6, _) => tier.compile::<Strip<6, 8, 2, false>>(),
        _ => tier.compile::<Strip<8, 8, 2, false>>(),
    };
    let kernel = Kernel {
        reads: Reads::Windows(slots),
        reads_per_strip: LINE / LANE,
        block,
        row_table: true,
        overrun: if widened { LANE } else { 0 },
        ..Kernel::new("transpose", cell, Some(fill))
    };
    Some(Proposal::new(cycles * vectors as f32 / (height * width * cell) as f32, tiling, kernel))
}

/// Loads a window from each of `N * V::LANES` rows.
#[inline(always)]
unsafe fn load<V: Vector, const N: usize>(row: impl Fn(usize) -> *const u8) -> [V; N] {
    // SAFETY: the caller vouches for the windows and the tier.
    unsafe {
        let mut vectors = [V::splat(&[0; LANE]); N];
        unroll!(i < N, { vectors[i] = V::load_lanes(|lane| row(lane * N + i)) });
        vectors
    }
}

/// Interleaves the first half of the vectors with the second.
#[inline(always)]
unsafe fn round<V: Vector, const WIDTH: usize, const N: usize>(old: [V; N]) -> [V; N] {
    let mut new = old;
    // SAFETY: the caller vouches for the tier.
    unroll!(i < N / 2, { (new[2 * i], new[2 * i + 1]) = unsafe { old[i].zip::<WIDTH>(old[i + N / 2]) } });
    new
}

#[inline(always)]
unsafe fn transposed<V: Vector, const WIDTH: usize, const N: usize>(mut vectors: [V; N]) -> [V; N] {
    // SAFETY: the caller vouches for the tier.
    unroll!(_round < N.ilog2(), { vectors = unsafe { round::<V, WIDTH, N>(vectors) } });
    vectors
}

/// The shuffle that moves cells which lie `from` bytes apart to lie `to` bytes apart.
const fn respace(from: usize, to: usize) -> [u8; LANE] {
    let (mut indices, mut i) = ([0; LANE], 0);
    while i < LANE {
        indices[i] = ((i / to * from + i % to) % LANE) as u8;
        i += 1;
    }
    indices
}

/// Fills the stage, for cells of `CELL` bytes that travel as `WIDTH`, `N` to a lane.
///
/// `ALIASED` rows compete for one set of the cache, which cannot hold a block of them until each
/// window has been read. Their lines are copied out whole first.
struct Strip<const CELL: usize, const WIDTH: usize, const N: usize, const ALIASED: bool>;

impl<const CELL: usize, const WIDTH: usize, const N: usize, const ALIASED: bool> Strip<CELL, WIDTH, N, ALIASED> {
    #[inline(always)]
    unsafe fn block<V: Vector>(row: impl Fn(usize) -> *const u8, out: *mut u8, pitch: isize) {
        // SAFETY: the caller vouches for the windows and `N` slots. Widened cells overrun by less
        // than a lane, and a tile lower than a block spoils only slots that are filled later.
        unsafe {
            let mut vectors = load::<V, N>(row);
            if CELL != WIDTH {
                unroll!(i < N, { vectors[i] = vectors[i].shuffle(V::splat(&const { respace(CELL, WIDTH) })) });
            }
            vectors = transposed::<V, WIDTH, N>(vectors);
            unroll!(i < N, {
                let slot = out.offset(i as isize * pitch);
                if CELL == WIDTH {
                    vectors[i].store(slot);
                } else {
                    let packed = vectors[i].shuffle(V::splat(&const { respace(WIDTH, CELL) }));
                    packed.store_lanes(|lane| slot.add(lane * N * CELL));
                }
            });
        }
    }
}

impl<const CELL: usize, const WIDTH: usize, const N: usize, const ALIASED: bool> Routine for Strip<CELL, WIDTH, N, ALIASED> {
    type Args<'a> = &'a Step<'a>;

    #[inline(always)]
    unsafe fn run<V: Vector>(step: &Step<'_>) {
        let &Step { tile, reads, pitch, .. } = step;
        let one_line = ALIASED && reads.len() == LINE / LANE && reads.windows(2).all(|pair| pair[1] - pair[0] == LANE as isize);
        for top in blocks(step.rows.clone(), N * V::LANES) {
            let rows = &step.row_table[top..][..N * V::LANES];
            // SAFETY: the contract of `Step`. Four adjacent windows make up the line that is copied.
            unsafe {
                let out = |read: usize| step.out.add(top * CELL).offset((read * N) as isize * pitch);
                if ALIASED && one_line {
                    let mut lines = std::mem::MaybeUninit::<[[V; LINE / LANE]; LINE]>::uninit();
                    let lines = lines.as_mut_ptr().cast::<u8>();
                    for (i, &row) in rows.iter().enumerate() {
                        lines.add(i * LINE).copy_from_nonoverlapping(tile.offset(reads[0] + row), LINE);
                    }
                    for read in 0..reads.len() {
                        Self::block::<V>(|i| lines.add(i * LINE + read * LANE), out(read), pitch);
                    }
                } else {
                    for (read, &window) in reads.iter().enumerate() {
                        Self::block::<V>(|i| tile.offset(window + rows[i]), out(read), pitch);
                    }
                }
            }
        }
    }
}

/// A transpose with no stage, at least one block on each side. `rows` are adjacent cells in the
/// destination, and `columns` in the source.
pub struct Matrix {
    pub src: *const u8,
    pub dst: *mut u8,
    pub rows: Axis,
    pub columns: Axis,
}

/// The function that transposes a [`Matrix`] of cells of 1, 2, 4 or 8 bytes.
#[inline]
pub fn whole_matrix(tier: Tier, cell: usize) -> unsafe fn(&Matrix) {
    match cell {
        1 => tier.compile::<Whole<1, 16>>(),
        2 => tier.compile::<Whole<2, 8>>(),
        4 => tier.compile::<Whole<4, 4>>(),
        _ => tier.compile::<Whole<8, 2>>(),
    }
}

struct Whole<const CELL: usize, const N: usize>;

impl<const CELL: usize, const N: usize> Routine for Whole<CELL, N> {
    type Args<'a> = &'a Matrix;

    #[inline(always)]
    unsafe fn run<V: Vector>(&Matrix { src, dst, rows, columns }: &Matrix) {
        for top in blocks(0..rows.len, N * V::LANES) {
            for left in blocks(0..columns.len, N) {
                // SAFETY: the caller vouches for the matrix, and every block lies inside it.
                unsafe {
                    let corner = src.offset(top as isize * rows.src).add(left * CELL);
                    let out = dst.offset(left as isize * columns.dst).add(top * CELL);
                    Strip::<CELL, CELL, N, false>::block::<V>(|i| corner.offset(i as isize * rows.src), out, columns.dst);
                }
            }
        }
    }
}
