//! Which bytes of the source some loops touch.

use std::ops::Range;

use super::simd::LINE;
use crate::nest::{Axes, Axis, count};

/// Runs of equal length, and the loops that step from one to the next.
pub struct Pieces {
    /// Where the first piece begins, relative to the loops' first cell.
    pub start: isize,
    pub len: usize,
    pub rest: Axes,
}

impl Pieces {
    /// Joins cells into one piece wherever at most `gap` bytes lie between them.
    pub fn new(axes: impl IntoIterator<Item = Axis>, cell: usize, gap: usize) -> Self {
        let mut rest: Axes =
            axes.into_iter().filter(|axis| axis.len > 1 && axis.src != 0).collect();
        rest.sort_unstable_by_key(|axis| axis.src.unsigned_abs());
        let (mut start, mut len) = (0, cell);
        while rest.first().is_some_and(|axis| axis.src.unsigned_abs() - 1 < len.saturating_add(gap))
        {
            let axis = rest.remove(0);
            let reach = axis.src * (axis.len as isize - 1);
            (start, len) = (start + reach.min(0), len + reach.unsigned_abs());
        }
        Self { start, len, rest }
    }

    /// How many cache lines the pieces fill, if each starts on one.
    pub fn lines(&self) -> usize {
        count(&self.rest) * self.len.div_ceil(LINE)
    }

    /// From the lowest byte that the loops touch to the highest, relative to their first cell.
    pub fn span(axes: &[Axis], cell: usize) -> Range<isize> {
        let whole = Self::new(axes.iter().copied(), cell, usize::MAX);
        whole.start..whole.start + whole.len as isize
    }
}
