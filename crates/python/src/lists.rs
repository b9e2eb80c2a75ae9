//! Python numbers and nested lists, to and from tensors.

use pyo3::IntoPyObjectExt;
use pyo3::exceptions::{PyMemoryError, PyOverflowError, PyTypeError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::{PyBool, PyComplex, PyFloat, PyInt, PyList, PyRange, PyTuple};
use restride::dtype::{Kind, Value, Visitor};
use restride::layout::MAX_RANK;
use restride::prelude::*;
use restride::{Element, Error};

use crate::casting::promote;
use crate::{OrRaise, operand};

fn is_sequence(object: &Bound<'_, PyAny>) -> bool {
    object.is_instance_of::<PyList>()
        || object.is_instance_of::<PyTuple>()
        || object.is_instance_of::<PyRange>()
}

/// The type that NumPy gives to a Python number.
pub fn number_type(object: &Bound<'_, PyAny>) -> Option<DType> {
    let types = [
        (object.is_instance_of::<PyBool>(), DType::Bool),
        (object.is_instance_of::<PyInt>(), DType::I64),
        (object.is_exact_instance_of::<PyFloat>(), DType::F64),
        (object.is_exact_instance_of::<PyComplex>(), DType::Complex128),
    ];
    types.into_iter().find_map(|(matches, dtype)| matches.then_some(dtype))
}

/// Whether the object is a Python number or list, which has no memory to share.
pub fn is_literal(object: &Bound<'_, PyAny>) -> bool {
    number_type(object).is_some() || is_sequence(object)
}

/// The leaves of nested lists.
#[derive(Default)]
struct Leaves {
    shape: Vec<usize>,
    /// Set once the first leaf has fixed the rank.
    rank: Option<usize>,
    values: Vec<Value>,
    types: Vec<DType>,
    target: Option<DType>,
}

impl Leaves {
    fn expect_len(&mut self, depth: usize, len: usize) -> PyResult<()> {
        if self.rank.is_none() && depth == self.shape.len() && depth < MAX_RANK {
            self.shape.push(len);
            let total = Layout::row_major(&self.shape).or_raise()?.len();
            self.values
                .try_reserve(total)
                .map_err(|_| PyMemoryError::new_err(format!("cannot hold {total} values")))?;
        }
        if self.shape.get(depth) == Some(&len) { Ok(()) } else { Err(self.ragged(depth)) }
    }

    fn ragged(&self, depth: usize) -> PyErr {
        PyValueError::new_err(format!(
            "the lists at depth {depth} do not fit the shape {:?}",
            self.shape
        ))
    }

    fn push(&mut self, depth: usize, dtype: DType, values: &[Value]) -> PyResult<()> {
        if *self.rank.get_or_insert(self.shape.len()) != depth {
            return Err(self.ragged(depth));
        }
        if !self.types.contains(&dtype) {
            self.types.push(dtype);
        }
        self.values.extend(values);
        Ok(())
    }

    fn visit(&mut self, object: &Bound<'_, PyAny>, depth: usize) -> PyResult<()> {
        if is_sequence(object) {
            let len = object.len()?;
            self.expect_len(depth, len)?;
            return (0..len).try_for_each(|i| self.visit(&object.get_item(i)?, depth + 1));
        }
        if let Some(dtype) = number_type(object) {
            let (dtype, value) = self.number(object, dtype)?;
            return self.push(depth, dtype, &[value]);
        }
        let tensor = operand::share(object)?;
        let tensor = tensor
            .ok_or_else(|| {
                PyTypeError::new_err(format!("cannot make a tensor of {}", object.get_type()))
            })?
            .inner;
        (depth..).zip(tensor.shape()).try_for_each(|(depth, &len)| self.expect_len(depth, len))?;
        self.push(depth + tensor.rank(), tensor.dtype(), &read(&tensor)?)
    }

    /// As in NumPy, a Python number must fit an integer type that it is asked to become.
    fn number(&self, object: &Bound<'_, PyAny>, dtype: DType) -> PyResult<(DType, Value)> {
        let integer =
            self.target.filter(|target| matches!(target.kind(), Kind::Signed | Kind::Unsigned));
        match (dtype, integer) {
            (DType::Bool, _) => Ok((dtype, Value::Bool(object.extract()?))),
            (DType::Complex128, _) => Ok((dtype, Value::Complex(object.extract()?))),
            (DType::F64, None) => Ok((dtype, Value::Float(object.extract()?))),
            (DType::F64, Some(_)) => self.number(&object.call_method0("__int__")?, DType::I64),
            _ => {
                let found = object.extract().map(|x| (DType::I64, Value::Signed(x)));
                let found =
                    found.or_else(|_| object.extract().map(|x| (DType::U64, Value::Unsigned(x))));
                match (found, integer) {
                    (Ok(found), None) => Ok(found),
                    (Ok(found), Some(to))
                        if read(&to.visit(Write(&[found.1], &[]))?)? == [found.1] =>
                    {
                        Ok(found)
                    }
                    (Err(_), None) if self.target.is_some() => self.number(object, DType::F64),
                    _ => Err(PyOverflowError::new_err(format!(
                        "the integer {object} is out of bounds for {}",
                        integer.unwrap_or(dtype)
                    ))),
                }
            }
        }
    }
}

struct Write<'a>(&'a [Value], &'a [usize]);

impl Visitor for Write<'_> {
    type Output = PyResult<DynTensor>;

    fn visit<T: Element>(self) -> PyResult<DynTensor> {
        let mut tensor = Tensor::<T>::zeros(self.1)?;
        for (element, &value) in tensor.view_mut()?.into_iter().zip(self.0) {
            *element = T::from_value(value).ok_or_else(|| {
                PyTypeError::new_err(format!("cannot convert {value} to {}", T::DTYPE))
            })?;
        }
        Ok(tensor.into())
    }
}

/// A new tensor of a Python number, or of nested lists of numbers and tensors.
pub fn to_tensor(object: &Bound<'_, PyAny>, dtype: Option<DType>) -> PyResult<DynTensor> {
    let mut leaves = Leaves { target: dtype, ..Leaves::default() };
    leaves.visit(object, 0)?;
    let inferred = || if leaves.types.is_empty() { Ok(DType::F64) } else { promote(&leaves.types) };
    dtype.map_or_else(inferred, Ok)?.visit(Write(&leaves.values, &leaves.shape))
}

struct Read<'a>(&'a DynTensor);

impl Visitor for Read<'_> {
    type Output = PyResult<Vec<Value>>;

    fn visit<T: Element>(self) -> Self::Output {
        let (mut values, len) = (Vec::new(), self.0.len());
        values
            .try_reserve_exact(len)
            .map_err(|_| PyMemoryError::new_err(format!("cannot hold {len} values")))?;
        for element in self.0.to_vec_as::<T>()? {
            let opaque =
                restride::dtype::DTypeError::Unconvertible { from: T::DTYPE, to: DType::F64 };
            values.push(element.to_value().ok_or(Error::from(opaque))?);
        }
        Ok(values)
    }
}

fn read(tensor: &DynTensor) -> PyResult<Vec<Value>> {
    let alone = restride::Tuning::default().with_max_threads(1);
    alone.scope(|| tensor.dtype().visit(Read(tensor)))
}

/// The elements as nested lists, or as one number for rank 0.
pub fn to_list<'py>(py: Python<'py>, tensor: &DynTensor) -> PyResult<Bound<'py, PyAny>> {
    fn nest<'py>(
        py: Python<'py>,
        shape: &[usize],
        values: &[Value],
    ) -> PyResult<Bound<'py, PyAny>> {
        let Some((&len, inner)) = shape.split_first() else {
            return match values[0] {
                Value::Bool(x) => x.into_bound_py_any(py),
                Value::Unsigned(x) => x.into_bound_py_any(py),
                Value::Signed(x) => x.into_bound_py_any(py),
                Value::Float(x) => x.into_bound_py_any(py),
                other => restride::Complex::<f64>::from_value(other).into_bound_py_any(py),
            };
        };
        // Python's own `[None] * len` raises `MemoryError` where `PyList::new` would panic.
        let list = PyList::new(py, [py.None()])?.mul(len)?;
        let step = values.len() / len.max(1);
        (0..len)
            .try_for_each(|i| list.set_item(i, nest(py, inner, &values[i * step..][..step])?))?;
        Ok(list)
    }
    nest(py, tensor.shape(), &read(tensor)?)
}
