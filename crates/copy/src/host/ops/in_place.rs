//! Copies whose sides may overlap. The result is as if all of the source had been read first.
//!
//! Shifts and symmetries go box by box through a bounded temporary, in an order in which no box is
//! overwritten before it has been read.

use std::ops::Range;

use restride_layout::{Layout, Order};

#[cfg(feature = "convert")]
use super::checked::check_request;
use super::squares::transpose_squares;
use crate::boxes::{Boxes, PerAxis, Ranges, memory_order, packed, part};
use crate::error::Result;
use crate::hardware::SCRATCH;
use crate::host::copy::run_request;
use crate::host::plan::Squares;
use crate::host::pointers::{BasePointers, Temporary};
use crate::request::copy::Request;
use crate::request::overlap::{Along, Overlap};
use crate::tuning::Tuning;

/// # Safety
/// C1, except that the sides may overlap.
pub unsafe fn copy(request: &Request<'_>, pointers: BasePointers) -> Result<()> {
    // SAFETY: the caller's contract.
    unsafe {
        match Overlap::of(request, pointers.src.addr(), pointers.dst.addr()) {
            Overlap::Apart => copy_apart(request, pointers),
            overlap => copy_overlapping(request, pointers, overlap),
        }
    }
}

/// A copy between sides that share no element.
///
/// # Safety
/// C1.
pub unsafe fn copy_apart(request: &Request<'_>, pointers: BasePointers) -> Result<()> {
    // SAFETY: the caller's contract.
    unsafe {
        #[cfg(feature = "convert")]
        check_request(request, pointers)?;
        run_request(request, pointers, Tuning::current());
    }
    Ok(())
}

/// Converts all of the source, and only then writes the destination.
unsafe fn through_temporary(request: &Request<'_>, pointers: BasePointers) -> Result<()> {
    let layout = request.dst.packed(Order::RowMajor);
    let mut temporary = Temporary::new(layout.len() * request.sizes.dst)?;
    for (request, pointers) in
        request.through(&layout).iter().zip(pointers.through(temporary.base()))
    {
        // SAFETY: the contract of `copy`. The temporary is new, and the first copy fills it.
        unsafe { run_request(request, pointers, Tuning::current()) };
    }
    Ok(())
}

unsafe fn copy_overlapping(
    request: &Request<'_>,
    pointers: BasePointers,
    overlap: Overlap,
) -> Result<()> {
    let is_large =
        request.dst.len() * request.sizes.dst > SCRATCH.min(Tuning::current().bytes_per_thread);
    // SAFETY: the contract of `copy`, and this is how the sides overlap.
    unsafe {
        #[cfg(feature = "convert")]
        check_request(request, pointers)?;
        match overlap {
            Overlap::Unchanged => Ok(()),
            Overlap::Shift(bytes) => shift(request, pointers, bytes),
            Overlap::Symmetry(axes) if is_large => rearrange(request, pointers, &axes),
            _ => through_temporary(request, pointers),
        }
    }
}

/// A request that is run one box at a time.
struct Boxwise<'a> {
    request: &'a Request<'a>,
    pointers: BasePointers,
    tuning: Tuning,
    /// The source's order of axes, which the temporary has too, so that reading a box is quick.
    order: PerAxis<usize>,
}

impl<'a> Boxwise<'a> {
    fn new(request: &'a Request<'a>, pointers: BasePointers) -> Self {
        // The gaps of one box may be the elements of another.
        let pointers = BasePointers { gaps_readable: false, ..pointers };
        let tuning = Tuning::current().with_max_threads(1);
        Self { request, pointers, tuning, order: memory_order(request.src) }
    }

    /// The most elements of a box. Two boxes and their temporaries share the cache.
    fn room(&self) -> usize {
        ((SCRATCH / 2).min(self.tuning.bytes_per_thread) / self.request.sizes.dst).max(1)
    }

    /// Reads a box, does `meanwhile`, and then writes the box.
    unsafe fn hold(
        &self,
        ranges: &[Range<usize>],
        temporary: &mut Temporary,
        meanwhile: impl FnOnce(),
    ) {
        let src = &part(self.request.src, ranges);
        let dst = &part(self.request.dst, ranges);
        let cast = self.request.cast.as_ref().map(|cast| cast.part(ranges));
        let request = Request::unchecked(src, dst, self.request.sizes, cast);
        let held = packed(dst.shape(), &self.order);
        let [read, write] = request.through(&held);
        let [reading, writing] = self.pointers.through(temporary.base());
        // SAFETY: the caller vouches for the box, and for room in the temporary.
        unsafe {
            run_request(&read, reading, self.tuning);
            meanwhile();
            run_request(&write, writing, self.tuning);
        }
    }
}

/// Each element's source lies `bytes` after it, so boxes go by address, away from their sources.
unsafe fn shift(request: &Request<'_>, pointers: BasePointers, bytes: isize) -> Result<()> {
    let nest = request.nest();
    if nest.axes.is_empty() && request.cast.is_none() {
        // SAFETY: both sides are this one cell, and `copy_from` lets them overlap.
        unsafe {
            pointers
                .dst
                .offset(nest.start.dst)
                .copy_from(pointers.src.offset(nest.start.src), nest.cell)
        };
        return Ok(());
    }
    let copy = Boxwise::new(request, pointers);
    let dst = request.dst;
    let boxes = Boxes::new(dst.shape(), &copy.order).grown(&copy.order, copy.room().div_ceil(4));
    let mut temporary = Temporary::new(boxes.len() * request.sizes.dst)?;
    for number in 0..boxes.count() {
        let mut ranges = boxes.ranges(number);
        for ((range, &len), &stride) in ranges.iter_mut().zip(dst.shape()).zip(dst.strides()) {
            if (stride < 0) != (bytes < 0) {
                *range = mirrored(range, len);
            }
        }
        // SAFETY: in a nested layout a box is an interval of addresses, so it holds the sources
        // only of itself and of boxes that are done.
        unsafe { copy.hold(&ranges, &mut temporary, || ()) };
    }
    Ok(())
}

fn mirrored(range: &Range<usize>, len: usize) -> Range<usize> {
    len - range.end..len - range.start
}

/// The source of each box is another box. Each cycle of them is followed with its first
/// held aside.
unsafe fn rearrange(request: &Request<'_>, pointers: BasePointers, axes: &[Along]) -> Result<()> {
    let copy = Boxwise::new(request, pointers);
    if request.cast.is_none()
        && let Some(squares) = Squares::new(&request.nest(), copy.tuning.tier)
    {
        // SAFETY: the matrices are the destination, whose elements are also the source's.
        unsafe { transpose_squares(&squares, pointers.dst) };
        return Ok(());
    }
    let cuts = SymmetricCuts::new(request.dst, axes, copy.room());
    let mut temporary = Temporary::new(cuts.most_len() * request.sizes.dst)?;
    let mut passing = Temporary::new(cuts.most_len() * request.sizes.dst)?;
    for first in Layout::row_major(&cuts.parts)?.indices() {
        let first = PerAxis::from_slice(&first);
        let sources = std::iter::successors(Some(cuts.source(&first)), |at| Some(cuts.source(at)));
        let others = sources.take_while(|index| *index != first);
        if others.clone().any(|index| index < first) {
            continue;
        }
        // SAFETY: each box is written after the one that it is the source of has been read, and
        // different boxes share no element.
        unsafe {
            copy.hold(&cuts.ranges(&first), &mut temporary, || {
                for ranges in others.map(|index| cuts.ranges(&index)) {
                    copy.hold(&ranges, &mut passing, || ());
                }
            });
        }
    }
    Ok(())
}

/// Boxes that a symmetry maps onto each other: exchanged axes are cut alike, and each is cut the
/// same from both ends.
struct SymmetricCuts<'a> {
    shape: &'a [usize],
    axes: &'a [Along],
    /// How many boxes there are along each axis.
    parts: PerAxis<usize>,
}

impl<'a> SymmetricCuts<'a> {
    fn new(layout: &'a Layout, axes: &'a [Along], room: usize) -> Self {
        let shape = layout.shape();
        let mut cuts = Self { shape, axes, parts: PerAxis::from_elem(1, shape.len()) };
        let cycle = |first: usize| {
            let next = move |&axis: &usize| Some(axes[axis].axis).filter(|&next| next != first);
            std::iter::successors(Some(first), next)
        };
        while cuts.most_len() > room {
            // Cut the axes that leave the longest runs.
            let run = |&axis: &usize| {
                let finest = cycle(axis).map(|axis| layout.strides()[axis].unsigned_abs()).min();
                finest.map(|stride| stride * (shape[axis] / cuts.parts[axis]))
            };
            let open = (0..shape.len()).filter(|&axis| cuts.parts[axis] < shape[axis]);
            let Some(axis) = open.max_by_key(run) else { break };
            // An odd length has a middle, which must lie in one part.
            let more = cuts.parts[axis] + cuts.parts[axis].div_ceil(4);
            let parts = (more | (shape[axis] % 2)).min(shape[axis]);
            cycle(axis).for_each(|axis| cuts.parts[axis] = parts);
        }
        cuts
    }

    /// Where part `number` of an axis begins.
    fn boundary(&self, axis: usize, number: usize) -> usize {
        let len = self.shape[axis];
        let parts = self.parts[axis];
        let from_end = |number: usize| (number as u128 * len as u128 / parts as u128) as usize;
        if 2 * number <= parts { from_end(number) } else { len - from_end(parts - number) }
    }

    fn range(&self, axis: usize, number: usize) -> Range<usize> {
        self.boundary(axis, number)..self.boundary(axis, number + 1)
    }

    fn ranges(&self, index: &[usize]) -> Ranges {
        index.iter().enumerate().map(|(axis, &number)| self.range(axis, number)).collect()
    }

    /// No box has more elements. Only a middle part can be longer than its share.
    fn most_len(&self) -> usize {
        let longest = |axis: usize| {
            let parts = self.parts[axis];
            self.shape[axis].div_ceil(parts).max(self.range(axis, parts / 2).len())
        };
        (0..self.shape.len()).map(longest).product()
    }

    /// The box of the destination that is this one's source.
    fn source(&self, index: &[usize]) -> PerAxis<usize> {
        let mut source = PerAxis::from_slice(index);
        for (&number, along) in index.iter().zip(self.axes) {
            source[along.axis] =
                if along.backwards { self.parts[along.axis] - 1 - number } else { number };
        }
        source
    }
}
