//! Transposing square matrices in place, fetching each line once.
//!
//! ```text
//! for each tile on or above the diagonal:
//!     transpose it onto the stack, transpose its mirror image onto it, and copy the stack there
//! ```

use std::mem::MaybeUninit;
use std::ops::Range;

use crate::hardware::{LINE, aliases};
use crate::host::plan::{Band, Squares};
use crate::host::run::{Matrix, move_block};
use crate::host::simd::prefetch;
use crate::request::nest::{Axis, Cursor, Offset};

/// The tiles on a side of a patch, which is finished before the next so that its pages stay mapped.
const PATCH: usize = 8;

/// # Safety
/// C2, and the cells of the matrices, which count from `base`, are distinct, readable and writable.
pub unsafe fn transpose_squares(squares: &Squares, base: *mut u8) {
    let mut cursor = Cursor::new(&squares.outer, Offset { src: 0, dst: squares.start }, 0);
    loop {
        // SAFETY: the caller's contract.
        unsafe { Square::new(squares, base.offset(cursor.at.dst)).transpose() };
        if !cursor.advance() {
            return;
        }
    }
}

/// One matrix. Its methods need the contract of [`transpose_squares`].
struct Square<'a> {
    plan: &'a Squares,
    base: *mut u8,
    /// How many cells the first tile of each side lacks, so that the others start on cache lines.
    lack: usize,
}

impl<'a> Square<'a> {
    fn new(plan: &'a Squares, base: *mut u8) -> Self {
        let phase = if plan.pitch % LINE as isize == 0 { base.addr() % LINE } else { 0 };
        Self { plan, base, lack: phase / plan.cell }
    }

    /// The cells along a side that tile `number` has.
    fn cells(&self, number: usize) -> Range<usize> {
        let edge = |number: usize| (number * self.plan.tile).saturating_sub(self.lack);
        edge(number)..edge(number + 1).min(self.plan.side)
    }

    fn corner(&self, row: usize, column: usize) -> *mut u8 {
        let row = self.base.wrapping_offset(self.cells(row).start as isize * self.plan.pitch);
        row.wrapping_add(self.cells(column).start * self.plan.cell)
    }

    unsafe fn transpose(&self) {
        let count = (self.plan.side + self.lack).div_ceil(self.plan.tile);
        let patch = move |first: usize| first..count.min(first + PATCH);
        let patches = (0..count)
            .step_by(PATCH)
            .flat_map(|top| (top..count).step_by(PATCH).map(move |left| (top, left)));
        let tiles = patches.flat_map(|(top, left)| {
            patch(top).flat_map(move |row| patch(left).map(move |column| (row, column)))
        });
        let mut tiles = tiles.filter(|(row, column)| row <= column).peekable();
        while let Some(tile) = tiles.next() {
            // SAFETY: the caller's contract, and each pair of tiles comes once.
            unsafe { self.exchange(tile, *tiles.peek().unwrap_or(&tile)) };
        }
    }

    fn prefetch_tile(&self, row: usize, column: usize) {
        let corner = self.corner(row, column);
        let plan = self.plan;
        for row in 0..plan.tile as isize {
            let start = corner.wrapping_offset(row * plan.pitch);
            let lines = (0..plan.tile * plan.cell).step_by(LINE);
            lines.for_each(|at| prefetch::<2>(start.wrapping_add(at)));
        }
    }

    unsafe fn exchange(&self, (row, column): (usize, usize), next: (usize, usize)) {
        let &Squares { tier, cell, tile, pitch, .. } = self.plan;
        let [height, width] = [row, column].map(|number| self.cells(number).len());
        let transpose = |src: (*const u8, isize), dst: (*mut u8, isize), height, width| {
            let down = Axis { len: height, src: src.1, dst: cell as isize };
            let across = Axis { len: width, src: cell as isize, dst: dst.1 };
            // SAFETY: each use below is of two different tiles, and a whole one has room for blocks.
            unsafe {
                match height == tile && width == tile {
                    true => {
                        let strip = if aliases(down.src) { LINE / cell } else { tile };
                        Matrix {
                            src: src.0,
                            dst: dst.0,
                            down,
                            across,
                            strip,
                            band: Band::Lane,
                            prefetches: false,
                        }
                        .transpose(cell, tier);
                    }
                    false => move_block(src.0, dst.0, cell, down, across),
                }
            }
        };
        let mut held = MaybeUninit::<[u8; Squares::TILE_BYTES]>::uninit();
        assert!(height * width * cell <= Squares::TILE_BYTES);
        let held = held.as_mut_ptr().cast::<u8>();
        let run = height * cell;
        let own = self.corner(row, column);
        let mirror = self.corner(column, row);

        self.prefetch_tile(next.0, next.1);
        transpose((own, pitch), (held, run as isize), height, width);
        self.prefetch_tile(next.1, next.0);
        if row != column {
            transpose((mirror, pitch), (own, pitch), width, height);
        }
        let rows = Axis { len: width, src: run as isize, dst: pitch };
        // SAFETY: the stack holds these rows, and they are those of the mirror image.
        unsafe { move_block(held, mirror, run, rows, Axis::ONCE) };
    }
}
