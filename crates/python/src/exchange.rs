//! DLPack in both directions, and the list of devices.

use pyo3::exceptions::PyBufferError;
use pyo3::prelude::*;
use restride::dlpack::abi::{DLDataType, DLDevice};
use restride::dlpack::python::{ExchangeType, ImportOptions, Producer, import};
use restride::dlpack::{DlpackError, Imported, Managed};
use restride::prelude::*;

use crate::copying;
use crate::tensor::Tensor;
use crate::threads::{effort, run};

/// Return a tensor that shares the memory of any DLPack producer.
///
/// `copy=True` always copies. `copy=False` raises `BufferError` where a copy would be needed.
#[pyfunction]
#[pyo3(signature = (x, /, *, device=None, copy=None))]
pub fn from_dlpack(
    x: &Bound<'_, PyAny>,
    device: Option<&str>,
    copy: Option<bool>,
) -> PyResult<Tensor> {
    let (py, mut options) = (x.py(), ImportOptions::default());
    if device.is_none() && copy.is_none() {
        return Tensor::new(DynTensor::from_dlpack(import(x, options)?)?);
    }
    let device = device.map(str::parse::<Device>).transpose()?;
    options = if copy == Some(false) { options.with_copy(false) } else { options };
    options =
        if device == Some(Device::Cpu) { options.with_device(DLDevice::CPU) } else { options };
    let tensor = Tensor::new(DynTensor::from_dlpack(import(x, options)?)?)?;
    match (device.filter(|device| *device != tensor.inner.device()), copy) {
        (Some(device), Some(false)) => {
            Err(PyBufferError::new_err(format!("reaching {device} takes a copy, but copy=False")))
        }
        (Some(device), _) => tensor.moved(py, &device),
        (None, Some(true)) => {
            copying::copy(py, &tensor.inner, tensor.inner.dtype(), "C", copying::plain)
        }
        (None, _) => Ok(tensor),
    }
}

/// Return the names of the devices that tensors can live on, starting with "cpu".
#[pyfunction]
pub fn devices() -> Vec<String> {
    #[cfg(feature = "opencl")]
    let count = restride::storage::opencl::devices().map_or(0, <[_]>::len);
    #[cfg(not(feature = "opencl"))]
    let count = 0;
    ["cpu".into()].into_iter().chain((0..count).map(|index| format!("opencl:{index}"))).collect()
}

impl Producer for Tensor {
    fn device(&self) -> DLDevice {
        self.inner.dlpack_device()
    }

    fn share(&self, _: Python<'_>) -> PyResult<Managed> {
        Ok(if self.writable {
            self.inner.clone().into_dlpack()
        } else {
            self.inner.to_dlpack_read_only()
        }?)
    }

    fn copy_to(&self, py: Python<'_>, device: DLDevice) -> PyResult<Managed> {
        Ok(run(py, effort(&self.inner), || self.inner.to_dlpack_copy(device))?)
    }
}

// SAFETY: `allocate` makes a new tensor of the given shape and type, and only on the host.
unsafe impl ExchangeType for Tensor {
    fn export(object: &Bound<'_, PyAny>) -> PyResult<Managed> {
        object.cast::<Self>()?.get().share(object.py())
    }

    fn import(py: Python<'_>, tensor: Imported) -> PyResult<Bound<'_, PyAny>> {
        Ok(Bound::new(py, Self::new(DynTensor::from_dlpack(tensor)?)?)?.into_any())
    }

    fn allocate(shape: &[usize], dtype: DLDataType, device: DLDevice) -> Result<Managed, String> {
        let allocate = || match device {
            DLDevice::CPU => DynTensor::zeros(shape, dtype.try_into()?)?.into_dlpack(),
            device => Err(DlpackError::UnsupportedDevice { device }.into()),
        };
        allocate().map_err(|error| error.to_string())
    }
}
