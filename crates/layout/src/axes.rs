//! Operations that reorder, add, drop or combine axes.

use crate::error::check_max_rank;
use crate::integer::position;
use crate::layout::{advance, check_rank, check_shape};
use crate::{Integer, Layout, LayoutError, PerAxis, Result};

impl Layout {
    /// Appends an axis. The caller sees to L1.
    #[inline]
    pub(crate) fn push(&mut self, len: usize, stride: isize) {
        self.shape.push(len);
        self.strides.push(stride);
    }

    #[inline]
    pub(crate) fn insert(&mut self, axis: usize, len: usize, stride: isize) -> Result<()> {
        check_max_rank(self.rank() + 1)?;
        self.shape.insert(axis, len);
        self.strides.insert(axis, stride);
        Ok(())
    }

    #[inline]
    pub(crate) fn remove(&mut self, axis: usize) -> (usize, isize) {
        (self.shape.remove(axis), self.strides.remove(axis))
    }

    #[inline]
    pub(crate) fn apply_permutation(&mut self, axes: &[impl Integer]) -> Result<()> {
        check_rank(self.rank(), axes.len())?;
        let mut seen = 0u64;
        for &axis in axes {
            let axis = self.resolve_axis(axis)?;
            if seen >> axis & 1 == 1 {
                return Err(LayoutError::RepeatedAxis { axis });
            }
            seen |= 1 << axis;
        }
        let shape = &mut self.shape[..];
        let strides = &mut self.strides[..];
        let source = |i: usize| position(axes[i], axes.len()).unwrap_or(i);
        for to in 0..axes.len() {
            // An axis that stood before `to` has been swapped away: follow it to where it is now.
            let mut from = source(to);
            while from < to {
                from = source(from);
            }
            shape.swap(to, from);
            strides.swap(to, from);
        }
        Ok(())
    }

    pub(crate) fn apply_squeeze(&mut self, axis: usize) -> Result<()> {
        match self.shape[axis] {
            1 => _ = self.remove(axis),
            len => return Err(LayoutError::NotSqueezable { axis, len }),
        }
        Ok(())
    }

    pub(crate) fn apply_squeeze_all(&mut self) {
        for axis in (0..self.rank()).rev() {
            if self.shape[axis] == 1 {
                self.remove(axis);
            }
        }
    }

    pub(crate) fn apply_diagonal(
        &mut self,
        shift: isize,
        rows: usize,
        columns: usize,
    ) -> Result<()> {
        if rows == columns {
            return Err(LayoutError::RepeatedAxis { axis: rows });
        }
        let (shifted, other) = if shift < 0 { (rows, columns) } else { (columns, rows) };
        let len = self.shape[shifted].saturating_sub(shift.unsigned_abs()).min(self.shape[other]);
        let stride = self.strides[rows].wrapping_add(self.strides[columns]);
        self.offset = advance(self.offset, shift.unsigned_abs(), self.strides[shifted]);
        self.remove(rows.max(columns));
        self.remove(rows.min(columns));
        self.push(len, stride);
        self.settle();
        Ok(())
    }

    pub(crate) fn apply_tiles(&mut self, tile: &[usize]) -> Result<()> {
        let count = tile.len();
        let rank = self.rank();
        let first = rank.checked_sub(count).ok_or(LayoutError::TooManyIndices { count, rank })?;
        let mut tiled = self.clone();
        for (axis, &size) in (first..).zip(tile) {
            let len = self.shape[axis];
            let stride = self.strides[axis];
            if size == 0 || !len.is_multiple_of(size) {
                return Err(LayoutError::UnevenTiles { size, axis, len });
            }
            (tiled.shape[axis], tiled.strides[axis]) =
                (len / size, stride.wrapping_mul(size as isize));
            tiled.push(size, stride);
        }
        check_shape(&tiled.shape)?;
        *self = tiled;
        Ok(())
    }

    /// The layout with the fewest axes that visits the same offsets in the same order.
    ///
    /// It drops axes of length 1, and merges each pair of neighbours that steps evenly.
    ///
    /// ```
    /// use restride_layout::{Layout, LayoutOps, s};
    ///
    /// assert_eq!(Layout::row_major([2, 3, 8])?.slice(s![..., ..4])?.fused().shape(), [6, 4]);
    /// # Ok::<(), restride_layout::LayoutError>(())
    /// ```
    pub fn fused(&self) -> Self {
        let mut fused = Self { shape: PerAxis::new(), strides: PerAxis::new(), ..*self };
        if self.is_empty() {
            fused.push(0, 1);
            return fused;
        }
        for (len, stride) in self.axes().filter(|&(len, _)| len != 1) {
            match fused.shape.last_mut().zip(fused.strides.last_mut()) {
                Some((outer_len, outer)) if stride.checked_mul(len as isize) == Some(*outer) => {
                    (*outer_len, *outer) = (*outer_len * len, stride);
                }
                _ => fused.push(len, stride),
            }
        }
        fused
    }
}
