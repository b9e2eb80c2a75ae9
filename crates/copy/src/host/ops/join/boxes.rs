//! Joining box by box, so that the parts which share a cache line find it in the cache.

use std::cmp::Reverse;
use std::ops::Range;

use restride_layout::Layout;

use super::parts::{Group, Join, is_alike, whole};
use crate::boxes::{Boxes, PerAxis, Ranges, memory_order, packed, part};
use crate::candidate::Candidate::{self, Direct, Prefetched};
use crate::error::Result;
use crate::hardware::{FEW_CELLS, LINE, LONG_CELL, SCRATCH};
use crate::host::job::{Job, Usage};
use crate::host::ops::share::Shared;
use crate::host::run::with_scratch;
use crate::request::conversion::Conversion;
use crate::request::copy::Request;
use crate::request::operand::{RawDestination, RawSource};
use crate::sort::sort_axes;

/// The bytes of a box of a few planes, which then stays in the first-level cache.
const SMALL_BOX: usize = 12 << 10;

/// Its unsafe methods need the contract of [`concatenate`](super::concatenate).
pub struct BoxedJoin<'a> {
    join: &'a Join<'a>,
    /// They count whole parts along the axis, and cut it only within a group.
    boxes: Boxes,
    /// Whether the parts of a box are first laid side by side in scratch, as planes.
    is_staged: bool,
}

/// The copies of one box, which serve any other of its shape.
struct BoxPlan {
    ranges: Ranges,
    /// Each with the number of its first part in the box. They are planned for a box that starts
    /// with each part's first element.
    groups: Vec<(usize, Group)>,
    /// From the stage, if there is one, to the destination.
    scatter: Option<Job>,
}

/// The elements from a layout's first to the first of a box.
fn distance_to(layout: &Layout, ranges: &[Range<usize>]) -> isize {
    ranges.iter().zip(layout.strides()).map(|(range, stride)| range.start as isize * stride).sum()
}

impl<'a> BoxedJoin<'a> {
    /// `None` if the parts are better copied one after the other.
    pub fn new(join: &'a Join<'a>) -> Option<Self> {
        let staged = staged_boxes(join).map(|boxes| (boxes, true));
        let (boxes, is_staged) = staged.or_else(|| Some((bordered_boxes(join)?, false)))?;
        Some(Self { join, boxes, is_staged })
    }

    pub unsafe fn run(&self) -> Result<()> {
        // SAFETY: different boxes write different elements.
        let shared = unsafe { Shared::new(self) };
        // SAFETY: the type's contract.
        self.join.run_pieces(self.boxes.count(), |numbers, candidate| unsafe {
            shared.get().run_boxes(numbers, candidate)
        })
    }

    unsafe fn run_boxes(&self, numbers: Range<usize>, candidate: Candidate) -> Result<()> {
        let Self { join, ref boxes, is_staged } = *self;
        let Join { axis, dst, .. } = *join;
        let per_index = if boxes.shape()[axis] == 1 { join.parts.len() } else { 1 };
        let extent = dst.layout.shape()[axis] / boxes.shape()[axis];
        let reading = if is_staged && candidate != Direct { Prefetched } else { candidate };
        let stage = if is_staged { boxes.len() * extent * join.parts[0].dtype.size() } else { 0 };
        // Boxes at an edge have another shape, so the last two plans are kept.
        let mut plans: [Option<BoxPlan>; 2] = [None, None];
        with_scratch(stage, |scratch| {
            for mut ranges in numbers.map(|number| boxes.ranges(number)) {
                let parts =
                    &join.parts[ranges[axis].start * per_index..ranges[axis].end * per_index];
                ranges[axis] = ranges[axis].start * extent..ranges[axis].end * extent;
                let fits = |plan: &BoxPlan| {
                    let mut axes = plan.ranges.iter().zip(&ranges).zip(&join.scaled_axes);
                    axes.all(|((old, new), &is_scaled)| {
                        old.len() == new.len() && (old == new || !is_scaled)
                    })
                };
                if !plans[0].as_ref().is_some_and(fits) {
                    plans.reverse();
                }
                let plan = match plans[0].take().filter(fits) {
                    Some(plan) => plans[0].insert(plan),
                    None => plans[0].insert(self.plan_box(parts, &ranges, scratch)?),
                };
                let moved =
                    distance_to(dst.layout, &ranges) - distance_to(dst.layout, &plan.ranges);
                let to =
                    dst.base.wrapping_offset(moved * dst.encoding.unit(dst.dtype.size()) as isize);
                ranges[axis] = 0..0;
                // SAFETY: the type's contract. This box has the planned one's shape, its parts have
                // that one's groups, and they fill as much of scratch as a scatter reads.
                unsafe {
                    for (first, group) in &plan.groups {
                        let parts = &parts[*first..];
                        let skipped = distance_to(parts[0].layout, &ranges);
                        group.run(
                            parts,
                            skipped,
                            if is_staged { scratch } else { to },
                            Some(reading),
                        );
                    }
                    if let Some(scatter) = &plan.scatter {
                        scatter.run_as(scratch, to, Some(candidate));
                    }
                }
            }
            Ok(())
        })
    }

    /// Plans the box of the destination that has these indices, and these parts.
    fn plan_box(
        &self,
        parts: &[RawSource<'_>],
        ranges: &Ranges,
        scratch: *mut u8,
    ) -> Result<BoxPlan> {
        let Self { join, is_staged, .. } = *self;
        let Join { axis, dst, .. } = *join;
        let how = (join.tuning.with_max_threads(1), Usage::Part);
        let target = RawDestination { layout: &part(dst.layout, ranges), ..dst };
        let shape = target.layout.shape();
        let conversion =
            &join.conversion.for_view(dst.layout.shape(), |all| Ok(part(&all, ranges)))?;
        let mut planar = memory_order(parts[0].layout);
        sort_axes(&mut planar, |&own| own == axis);
        let planes = &packed(shape, &planar);
        let planes = RawDestination::new(scratch, planes, parts[0].dtype);
        let plain = &Conversion::plain();
        let (first_stop, first_conversion) =
            if is_staged { (planes, plain) } else { (target, conversion) };

        let mut place = whole(target.layout);
        let mut groups = Vec::new();
        let mut start = 0;
        let mut done = 0;
        while let Some(first) = parts.get(done) {
            place[axis] = 0..join.extent(first);
            let src = part(first.layout, &place);
            place[axis] = start..start + join.extent(first);
            let own = RawDestination { layout: &part(first_stop.layout, &place), ..first_stop };
            let conversion = first_conversion.for_view(shape, |all| Ok(part(&all, &place)))?;
            let group = join.plan_group(&parts[done..], &src, own, &conversion, how)?;
            start += group.count * place[axis].len();
            done += group.count;
            groups.push((done - group.count, group));
        }
        // The widest part fetches the lines in order, and the others then find them.
        let widest = (0..groups.len()).min_by_key(|&i| Reverse(join.extent(&parts[groups[i].0])));
        groups.swap(0, widest.unwrap_or(0));
        let scatter = is_staged.then(|| Request::between(planes.written(), target, conversion));
        let scatter =
            scatter.transpose()?.map(|request| Job::for_usage(&request, true, how.0, how.1));
        Ok(BoxPlan { ranges: ranges.clone(), groups, scatter })
    }
}

/// The bytes from one index of the joined axis to the next, in the destination.
fn joined_step(&Join { axis, dst, .. }: &Join<'_>) -> usize {
    dst.layout.strides()[axis].unsigned_abs().saturating_mul(dst.encoding.unit(dst.dtype.size()))
}

/// Boxes of whole rows, if a few parts make each row and one of them is a narrow border.
fn bordered_boxes(join: &Join<'_>) -> Option<Boxes> {
    let Join { parts, axis, dst, .. } = *join;
    let narrowest = parts.iter().map(|part| join.extent(part)).min()?;
    let len = dst.layout.shape()[axis];
    let step = joined_step(join);
    let suits = parts.len() <= 8
        && (1..2 * LINE).contains(&narrowest.saturating_mul(step))
        && len.saturating_mul(step) <= SCRATCH / 8
        && !join.tuning.is_cached(join.traffic());
    suits.then(|| {
        let order = memory_order(dst.layout);
        let mut shape = PerAxis::from_slice(dst.layout.shape());
        shape[axis] = 1;
        // Parts that run across the destination's rows need long runs of their own too.
        let by_source = memory_order(
            parts.iter().max_by_key(|part| join.extent(part)).unwrap_or(&parts[0]).layout,
        );
        let boxes = Boxes::new(&shape, &order)
            .grown(&by_source, if by_source[0] == order[0] { 1 } else { 4 * LINE });
        boxes.grown(&order, SCRATCH / dst.dtype.size() / len)
    })
}

/// Boxes that fit a stage, if each part would write only a few bytes of every cache line, or is too
/// small to repay the setup of a conversion.
fn staged_boxes(join: &Join<'_>) -> Option<Boxes> {
    let Join { parts, axis, dst, .. } = *join;
    let (first, rest) = parts.split_first()?;
    let len = dst.layout.shape()[axis];
    let size = first.dtype.size();
    let step = joined_step(join);
    let is_narrow = len.saturating_mul(step) < parts.len() * LINE && dst.layout.len() > FEW_CELLS;
    let converts = first.dtype != dst.dtype || *join.conversion != Conversion::plain();
    let is_small = converts && parts.len() >= 8 && dst.layout.len() / parts.len() <= LONG_CELL;
    if rest.is_empty()
        || !is_narrow && !is_small
        || rest.iter().any(|part| part.dtype != first.dtype)
    {
        return None;
    }
    let order = memory_order(dst.layout);
    let by_source = memory_order(first.layout);
    let mut shape = PerAxis::from_slice(dst.layout.shape());
    let (count, extent) = match rest.iter().all(|part| is_alike(part, first)) {
        true => (parts.len(), join.extent(first)),
        false => (1, len),
    };
    shape[axis] = count;
    let room = |bytes: usize| (bytes / size / extent).max(1);
    // Runs in the destination come first, then runs in the parts, and then the rest of the budget.
    let boxes = Boxes::new(&shape, &order).grown(&order, room(LONG_CELL / 2));
    let most = if len <= 8 { SMALL_BOX } else { SCRATCH / 2 };
    (extent * size <= SCRATCH / LINE)
        .then(|| boxes.grown(&by_source, room(most)).grown(&order, room(most)))
}
