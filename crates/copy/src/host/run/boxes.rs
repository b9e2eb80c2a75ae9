//! Running the passes of a copy that converts, box by box.

use std::ops::Range;

use restride_convert::{Pitched, Rows, with_default_float_mode};

use super::buffers::Buffers;
use super::drain::Backlog;
use super::prefetch::PrefetchList;
use super::schedule::run;
use super::scratch::with_scratch;
use super::stream::{Finish, Streamer};
use crate::candidate::Candidate;
use crate::hardware::{FIRST_LEVEL_TILE, PREFETCH_DISTANCE};
use crate::host::plan::{BIAS, ConversionPlan, DST, Move, Passes, SCALE, SRC};
use crate::request::loops::{Walk, trips};

/// Converts the boxes that have these numbers. `starts` has the first element of each operand.
///
/// # Safety
/// C1 and C2, for the plan's task. Its factors are readable, and the source's span ends at `src_end`.
pub unsafe fn run_boxes(
    plan: &ConversionPlan,
    starts: [*const u8; 4],
    src_end: *const u8,
    boxes: Range<usize>,
    candidate: Candidate,
) {
    let mut runner = Runner { plan, src_end, streamer: None, staged: None };
    let mut walk = Walk::new(&plan.walk, [0; 4], boxes.start);
    let operands = |at: [isize; 4]| [0, 1, 2, 3].map(|i| starts[i].wrapping_offset(at[i]));
    let mut left = boxes.len();
    with_default_float_mode(|| {
        while left > 0 {
            let passes = plan.passes(&walk.index, candidate);
            // Boxes of one shape share their scratch, and whatever is still staged in it.
            runner.staged = None;
            with_scratch(passes.scratch_bytes, |scratch| {
                loop {
                    let own = operands(walk.at);
                    left -= 1;
                    walk.advance();
                    // SAFETY: the caller's contract, and these are the passes of this box.
                    unsafe { runner.run_box(passes, own, operands(walk.at), scratch) };
                    if left == 0 || !std::ptr::eq(passes, plan.passes(&walk.index, candidate)) {
                        break;
                    }
                }
            });
        }
    });
    runner.finish_streaming();
}

struct Runner<'a> {
    plan: &'a ConversionPlan,
    src_end: *const u8,
    /// It only ever holds bytes for a destination that is writable until `run_boxes` returns.
    streamer: Option<Streamer>,
    /// Where the contents of each operand's stage came from.
    staged: Option<[*const u8; 4]>,
}

impl Runner<'_> {
    /// `own` has the operands of the box, and `next` those of the box to prefetch.
    #[inline]
    unsafe fn run_box(
        &mut self,
        passes: &Passes,
        own: [*const u8; 4],
        next: [*const u8; 4],
        scratch: *mut u8,
    ) {
        let candidate = if passes.prefetches { Candidate::Prefetched } else { Candidate::Direct };
        let src_end = self.src_end;
        // SAFETY: the contract of `run_boxes`. The passes' stages lie in scratch and apart from each
        // other, and each is written before it is read.
        unsafe {
            let run_move = |Move { operand, schedule, is_in_scratch, cast }: &Move| {
                let [src, dst] =
                    is_in_scratch.map(|is| if is { scratch } else { own[*operand].cast_mut() });
                let src_end =
                    if is_in_scratch[0] { scratch.add(passes.scratch_bytes) } else { src_end };
                let candidate =
                    if *is_in_scratch == [true; 2] { Candidate::Direct } else { candidate };
                run(schedule, Buffers { src, dst, src_end }, candidate);
                if let Some((cast, [from, to], len)) = cast {
                    cast.run(&Rows::single(scratch.add(*from), scratch.add(*to), *len));
                }
            };
            let staged = self.staged.replace(own);
            let is_stale = |gather: &&Move| {
                staged.is_none_or(|old| old[gather.operand] != own[gather.operand])
            };
            passes.gathers.iter().filter(is_stale).for_each(run_move);
            self.convert(passes, own, next, scratch);
            passes.scatters.iter().for_each(run_move);
            if let Some(drain) = &passes.drain {
                if self
                    .streamer
                    .as_ref()
                    .is_some_and(|streamer| streamer.lines.len() < drain.runs.len())
                {
                    self.finish_streaming();
                }
                let backlog = Backlog {
                    stage: scratch.add(drain.stage),
                    padding: drain.padding,
                    runs: &drain.runs,
                    dst: own[DST].cast_mut(),
                    first_slot: 0,
                    has_whole_lines: false,
                    upcoming: PrefetchList {
                        base: next[SRC],
                        lines: &drain.prefetch,
                        first_level: drain.first_level,
                    },
                };
                let streamer = self.streamer.get_or_insert_with(|| Streamer::new(drain.runs.len()));
                backlog.drain(streamer, self.plan.task.tier);
            }
        }
    }

    #[inline]
    unsafe fn convert(
        &self,
        passes: &Passes,
        own: [*const u8; 4],
        next: [*const u8; 4],
        scratch: *mut u8,
    ) {
        let Passes { converter, loops, start, is_in_scratch, .. } = passes;
        let [row, rows] = [loops[0], loops[1]];
        // A small box prefetches the next one, and a large one its own later rows.
        let prefetch_distance = [SRC, DST].map(|side| match self.plan.task.size(side) {
            _ if !passes.prefetches || is_in_scratch[side] => 0,
            size if trips(loops) * size <= 2 * FIRST_LEVEL_TILE => {
                next[side].addr().wrapping_sub(own[side].addr()) as isize
            }
            size if row.len * size > PREFETCH_DISTANCE => PREFETCH_DISTANCE as isize,
            size => {
                rows.steps[side].wrapping_mul(PREFETCH_DISTANCE.div_ceil(row.len * size) as isize)
            }
        });
        let mut walk = Walk::new(&loops[2..], *start, 0);
        loop {
            let [src, dst, scales, biases] = [SRC, DST, SCALE, BIAS].map(|operand| {
                let base = if is_in_scratch[operand] { scratch } else { own[operand] };
                Pitched {
                    start: base.wrapping_offset(walk.at[operand]),
                    pitch: rows.steps[operand],
                }
            });
            let rows =
                Rows { len: row.len, count: rows.len, src, dst, scales, biases, prefetch_distance };
            // SAFETY: the contract of `run_box`. The passes' first loop is contiguous.
            unsafe { converter.run(&rows) };
            if !walk.advance() {
                return;
            }
        }
    }

    fn finish_streaming(&mut self) {
        if let Some(streamer) = self.streamer.take() {
            // SAFETY: the field's invariant, and C2.
            unsafe { self.plan.task.tier.dispatch::<Finish>()(streamer) };
        }
    }
}
