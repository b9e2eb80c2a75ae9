//! Cutting a nest into tiles.
//!
//! A tile is a matrix. Going down its *rows* walks the destination without a break. Going across
//! its *columns* stays as close as it can in the source. Either side may be made of several axes,
//! which is how many tiny ones add up to whole cache lines.

use super::simd::LINE;
use crate::nest::{Axes, Axis, Nest, Offset, count};

/// One side of a tile: some whole axes, and outside them a part of one more.
#[derive(Clone, Debug)]
pub struct Side {
    /// Innermost first, and never empty.
    axes: Axes,
    /// How many trips of the last axis go into each part but the last.
    chunk: usize,
    pub parts: usize,
}

/// How long a side should be.
#[derive(Clone, Copy)]
pub struct Goal {
    pub len: usize,
    /// Lengths that are multiples of this are best, and no part of several is shorter.
    pub block: usize,
}

impl Side {
    fn new(mut axes: Axes, goal: Goal) -> Self {
        if axes.is_empty() {
            axes.push(Axis::ONCE);
        }
        let (len, inner) = (axes[axes.len() - 1].len, count(&axes[..axes.len() - 1]));
        let (wanted, least) = (goal.len.div_ceil(inner), goal.block.div_ceil(inner));
        // Rounding to nearest lets a side stretch by half, rather than leave a sliver.
        let mut chunk = len.div_ceil(((len + wanted / 2) / wanted).max(1)).max(least);
        let multiple = goal.block / gcd(goal.block, inner);
        if multiple <= wanted {
            chunk = chunk.next_multiple_of(multiple);
        }
        Self { axes, chunk: chunk.min(len), parts: len.saturating_sub(least) / chunk + 1 }
    }

    fn split(&self) -> Axis {
        self.axes[self.axes.len() - 1]
    }

    /// The axes of one part. The last part takes whatever the others leave.
    pub fn part(&self, last: bool) -> Axes {
        let len = if last { self.split().len - (self.parts - 1) * self.chunk } else { self.chunk };
        let mut axes = self.axes.clone();
        axes[self.axes.len() - 1].len = len;
        axes
    }

    /// The axes of the longest part.
    pub fn longest(&self) -> Axes {
        self.part(self.parts * self.chunk < self.split().len)
    }

    /// The loop over the parts.
    fn walk(&self) -> Axis {
        let (Axis { src, dst, .. }, steps) = (self.split(), self.chunk as isize);
        if self.parts == 1 {
            Axis::ONCE
        } else {
            Axis { len: self.parts, src: src * steps, dst: dst * steps }
        }
    }
}

fn gcd(a: usize, b: usize) -> usize {
    if b == 0 { a } else { gcd(b, a % b) }
}

/// Hands the axes of a nest to the sides of a tile.
#[derive(Clone)]
pub struct Tiler {
    pub cell: usize,
    /// The distance between cells in the destination, which is `cell` unless it has gaps.
    pub spacing: isize,
    /// Short axes that a kernel treats as part of each row.
    pub pixel: Axes,
    pub rows: Axes,
    pub columns: Axes,
    /// The axes that no side has taken, sorted by destination stride.
    pub free: Axes,
    start: Offset,
    /// The destination stride of an axis that would continue the rows.
    next_row: isize,
}

impl Tiler {
    pub fn new(nest: &Nest) -> Self {
        let spacing = nest.axes.first().map_or(nest.cell as isize, |axis| axis.dst);
        let (pixel, rows, columns) = Default::default();
        let free = nest.axes.clone();
        Self {
            cell: nest.cell,
            spacing,
            pixel,
            rows,
            columns,
            free,
            start: nest.start,
            next_row: spacing,
        }
    }

    /// Makes the cell itself the rows, in pieces of `size` bytes.
    pub fn unfold_cell(&mut self, size: usize) {
        self.rows.push(Axis { len: self.cell / size, src: size as isize, dst: size as isize });
        (self.next_row, self.cell, self.spacing) = (self.cell as isize, size, size as isize);
    }

    /// Takes the axis that continues the rows in the destination, if it is free.
    pub fn take_row(&mut self) -> Option<Axis> {
        let axis = self.free.remove(self.free.iter().position(|axis| axis.dst == self.next_row)?);
        self.next_row = axis.dst_end();
        self.rows.push(axis);
        Some(axis)
    }

    /// Takes the free axis that moves least in the source. Those that do not move come last.
    pub fn take_column(&mut self) -> Option<Axis> {
        let distance = |&i: &usize| self.free[i].src.unsigned_abs().wrapping_sub(1);
        let mut axis = self.free.remove((0..self.free.len()).min_by_key(distance)?);
        if (1 - LINE as isize..0).contains(&axis.src) {
            axis.flip(&mut self.start);
        }
        self.columns.push(axis);
        Some(axis)
    }

    /// Takes rows until there are `len`, or none continues them.
    pub fn grow_rows(&mut self, len: usize) {
        while count(&self.rows) < len && self.take_row().is_some() {}
    }

    /// Takes columns until the tile holds about `bytes`, and gives the rest to the outer loops.
    pub fn finish(mut self, rows: Goal, column_block: usize, bytes: usize) -> Tiling {
        const MOST_COLUMNS: usize = 1024;
        let unit = self.cell * count(&self.pixel);
        let rows = Side::new(std::mem::take(&mut self.rows), rows);
        let len = (bytes / (unit * count(&rows.longest())))
            .clamp(column_block, MOST_COLUMNS.max(column_block));
        while count(&self.columns) < len && self.take_column().is_some() {}
        // Axes that an earlier phase took, but that the tile has no room for, are free again.
        while self.columns.len() > 1 && count(&self.columns[..self.columns.len() - 1]) >= len {
            self.free.extend(self.columns.pop());
        }
        let columns = Side::new(self.columns, Goal { len, block: column_block });

        let mut axes = Axes::from_slice(&[rows.walk()]);
        let (mut next_row, mut free) = (self.next_row, self.free.clone());
        let by_source = |axis: &Axis| axis.src.unsigned_abs();
        while let Some(i) = free.iter().position(|axis| axis.dst == next_row) {
            next_row = free[i].dst_end();
            axes.push(free.remove(i));
        }
        free.sort_unstable_by_key(by_source);
        let mut down = Walk { rows: 0, columns: axes.len(), axes };
        down.axes.extend([columns.walk()].into_iter().chain(free));

        self.free.sort_unstable_by_key(by_source);
        let mut across =
            Walk { columns: 0, rows: 1, axes: Axes::from_slice(&[columns.walk(), rows.walk()]) };
        across.axes.extend(self.free);
        let Self { cell, spacing, pixel, start, next_row, .. } = self;
        Tiling { cell, unit, spacing, pixel, rows, columns, down, across, start, next_row }
    }
}

/// The loops over tiles, and which two of them step through the parts of the sides.
#[derive(Clone, Debug)]
pub struct Walk {
    pub axes: Axes,
    pub rows: usize,
    pub columns: usize,
}

/// The tiles of a nest, and the order in which they are visited.
#[derive(Clone, Debug)]
pub struct Tiling {
    pub cell: usize,
    /// The bytes that one row adds to each column.
    pub unit: usize,
    pub spacing: isize,
    pub pixel: Axes,
    pub rows: Side,
    pub columns: Side,
    /// The order that follows the destination, so that each tile finishes the cache lines that
    /// the one before began.
    pub down: Walk,
    /// The order that follows the source, which memory serves better.
    pub across: Walk,
    pub start: Offset,
    /// How far a column's destination has moved after all its rows.
    pub next_row: isize,
}

impl Tiling {
    /// Whether each column is contiguous in the destination.
    pub fn is_dense(&self) -> bool {
        self.spacing == self.cell as isize
    }

    /// Whether each column's destination begins where that of the one before it ends.
    pub fn columns_adjoin(&self) -> bool {
        self.rows.parts == 1 && self.columns.axes[0].dst == self.next_row
    }
}

/// The source bytes that some loops touch, as equal pieces.
pub struct Pieces {
    /// Where the first piece begins, relative to the loops' first cell.
    pub start: isize,
    pub len: usize,
    /// The loops over the pieces.
    pub rest: Axes,
}

impl Pieces {
    /// Joins cells into one piece wherever at most `gap` bytes lie between them.
    pub fn new(axes: impl IntoIterator<Item = Axis>, cell: usize, gap: usize) -> Self {
        let mut rest: Axes =
            axes.into_iter().filter(|axis| axis.len > 1 && axis.src != 0).collect();
        rest.sort_unstable_by_key(|axis| axis.src.unsigned_abs());
        let (mut start, mut len) = (0, cell);
        while rest.first().is_some_and(|axis| axis.src.unsigned_abs() <= len + gap) {
            let axis = rest.remove(0);
            let reach = axis.src * (axis.len as isize - 1);
            (start, len) = (start + reach.min(0), len + reach.unsigned_abs());
        }
        Self { start, len, rest }
    }
}
