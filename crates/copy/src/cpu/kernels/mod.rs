//! The kernels, each of which rearranges tiles, a step at a time.
//!
//! A kernel is one file with a `propose` function, and one line in [`cheapest`] here.

mod gather;
mod lines;
mod pixels;
mod runs;
mod shuffle;
mod splat;
mod transpose;

use std::any::Any;
use std::ops::Range;
use std::sync::Arc;

use super::drain::Stores;
use super::tables::Tables;
use super::task::Task;
use super::tiling::Tiling;

/// The kernel that does the task for the least, if that is under its limit.
pub fn cheapest(task: &Task<'_>) -> Option<Proposal> {
    let kernels = [
        runs::propose,
        splat::propose,
        transpose::propose,
        lines::propose,
        shuffle::propose,
        pixels::propose,
        gather::propose,
    ];
    let (mut task, mut best) = (*task, None);
    for propose in kernels {
        if let Some(proposal) = propose(&task) {
            task.limit = proposal.cost;
            best = Some(proposal);
        }
    }
    best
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
    /// A read is one lane of the source, with a slot for each of this many cells in it. A slot
    /// that is no column's has the target of the first, so the kernel must store that one last.
    Windows(usize),
    /// A read starts at a column, and serves this many consecutive ones.
    Groups(usize),
    /// Columns are contiguous in the source, and drain from there.
    InPlace,
}

#[derive(Clone, Debug)]
pub struct Kernel {
    pub name: &'static str,
    pub fill: Option<Fill>,
    pub stores: Stores,
    pub reads: Reads,
    /// The rows that it does at once. No step has fewer, unless the whole tile has.
    pub block: usize,
    /// A step holds a multiple of this many rows, and of this many reads, except at the edges.
    pub grain: [usize; 2],
    /// Whether it needs [`Tables::rows`].
    pub row_table: bool,
    /// Whether a source that is too large for the cache must be asked for ahead of time.
    pub prefetch: bool,
    /// Whether it may read up to a lane past a row's last cell, which needs readable gaps.
    pub overhangs: bool,
    /// How many bytes it may spoil past the end of a column, which needs a stage.
    pub overrun: usize,
    /// Whatever else it has planned.
    program: Option<Arc<dyn Any + Send + Sync>>,
}

impl Kernel {
    /// A kernel that reads one column at a time, and asks for nothing else.
    fn new(name: &'static str, fill: Option<Fill>, stores: Stores) -> Self {
        Self {
            name,
            fill,
            stores,
            reads: Reads::Groups(1),
            block: 1,
            grain: [1, 1],
            row_table: false,
            prefetch: true,
            overhangs: false,
            overrun: 0,
            program: None,
        }
    }

    /// Whether columns that continue each other in the destination do so in the stage.
    pub fn joins_columns(&self) -> bool {
        self.fill.is_some() && self.overrun == 0
    }

    #[inline(always)]
    pub fn is_staged(&self) -> bool {
        self.fill.is_some() && !matches!(self.stores, Stores::Direct { .. })
    }
}

/// Some rows of some reads of a tile, for a kernel to fill.
///
/// Whoever passes one to [`Kernel::fill`] promises that the cells and windows it names are
/// readable, that every target is writable for the tile's depth and the kernel's overrun, and C2.
pub struct Step<'a> {
    pub kernel: &'a Kernel,
    pub tables: &'a Tables,
    /// The first cell of the tile.
    pub tile: *const u8,
    /// What the targets count from: the stage, or the tile's destination.
    pub out: *mut u8,
    pub rows: Range<usize>,
    pub reads: Range<usize>,
}

impl Step<'_> {
    /// The source offset of each read, and the targets of its `N` slots.
    #[inline(always)]
    fn reads<const N: usize>(&self) -> (&[isize], &[[isize; N]]) {
        let Tables { reads, targets, .. } = self.tables;
        (&reads[self.reads.clone()], &targets.as_chunks().0[self.reads.clone()])
    }

    #[inline(always)]
    fn program<P: Any>(&self) -> &P {
        let program =
            self.kernel.program.as_deref().and_then(<dyn Any + Send + Sync>::downcast_ref);
        program.expect("a kernel's fill comes with its own program")
    }
}
