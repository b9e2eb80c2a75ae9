//! Choosing how to gather or scatter.

use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering};

use restride_layout::{Layout, LayoutOps, RepeatOps};

use super::join::concatenate;
use super::positions::Positions;
use super::share::{Shared, try_workload};
use crate::boxes::{Boxes, PerAxis, Ranges, memory_order, packed, part, without_repeats};
use crate::candidate::Candidate::{self, Direct, Prefetched, Streamed};
use crate::error::Result;
use crate::hardware::{FEW_CELLS, LINE, LONG_CELL, SCRATCH};
use crate::host::ops::convert::convert;
use crate::host::run::{read_index, run_indexed, with_scratch};
use crate::host::workload::{Workload, roughly};
use crate::request::conversion::Conversion;
use crate::request::encoding::Encoding;
use crate::request::indexed_nest::{Direction, IndexedNest};
use crate::request::operand::{RawDestination, RawSource};
use crate::sort::sort_axes;
use crate::tuning::Tuning;

/// The most indices of a gather that is done as a join of slices.
const FEW_INDICES: usize = 16;

/// Gives `false` at an index that is out of range, and then `dst` may be partly written.
///
/// # Safety
/// C1 holds for the operands, and the indices are readable integers. The shapes fit, as
/// [`IndexedNest::check_shapes`] says, and there is something to move. Only a gather converts, or swaps
/// bytes. No values are checked here.
pub unsafe fn move_indexed(
    direction: Direction,
    [src, indices]: [RawSource<'_>; 2],
    positions: Positions<'_>,
    axis: usize,
    dst: RawDestination<'_>,
    conversion: &Conversion,
) -> Result<bool> {
    let whole = Move {
        direction,
        src,
        indices,
        positions,
        axis,
        dst,
        conversion,
        tuning: Tuning::current(),
    };
    let walked = whole.walked();
    // SAFETY: the caller's contract. Broadcasting and squeezing reach no other elements.
    unsafe {
        if !positions.are_ready(indices) && without_repeats(indices.layout).len() <= Positions::MOST
        {
            return positions.with(indices, whole.bound(), |indices| {
                move_indexed(direction, [src, indices], Positions::default(), axis, dst, conversion)
            });
        }
        if walked.len() <= FEW_CELLS && positions.are_ready(indices) && !whole.converts() {
            return whole.run_loops(Direct);
        }
        let extra_axes = indices.layout.rank().saturating_sub(walked.rank());
        let layout = indices.layout.clone().reshape(&indices.layout.shape()[extra_axes..])?;
        let indices = RawSource { layout: &layout.broadcast_to(walked.shape())?, ..indices };
        if direction == Direction::Scatter {
            return Move { indices, ..whole }.scatter();
        }
        let gather = Move { indices, ..whole };
        if positions.are_ready(indices) && gather.as_slices()? { Ok(true) } else { gather.gather() }
    }
}

/// A gather or a scatter. Its unsafe methods need the contract of [`move_indexed`], and all but
/// `run_loops` need indices that have the shape of the walked side.
#[derive(Clone, Copy)]
struct Move<'a> {
    direction: Direction,
    src: RawSource<'a>,
    indices: RawSource<'a>,
    positions: Positions<'a>,
    axis: usize,
    dst: RawDestination<'a>,
    conversion: &'a Conversion,
    tuning: Tuning,
}

impl<'a> Move<'a> {
    /// The side that has an index for each of its elements.
    fn walked(self) -> &'a Layout {
        self.direction.walked_and_picked(self.src.layout, self.dst.layout).0
    }

    /// The length of the axis that is picked from.
    fn bound(self) -> usize {
        self.direction.walked_and_picked(self.src.layout, self.dst.layout).1.shape()[self.axis]
    }

    fn converts(self) -> bool {
        let Self { src, dst, conversion, .. } = self;
        (src.dtype, src.encoding.is_swapped) != (dst.dtype, dst.encoding.is_swapped)
            || *conversion != Conversion::plain()
    }

    /// Gathers by plain copies, if the indices are one list that is evenly spaced, or short and
    /// innermost. Says whether it did.
    unsafe fn as_slices(self) -> Result<bool> {
        let Self { src, indices, axis, dst, conversion, tuning, .. } = self;
        let shape = indices.layout.shape();
        let strides = indices.layout.strides();
        if (0..shape.len()).any(|other| other != axis && shape[other] > 1 && strides[other] != 0) {
            return Ok(false);
        }
        let count = shape[axis];
        let bound = src.layout.shape()[axis] as i64;
        let size = indices.dtype.size();
        let position = |i: usize| {
            let offset = indices.layout.offset().wrapping_add_signed(i as isize * strides[axis]);
            // SAFETY: this is one of the indices.
            let index = unsafe { read_index(indices.base.add(offset * size), size) };
            (-bound..bound).contains(&index).then(|| if index < 0 { index + bound } else { index })
        };
        let mut one = PerAxis::from_slice(shape);
        one[axis] = 1;
        let slice = |first: i64| {
            src.layout
                .clone()
                .slice_axis(axis, first as usize..first as usize + 1)?
                .broadcast_to(&one)
        };

        let Some((first, second)) = position(0).zip(position(1.min(count - 1))) else {
            return Ok(false);
        };
        let step = second - first;
        // The last of an even list was found in range, whatever another thread writes meanwhile.
        if (2..count).all(|i| position(i) == Some(first.wrapping_add(step.wrapping_mul(i as i64))))
        {
            let mut strides = PerAxis::from_slice(slice(first)?.strides());
            strides[axis] = src.layout.strides()[axis] * step as isize;
            let layout = &Layout::new(shape, strides, slice(first)?.offset())?;
            // SAFETY: the layout reaches the elements that the indices name.
            unsafe { convert(RawSource { layout, ..src }, dst, conversion, tuning) }?;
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
        unsafe { concatenate(&parts, axis, dst, conversion) }?;
        Ok(true)
    }

    /// Gathers in the source's order. If the destination has another order or another type, each
    /// box is gathered into scratch, and converted from there.
    unsafe fn gather(self) -> Result<bool> {
        let shape = self.dst.layout.shape();
        let size = self.src.dtype.size();
        let by_destination = memory_order(self.dst.layout);
        let mut by_source = memory_order(self.src.layout);
        sort_axes(&mut by_source, |&axis| shape[axis] == 1);
        let innermost = by_source[0];
        let is_in_order = innermost == by_destination[0]
            || self.src.layout.strides()[innermost] == 0
            || self.src.layout.shape().iter().filter(|&&len| len > 1).count() <= 1;
        if is_in_order {
            by_source.clone_from(&by_destination);
        }
        if is_in_order && !self.converts() {
            let boxes = Boxes::new(shape, &by_destination).grown(&by_destination, self.room());
            let inner = by_destination[0];
            let has_runs =
                self.indices.layout.strides()[inner] == 0 && shape[inner] * size >= LONG_CELL;
            // SAFETY: each box is a part of the move, and they write different elements.
            return unsafe {
                self.each_box(&boxes, has_runs, |part, candidate| {
                    part.run(&by_destination, candidate)
                })
            };
        }
        // A row that is picked from is best used up while it is in the cache.
        let run = if innermost == self.axis { 4 * LINE } else { 16 * LINE };
        let boxes = Boxes::new(shape, &by_source).grown(&by_destination, run.div_ceil(size));
        let boxes = boxes.grown(&by_source, SCRATCH / 2 / size);
        let encoding = Encoding { counts_bytes: false, ..self.src.encoding };
        let by_way_of_scratch = |part: Move<'_>, _| {
            let layout = &packed(part.dst.layout.shape(), &by_source);
            // SAFETY: the box is a part of the move, and a gather that succeeds fills its scratch.
            with_scratch(layout.len() * size, |base| unsafe {
                let gathered = RawDestination { base, layout, encoding, dtype: part.src.dtype };
                let fits = Move { dst: gathered, ..part }.run(&by_source, Direct)?;
                if fits {
                    convert(gathered.written(), part.dst, part.conversion, part.tuning)?;
                }
                Ok(fits)
            })
        };
        // SAFETY: the boxes write different elements.
        unsafe { self.each_box(&boxes, false, by_way_of_scratch) }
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
        unsafe { self.each_box(&boxes, false, |part, _| part.run(&by_index, Direct)) }
    }

    /// The elements of a box that one thread takes.
    fn room(self) -> usize {
        (self.tuning.bytes_per_thread / 4 / self.dst.dtype.size()).max(1)
    }

    /// Calls `work` with each box. Candidates are timed only if the move `has_runs`.
    unsafe fn each_box(
        self,
        boxes: &Boxes,
        has_runs: bool,
        work: impl Fn(Move<'_>, Candidate) -> Result<bool> + Sync,
    ) -> Result<bool> {
        let traffic =
            self.walked().len().saturating_mul(self.src.dtype.size() + self.dst.dtype.size());
        let fits = AtomicBool::new(true);
        // SAFETY: the caller vouches that the boxes write different elements.
        let whole =
            unsafe { Shared::new(Self { tuning: self.tuning.with_max_threads(1), ..self }) };
        let run = |mut numbers: Range<usize>, candidate| {
            numbers.try_for_each(|number| {
                let own =
                    whole.get().with_part(&boxes.ranges(number), |part| work(part, candidate))?;
                fits.fetch_and(own, Ordering::Relaxed);
                Ok(())
            })
        };
        if self.tuning.is_cached(traffic) {
            run(0..boxes.count(), Direct)?;
        } else {
            let offered: &[_] = if has_runs { &[Direct, Prefetched, Streamed] } else { &[] };
            let shape =
                Vec::from_iter(self.walked().shape().iter().map(|&len| roughly(len as isize)));
            try_workload(&Workload::new(boxes.count(), traffic, offered, shape, self.tuning), run)?;
        }
        Ok(fits.into_inner())
    }

    /// Calls `work` with the part of the move that has these indices on the walked side.
    fn with_part(
        self,
        walked: &[Range<usize>],
        work: impl FnOnce(Move<'_>) -> Result<bool>,
    ) -> Result<bool> {
        let Self { direction, src, indices, axis, dst, .. } = self;
        let picked = |layout: &Layout| {
            let axes = layout.shape().iter().zip(walked).enumerate();
            let range = |(own, (&len, range)): (_, (_, &Range<usize>))| {
                if own == axis || len == 1 { 0..len } else { range.clone() }
            };
            part(layout, &Ranges::from_iter(axes.map(range)))
        };
        let layouts = match direction {
            Direction::Gather => [picked(src.layout), part(dst.layout, walked)],
            Direction::Scatter => [part(src.layout, walked), picked(dst.layout)],
        };
        work(Move {
            src: RawSource { layout: &layouts[0], ..src },
            indices: RawSource { layout: &part(indices.layout, walked), ..indices },
            dst: RawDestination { layout: &layouts[1], ..dst },
            conversion: &self
                .conversion
                .for_view(self.walked().shape(), |all| Ok(part(&all, walked)))?,
            ..self
        })
    }

    /// Moves the elements as they are, with the axes in this order, innermost first.
    unsafe fn run(self, order: &[usize], candidate: Candidate) -> Result<bool> {
        let Self { src, indices, positions, axis, dst, .. } = self;
        if !positions.are_ready(indices) {
            let boxes = Boxes::new(self.walked().shape(), order).grown(order, Positions::MOST);
            let plain = Move { conversion: &Conversion::plain(), ..self };
            // SAFETY: each box is a part of the move, with few enough indices.
            let run_part = |part: Move<'_>| unsafe {
                positions.with(part.indices, self.bound(), |indices| {
                    Move { indices, positions: Positions::default(), ..part }.run(order, candidate)
                })
            };
            return (0..boxes.count()).try_fold(true, |fits, number| {
                Ok(fits && plain.with_part(&boxes.ranges(number), run_part)?)
            });
        }
        let axes = PerAxis::from_iter(order.iter().rev().copied());
        let permuted = |layout: &Layout| layout.clone().permute(&axes);
        let in_order = Move {
            src: RawSource { layout: &permuted(src.layout)?, ..src },
            indices: RawSource { layout: &permuted(indices.layout)?, ..indices },
            dst: RawDestination { layout: &permuted(dst.layout)?, ..dst },
            axis: axes.iter().take_while(|&&own| own != axis).count(),
            ..self
        };
        // SAFETY: it has the same elements.
        unsafe { in_order.run_loops(candidate) }
    }

    /// Moves the elements as they are, in row-major order, by indices that are ready.
    unsafe fn run_loops(self, candidate: Candidate) -> Result<bool> {
        let Self { direction, src, indices, axis, dst, tuning, .. } = self;
        let operands =
            [(src.layout, src.dtype), (indices.layout, indices.dtype), (dst.layout, dst.dtype)];
        let nest = IndexedNest::new(direction, operands, [src.encoding, dst.encoding], axis)?;
        let sources = [src.base, indices.base];
        // SAFETY: the nest is of these operands, and a `Tuning` vouches for C2.
        Ok(nest.is_none_or(|nest| unsafe {
            run_indexed(&nest, direction, sources, dst.base, (candidate, tuning.tier))
        }))
    }
}
