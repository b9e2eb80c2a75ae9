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

use super::tiling::Tiling;
use crate::Tier;
use crate::nest::{Nest, count};

/// How many source bytes a tile aims to hold, so that two fit any second-level cache.
const TILE: usize = 96 << 10;
/// The same for kernels that read the source in order, and need only a short head start.
const SHORT_TILE: usize = 8 << 10;

/// What the kernels are asked to do.
pub struct Task<'a> {
    pub nest: &'a Nest,
    /// A cell may be cut at multiples of this many bytes.
    pub element: usize,
    pub gaps_readable: bool,
    pub tier: Tier,
}

/// Every way in which a kernel offers to do the task.
pub fn propose(task: &Task<'_>) -> Vec<Proposal> {
    let kernels = [runs::propose, splat::propose, transpose::propose, shuffle::propose, gather::propose];
    kernels.into_iter().filter_map(|propose| propose(task)).collect()
}

pub struct Proposal {
    /// An estimate in cycles for each byte. Only comparisons between estimates mean anything.
    pub cost: f32,
    pub tiling: Tiling,
    pub kernel: Kernel,
}

impl Proposal {
    /// Adds the pipeline's own work, for each strip and each segment, to a kernel's `cost`.
    fn new(cost: f32, tiling: Tiling, kernel: Kernel) -> Self {
        let column = (count(&tiling.rows.part(false)) * tiling.unit) as f32;
        let columns = count(&tiling.columns.part(false)).min(kernel.reads_per_strip * kernel.reads.slots());
        let segments = if tiling.columns_adjoin() { 1 } else { columns };
        let overhead = (40 + 15 * segments) as f32 / (column * columns as f32);
        Self { cost: cost + overhead, tiling, kernel }
    }
}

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
    pub fill: Option<unsafe fn(&Step<'_>)>,
    pub cell: usize,
    pub reads: Reads,
    pub reads_per_strip: usize,
    /// The rows that it does at once. A step has fewer only if the whole tile has.
    pub block: usize,
    /// Whether it needs [`Step::row_table`].
    pub row_table: bool,
    /// How many bytes past the end of a slot it may spoil, after the next slot has been filled.
    pub overrun: usize,
    /// Whether it writes only its columns' bytes, so that it can write the destination itself.
    /// A strip is then one read, whose columns lie `slot_stride` apart there.
    pub exact: bool,
    pub slot_stride: isize,
    shuffle: Option<Box<shuffle::Program>>,
}

impl Kernel {
    /// A kernel that reads one column at a time, and asks for nothing else.
    fn new(name: &'static str, cell: usize, fill: Option<unsafe fn(&Step<'_>)>) -> Self {
        Self {
            name,
            fill,
            cell,
            reads: Reads::Groups(1),
            reads_per_strip: 1,
            block: 1,
            row_table: false,
            overrun: 0,
            exact: false,
            slot_stride: 0,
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
    pub reads: &'a [isize],
    /// The source offset of each row.
    pub row_table: &'a [isize],
    pub rows: Range<usize>,
    /// Row 0 of the first slot.
    pub out: *mut u8,
    pub pitch: isize,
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
        let start = (self.next < self.end).then_some(self.next.min(self.end.saturating_sub(self.block)));
        self.next += self.block;
        start
    }
}
