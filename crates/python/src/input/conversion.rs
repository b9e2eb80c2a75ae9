//! The arguments that say what a copy does to each value.

use std::marker::PhantomData;
use std::ops::Deref;

use pyo3::exceptions::{PyBufferError, PyTypeError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::PyFloat;
use restride::layout::Pattern;
use restride::prelude::*;
use restride::shapes::borrow_factors;
use restride::{DynView, Rounding};

use crate::input::arguments::OneOrMany;
use crate::input::kind::refusal_class;
use crate::input::operand::Operand;
use crate::input::reader::Reader;
use crate::support::casting::TypeRequest;
use crate::support::casting::promote;
use crate::support::error::OrRaise;
use crate::support::threads::{run, work_bytes};

/// A `scale` or a `bias`.
pub enum Factors<'py> {
    One(f64),
    Few(Box<Tensor<f64>>),
    /// An array that is too large to be worth a copy.
    Many(Box<Operand<'py>>),
}

/// The most values of [`Factors::Few`], if they came as an array.
const FEW: usize = 1 << 10;

impl<'py> FromPyObject<'_, 'py> for Factors<'py> {
    type Error = PyErr;

    fn extract(object: Borrowed<'_, 'py, PyAny>) -> PyResult<Self> {
        let py = object.py();
        if let Ok(one) = object.cast::<PyFloat>() {
            return Ok(Self::One(one.value()));
        }
        let all = match Reader::VALUES.typed(Some(DType::F64)).read(&object) {
            Ok(operand) if operand.layout().len() > FEW && operand.dtype().is_real() => {
                return Ok(Self::Many(operand.into()));
            }
            Ok(operand) => {
                let src = operand.view();
                run(py, work_bytes(&src), || src.cast::<f64>())?
            }
            Err(error) if error.is_instance(py, refusal_class(py)?) => return Err(error),
            // Fractions, decimals, long doubles, and the values of a dictionary.
            Err(error)
                if error.is_instance_of::<PyTypeError>(py)
                    || error.is_instance_of::<PyBufferError>(py) =>
            {
                let OneOrMany(values) = object.extract::<OneOrMany<f64>>()?;
                let len = values.len();
                Tensor::from_vec(values, [len])?
            }
            Err(error) => return Err(error),
        };
        Ok(match all.view().as_slice() {
            Some(&[one]) => Self::One(one),
            _ => Self::Few(all.into()),
        })
    }
}

impl Factors<'_> {
    fn view(&self) -> DynView<'_> {
        match self {
            Self::One(value) => View::scalar(value).into(),
            Self::Few(values) => values.as_dyn(),
            Self::Many(operand) => operand.view(),
        }
    }

    /// A copy on the host, in which each value that repeats is stored once.
    pub fn copied(&self, py: Python<'_>) -> PyResult<Tensor<f64>> {
        let mut view = self.view();
        for axis in 0..view.rank() {
            if view.layout().strides()[axis] == 0 && view.shape()[axis] > 1 {
                view = view.slice_axis(axis, ..1).or_raise()?;
            }
        }
        run(py, work_bytes(&view), || view.cast::<f64>()).or_raise()
    }

    /// The values, which are one for each index of an axis.
    fn list(&self, py: Python<'_>) -> PyResult<Vec<f64>> {
        let view = self.view();
        if view.shape().iter().filter(|&&len| len > 1).count() > 1 {
            return Err(PyValueError::new_err(format!(
                "with an axis, a scale or bias is a list, and cannot have the shape {:?}",
                view.shape()
            )));
        }
        run(py, work_bytes(&view), || {
            view.cast::<f64>()?.view().to_vec().map_err(restride::Error::from)
        })
        .or_raise()
    }
}

/// The keywords that every converting function takes.
#[derive(Default)]
pub struct Keywords<'a> {
    pub scale: Option<Factors<'a>>,
    pub bias: Option<Factors<'a>>,
    pub axis: Option<isize>,
    pub rounding: Option<&'a str>,
    pub saturate: Option<bool>,
}

impl Keywords<'_> {
    pub fn is_scaled(&self) -> bool {
        self.scale.is_some() || self.bias.is_some()
    }

    /// Whether any of them is given, which shows that the caller expects values to change.
    pub fn is_explicit(&self) -> bool {
        self.is_scaled() || self.rounding.is_some() || self.saturate == Some(true)
    }

    /// How to find a result's type. Unless something says that values may change, they are only
    /// cast within their kind.
    pub fn type_request<'a>(
        &self,
        dtype: Option<DType>,
        out: Option<DType>,
        casting: Option<&'a str>,
    ) -> TypeRequest<'a> {
        let is_explicit = dtype.is_some() || self.is_explicit();
        let casting = casting.or((!is_explicit).then_some("same_kind"));
        TypeRequest { dtype, out, is_scaled: self.is_scaled(), casting }
    }

    /// A value to pad with. If the elements are scaled, it is one of them, and is scaled too.
    pub fn read_fill<'py>(
        &self,
        fill: &Bound<'py, PyAny>,
        from: &[DType],
        to: DType,
    ) -> PyResult<Operand<'py>> {
        let dtype = if self.is_scaled() { promote(from)? } else { to };
        Reader::VALUES.typed(Some(dtype)).read(fill)
    }

    /// Whether elements that keep their type keep their bits.
    pub fn keeps_values(&self) -> bool {
        !self.is_scaled() && self.saturate != Some(true)
    }

    /// `casting` is the argument of that name, where there is one, and `dst` the array that will be
    /// written, unless that is new.
    #[inline]
    pub fn conversion(
        &self,
        py: Python<'_>,
        casting: Option<&str>,
        dst: Option<&Operand<'_>>,
    ) -> PyResult<Lent<'_>> {
        match (casting == Some("same_value"), self.is_explicit()) {
            (true, false) => Ok(Conversion::checked()),
            (true, true) => Err(PyValueError::new_err(
                "casting='same_value' takes no scale, bias, rounding or saturate",
            )),
            (false, false) if self.saturate.is_none() => Ok(Conversion::plain()),
            (false, _) => self.changing(py, dst),
        }
        .map(|conversion| Lent(conversion, PhantomData))
    }

    fn changing(&self, py: Python<'_>, dst: Option<&Operand<'_>>) -> PyResult<Conversion> {
        const NO_SCALE: &Factors<'_> = &Factors::One(1.0);
        // Adding -0.0 changes nothing, where adding 0.0 would change the sign of a zero.
        const NO_BIAS: &Factors<'_> = &Factors::One(-0.0);
        let scale = self.scale.as_ref().unwrap_or(NO_SCALE);
        let bias = self.bias.as_ref().unwrap_or(NO_BIAS);
        let mut conversion = match (self.axis, scale, bias) {
            _ if !self.is_scaled() => Conversion::plain(),
            (Some(axis), ..) => Conversion::affine_along(axis, scale.list(py)?, bias.list(py)?),
            (None, &Factors::One(scale), &Factors::One(bias)) => Conversion::affine(scale, bias),
            _ => {
                let dst = dst.map(Operand::view);
                // SAFETY: the factors last as long as `self`, which `Lent` borrows. Each lies in one
                // allocation, and the module clones no conversion that it keeps.
                match unsafe { borrow_factors([&scale.view(), &bias.view()], dst.as_ref()) } {
                    Some(conversion) => conversion,
                    None => {
                        let [scale, bias] = [scale.copied(py)?, bias.copied(py)?];
                        Conversion::affine_broadcast(&scale.view(), &bias.view()).or_raise()?
                    }
                }
            }
        };
        if let Some(name) = self.rounding {
            conversion = conversion.with_rounding(rounding(name)?);
        }
        if let Some(saturates) = self.saturate {
            conversion = conversion.with_saturation(saturates);
        }
        Ok(conversion)
    }
}

/// A conversion that may read the scales and biases of its [`Keywords`] where they lie.
pub struct Lent<'a>(Conversion, PhantomData<&'a ()>);

impl Deref for Lent<'_> {
    type Target = Conversion;

    fn deref(&self) -> &Conversion {
        &self.0
    }
}

pub fn rounding(name: &str) -> PyResult<Rounding> {
    match name {
        "truncate" => Ok(Rounding::Truncate),
        "nearest" => Ok(Rounding::Nearest),
        _ => Err(PyValueError::new_err(format!(
            "rounding must be 'truncate' or 'nearest', not {name:?}"
        ))),
    }
}

/// Where a named axis stands among the result's elementary axes.
pub fn place_in_result(pattern: &Pattern<'_>, name: &str) -> PyResult<isize> {
    let is_name = name.starts_with(|c: char| c.is_alphabetic() || c == '_');
    let place = pattern.order().iter().position(|&axis| is_name && pattern.names()[axis] == name);
    place.map(|place| place as isize).ok_or_else(|| {
        PyValueError::new_err(format!("axis={name:?} is not a name on the pattern's right side"))
    })
}
