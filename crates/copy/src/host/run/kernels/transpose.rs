//! The transposes of tiles. The three forms differ in how they fill the lanes and empty them.

use std::hint::black_box;

use super::strip::{Strip, StripKernel};
use crate::hardware::{LANE, LINE};
use crate::host::plan::{Form, Kernel, Transpose};
use crate::host::run::registers::{blocks, transposed};
use crate::host::simd::{Routine, Vector, prefetch, unroll};

pub fn dispatch(Transpose { form, tier, cell, .. }: Transpose) -> StripKernel {
    match (form, cell) {
        (Form::Square, 1) => tier.dispatch::<Square<1, 16>>(),
        (Form::Square, 2) => tier.dispatch::<Square<2, 8>>(),
        (Form::Square, 4) => tier.dispatch::<Square<4, 4>>(),
        (Form::Square, 8) => tier.dispatch::<Square<8, 2>>(),
        (Form::Tall, 1) => tier.dispatch::<Tall<1, 1, 16>>(),
        (Form::Tall, 2) => tier.dispatch::<Tall<2, 2, 8>>(),
        (Form::Tall, 3) => tier.dispatch_shuffling::<Tall<3, 4, 4>>(),
        (Form::Tall, 4) => tier.dispatch::<Tall<4, 4, 4>>(),
        (Form::Tall, 6) => tier.dispatch_shuffling::<Tall<6, 8, 2>>(),
        (Form::Tall, 8) => tier.dispatch::<Tall<8, 8, 2>>(),
        (Form::Wide, 1) => tier.dispatch::<Wide<1, 16>>(),
        (Form::Wide, 2) => tier.dispatch::<Wide<2, 8>>(),
        (Form::Wide, 4) => tier.dispatch::<Wide<4, 4>>(),
        _ => unreachable!("there is no {form:?} transpose of {cell}-byte cells"),
    }
}

/// How many cells apart the columns are.
#[inline(always)]
fn stride(strip: &Strip<'_>) -> usize {
    let Kernel::Transpose(kernel) = &strip.tiles.kernel else {
        unreachable!("this is a transpose")
    };
    kernel.step
}

/// ```text
/// for each group of N rows:  load them whole, and transpose within the lanes
/// for each i below N:        exchange lanes between vector i of each group, and store them whole
/// ```
pub struct Square<const CELL: usize, const N: usize>;

impl<const CELL: usize, const N: usize> Routine for Square<CELL, N> {
    type Args<'a> = &'a Strip<'a>;

    #[inline(always)]
    unsafe fn run<V: Vector>(strip: &Strip<'_>) {
        let side = N * V::LANES;
        debug_assert!(strip.tables.height >= side && strip.spacing == CELL as isize);
        let mut prefetcher = strip.prefetcher();
        for top in blocks(0..strip.tables.height, side) {
            let rows = &strip.tables.rows[top..][..side];
            let out = strip.out.wrapping_add(top * CELL);
            for (src, targets) in strip.segments() {
                for left in blocks(0..targets.len(), side) {
                    let src = src.wrapping_add(left * CELL);
                    let targets = &targets[left..][..side];
                    let row = |i: usize| src.wrapping_offset(rows[i]);
                    let column = |i: usize| out.wrapping_offset(targets[i]);
                    if strip.tiles.kernel_prefetches {
                        Self::prefetch_around::<V>(row, column);
                    }
                    // SAFETY: the contract of `Strip`, and the block lies inside the segment.
                    unsafe {
                        let store = |i, vector: V| vector.store(column(i));
                        Self::block::<V>(row, store, || prefetcher.prefetch_bytes(N * V::BYTES));
                    }
                }
            }
        }
        prefetcher.prefetch_rest();
    }
}

impl<const CELL: usize, const N: usize> Square<CELL, N> {
    /// Prefetches the lines that a block will store, which would else be fetched one after the other,
    /// and those that a later block will load.
    #[inline(always)]
    fn prefetch_around<V: Vector>(
        row: impl Fn(usize) -> *const u8,
        column: impl Fn(usize) -> *mut u8,
    ) {
        (0..N * V::LANES).for_each(|i| prefetch::<1>(column(i).wrapping_add(V::BYTES - 1)));
        (0..N * V::LANES).for_each(|i| prefetch::<1>(row(i).wrapping_add(2 * LINE)));
    }

    #[inline(always)]
    pub unsafe fn block<V: Vector>(
        row: impl Fn(usize) -> *const u8,
        store: impl Fn(usize, V),
        mut before_group: impl FnMut(),
    ) {
        // SAFETY: the caller vouches for a vector at each row.
        unsafe {
            let mut groups = [std::mem::MaybeUninit::<[V; N]>::uninit(); 4];
            for (lane, group) in groups[..V::LANES].iter_mut().enumerate() {
                before_group();
                group.write(transposed::<V, CELL, N>(
                    #[inline(always)]
                    |i| V::load(row(lane * N + i)),
                ));
            }
            for i in 0..N {
                let group = |lane: usize| groups[lane % V::LANES].assume_init_ref()[i];
                let columns = V::transpose_lanes([group(0), group(1), group(2), group(3)]);
                unroll!(lane < V::LANES, { store(lane * N + i, columns[lane % 4]) });
            }
        }
    }
}

/// ```text
/// for each window of a segment:  load it from N rows into each lane, transpose, and store the
///                                vectors that are columns
/// ```
///
/// Cells of 3 and 6 bytes are spread to `WIDTH` after the loads, and packed before the stores.
struct Tall<const CELL: usize, const WIDTH: usize, const N: usize>;

impl<const CELL: usize, const WIDTH: usize, const N: usize> Routine for Tall<CELL, WIDTH, N> {
    type Args<'a> = &'a Strip<'a>;

    #[inline(always)]
    unsafe fn run<V: Vector>(strip: &Strip<'_>) {
        let height = N * V::LANES;
        let stride = stride(strip);
        debug_assert!(strip.tables.height >= height && strip.spacing == CELL as isize);
        let mut per_window = N;
        let mut used = u32::MAX;
        if stride > 1 {
            per_window = N.div_ceil(stride);
            used = (0..per_window).fold(0, |used, column| used | 1 << (column * stride));
        }
        let last_window =
            strip.src_end.wrapping_offset(-strip.tables.farthest_row).wrapping_sub(LANE);
        let mut prefetcher = strip.prefetcher();
        let indices = const { [respacing(CELL, WIDTH), respacing(WIDTH, CELL)] };
        // Hidden, or the compiler merges them with the transpose into twice the instructions.
        let indices = if CELL == WIDTH { indices } else { black_box(indices) };
        // SAFETY: C2.
        let (spread, pack) = unsafe { (V::splat(&indices[0]), V::splat(&indices[1])) };

        for top in blocks(0..strip.tables.height, height) {
            let rows = &strip.tables.rows[top..][..height];
            let out = strip.out.wrapping_add(top * CELL);
            for (src, targets) in strip.segments() {
                for left in blocks(0..targets.len(), per_window) {
                    let src = src.wrapping_add(left * stride * CELL);
                    let targets = &targets[left..targets.len().min(left + per_window)];
                    prefetcher.prefetch_bytes(N * V::BYTES);
                    // SAFETY: the contract of `Strip`. A window sticks out past its cells only if
                    // gaps are readable, and here it is kept inside the span.
                    unsafe {
                        if src > last_window {
                            cell_by_cell(src, stride * CELL, rows, out, targets, CELL);
                            continue;
                        }
                        let columns = transposed::<V, WIDTH, N>(
                            #[inline(always)]
                            |i| {
                                let lanes = V::load_lanes(|lane| src.offset(rows[lane * N + i]));
                                if CELL == WIDTH { lanes } else { lanes.shuffle(spread) }
                            },
                        );
                        let mut targets = targets.iter();
                        unroll!(i < N, {
                            if used >> i & 1 == 1
                                && let Some(&target) = targets.next()
                            {
                                Self::store(columns[i], pack, out.offset(target));
                            }
                        });
                    }
                }
            }
        }
        prefetcher.prefetch_rest();
    }
}

impl<const CELL: usize, const WIDTH: usize, const N: usize> Tall<CELL, WIDTH, N> {
    #[inline(always)]
    unsafe fn store<V: Vector>(column: V, pack: V, to: *mut u8) {
        // SAFETY: the caller vouches for the column. What a lane overruns, the next one rewrites,
        // and the last one is cut short.
        unsafe {
            if CELL == WIDTH {
                return column.store(to);
            }
            let mut last = [0; LANE];
            let spare = last.as_mut_ptr();
            let place = |lane| if lane + 1 < V::LANES { to.add(lane * N * CELL) } else { spare };
            column.shuffle(pack).store_lanes(place);
            to.add((V::LANES - 1) * N * CELL).copy_from_nonoverlapping(spare, N * CELL);
        }
    }
}

/// The shuffle that takes cells which are `from` bytes apart, and puts them `to` apart.
const fn respacing(from: usize, to: usize) -> [u8; LANE] {
    let (mut indices, mut i) = ([0; LANE], 0);
    while i < LANE {
        indices[i] = ((i / to * from + i % to) % LANE) as u8;
        i += 1;
    }
    indices
}

#[cold]
unsafe fn cell_by_cell(
    src: *const u8,
    stride: usize,
    rows: &[isize],
    out: *mut u8,
    targets: &[isize],
    cell: usize,
) {
    for (column, &target) in targets.iter().enumerate() {
        for (i, &row) in rows.iter().enumerate() {
            // SAFETY: the caller vouches for the cells.
            unsafe {
                let from = src.add(column * stride).offset(row);
                out.offset(target).add(i * cell).copy_from_nonoverlapping(from, cell);
            }
        }
    }
}

/// ```text
/// for each vector of a segment:  load it from up to N rows, transpose within the lanes, and copy
///                                out the lanes that are columns, as far as there are rows
/// ```
struct Wide<const CELL: usize, const N: usize>;

impl<const CELL: usize, const N: usize> Routine for Wide<CELL, N> {
    type Args<'a> = &'a Strip<'a>;

    #[inline(always)]
    unsafe fn run<V: Vector>(strip: &Strip<'_>) {
        let width = N * V::LANES;
        let stride = stride(strip);
        let height = N.min(strip.tables.height);
        let mut prefetcher = strip.prefetcher();
        debug_assert!(strip.spacing == CELL as isize);
        for top in blocks(0..strip.tables.height, height) {
            let mut rows = [strip.tables.rows[top]; N];
            rows[..height].copy_from_slice(&strip.tables.rows[top..][..height]);
            let out = strip.out.wrapping_add(top * CELL);
            for (src, mut targets) in strip.segments() {
                let cells = (targets.len() - 1) * stride + 1;
                debug_assert!(cells >= width);
                // The cell of the next column.
                let mut next = 0;
                while !targets.is_empty() {
                    let first = next.min(cells - width);
                    prefetcher.prefetch_bytes(height * V::BYTES);
                    let mut lanes = std::mem::MaybeUninit::<[[u8; LINE]; N]>::uninit();
                    let lanes = lanes.as_mut_ptr().cast::<u8>();
                    // SAFETY: the contract of `Strip`. The vectors lie inside the segment, which has
                    // gaps only if they are readable, and each lane is written before it is read.
                    unsafe {
                        let columns = transposed::<V, CELL, N>(
                            #[inline(always)]
                            |i| V::load(src.add(first * CELL).offset(rows[i])),
                        );
                        unroll!(i < N, { columns[i].store(lanes.add(i * LINE)) });
                        while next < first + width
                            && let Some(&target) = targets.split_off_first()
                        {
                            let lane =
                                lanes.add((next - first) % N * LINE + (next - first) / N * LANE);
                            match height == N {
                                true => out.offset(target).copy_from_nonoverlapping(lane, LANE),
                                false => V::copy_in_lane(lane, out.offset(target), height * CELL),
                            }
                            next += stride;
                        }
                    }
                }
            }
        }
        prefetcher.prefetch_rest();
    }
}
