//! Pulling the next tile into the cache while this one is worked on.

use super::kernels::Kernel;
use super::pieces::Pieces;
use super::simd::{LINE, prefetch};
use super::task::{MOST_ENTRIES, Task};
use super::tile::Tile;
use crate::nest::{Axis, count, offsets};

/// Memory serves several runs side by side faster than one after the other.
const ABREAST: usize = 4;
/// A run of this many bytes is worth cutting up for that.
const LONG_RUN: usize = 16 << 10;

/// The lines that a tile should find in the cache, in the source and in the destination.
pub fn lines(tile: &Tile, kernel: &Kernel, task: &Task<'_>) -> [Vec<isize>; 2] {
    let wanted = task.far && kernel.prefetch;
    let source = wanted.then(|| covering(tile.axes.iter().copied(), tile.cell));
    let destination = (wanted && !kernel.stores.stream()).then(|| {
        let axes = tile.axes.iter().map(|axis| Axis { src: task.real(axis.dst), ..*axis });
        covering(axes, task.real(tile.cell as isize) as usize)
    });
    [source, destination].map(Option::unwrap_or_default)
}

/// An offset in each line that the loops read, whatever their alignment, unless they are too many.
fn covering(axes: impl Iterator<Item = Axis>, cell: usize) -> Vec<isize> {
    let Pieces { start, mut len, mut rest } = Pieces::new(axes, cell, LINE);
    if len >= LONG_RUN {
        len = len.div_ceil(ABREAST);
        rest.insert(0, Axis { len: ABREAST, src: len as isize, dst: 0 });
    }
    // A conversion can make a tile many times larger than it was planned to be.
    let most = count(&rest) * (len / LINE + 2);
    if most > 3 * MOST_ENTRIES {
        return Vec::new();
    }
    let (pieces, mut lines) = (offsets(&rest), Vec::with_capacity(most));
    // Runs that nearly continue each other are one stream to the processor, if they stay in order.
    let close = rest.first().is_some_and(|axis| axis.src.unsigned_abs() < LONG_RUN / 8);
    for group in pieces.chunks(if close { 1 } else { ABREAST }) {
        for at in (0..len).step_by(LINE).chain([len - 1]) {
            lines.extend(group.iter().map(|piece| start + piece.src + at as isize));
        }
    }
    lines
}

/// Progress through one side's [`lines`]. It only hints, so its addresses need not be valid.
pub struct Prefetcher<'a> {
    base: *const u8,
    turns: std::slice::Chunks<'a, isize>,
}

impl<'a> Prefetcher<'a> {
    #[inline(always)]
    pub fn new(base: *const u8, lines: &'a [isize], turns: usize) -> Self {
        Self { base, turns: lines.chunks(lines.len().div_ceil(turns).max(1)) }
    }

    #[inline(always)]
    pub fn advance(&mut self) {
        for &line in self.turns.next().unwrap_or_default() {
            prefetch::<2>(self.base.wrapping_offset(line));
        }
    }
}
