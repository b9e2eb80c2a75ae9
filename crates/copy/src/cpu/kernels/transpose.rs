//! Tiles transposed block by block, for cells of 1, 2, 4, 8 and 16 bytes, and of 3 and 6.

use std::array::from_fn;
use std::hint::black_box;
use std::mem::MaybeUninit;

use super::{Fill, Kernel, Proposal, Reads, Step};
use crate::Tier;
use crate::cpu::blocks::{blocks, load, transposed};
use crate::cpu::cache::{WAYS, aliases};
use crate::cpu::drain::Stores;
use crate::cpu::pieces::Pieces;
use crate::cpu::simd::{LANE, LINE, Routine, Vector, prefetch, unroll};
use crate::cpu::task::{Shape, Task};
use crate::cpu::tiling::Tiling;
use crate::nest::count;

pub fn propose(task: &Task<'_>) -> Option<Proposal> {
    let cell = task.nest.cell;
    let widened = matches!(cell, 3 | 6) && task.tier.shuffles();
    if !(widened || matches!(cell, 1 | 2 | 4 | 8 | 16)) || task.nest.axes.len() < 2 {
        return None;
    }
    let [slots, line] = [LANE, LINE].map(|bytes| bytes / cell.next_power_of_two());
    let kernel = |fill, stores, block: usize| Kernel {
        reads: Reads::Windows(slots),
        block,
        grain: [block.max(WAYS), LINE / LANE],
        row_table: true,
        ..Kernel::new("transpose", Some(fill), stores)
    };

    if let Some(fill) = compile_streaming(task.tier, cell).filter(|_| task.may_stream_directly()) {
        let choose = |shape| choose(task, shape, [line; 2]);
        // A line of narrower cells has more rows than a processor can follow.
        let long =
            choose(Shape::Streams).filter(|long| cell >= 4 && long.tiling.tile.has_long_streams());
        let prefetch = long.is_none();
        if let Some(Choice { cost, tiling, .. }) = long.or_else(|| choose(Shape::Wide))
            && task.streams_columns(&tiling, LINE)
            && tiling.sizes().all(|tile| tile.adjacent_columns().is_multiple_of(slots))
        {
            let kernel = kernel(fill, Stores::Direct { streaming: true }, line);
            return task.proposal(cost, tiling, Kernel { prefetch, ..kernel });
        }
    }

    let aliased = task.nest.axes.iter().any(|axis| aliases(axis.src) || aliases(axis.dst));
    let blocks = if task.far || aliased { [line; 2] } else { [task.tier.lanes() * slots, slots] };
    let Choice { cost, tiling, tier } = choose(task, Shape::Square, blocks)?;
    let stores = if widened { task.staged_stores(&tiling, false) } else { task.stores(&tiling) };
    let fill = compile(tier, cell, tiling.least_height() < slots)?;
    let kernel = kernel(fill, stores, tier.lanes() * slots);
    task.proposal(cost, tiling, Kernel { overrun: if widened { LANE } else { 0 }, ..kernel })
}

/// The cheapest way to share a tile's axes between its rows and its columns.
fn choose(task: &Task<'_>, shape: Shape, blocks: [usize; 2]) -> Option<Choice> {
    let tiling = task.tiling(shape, blocks, |tiler| {
        let choices =
            (1..=tiler.most_rows()).filter_map(|rows| estimate(task, tiler.finish(0, rows)));
        Some(choices.min_by(|a, b| a.cost.total_cmp(&b.cost))?.tiling)
    });
    estimate(task, tiling?)
}

struct Choice {
    cost: f32,
    tiling: Tiling,
    tier: Tier,
}

/// The widest tier that the rows fill, and its cycles for each byte.
fn estimate(task: &Task<'_>, tiling: Tiling) -> Option<Choice> {
    let (tile, cell) = (&tiling.tile, tiling.tile.cell);
    let (slots, least) = (LANE / cell.next_power_of_two(), tiling.least_height());
    let (height, width) = (count(tile.rows()), count(tile.columns()));
    let tier = task.tier.at_most(least / slots);
    let fits = match cell.is_power_of_two() {
        true => least >= slots || 2 * least >= slots && least == height && cell <= 4,
        false => least >= slots && tier.shuffles(),
    };
    let pieces = Pieces::new(tile.columns().iter().copied(), cell, LANE - 1);
    let windows = count(&pieces.rest) * pieces.len.div_ceil(slots * cell);
    let windows = windows.clamp(width.div_ceil(slots), width);
    let fits =
        fits && (task.gaps_readable || cell.is_power_of_two() && tile.adjacent_columns() >= slots);
    let lanes = tier.lanes();
    let shuffles = slots.ilog2() as f32 / 2.0 + if cell.is_power_of_two() { 0.0 } else { 2.0 };
    let block = slots as f32 * (lanes as f32 * 0.75 + shuffles) + 1.0;
    let cycles = height.div_ceil(lanes * slots) as f32 * (windows as f32 * block + 10.0);
    // Short columns leave lines half written, and need long tables.
    let cost = (cycles + width as f32) / tile.bytes() as f32;
    fits.then_some(Choice { cost, tiling, tier })
}

fn compile(tier: Tier, cell: usize, low: bool) -> Option<Fill> {
    Some(match (cell, low) {
        (1, true) => tier.compile_narrow::<Low<1, 16>>(),
        (2, true) => tier.compile_narrow::<Low<2, 8>>(),
        (4, true) => tier.compile_narrow::<Low<4, 4>>(),
        (1, false) => tier.compile::<Blocks<1, 16, false>>(),
        (2, false) => tier.compile::<Blocks<2, 8, false>>(),
        (3, false) => tier.compile_shuffling::<Widened<3, 4, 4>>()?,
        (4, false) => tier.compile::<Blocks<4, 4, false>>(),
        (6, false) => tier.compile_shuffling::<Widened<6, 8, 2>>()?,
        (8, false) => tier.compile::<Blocks<8, 2, false>>(),
        _ => return None,
    })
}

fn compile_streaming(tier: Tier, cell: usize) -> Option<Fill> {
    match cell {
        2 => tier.compile_shuffling::<Blocks<2, 8, true>>(),
        4 => tier.compile_shuffling::<Blocks<4, 4, true>>(),
        8 => tier.compile_shuffling::<Blocks<8, 2, true>>(),
        16 => tier.compile_shuffling::<Blocks<16, 1, true>>(),
        _ => None,
    }
}

/// Takes each block of rows across all the reads. Loads then run in streams, and the scattered
/// stores wait in the store buffer, where they hold nothing up.
///
/// `STREAMING` needs every column to be whole cache lines, and writes them a line at a time.
struct Blocks<const CELL: usize, const N: usize, const STREAMING: bool>;

impl<const CELL: usize, const N: usize, const STREAMING: bool> Routine
    for Blocks<CELL, N, STREAMING>
{
    type Args<'a> = &'a Step<'a>;

    #[inline(always)]
    unsafe fn run<V: Vector>(step: &Step<'_>) {
        let (block, mut rows) = (N * V::LANES, step.rows.clone());
        // SAFETY: the contract of `Step`, which has a block of rows, and whole lines if it streams.
        unsafe {
            if STREAMING {
                for top in rows.step_by(LINE / CELL) {
                    Self::pass::<V>(step, top, const { LINE / V::BYTES });
                }
                return;
            }
            // A block of wide cells has too few rows to pay for its targets.
            while block < WAYS && rows.len() >= WAYS {
                Self::pass::<V>(step, rows.start, const { WAYS.div_ceil(N * V::LANES) });
                rows.start += WAYS;
            }
            for top in blocks(rows, block) {
                Self::pass::<V>(step, top, 1);
            }
        }
    }
}

impl<const CELL: usize, const N: usize, const STREAMING: bool> Blocks<CELL, N, STREAMING> {
    /// Does `deep` blocks of rows, which is a constant of at most four.
    #[inline(always)]
    unsafe fn pass<V: Vector>(step: &Step<'_>, top: usize, deep: usize) {
        let (tile, out) = (step.tile, step.out.wrapping_add(top * CELL));
        let (rows, (mut reads, mut targets)) =
            (&step.tables.rows[top..][..deep * N * V::LANES], step.reads());
        let aliased = !STREAMING && rows.len() > 1 && aliases(rows[1] - rows[0]);
        if !STREAMING
            && !aliased
            && let Some(&next) = step.tables.reads.get(step.reads.end + 3)
        {
            // The next strip's lines come up from the second-level cache meanwhile.
            rows.iter().for_each(|&row| {
                prefetch::<1>(tile.wrapping_offset(row + next + LANE as isize - 1))
            });
        }
        if rows.len() <= WAYS {
            // In registers, as the compiler knows that no store changes a copy.
            let rows: [_; WAYS] = from_fn(|i| tile.wrapping_offset(rows[i % rows.len()]));
            // SAFETY: the contract of `Step`.
            return unsafe {
                Self::across::<V>(|read, i| rows[i].offset(read), reads, targets, out, deep)
            };
        }
        // Rows that share a set of the cache would be gone before each window had been read, so
        // their lines are copied out whole.
        let mut lines = MaybeUninit::<[[u8; LINE]; LINE]>::uninit();
        let lines = lines.as_mut_ptr().cast::<u8>();
        while !reads.is_empty() {
            let (mut from, mut rows, mut len) = (tile, rows, if aliased { 1 } else { reads.len() });
            // SAFETY: the contract of `Step`. Four adjacent windows make up each line that is copied.
            unsafe {
                if aliased
                    && let Some(&four) = reads.first_chunk::<4>()
                    && four == from_fn(|i| four[0] + (i * LANE) as isize)
                {
                    for (i, &row) in rows.iter().enumerate() {
                        lines
                            .add(i * LINE)
                            .copy_from_nonoverlapping(tile.offset(four[0] + row), LINE);
                    }
                    (from, rows, len) = (lines.wrapping_offset(-four[0]), &PACKED[..rows.len()], 4);
                }
                let window = |read, i: usize| from.wrapping_offset(read).wrapping_offset(rows[i]);
                Self::across::<V>(window, &reads[..len], targets, out, deep);
            }
            (reads, targets) = (&reads[len..], &targets[len..]);
        }
    }

    /// The inner loop. `window` gives the source of a read in one row.
    #[inline(always)]
    unsafe fn across<V: Vector>(
        window: impl Fn(isize, usize) -> *const u8,
        reads: &[isize],
        targets: &[[isize; N]],
        out: *mut u8,
        deep: usize,
    ) {
        for (&read, targets) in reads.iter().zip(targets) {
            // SAFETY: the caller vouches for the windows and the targets.
            unsafe {
                let mut results = [[V::splat(&[0; LANE]); N]; 4];
                unroll!(b < 4, {
                    if b < deep {
                        let windows = load(|i| window(read, b * N * V::LANES + i));
                        results[b] = transposed::<V, CELL, N>(windows);
                    }
                });
                unroll!(i < N, {
                    let (slot, to) = (N - 1 - i, out.offset(targets[N - 1 - i]));
                    for (b, block) in results[..deep].iter().enumerate() {
                        let to = to.add(b * V::BYTES);
                        if STREAMING { block[slot].stream(to) } else { block[slot].store(to) }
                    }
                });
            }
        }
    }
}

/// The offsets of rows that are a line each.
static PACKED: [isize; LINE] = {
    let (mut rows, mut i) = ([0; LINE], 0);
    while i < LINE {
        rows[i] = (i * LINE) as isize;
        i += 1;
    }
    rows
};

/// For columns of half a lane to a lane: the first rows and the last take half a block each.
struct Low<const CELL: usize, const N: usize>;

impl<const CELL: usize, const N: usize> Routine for Low<CELL, N> {
    type Args<'a> = &'a Step<'a>;

    #[inline(always)]
    unsafe fn run<V: Vector>(step: &Step<'_>) {
        let (table, (reads, targets)) = (&step.tables.rows, step.reads::<N>());
        let rows: [_; N] = from_fn(|i| table[if i < N / 2 { i } else { table.len() + i - N }]);
        let second = table.len() * CELL - LANE / 2;
        for (&read, targets) in reads.iter().zip(targets) {
            // SAFETY: the contract of `Step`, whose rows are the whole tile's.
            unsafe {
                let block =
                    transposed::<V, CELL, N>(load(|i| step.tile.offset(read + rows[i % N])));
                for (column, &target) in block.iter().zip(targets).rev() {
                    let (halves, to) = ((&raw const *column).cast::<u8>(), step.out.offset(target));
                    to.copy_from_nonoverlapping(halves, LANE / 2);
                    to.add(second).copy_from_nonoverlapping(halves.add(LANE / 2), LANE / 2);
                }
            }
        }
    }
}

/// For cells of `CELL` bytes that travel as `WIDTH`. Each lane overruns its rows.
struct Widened<const CELL: usize, const WIDTH: usize, const N: usize>;

impl<const CELL: usize, const WIDTH: usize, const N: usize> Routine for Widened<CELL, WIDTH, N> {
    type Args<'a> = &'a Step<'a>;

    #[inline(always)]
    unsafe fn run<V: Vector>(step: &Step<'_>) {
        let (tile, (reads, targets)) = (step.tile, step.reads::<N>());
        // Hidden, or the compiler merges them with the transpose into twice the instructions.
        let respace = |from, to| black_box(from_fn(|i| ((i / to * from + i % to) % LANE) as u8));
        // SAFETY: C2.
        let (widen, pack) =
            unsafe { (V::splat(&respace(CELL, WIDTH)), V::splat(&respace(WIDTH, CELL))) };
        for top in blocks(step.rows.clone(), N * V::LANES) {
            let (table, out) =
                (&step.tables.rows[top..][..N * V::LANES], step.out.wrapping_add(top * CELL));
            let rows: [_; 16] = from_fn(|i| tile.wrapping_offset(table[i % table.len()]));
            for (&read, targets) in reads.iter().zip(targets) {
                // SAFETY: the contract of `Step`. What a lane overruns, the next one rewrites.
                unsafe {
                    let mut block = load::<V, N>(|i| rows[i].offset(read));
                    unroll!(i < N, { block[i] = block[i].shuffle(widen) });
                    block = transposed::<V, WIDTH, N>(block);
                    for (column, &target) in block.iter().zip(targets).rev() {
                        let to = out.offset(target);
                        column.shuffle(pack).store_lanes(|lane| to.add(lane * N * CELL));
                    }
                }
            }
        }
    }
}
