//! Joining tensors.

use restride_copy::concatenate_raw;
use restride_dtype::{DType, DTypeError};
use restride_layout::{Integer, Layout, LayoutOps};

use crate::error::{check_dtype, check_shape};
use crate::ops::build_like;
use crate::{DynTensor, DynView, DynViewMut, Error, Result, TensorOps};

/// Parts that agree on every axis but one, and the shape that they make.
struct Join<'a> {
    parts: Vec<DynView<'a>>,
    axis: usize,
    shape: Vec<usize>,
}

impl<'a> Join<'a> {
    fn new(parts: impl Iterator<Item = Result<DynView<'a>>>, axis: impl Integer) -> Result<Self> {
        let parts = parts.collect::<Result<Vec<_>>>()?;
        let first = parts.first().ok_or(Error::NothingToJoin)?;
        let (axis, mut shape, mut total) =
            (first.layout.resolve_axis(axis)?, first.shape().to_vec(), 0usize);
        for part in &parts {
            shape[axis] = part.shape().get(axis).copied().unwrap_or(shape[axis]);
            check_shape(&shape, part.shape())?;
            total = total.saturating_add(shape[axis]);
        }
        shape[axis] = total;
        Ok(Self { parts, axis, shape })
    }

    fn along(parts: &'a [impl TensorOps], axis: impl Integer) -> Result<Self> {
        Self::new(parts.iter().map(|part| Ok(part.as_dyn())), axis)
    }

    fn stacked(parts: &'a [impl TensorOps], axis: impl Integer) -> Result<Self> {
        Self::new(parts.iter().map(|part| Ok(part.as_dyn().unsqueeze(axis)?)), axis)
    }

    fn write(&self, mut dst: DynViewMut<'_>) -> Result<()> {
        check_shape(&self.shape, dst.shape())?;
        if let Some(part) = self.parts.iter().find(|part| !part.dtype.can_cast(dst.dtype())) {
            return Err(DTypeError::Unconvertible { from: part.dtype, to: dst.dtype() }.into());
        }
        let rescued =
            self.parts.iter().map(|part| part.rescued_from(&dst)).collect::<Result<Vec<_>>>()?;
        let pairs = self.parts.iter().zip(&rescued);
        let parts: Vec<_> = pairs
            .map(|(part, rescued)| rescued.as_ref().map_or(part.clone(), DynTensor::view))
            .collect();
        let on_host = parts.iter().map(DynView::on_host).collect::<Option<Vec<_>>>();
        if let Some((parts, dst)) = on_host.zip(dst.on_host()) {
            // SAFETY: the invariants of the view types, and the parts are clear of `dst`.
            return Ok(unsafe { concatenate_raw(&parts, self.axis, dst) }?);
        }
        let mut start = 0;
        for part in &parts {
            let end = start + part.shape()[self.axis];
            dst.view_mut().slice_axis(self.axis, start..end)?.cast_from(part)?;
            start = end;
        }
        Ok(())
    }

    fn build<S: TensorOps>(&self, first: &S) -> Result<S::Owned> {
        self.parts.iter().try_for_each(|part| check_dtype(self.parts[0].dtype, part.dtype))?;
        // SAFETY: the parts cover the result.
        unsafe { build_like(first, &self.shape, |dst| self.write(dst)) }
    }
}

/// Joins tensors of one type along an existing axis. The result lives where the first does.
///
/// # Errors
/// If there are none, their types or their other axes differ, or there is not enough memory.
pub fn concatenate<S: TensorOps>(parts: &[S], axis: impl Integer) -> Result<S::Owned> {
    Join::along(parts, axis)?.build(&parts[0])
}

/// As [`concatenate`], converting each part to `dtype` by the plain rules as it is written.
///
/// # Errors
/// If there are no parts, their other axes differ, the rules forbid a pair of types, or there is
/// not enough memory.
pub fn concatenate_to(
    parts: &[impl TensorOps],
    axis: impl Integer,
    dtype: DType,
) -> Result<DynTensor> {
    let join = Join::along(parts, axis)?;
    let (home, layout) = (join.parts[0].memory.home(), Layout::row_major(&join.shape)?);
    // SAFETY: the parts cover the result.
    unsafe { DynTensor::build(home, layout, dtype, |dst| join.write(dst)) }
}

/// As [`concatenate`], into `dst`, converting each part by the plain rules.
///
/// # Errors
/// If there are no parts, the shapes do not fit, or the rules forbid a pair of types.
pub fn concatenate_into<'a>(
    dst: impl Into<DynViewMut<'a>>,
    parts: &[impl TensorOps],
    axis: impl Integer,
) -> Result<()> {
    Join::along(parts, axis)?.write(dst.into())
}

/// Joins tensors of one type and shape along a new axis. The result lives where the first does.
///
/// # Errors
/// If there are none, their types or shapes differ, or there is not enough memory.
pub fn stack<S: TensorOps>(parts: &[S], axis: impl Integer) -> Result<S::Owned> {
    Join::stacked(parts, axis)?.build(&parts[0])
}

/// As [`stack`], into `dst`, converting each part by the plain rules.
///
/// # Errors
/// If there are no parts, the shapes do not fit, or the rules forbid a pair of types.
pub fn stack_into<'a>(
    dst: impl Into<DynViewMut<'a>>,
    parts: &[impl TensorOps],
    axis: impl Integer,
) -> Result<()> {
    Join::stacked(parts, axis)?.write(dst.into())
}
