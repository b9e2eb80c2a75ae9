//! Copies: into what is there, and into a new `Tensor`.

use pyo3::prelude::*;
use restride::copy::CopyError;
use restride::prelude::*;
use restride::shapes::Join;
use restride::{DynView, Error};

use crate::input::arguments::axis_order;
use crate::input::conversion::{Factors, Keywords};
use crate::input::kind::{Usage, is_stored};
use crate::input::lists::number_type;
use crate::input::opaque::Opaque;
use crate::input::operand::{Operand, Parts};
use crate::input::reader::{Reader, holds_arrays};
use crate::input::runs;
use crate::input::sharing::destination;
use crate::memory::numpy::Array;
use crate::memory::tensor::Tensor;
use crate::ops::chunked::delegate;
use crate::output::frameworks::inverse;
use crate::support::casting::{self, rank};
use crate::support::error::OrRaise;
use crate::support::threads::{DETACH_FROM, run, work_bytes, work_bytes_as};

/// A copy on the same device, with its axes laid out in `order`.
pub fn copy(py: Python<'_>, src: DynView<'_>, order: &str) -> PyResult<Tensor> {
    convert(py, &src, &src.device(), src.dtype(), order, &Conversion::plain())
}

/// A converted copy on any device, with its axes laid out in `order`.
pub fn convert(
    py: Python<'_>,
    src: &DynView<'_>,
    device: &Device,
    dtype: DType,
    order: &str,
    conversion: &Conversion,
) -> PyResult<Tensor> {
    let work_bytes =
        work_bytes_as(src, dtype).max(if *device == Device::Cpu { 0 } else { DETACH_FROM });
    let axes = stored_axes(src.layout(), order)?;
    Tensor::new(run(py, work_bytes, || converted(src, device, dtype, axes.as_deref(), conversion))?)
}

/// The axes of a copy in `order`, slowest first. `None` if that is row-major.
#[inline]
pub fn stored_axes(layout: &Layout, order: &str) -> PyResult<Option<Vec<usize>>> {
    if order == "C" {
        return Ok(None);
    }
    Ok(Some(axis_order(layout, order)?).filter(|axes| !axes.is_sorted()))
}

/// A converted copy, laid out as [`stored_axes`] says.
pub fn converted(
    src: &DynView<'_>,
    device: &Device,
    dtype: DType,
    axes: Option<&[usize]>,
    conversion: &Conversion,
) -> restride::Result<DynTensor> {
    let Some(axes) = axes else { return src.convert_on(device, dtype, conversion) };
    let back = inverse(axes);
    let conversion = conversion.for_view(src.shape(), |all| all.permute(axes))?;
    let mut copy = src.clone().permute(axes)?.convert_on(device, dtype, &conversion);
    if let Err(Error::Copy(CopyError::ValueChanged { index, .. })) = &mut copy {
        *index = back.iter().map(|&place| index[place]).collect();
    }
    Ok(copy?.permute(back)?)
}

/// The tensor on a device, copied unless it is there.
pub fn moved(py: Python<'_>, tensor: &Tensor, device: &Device) -> PyResult<Tensor> {
    if tensor.home() == *device {
        return Ok(tensor.clone());
    }
    convert(py, &tensor.elements(py)?, device, tensor.element_type(), "C", &Conversion::plain())
}

/// Copy `src` into `dst`, broadcasting and converting it. The two may overlap.
///
/// `casting="same_value"` refuses a cast that would change a value. `scale` and `bias` store
/// `src * scale + bias` in the same pass: each is a number, a list along `axis`, or an array that
/// broadcasts. `rounding` says how floats become integers: by default "nearest" after a scale or a
/// bias, and otherwise "truncate". `saturate` says whether values are clamped to the range.
///
/// An h5py dataset, a Zarr array or a memory map is copied within `memory` bytes, and `progress` is
/// called with the bytes done and the bytes in all.
#[pyfunction]
#[pyo3(signature = (dst, src, casting="same_kind", *, scale=None, bias=None, axis=None, rounding=None, saturate=None, memory=None, progress=None))]
#[allow(clippy::too_many_arguments, reason = "Python's keywords")]
pub fn copyto(
    dst: &Bound<'_, PyAny>,
    src: &Bound<'_, PyAny>,
    casting: &str,
    scale: Option<&Bound<'_, PyAny>>,
    bias: Option<&Bound<'_, PyAny>>,
    axis: Option<isize>,
    rounding: Option<&str>,
    saturate: Option<bool>,
    memory: Option<&Bound<'_, PyAny>>,
    progress: Option<&Bound<'_, PyAny>>,
) -> PyResult<()> {
    let py = dst.py();
    if memory.or(progress).is_some() || is_stored(dst)? || is_stored(src)? {
        let keywords = (py.None(), scale, bias, axis, rounding, saturate, casting);
        return delegate(py, "copyto", (dst, src, keywords, (memory, progress))).map(drop);
    }
    let scale = scale.map(|given| given.extract::<Factors<'_>>()).transpose()?;
    let bias = bias.map(|given| given.extract::<Factors<'_>>()).transpose()?;
    let keywords = Keywords { scale, bias, axis, rounding, saturate };
    let only_moves = !keywords.is_explicit() && matches!(casting, "same_kind" | "unsafe");
    if only_moves && runs::copy(dst, src)? {
        return Ok(());
    }
    // As operands, two arrays would be moved from frame to frame for longer than a small copy takes.
    if !keywords.is_scaled()
        && let (Some(dst), Some(src)) = (&Array::exactly(dst), &Array::exactly(src))
        && let (Some(to), Some(from)) = (dst.descriptor.dtype()?, src.descriptor.dtype()?)
    {
        casting::check(casting, from, to)?;
        let conversion = keywords.conversion(py, Some(casting), None)?;
        let dst = &dst.elements()?;
        let src = &src.elements()?;
        let bytes = dst.layout().len().saturating_mul(to.size().max(from.size()));
        let dst = &mut dst.view_mut()?;
        let src = &src.view();
        return run(py, bytes, || dst.convert_from(src, &conversion)).or_raise();
    }
    if let Some(dst) = Opaque::of(dst, Usage::Array)?.filter(|_| keywords.keeps_values()) {
        casting::check(casting, DType::U8, DType::U8)?;
        let src = dst.alike(&Reader::VALUES.unwrapped(src)?, Usage::Values)?;
        return dst.write(&[src], |mut dst, src| dst.copy_from(&src[0]));
    }
    let dst = destination(dst)?;
    let conversion = keywords.conversion(py, Some(casting), Some(&dst))?;
    let is_plain = *conversion == Conversion::plain();
    if holds_arrays(src) {
        let items = Reader::VALUES.bound_for(Some(dst.dtype())).read_each(src)?;
        let parts = Parts::new(items.iter().map(Operand::view))?;
        // A list that broadcasts, or whose items must first be promoted, is made an array.
        if let Ok(join) = Join::new(&parts.views, 0, true)
            && join.shape() == dst.layout().shape()
            && let [dtype] = parts.types[..]
        {
            casting::check(casting, dtype, dst.dtype())?;
            return dst.write(py, parts.work_bytes, |dst| join.write_into(dst, &conversion));
        }
    }
    // As in NumPy, a Python number takes the destination's type if that is of its kind or wider.
    let is_weak = number_type(src).is_some_and(|from| {
        is_plain && rank(if from == DType::I64 { DType::U8 } else { from }) <= rank(dst.dtype())
    });
    let reader = if is_weak { Reader::typed } else { Reader::bound_for };
    let src = reader(Reader::VALUES, Some(dst.dtype())).read(src)?;
    casting::check(casting, src.dtype(), dst.dtype())?;
    let src = src.view();
    dst.write(py, work_bytes(&src), |mut dst| dst.convert_from(&src, &conversion))
}
