//! A tile of one shape, as the tables that kernels follow.

use std::ops::Range;

use smallvec::SmallVec;

use crate::hardware::LINE;
use crate::request::nest::{Axis, count, offsets};

/// How many of a tile's axes are its pixel, how many of the next its rows, and how many of the
/// next its segment. The segment and all that follow are its columns.
#[derive(Clone, Copy, Debug)]
pub struct Roles {
    pub pixel: usize,
    pub rows: usize,
    pub segment: usize,
}

impl Roles {
    pub fn pixel(self, shape: &[Axis]) -> &[Axis] {
        &shape[..self.pixel]
    }

    pub fn rows(self, shape: &[Axis]) -> &[Axis] {
        &shape[self.pixel..][..self.rows]
    }

    pub fn columns(self, shape: &[Axis]) -> &[Axis] {
        &shape[self.pixel + self.rows..]
    }

    pub fn segment(self, shape: &[Axis]) -> &[Axis] {
        &self.columns(shape)[..self.segment]
    }
}

/// Columns that a kernel fills at once, and the runs that those then drain as.
#[derive(Clone, Debug)]
pub struct Strip {
    pub columns: Range<usize>,
    pub runs: Range<usize>,
}

/// Columns of a strip that continue each other in the destination.
#[derive(Clone, Copy, Debug)]
pub struct Run {
    pub at: isize,
    pub len: u32,
    /// Where its end is held when it is streamed. The run that continues it should have the same.
    pub slot: u32,
}

#[derive(Clone, Debug)]
pub struct Tables {
    pub height: usize,
    /// The source offset of each row. Empty if the kernel steps through one axis by itself.
    pub rows: Vec<isize>,
    /// The greatest source offset of a row.
    pub farthest_row: isize,
    /// The offset of each column, in the source and in the destination.
    pub reads: Vec<isize>,
    pub targets: Vec<isize>,
    /// The offset of each column of a strip in a stage. Empty if the kernel writes none.
    pub staged: Vec<isize>,
    /// The columns of a segment.
    pub segment: usize,
    pub strips: SmallVec<[Strip; 1]>,
    /// Empty if nothing is drained.
    pub runs: Vec<Run>,
    /// Whether the runs are whole cache lines, if the tile starts on one.
    pub whole_lines: bool,
    /// How many lines of the next tile are prefetched with each strip, on each side.
    pub prefetches_per_strip: [usize; 2],
}

impl Tables {
    /// The offsets of a tile that is one strip, and is written directly.
    pub fn new(shape: &[Axis], roles: Roles, row_table: bool) -> Self {
        let rows = roles.rows(shape);
        let columns = roles.columns(shape);
        Self {
            height: count(rows),
            rows: if row_table { offsets(rows, |axis| axis.src) } else { Vec::new() },
            farthest_row: rows.iter().map(|axis| axis.src.max(0) * (axis.len as isize - 1)).sum(),
            reads: offsets(columns, |axis| axis.src),
            targets: offsets(columns, |axis| axis.dst),
            staged: Vec::new(),
            segment: count(roles.segment(shape)),
            strips: SmallVec::from_buf([Strip { columns: 0..count(columns), runs: 0..0 }]),
            runs: Vec::new(),
            whole_lines: false,
            prefetches_per_strip: [0; 2],
        }
    }

    /// The columns of the widest strip.
    pub fn strip_width(&self) -> usize {
        self.strips.iter().map(|strip| strip.columns.len()).max().unwrap_or(0)
    }

    /// Cuts strips of about `size` columns: whole segments, or at least `least` columns of one.
    pub fn cut_strips(&mut self, size: usize, least: usize) {
        let (period, size, least) = match 3 * size < 2 * self.segment {
            true => (self.segment, size, least),
            false => (self.reads.len(), (size / self.segment).max(1) * self.segment, 1),
        };
        self.strips.clear();
        for mut start in (0..self.reads.len()).step_by(period) {
            let last = start + period;
            while start < last {
                let end = if start + size + least > last { last } else { start + size };
                self.strips.push(Strip { columns: start..end, runs: 0..0 });
                start = end;
            }
        }
    }

    /// Lists the runs of each strip, given the bytes of a column.
    pub fn list_runs(&mut self, column: usize) {
        for strip in &mut self.strips {
            let first = self.runs.len();
            for &at in &self.targets[strip.columns.clone()] {
                let is_in_strip = self.runs.len() > first;
                let slot = match self.runs.last_mut() {
                    Some(run) if run.at + run.len as isize == at => {
                        if is_in_strip {
                            run.len += column as u32;
                            continue;
                        }
                        run.slot
                    }
                    last => last.map_or(0, |run| run.slot + 1),
                };
                self.runs.push(Run { at, len: column as u32, slot });
            }
            strip.runs = first..self.runs.len();
        }
        let bits = self.runs.iter().fold(0, |bits, run| bits | run.at as usize | run.len as usize);
        self.whole_lines = bits.is_multiple_of(LINE);
    }
}
