//! A capsule owns its tensor until a consumer renames it.

use std::ffi::{CStr, c_void};
use std::ptr::NonNull;

use pyo3::exceptions::PyBufferError;
use pyo3::ffi;
use pyo3::prelude::*;

use crate::Managed;

/// The names of one form, before and after it is consumed, and how to own its pointer.
type Form = (&'static CStr, &'static CStr, unsafe fn(NonNull<c_void>) -> Managed);

// SAFETY: both pass on the contract of the constructor that they call.
const FORMS: [Form; 2] = unsafe {
    [
        (c"dltensor_versioned", c"used_dltensor_versioned", |tensor| {
            Managed::from_versioned(tensor.cast())
        }),
        (c"dltensor", c"used_dltensor", |tensor| Managed::from_legacy(tensor.cast())),
    ]
};

/// Takes the tensor out of an object, if that is a capsule which still has one.
///
/// # Safety
/// The thread is attached, and the object is live or being destroyed.
#[inline]
unsafe fn take(capsule: *mut ffi::PyObject) -> Option<Managed> {
    // SAFETY: the caller's contract. By the protocol, a capsule of this name owns such a tensor,
    // and renaming it makes us the owner.
    unsafe {
        let (name, used, own) =
            FORMS.iter().find(|form| ffi::PyCapsule_IsValid(capsule, form.0.as_ptr()) != 0)?;
        let tensor = NonNull::new(ffi::PyCapsule_GetPointer(capsule, name.as_ptr()))?;
        ffi::PyCapsule_SetName(capsule, used.as_ptr());
        Some(own(tensor))
    }
}

/// Runs something that may run Python code, which must not see or clear an exception in flight.
///
/// # Safety
/// The thread is attached.
#[allow(deprecated, reason = "the replacement needs Python 3.12")]
pub(super) unsafe fn aside<R>(work: impl FnOnce() -> R) -> R {
    let mut pending = [std::ptr::null_mut(); 3];
    let [kind, value, traceback] = &mut pending;
    // SAFETY: the caller's contract, and what is fetched is restored.
    unsafe {
        ffi::PyErr_Fetch(kind, value, traceback);
        let result = work();
        ffi::PyErr_Restore(*kind, *value, *traceback);
        result
    }
}

unsafe extern "C" fn destroy(capsule: *mut ffi::PyObject) {
    // SAFETY: Python destroys objects on an attached thread.
    unsafe {
        if let Some(tensor) = take(capsule) {
            aside(|| drop(tensor));
        }
    }
}

impl Managed {
    /// Consumes a capsule of either form.
    ///
    /// # Errors
    /// `BufferError` if the object is no DLPack capsule, or has been consumed already.
    #[inline]
    pub fn from_capsule(capsule: &Bound<'_, PyAny>) -> PyResult<Self> {
        // SAFETY: a `Bound` is a live object on an attached thread.
        let Some(mut tensor) = (unsafe { take(capsule.as_ptr()) }) else {
            return Err(PyBufferError::new_err(format!(
                "expected an unconsumed DLPack capsule, got {capsule}"
            )));
        };
        tensor.from_python = true;
        Ok(tensor)
    }

    /// Wraps the tensor in a capsule, which deletes it unless it is consumed.
    ///
    /// # Errors
    /// `BufferError` if `versioned` is false and the tensor does not fit the legacy form.
    pub fn into_capsule(self, py: Python<'_>, versioned: bool) -> PyResult<Bound<'_, PyAny>> {
        let (tensor, (name, _, own)) = match versioned {
            true => (self.into_versioned().cast(), FORMS[0]),
            false => (self.into_legacy()?.cast(), FORMS[1]),
        };
        // SAFETY: the name is static. If no capsule is made, the tensor is still ours to delete.
        unsafe {
            Bound::from_owned_ptr_or_err(
                py,
                ffi::PyCapsule_New(tensor.as_ptr(), name.as_ptr(), Some(destroy)),
            )
            .inspect_err(|_| drop(own(tensor)))
        }
    }
}
