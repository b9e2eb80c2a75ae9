//! The pickled form: `_unpickle(version, dtype, shape, data)`.
//!
//! In version 1, `data` is any buffer of the elements in row-major order, little-endian.

use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use restride::prelude::*;

use crate::casting::DTypeArg;
use crate::operand::OneOrMany;
use crate::tensor::Tensor;
use crate::{OrRaise, buffer, copying};

const VERSION: u32 = 1;
const _: () = assert!(cfg!(target_endian = "little"), "pickles are little-endian");

pub fn reduce<'py>(py: Python<'py>, tensor: &Tensor, protocol: i32) -> PyResult<Bound<'py, PyAny>> {
    let mut host = tensor.moved(py, &Device::Cpu)?;
    if !host.inner.is_contiguous(Order::RowMajor) {
        host = copying::copy(py, &host.inner, host.inner.dtype(), "C", copying::plain)?;
    }
    let bytes = host.derive(|view| view.reshape([-1])?.reinterpret(DType::U8))?;
    let (module, wrapper) =
        if protocol >= 5 { ("pickle", "PickleBuffer") } else { ("builtins", "bytes") };
    let data = py.import(module)?.getattr(wrapper)?.call1((bytes,))?;
    let arguments = (VERSION, tensor.inner.dtype().name(), tensor.inner.shape(), data);
    Ok((py.import("restride._restride")?.getattr("_unpickle")?, arguments)
        .into_pyobject(py)?
        .into_any())
}

/// Rebuild a pickled tensor on the host. It shares `data` if that is writable.
#[pyfunction]
pub fn _unpickle(
    version: u32,
    dtype: DTypeArg,
    shape: OneOrMany<isize>,
    data: &Bound<'_, PyAny>,
) -> PyResult<Tensor> {
    if version != VERSION {
        return Err(PyValueError::new_err(format!(
            "this restride reads pickles of version {VERSION}, not {version}"
        )));
    }
    let elements = buffer::import(data)?.reshape([-1]).or_raise()?.reinterpret(dtype.0)?;
    let tensor = Tensor::new(elements.reshape(shape.shape()?).or_raise()?)?;
    if tensor.writable {
        Ok(tensor)
    } else {
        copying::copy(data.py(), &tensor.inner, dtype.0, "C", copying::plain)
    }
}
