use alloc::vec::Vec;
use core::iter::FusedIterator;

use crate::layout::advance;
use crate::{Layout, Order};

/// The offset of every element in row-major order, from [`Layout::offsets`]. Each index comes once.
//
// The three innermost fused axes are plain fields, which stay in registers. Outer axes are rare,
// and are divided out of the plane number.
#[derive(Clone, Debug)]
pub struct Offsets {
    /// Whether all elements make one row of stride 1. Loops are specialised on it, and vectorise.
    contiguous: bool,
    next: usize,
    left_in_row: usize,
    row_start: usize,
    rows_left: usize,
    plane: usize,
    planes: usize,
    base: usize,
    columns: (usize, isize),
    rows: (usize, isize),
    /// The stride of the outermost axis above the rows.
    top_stride: isize,
    /// The axes between that one and the rows, innermost first.
    between: Vec<(usize, isize)>,
}

impl Layout {
    /// The offset of every element, in row-major order of their indices.
    ///
    /// ```
    /// use restride_layout::{Layout, LayoutOps};
    ///
    /// assert!(Layout::row_major([2, 2])?.transpose().offsets().eq([0, 2, 1, 3]));
    /// # Ok::<(), restride_layout::LayoutError>(())
    /// ```
    #[inline]
    pub fn offsets(&self) -> Offsets {
        Offsets::new(self)
    }
}

impl Offsets {
    #[inline]
    fn new(layout: &Layout) -> Self {
        let contiguous = layout.is_contiguous(Order::RowMajor);
        let mut columns = (layout.len(), 1);
        let mut rows = (1, 0);
        let mut top = (1, 0);
        let mut between = Vec::new();
        if !contiguous {
            let fused = layout.fused();
            let mut axes = fused.axes().rev();
            (columns, rows) = (axes.next().unwrap_or(columns), axes.next().unwrap_or(rows));
            top = axes.next_back().unwrap_or(top);
            between.extend(axes);
        }
        let base = layout.offset;
        Self {
            contiguous,
            next: base,
            left_in_row: columns.0,
            row_start: base,
            rows_left: rows.0 - 1,
            plane: 0,
            planes: between.iter().fold(top.0, |planes, axis| planes * axis.0),
            base,
            columns,
            rows,
            top_stride: top.1,
            between,
        }
    }

    /// Moves to the start of the next row, if there is one.
    #[inline]
    fn next_row(&mut self) -> Option<()> {
        if self.rows_left > 0 {
            self.rows_left -= 1;
            self.row_start = advance(self.row_start, 1, self.rows.1);
        } else if self.plane + 1 < self.planes {
            self.plane += 1;
            self.rows_left = self.rows.0 - 1;
            let mut start = self.base;
            let mut plane = self.plane;
            for &(len, stride) in &self.between {
                (start, plane) = (advance(start, plane % len, stride), plane / len);
            }
            self.row_start = advance(start, plane, self.top_stride);
        } else {
            return None;
        }
        (self.next, self.left_in_row) = (self.row_start, self.columns.0);
        Some(())
    }
}

impl Iterator for Offsets {
    type Item = usize;

    #[inline]
    fn next(&mut self) -> Option<usize> {
        if self.contiguous {
            self.left_in_row = self.left_in_row.checked_sub(1)?;
            self.next += 1;
            return Some(self.next - 1);
        }
        if self.left_in_row == 0 {
            self.next_row()?;
        }
        let offset = self.next;
        (self.next, self.left_in_row) = (advance(offset, 1, self.columns.1), self.left_in_row - 1);
        Some(offset)
    }

    #[inline]
    fn size_hint(&self) -> (usize, Option<usize>) {
        let rows = self.rows_left + (self.planes - 1 - self.plane) * self.rows.0;
        let left = self.left_in_row + rows * self.columns.0;
        (left, Some(left))
    }

    #[inline]
    fn fold<B, F: FnMut(B, usize) -> B>(mut self, mut folded: B, mut f: F) -> B {
        loop {
            let start = self.next;
            let row = 0..self.left_in_row;
            let stride = self.columns.1;
            folded = match stride {
                1 => row.fold(folded, |folded, i| f(folded, start + i)),
                _ => row.fold(folded, |folded, i| f(folded, advance(start, i, stride))),
            };
            if self.next_row().is_none() {
                return folded;
            }
        }
    }
}

impl ExactSizeIterator for Offsets {}
impl FusedIterator for Offsets {}
