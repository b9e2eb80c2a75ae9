//! Joining tensors.

use std::collections::BTreeMap;

use restride_copy::Conversion;
use restride_dtype::{DType, DTypeError};
use restride_layout::{Integer, Layout, LayoutOps};

use crate::error::{check_dtype, check_part, check_shape};
use crate::ops::build_like;
use crate::parts::{may_fail_midway, write_parts};
use crate::{Destination, DynTensor, DynViewMut, Error, Result, Target, TensorOps};

/// Parts that agree on every axis but one, and the shape that they make.
#[derive(Debug)]
pub struct Join<'a, S> {
    parts: &'a [S],
    /// Whether the axis is a new one.
    stacks: bool,
    axis: usize,
    shape: Vec<usize>,
    /// The parts' types, each once.
    types: Vec<DType>,
}

impl<'a, S: TensorOps> Join<'a, S> {
    /// `stacks` says whether the axis is a new one.
    ///
    /// # Errors
    /// If there are no parts or no such axis, or the shapes do not fit.
    pub fn new(parts: &'a [S], axis: impl Integer, stacks: bool) -> Result<Self> {
        let first = parts.first().ok_or(Error::NothingToJoin)?.as_dyn().layout;
        let mut shape = first.shape().to_vec();
        let axis = if stacks { first.unsqueeze(axis)? } else { first }.resolve_axis(axis)?;
        let mut types = Vec::new();
        let mut total = 0usize;
        for (index, part) in parts.iter().enumerate() {
            let part = part.as_dyn();
            if let Some(&len) = part.shape().get(axis).filter(|_| !stacks) {
                shape[axis] = len;
                total = total.saturating_add(len);
            }
            check_part(index, &shape, part.shape())?;
            if !types.contains(&part.dtype) {
                types.push(part.dtype);
            }
        }
        match stacks {
            true => shape.insert(axis, parts.len()),
            false => shape[axis] = total,
        }
        Ok(Self { parts, stacks, axis, shape, types })
    }

    /// The shape of the result.
    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    /// `copies` has one of each part that overlaps `dst`.
    fn write(
        &self,
        dst: DynViewMut<'_>,
        copies: &BTreeMap<usize, DynTensor>,
        conversion: &Conversion,
    ) -> Result<()> {
        if let Some(&from) = self.types.iter().find(|from| !from.can_cast(dst.dtype())) {
            return Err(DTypeError::Unconvertible { from, to: dst.dtype() }.into());
        }
        let parts = self.parts.iter().enumerate();
        let parts = parts.map(|(number, part)| {
            copies.get(&number).map_or_else(|| part.as_dyn(), DynTensor::view)
        });
        let place = |part: Layout| if self.stacks { part.unsqueeze(self.axis) } else { Ok(part) };
        write_parts(dst, parts, place, self.axis, conversion)
    }

    /// Does the work of [`concatenate_into`] or [`stack_into`].
    ///
    /// # Errors
    /// As those say.
    pub fn write_into(&self, mut dst: DynViewMut<'_>, conversion: &Conversion) -> Result<()> {
        check_shape(&self.shape, dst.shape())?;
        if self.types.iter().any(|&from| may_fail_midway(from, dst.dtype(), conversion)) {
            return dst.copy_from(&self.build_as(dst.dtype(), conversion)?);
        }
        let mut copies = BTreeMap::new();
        for (number, part) in self.parts.iter().enumerate() {
            copies.extend(part.as_dyn().copy_if_overlapping(&dst)?.map(|copy| (number, copy)));
        }
        self.write(dst, &copies, conversion)
    }

    fn build(&self) -> Result<S::Owned> {
        self.types.iter().try_for_each(|&dtype| check_dtype(self.types[0], dtype))?;
        // SAFETY: the parts cover the result.
        unsafe {
            build_like(&self.parts[0], &self.shape, |dst| {
                self.write(dst, &BTreeMap::new(), &Conversion::plain())
            })
        }
    }

    /// Does the work of [`concatenate_to`] or [`stack_to`].
    ///
    /// # Errors
    /// As those say.
    pub fn build_as(&self, dtype: DType, conversion: &Conversion) -> Result<DynTensor> {
        let home = self.parts[0].as_dyn().memory.home();
        let layout = Layout::row_major(&self.shape)?;
        // SAFETY: the parts cover the result.
        unsafe {
            DynTensor::build(home, layout, dtype, |dst| {
                self.write(dst, &BTreeMap::new(), conversion)
            })
        }
    }
}

/// Joins tensors of one type along an existing axis. The result lives where the first does.
///
/// ```
/// use restride_tensor::{Tensor, concatenate};
///
/// let parts = [Tensor::from_nested([[1], [4]])?, Tensor::from_nested([[2, 3], [5, 6]])?];
/// assert_eq!(concatenate(&parts, 1)?.to_vec()?, [1, 2, 3, 4, 5, 6]);
/// # Ok::<(), restride_tensor::Error>(())
/// ```
///
/// # Errors
/// If there are none, their types or their other axes differ, or there is not enough memory.
pub fn concatenate<S: TensorOps>(parts: &[S], axis: impl Integer) -> Result<S::Owned> {
    Join::new(parts, axis, false)?.build()
}

/// Joins tensors of any types along an existing axis, converting each to a [`Target`] as it is written.
///
/// ```
/// use restride_tensor::dtype::DType;
/// use restride_tensor::{DynTensor, concatenate_to};
///
/// let parts = [DynTensor::ones([1], DType::U8)?, DynTensor::full([1], 0.5, DType::F16)?];
/// assert_eq!(concatenate_to(&parts, 0, DType::F32)?.to_vec_as::<f32>()?, [1.0, 0.5]);
/// # Ok::<(), restride_tensor::Error>(())
/// ```
///
/// # Errors
/// If there are no parts, their other axes differ, the conversion is refused, or there is
/// not enough memory.
pub fn concatenate_to<'a>(
    parts: &[impl TensorOps],
    axis: impl Integer,
    target: impl Into<Target<'a>>,
) -> Result<DynTensor> {
    let Target { dtype, conversion } = target.into();
    Join::new(parts, axis, false)?.build_as(dtype, conversion)
}

/// Joins tensors of any types along an existing axis, into a [`Destination`].
///
/// ```
/// use restride_tensor::view::{View, ViewMut};
/// use restride_tensor::concatenate_into;
///
/// let parts = [View::new(&[1, 2], [2])?, View::new(&[3], [1])?];
/// let mut out = [0; 3];
/// concatenate_into(ViewMut::new(&mut out, [3])?, &parts, 0)?;
/// assert_eq!(out, [1, 2, 3]);
/// # Ok::<(), restride_tensor::Error>(())
/// ```
///
/// # Errors
/// If there are no parts, the shapes do not fit, or the conversion is refused.
pub fn concatenate_into<'a>(
    dst: impl Into<Destination<'a>>,
    parts: &[impl TensorOps],
    axis: impl Integer,
) -> Result<()> {
    let Destination { view, conversion } = dst.into();
    Join::new(parts, axis, false)?.write_into(view, conversion)
}

/// Joins tensors of one type and shape along a new axis. The result lives where the first does.
///
/// ```
/// use restride_tensor::{Tensor, stack};
///
/// let planes = [Tensor::from_nested([1, 2])?, Tensor::from_nested([10, 20])?];
/// assert_eq!(stack(&planes, -1)?.to_vec()?, [1, 10, 2, 20]);
/// # Ok::<(), restride_tensor::Error>(())
/// ```
///
/// # Errors
/// If there are none, their types or shapes differ, or there is not enough memory.
pub fn stack<S: TensorOps>(parts: &[S], axis: impl Integer) -> Result<S::Owned> {
    Join::new(parts, axis, true)?.build()
}

/// Joins tensors of one shape along a new axis, converting each to a [`Target`] as it is written.
///
/// ```
/// use restride_tensor::copy::Conversion;
/// use restride_tensor::dtype::DType;
/// use restride_tensor::{Tensor, stack_to};
///
/// let frames = vec![Tensor::full([2], 51u8)?; 3];
/// let batch = stack_to(&frames, 0, (DType::F64, &Conversion::affine(1.0 / 255.0, 0)))?;
/// assert_eq!(batch.to_vec_as::<f64>()?, [0.2; 6]);
/// # Ok::<(), restride_tensor::Error>(())
/// ```
///
/// # Errors
/// If there are no parts, their shapes differ, the conversion is refused, or there is not
/// enough memory.
pub fn stack_to<'a>(
    parts: &[impl TensorOps],
    axis: impl Integer,
    target: impl Into<Target<'a>>,
) -> Result<DynTensor> {
    let Target { dtype, conversion } = target.into();
    Join::new(parts, axis, true)?.build_as(dtype, conversion)
}

/// Joins tensors of one shape along a new axis, into a [`Destination`].
///
/// ```
/// use restride_tensor::view::{View, ViewMut};
/// use restride_tensor::stack_into;
///
/// let channels = [View::new(&[1, 2], [2])?, View::new(&[10, 20], [2])?];
/// let mut stereo = [0i16; 4];
/// stack_into(ViewMut::new(&mut stereo, [2, 2])?, &channels, 1)?;
/// assert_eq!(stereo, [1, 10, 2, 20]);
/// # Ok::<(), restride_tensor::Error>(())
/// ```
///
/// # Errors
/// If there are no parts, the shapes do not fit, or the conversion is refused.
pub fn stack_into<'a>(
    dst: impl Into<Destination<'a>>,
    parts: &[impl TensorOps],
    axis: impl Integer,
) -> Result<()> {
    let Destination { view, conversion } = dst.into();
    Join::new(parts, axis, true)?.write_into(view, conversion)
}
