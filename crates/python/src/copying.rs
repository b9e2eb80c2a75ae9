//! Making tensors, and copying between them.

use std::cmp::Reverse;

use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use restride::prelude::*;

use crate::casting::{self, DTypeArg, Factors, rank};
use crate::ndarray::Array;
use crate::operand::{self, OneOrMany};
use crate::tensor::Tensor;
use crate::threads::{DETACH_FROM, effort, run};
use crate::{OrRaise, devices, values};

/// The axes of `tensor`, slowest first, in NumPy's order `C`, `F`, `A` or `K`.
pub fn axis_order(tensor: &DynTensor, order: &str) -> PyResult<Vec<usize>> {
    let mut axes: Vec<_> = (0..tensor.rank()).collect();
    let (rows, columns) =
        (tensor.is_contiguous(Order::RowMajor), tensor.is_contiguous(Order::ColumnMajor));
    match order {
        "C" => {}
        "A" | "K" if rows => {}
        "F" => axes.reverse(),
        "A" | "K" if columns => axes.reverse(),
        "A" => {}
        "K" => axes.sort_by_key(|&axis| Reverse(tensor.strides()[axis].unsigned_abs())),
        _ => {
            return Err(PyValueError::new_err(format!(
                "order must be 'C', 'F', 'A' or 'K', not {order:?}"
            )));
        }
    }
    Ok(axes)
}

/// Whether a tensor would do, uncopied, for an `order` argument.
pub fn has_order(tensor: &DynTensor, order: &str) -> bool {
    let (rows, columns) =
        (tensor.is_contiguous(Order::RowMajor), tensor.is_contiguous(Order::ColumnMajor));
    matches!((order, rows, columns), ("K" | "A", ..) | ("C", true, _) | ("F", _, true))
}

/// A converted copy, with its axes laid out in `order`. `conversion` is told where each axis goes.
pub fn copy(
    py: Python<'_>,
    src: &DynTensor,
    dtype: DType,
    order: &str,
    conversion: impl FnOnce(&[usize]) -> PyResult<Conversion>,
) -> PyResult<Tensor> {
    copy_to(py, src, &src.device(), dtype, order, conversion)
}

/// As [`copy`], on any device.
fn copy_to(
    py: Python<'_>,
    src: &DynTensor,
    device: &Device,
    dtype: DType,
    order: &str,
    conversion: impl FnOnce(&[usize]) -> PyResult<Conversion>,
) -> PyResult<Tensor> {
    let axes = axis_order(src, order)?;
    let mut back: Vec<_> = (0..axes.len()).collect();
    back.sort_by_key(|&place| axes[place]);
    let (conversion, src) = (conversion(&back)?, src.clone().permute(&axes).or_raise()?);
    let effort = effort(&src).max(if *device == Device::Cpu { 0 } else { DETACH_FROM });
    let mut copy = run(py, effort, || src.convert_on(device, dtype, &conversion));
    if let Err(restride::Error::Copy(restride::copy::CopyError::ValueChanged { index, .. })) =
        &mut copy
    {
        *index = back.iter().map(|&place| index[place]).collect();
    }
    Tensor::new(copy?.permute(back).or_raise()?)
}

pub fn plain(_: &[usize]) -> PyResult<Conversion> {
    Ok(Conversion::plain())
}

/// Return a tensor of any tensor-like object, sharing its memory unless a copy is needed or asked for.
#[pyfunction]
#[pyo3(signature = (a, dtype=None, order=None, *, device=None, copy=None))]
pub fn asarray(
    a: &Bound<'_, PyAny>,
    dtype: Option<DTypeArg>,
    order: Option<&str>,
    device: Option<&str>,
    copy: Option<bool>,
) -> PyResult<Tensor> {
    let source = operand::coerce(a, dtype.map(|dtype| dtype.0))?;
    let (dtype, order) =
        (dtype.map_or(source.inner.dtype(), |dtype| dtype.0), order.unwrap_or("K"));
    let device =
        device.map_or(Ok(source.inner.device()), |name| devices::beside(name, &source.inner))?;
    let fits = dtype == source.inner.dtype()
        && has_order(&source.inner, order)
        && device == source.inner.device();
    match copy {
        Some(false) if !fits || values::is_literal(a) => {
            Err(PyValueError::new_err("this needs a copy, but copy=False"))
        }
        None | Some(false) if fits => source.kept(a.py()),
        _ => copy_to(a.py(), &source.inner, &device, dtype, order, plain),
    }
}

/// Return a row-major tensor of at least one axis, copying only if need be.
#[pyfunction]
#[pyo3(signature = (a, dtype=None))]
pub fn ascontiguousarray(a: &Bound<'_, PyAny>, dtype: Option<DTypeArg>) -> PyResult<Tensor> {
    asarray(a, dtype, Some("C"), None, None)?
        .derive(|view| if view.rank() == 0 { view.unsqueeze(0) } else { Ok(view) })
}

/// Copy `src` into `dst`, broadcasting and converting it. The two may overlap.
///
/// `casting="same_value"` refuses a cast that would change a value. `scale` and `bias` store
/// `src * scale + bias` in the same pass: each is one number, or one for each index of `axis`.
#[pyfunction]
#[pyo3(signature = (dst, src, casting="same_kind", *, scale=None, bias=None, axis=None))]
pub fn copyto(
    dst: &Bound<'_, PyAny>,
    src: &Bound<'_, PyAny>,
    casting: &str,
    scale: Factors,
    bias: Factors,
    axis: Option<isize>,
) -> PyResult<()> {
    let py = dst.py();
    if let Some(dst) = Array::borrow(dst).filter(|dst| dst.is_writable)
        && let Some(src) = Array::borrow(src)
    {
        let conversion = casting::conversion(casting, scale, bias, axis)?;
        casting::check(casting, src.dtype(), dst.dtype())?;
        return dst.convert_from(py, &src, &conversion);
    }
    let dst = operand::destination(dst)?;
    let (to, conversion) = (dst.inner.dtype(), casting::conversion(casting, scale, bias, axis)?);
    // As in NumPy, a Python number takes the destination's type if that is of its kind or wider.
    let weak = values::number_type(src).filter(|_| conversion == Conversion::plain());
    let weak = weak
        .is_some_and(|from| rank(if from == DType::I64 { DType::U8 } else { from }) <= rank(to));
    let src = operand::coerce(src, weak.then_some(to))?.inner;
    casting::check(casting, src.dtype(), to)?;
    dst.write(py, effort(&src), |mut dst| dst.convert_from(&src, &conversion))
}

fn blank(
    shape: &OneOrMany<isize>,
    dtype: DType,
    order: &str,
    device: Option<&str>,
) -> PyResult<Tensor> {
    let (mut shape, device) = (shape.shape()?, devices::named(device)?);
    match order {
        "C" => Tensor::new(DynTensor::zeros_on(shape, dtype, &device)?),
        "F" => {
            shape.reverse();
            Tensor::new(DynTensor::zeros_on(shape, dtype, &device)?.transpose())
        }
        _ => Err(PyValueError::new_err(format!("order must be 'C' or 'F', not {order:?}"))),
    }
}

/// Return a new tensor of zeros. Large ones cost nothing until they are touched.
#[pyfunction]
#[pyo3(signature = (shape, dtype=None, order="C", *, device=None))]
pub fn zeros(
    shape: OneOrMany<isize>,
    dtype: Option<DTypeArg>,
    order: &str,
    device: Option<&str>,
) -> PyResult<Tensor> {
    blank(&shape, dtype.map_or(DType::F64, |dtype| dtype.0), order, device)
}

/// Return a new tensor to be overwritten. It never shows old memory.
#[pyfunction]
#[pyo3(signature = (shape, dtype=None, order="C", *, device=None))]
pub fn empty(
    shape: OneOrMany<isize>,
    dtype: Option<DTypeArg>,
    order: &str,
    device: Option<&str>,
) -> PyResult<Tensor> {
    zeros(shape, dtype, order, device)
}

/// Return a new tensor filled with a value, which may be any tensor that broadcasts.
#[pyfunction]
#[pyo3(signature = (shape, fill_value, dtype=None, order="C", *, device=None))]
pub fn full(
    shape: OneOrMany<isize>,
    fill_value: &Bound<'_, PyAny>,
    dtype: Option<DTypeArg>,
    order: &str,
    device: Option<&str>,
) -> PyResult<Tensor> {
    let dtype = dtype.map(|dtype| dtype.0);
    let value = operand::coerce(fill_value, dtype)?.inner;
    let tensor = blank(&shape, dtype.unwrap_or(value.dtype()), order, device)?;
    tensor.write(fill_value.py(), 0, |mut dst| dst.cast_from(&value))?;
    Ok(tensor)
}
