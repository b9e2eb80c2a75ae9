//! The parts of a join, and copying each straight to its place.
//!
//! Neighbouring parts that have one type, shape and strides are a *group*, and share one plan.

use std::ops::Range;

use restride_layout::Layout;

use crate::boxes::{Ranges, part};
use crate::candidate::Candidate::{self, Direct, Prefetched, Streamed};
use crate::error::Result;
use crate::hardware::CACHED_TRAFFIC;
use crate::host::job::{Job, Usage};
use crate::host::ops::share::{Shared, try_workload};
use crate::host::workload::{Workload, roughly};
use crate::request::conversion::Conversion;
use crate::request::copy::Request;
use crate::request::operand::{RawDestination, RawSource};
use crate::tuning::Tuning;

#[inline]
pub fn is_alike(a: &RawSource<'_>, b: &RawSource<'_>) -> bool {
    let same_geometry =
        || a.layout.shape() == b.layout.shape() && a.layout.strides() == b.layout.strides();
    (a.dtype, a.encoding, a.gaps_readable) == (b.dtype, b.encoding, b.gaps_readable)
        && (std::ptr::eq(a.layout, b.layout) || same_geometry())
}

/// Its unsafe methods need the contract of [`concatenate`](super::concatenate).
pub struct Join<'a> {
    pub parts: &'a [RawSource<'a>],
    pub axis: usize,
    pub dst: RawDestination<'a>,
    pub conversion: &'a Conversion,
    /// Whether the scales or the biases change along each axis.
    pub scaled_axes: Vec<bool>,
    pub tuning: Tuning,
}

/// The copy of a group's first part, and how to get from there to the others.
pub struct Group {
    job: Job,
    pub count: usize,
    /// The offset of the first part's layout, in elements.
    src_offset: usize,
    dst_step: isize,
}

impl Group {
    /// Copies the parts. The source of each is taken `skipped` elements further on than was planned.
    pub unsafe fn run(
        &self,
        parts: &[RawSource<'_>],
        skipped: isize,
        mut dst: *mut u8,
        candidate: Option<Candidate>,
    ) {
        let planned_offset = self.src_offset.wrapping_add_signed(-skipped);
        for part in &parts[..self.count] {
            // SAFETY: the caller vouches for each part, whose elements the job reaches from here.
            unsafe { self.job.run_as(rebased(part, planned_offset), dst, candidate) };
            dst = dst.wrapping_offset(self.dst_step);
        }
    }
}

/// The address from which a part's elements would count, if its layout had this offset.
#[inline]
pub fn rebased(part: &RawSource<'_>, offset: usize) -> *const u8 {
    let elements = part.layout.offset().wrapping_sub(offset) as isize;
    part.base.wrapping_offset(elements * part.encoding.unit(part.dtype.size()) as isize)
}

pub fn whole(layout: &Layout) -> Ranges {
    layout.shape().iter().map(|&len| 0..len).collect()
}

impl Join<'_> {
    pub fn extent(&self, part: &RawSource<'_>) -> usize {
        part.layout.shape()[self.axis]
    }

    pub fn traffic(&self) -> usize {
        self.dst.layout.len().saturating_mul(self.parts[0].dtype.size() + self.dst.dtype.size())
    }

    fn workload(&self, pieces: usize) -> Workload {
        let first = self.parts[0];
        let numbers = first.layout.shape().iter().map(|&len| len as isize);
        let numbers = numbers
            .chain([first.layout, self.dst.layout].into_iter().flat_map(Layout::strides).copied());
        let shape = (first.dtype, self.dst.dtype, Vec::from_iter(numbers.map(roughly)));
        Workload::new(pieces, self.traffic(), &[Direct, Prefetched, Streamed], shape, self.tuning)
    }

    /// Plans the group that `parts` start with. `src` is the part of its first that is copied, to `dst`.
    pub fn plan_group(
        &self,
        parts: &[RawSource<'_>],
        src: &Layout,
        dst: RawDestination<'_>,
        conversion: &Conversion,
        (tuning, usage): (Tuning, Usage),
    ) -> Result<Group> {
        let first = parts[0];
        let request = Request::between(RawSource { layout: src, ..first }, dst, conversion)?;
        let shares_factors = request.cast.as_ref().is_none_or(|cast| cast.scaling.is_none())
            || !self.scaled_axes[self.axis];
        let count =
            parts.iter().take_while(|part| shares_factors && is_alike(part, &first)).count();
        let stride = dst.layout.strides()[self.axis].wrapping_mul(request.units().dst as isize);
        Ok(Group {
            job: Job::for_usage(&request, first.gaps_readable, tuning, usage),
            count: count.max(1),
            src_offset: first.layout.offset(),
            dst_step: stride.wrapping_mul(self.extent(&first) as isize),
        })
    }

    /// Copies each part straight to its place.
    pub unsafe fn directly(&self) -> Result<()> {
        let longest = self.parts.iter().map(|part| self.extent(part)).max().unwrap_or(0);
        let share = self.dst.layout.shape()[self.axis] / longest;
        // Few or large parts are each a workload of their own.
        if self.tuning.is_cached(self.traffic())
            || share < 4
            || self.traffic() / share >= 4 * CACHED_TRAFFIC
        {
            // SAFETY: the type's contract.
            return unsafe { self.copy_parts(self.parts, 0, None) };
        }
        // SAFETY: different parts write different elements.
        let join = unsafe { Shared::new(self) };
        try_workload(&self.workload(self.parts.len()), |numbers, candidate| {
            let join = join.get();
            let start = join.parts[..numbers.start].iter().map(|part| join.extent(part)).sum();
            // SAFETY: the type's contract.
            unsafe { join.copy_parts(&join.parts[numbers], start, Some(candidate)) }
        })
    }

    /// Copies parts, the first of which belongs at index `start` of the axis.
    unsafe fn copy_parts(
        &self,
        mut parts: &[RawSource<'_>],
        mut start: usize,
        candidate: Option<Candidate>,
    ) -> Result<()> {
        let Self { axis, dst, .. } = *self;
        let mut ranges = whole(dst.layout);
        while let Some(first) = parts.first() {
            ranges[axis] = start..start + self.extent(first);
            if ranges[axis].is_empty() {
                parts = &parts[1..];
                continue;
            }
            let place = RawDestination { layout: &part(dst.layout, &ranges), ..dst };
            let conversion =
                self.conversion.for_view(dst.layout.shape(), |all| Ok(part(&all, &ranges)))?;
            let how = match candidate {
                Some(_) => (self.tuning.with_max_threads(1), Usage::Part),
                None => (self.tuning, Usage::At([first.base.addr(), dst.base.addr()])),
            };
            let group = self.plan_group(parts, first.layout, place, &conversion, how)?;
            // SAFETY: the type's contract, and the group's parts follow each other from this place.
            unsafe { group.run(parts, 0, dst.base, candidate) };
            start += group.count * ranges[axis].len();
            parts = &parts[group.count..];
        }
        Ok(())
    }

    /// Calls `run` with ranges that cover `0..count` once, on threads if the join is large.
    pub fn run_pieces(
        &self,
        count: usize,
        run: impl Fn(Range<usize>, Candidate) -> Result<()> + Sync,
    ) -> Result<()> {
        match self.tuning.is_cached(self.traffic()) {
            true => run(0..count, Direct),
            false => try_workload(&self.workload(count), run),
        }
    }
}
