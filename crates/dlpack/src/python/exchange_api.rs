//! Offering the C exchange API, which lets a consumer skip the call to `__dlpack__`.

use std::ffi::{CStr, CString, c_int, c_void};
use std::ptr::{self, NonNull};

use pyo3::ffi;
use pyo3::prelude::*;
use restride_layout::Layout;

use crate::abi::{
    DLDataType, DLDevice, DLDeviceType, DLManagedTensorVersioned, DLPackExchangeAPI,
    DLPackExchangeAPIHeader, DLPackVersion, DLTensor, SetError,
};
use crate::import::read_layout;
use crate::{Imported, Managed};

pub(super) const CAPSULE_NAME: &CStr = c"dlpack_exchange_api";

/// A Python tensor type that offers the C exchange API. A panic in these functions aborts.
///
/// # Safety
///
/// [`allocate`](Self::allocate) must give a writable tensor of the shape, type and device that it
/// was asked for. Consumers write it without checking.
pub unsafe trait ExchangeType {
    /// Exports an instance of the type, ready to be used on the device's default stream.
    ///
    /// # Errors
    /// If it cannot be exported.
    fn export(object: &Bound<'_, PyAny>) -> PyResult<Managed>;

    /// Makes an instance of the type.
    ///
    /// # Errors
    /// If the type cannot hold this tensor.
    fn import(py: Python<'_>, tensor: Imported) -> PyResult<Bound<'_, PyAny>>;

    /// Allocates a row-major tensor. The thread need not be attached to Python.
    ///
    /// # Errors
    /// A message, if it cannot.
    fn allocate(shape: &[usize], dtype: DLDataType, device: DLDevice) -> Result<Managed, String>;
}

/// The capsule for a type to offer as its class attribute `__dlpack_c_exchange_api__`.
///
/// # Errors
/// If Python is out of memory.
pub fn exchange_api<T: ExchangeType>(py: Python<'_>) -> PyResult<Bound<'_, PyAny>> {
    let table: &'static DLPackExchangeAPI = const {
        &DLPackExchangeAPI {
            header: DLPackExchangeAPIHeader {
                version: DLPackVersion::CURRENT,
                prev_api: ptr::null_mut(),
            },
            managed_tensor_allocator: Some(allocate::<T>),
            managed_tensor_from_py_object_no_sync: Some(export::<T>),
            managed_tensor_to_py_object_no_sync: Some(import::<T>),
            dltensor_from_py_object_no_sync: None,
            current_work_stream: Some(default_stream),
        }
    };
    // SAFETY: the table and the name are static, and consumers only read them.
    unsafe {
        Bound::from_owned_ptr_or_err(
            py,
            ffi::PyCapsule_New(ptr::from_ref(table).cast_mut().cast(), CAPSULE_NAME.as_ptr(), None),
        )
    }
}

/// # Safety
/// The thread is attached, and `out` is writable.
unsafe fn reply<T>(out: *mut T, work: impl FnOnce(Python<'_>) -> PyResult<T>) -> c_int {
    Python::attach(|py| match work(py) {
        Ok(value) => {
            // SAFETY: the caller's contract.
            unsafe { out.write(value) };
            0
        }
        Err(error) => {
            error.restore(py);
            -1
        }
    })
}

unsafe extern "C" fn export<T: ExchangeType>(
    object: *mut c_void,
    out: *mut *mut DLManagedTensorVersioned,
) -> c_int {
    // SAFETY: by the protocol, the thread is attached and the object is live.
    unsafe {
        reply(out, |py| {
            Ok(T::export(&Bound::from_borrowed_ptr(py, object.cast()))?.into_versioned().as_ptr())
        })
    }
}

unsafe extern "C" fn import<T: ExchangeType>(
    tensor: *mut DLManagedTensorVersioned,
    out: *mut *mut c_void,
) -> c_int {
    // SAFETY: by the protocol, the thread is attached and the tensor is now ours.
    unsafe {
        reply(out, |py| {
            let tensor =
                NonNull::new(tensor).ok_or(crate::DlpackError::NullPointer { field: "tensor" })?;
            Ok(T::import(py, Imported::new(Managed::from_versioned(tensor))?)?.into_ptr().cast())
        })
    }
}

unsafe extern "C" fn allocate<T: ExchangeType>(
    prototype: *mut DLTensor,
    out: *mut *mut DLManagedTensorVersioned,
    context: *mut c_void,
    set_error: SetError,
) -> c_int {
    // SAFETY: by the protocol, these four fields of the prototype are set, and the pointers valid.
    unsafe {
        let device = (*prototype).device;
        let ndim = (*prototype).ndim;
        let dtype = (*prototype).dtype;
        let shape = (*prototype).shape;
        let tensor = DLTensor {
            data: ptr::null_mut(),
            device,
            ndim,
            dtype,
            shape,
            strides: ptr::null_mut(),
            byte_offset: 0,
        };
        let layout: Result<Layout, _> = read_layout(&tensor).map_err(|error| error.to_string());
        match layout.and_then(|layout| T::allocate(layout.shape(), dtype, device)) {
            Ok(tensor) => out.write(tensor.into_versioned().as_ptr()),
            Err(message) => {
                set_error(
                    context,
                    c"RuntimeError".as_ptr(),
                    CString::new(message).unwrap_or_default().as_ptr(),
                );
                return -1;
            }
        }
    }
    0
}

unsafe extern "C" fn default_stream(_: DLDeviceType, _: i32, out: *mut *mut c_void) -> c_int {
    // SAFETY: by the protocol, `out` is writable.
    unsafe { out.write(ptr::null_mut()) };
    0
}
