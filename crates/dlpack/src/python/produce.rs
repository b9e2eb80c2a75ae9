//! Answering `__dlpack__`.

use std::fmt;

use pyo3::exceptions::{PyBufferError, PyValueError};
use pyo3::prelude::*;

use crate::Managed;
use crate::abi::{DLDevice, DLDeviceType, DLPackVersion};

/// Something that can be exported any number of times.
pub trait Producer {
    /// Where the elements live.
    fn device(&self) -> DLDevice;

    /// Whether the memory itself can be exported. If not, consumers get a copy, and are told so.
    fn can_share(&self) -> bool {
        true
    }

    /// An export of the memory itself, ready to be used on any stream.
    ///
    /// # Errors
    /// If it cannot be exported.
    fn share(&self, py: Python<'_>) -> PyResult<Managed>;

    /// An export of CUDA memory that is ready on one stream, which need not make the host wait.
    ///
    /// # Errors
    /// If it cannot be exported.
    ///
    /// # Safety
    /// `stream` is a live `CUstream`, 1 for the legacy default stream, 2 for the thread's own, or -1
    /// for a consumer that sees to the order itself.
    unsafe fn share_on(&self, py: Python<'_>, stream: isize) -> PyResult<Managed> {
        _ = stream;
        self.share(py)
    }

    /// A writable row-major copy on `device`, flagged as copied.
    ///
    /// # Errors
    /// `BufferError` if that device cannot be reached.
    fn copy_to(&self, py: Python<'_>, device: DLDevice) -> PyResult<Managed>;
}

/// The keyword arguments of `__dlpack__`.
#[derive(Clone, Copy, Debug)]
pub struct ExportRequest {
    /// 0, which no consumer may pass, also stands for what is not a number.
    stream: Option<isize>,
    versioned: bool,
    device: Option<DLDevice>,
    copy: Option<bool>,
}

impl ExportRequest {
    /// Takes the arguments as Python passed them.
    pub fn new(
        stream: Option<&Bound<'_, PyAny>>,
        max_version: Option<(u32, u32)>,
        dl_device: Option<(i32, i32)>,
        copy: Option<bool>,
    ) -> Self {
        let versioned = max_version.is_some_and(|(major, _)| major >= DLPackVersion::CURRENT.major);
        let stream = stream.map(|stream| stream.extract().unwrap_or(0));
        Self { stream, versioned, device: dl_device.map(Into::into), copy }
    }

    /// The capsule to return. It holds a copy if one is demanded, if another device is, or if a
    /// legacy consumer asks for read-only memory.
    ///
    /// # Errors
    /// `BufferError` if a copy is needed but forbidden, and `ValueError` for a stream that the
    /// device cannot have.
    pub fn answer<'py>(
        self,
        py: Python<'py>,
        producer: &dyn Producer,
    ) -> PyResult<Bound<'py, PyAny>> {
        let device = self.device.unwrap_or(producer.device());
        let stream = match (device.device_type, self.stream) {
            (DLDeviceType::CUDA, None) => Some(1),
            (DLDeviceType::CUDA, Some(-1 | 1..)) => self.stream,
            (DLDeviceType::CUDA, Some(_)) => {
                let message = "on CUDA, stream must be None, -1, 1, 2 or a stream's handle";
                return Err(PyValueError::new_err(message));
            }
            (kind, Some(_)) if kind.is_host() && kind != DLDeviceType::CUDA_MANAGED => {
                return Err(PyValueError::new_err("a tensor on the host takes only stream=None"));
            }
            _ => None,
        };
        let share = || match stream {
            // SAFETY: by the protocol, a consumer's handle is of a live stream.
            Some(stream) => unsafe { producer.share_on(py, stream) },
            None => producer.share(py),
        };
        let shared =
            (self.copy != Some(true) && device == producer.device() && producer.can_share())
                .then(share);
        let tensor = match shared.transpose()? {
            Some(shared) if self.versioned || shared.fits_legacy() || self.copy == Some(false) => {
                shared
            }
            _ if self.copy == Some(false) => {
                return Err(PyBufferError::new_err(format!(
                    "an export on the device {device} takes a copy, but copy=False"
                )));
            }
            _ => producer.copy_to(py, device)?,
        };
        tensor.into_capsule(py, self.versioned)
    }
}

/// A Python object that speaks DLPack and nothing else, for any framework's `from_dlpack`.
#[pyclass(frozen, module = "restride")]
pub struct Exporter(Box<dyn Producer + Send + Sync>);

impl Exporter {
    /// Wraps a producer.
    pub fn new(producer: impl Producer + Send + Sync + 'static) -> Self {
        Self(Box::new(producer))
    }
}

#[pymethods]
impl Exporter {
    #[pyo3(signature = (*, stream=None, max_version=None, dl_device=None, copy=None))]
    fn __dlpack__<'py>(
        &self,
        py: Python<'py>,
        stream: Option<&Bound<'py, PyAny>>,
        max_version: Option<(u32, u32)>,
        dl_device: Option<(i32, i32)>,
        copy: Option<bool>,
    ) -> PyResult<Bound<'py, PyAny>> {
        ExportRequest::new(stream, max_version, dl_device, copy).answer(py, &*self.0)
    }

    fn __dlpack_device__(&self) -> (i32, i32) {
        self.0.device().into()
    }
}

impl fmt::Debug for Exporter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Exporter").field(&self.0.device()).finish()
    }
}
