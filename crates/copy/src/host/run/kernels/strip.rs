use std::ops::Range;

use crate::host::plan::{Kernel, Shuffle, Tables, Tiles};
use crate::host::run::buffers::Buffers;
use crate::host::run::prefetch::{PrefetchList, Prefetcher};

/// A strip of a tile, for a kernel to fill.
///
/// Whoever passes one to a kernel promises C1 and C2, and that it is of a checked schedule.
pub struct Strip<'a> {
    pub tiles: &'a Tiles,
    pub tables: &'a Tables,
    /// The tile's first cell in the source, and where the source's span ends.
    pub src: *const u8,
    pub src_end: *const u8,
    /// What the kernel writes: a stage, or the tile's first cell in the destination.
    pub out: *mut u8,
    /// The distance between the rows of a column there.
    pub spacing: isize,
    pub columns: Range<usize>,
    /// The lines to prefetch meanwhile, on each side.
    pub prefetch: [PrefetchList<'a>; 2],
}

pub type StripKernel = for<'a> unsafe fn(&'a Strip<'a>);

impl<'a> Strip<'a> {
    /// The whole tile, written directly.
    #[inline(always)]
    pub fn new(tiles: &'a Tiles, tables: &'a Tables, tile: Buffers) -> Self {
        Self {
            tiles,
            tables,
            src: tile.src,
            src_end: tile.src_end,
            out: tile.dst,
            spacing: tiles.spacing(),
            columns: 0..tables.reads.len(),
            prefetch: [PrefetchList::NOTHING; 2],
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
    pub fn prefetcher(&self) -> Prefetcher<'a> {
        Prefetcher { src: self.prefetch[0], dst: self.prefetch[1] }
    }

    /// The offset of each column in the source, and from `out`.
    #[inline(never)]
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
        let src = self.src;
        let out = self.out;
        let (reads, targets) = self.offsets();
        let column =
            move |(&read, &target)| (src.wrapping_offset(read), out.wrapping_offset(target));
        reads.iter().zip(targets).map(column)
    }

    /// Where each segment begins in the source, and the offsets of its columns from `out`.
    #[inline(always)]
    pub fn segments(&self) -> impl Iterator<Item = (*const u8, &'a [isize])> + use<'a> {
        let src = self.src;
        let (reads, mut rest) = self.offsets();
        let len = self.tables.segment.min(reads.len());
        std::iter::from_fn(move || {
            let read = *reads.get(reads.len() - rest.len())?;
            Some((src.wrapping_offset(read), rest.split_off(..len)?))
        })
    }
}
