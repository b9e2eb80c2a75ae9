//! Padding, rolling, tiling and repeating.

use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use restride::prelude::*;
use restride::shapes::{pad_in_order, padded_shape, repeated_shape, tiled_shape};
use restride::{DynView, DynViewMut, PadMode};

use crate::input::arguments::{Integers, OneOrMany, has_order};
use crate::input::conversion::{Factors, Keywords};
use crate::input::dtypes::DTypeArg;
use crate::input::reader::{Reader, framework_of};
use crate::output::target::{Blueprint, Out, Target};
use crate::support::casting;
use crate::support::error::{OrRaise, room_for};
use crate::support::threads::{run, work_bytes_as};

/// Integers that may not be negative, in row-major order.
fn counts_of(py: Python<'_>, counts: DynView<'_>) -> PyResult<Vec<usize>> {
    if !counts.is_empty() {
        casting::check("same_kind", counts.dtype(), DType::I64)?;
    }
    // The counts are made in one buffer, since there may be one for every element of a large array.
    let mut all = room_for::<i64>(counts.len())?;
    all.resize(counts.len(), 0);
    let mut dst = DynViewMut::from(ViewMut::new(&mut all, counts.shape()).or_raise()?);
    run(py, work_bytes_as(&counts, DType::I64), || dst.cast_from(&counts))?;
    let count = |count: i64| {
        usize::try_from(count)
            .map_err(|_| PyValueError::new_err(format!("a count or a width cannot be {count}")))
    };
    all.into_iter().map(count).collect()
}

/// Return an array with borders, in the mode "constant", "edge", "reflect", "symmetric" or "wrap".
///
/// The same pass converts it, as in `rearrange`. A constant is scaled as the elements are.
#[pyfunction]
#[pyo3(signature = (
    array, pad_width, mode="constant", *, constant_values=None, out=None,
    dtype=None, scale=None, bias=None, axis=None, rounding=None, saturate=None, casting=None
))]
#[allow(clippy::too_many_arguments, reason = "Python's keywords")]
pub fn pad<'py>(
    array: &Bound<'py, PyAny>,
    pad_width: &Bound<'py, PyAny>,
    mode: &str,
    constant_values: Option<&Bound<'py, PyAny>>,
    out: Out<'_, 'py>,
    dtype: Option<DTypeArg>,
    scale: Option<Factors<'py>>,
    bias: Option<Factors<'py>>,
    axis: Option<isize>,
    rounding: Option<&str>,
    saturate: Option<bool>,
    casting: Option<&str>,
) -> PyResult<Bound<'py, PyAny>> {
    let py = array.py();
    let pad_width = Reader::VALUES.read(pad_width)?;
    let target = Target::new(out, framework_of(array)?)?;
    let dtype = dtype.map(|dtype| dtype.0);
    let source = Reader::ARRAY.bound_for(dtype.or(target.dtype())).read(array)?;
    let keywords = Keywords { scale, bias, axis, rounding, saturate };
    let dtype = keywords.type_request(dtype, target.dtype(), casting).resolve(&[source.dtype()])?;
    let conversion = keywords.conversion(py, casting, target.given())?;
    let values = constant_values.map(|values| keywords.read_fill(values, &[source.dtype()], dtype));
    let values = values.transpose()?;
    let zero;
    let mode = match (mode, &values) {
        ("constant", Some(values)) => PadMode::Constant(values.view()),
        ("constant", None) => {
            zero = DynTensor::zeros(
                [0; 0],
                if keywords.is_scaled() { source.dtype() } else { dtype },
            )?;
            PadMode::Constant(zero.view())
        }
        ("edge", None) => PadMode::Edge,
        ("reflect", None) => PadMode::Reflect,
        ("symmetric", None) => PadMode::Symmetric,
        ("wrap", None) => PadMode::Wrap,
        _ => {
            return Err(PyValueError::new_err(format!(
                "mode must be 'constant', or without constant_values 'edge', 'reflect', \
                 'symmetric' or 'wrap', not {mode:?}"
            )));
        }
    };
    let src = source.view();
    let widths = counts_of(py, pad_width.view().broadcast_to([src.rank(), 2]).or_raise()?)?;
    let widths: &[[usize; 2]] = widths.as_chunks().0;
    let shape = padded_shape(&src, widths).or_raise()?;
    // As in NumPy, a column-major array stays so.
    let is_columns = has_order(src.layout(), "F") && !has_order(src.layout(), "C");
    let axes = is_columns.then(|| Vec::from_iter((0..src.rank()).rev()));
    let order = if is_columns { Order::ColumnMajor } else { Order::RowMajor };
    target.deliver(
        py,
        &Blueprint::like(&src, &shape).with_dtype(dtype).with_axes(axes.as_deref()),
        |dst| restride::pad_into((dst, &*conversion), &src, widths, &mode),
        || pad_in_order(&src, widths, &mode, (dtype, order), &conversion),
    )
}

/// Return the elements moved `shift` places along each axis, or along all in turn if `axis` is None.
#[pyfunction]
#[pyo3(signature = (a, shift, axis=None))]
pub fn roll<'py>(
    a: &Bound<'py, PyAny>,
    shift: Integers,
    axis: Option<Integers>,
) -> PyResult<Bound<'py, PyAny>> {
    let py = a.py();
    let source = Reader::ARRAY.read(a)?;
    let src = source.along(py, axis.as_ref())?;
    let src = src.view();
    let OneOrMany(shifts) = shift;
    let axes = axis.map_or(vec![0], |axes| axes.0);
    let pairs = match (&shifts[..], &axes[..]) {
        (&[shift], _) => Vec::from_iter(axes.iter().map(|&axis| (shift, axis))),
        (_, &[axis]) => Vec::from_iter(shifts.iter().map(|&shift| (shift, axis))),
        _ if shifts.len() == axes.len() => Vec::from_iter(shifts.into_iter().zip(axes)),
        _ => {
            let message = format!("{} shifts do not match {} axes", shifts.len(), axes.len());
            return Err(PyValueError::new_err(message));
        }
    };
    let shape = source.layout().shape();
    Target::New(framework_of(a)?).deliver(
        py,
        &Blueprint::like(&src, shape),
        |dst| restride::roll_into(dst.reshape(src.shape())?, &src, &pairs),
        || Ok(restride::roll(&src, &pairs)?.reshape(shape)?),
    )
}

/// Return the whole array laid side by side, `reps` times along its last axes.
#[pyfunction]
#[allow(non_snake_case, reason = "NumPy's name")]
pub fn tile<'py>(A: &Bound<'py, PyAny>, reps: Integers) -> PyResult<Bound<'py, PyAny>> {
    let counts = reps.shape()?;
    let source = Reader::ARRAY.read(A)?;
    let src = source.view();
    Target::New(framework_of(A)?).deliver(
        A.py(),
        &Blueprint::like(&src, &tiled_shape(src.shape(), &counts)),
        |dst| restride::tile_into(dst, &src, &counts),
        || restride::tile(&src, &counts),
    )
}

/// Return each slice along an axis repeated, or each element if `axis` is None.
#[pyfunction]
pub fn _repeat<'py>(
    a: &Bound<'py, PyAny>,
    repeats: &Bound<'py, PyAny>,
    axis: Option<isize>,
) -> PyResult<Bound<'py, PyAny>> {
    let py = a.py();
    let repeats = Reader::VALUES.read(repeats)?;
    if repeats.layout().rank() > 1 {
        let shape = repeats.layout().shape();
        return Err(PyValueError::new_err(format!("repeats cannot have the shape {shape:?}")));
    }
    let counts = counts_of(py, repeats.view())?;
    let source = Reader::ARRAY.read(a)?;
    let src = source.along(py, axis.filter(|_| source.layout().rank() > 0))?;
    let src = src.view();
    let axis = axis.unwrap_or(0);
    let shape = repeated_shape(&src, &counts, axis).or_raise()?;
    Target::New(framework_of(a)?).deliver(
        py,
        &Blueprint::like(&src, &shape),
        |dst| restride::repeat_into(dst, &src, &counts, axis),
        || restride::repeat(&src, &counts, axis),
    )
}
