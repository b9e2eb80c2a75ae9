//! The kernels, each of which fills the stage with one strip of a tile.
//!
//! A kernel is one file with a `propose` function, and one line in [`propose`] here.

mod gather;
mod runs;
mod shuffle;
mod splat;
pub mod transpose;

use std::fmt;
use std::ops::Range;

use super::band::Read;
use super::convert::Converter;
use super::simd::LINE;
use super::tiling::Tiling;
use crate::Tier;
use crate::nest::{Nest, count};

/// How many source bytes a tile aims to hold, so that two fit any second-level cache.
const TILE: usize = 80 << 10;
/// The same for kernels that read the source in order, and need only a short head start.
const SHORT_TILE: usize = 8 << 10;

/// What the kernels are asked to do.
pub struct Task<'a> {
    pub nest: &'a Nest,
    pub gaps_readable: bool,
    pub tier: Tier,
    /// Whether the copy is large enough to write past the cache, and the tier can.
    pub streams: bool,
    pub converter: Option<&'a Converter>,
}

impl Task<'_> {
    /// Whether these tiles write runs that are long enough to stream.
    pub fn streams(&self, tiling: &Tiling) -> bool {
        let columns = if tiling.columns_adjoin() { tiling.columns.part(false)[0].len } else { 1 };
        let run = (count(&tiling.rows.part(false)) * tiling.unit * columns) as isize;
        self.streams
            && tiling.is_dense()
            && self.converter.map_or(run, |converter| converter.converted(run)) >= 2 * LINE as isize
    }

    /// Whether a kernel that can write the destination itself should, and skip the stage.
    fn is_direct(&self, tiling: &Tiling) -> bool {
        self.converter.is_none() && tiling.is_dense() && !self.streams(tiling)
    }

    /// Adds the pipeline's own work to a kernel's `cost`.
    fn proposal(&self, cost: f32, tiling: Tiling, kernel: Kernel) -> Option<Proposal> {
        let column = (count(&tiling.rows.part(false)) * tiling.unit) as f32;
        let columns = count(&tiling.columns.part(false))
            .min(kernel.reads_per_strip.saturating_mul(kernel.reads.slots()));
        let segments = if tiling.columns_adjoin() { 1 } else { columns };
        let draining = if kernel.direct {
            0.0
        } else {
            0.05 + (20 * segments) as f32 / (column * columns as f32)
        };
        let refills = if self.streams && !self.streams(&tiling) { 0.2 } else { 0.0 };
        Some(Proposal {
            cost: cost + 40.0 / (column * columns as f32) + draining + refills,
            tiling,
            kernel,
        })
    }
}

/// Every way in which a kernel offers to do the task.
pub fn propose(task: &Task<'_>) -> Vec<Proposal> {
    let kernels =
        [runs::propose, splat::propose, transpose::propose, shuffle::propose, gather::propose];
    kernels.into_iter().filter_map(|propose| propose(task)).collect()
}

pub struct Proposal {
    /// An estimate in cycles for each byte. Only comparisons between estimates mean anything.
    pub cost: f32,
    pub tiling: Tiling,
    pub kernel: Kernel,
}

pub type Fill = for<'a> unsafe fn(&'a Step<'a>);

/// How a kernel's reads relate to the columns of a tile.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reads {
    /// A read is one lane of the source, with a slot for each of this many cells in it. Slots
    /// that are no column's are filled, and then ignored.
    Windows(usize),
    /// A read starts at a column, and serves this many consecutive ones.
    Groups(usize),
    /// Columns are contiguous in the source, and drain from there.
    InPlace,
}

impl Reads {
    pub fn slots(self) -> usize {
        match self {
            Self::Windows(slots) | Self::Groups(slots) => slots,
            Self::InPlace => 1,
        }
    }
}

#[derive(Clone, Debug)]
pub struct Kernel {
    pub name: &'static str,
    pub fill: Option<Fill>,
    pub cell: usize,
    pub reads: Reads,
    pub reads_per_strip: usize,
    /// The rows that it does at once. A step has fewer only if the whole tile has.
    pub block: usize,
    /// Whether it needs [`Step::row_table`].
    pub row_table: bool,
    /// How many bytes past the end of a slot it may spoil, after the next slot has been filled.
    pub overrun: usize,
    /// Whether it writes the destination itself. It must then write only its columns' bytes.
    pub direct: bool,
    /// Whether a direct kernel writes past the cache wherever a step is aligned for that.
    pub streams: bool,
    shuffle: Option<Box<shuffle::Program>>,
}

impl Kernel {
    /// A kernel that reads one column at a time, and asks for nothing else.
    fn new(name: &'static str, cell: usize, fill: Option<Fill>) -> Self {
        Self {
            name,
            fill,
            cell,
            reads: Reads::Groups(1),
            reads_per_strip: 1,
            block: 1,
            row_table: false,
            overrun: 0,
            direct: false,
            streams: false,
            shuffle: None,
        }
    }

    /// Builds the tables that are not worth building for a proposal that loses.
    pub fn prepare(&mut self, tiling: &Tiling) {
        if let Some(program) = &mut self.shuffle {
            program.prepare(tiling);
        }
    }
}

impl fmt::Display for Kernel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name)?;
        self.shuffle.as_ref().map_or(Ok(()), |program| write!(f, " {program}"))
    }
}

/// Some rows of one strip, for a kernel to fill.
///
/// Whoever passes one to [`Kernel::fill`] promises that the cells and windows it names are
/// readable, that every slot is writable for the tile's height, and C2.
pub struct Step<'a> {
    pub kernel: &'a Kernel,
    /// The first cell of the tile.
    pub tile: *const u8,
    pub reads: &'a [Read],
    /// The source offset of each row.
    pub row_table: &'a [isize],
    pub rows: Range<usize>,
    /// The stage, with `pitch` bytes from slot to slot.
    pub stage: *mut u8,
    pub pitch: isize,
    /// For a direct kernel: the tile's destination, and where each slot lies after it.
    pub dst: *mut u8,
    pub targets: &'a [isize],
}

impl Step<'_> {
    /// Where row 0 of a slot goes.
    #[inline(always)]
    fn slot(&self, slot: usize) -> *mut u8 {
        match self.targets.get(slot) {
            Some(&target) => self.dst.wrapping_offset(target),
            None => self.stage.wrapping_offset(slot as isize * self.pitch),
        }
    }
}

/// The starts of blocks that cover `range`. The last steps back and overlaps, so none is ragged.
#[inline(always)]
fn blocks(range: Range<usize>, block: usize) -> Blocks {
    Blocks { next: range.start, end: range.end, block }
}

struct Blocks {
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
