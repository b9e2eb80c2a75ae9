//! Square blocks of cells, transposed in registers.
//!
//! Each lane takes one window from each of `N` rows, and `log2(N)` rounds of interleaving turn
//! that into `N` rows of each column.

use std::ops::Range;

use super::simd::{LANE, Vector, unroll};

/// Loads a window from each of `N * V::LANES` rows.
///
/// # Safety
/// The windows are readable, and C2.
#[inline(always)]
pub unsafe fn load<V: Vector, const N: usize>(row: impl Fn(usize) -> *const u8) -> [V; N] {
    // SAFETY: the caller's contract.
    unsafe {
        let mut vectors = [V::splat(&[0; LANE]); N];
        unroll!(i < N, { vectors[i] = V::load_lanes(|lane| row(lane * N + i)) });
        vectors
    }
}

/// Turns windows of cells that are `WIDTH` bytes apart into columns.
///
/// # Safety
/// C2.
#[inline(always)]
pub unsafe fn transposed<V: Vector, const WIDTH: usize, const N: usize>(
    mut vectors: [V; N],
) -> [V; N] {
    // SAFETY: the caller's contract.
    unroll!(_round < N.ilog2(), { vectors = unsafe { round::<V, WIDTH, N>(vectors) } });
    vectors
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

/// The starts of blocks that cover `range`. The last steps back and overlaps, so none is ragged.
#[inline(always)]
pub fn blocks(range: Range<usize>, block: usize) -> Blocks {
    Blocks { next: range.start, end: range.end, block }
}

pub struct Blocks {
    next: usize,
    end: usize,
    block: usize,
}

impl Iterator for Blocks {
    type Item = usize;

    #[inline(always)]
    fn next(&mut self) -> Option<usize> {
        let start =
            (self.next < self.end).then_some(self.next.min(self.end.saturating_sub(self.block)));
        self.next += self.block;
        start
    }
}
