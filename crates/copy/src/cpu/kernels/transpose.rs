//! Square blocks transposed in registers, for cells of 1, 2, 4 and 8 bytes, and of 3 and 6.
//!
//! Each lane takes one window from each of `N` rows, and `log2(N)` rounds of interleaving turn
//! that into `N` rows of each column. Cells of 3 and 6 bytes are widened for the trip.

use std::array::from_fn;

use super::{Fill, Kernel, Proposal, Reads, Step, TILE, Task, blocks};
use crate::Tier;
use crate::cpu::band::UNWANTED;
use crate::cpu::simd::{LANE, LINE, Routine, Vector, prefetch, unroll};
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
    let height = (8 * LINE / cell).min(256);
    tiler.take_row()?;
    tiler.take_column().filter(|axis| axis.src != 0)?;
    // Both sides want whole cache lines, and may want the same axis. The shorter side gets it.
    while count(&tiler.rows) < height {
        let piece = Pieces::new(tiler.columns.iter().chain(&tiler.rows).copied(), cell, LANE);
        let wanted = count(&tiler.columns) < count(&tiler.rows).min(4 * slots)
            || piece.len < count(&tiler.rows) * cell;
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
    let aliased = block > WAYS && tiler.rows.iter().any(|row| row.src != 0 && row.src % 1024 == 0);
    let tiling = tiler.finish(Goal { len: height, block: 4 * slots }, 4 * slots, TILE);
    // Half-written lines must stay in cache until the next block of rows, and so must not alias.
    let crowded =
        tiling.columns.part(false).iter().any(|column| column.len > WAYS && column.dst % 1024 == 0);
    let direct = task.is_direct(&tiling) && rows >= block && !(widened || aliased || crowded);

    let columns = tiling.columns.part(false);
    let pieces = Pieces::new(columns.iter().copied(), cell, LANE - 1);
    let windows = count(&pieces.rest) * pieces.len.div_ceil(slots * cell);
    let (height, width) = (count(&tiling.rows.part(false)), count(&columns));
    let cycles = lanes as f32 + slots.ilog2() as f32 / 2.0 + if widened { 2.0 } else { 0.0 };
    let vectors = windows.max(width.div_ceil(slots)) * slots * height.div_ceil(block);
    let fill = match cell {
        1 => compile::<1, 16>(tier, direct, aliased),
        2 => compile::<2, 8>(tier, direct, aliased),
        3 => tier.compile_shuffling::<Staged<3, 4, 4, false>>()?,
        4 => compile::<4, 4>(tier, direct, aliased),
        6 => tier.compile_shuffling::<Staged<6, 8, 2, false>>()?,
        _ => compile::<8, 2>(tier, direct, aliased),
    };
    let kernel = Kernel {
        reads: Reads::Windows(slots),
        reads_per_strip: if direct { usize::MAX } else { LINE / LANE },
        block,
        row_table: true,
        overrun: if widened { LANE } else { 0 },
        direct,
        ..Kernel::new("transpose", cell, Some(fill))
    };
    task.proposal(cycles * vectors as f32 / (height * width * cell) as f32, tiling, kernel)
}

fn compile<const CELL: usize, const N: usize>(tier: Tier, direct: bool, aliased: bool) -> Fill {
    match (direct, aliased) {
        (true, _) => tier.compile::<Direct<CELL, N>>(),
        (false, true) if const { 4 * N > WAYS } => tier.compile::<Staged<CELL, CELL, N, true>>(),
        _ => tier.compile::<Staged<CELL, CELL, N, false>>(),
    }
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
    unsafe {
        unroll!(i < N / 2, { (new[2 * i], new[2 * i + 1]) = old[i].zip::<WIDTH>(old[i + N / 2]) });
    }
    new
}

#[inline(always)]
unsafe fn transposed<V: Vector, const WIDTH: usize, const N: usize>(mut vectors: [V; N]) -> [V; N] {
    // SAFETY: the caller vouches for the tier.
    unroll!(_round < N.ilog2(), { vectors = unsafe { round::<V, WIDTH, N>(vectors) } });
    vectors
}

/// The shuffle that moves cells which lie `from` bytes apart after `lead`, to lie `to` bytes apart.
const fn respace(lead: usize, from: usize, to: usize) -> [u8; LANE] {
    let (mut indices, mut i) = ([0; LANE], 0);
    while i < LANE {
        indices[i] = ((lead + i / to * from + i % to) % LANE) as u8;
        i += 1;
    }
    indices
}

/// Transposes one block of cells of `CELL` bytes that travel as `WIDTH`, `N` to a lane.
///
/// # Safety
/// The windows are readable, and each column is writable for a block. Widened cells overrun that
/// by less than a lane.
#[inline(always)]
unsafe fn block<V: Vector, const CELL: usize, const WIDTH: usize, const N: usize>(
    row: impl Fn(usize) -> *const u8,
    lead: usize,
    column: impl Fn(usize) -> *mut u8,
) {
    // SAFETY: the caller's contract.
    unsafe {
        let mut vectors = load::<V, N>(row);
        if CELL != WIDTH {
            let widen = const {
                &[
                    respace(0, CELL, WIDTH),
                    respace(1, CELL, WIDTH),
                    respace(2, CELL, WIDTH),
                    respace(3, CELL, WIDTH),
                    respace(4, CELL, WIDTH),
                ]
            };
            unroll!(i < N, { vectors[i] = vectors[i].shuffle(V::splat(&widen[lead])) });
        }
        vectors = transposed::<V, WIDTH, N>(vectors);
        unroll!(i < N, {
            if CELL == WIDTH {
                vectors[i].store(column(i));
            } else {
                let packed = vectors[i].shuffle(V::splat(&const { respace(0, WIDTH, CELL) }));
                packed.store_lanes(|lane| column(i).add(lane * N * CELL));
            }
        });
    }
}

/// Fills the stage a line of each row at a time, so that no source line is fetched twice.
///
/// `ALIASED` rows compete for one set of the cache, which cannot hold a block of them until each
/// window has been read. Their lines are copied out whole first.
struct Staged<const CELL: usize, const WIDTH: usize, const N: usize, const ALIASED: bool>;

impl<const CELL: usize, const WIDTH: usize, const N: usize, const ALIASED: bool> Routine
    for Staged<CELL, WIDTH, N, ALIASED>
{
    type Args<'a> = &'a Step<'a>;

    #[inline(always)]
    unsafe fn run<V: Vector>(step: &Step<'_>) {
        let &Step { tile, reads, stage, pitch, .. } = step;
        let one_line = ALIASED
            && reads.len() == LINE / LANE
            && reads.windows(2).all(|pair| pair[1].src - pair[0].src == LANE as isize);
        for top in blocks(step.rows.clone(), N * V::LANES) {
            let rows = &step.row_table[top..][..N * V::LANES];
            let first = tile.wrapping_offset(reads[0].src);
            // SAFETY: the contract of `Step`. Four adjacent windows make up the line that is
            // copied. A tile lower than a block spoils only slots that are filled later.
            unsafe {
                let slots = |read: usize| {
                    let first = stage.add(top * CELL).offset((read * N) as isize * pitch);
                    move |i: usize| first.offset(i as isize * pitch)
                };
                if ALIASED && one_line {
                    let mut lines = std::mem::MaybeUninit::<[[V; LINE / LANE]; LINE]>::uninit();
                    let lines = lines.as_mut_ptr().cast::<u8>();
                    for (i, &row) in rows.iter().enumerate() {
                        lines.add(i * LINE).copy_from_nonoverlapping(first.offset(row), LINE);
                    }
                    for read in 0..reads.len() {
                        block::<V, CELL, WIDTH, N>(
                            |i| lines.add(i * LINE + read * LANE),
                            0,
                            slots(read),
                        );
                    }
                } else {
                    // The next strip's lines come up from the second-level cache meanwhile.
                    rows.iter().for_each(|&row| {
                        prefetch::<1>(first.wrapping_offset(row).wrapping_add(2 * LINE - 1))
                    });
                    for (i, read) in reads.iter().enumerate() {
                        block::<V, CELL, WIDTH, N>(
                            |i| tile.offset(read.src + rows[i]),
                            read.lead,
                            slots(i),
                        );
                    }
                }
            }
        }
    }
}

/// Writes the destination itself, taking each block of rows across the whole tile. Loads then
/// run in streams, and the scattered stores wait in the store buffer, where they hold nothing up.
struct Direct<const CELL: usize, const N: usize>;

impl<const CELL: usize, const N: usize> Routine for Direct<CELL, N> {
    type Args<'a> = &'a Step<'a>;

    #[inline(always)]
    unsafe fn run<V: Vector>(step: &Step<'_>) {
        let &Step { tile, reads, targets, dst, .. } = step;
        for top in blocks(step.rows.clone(), N * V::LANES) {
            let table = &step.row_table[top..][..N * V::LANES];
            let rows: [[_; N]; 4] =
                from_fn(|lane| from_fn(|i| tile.wrapping_offset(table[lane % V::LANES * N + i])));
            let out = dst.wrapping_add(top * CELL);
            for (read, targets) in reads.iter().zip(targets.as_chunks::<N>().0) {
                // SAFETY: the contract of `Step`. The tile is at least a block high.
                unsafe {
                    let vectors =
                        transposed::<V, CELL, N>(load(|i| rows[i / N][i % N].offset(read.src)));
                    unroll!(i < N, {
                        if targets[i] != UNWANTED {
                            vectors[i].store(out.offset(targets[i]));
                        }
                    });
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
                    block::<V, CELL, CELL, N>(
                        |i| corner.offset(i as isize * rows.src),
                        0,
                        |i| out.offset(i as isize * columns.dst),
                    );
                }
            }
        }
    }
}
