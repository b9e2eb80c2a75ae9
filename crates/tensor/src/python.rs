//! Tensors as the arguments and results of a `#[pyfunction]`, and errors as NumPy's exceptions.
//!
//! An [`Array`] is the caller's own memory, and gives results in the caller's type. A [`Tensor<T>`]
//! argument is a copy, which Rust can borrow freely.

use pyo3::exceptions::{
    PyBufferError, PyIndexError, PyMemoryError, PyRuntimeError, PyTypeError, PyValueError,
};
use pyo3::prelude::*;
use restride_copy::CopyError;
use restride_dlpack::Managed;
use restride_dlpack::abi::DLDevice;
use restride_dlpack::python::{Exporter, ImportOptions, Producer, import};
use restride_dtype::Element;
use restride_layout::LayoutError;

pub use crate::python_array::Array;
use crate::{DynTensor, Error, Tensor};

impl From<Error> for PyErr {
    fn from(error: Error) -> Self {
        use LayoutError::{AxisOutOfRange, IndexOutOfRange, RepeatedEllipsis, TooManyIndices};
        let raise = match &error {
            Error::Layout(
                AxisOutOfRange { .. }
                | IndexOutOfRange { .. }
                | RepeatedEllipsis
                | TooManyIndices { .. },
            ) => PyIndexError::new_err,
            Error::NotIndices { .. } => PyIndexError::new_err,
            Error::DType(_)
            | Error::Opaque { .. }
            | Error::DTypeMismatch { .. }
            | Error::Copy(
                CopyError::NotScalable { .. }
                | CopyError::NoRange { .. }
                | CopyError::NotQuantized { .. }
                | CopyError::NotScales { .. }
                | CopyError::PowerScales
                | CopyError::NoZeroPoints { .. }
                | CopyError::IntegerScales { .. },
            ) => PyTypeError::new_err,
            error if error.is_out_of_memory() => PyMemoryError::new_err,
            Error::Dlpack(_) => PyBufferError::new_err,
            Error::NoOpenCl | Error::NoCuda | Error::OpenCl(_) | Error::Cuda(_) => {
                PyRuntimeError::new_err
            }
            _ => PyValueError::new_err::<String>,
        };
        raise(error.to_string())
    }
}

/// Any DLPack producer, without a copy. A PyTorch tensor cannot be resized from then on.
impl FromPyObject<'_, '_> for DynTensor {
    type Error = PyErr;

    fn extract(object: Borrowed<'_, '_, PyAny>) -> PyResult<Self> {
        let imported = import(&object, ImportOptions::default())?;
        imported.lender().map(|lender| lender.forbid_resize(object.py())).transpose()?;
        Ok(Self::from_dlpack(imported)?)
    }
}

/// Any DLPack producer of this element type. It is copied, since Python could write it while Rust
/// borrows it. Take a [`DynTensor`] to avoid that.
impl<T: Element> FromPyObject<'_, '_> for Tensor<T> {
    type Error = PyErr;

    fn extract(object: Borrowed<'_, '_, PyAny>) -> PyResult<Self> {
        Ok(DynTensor::from_dlpack(import(&object, ImportOptions::default())?)?.try_into()?)
    }
}

/// Unless the tensor [is shared](DynTensor::is_shared), each export is of a private copy.
impl Producer for DynTensor {
    fn device(&self) -> DLDevice {
        self.dlpack_device()
    }

    fn can_share(&self) -> bool {
        self.is_shared() || !self.is_writable()
    }

    fn share(&self, _: Python<'_>) -> PyResult<Managed> {
        Ok(self.clone().into_dlpack()?)
    }

    unsafe fn share_on(&self, _: Python<'_>, stream: isize) -> PyResult<Managed> {
        // SAFETY: the caller's contract.
        Ok(unsafe { self.clone().into_dlpack_on(stream) }?)
    }

    fn copy_to(&self, _: Python<'_>, device: DLDevice) -> PyResult<Managed> {
        Ok(self.to_dlpack_copy(device)?)
    }
}

/// An object for any framework's `from_dlpack`.
impl<'py> IntoPyObject<'py> for DynTensor {
    type Target = Exporter;
    type Output = Bound<'py, Exporter>;
    type Error = PyErr;

    fn into_pyobject(self, py: Python<'py>) -> PyResult<Self::Output> {
        Bound::new(py, Exporter::new(self.into_shared()?))
    }
}

/// An object for any framework's `from_dlpack`.
impl<'py, T> IntoPyObject<'py> for Tensor<T> {
    type Target = Exporter;
    type Output = Bound<'py, Exporter>;
    type Error = PyErr;

    fn into_pyobject(self, py: Python<'py>) -> PyResult<Self::Output> {
        self.0.into_pyobject(py)
    }
}
