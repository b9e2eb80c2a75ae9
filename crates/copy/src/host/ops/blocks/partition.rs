//! Cutting blocks into boxes that fit the cache.

use std::hash::Hash;
use std::ops::Range;

use restride_layout::Layout;

use crate::boxes::{Boxes, PerAxis, Ranges, memory_order};
use crate::candidate::Candidate;
use crate::error::Result;
use crate::hardware::SCRATCH;
use crate::host::ops::share::{share, try_workload};
use crate::host::workload::Workload;
use crate::request::blocks::Blocks;
use crate::tuning::Tuning;

/// The most values of a box that is staged or read twice.
pub const ROOM: usize = SCRATCH / 2;
/// The most blocks of a box. Each takes a few dozen bytes of tables.
const MOST_BLOCKS: usize = 4 << 10;
/// A box has runs of this many values in its destination, before it grows along its source. It
/// cuts a long block at multiples of this, if the axis is one.
const RUN: usize = 256;

/// A partition of the values into boxes that are made of whole units, and split no pair.
pub struct Partition<'a> {
    blocks: &'a Blocks,
    unit: PerAxis<usize>,
    boxes: Boxes,
    /// Whether each unit is made of whole blocks.
    pub has_whole_blocks: bool,
}

impl<'a> Partition<'a> {
    pub fn new(blocks: &'a Blocks, room: usize, [src, dst]: [&Layout; 2]) -> Self {
        let paired = |mut unit: PerAxis<usize>| {
            if let Some(last) = unit.last_mut().filter(|last| blocks.is_paired() && **last % 2 == 1)
            {
                *last *= 2;
            }
            unit
        };
        let mut unit = paired(blocks.block.clone());
        let has_whole_blocks = unit.iter().product::<usize>() <= room;
        if !has_whole_blocks {
            let last = blocks.shape.last().map_or(1, |len| 1 << len.trailing_zeros());
            unit.fill(1);
            unit.last_mut().into_iter().for_each(|unit| *unit = RUN.min(last));
        }
        let len: usize = unit.iter().product();
        let most = (room / len).min(if has_whole_blocks { MOST_BLOCKS } else { usize::MAX });
        let units = PerAxis::from_iter(
            blocks.shape.iter().zip(&unit).map(|(len, &unit)| len.div_ceil(unit)),
        );
        let by_source = memory_order(src);
        let by_destination = memory_order(dst);
        let run = by_destination.first().map_or(1, |&axis| RUN.div_ceil(unit[axis]));
        let boxes = Boxes::new(&units, &by_source)
            .grown(&by_destination, run.min(most))
            .grown(&by_source, most);
        Self { blocks, unit, boxes, has_whole_blocks }
    }

    /// Calls `work` with the indices of each box, on as many threads as `traffic` is worth.
    pub fn each(
        &self,
        traffic: usize,
        work: impl Fn(&[Range<usize>], Tuning) -> Result<()> + Sync,
    ) -> Result<()> {
        if self.boxes.count() == 1 {
            return work(&self.blocks.whole(), Tuning::current());
        }
        share(self.boxes.count(), traffic, |number, tuning| {
            work(&self.ranges(number), tuning.without_trials())
        })
    }

    /// Calls `work` with each box and a way to store it, which is timed among work of this `kind`.
    pub fn each_on_trial(
        &self,
        traffic: usize,
        kind: impl Hash,
        work: impl Fn(&[Range<usize>], Tuning, Candidate) -> Result<()> + Sync,
    ) -> Result<()> {
        let tuning = Tuning::current();
        if self.boxes.count() == 1 || tuning.is_cached(traffic) {
            return self.each(traffic, |ranges, tuning| work(ranges, tuning, Candidate::Direct));
        }
        let offered = [Candidate::Prefetched, Candidate::Staged];
        let workload = Workload::new(self.boxes.count(), traffic, &offered, kind, tuning);
        let alone = tuning.with_max_threads(1).without_trials();
        try_workload(&workload, |mut numbers, candidate| {
            numbers.try_for_each(|number| work(&self.ranges(number), alone, candidate))
        })
    }

    fn ranges(&self, number: usize) -> Ranges {
        let axes = self.boxes.ranges(number).into_iter().zip(&self.unit).zip(&self.blocks.shape);
        axes.map(|((units, unit), &len)| units.start * unit..len.min(units.end * unit)).collect()
    }
}
