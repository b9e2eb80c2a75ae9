//! The passes that convert one box.
//!
//! Any operand that does not lie as the conversion loop's [rows](super::rows) do gets a stage in scratch:
//!
//! ```text
//! gather   copy the source, the scales and the biases into their stages, if they have any
//! convert  run the conversion loop over the rows
//! scatter  copy the result out of its stage, if it has one
//! drain    if the copy streams, all of that wrote one more stage, which now goes to the destination
//! ```

use std::fmt;

use restride_convert::{Converter, Recipe, Step};

use super::footprint::Footprint;
use super::rows::{ConversionTask, DST, SCALE, SRC, padded};
use super::schedule::Schedule;
use super::tables::Run;
use super::task::Task;
use crate::candidate::Candidate;
use crate::hardware::{LINE, WAYS};
use crate::request::loops::{Loop, Loops, merge, trips};
use crate::request::nest::{Axis, Nest, Offset, Sizes, count};
use crate::sort::sort_axes;

/// A copy into a stage, out of one, or between two.
#[derive(Debug)]
pub struct Move {
    pub operand: usize,
    /// Each of its sides counts from the start of scratch if it lies there, and otherwise from the
    /// operand's first element in the box.
    pub schedule: Schedule,
    pub is_in_scratch: [bool; 2],
    /// For factors that lack the working type: the cast, where in scratch it reads and writes, and
    /// how many elements.
    pub cast: Option<(Converter, [usize; 2], usize)>,
}

/// Runs of one length that stream from scratch to the destination.
#[derive(Debug)]
pub struct Drain {
    /// Where the first lies in scratch, and the bytes between one and the next there.
    pub stage: usize,
    pub padding: usize,
    /// They count from the box's first element.
    pub runs: Vec<Run>,
    /// The lines of an upcoming box's source, if the drain prefetches those.
    pub prefetch: Vec<isize>,
    /// Whether it prefetches them into the first-level cache, and not the second.
    pub first_level: bool,
}

#[derive(Debug)]
pub struct Passes {
    /// In order, before the conversion. Those of one operand follow each other.
    pub gathers: Vec<Move>,
    pub converter: Converter,
    /// The loops of the conversion: along a row, over rows, and any others. There are at least two.
    pub loops: Loops<4>,
    /// Where each operand of the conversion starts, counted as a [`Move`]'s sides are.
    pub start: [isize; 4],
    pub is_in_scratch: [bool; 4],
    /// In order, after the conversion.
    pub scatters: Vec<Move>,
    pub drain: Option<Drain>,
    /// Whether each pass prefetches what it reads or writes outside scratch.
    pub prefetches: bool,
    pub scratch_bytes: usize,
}

/// Hands out stages. Each has a spare line on both sides, which vectors may read.
struct Scratch(usize);

impl Scratch {
    fn take(&mut self, bytes: usize) -> usize {
        let start = self.0;
        self.0 += bytes.next_multiple_of(LINE) + LINE;
        start
    }
}

/// Builds the passes of one box.
struct Builder<'a> {
    task: &'a ConversionTask,
    is_reused: bool,
    scratch: Scratch,
    /// Where each operand now starts, and whether that is in scratch.
    start: [isize; 4],
    is_in_scratch: [bool; 4],
    /// The moves of each side so far, the one nearest to memory first.
    moves: [Vec<Move>; 2],
}

impl Builder<'_> {
    fn footprint(&self, shape: &Loops<4>, operand: usize, gap: usize) -> Footprint {
        let axes =
            shape.iter().map(|each| Axis { len: each.len, src: each.steps[operand], dst: 0 });
        Footprint::source(axes, self.task.size(operand), gap)
    }

    /// Puts an operand in a new stage of `len` elements, with these strides. It gives the stage's
    /// place, and the move between that and where the operand was.
    fn restage(
        &mut self,
        loops: &mut Loops<4>,
        operand: usize,
        strides: &[isize],
        len: usize,
    ) -> (usize, Move) {
        let size = self.task.size(operand);
        let stage = self.scratch.take(len * size);
        let mut ends = Offset { src: self.start[operand], dst: stage as isize };
        let mut axes = Vec::new();
        for (each, &stride) in loops.iter_mut().zip(strides) {
            let step = stride * size as isize;
            ends.dst -= step.min(0) * (each.len as isize - 1);
            axes.extend((step != 0).then_some(Axis {
                len: each.len,
                src: each.steps[operand],
                dst: step,
            }));
            each.steps[operand] = step;
        }
        let mut is_in_scratch = [self.is_in_scratch[operand], true];
        self.start[operand] = ends.dst;
        self.is_in_scratch[operand] = true;
        if operand == DST {
            axes.iter_mut().for_each(|axis| std::mem::swap(&mut axis.src, &mut axis.dst));
            std::mem::swap(&mut ends.src, &mut ends.dst);
            is_in_scratch.reverse();
        }
        let cell =
            Nest { axes: Default::default(), cell: size, sizes: Sizes::both(1), start: ends };
        let schedule = Schedule::new(&Task {
            nest: &cell.with_loops(ends, axes),
            tier: self.task.tier,
            gaps_readable: is_in_scratch[0] || operand == SRC && self.task.gaps_readable,
            is_reused: self.is_reused,
            candidate: Candidate::Direct,
        });
        (stage, Move { operand, schedule, is_in_scratch, cast: None })
    }

    /// Gives a side a stage that holds its runs as they are, a padded pitch apart.
    fn mirror(&mut self, shape: &mut Loops<4>, side: usize, run: usize) -> (usize, Move) {
        let size = self.task.size(side);
        let mut order = Vec::from_iter((0..shape.len()).filter(|&i| shape[i].steps[side] != 0));
        sort_axes(&mut order, |&i| shape[i].steps[side].unsigned_abs());
        let mut strides = vec![0; shape.len()];
        let mut len = 1;
        for i in order {
            len = if len * size == run { padded(run) / size } else { len };
            strides[i] = len as isize * shape[i].steps[side].signum();
            len *= shape[i].len;
        }
        self.restage(shape, side, &strides, len)
    }

    /// Gives factors the working type, in a second stage.
    fn cast_factors(&mut self, loops: &mut Loops<4>, gather: &mut Move, stage: usize, len: usize) {
        let Self { task, .. } = *self;
        let operand = gather.operand;
        let working = task.recipe.working;
        let recipe = Recipe::plain(task.types[operand], working);
        gather.cast = Converter::new(recipe, task.tier.instructions()).map(|cast| {
            let converted = self.scratch.take(len * working.size());
            self.start[operand] = converted as isize;
            let rescale =
                |step: isize| step / task.size(operand) as isize * working.size() as isize;
            loops.iter_mut().for_each(|each| each.steps[operand] = rescale(each.steps[operand]));
            (cast, [stage, converted], len)
        });
    }
}

impl Passes {
    /// The passes of a box that has these loops. `is_reused` says whether there are many like it.
    pub fn new(
        task: &ConversionTask,
        mut shape: Loops<4>,
        candidate: Candidate,
        is_reused: bool,
    ) -> Self {
        let mut builder = Builder {
            task,
            is_reused,
            scratch: Scratch(LINE),
            start: [0; 4],
            is_in_scratch: [false; 4],
            moves: Default::default(),
        };
        let [read, written] = [SRC, DST].map(|side| builder.footprint(&shape, side, 0));
        let streams = candidate.streams() && task.tier.streams() && written.run >= 2 * LINE;
        // A drain prefetches a line for each that it stores, and then the rest in a burst. That is
        // worse than the loop's own prefetches for a wider source, unless that has many runs.
        let has_few_runs = count(&read.rest) <= WAYS;
        let drain_prefetches = streams && (task.size(SRC) <= task.size(DST)) == has_few_runs;
        let prefetch = if drain_prefetches {
            builder.footprint(&shape, SRC, LINE).lines()
        } else {
            Vec::new()
        };
        let drain = streams.then(|| {
            let run = |(at, slot)| Run { at, len: written.run as u32, slot };
            let runs = Vec::from_iter(written.starts().zip(0..).map(run));
            let (stage, _) = builder.mirror(&mut shape, DST, written.run);
            let padding = padded(written.run) - written.run;
            Drain { stage, padding, runs, prefetch, first_level: has_few_runs }
        });
        // A transpose would visit many runs in turn, which no prefetcher follows. So it gets a copy.
        let is_staged = task.row_order(&shape).is_staged;
        for (side, footprint) in [(SRC, read), (DST, written)] {
            let crosses =
                is_staged[side] && footprint.run >= 4 * LINE && count(&footprint.rest) > WAYS;
            if crosses && candidate != Candidate::Direct && !builder.is_in_scratch[side] {
                let (_, mirror) = builder.mirror(&mut shape, side, footprint.run);
                builder.moves[side].push(mirror);
            }
        }

        let order = task.row_order(&shape);
        let mut loops = order.loops.clone();
        builder.start.iter_mut().zip(order.start).for_each(|(start, flipped)| *start += flipped);
        for operand in (0..4).filter(|&operand| order.is_staged[operand]) {
            let (strides, len) = order.stage_strides(task, operand);
            let (stage, mut staging) = builder.restage(&mut loops, operand, &strides, len);
            if operand >= SCALE {
                builder.cast_factors(&mut loops, &mut staging, stage, len);
            }
            builder.moves[usize::from(operand == DST)].push(staging);
        }
        merge(&mut loops);
        // The conversion loop takes the first of these as one contiguous row.
        assert!(loops.first().is_none_or(|row| row.len >= trips(&order.loops[..order.row])));
        loops.resize(loops.len().max(2), Loop::ONCE);

        let recipe = Recipe { per_element: order.per_element, ..task.recipe };
        let Builder {
            scratch: Scratch(used),
            start,
            is_in_scratch,
            moves: [gathers, mut scatters],
            ..
        } = builder;
        scatters.reverse();
        Self {
            gathers,
            converter: Converter::new(recipe, task.tier.instructions())
                .expect("a cast changes bytes"),
            loops,
            start,
            is_in_scratch,
            scatters,
            drain,
            prefetches: candidate != Candidate::Direct && !drain_prefetches,
            scratch_bytes: if used > LINE { used } else { 0 },
        }
    }
}

impl fmt::Display for Passes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let kernel = |schedule: &Schedule| match schedule {
            Schedule::Loops(loops) => loops.to_string(),
            Schedule::Tiles(tiles) => format!("tiles of {}", tiles.kernel),
        };
        for Move { operand, schedule, .. } in &self.gathers {
            let name = ["source", "", "scales", "biases"][*operand];
            writeln!(f, "gather   the {name}, by {}", kernel(schedule))?;
        }
        let Recipe { from, to, step, .. } = *self.converter.recipe();
        let scaled = if step == Step::Keep { "" } else { ", with scale and bias" };
        write!(f, "convert  {from} to {to}{scaled}, in rows of {}", self.loops[0].len)?;
        for Move { schedule, .. } in &self.scatters {
            write!(f, "\nscatter  by {}", kernel(schedule))?;
        }
        match &self.drain {
            Some(drain) => write!(f, "\ndrain    in runs of {} bytes", drain.runs[0].len),
            None => Ok(()),
        }
    }
}
