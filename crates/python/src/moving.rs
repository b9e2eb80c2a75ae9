//! Joining, selecting and padding.

use pyo3::exceptions::{PyIndexError, PyValueError};
use pyo3::prelude::*;
use restride::dtype::Kind;
use restride::prelude::*;
use restride::{DynViewMut, PadMode};

use crate::casting::{self, DTypeArg, promote};
use crate::operand::{self, OneOrMany, Operand};
use crate::tensor::Tensor;
use crate::threads::{effort, run};
use crate::{OrRaise, copying, values};

type Out<'a, 'py> = Option<&'a Bound<'py, PyAny>>;

/// Writes into `out` and returns it, or returns a new tensor.
fn deliver<'py>(
    py: Python<'py>,
    out: Out<'_, 'py>,
    effort: usize,
    into: impl FnOnce(DynViewMut<'_>) -> restride::Result<()> + Send,
    new: impl FnOnce() -> restride::Result<DynTensor> + Send,
) -> PyResult<Bound<'py, PyAny>> {
    match out {
        Some(out) => operand::destination(out)?.write(py, effort, into).map(|()| out.clone()),
        None => Ok(Bound::new(py, Tensor::new(run(py, effort, new).or_raise()?)?)?.into_any()),
    }
}

/// The tensor, or all its elements along axis 0 if `axis` is `None`.
fn flattened(py: Python<'_>, tensor: DynTensor, axis: Option<isize>) -> PyResult<DynTensor> {
    if axis.is_some() {
        return Ok(tensor);
    }
    let copy = |_| {
        copying::copy(py, &tensor, tensor.dtype(), "C", copying::plain)?
            .inner
            .reshape([-1])
            .or_raise()
    };
    tensor.clone().reshape([-1]).or_else(copy)
}

fn join<'py>(
    py: Python<'py>,
    parts: &[DynTensor],
    axis: isize,
    out: Out<'_, 'py>,
    dtype: Option<DTypeArg>,
    casting: &str,
) -> PyResult<Bound<'py, PyAny>> {
    let types: Vec<_> = parts.iter().map(DynTensor::dtype).collect();
    let to = match (out, dtype) {
        (Some(_), Some(_)) => {
            return Err(pyo3::exceptions::PyTypeError::new_err("give out or dtype, not both"));
        }
        (Some(out), None) => operand::destination(out)?.inner.dtype(),
        (None, dtype) => dtype.map_or_else(|| promote(&types), |dtype| Ok(dtype.0))?,
    };
    if casting == "same_value" {
        return Err(PyValueError::new_err(
            "casting='same_value' applies only to copyto and astype",
        ));
    }
    types.iter().try_for_each(|&from| casting::check(casting, from, to))?;
    let effort = parts.iter().map(effort).fold(0, usize::saturating_add);
    deliver(
        py,
        out,
        effort,
        |dst| restride::concatenate_into(dst, parts, axis),
        || restride::concatenate_to(parts, axis, to),
    )
}

fn parts(arrays: &Bound<'_, PyAny>) -> PyResult<Vec<DynTensor>> {
    arrays.len()?;
    Ok(arrays.extract::<OneOrMany<Operand>>()?.0.into_iter().map(|part| part.0.inner).collect())
}

/// Join tensors along an existing axis, or end to end if `axis` is None.
#[pyfunction]
#[pyo3(signature = (arrays, /, axis=Some(0), out=None, *, dtype=None, casting="same_kind"))]
pub fn concatenate<'py>(
    arrays: &Bound<'py, PyAny>,
    axis: Option<isize>,
    out: Out<'_, 'py>,
    dtype: Option<DTypeArg>,
    casting: &str,
) -> PyResult<Bound<'py, PyAny>> {
    let parts = parts(arrays)?.into_iter().map(|part| flattened(arrays.py(), part, axis));
    join(arrays.py(), &parts.collect::<PyResult<Vec<_>>>()?, axis.unwrap_or(0), out, dtype, casting)
}

/// Join tensors of one shape along a new axis.
#[pyfunction]
#[pyo3(signature = (arrays, axis=0, out=None, *, dtype=None, casting="same_kind"))]
pub fn stack<'py>(
    arrays: &Bound<'py, PyAny>,
    axis: isize,
    out: Out<'_, 'py>,
    dtype: Option<DTypeArg>,
    casting: &str,
) -> PyResult<Bound<'py, PyAny>> {
    let parts = parts(arrays)?.into_iter().map(|part| part.unsqueeze(axis));
    join(arrays.py(), &parts.collect::<Result<Vec<_>, _>>().or_raise()?, axis, out, dtype, casting)
}

fn index_tensor(indices: &Bound<'_, PyAny>) -> PyResult<DynTensor> {
    let tensor = operand::coerce(indices, None)?.inner;
    match tensor.dtype().kind() {
        Kind::Signed | Kind::Unsigned => Ok(tensor),
        _ if tensor.is_empty() && values::is_literal(indices) => Ok(tensor.cast_to(DType::I64)?),
        _ => {
            Err(PyIndexError::new_err(format!("indices must be integers, not {}", tensor.dtype())))
        }
    }
}

/// Return the slices at `indices` along an axis, or the elements at flat indices if `axis` is None.
#[pyfunction]
#[pyo3(signature = (a, indices, axis=None, out=None, mode="raise"))]
pub fn take<'py>(
    a: Operand,
    indices: &Bound<'py, PyAny>,
    axis: Option<isize>,
    out: Out<'_, 'py>,
    mode: &str,
) -> PyResult<Bound<'py, PyAny>> {
    let (py, mut indices) = (indices.py(), index_tensor(indices)?);
    let src = flattened(py, a.0.inner, axis)?;
    let axis = src.layout().resolve_axis(axis.unwrap_or(0)).or_raise()?;
    let len = src.shape()[axis];
    indices = match mode {
        "raise" => indices,
        "wrap" => run(py, effort(&indices), || restride::wrap_indices(&indices, len))?.into(),
        "clip" => run(py, effort(&indices), || restride::clip_indices(&indices, len))?.into(),
        _ => {
            return Err(PyValueError::new_err(format!(
                "mode must be 'raise', 'wrap' or 'clip', not {mode:?}"
            )));
        }
    };
    let effort = (effort(&src) / len.max(1)).saturating_mul(indices.len());
    deliver(
        py,
        out,
        effort,
        |dst| restride::take_into(dst, &src, &indices, axis),
        || restride::take(&src, &indices, axis),
    )
}

/// Return, for each position of `indices`, the element that it names along an axis.
#[pyfunction]
#[pyo3(signature = (arr, indices, axis=Some(-1), *, out=None))]
pub fn take_along_axis<'py>(
    arr: Operand,
    indices: &Bound<'py, PyAny>,
    axis: Option<isize>,
    out: Out<'_, 'py>,
) -> PyResult<Bound<'py, PyAny>> {
    let (py, indices) = (indices.py(), index_tensor(indices)?);
    let (src, axis) = (flattened(py, arr.0.inner, axis)?, axis.unwrap_or(0));
    let into = |dst: DynViewMut<'_>| restride::take_along_axis_into(dst, &src, &indices, axis);
    deliver(py, out, effort(&indices).max(effort(&src)), into, || {
        restride::take_along_axis(&src, &indices, axis)
    })
}

/// Write `values` in place, each at the position that `indices` names along an axis.
#[pyfunction]
pub fn put_along_axis(
    arr: &Bound<'_, PyAny>,
    indices: &Bound<'_, PyAny>,
    values: &Bound<'_, PyAny>,
    axis: Option<isize>,
) -> PyResult<()> {
    let (py, indices) = (arr.py(), index_tensor(indices)?);
    let dst = operand::destination(arr)?
        .derive(|view| if axis.is_some() { Ok(view) } else { view.reshape([-1]) })?;
    let values = operand::coerce(values, Some(dst.inner.dtype()))?.inner;
    dst.write(py, effort(&indices), |dst| {
        restride::put_along_axis(dst, &indices, &values, axis.unwrap_or(0))
    })
}

/// Return a tensor with borders: of `constant_values`, of the `"edge"`, or that `"reflect"` it.
#[pyfunction]
#[pyo3(signature = (array, pad_width, mode="constant", *, constant_values=None, out=None))]
pub fn pad<'py>(
    array: Operand,
    pad_width: &Bound<'py, PyAny>,
    mode: &str,
    constant_values: Out<'_, 'py>,
    out: Out<'_, 'py>,
) -> PyResult<Bound<'py, PyAny>> {
    let (py, src) = (pad_width.py(), array.0.inner);
    let widths = operand::coerce(pad_width, None)?.inner;
    casting::check("same_kind", widths.dtype(), DType::I64)?;
    let widths = OneOrMany(
        widths
            .broadcast_to([src.rank(), 2])
            .or_raise()?
            .to_vec_as::<i64>()?
            .into_iter()
            .map(|width| width as isize)
            .collect(),
    );
    let widths: Vec<[usize; 2]> = widths.shape()?.as_chunks().0.into();
    let values = match constant_values {
        Some(values) => operand::coerce(values, Some(src.dtype()))?.inner,
        None => DynTensor::zeros([], src.dtype())?,
    };
    let mode = match (mode, constant_values) {
        ("constant", _) => PadMode::Constant(values.view()),
        ("edge", None) => PadMode::Edge,
        ("reflect", None) => PadMode::Reflect,
        _ => {
            return Err(PyValueError::new_err(format!(
                "mode must be 'constant', or without constant_values 'edge' or 'reflect', not {mode:?}"
            )));
        }
    };
    let padded = src
        .shape()
        .iter()
        .zip(&widths)
        .map(|(&len, &[before, after])| len.saturating_add(before).saturating_add(after));
    let effort = padded.fold(src.dtype().size(), usize::saturating_mul);
    deliver(
        py,
        out,
        effort,
        |dst| restride::pad_into(dst, &src, &widths, &mode),
        || restride::pad(&src, &widths, &mode),
    )
}
