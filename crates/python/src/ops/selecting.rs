//! Reading and writing by index.

use pyo3::exceptions::{PyIndexError, PyValueError};
use pyo3::prelude::*;
use restride::dtype::Kind;
use restride::prelude::*;
use restride::shapes::{Take, walked_shape};

use crate::input::conversion::{Factors, Keywords};
use crate::input::dtypes::DTypeArg;
use crate::input::lists::is_list;
use crate::input::operand::Operand;
use crate::input::reader::{Reader, framework_of};
use crate::input::sharing::destination;
use crate::output::target::{Blueprint, Out, Target};
use crate::support::error::OrRaise;
use crate::support::threads::work_bytes;
use restride::copy::IndexMode;

fn indices_of<'py>(object: &Bound<'py, PyAny>) -> PyResult<Operand<'py>> {
    let indices = Reader::VALUES.read(object)?;
    match indices.dtype().kind() {
        Kind::Signed | Kind::Unsigned => Ok(indices),
        _ if indices.layout().is_empty() && is_list(object) => {
            Reader::VALUES.typed(Some(DType::I64)).read(object)
        }
        _ => {
            Err(PyIndexError::new_err(format!("indices must be integers, not {}", indices.dtype())))
        }
    }
}

/// Return the slices at `indices` along an axis, or the elements at flat indices if `axis` is None.
///
/// The same pass converts them, as in `rearrange`. Scales and biases broadcast to the result.
#[pyfunction]
#[pyo3(signature = (
    a, indices, axis=None, out=None, mode="raise", *,
    dtype=None, scale=None, bias=None, rounding=None, saturate=None, casting=None
))]
#[allow(clippy::too_many_arguments, reason = "Python's keywords")]
pub fn take<'py>(
    a: &Bound<'py, PyAny>,
    indices: &Bound<'py, PyAny>,
    axis: Option<isize>,
    out: Out<'_, 'py>,
    mode: &str,
    dtype: Option<DTypeArg>,
    scale: Option<Factors<'py>>,
    bias: Option<Factors<'py>>,
    rounding: Option<&str>,
    saturate: Option<bool>,
    casting: Option<&str>,
) -> PyResult<Bound<'py, PyAny>> {
    let py = a.py();
    let mode = match mode {
        "raise" => IndexMode::Raise,
        "wrap" => IndexMode::Wrap,
        "clip" => IndexMode::Clip,
        _ => {
            let message = format!("mode must be 'raise', 'wrap' or 'clip', not {mode:?}");
            return Err(PyValueError::new_err(message));
        }
    };
    let indices = indices_of(indices)?;
    let target = Target::new(out, framework_of(a)?)?;
    let source = Reader::ARRAY.read(a)?;
    let src = source.view();
    let take = Take::new(src.clone(), indices.view(), axis, mode).or_raise()?;
    let keywords = Keywords { scale, bias, axis: None, rounding, saturate };
    let request = keywords.type_request(dtype.map(|dtype| dtype.0), target.dtype(), casting);
    let dtype = request.resolve(&[src.dtype()])?;
    let conversion = keywords.conversion(py, casting, target.given())?;
    target.deliver(
        py,
        &Blueprint::like(&src, take.shape())
            .with_dtype(dtype)
            .with_reading(work_bytes(&indices.view())),
        |dst| take.write_into(dst, &conversion),
        || take.build(dtype, &conversion),
    )
}

/// Return, for each position of `indices`, the element that it names along an axis.
#[pyfunction]
#[pyo3(signature = (arr, indices, axis=Some(-1), *, out=None))]
pub fn take_along_axis<'py>(
    arr: &Bound<'py, PyAny>,
    indices: &Bound<'py, PyAny>,
    axis: Option<isize>,
    out: Out<'_, 'py>,
) -> PyResult<Bound<'py, PyAny>> {
    let py = arr.py();
    let indices = indices_of(indices)?;
    let target = Target::new(out, framework_of(arr)?)?;
    let source = Reader::ARRAY.read(arr)?;
    let src = source.along(py, axis)?;
    let src = src.view();
    let indices = indices.view();
    let (axis, shape) = walked_shape(&src, &indices, axis.unwrap_or(0)).or_raise()?;
    target.deliver(
        py,
        &Blueprint::like(&src, &shape).with_reading(work_bytes(&indices)),
        |dst| match dst.dtype() {
            actual if actual != src.dtype() => {
                Err(restride::Error::DTypeMismatch { expected: src.dtype(), actual })
            }
            _ => restride::take_along_axis_into(dst, &src, &indices, axis),
        },
        || restride::take_along_axis(&src, &indices, axis),
    )
}

/// Write `values` in place, each at the position that `indices` names along an axis.
#[pyfunction]
pub fn put_along_axis(
    arr: &Bound<'_, PyAny>,
    indices: &Bound<'_, PyAny>,
    values: &Bound<'_, PyAny>,
    axis: Option<isize>,
) -> PyResult<()> {
    let indices = indices_of(indices)?;
    let dst = destination(arr)?;
    let values = Reader::VALUES.typed(Some(dst.dtype())).read(values)?;
    let indices = indices.view();
    let values = values.view();
    // The most positions that the indices can make it visit.
    let lens = dst.layout().shape().iter().zip(indices.shape()).map(|(&a, &b)| a.max(b));
    let written = lens.fold(dst.dtype().size(), usize::saturating_mul);
    dst.write(arr.py(), written.max(work_bytes(&values)).max(work_bytes(&indices)), |dst| {
        let dst = if axis.is_some() { dst } else { dst.reshape([-1])? };
        restride::put_along_axis(dst, &indices, &values, axis.unwrap_or(0))
    })
}
