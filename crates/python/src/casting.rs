//! Dtype arguments, and NumPy's rules for which casts are allowed and what types promote to.

use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::{PyString, PyType};
use restride::dtype::Kind;
use restride::{Conversion, DType};

use crate::OrRaise;
use crate::operand::OneOrMany;

/// A name, a Python or NumPy scalar type, or a NumPy, PyTorch or JAX dtype.
#[derive(Clone, Copy)]
pub struct DTypeArg(pub DType);

impl FromPyObject<'_, '_> for DTypeArg {
    type Error = PyErr;

    fn extract(object: Borrowed<'_, '_, PyAny>) -> PyResult<Self> {
        let name = match object.cast::<PyType>() {
            Ok(class) => class.name()?,
            Err(_) => object
                .cast::<PyString>()
                .map_or_else(|_| object.str(), |name| Ok(name.to_owned()))?,
        };
        let name = name.to_cow()?;
        let name = match name.trim_start_matches("torch.") {
            "int" | "i8" => "int64",
            "float" | "double" | "f8" => "float64",
            "complex" | "c16" => "complex128",
            "bool_" | "?" => "bool",
            "half" | "f2" => "float16",
            "single" | "f4" => "float32",
            "c8" => "complex64",
            "i1" => "int8",
            "i2" => "int16",
            "i4" => "int32",
            "u1" => "uint8",
            "u2" => "uint16",
            "u4" => "uint32",
            "u8" => "uint64",
            name => name,
        };
        name.parse().map(Self).or_raise()
    }
}

/// The order in which NumPy ranks kinds. `None` for float8, which casts only to itself.
pub fn rank(dtype: DType) -> Option<usize> {
    [Kind::Bool, Kind::Unsigned, Kind::Signed, Kind::Float, Kind::Complex]
        .iter()
        .position(|&kind| kind == dtype.kind())
}

fn is_safe(from: DType, to: DType) -> bool {
    let part = |dtype: DType| dtype.size() / if dtype.kind() == Kind::Complex { 2 } else { 1 };
    match (from.kind(), to.kind()) {
        _ if from == to => true,
        _ if rank(from).zip(rank(to)).is_none_or(|(from, to)| from > to) => false,
        (Kind::Bool, _) => true,
        (Kind::Float, Kind::Complex) => part(to) >= from.size(),
        (Kind::Unsigned | Kind::Signed, Kind::Float | Kind::Complex) => {
            part(to) > from.size() || part(to) == 8
        }
        _ => to.size() > from.size(),
    }
}

/// The smallest type that all of `types` cast to safely.
pub fn promote(types: &[DType]) -> PyResult<DType> {
    let common =
        DType::ALL.iter().copied().filter(|&to| types.iter().all(|&from| is_safe(from, to)));
    let best = common.min_by_key(|&to| (!types.contains(&to), rank(to), to.size()));
    best.ok_or_else(|| PyTypeError::new_err(format!("the types {types:?} have no common type")))
}

/// Checks a cast against a `casting` argument.
pub fn check(casting: &str, from: DType, to: DType) -> PyResult<()> {
    let allowed = match casting {
        "no" | "equiv" => from == to,
        "safe" => is_safe(from, to),
        "same_kind" => from == to || rank(from).zip(rank(to)).is_some_and(|(from, to)| from <= to),
        "same_value" | "unsafe" => true,
        _ => {
            let rules = "'no', 'equiv', 'safe', 'same_kind', 'same_value' or 'unsafe'";
            return Err(PyValueError::new_err(format!("casting must be {rules}, not {casting:?}")));
        }
    };
    if allowed {
        Ok(())
    } else {
        Err(PyTypeError::new_err(format!("cannot cast {from} to {to} by the rule '{casting}'")))
    }
}

pub type Factors = Option<OneOrMany<f64>>;

/// The conversion that the arguments `casting`, `scale`, `bias` and `axis` ask for.
pub fn conversion(
    casting: &str,
    scale: Factors,
    bias: Factors,
    axis: Option<isize>,
) -> PyResult<Conversion> {
    if scale.is_none() && bias.is_none() {
        return Ok(if casting == "same_value" {
            Conversion::checked()
        } else {
            Conversion::plain()
        });
    }
    // Adding -0.0 changes nothing, where adding 0.0 would change the sign of a zero.
    let (scales, biases) =
        (scale.map_or(vec![1.0], |scale| scale.0), bias.map_or(vec![-0.0], |bias| bias.0));
    match (axis, &scales[..], &biases[..]) {
        _ if casting == "same_value" => {
            Err(PyValueError::new_err("casting='same_value' takes no scale or bias"))
        }
        (Some(axis), ..) => Ok(Conversion::affine_along(axis, scales, biases)),
        (None, &[scale], &[bias]) => Ok(Conversion::affine(scale, bias)),
        _ => Err(PyValueError::new_err("several scales or biases need an axis")),
    }
}
