//! Running the passes of a copy that converts, box by box.

use std::ops::Range;

use restride_convert::{Pitched, Rows, with_default_float_mode};
use smallvec::SmallVec;

use super::buffers::Buffers;
use super::drain::Backlog;
use super::prefetch::PrefetchList;
use super::schedule::Repeated;
use super::scratch::with_scratch;
use super::stream::{Finish, Streamer};
use crate::candidate::Candidate;
use crate::hardware::{FIRST_LEVEL_TILE, PREFETCH_DISTANCE};
use crate::host::plan::{ConversionPlan, DST, Drain, Move, Passes, SRC};
use crate::request::loops::{Walk, trips};
use crate::request::nest::Offset;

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
    let steps = plan.walk.first().map_or([0; 4], |first| first.steps);
    let operands = |at: [isize; 4]| [0, 1, 2, 3].map(|i| starts[i].wrapping_offset(at[i]));
    let mut left = boxes.len();
    with_default_float_mode(|| {
        while left > 0 {
            let passes = plan.passes(&walk.index, candidate);
            // Boxes of one shape share their scratch, and whatever is still staged in it.
            runner.staged = None;
            with_scratch(passes.scratch_bytes, |scratch| {
                loop {
                    let first = operands(walk.at);
                    let len = plan.series_len(&walk.index).min(left);
                    left -= len;
                    walk.skip(len - 1);
                    walk.advance();
                    let series = Series { first, steps, len, after: operands(walk.at) };
                    // SAFETY: the caller's contract, and these are the passes of those boxes.
                    unsafe { runner.run_series(passes, &series, scratch) };
                    if left == 0 || !std::ptr::eq(passes, plan.passes(&walk.index, candidate)) {
                        break;
                    }
                }
            });
        }
    });
    runner.finish_streaming();
}

/// Boxes of one shape, evenly spaced. Their passes are set up once.
struct Series {
    /// The operands of the first box, and the bytes from each to that of the next.
    first: [*const u8; 4],
    steps: [isize; 4],
    len: usize,
    /// The operands of the box that follows the last.
    after: [*const u8; 4],
}

impl Series {
    #[inline(always)]
    fn operand(&self, number: usize, operand: usize) -> *const u8 {
        match number < self.len {
            true => self.first[operand].wrapping_offset(number as isize * self.steps[operand]),
            false => self.after[operand],
        }
    }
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
    /// # Safety
    /// The contract of `run_boxes`, for these boxes. Scratch has room for their passes.
    #[inline]
    unsafe fn run_series(&mut self, passes: &Passes, series: &Series, scratch: *mut u8) {
        let prepare = |each| (each, self.prepare(passes, each, series.first, scratch));
        let gathers: SmallVec<[_; 2]> = passes.gathers.iter().map(prepare).collect();
        let scatters: SmallVec<[_; 2]> = passes.scatters.iter().map(prepare).collect();
        let staged = self.staged.replace([0, 1, 2, 3].map(|i| series.operand(series.len - 1, i)));

        let Passes { converter, loops, start, is_in_scratch, .. } = passes;
        let [row, rows] = [loops[0], loops[1]];
        let mut walk = Walk::new(&loops[2..], *start, 0);
        let bases = [0, 1, 2, 3].map(|i| match is_in_scratch[i] {
            true => (scratch.cast_const(), 0),
            false => (series.first[i], series.steps[i]),
        });
        let distances = [SRC, DST].map(|side| self.prefetch_distance(passes, side));
        let widest = self.plan.task.size(SRC).max(self.plan.task.size(DST));
        // How many boxes ahead it prefetches.
        let lead = PREFETCH_DISTANCE.div_ceil(trips(loops) * widest);

        for number in 0..series.len {
            let run_move = |(each, prepared): &(&Move, Repeated<'_>)| {
                let moved = number as isize * series.steps[each.operand];
                let [src, dst] = each.is_in_scratch.map(|is| if is { 0 } else { moved });
                // SAFETY: the caller's contract. The passes' stages lie in scratch and apart from
                // each other, and each is written before it is read.
                unsafe {
                    prepared.run(Offset { src, dst });
                    if let Some((cast, [from, to], len)) = &each.cast {
                        cast.run(&Rows::single(scratch.add(*from), scratch.add(*to), *len));
                    }
                }
            };
            let is_stale = |operand: usize| match number {
                0 => staged.is_none_or(|old| old[operand] != series.first[operand]),
                _ => series.steps[operand] != 0,
            };
            gathers.iter().filter(|(each, _)| is_stale(each.operand)).for_each(run_move);

            let upcoming = |side: usize| series.operand(number + lead, side);
            let prefetch_distance = [SRC, DST].map(|side| {
                let own = series.operand(number, side);
                distances[side].unwrap_or(upcoming(side).addr().wrapping_sub(own.addr()) as isize)
            });
            loop {
                let [src, dst, scales, biases] = [0, 1, 2, 3].map(|i| Pitched {
                    start: bases[i].0.wrapping_offset(number as isize * bases[i].1 + walk.at[i]),
                    pitch: rows.steps[i],
                });
                let (len, count) = (row.len, rows.len);
                let rows = Rows { len, count, src, dst, scales, biases, prefetch_distance };
                // SAFETY: as above, and the passes' first loop is contiguous.
                unsafe { converter.run(&rows) };
                if !walk.advance() {
                    break;
                }
            }

            scatters.iter().for_each(run_move);
            if let Some(drain) = &passes.drain {
                let dst = series.operand(number, DST).cast_mut();
                // SAFETY: as above.
                unsafe { self.drain(drain, scratch, dst, upcoming(SRC)) };
            }
        }
    }

    /// A move of the box that has these operands.
    fn prepare<'a>(
        &self,
        passes: &Passes,
        Move { operand, schedule, is_in_scratch, .. }: &'a Move,
        operands: [*const u8; 4],
        scratch: *mut u8,
    ) -> Repeated<'a> {
        let [src, dst] =
            is_in_scratch.map(|is| if is { scratch } else { operands[*operand].cast_mut() });
        let scratch_end = scratch.wrapping_add(passes.scratch_bytes);
        let src_end = if is_in_scratch[0] { scratch_end } else { self.src_end };
        let prefetches = passes.prefetches && *is_in_scratch != [true; 2];
        let candidate = if prefetches { Candidate::Prefetched } else { Candidate::Direct };
        Repeated::new(schedule, Buffers { src, dst, src_end }, candidate)
    }

    /// How far ahead the conversion loop prefetches, in the later rows of a large box. A small box
    /// gives `None`, and prefetches an upcoming one.
    #[inline]
    fn prefetch_distance(&self, passes: &Passes, side: usize) -> Option<isize> {
        let [row, rows] = [passes.loops[0], passes.loops[1]];
        match self.plan.task.size(side) {
            _ if !passes.prefetches || passes.is_in_scratch[side] => Some(0),
            size if trips(&passes.loops) * size <= FIRST_LEVEL_TILE => None,
            size if row.len * size > PREFETCH_DISTANCE => Some(PREFETCH_DISTANCE as isize),
            size => Some(
                rows.steps[side].wrapping_mul(PREFETCH_DISTANCE.div_ceil(row.len * size) as isize),
            ),
        }
    }

    /// Streams a box from scratch to `dst`, and prefetches the source of the box at `upcoming`.
    ///
    /// # Safety
    /// As for `run_series`, and the box's passes have filled the drain's stage.
    #[inline]
    unsafe fn drain(&mut self, drain: &Drain, scratch: *mut u8, dst: *mut u8, upcoming: *const u8) {
        let Drain { stage, padding, ref runs, ref prefetch, first_level } = *drain;
        if self.streamer.as_ref().is_some_and(|streamer| streamer.lines.len() < runs.len()) {
            self.finish_streaming();
        }
        let backlog = Backlog {
            stage: scratch.wrapping_add(stage),
            padding,
            runs,
            dst,
            first_slot: 0,
            has_whole_lines: false,
            upcoming: PrefetchList { base: upcoming, lines: prefetch, first_level },
        };
        let streamer = self.streamer.get_or_insert_with(|| Streamer::new(runs.len()));
        // SAFETY: the caller's contract.
        unsafe { backlog.drain(streamer, self.plan.task.tier) };
    }

    fn finish_streaming(&mut self) {
        if let Some(streamer) = self.streamer.take() {
            // SAFETY: the field's invariant, and C2.
            unsafe { self.plan.task.tier.dispatch::<Finish>()(streamer) };
        }
    }
}
