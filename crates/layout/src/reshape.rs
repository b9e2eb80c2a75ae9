//! The same memory under another shape, or another element size.

use crate::error::check_max_rank;
use crate::layout::check_shape;
use crate::{Integer, Layout, LayoutError, Order, PerAxis, Result};

/// Builds the argument of [`reshape`](crate::LayoutOps::reshape) from integers of any types, so
/// that a `usize` can stand beside a `-1`.
///
/// ```
/// use restride_layout::{Layout, LayoutOps, shape};
///
/// let layout = Layout::row_major([2, 3, 4])?;
/// let batch: usize = layout.shape()[0];
/// assert_eq!(layout.reshape(shape![batch, -1])?.shape(), [2, 12]);
/// # Ok::<(), restride_layout::LayoutError>(())
/// ```
#[macro_export]
macro_rules! shape {
    ($($len:expr),* $(,)?) => {
        [$(::core::convert::TryInto::<isize>::try_into($len).unwrap_or(isize::MIN)),*]
    };
}

/// Replaces the one `-1` in `requested`, if any, so that the shape holds `len` elements.
fn infer(requested: &[impl Integer], len: usize) -> Result<PerAxis<usize>> {
    check_max_rank(requested.len())?;
    let bad =
        || LayoutError::BadReshape { len, shape: requested.iter().map(|n| n.widen()).collect() };
    let mut shape = PerAxis::new();
    let mut unknown = None;
    for (axis, extent) in requested.iter().enumerate() {
        shape.push(match extent.widen() {
            -1 if unknown.replace(axis).is_none() => 1,
            extent => usize::try_from(extent).map_err(|_| bad())?,
        });
    }
    check_shape(&shape)?;
    if let Some(axis) = unknown {
        shape[axis] = len.checked_div(shape.iter().product()).ok_or_else(bad)?;
    }
    if shape.iter().product::<usize>() == len { Ok(shape) } else { Err(bad()) }
}

impl Layout {
    pub(crate) fn apply_reshape(&mut self, requested: &[impl Integer]) -> Result<()> {
        let shape = infer(requested, self.len())?;
        let mut reshaped = Self::packed_unchecked(&shape, Order::RowMajor);
        reshaped.offset = self.offset;
        if !self.is_contiguous(Order::RowMajor) {
            // From the last axis up, cut new axes out of a run of `left` evenly spaced elements.
            // A run that does not divide must go on into the next old axis.
            let mut old = (0..self.rank()).rev().filter(|&axis| self.shape[axis] != 1);
            let mut left = 1usize;
            let mut step = 1i128;
            for (new, &len) in shape.iter().enumerate().rev() {
                while !left.is_multiple_of(len) {
                    let axis = old.next().expect("both shapes hold the same number of elements");
                    let stride = self.strides[axis];
                    let needed = step * left as i128;
                    if left == 1 {
                        step = stride as i128;
                    } else if stride as i128 != needed {
                        let shape = shape.to_vec();
                        return Err(LayoutError::ReshapeNeedsCopy { shape, axis, stride, needed });
                    }
                    left *= self.shape[axis];
                }
                reshaped.strides[new] = isize::try_from(step).unwrap_or(0);
                (left, step) = (left / len, step * len as i128);
            }
        }
        *self = reshaped;
        Ok(())
    }

    /// The layout of the same bytes as elements of `to` bytes each, instead of `from`.
    ///
    /// As in NumPy's `view`, a change of size changes the length of the last axis. The new
    /// elements need not start at a multiple of their size, so the second result is the number of
    /// bytes by which the base must move forward.
    ///
    /// ```
    /// use restride_layout::Layout;
    ///
    /// let (bytes, shift) = Layout::row_major([2, 3])?.reinterpreted(4, 1)?;
    /// assert_eq!((bytes.shape(), shift), (&[2, 12][..], 0));
    /// # Ok::<(), restride_layout::LayoutError>(())
    /// ```
    ///
    /// # Errors
    /// If the sizes differ and the last axis is missing or not contiguous, or if its bytes or
    /// another stride do not make whole elements.
    pub fn reinterpreted(&self, from: usize, to: usize) -> Result<(Self, usize)> {
        if from == to {
            return Ok((self.clone(), 0));
        }
        let refused = || {
            let shape = self.shape.to_vec();
            let strides = self.strides.to_vec();
            LayoutError::NotReinterpretable { from, to, shape, strides }
        };
        let rescale = |count: isize| {
            let bytes = count.checked_mul(isize::try_from(from).ok()?)?;
            let to = isize::try_from(to).ok().filter(|&to| to != 0 && from != 0)?;
            (bytes % to == 0).then(|| bytes / to)
        };
        let taken = |axis: usize| self.shape[axis] > 1 && !self.is_empty();
        let last =
            self.rank().checked_sub(1).filter(|&last| !taken(last) || self.strides[last] == 1);
        let last = last.ok_or_else(refused)?;

        let mut shape = self.shape.clone();
        let mut strides = self.strides.clone();
        shape[last] = rescale(shape[last] as isize).ok_or_else(refused)? as usize;
        strides[last] = 1;
        for axis in 0..last {
            let unused = (!taken(axis)).then_some(0);
            strides[axis] = rescale(strides[axis]).or(unused).ok_or_else(refused)?;
        }
        let start = self.offset.checked_mul(from).ok_or_else(refused)?;
        Ok((Self::new(shape, strides, start / to)?, start % to))
    }
}
