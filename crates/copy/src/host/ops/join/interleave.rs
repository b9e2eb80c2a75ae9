//! Joining a few narrow parts in registers, such as three planes into pixels.
//!
//! The parts are planned as one array in which they lie a made-up pitch apart. Each load of the
//! plan then falls into one part, and is made from where that part really is.

use std::array::from_fn;
use std::ops::Range;

use super::parts::{Join, is_alike, rebased, whole};
use crate::boxes::part;
use crate::candidate::Candidate;
use crate::error::Result;
use crate::hardware::{LINE, SCRATCH};
use crate::host::ops::share::Shared;
use crate::host::plan::{Loops, MOST_EVEN, Schedule, StridedKernel, Task};
use crate::host::run::Channels;
use crate::host::simd::fence;
use crate::request::conversion::Conversion;
use crate::request::copy::Request;
use crate::request::nest::{Axis, Cursor, count};
use crate::request::operand::RawDestination;

/// Its unsafe methods need the contract of [`concatenate`](super::concatenate).
pub struct Interleave<'a> {
    join: &'a Join<'a>,
    loops: Loops,
    pitch: isize,
    /// The pieces of each row.
    cuts: usize,
}

impl<'a> Interleave<'a> {
    /// `None` unless the parts are alike, keep their bytes, and one even shuffle can move them all.
    pub fn new(join: &'a Join<'a>) -> Result<Option<Self>> {
        let Join { parts, dst, .. } = *join;
        if parts.len() > MOST_EVEN
            || *join.conversion != Conversion::plain()
            || !parts.iter().all(|part| is_alike(part, &parts[0]))
        {
            return Ok(None);
        }
        let place = RawDestination { layout: &part(dst.layout, &whole(parts[0].layout)), ..dst };
        Ok(Self::repeating(&Request::between(parts[0], place, join.conversion)?, join))
    }

    /// The plan that does for every part what `first` does for the first.
    fn repeating(first: &Request<'_>, join: &'a Join<'a>) -> Option<Self> {
        let parts = join.parts.len();
        let tier = join.tuning.tier;
        let stride = join.dst.layout.strides()[join.axis] * first.units().dst as isize;
        let dst_step = stride * join.extent(&join.parts[0]) as isize;
        let pitch = first.spans()[0].end.checked_add(LINE)?.checked_mul(2)?;
        let fits = isize::try_from(pitch.checked_mul(parts + 1)?).is_ok();
        let one = (fits && first.cast.is_none()).then(|| first.nest())?;
        let across = Axis { len: parts, src: pitch as isize, dst: dst_step };
        let nest = &one.with_loops(one.start, one.axes.iter().copied().chain([across]));
        let candidate = Candidate::Prefetched;
        let task = Task { nest, tier, gaps_readable: false, is_reused: true, candidate };
        let loops = Schedule::of_channels(&task)?;
        let row = loops.axes[0];
        // A row stays in one part, and is long enough to cut.
        assert!(row.src.unsigned_abs() <= LINE);
        let cuts = (row.len * loops.cell / SCRATCH).max(1);
        Some(Self { join, loops, pitch: pitch as isize, cuts })
    }

    pub unsafe fn run(&self) -> Result<()> {
        // SAFETY: different pieces write different elements.
        let shared = unsafe { Shared::new(self) };
        self.join.run_pieces(self.cuts * count(&self.loops.axes[2..]), |pieces, candidate| {
            // SAFETY: the type's contract.
            unsafe { shared.get().copy_pieces(pieces, candidate) };
            Ok(())
        })
    }

    unsafe fn copy_pieces(&self, pieces: Range<usize>, candidate: Candidate) {
        let Self { join: &Join { parts, dst, .. }, ref loops, pitch, cuts } = *self;
        let StridedKernel::Channels(shuffle) = &loops.kernel else { unreachable!() };
        let row = loops.axes[0];
        let distance = loops.prefetch_distance();
        for piece in pieces {
            let start = piece % cuts * (row.len / cuts);
            let len = if piece % cuts + 1 == cuts { row.len - start } else { row.len / cuts };
            let at = Cursor::new(&loops.axes[2..], loops.start, piece / cuts).at;
            let at = at.moved(row, start as isize);
            let windows = from_fn(|i| {
                let offset = at.src + shuffle.loads[i % shuffle.loads.len()].at;
                let base = rebased(&parts[(offset / pitch) as usize], parts[0].layout.offset());
                base.wrapping_offset(offset % pitch)
            });
            let row = Channels {
                shuffle,
                windows,
                dst: dst.base.wrapping_offset(at.dst),
                pixels: Axis { len, ..row },
                plane_pitch: loops.axes[1].dst,
                candidate,
                distance,
            };
            // SAFETY: the type's contract. With no gaps readable, the planner's check shows that
            // a window holds only the nest's own bytes, and those of two parts never touch.
            unsafe { row.copy(loops.tier) };
        }
        if candidate.streams() {
            fence();
        }
    }
}
