//! Joining arrays that are memory. `restride._dispatch` has the public functions.

use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use restride::shapes::Join;

use crate::input::conversion::{Factors, Keywords};
use crate::input::dtypes::DTypeArg;
use crate::input::kind::{Framework, Usage, admit};
use crate::input::operand::{Flat, Operand, Parts};
use crate::input::reader::{Reader, framework_of_parts};
use crate::input::{runs, small_tensors};
use crate::memory::tensor::Tensor;
use crate::output::target::{Blueprint, Out, Target};
use crate::support::error::{OrRaise, room_for};
use crate::support::threads::DETACH_FROM;

/// Join arrays along a new axis if `stacks`, and otherwise along an existing one, or end to end if
/// `axis` is None.
#[pyfunction]
#[allow(clippy::too_many_arguments, reason = "Python's keywords")]
pub fn _join<'py>(
    arrays: &Bound<'py, PyAny>,
    stacks: bool,
    axis: Option<isize>,
    out: Out<'_, 'py>,
    dtype: Option<DTypeArg>,
    casting: Option<&str>,
    scale: Option<Factors<'py>>,
    bias: Option<Factors<'py>>,
    rounding: Option<&str>,
    saturate: Option<bool>,
) -> PyResult<Bound<'py, PyAny>> {
    let py = arrays.py();
    let dtype = dtype.map(|dtype| dtype.0);
    let keywords = Keywords { scale, bias, axis: None, rounding, saturate };
    let is_plain = casting.is_none() && !keywords.is_explicit() && out.is_none();
    let how = if stacks { runs::Join::Stack } else { runs::Join::Concatenate };
    if is_plain
        && axis == Some(0)
        && let Some(joined) = runs::join(arrays, how, dtype, DETACH_FROM)?
    {
        return Framework::NumPy.array(py, Tensor::new(joined)?);
    }
    if let Some(axis) = axis.filter(|_| is_plain && dtype.is_none())
        && let Some(joined) = small_tensors::join(arrays, stacks, axis)?
    {
        return Ok(joined);
    }
    if out.is_some() && dtype.is_some() {
        return Err(PyTypeError::new_err("give out or dtype, not both"));
    }
    if stacks && axis.is_none() {
        return Err(PyTypeError::new_err("stack needs an axis"));
    }
    // An array can stand for the list of its rows.
    admit(arrays, Usage::Array)?;
    let target = Target::new(out, framework_of_parts(arrays)?)?;
    let operands = Reader::ARRAY.bound_for(dtype.or(target.dtype())).read_each(arrays)?;
    let mut flat = room_for(if axis.is_none() { operands.len() } else { 0 })?;
    let parts = if axis.is_none() {
        operands.iter().try_for_each(|part| part.flattened(py).map(|part| flat.push(part)))?;
        Parts::new(flat.iter().map(Flat::view))?
    } else {
        Parts::new(operands.iter().map(Operand::view))?
    };
    let join = Join::new(&parts.views, axis.unwrap_or(0), stacks).or_raise()?;
    // As in NumPy, a `dtype` alone does not allow a cast to another kind.
    let casting = casting.or((!keywords.is_explicit()).then_some("same_kind"));
    let dtype = keywords.type_request(dtype, target.dtype(), casting).resolve(&parts.types)?;
    let conversion = keywords.conversion(py, casting, target.given())?;
    let blueprint = Blueprint::like(&parts.views[0], join.shape());
    let blueprint = blueprint.with_dtype(dtype).with_reading(parts.work_bytes);
    target.deliver(
        py,
        &blueprint,
        |dst| join.write_into(dst, &conversion),
        || join.build_as(dtype, &conversion),
    )
}
