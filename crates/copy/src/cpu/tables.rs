//! A tile of one size as tables: what a kernel reads, where its results go, and how they drain.
//!
//! Each *read* of a kernel fills a fixed number of *slots*, one column each.

use std::ops::Range;

use super::kernels::{Kernel, Reads};
use super::pieces::Pieces;
use super::prefetch;
use super::simd::{LANE, LINE};
use super::stage::{self, Image};
use super::task::{MOST_ENTRIES, Task};
use super::tile::Tile;
use crate::nest::{Offset, count, offsets};

/// About how many bytes are prefetched, rearranged and drained in one turn.
const TURN: usize = 1024;
/// About how many bytes a strip holds, so that two stay in the first-level cache.
const STRIP: usize = 8 << 10;

/// The target of a slot whose column an earlier read has. No byte may stream twice.
const REPEATED: isize = isize::MIN;

/// Some reads of a tile, which fill the stage once.
#[derive(Clone, Debug)]
pub struct Strip {
    pub turns: Range<usize>,
    pub runs: Range<usize>,
}

#[derive(Clone, Debug, Default)]
pub struct Tables {
    pub tile: Tile,
    /// The source offset of each row, if the kernel wants them.
    pub rows: Vec<isize>,
    /// The source offset of each read.
    pub reads: Vec<isize>,
    /// Where each slot of each read goes, in the stage or else in the destination.
    pub targets: Vec<isize>,
    /// Where the reads end at the latest, if that may be past the tile's last cell.
    pub overhang: Option<isize>,
    /// What is left to drain, from the stage or else from the source, and the bytes of each.
    pub runs: Vec<Offset>,
    pub run: usize,
    /// Whether every run is whole cache lines.
    pub whole_lines: bool,
    pub stage_bytes: usize,
    pub strips: Vec<Strip>,
    /// The rows and the reads of each turn.
    pub turns: Vec<[Range<usize>; 2]>,
    /// The cache lines to ask for ahead of time, in the source and in the destination.
    pub ahead: [Vec<isize>; 2],
}

impl Tables {
    /// The tables for `tile`, or `None` if the kernel's windows do not suit it after all.
    pub fn new(tile: Tile, kernel: &Kernel, task: &Task<'_>) -> Option<Self> {
        let (ahead, run) = (prefetch::lines(&tile, kernel, task), tile.depth());
        let mut tables = Self { tile, ahead, run, ..Self::default() };
        if kernel.row_table {
            tables.rows = offsets(tables.tile.rows()).into_iter().map(|row| row.src).collect();
        }

        // Columns that join must share the stage. Others can take turns in it, as can those that
        // are a few whole lines by themselves.
        let apart =
            kernel.stores.need_alignment() && run >= 4 * LINE && task.on_lines([run as isize]);
        let image = || Image::new(&tables.tile, kernel.joins_columns(), kernel.stores.carry());
        let joined = (kernel.is_staged() && !apart).then(image).filter(|image| image.run > run);
        let in_strips = kernel.is_staged() && joined.is_none();
        let columns = match joined {
            Some(image) => {
                (tables.runs, tables.run, tables.stage_bytes) =
                    (image.runs(), image.run, image.bytes);
                image.columns()
            }
            None => offsets(tables.tile.columns()),
        };

        let mut overhangs = kernel.overhangs;
        match kernel.reads {
            Reads::Windows(slots) => {
                overhangs = tables.place_windows(&columns, slots, task.gaps_readable, in_strips)?;
            }
            Reads::Groups(slots) => {
                tables.reads = columns.iter().step_by(slots).map(|column| column.src).collect();
                tables.targets = columns.iter().map(|column| column.dst).collect();
            }
            Reads::InPlace => tables.runs = columns,
        }
        let end = || Pieces::span(&tables.tile.axes, tables.tile.cell).end + LANE as isize;
        tables.overhang = overhangs.then(end);

        if in_strips {
            tables.cut_strips(kernel, task.far);
        } else {
            tables.add_strip(kernel, task.far, 0..tables.reads.len(), 0..tables.runs.len());
        }
        // The walk keeps to lines if the stores say so, but a tile at the edge need not.
        let places = tables.runs.iter().map(|run| run.dst).chain([tables.run as isize]);
        tables.whole_lines = kernel.stores.need_alignment() && task.on_lines(places);
        Some(tables)
    }

    /// Covers the columns with windows of one lane, and says whether any sticks out past them.
    ///
    /// A window that would is moved back over its neighbour instead, where it can be. In strips
    /// that wastes the slots that it repeats, so it is done only to keep out of the gaps.
    fn place_windows(
        &mut self,
        columns: &[Offset],
        slots: usize,
        gaps_readable: bool,
        in_strips: bool,
    ) -> Option<bool> {
        let cell = self.tile.cell as isize;
        let end = Pieces::span(self.tile.columns(), self.tile.cell).end;
        let adjacent =
            |window: &[Offset]| window.windows(2).all(|two| two[1].src - two[0].src == cell);
        let is_full = |&start: &usize| {
            slots * cell as usize == LANE && columns[start..].get(..slots).is_some_and(adjacent)
        };
        let (mut next, mut overhangs) = (0, false);
        self.reads.reserve(columns.len() / slots + 1);
        self.targets.reserve(columns.len() + slots);
        while next < columns.len() {
            let done = if in_strips { next } else { 0 };
            if !gaps_readable || columns[next].src + LANE as isize > end {
                let movable = !(gaps_readable && in_strips);
                match (next.saturating_sub(slots - 1)..=next).rev().find(is_full) {
                    Some(start) if movable => next = start,
                    _ if gaps_readable => overhangs = true,
                    _ => return None,
                }
            }
            let first = columns[next];
            self.reads.push(first.src);
            self.targets.extend((0..slots as isize).map(|slot| {
                let column =
                    columns.get(next).filter(|column| column.src == first.src + slot * cell);
                next += usize::from(column.is_some());
                if next <= done { REPEATED } else { column.unwrap_or(&first).dst }
            }));
            // Overlapping sources can leave most slots empty.
            if self.targets.len() > 4 * MOST_ENTRIES {
                return None;
            }
        }
        Some(overhangs)
    }

    /// Moves the targets from the destination to the stage, and adds a run for each to get there.
    fn cut_strips(&mut self, kernel: &Kernel, far: bool) {
        let (slots, carry) = (self.targets.len() / self.reads.len(), kernel.stores.carry());
        let pitch = stage::pitch(carry + self.run + kernel.overrun);
        let spare = if self.targets.contains(&REPEATED) { pitch } else { 0 };
        // Rows that share a few sets of the second-level cache must be used up one by one, and
        // widened cells would leave each strip with parts of lines.
        let crowded = self.tile.rows().iter().any(|row| row.src != 0 && row.src % (64 << 10) == 0);
        let width = match far && !crowded && kernel.overrun == 0 {
            true => (STRIP * self.reads.len() / self.tile.bytes()).max(1),
            false => self.reads.len(),
        };
        let width = width.next_multiple_of(kernel.grain[1]);
        for left in (0..self.reads.len()).step_by(width) {
            let (reads, runs) = (left..self.reads.len().min(left + width), self.runs.len());
            for targets in self.targets[reads.start * slots..reads.end * slots].chunks_mut(slots) {
                let first = targets[0];
                for slot in 0..slots {
                    if targets[slot] == REPEATED {
                        targets[slot] = 0;
                    } else if slot > 0 && targets[slot] == first {
                        targets[slot] = targets[0];
                    } else {
                        let src = (spare + carry + (self.runs.len() - runs) * pitch) as isize;
                        self.runs
                            .push(Offset { src, dst: std::mem::replace(&mut targets[slot], src) });
                    }
                }
            }
            self.stage_bytes = self.stage_bytes.max(spare + (self.runs.len() - runs) * pitch);
            self.add_strip(kernel, far, reads, runs..self.runs.len());
        }
    }

    /// Shares a strip out between turns. One is enough if nothing else has to overlap with it.
    fn add_strip(&mut self, kernel: &Kernel, far: bool, reads: Range<usize>, runs: Range<usize>) {
        let (height, first) = (count(self.tile.rows()), self.turns.len());
        let (mut tall, mut wide) = (height, reads.len().max(1));
        if far && (kernel.prefetch || !runs.is_empty()) {
            let row = self.tile.bytes().div_ceil(height * self.reads.len().max(1));
            let read = row * kernel.grain[0].min(height);
            wide = TURN.div_ceil(read).next_multiple_of(kernel.grain[1]).min(wide);
            tall = kernel.grain[0] * (TURN / (read * wide)).max(1);
        }
        for top in (0..=height.saturating_sub(kernel.block)).step_by(tall) {
            let bottom = if top + tall + kernel.block > height { height } else { top + tall };
            let across = (reads.start..reads.end.max(1)).step_by(wide);
            self.turns.extend(across.map(|left| [top..bottom, left..reads.end.min(left + wide)]));
        }
        self.strips.push(Strip { turns: first..self.turns.len(), runs });
    }
}
