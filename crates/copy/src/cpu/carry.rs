//! Keeping cache lines whole from one tile to the next.
//!
//! A run may end inside a cache line, and part of a line cannot stream. So where the next tile
//! continues the run, that part is held back, and put into the stage just before the next run.

use std::mem::MaybeUninit;
use std::ops::Range;

use super::simd::LINE;
use super::tables::Tables;
use crate::nest::Offset;

/// Whether a tile's runs take their first line's start from the tile before, and whether they
/// leave their last line to the tile after.
#[derive(Clone, Copy, Default)]
pub struct Carried {
    pub start: bool,
    pub end: bool,
}

/// The last bytes of each run of the tile before.
pub struct Carries {
    held: Box<[MaybeUninit<[u8; LINE]>]>,
    /// The bytes for each run, in whole lines.
    carry: usize,
}

impl Carries {
    pub fn new(carry: usize, sizes: &[Tables]) -> Self {
        let runs = sizes.iter().map(|tables| tables.runs.len()).max().unwrap_or(0);
        Self { held: Box::new_uninit_slice(runs * carry / LINE), carry }
    }

    /// Whether each run of the second tile continues that of the first, and can take its carry.
    #[inline(always)]
    pub fn link(&self, (at, tile): (Offset, &Tables), (next_at, next): (Offset, &Tables)) -> bool {
        let gap = at.dst + tile.run as isize - next_at.dst;
        let continues = |(run, next): (&Offset, &Offset)| run.dst + gap == next.dst;
        (1..=tile.run).contains(&self.carry)
            && tile.runs.len() == next.runs.len()
            && (std::ptr::eq(tile, next) && gap == 0
                || tile.runs.iter().zip(&next.runs).all(continues))
    }

    /// Puts what is held before each of these runs, and holds their own ends instead.
    ///
    /// # Safety
    /// `stage` is laid out for `tables`, and `runs` are those of one strip.
    #[inline(always)]
    pub unsafe fn exchange(&mut self, tables: &Tables, runs: Range<usize>, stage: *mut u8) {
        let lines = self.carry / LINE;
        let held = self.held[runs.start * lines..].chunks_exact_mut(lines);
        for (held, run) in held.zip(&tables.runs[runs]) {
            for (line, held) in held.iter_mut().enumerate() {
                // SAFETY: the stage has room for a carry before each run.
                unsafe {
                    let before = stage.offset(run.src).sub(self.carry - line * LINE);
                    let end = before.add(tables.run).cast::<MaybeUninit<_>>().read();
                    before.cast::<MaybeUninit<_>>().write(std::mem::replace(held, end));
                }
            }
        }
    }
}
