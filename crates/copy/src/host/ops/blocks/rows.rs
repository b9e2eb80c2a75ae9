//! Block scaling along contiguous rows, as weights have them, with no plan for a box.
//!
//! The blocks of one row of the tensor are the rows of the conversion loop.

use std::ops::Range;

use restride_convert::{Converter, Packed, Pitched, Recipe, Rows as Runs, Step};
use restride_dtype::DType;
use restride_layout::Layout;

use crate::candidate::Candidate;
use crate::hardware::{LINE, PREFETCH_DISTANCE, STRIP};
use crate::host::run::{with_scratch, with_stream};
use crate::request::blocks::{Blocks, Role, Stored, block_cast};
use crate::request::encoding::Encoding;
use crate::request::factors::Factors;
use crate::request::loops::{Loop, Loops, Walk};
use crate::request::operand::{RawDestination, RawSource};
use crate::request::scales::PerBlock;
use crate::tier::Tier;
use crate::tuning::Tuning;

/// Rows and blocks must be multiples of this many values, which the conversion loop takes at once.
const GROUP: usize = 16;
/// A shorter row takes longer to find than to convert.
const SHORTEST: usize = 8 * GROUP;
/// The values that are converted at once into a stage, which holds that many of any type.
const STREAMED_PIECE: usize = STRIP / size_of::<f64>();

pub struct Rows<'a> {
    blocks: &'a Blocks,
    converter: Converter,
    tier: Tier,
}

impl<'a> Rows<'a> {
    /// `None` unless the rows of both sides, and their blocks, are runs of whole groups.
    pub fn new(
        blocks: &'a Blocks,
        src: RawSource<'_>,
        dst: RawDestination<'_>,
        quantizes: bool,
        step: Step,
    ) -> Option<Self> {
        let (&len, &block) = blocks.shape.last().zip(blocks.block.last())?;
        let has_runs = |layout: &Layout| layout.strides().last() == Some(&1);
        let fits = len >= SHORTEST
            && (len | block).is_multiple_of(GROUP)
            && has_runs(src.layout)
            && has_runs(dst.layout)
            && [src.encoding, dst.encoding] == [Encoding::NATIVE; 2];
        let tier = fits.then(Tuning::current)?.tier();
        let mut types = [src.dtype, dst.dtype];
        if blocks.values == Stored::Int4 {
            types[usize::from(quantizes)] = DType::I8;
        }
        let (role, side) = if quantizes {
            (Role::Divisor, Packed::Result)
        } else {
            (Role::Multiplier, Packed::Source)
        };
        let packed = if blocks.is_paired() { side } else { Packed::Neither };
        let cast = block_cast(types[0], types[1], &Factors::one(1.0), role);
        let recipe = Some(Recipe { packed, step, ..cast.recipe() })
            .filter(|recipe| recipe.working == DType::F32)?;
        Some(Self { blocks, converter: Converter::new(recipe, tier.instructions())?, tier })
    }

    /// The bytes that some values take in the source, and in the destination.
    fn bytes_of(&self, values: usize) -> [usize; 2] {
        let Recipe { from, to, packed, .. } = *self.converter.recipe();
        [(from, Packed::Source), (to, Packed::Result)]
            .map(|(dtype, side)| if packed == side { values / 2 } else { values * dtype.size() })
    }

    /// Converts the box of both sides that has these indices, by the scales of the blocks that it
    /// touches. Meanwhile it prefetches the source that lies `distance` elements further on.
    ///
    /// # Safety
    /// C1 holds for the sides, which are those parts of what [`new`](Self::new) was given.
    pub unsafe fn convert(
        &self,
        ranges: &[Range<usize>],
        scales: &PerBlock,
        (src, distance): (RawSource<'_>, isize),
        (dst, candidate): (RawDestination<'_>, Candidate),
    ) {
        let streams = candidate.streams() && self.tier.streams();
        let distances = [
            distance.wrapping_mul(src.dtype.size() as isize),
            if streams { 0 } else { PREFETCH_DISTANCE as isize },
        ];
        let most = if streams { STREAMED_PIECE } else { usize::MAX };
        let each_piece = |work: &mut dyn FnMut(Runs)| {
            self.each_piece(ranges, scales, (src, dst), most, &mut |piece| {
                work(Runs { prefetch_distance: distances, ..piece });
            })
        };
        // SAFETY: the caller's contract, and each piece is of a row of each side. One that streams
        // fits the stage, with a line to spare at each end.
        unsafe {
            if !streams {
                return each_piece(&mut |piece| self.converter.run(&piece));
            }
            with_scratch(STRIP + 2 * LINE, |scratch| {
                let start = scratch.add(LINE);
                with_stream(self.tier, |stream| {
                    each_piece(&mut |piece| {
                        self.converter.run(&Runs { dst: Pitched { start, ..piece.dst }, ..piece });
                        let [_, bytes] = self.bytes_of(piece.len * piece.count);
                        stream(start, piece.dst.start.cast_mut(), bytes as u32);
                    })
                });
            });
        }
    }

    /// Calls `work` with each piece of the box: a few whole blocks of one row, or a part of one
    /// block. It has at most `most` values.
    fn each_piece(
        &self,
        ranges: &[Range<usize>],
        scales: &PerBlock,
        (src, dst): (RawSource<'_>, RawDestination<'_>),
        most: usize,
        work: &mut dyn FnMut(Runs),
    ) {
        const NO_BIAS: &f32 = &-0.0;
        let (last, outer) = ranges.split_last().expect("there are rows");
        let recipe = self.converter.recipe();
        assert!(
            (last.start | last.end).is_multiple_of(GROUP)
                && [src.dtype.size(), dst.dtype.size()] == [recipe.from.size(), recipe.to.size()]
        );
        let block = self.blocks.block[outer.len()];
        let sides = [(src.layout, src.dtype.size()), (dst.layout, dst.dtype.size())];
        let rows = Loops::from_iter((0..outer.len()).rev().map(|axis| Loop {
            len: outer[axis].len(),
            steps: sides.map(|(layout, size)| layout.strides()[axis].wrapping_mul(size as isize)),
        }));
        let mut walk =
            Walk::new(&rows, sides.map(|(layout, size)| (layout.offset() * size) as isize), 0);
        loop {
            let block_row = |(axis, &index): (usize, &usize)| {
                let extent = self.blocks.block[axis];
                (outer[axis].start % extent + index) / extent
                    * scales.layout.strides()[axis] as usize
            };
            let mut scales =
                &scales.values[walk.index.iter().rev().enumerate().map(block_row).sum()..];
            let mut within = last.start % block;
            let mut done = 0;
            while done < last.len() {
                let room = most.min(last.len() - done);
                let len = room.min(block - within);
                let count = if len == block { room / block } else { 1 };
                let side = |base: *const u8, side: usize| Pitched {
                    start: base
                        .wrapping_offset(walk.at[side])
                        .wrapping_add(self.bytes_of(done)[side]),
                    pitch: self.bytes_of(len)[side] as isize,
                };
                work(Runs {
                    len,
                    count,
                    src: side(src.base, 0),
                    dst: side(dst.base, 1),
                    scales: Pitched {
                        start: scales[..count].as_ptr().cast(),
                        pitch: size_of::<f32>() as isize,
                    },
                    biases: Pitched::at(std::ptr::from_ref(NO_BIAS).cast()),
                    prefetch_distance: [0; 2],
                });
                done += len * count;
                within += len;
                if within == block {
                    scales = &scales[count..];
                    within = 0;
                }
            }
            if !walk.advance() {
                return;
            }
        }
    }
}
