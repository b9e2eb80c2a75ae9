//! Taking whole slices, or single elements, by a list of indices.

use restride_copy::{Conversion, Direction, IndexMode, gather_raw};
use restride_dtype::DType;
use restride_layout::{Integer, Layout, LayoutOps};

use crate::error::check_shape;
use crate::ops::build_like;
use crate::select::{check, check_integers, gathers_in_one_pass, run};
use crate::{
    AsIndices, Destination, DynTensor, DynView, DynViewMut, Error, Result, Target, Tensor,
    TensorOps,
};

/// Indices for an axis of length `len`, with each that is outside `0..len` wrapped round into it.
///
/// ```
/// use restride_tensor::{Tensor, wrap_indices};
///
/// assert_eq!(wrap_indices(&Tensor::from_nested([-1, 1, 4])?, 3)?.to_vec()?, [2, 1, 1]);
/// # Ok::<(), restride_tensor::Error>(())
/// ```
///
/// # Errors
/// If they are not integers, or there is not enough memory.
pub fn wrap_indices(indices: &(impl AsIndices + ?Sized), len: usize) -> Result<Tensor<i64>> {
    adjusted(&indices.as_indices(), len, IndexMode::Wrap)
}

/// Indices for an axis of length `len`, with each that is outside `0..len` moved to the nearer end.
///
/// ```
/// use restride_tensor::{Tensor, clip_indices};
///
/// assert_eq!(clip_indices(&Tensor::from_nested([-1, 1, 4])?, 3)?.to_vec()?, [0, 1, 2]);
/// # Ok::<(), restride_tensor::Error>(())
/// ```
///
/// # Errors
/// If they are not integers, or there is not enough memory.
pub fn clip_indices(indices: &(impl AsIndices + ?Sized), len: usize) -> Result<Tensor<i64>> {
    adjusted(&indices.as_indices(), len, IndexMode::Clip)
}

/// An empty axis counts as one of length 1, which leaves the error to whatever uses the indices.
fn adjusted(indices: &DynView<'_>, len: usize, mode: IndexMode) -> Result<Tensor<i64>> {
    check_integers(indices)?;
    let len = i64::try_from(len.max(1)).unwrap_or(i64::MAX);
    let mut copy = indices.cast::<i64>()?;
    let all = copy.view_mut()?.into_slice().expect("a new tensor is contiguous");
    all.chunks_mut(1 << 10).for_each(|chunk| mode.apply(chunk, len, indices.dtype == DType::U64));
    Ok(copy)
}

/// A take with all its options, and the shape of its result.
#[derive(Debug)]
pub struct Take<'a> {
    src: DynView<'a>,
    indices: DynView<'a>,
    /// `None` if the indices count all the elements, in row-major order.
    axis: Option<usize>,
    mode: IndexMode,
    shape: Vec<usize>,
}

impl<'a> Take<'a> {
    /// With no axis, the indices count all the elements of `src`.
    ///
    /// # Errors
    /// If the indices are not integers, or there is no such axis.
    pub fn new(
        src: DynView<'a>,
        indices: DynView<'a>,
        axis: Option<impl Integer>,
        mode: IndexMode,
    ) -> Result<Self> {
        check_integers(&indices)?;
        let (src, axis) = match axis {
            Some(axis) => (src.clone(), Some(src.layout.resolve_axis(axis)?)),
            None => src.clone().reshape([-1]).map_or((src, None), |flat| (flat, Some(0))),
        };
        let around =
            axis.map_or([&[][..]; 2], |axis| [&src.shape()[..axis], &src.shape()[axis + 1..]]);
        let shape = [around[0], indices.shape(), around[1]].concat();
        Ok(Self { src, indices, axis, mode, shape })
    }

    /// The shape of the result.
    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    /// The length of what the indices pick from.
    fn len(&self) -> usize {
        self.axis.map_or(self.src.len(), |axis| self.src.shape()[axis])
    }

    fn check_indices(&self) -> Result<()> {
        match self.mode == IndexMode::Raise || self.len() == 0 {
            true => check(&self.indices, self.axis.unwrap_or(0), self.len()),
            false => Ok(()),
        }
    }

    /// Takes and converts into `dst`, in one pass.
    ///
    /// # Errors
    /// If an index is out of range, `dst` has another shape, or the conversion is refused. Nothing
    /// is written then.
    pub fn write_into(&self, dst: DynViewMut<'_>, conversion: &Conversion) -> Result<()> {
        check_shape(&self.shape, dst.shape())?;
        self.check_indices()?;
        self.write(dst, conversion)
    }

    /// Takes and converts into a new tensor, in one pass.
    ///
    /// # Errors
    /// If an index is out of range, the conversion is refused, or there is not enough memory.
    pub fn build(&self, dtype: DType, conversion: &Conversion) -> Result<DynTensor> {
        let layout = Layout::row_major(&self.shape)?;
        // SAFETY: a gather that succeeds writes every element.
        unsafe {
            DynTensor::build(self.src.memory.home(), layout, dtype, |dst| {
                self.write_new(dst, conversion)
            })
        }
    }

    /// The host's gather checks as it goes. Nobody sees a new tensor that fails, so one pass will do.
    fn write_new(&self, dst: DynViewMut<'_>, conversion: &Conversion) -> Result<()> {
        if dst.on_host().is_none() || dst.is_empty() || self.len() == 0 {
            self.check_indices()?;
        }
        self.write(dst, conversion)
    }

    fn write(&self, mut dst: DynViewMut<'_>, conversion: &Conversion) -> Result<()> {
        let Self { src, indices, axis, mode, .. } = self;
        if gathers_in_one_pass([src, indices], &dst, conversion) {
            let mut conversion = conversion.clone();
            let mut operands = [src.clone(), indices.clone()];
            if let Some(axis) = *axis {
                if indices.rank() == 0 {
                    conversion = conversion.for_view(dst.shape(), |all| all.unsqueeze(axis))?;
                }
                (operands, dst) = as_gather(operands, dst, axis)?;
            }
            let [src, indices] =
                operands.each_ref().map(|view| view.on_host().expect("it is there"));
            let dst = dst.on_host().expect("it is there");
            // SAFETY: the invariants of the views, and the operands are clear of `dst`.
            return Ok(unsafe { gather_raw(src, indices, *mode, *axis, dst, &conversion) }?);
        }
        // Any other take is done in steps, each with a tensor of its own.
        if src.dtype != dst.dtype() || *conversion != Conversion::plain() {
            return dst.convert_from(&self.build(src.dtype, &Conversion::plain())?, conversion);
        }
        let flat =
            axis.is_none().then(|| Ok::<_, Error>(src.to_tensor()?.reshape([-1])?)).transpose()?;
        let adjusted = match mode {
            IndexMode::Wrap => Some(wrap_indices(indices, self.len())?),
            IndexMode::Clip => Some(clip_indices(indices, self.len())?),
            _ => None,
        };
        let src = flat.as_ref().map_or(src.clone(), DynTensor::view);
        let indices = adjusted.as_ref().map_or(indices.clone(), TensorOps::as_dyn);
        let axis = axis.unwrap_or(0);
        let ([src, indices], dst) = as_gather([src, indices], dst, axis)?;
        run(Direction::Gather, &src, None, &indices, axis, &dst)
    }
}

/// The slices of `src` at `indices` along `axis`. The axes of `indices` take that axis's place.
///
/// ```
/// use restride_tensor::{Tensor, take};
///
/// let table = Tensor::from_nested([[1, 2], [3, 4], [5, 6]])?;
/// assert_eq!(take(&table, &[2, 0], 0)?.to_vec()?, [5, 6, 1, 2]);
/// # Ok::<(), restride_tensor::Error>(())
/// ```
///
/// # Errors
/// If the axis or an index is out of range, or there is not enough memory.
pub fn take<S: TensorOps>(
    src: &S,
    indices: &(impl AsIndices + ?Sized),
    axis: impl Integer,
) -> Result<S::Owned> {
    let take = Take::new(src.as_dyn(), indices.as_indices(), Some(axis), IndexMode::Raise)?;
    // SAFETY: a gather that succeeds writes every element.
    unsafe { build_like(src, &take.shape, |dst| take.write_new(dst, &Conversion::plain())) }
}

/// Takes the slices of `src` at `indices` along `axis`, converting them to a [`Target`].
///
/// ```
/// use restride_tensor::dtype::DType;
/// use restride_tensor::{Tensor, take_to};
///
/// let table = Tensor::from_nested([[1u8, 2], [3, 4]])?;
/// assert_eq!(take_to(&table, &[1], 0, DType::F32)?.to_vec_as::<f32>()?, [3.0, 4.0]);
/// # Ok::<(), restride_tensor::Error>(())
/// ```
///
/// # Errors
/// If the axis or an index is out of range, the conversion is refused, or there is not enough memory.
pub fn take_to<'a>(
    src: &impl TensorOps,
    indices: &(impl AsIndices + ?Sized),
    axis: impl Integer,
    target: impl Into<Target<'a>>,
) -> Result<DynTensor> {
    let Target { dtype, conversion } = target.into();
    Take::new(src.as_dyn(), indices.as_indices(), Some(axis), IndexMode::Raise)?
        .build(dtype, conversion)
}

/// Takes the slices of `src` at `indices` along `axis`, into a [`Destination`].
///
/// ```
/// use restride_tensor::view::{View, ViewMut};
/// use restride_tensor::take_into;
///
/// let mut rgb = [0u8; 3];
/// take_into(ViewMut::new(&mut rgb, [3])?, &View::new(b"bgra", [4])?, &[2, 1, 0], 0)?;
/// assert_eq!(&rgb, b"rgb");
/// # Ok::<(), restride_tensor::Error>(())
/// ```
///
/// # Errors
/// If the axis or an index is out of range, `dst` has another shape, or the conversion is refused.
pub fn take_into<'a>(
    dst: impl Into<Destination<'a>>,
    src: &impl TensorOps,
    indices: &(impl AsIndices + ?Sized),
    axis: impl Integer,
) -> Result<()> {
    let Destination { view, conversion } = dst.into();
    Take::new(src.as_dyn(), indices.as_indices(), Some(axis), IndexMode::Raise)?
        .write_into(view, conversion)
}

/// A take is a gather whose indices are broadcast along every other axis.
fn as_gather<'a, 'b>(
    [mut src, mut indices]: [DynView<'a>; 2],
    mut dst: DynViewMut<'b>,
    axis: usize,
) -> Result<([DynView<'a>; 2], DynViewMut<'b>)> {
    if indices.rank() == 0 {
        dst = dst.unsqueeze(axis)?;
        indices = indices.unsqueeze(0)?;
    }
    let trailing = src.rank() - 1 - axis;
    src = (1..indices.rank()).try_fold(src, |src, _| src.unsqueeze(axis + 1))?;
    indices = (0..trailing).try_fold(indices, |indices, _| indices.unsqueeze(-1))?;
    Ok(([src, indices], dst))
}
