//! `rearrange`, for arrays that are memory. `restride._dispatch` has the public function.

use pyo3::exceptions::{PyOverflowError, PyTypeError, PyValueError};
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedStr;
use pyo3::types::{PyDict, PyInt, PyString};
use restride::layout::{LayoutError, Pattern, Rearrangement};
use restride::prelude::*;
use restride::shapes::Rearranging;
use smallvec::SmallVec;

use crate::input::conversion::{Keywords, place_in_result};
use crate::input::dtypes::DTypeArg;
use crate::input::kind::{Usage, admit, is_stored};
use crate::input::opaque::Opaque;
use crate::input::operand::{Operand, Parts};
use crate::input::reader::{Reader, first_leaf, framework_of, holds_arrays};
use crate::input::{lists, runs};
use crate::memory::numpy;
use crate::memory::tensor::Tensor;
use crate::ops::chunked::delegate;
use crate::output::target::{Blueprint, Out, Target};
use crate::support::error::{OrRaise, room_for};

type Argument<'a, 'py> = Option<&'a Bound<'py, PyAny>>;

#[inline]
fn extract<'a, 'py, T: FromPyObject<'a, 'py>>(argument: Argument<'a, 'py>) -> PyResult<Option<T>> {
    argument.map(|object| object.extract().map_err(Into::into)).transpose()
}

/// The lengths that are given for a pattern's axes.
struct Lengths<'a> {
    pattern: &'a str,
    given: SmallVec<[(PyBackedStr, usize); 4]>,
}

impl Lengths<'_> {
    fn names_axis(&self, name: &str) -> bool {
        self.pattern.split(|c: char| !c.is_alphanumeric() && c != '_').any(|word| word == name)
    }

    fn add(&mut self, name: Bound<'_, PyAny>, len: &Bound<'_, PyAny>) -> PyResult<()> {
        let name: PyBackedStr = name.extract()?;
        let len = len.extract::<usize>().map_err(|cause| {
            if !self.names_axis(&name) {
                PyTypeError::new_err(format!(
                    "rearrange has no keyword '{name}', and the pattern has no such axis"
                ))
            } else if cause.is_instance_of::<PyOverflowError>(len.py()) {
                PyValueError::new_err(format!("axis {name} cannot have the length {len}"))
            } else {
                PyTypeError::new_err(format!(
                    "'{name}' is an axis of the pattern, so it takes a length, and not {len:?}"
                ))
            }
        })?;
        self.given.push((name, len));
        Ok(())
    }

    /// The value of a keyword, unless the pattern has an axis of that name, whose length it then is.
    #[inline]
    fn keyword<'a, 'py>(
        &mut self,
        name: &str,
        value: Argument<'a, 'py>,
    ) -> PyResult<Argument<'a, 'py>> {
        match value {
            Some(len) if self.names_axis(name) => {
                self.add(PyString::new(len.py(), name).into_any(), len).map(|()| None)
            }
            _ => Ok(value),
        }
    }
}

/// Return `x` with its axes split, reordered, repeated and merged as a pattern says, in one pass.
#[pyfunction]
#[allow(clippy::too_many_arguments, reason = "Python's keywords")]
pub fn _rearrange<'py>(
    x: &Bound<'py, PyAny>,
    pattern: &str,
    lengths: &Bound<'py, PyDict>,
    dtype: Argument<'_, 'py>,
    scale: Argument<'_, 'py>,
    bias: Argument<'_, 'py>,
    axis: Argument<'_, 'py>,
    rounding: Argument<'_, 'py>,
    saturate: Argument<'_, 'py>,
    casting: Argument<'_, 'py>,
    pad: Argument<'_, 'py>,
    out: Argument<'_, 'py>,
    budget: Argument<'_, 'py>,
) -> PyResult<Bound<'py, PyAny>> {
    if budget.is_some() || is_stored(&first_leaf(x))? || out.map_or(Ok(false), is_stored)? {
        let keywords = (dtype, scale, bias, axis, rounding, saturate, casting);
        return delegate(x.py(), "rearrange", (x, pattern, lengths, keywords, pad, out, budget));
    }
    // Reading a tracer's symbol as an integer would fix its value, so the tracer is refused first.
    if lengths.iter().any(|(_, len)| !len.is_instance_of::<PyInt>()) {
        admit(&first_leaf(x), Usage::Array)?;
    }
    let mut all = Lengths { pattern, given: SmallVec::new() };
    lengths.iter().try_for_each(|(name, len)| all.add(name, &len))?;
    let axis = all.keyword("axis", axis)?;
    let axis_name = axis.filter(|axis| axis.is_instance_of::<PyString>());
    let keywords = Keywords {
        scale: extract(all.keyword("scale", scale)?)?,
        bias: extract(all.keyword("bias", bias)?)?,
        axis: extract(axis.filter(|_| axis_name.is_none()))?,
        rounding: extract(all.keyword("rounding", rounding)?)?,
        saturate: extract(all.keyword("saturate", saturate)?)?,
    };
    let dtype: Option<DTypeArg> = extract(all.keyword("dtype", dtype)?)?;
    let casting = extract(all.keyword("casting", casting)?)?;
    let fill = all.keyword("pad", pad)?;
    let out = all.keyword("out", out)?;
    let sizes = SmallVec::<[_; 4]>::from_iter(all.given.iter().map(|(name, len)| (&**name, *len)));
    let request = Request {
        pattern,
        sizes: &sizes,
        dtype: dtype.map(|dtype| dtype.0),
        keywords,
        axis: extract(axis_name)?,
        casting,
        fill,
    };
    request.run(x, out)
}

pub struct Request<'a> {
    pub pattern: &'a str,
    pub sizes: &'a [(&'a str, usize)],
    pub dtype: Option<DType>,
    pub keywords: Keywords<'a>,
    /// The axis of the scales, if it is given by name.
    pub axis: Option<&'a str>,
    pub casting: Option<&'a str>,
    /// The value that fills out the items of a ragged list.
    pub fill: Option<&'a Bound<'a, PyAny>>,
}

impl Request<'_> {
    pub fn run<'py>(
        mut self,
        x: &Bound<'py, PyAny>,
        out: Out<'_, 'py>,
    ) -> PyResult<Bound<'py, PyAny>> {
        let py = x.py();
        let is_list = holds_arrays(x) || self.fill.is_some() && lists::is_list(x) && x.len()? > 0;
        let is_opaque_out =
            out.map(|out| Opaque::of(out, Usage::Array)).transpose()?.flatten().is_some();
        let target = Target::new(out.filter(|_| !is_opaque_out), framework_of(x)?)?;
        let reader = Reader::ARRAY.bound_for(self.dtype.or(target.dtype()));
        let first = if is_list { x.get_item(0)? } else { reader.unwrapped(x)? };
        let only_moves =
            self.dtype.is_none() && self.keywords.keeps_values() && self.fill.is_none();
        if let Some(first) = Opaque::of(&first, Usage::Array)?.filter(|_| only_moves) {
            return self.move_bytes(first, is_list.then_some(x), out);
        }
        let target = if is_opaque_out { Target::new(out, framework_of(x)?)? } else { target };
        // Many tiny arrays take less time and memory to stack than to describe one by one.
        let may_stack = is_list && self.fill.is_none();
        let stacked =
            may_stack.then(|| runs::join(x, runs::Join::Stack, None, 0)).transpose()?.flatten();
        let is_list = is_list && stacked.is_none();
        let (one, several);
        let operands = if let Some(stacked) = stacked {
            one = [Operand::Tensor(Tensor::new(stacked)?)];
            &one[..]
        } else if is_list {
            several = reader.read_each(x)?;
            &several[..]
        } else {
            one = [reader.read(&first)?];
            &one[..]
        };
        let parts = Parts::new(operands.iter().map(Operand::view))?;
        let rank = parts.views.first().map_or(0, |item| item.rank()) + usize::from(is_list);
        let pattern = Pattern::new(self.pattern, rank).map_err(LayoutError::from).or_raise()?;
        let fit = |input: &[usize]| Rearrangement::fit(&pattern, self.sizes, input);
        let types =
            if self.fill.is_some() { parts.types_with_elements() } else { parts.types.clone() };
        let request = self.keywords.type_request(self.dtype, target.dtype(), self.casting);
        let dtype = request.resolve(&types)?;
        let fill =
            self.fill.filter(|_| is_list).map(|fill| self.keywords.read_fill(fill, &types, dtype));
        let fill = fill.transpose()?;
        let job = match &fill {
            Some(fill) => Rearranging::filled_out(&parts.views, fill.view(), fit),
            None => Rearranging::new(&parts.views, is_list, fit),
        };
        let job = job.or_raise()?;

        // A named axis may be merged with others. The copy then sees the result with none merged.
        let unmerged = self.axis.map(|_| job.unmerged());
        if let Some(name) = self.axis {
            self.keywords.axis = Some(place_in_result(&pattern, name)?);
        }
        let conversion = self.keywords.conversion(py, self.casting, target.given())?;
        let blueprint = Blueprint::like(&parts.views[0], job.shape());
        target.deliver(
            py,
            &blueprint.with_dtype(dtype).with_reading(parts.work_bytes),
            |dst| match &unmerged {
                Some(unmerged) if dst.shape() == job.shape() => {
                    unmerged.write_into(dst.reshape(unmerged.shape())?, &conversion)
                }
                _ => job.write_into(dst, &conversion),
            },
            || match &unmerged {
                Some(unmerged) => Ok(unmerged.build(dtype, &conversion)?.reshape(job.shape())?),
                None => job.build(dtype, &conversion),
            },
        )
    }

    fn move_bytes<'py>(
        &self,
        first: Opaque<'py>,
        list: Option<&Bound<'py, PyAny>>,
        out: Out<'_, 'py>,
    ) -> PyResult<Bound<'py, PyAny>> {
        let len = list.map(|list| list.len()).transpose()?;
        let input = Vec::from_iter(len.into_iter().chain(first.shape().iter().copied()));
        let rearrangement = Rearrangement::new(self.pattern, self.sizes, &input).or_raise()?;
        let result = out.cloned().map_or_else(|| first.blank(rearrangement.shape()), Ok)?;
        if numpy::Array::of(&result).is_none() {
            return Err(PyTypeError::new_err(format!("cannot write into {}", result.get_type())));
        }
        let dst = first.alike(&result, Usage::Array)?;
        let mut items = room_for(len.unwrap_or(1))?;
        items.push(first);
        for (list, index) in list.into_iter().cycle().zip(1..len.unwrap_or(0)) {
            items.push(dst.alike(&list.get_item(index)?, Usage::Array)?);
        }
        // The bytes stay last, under a name that is too long to be in the pattern.
        let bytes = format!(" {} ", "x".repeat(self.pattern.len()));
        let pattern = &(self.pattern.replacen("->", &format!("{bytes}->"), 1) + &bytes);
        let sizes = self.sizes;
        let is_list = list.is_some();
        dst.write(&items, |dst, items| {
            let fit = |input: &[usize]| Rearrangement::new(pattern, sizes, input);
            Rearranging::new(items, is_list, fit)?.write_into(dst, &Conversion::plain())
        })?;
        Ok(result)
    }
}
