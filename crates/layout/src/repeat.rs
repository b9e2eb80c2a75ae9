//! Operations that show one element at several indices.

use crate::integer::extents;
use crate::layout::check_shape;
use crate::{Dims, Integer, Layout, LayoutError, PerAxis, Result};

/// The shape that both `a` and `b` broadcast to, by NumPy's rule.
///
/// ```
/// use restride_layout::broadcast_shapes;
///
/// assert_eq!(*broadcast_shapes([4, 1], [3])?, [4, 3]);
/// # Ok::<(), restride_layout::LayoutError>(())
/// ```
///
/// # Errors
/// If two extents differ and neither is 1, or the common shape is too large.
pub fn broadcast_shapes<I: Integer, J: Integer>(
    a: impl AsRef<[I]>,
    b: impl AsRef<[J]>,
) -> Result<Dims> {
    let a = &extents(a.as_ref())?;
    let b = &extents(b.as_ref())?;
    let (short, long) = if a.len() < b.len() { (a, b) } else { (b, a) };
    let mut common = PerAxis::from_slice(long);
    for (common, &len) in common.iter_mut().rev().zip(short.iter().rev()) {
        if *common == 1 {
            *common = len;
        } else if len != 1 && len != *common {
            return Err(LayoutError::NotBroadcastable { from: a.to_vec(), to: b.to_vec() });
        }
    }
    check_shape(&common)?;
    Ok(Dims(common))
}

impl Layout {
    pub(crate) fn apply_broadcast(&mut self, shape: &[usize]) -> Result<()> {
        check_shape(shape)?;
        let mismatch =
            || LayoutError::NotBroadcastable { from: self.shape.to_vec(), to: shape.to_vec() };
        let added = shape.len().checked_sub(self.rank()).ok_or_else(mismatch)?;
        let mut strides = PerAxis::from_elem(0, shape.len());
        for (axis, (len, stride)) in (added..).zip(self.axes()) {
            if len == shape[axis] {
                strides[axis] = stride;
            } else if len != 1 {
                return Err(mismatch());
            }
        }
        (self.shape, self.strides) = (PerAxis::from_slice(shape), strides);
        self.settle();
        Ok(())
    }

    pub(crate) fn apply_windows(&mut self, axis: usize, size: usize, step: usize) -> Result<()> {
        let len = self.shape[axis];
        let stride = self.strides[axis];
        let slack = len.checked_sub(size).ok_or(LayoutError::WindowTooLong { size, axis, len })?;
        let mut windows = self.clone();
        windows.shape[axis] = slack.checked_div(step).ok_or(LayoutError::ZeroStep { axis })? + 1;
        windows.strides[axis] = stride.wrapping_mul(step as isize);
        windows.push(size, stride);
        check_shape(&windows.shape)?;
        windows.settle();
        *self = windows;
        Ok(())
    }
}
