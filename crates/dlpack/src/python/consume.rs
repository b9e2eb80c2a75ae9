//! Asking a Python object for its tensor.

use pyo3::exceptions::{PyBufferError, PyTypeError};
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::types::PyDict;

use super::lender::Lender;
use super::offers::Offers;
use super::streams::{is_on_cuda, own_stream, with_record_stream};
use crate::abi::{DLDataTypeCode, DLDevice, DLPackVersion};
use crate::{Imported, Managed};

/// What to ask of a producer. By default it shares its memory if it can, wherever that is.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct ImportOptions {
    copy: Option<bool>,
    device: Option<DLDevice>,
    stream: Option<isize>,
}

impl ImportOptions {
    /// Demands a copy, or forbids one. A producer that predates `copy` ignores this.
    #[must_use]
    pub fn with_copy(self, copy: bool) -> Self {
        Self { copy: Some(copy), ..self }
    }

    /// Asks for the tensor on this device. A producer that predates `dl_device` ignores this.
    #[must_use]
    pub fn with_device(self, device: DLDevice) -> Self {
        Self { device: Some(device), ..self }
    }

    /// Names the stream on which the tensor will be used.
    #[must_use]
    pub fn with_stream(self, stream: isize) -> Self {
        Self { stream: Some(stream), ..self }
    }

    fn keywords(self, py: Python<'_>, versioned: bool) -> PyResult<Bound<'_, PyDict>> {
        let keywords = PyDict::new(py);
        self.stream.map(|stream| keywords.set_item("stream", stream)).transpose()?;
        if versioned {
            let DLPackVersion { major, minor } = DLPackVersion::CURRENT;
            keywords.set_item(intern!(py, "max_version"), (major, minor))?;
            self.copy.map(|copy| keywords.set_item("copy", copy)).transpose()?;
            self.device
                .map(|device| keywords.set_item("dl_device", <(i32, i32)>::from(device)))
                .transpose()?;
        }
        Ok(keywords)
    }
}

#[inline]
fn call_dlpack<'py>(
    object: &Bound<'py, PyAny>,
    options: ImportOptions,
) -> PyResult<Bound<'py, PyAny>> {
    let py = object.py();
    let name = intern!(object.py(), "__dlpack__");
    let call = |versioned| object.call_method(name, (), Some(&options.keywords(py, versioned)?));
    match call(true) {
        Err(error) if error.is_instance_of::<PyTypeError>(py) => call(false),
        Err(_) if !object.hasattr(name)? => {
            // Printing a Python object would run signal handlers, and swallow what they raise.
            let class: String = object.get_type().name()?.extract()?;
            Err(PyTypeError::new_err(format!("{class} has no __dlpack__ method")))
        }
        answer => answer,
    }
}

/// Imports from any DLPack producer, or from a bare capsule.
///
/// # Errors
/// `TypeError` if the object is neither. `BufferError` if its tensor is invalid, lies outside its
/// storage, or has a pending negation or conjugation that would be lost. Otherwise whatever the producer raises.
#[inline]
pub fn import(object: &Bound<'_, PyAny>, options: ImportOptions) -> PyResult<Imported> {
    if object.is_exact_instance_of::<pyo3::types::PyCapsule>() {
        return Ok(Imported::new(Managed::from_capsule(object)?)?);
    }
    Offers::with(object, |offers| {
        let leaves_order_to_us = options.stream.is_none() && options.device != Some(DLDevice::CPU);
        let work_stream = offers.work_stream.as_ref().filter(|_| leaves_order_to_us);
        let mut imported = match (options == ImportOptions::default())
            .then(|| offers.exchange(object))
            .flatten()
        {
            Some(imported) => imported,
            None => {
                let stream = options.stream.or_else(|| own_stream(object, work_stream?));
                let capsule = call_dlpack(object, ImportOptions { stream, ..options })?;
                Imported::new(Managed::from_capsule(&capsule)?)?
            }
        };
        if is_on_cuda(imported.device()) {
            imported.work_stream = work_stream.cloned();
            if offers.is_torch {
                imported = with_record_stream(imported, object)?;
            }
        }
        imported.stream = options.stream;
        if let Some([is_neg, is_conj]) = &offers.lazy_flags {
            let is_set = |flag: &Py<PyAny>| flag.bind(object.py()).call1((object,))?.is_truthy();
            if is_set(is_neg)?
                || imported.dl_dtype().code == DLDataTypeCode::COMPLEX && is_set(is_conj)?
            {
                let message = "DLPack would lose this tensor's sign: call resolve_conj() and resolve_neg() first";
                return Err(PyBufferError::new_err(message));
            }
        }
        if !offers.is_torch {
            return Ok(imported);
        }
        // A subclass with a `__dlpack__` of its own may export other memory than its storage.
        let span = if offers.overrides_dlpack { 0..0 } else { imported.addresses() };
        Ok(imported.lent_by(Lender::new(object, span)?)?)
    })
}
