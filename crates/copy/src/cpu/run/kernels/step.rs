use std::ops::Range;

use crate::cpu::plan::{Kernel, Shuffle, Tables, Tiles};
use crate::cpu::run::ahead::{Ahead, Pacer};
use crate::cpu::run::buffers::Buffers;
use crate::nest::Offset;

/// A strip of a tile, for a kernel to fill.
///
/// Whoever passes one to a kernel promises C1 and C2, and that it is of a checked schedule.
pub struct Step<'a> {
    pub tiles: &'a Tiles,
    pub tables: &'a Tables,
    pub buffers: &'a Buffers<'a>,
    /// The tile's first cell on each side.
    pub src: *const u8,
    pub dst: *mut u8,
    /// What the kernel writes, a stage or `dst`, and the distance between rows there.
    pub out: *mut u8,
    pub spacing: isize,
    /// Room for the tiles' `packed_bytes`.
    pub packed: *mut u8,
    pub columns: Range<usize>,
    /// The lines to ask for meanwhile, on each side.
    pub ahead: [Ahead<'a>; 2],
    /// How far ahead of its own accesses a kernel that needs no such list asks.
    pub lead: Offset,
}

pub type Fill = for<'a> unsafe fn(&'a Step<'a>);

impl<'a> Step<'a> {
    /// The whole tile, written directly.
    #[inline(always)]
    pub fn new(
        tiles: &'a Tiles,
        tables: &'a Tables,
        buffers: &'a Buffers<'a>,
        src: *const u8,
        dst: *mut u8,
    ) -> Self {
        let spacing =
            if tiles.is_staged() { tiles.staged_unit() as isize } else { tiles.spacing() };
        Self {
            tiles,
            tables,
            buffers,
            src,
            dst,
            out: dst,
            spacing,
            packed: std::ptr::null_mut(),
            columns: 0..tables.reads.len(),
            ahead: [Ahead::NOTHING; 2],
            lead: Offset::default(),
        }
    }

    /// The tile's kernel, which is a shuffle.
    #[inline(always)]
    pub fn shuffle(&self) -> &'a Shuffle {
        let Kernel::Shuffle(kernel) = &self.tiles.kernel else { unreachable!("this is a shuffle") };
        debug_assert!(self.spacing == self.tiles.unit as isize);
        kernel
    }

    #[inline(always)]
    pub fn pacer(&self) -> Pacer<'a> {
        Pacer { src: self.ahead[0], dst: self.ahead[1] }
    }

    /// The offset of each column in the source, and from `out`.
    #[inline(always)]
    fn offsets(&self) -> (&'a [isize], &'a [isize]) {
        let Tables { reads, targets, staged, .. } = self.tables;
        let reads = &reads[self.columns.clone()];
        (
            reads,
            if staged.is_empty() { &targets[self.columns.clone()] } else { &staged[..reads.len()] },
        )
    }

    /// Where each column begins in the source, and where it goes.
    #[inline(always)]
    pub fn columns(&self) -> impl Iterator<Item = (*const u8, *mut u8)> + use<'a> {
        let (src, out, (reads, targets)) = (self.src, self.out, self.offsets());
        let column =
            move |(&read, &target)| (src.wrapping_offset(read), out.wrapping_offset(target));
        reads.iter().zip(targets).map(column)
    }

    /// Where each column belongs in the destination.
    #[inline(always)]
    pub fn places(&self) -> impl Iterator<Item = *mut u8> + use<'a> {
        let dst = self.dst;
        self.tables.targets[self.columns.clone()].iter().map(move |&at| dst.wrapping_offset(at))
    }

    /// Where each segment begins in the source, and the offsets of its columns from `out`.
    #[inline(always)]
    pub fn segments(&self) -> impl Iterator<Item = (*const u8, &'a [isize])> + use<'a> {
        let (src, (reads, mut rest)) = (self.src, self.offsets());
        let len = self.tables.segment.min(reads.len());
        std::iter::from_fn(move || {
            let read = *reads.get(reads.len() - rest.len())?;
            Some((src.wrapping_offset(read), rest.split_off(..len)?))
        })
    }
}

/// The starts of blocks that cover `range`. The last steps back and overlaps, so none is ragged.
#[inline(always)]
pub fn blocks(range: Range<usize>, block: usize) -> impl Iterator<Item = usize> {
    let (mut next, last) = (range.start, range.end.saturating_sub(block).max(range.start));
    std::iter::from_fn(move || {
        let start = (next < range.end).then_some(next.min(last));
        next += block;
        start
    })
}
