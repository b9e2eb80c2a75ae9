//! Block scaling along contiguous rows, as weights have them, with no plan and no table for a box.

use std::ops::Range;

use restride_dtype::DType;
use restride_layout::Layout;

use crate::blocks::{Blocks, Scales};
use crate::cpu::run::{GROUP, Row, RowCoder};
use crate::cpu::simd::fence;
use crate::encoding::Encoding;
use crate::operand::{RawDestination, RawSource};
use crate::tuning::Tuning;

/// A shorter row takes longer to find than to convert.
const SHORTEST: usize = 4 * GROUP;

pub struct Rows<'a> {
    blocks: &'a Blocks,
    coder: RowCoder,
    types: [DType; 2],
}

impl<'a> Rows<'a> {
    /// `None` unless the rows of both sides, and their blocks, are runs of whole groups.
    /// `by_powers` promises to quantise by powers of two alone.
    pub fn new(
        blocks: &'a Blocks,
        src: RawSource<'_>,
        dst: RawDestination<'_>,
        by_powers: bool,
    ) -> Option<Self> {
        let (&len, &block) = blocks.shape.last().zip(blocks.block.last())?;
        let has_runs = |layout: &Layout| layout.strides().last() == Some(&1);
        let fits = len >= SHORTEST
            && (len | block).is_multiple_of(GROUP)
            && has_runs(src.layout)
            && has_runs(dst.layout)
            && [src.encoding, dst.encoding] == [Encoding::NATIVE; 2];
        let tier = fits.then(Tuning::current)?.tier();
        // SAFETY: a `Tuning` vouches for C2.
        let coder = unsafe { RowCoder::new(src.dtype, dst.dtype, by_powers, tier) }?;
        Some(Self { blocks, coder, types: [src.dtype, dst.dtype] })
    }

    /// Converts the box of both sides that has these indices, by the scales of the blocks that it
    /// touches. Meanwhile it asks for the source that lies `lead` elements further on.
    ///
    /// # Safety
    /// C1 holds for the sides, which are those parts of what [`new`](Self::new) was given.
    pub unsafe fn convert(
        &self,
        ranges: &[Range<usize>],
        scales: &Scales,
        (src, lead): (RawSource<'_>, isize),
        (dst, streams): (RawDestination<'_>, bool),
    ) {
        let (last, outer) = ranges.split_last().expect("there are rows");
        assert!(
            (last.start | last.end).is_multiple_of(GROUP) && [src.dtype, dst.dtype] == self.types
        );
        let (block, across) = (self.blocks.block[outer.len()], scales.layout.shape()[outer.len()]);
        let sizes = self.types.map(|dtype| dtype.size() as isize);
        for mut number in 0..outer.iter().map(Range::len).product() {
            let mut places = [src.layout.offset() as isize, dst.layout.offset() as isize, 0];
            for (axis, range) in outer.iter().enumerate().rev() {
                let (index, extent) = (number % range.len(), self.blocks.block[axis]);
                number /= range.len();
                places[0] += index as isize * src.layout.strides()[axis];
                places[1] += index as isize * dst.layout.strides()[axis];
                places[2] += ((range.start % extent + index) / extent) as isize
                    * scales.layout.strides()[axis];
            }
            let row = Row {
                src: src.base.wrapping_offset(places[0] * sizes[0]),
                dst: dst.base.wrapping_offset(places[1] * sizes[1]),
                len: last.len() / GROUP,
                scales: &scales.values[places[2] as usize..][..across],
                block: block / GROUP,
                skipped: last.start % block / GROUP,
                lead: lead.wrapping_mul(sizes[0]),
                streams,
            };
            // SAFETY: the caller's contract, and the row is one of each side's.
            unsafe { self.coder.run(row) };
        }
        if streams {
            fence();
        }
    }
}
