//! What PyTorch must be told, and DLPack has no word for.

use std::sync::Arc;

use pyo3::intern;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::IntoPyDict;

use super::capsule::aside;
use super::offers::Offers;
use crate::Imported;

/// PyTorch's export keeps the tensor alive, and not its storage, which `set_`, `data =` and
/// `Module.half()` exchange for another. This keeps the storage too.
#[inline]
pub(super) fn with_storage(imported: Imported, tensor: &Bound<'_, PyAny>) -> PyResult<Imported> {
    /// It is given up at once on any thread, where a `Py` would wait for our next call.
    struct Storage(Option<Py<PyAny>>);

    impl Drop for Storage {
        fn drop(&mut self) {
            // SAFETY: the thread is attached.
            Python::try_attach(|_| unsafe { aside(|| self.0 = None) });
        }
    }

    let storage = tensor.call_method0(intern!(tensor.py(), "untyped_storage"))?;
    Ok(imported.keeping(Storage(Some(storage.unbind())))?)
}

/// A PyTorch tensor whose memory has been imported.
#[derive(Clone, Debug)]
pub struct Lender(Arc<Py<PyAny>>);

impl Lender {
    /// `None` for any other producer, which needs telling nothing.
    #[inline]
    pub fn of(object: &Bound<'_, PyAny>) -> Option<Self> {
        Offers::with(object, |offers| offers.is_torch)
            .then(|| Self(Arc::new(object.clone().unbind())))
    }

    /// Makes a later `resize_` raise, where it would free the memory under an import that is kept.
    ///
    /// This lasts for good, as after `Tensor.numpy()`, which is the only way that PyTorch offers. So it
    /// does nothing on a device, or without NumPy.
    ///
    /// # Errors
    /// If PyTorch raises.
    pub fn forbid_resize(&self, py: Python<'_>) -> PyResult<()> {
        let tensor = self.0.bind(py);
        let storage = tensor.call_method0(intern!(py, "untyped_storage"))?;
        if !storage.call_method0(intern!(py, "resizable"))?.is_truthy()?
            || !tensor.getattr(intern!(py, "is_cpu"))?.is_truthy()?
            || py.import("numpy").is_err()
        {
            return Ok(());
        }
        // NumPy takes plain bytes, whatever the tensor's own type and flags.
        let torch = py.import("torch")?;
        let options = [("dtype", torch.getattr("uint8")?), ("device", tensor.getattr("device")?)];
        let bytes = torch.call_method("empty", (0,), Some(&options.into_py_dict(py)?))?;
        bytes.call_method1("set_", (storage,))?.call_method0("numpy").map(drop)
    }

    /// Tells autograd of a write, so that `backward()` raises if a graph has saved the old values.
    ///
    /// # Errors
    /// If PyTorch raises.
    pub fn note_write(&self, py: Python<'_>) -> PyResult<()> {
        static INCREMENT: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
        INCREMENT
            .import(py, "torch.autograd.graph", "increment_version")?
            .call1((&*self.0,))
            .map(drop)
    }
}
