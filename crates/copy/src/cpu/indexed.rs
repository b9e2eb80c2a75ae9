//! Choosing how to gather or scatter.

use std::sync::atomic::{AtomicBool, Ordering};

use restride_dtype::DType;
use restride_layout::{Layout, LayoutOps, RepeatOps};

use super::apart::cast;
use super::in_place::copy;
use super::join::concatenate;
use super::machine::{FEW_CELLS, LINE, SCRATCH};
use super::run::run_indexed;
use super::share::{Shared, share};
use super::sides::{Sides, Temporary};
use crate::boxes::{Boxes, PerAxis, Ranges, memory_order, packed, part};
use crate::conversion::Conversion;
use crate::encoding::Encoding;
use crate::error::Result;
use crate::indexed_nest::{Direction, IndexedNest};
use crate::operand::{RawDestination, RawSource};
use crate::request::Request;
use crate::tuning::Tuning;

/// The most indices of a gather that is done as a join of slices.
const FEW_INDICES: usize = 16;

/// Gives `false` at an index that is out of range, and then `dst` may be partly written.
///
/// # Safety
/// C1 holds for the operands, which `nest` was made from, and the indices are readable.
pub unsafe fn move_indexed(
    nest: &IndexedNest,
    direction: Direction,
    [src, indices]: [RawSource<'_>; 2],
    axis: usize,
    dst: RawDestination<'_>,
) -> Result<bool> {
    let walked = if direction == Direction::Gather { dst.layout } else { src.layout };
    // SAFETY: the caller's contract. Broadcasting and squeezing reach no other elements.
    unsafe {
        let directly = || {
            let fits = run_indexed(nest, direction, src.base, indices.base, dst.base);
            if fits && src.encoding.is_swapped != dst.encoding.is_swapped {
                let encoding = Encoding { is_swapped: src.encoding.is_swapped, ..dst.encoding };
                let gathered = dst.written().with_encoding(encoding);
                let swap = Request::between(gathered, dst, &Conversion::plain())?;
                copy(&swap, Sides::new(gathered, dst.base))?;
            }
            Ok(fits)
        };
        if walked.len() <= FEW_CELLS || indices.layout.rank() > walked.rank() {
            return directly();
        }
        let layout = &indices.layout.clone().broadcast_to(walked.shape())?;
        let indices = RawSource { layout, ..indices };
        if direction == Direction::Scatter {
            return Move { direction, src, indices, axis, dst }.scatter();
        }
        let mut shape = PerAxis::from_slice(walked.shape());
        shape[axis] = nest.bound;
        let Ok(layout) = &src.layout.clone().broadcast_to(shape) else { return directly() };
        let gather = Move { direction, src: RawSource { layout, ..src }, indices, axis, dst };
        if gather.as_slices()? { Ok(true) } else { gather.gather() }
    }
}

/// A move whose indices have the shape of the walked side. Its methods need the contract of
/// [`move_indexed`].
#[derive(Clone, Copy)]
struct Move<'a> {
    direction: Direction,
    src: RawSource<'a>,
    indices: RawSource<'a>,
    axis: usize,
    dst: RawDestination<'a>,
}

impl Move<'_> {
    /// Gathers by plain copies, if the indices are one list that is evenly spaced, or short and
    /// innermost. Says whether it did.
    unsafe fn as_slices(self) -> Result<bool> {
        let Self { src, indices, axis, dst, .. } = self;
        let (shape, strides) = (indices.layout.shape(), indices.layout.strides());
        if (0..shape.len()).any(|other| other != axis && shape[other] > 1 && strides[other] != 0) {
            return Ok(false);
        }
        let (count, bound) = (shape[axis], src.layout.shape()[axis] as i64);
        let position = |i: usize| {
            let offset = indices.layout.offset().wrapping_add_signed(i as isize * strides[axis]);
            // SAFETY: this is one of the indices.
            let index = unsafe { indices.base.cast::<i64>().add(offset).read_unaligned() };
            (-bound..bound).contains(&index).then(|| if index < 0 { index + bound } else { index })
        };
        let slice =
            |first: i64| src.layout.clone().slice_axis(axis, first as usize..first as usize + 1);

        let Some((first, second)) = position(0).zip(position(1.min(count - 1))) else {
            return Ok(false);
        };
        let step = second - first;
        // The last of an even list was found in range, whatever another thread writes meanwhile.
        if (2..count).all(|i| position(i) == Some(first.wrapping_add(step.wrapping_mul(i as i64))))
        {
            let mut strides = PerAxis::from_slice(src.layout.strides());
            strides[axis] *= step as isize;
            let layout = &Layout::new(shape, strides, slice(first)?.offset())?;
            // SAFETY: the layout reaches the elements that the indices name.
            unsafe { cast(RawSource { layout, ..src }, dst, Tuning::current()) }?;
            return Ok(true);
        }
        let reach = dst.layout.strides()[axis].unsigned_abs() * dst.encoding.unit(dst.dtype.size());
        let positions = || (0..count).map(position).collect::<Option<Vec<_>>>();
        let Some(positions) = (count <= FEW_INDICES && reach < 4).then(positions).flatten() else {
            return Ok(false);
        };
        let layouts = positions.into_iter().map(slice).collect::<Result<Vec<_>, _>>()?;
        let parts: Vec<_> = layouts.iter().map(|layout| RawSource { layout, ..src }).collect();
        // SAFETY: the parts are the slices that the indices name.
        unsafe { concatenate(&parts, axis, dst, &Conversion::plain()) }?;
        Ok(true)
    }

    /// Gathers in the source's order. If the destination has another order, of axes or of bytes,
    /// a temporary is between.
    unsafe fn gather(self) -> Result<bool> {
        let (shape, size) = (self.dst.layout.shape(), self.dst.dtype.size());
        let by_destination = memory_order(self.dst.layout);
        let mut by_source = memory_order(self.src.layout);
        by_source.sort_by_key(|&axis| shape[axis] == 1);
        let innermost = by_source[0];
        let is_aligned =
            innermost == by_destination[0] || self.src.layout.strides()[innermost] == 0;
        let encoding = Encoding { counts_bytes: false, ..self.src.encoding };
        if is_aligned && encoding.is_swapped == self.dst.encoding.is_swapped {
            let boxes = Boxes::new(shape, &by_destination).grown(&by_destination, self.room());
            // SAFETY: each box is a part of the move, and they write different elements.
            return unsafe { self.each_box(&boxes, |part, _| part.run(&by_destination)) };
        }
        // A row that is picked from is best used up while it is in the cache.
        let run = if innermost == self.axis { 4 * LINE } else { 16 * LINE };
        let boxes = Boxes::new(shape, &by_source).grown(&by_destination, run.div_ceil(size));
        let boxes = boxes.grown(&by_source, SCRATCH.div_ceil(size));
        // SAFETY: as above, and a gather that succeeds fills its temporary.
        unsafe {
            self.each_box(&boxes, |part, tuning| {
                let layout = &packed(part.dst.layout.shape(), &by_source);
                let mut temporary = Temporary::scratch(layout.len() * size);
                let gathered =
                    RawDestination { base: temporary.base(), layout, encoding, ..part.dst };
                if !(Move { dst: gathered, ..part }).run(&by_source)? {
                    return Ok(false);
                }
                cast(gathered.written(), part.dst, tuning)?;
                Ok(true)
            })
        }
    }

    /// Scatters in boxes that write different elements, each in the order of its indices.
    unsafe fn scatter(self) -> Result<bool> {
        let shape = self.src.layout.shape();
        let by_index = PerAxis::from_iter((0..shape.len()).rev());
        let collides = |&axis: &usize| axis == self.axis || self.dst.layout.shape()[axis] == 1;
        let serial = PerAxis::from_iter(by_index.iter().copied().filter(collides));
        let boxes =
            Boxes::new(shape, &by_index).grown(&serial, usize::MAX).grown(&by_index, self.room());
        // SAFETY: each box is a part of the move, and has all of each axis along which writes meet.
        unsafe { self.each_box(&boxes, |part, _| part.run(&by_index)) }
    }

    /// The elements of a box that one thread takes.
    fn room(self) -> usize {
        (Tuning::current().bytes_per_thread / 8 / self.dst.dtype.size()).max(1)
    }

    unsafe fn each_box(
        self,
        boxes: &Boxes,
        work: impl Fn(Move<'_>, Tuning) -> Result<bool> + Sync,
    ) -> Result<bool> {
        let traffic = self.indices.layout.len().saturating_mul(2 * self.dst.dtype.size());
        let fits = AtomicBool::new(true);
        // SAFETY: the caller vouches that the boxes write different elements.
        let whole = unsafe { Shared::new(self) };
        share(boxes.count(), traffic, |number, tuning| {
            let &Self { direction, src, indices, axis, dst } = whole.get();
            let walked = boxes.ranges(number);
            let picked = |layout: &Layout| {
                let axes = layout.shape().iter().zip(&walked).enumerate();
                let range = |(own, (&len, range)): (_, (_, &std::ops::Range<usize>))| {
                    if own == axis || len == 1 { 0..len } else { range.clone() }
                };
                part(layout, &Ranges::from_iter(axes.map(range)))
            };
            let layouts = match direction {
                Direction::Gather => [picked(src.layout), part(dst.layout, &walked)],
                Direction::Scatter => [part(src.layout, &walked), picked(dst.layout)],
            };
            let indices = RawSource { layout: &part(indices.layout, &walked), ..indices };
            let src = RawSource { layout: &layouts[0], ..src };
            let dst = RawDestination { layout: &layouts[1], ..dst };
            fits.fetch_and(
                work(Move { direction, src, indices, axis, dst }, tuning)?,
                Ordering::Relaxed,
            );
            Ok(())
        })?;
        Ok(fits.into_inner())
    }

    /// Runs the loops, with the axes in this order, innermost first.
    unsafe fn run(self, order: &[usize]) -> Result<bool> {
        let Self { direction, src, indices, axis, dst } = self;
        let axes = PerAxis::from_iter(order.iter().rev().copied());
        let [from, picks, to] =
            [src.layout, indices.layout, dst.layout].map(|layout| layout.clone().permute(&axes));
        let operands = [(&from?, src.dtype), (&picks?, DType::I64), (&to?, dst.dtype)];
        let axis = axes.iter().take_while(|&&own| own != axis).count();
        let nest = IndexedNest::new(direction, operands, [src.encoding, dst.encoding], axis)?;
        let Some(nest) = nest else { return Ok(true) };
        // SAFETY: the nest is of the same elements.
        Ok(unsafe { run_indexed(&nest, direction, src.base, indices.base, dst.base) })
    }
}
