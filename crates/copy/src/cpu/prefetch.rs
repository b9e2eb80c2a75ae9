//! Pulling the next tile into the cache while this one is worked on.

use super::simd::{LINE, prefetch};
use super::tiling::{Pieces, Tiling};
use crate::nest::offsets;

/// The source bytes of a tile, in the order in which memory serves them best.
#[derive(Clone, Debug, Default)]
pub struct Footprint {
    starts: Vec<isize>,
    len: usize,
}

impl Footprint {
    pub fn new(tiling: &Tiling) -> Self {
        let axes = [tiling.pixel.clone(), tiling.rows.part(false), tiling.columns.part(false)];
        let Pieces { start, len, rest } =
            Pieces::new(axes.into_iter().flatten(), tiling.cell, LINE);
        Self { starts: offsets(&rest).iter().map(|piece| start + piece.src).collect(), len }
    }

    /// Whether it is a few long streams, which the processor follows by itself.
    pub fn is_sequential(&self) -> bool {
        self.starts.len() <= 8 && self.len >= 32 * LINE
    }

    /// The most cache lines that the tile can touch.
    pub fn lines(&self) -> usize {
        self.starts.len() * (self.len.div_ceil(LINE) + 1)
    }
}

/// Progress through a [`Footprint`]. It only hints, so its addresses need not be valid.
pub struct Prefetcher<'a> {
    footprint: &'a Footprint,
    starts: std::slice::Iter<'a, isize>,
    tile: *const u8,
    next: *const u8,
    end: *const u8,
}

impl<'a> Prefetcher<'a> {
    #[inline(always)]
    pub fn new(footprint: &'a Footprint, tile: *const u8) -> Self {
        Self { footprint, starts: footprint.starts.iter(), tile, next: tile, end: tile }
    }

    #[inline(always)]
    pub fn advance(&mut self, lines: usize) {
        let (mut next, mut budget) = (self.next, lines * LINE);
        loop {
            let left = self.end.addr().wrapping_sub(next.addr());
            let (four, rest) = (left.min(budget) / (4 * LINE), left.min(budget) / LINE % 4);
            for _ in 0..four {
                (0..4).for_each(|line| prefetch::<2>(next.wrapping_add(line * LINE)));
                next = next.wrapping_add(4 * LINE);
            }
            for _ in 0..rest {
                prefetch::<2>(next);
                next = next.wrapping_add(LINE);
            }
            let Some(&start) = (left < budget).then(|| self.starts.next()).flatten() else { break };
            let piece = self.tile.wrapping_offset(start);
            next = piece.map_addr(|address| address & !(LINE - 1));
            self.end = piece.map_addr(|address| {
                address.wrapping_add(self.footprint.len + LINE - 1) & !(LINE - 1)
            });
            budget -= left;
        }
        self.next = next;
    }
}
