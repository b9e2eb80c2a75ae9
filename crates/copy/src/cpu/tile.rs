//! One tile, and what the planner asks about it.

use std::ops::ControlFlow;

use super::pieces::Pieces;
use super::simd::LINE;
use crate::nest::{Axes, Axis, count};

/// A tile as a matrix. Going down its *rows* walks the destination without a break, and going
/// across its *columns* walks forwards through the source.
#[derive(Clone, Debug, Default)]
pub struct Tile {
    pub cell: usize,
    /// The distance between cells in the destination, which is `cell` unless it has gaps.
    pub spacing: isize,
    /// Those of the pixel, then of the rows, then of the columns.
    pub axes: Axes,
    pub pixel_axes: usize,
    pub row_axes: usize,
}

impl Tile {
    /// Short axes that a kernel treats as part of each row.
    pub fn pixel(&self) -> &[Axis] {
        &self.axes[..self.pixel_axes]
    }

    pub fn rows(&self) -> &[Axis] {
        &self.axes[self.pixel_axes..][..self.row_axes]
    }

    pub fn columns(&self) -> &[Axis] {
        &self.axes[self.pixel_axes + self.row_axes..]
    }

    /// The bytes that one row adds to each column.
    pub fn unit(&self) -> usize {
        self.cell * count(self.pixel())
    }

    /// The bytes of each column.
    pub fn depth(&self) -> usize {
        self.unit() * count(self.rows())
    }

    pub fn bytes(&self) -> usize {
        self.cell * count(&self.axes)
    }

    /// About how many cache lines it touches, on the side where they are more.
    pub fn lines(&self) -> usize {
        let mirrored = self.axes.iter().map(|axis| Axis { src: axis.dst, ..*axis });
        let source = Pieces::new(self.axes.iter().copied(), self.cell, LINE);
        source.lines().max(Pieces::new(mirrored, self.cell, LINE).lines())
    }

    /// How many columns at a time lie side by side in the source.
    pub fn adjacent_columns(&self) -> usize {
        let joins = |len: usize, axis: &Axis| match axis.src == (len * self.cell) as isize {
            true => ControlFlow::Continue(len * axis.len),
            false => ControlFlow::Break(len),
        };
        let (ControlFlow::Continue(len) | ControlFlow::Break(len)) =
            self.columns().iter().try_fold(1, joins);
        len
    }

    /// Whether each row is a run of the source that the processor will follow by itself.
    pub fn has_long_streams(&self) -> bool {
        Pieces::new(self.columns().iter().copied(), self.cell, LINE).len >= 4096
    }

    /// Whether each column is contiguous in the destination.
    pub fn is_dense(&self) -> bool {
        self.spacing == self.cell as isize
    }
}
