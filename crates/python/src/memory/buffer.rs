//! The buffer protocol, in both directions.

use std::ffi::{CStr, c_int};
use std::ptr::{self, NonNull};

use pyo3::exceptions::PyBufferError;
use pyo3::ffi;
use pyo3::gc::{PyTraverseError, PyVisit};
use pyo3::prelude::*;
use pyo3::types::PyMemoryView;
use restride::ByteOrder;
use restride::dtype::Kind;
use restride::prelude::*;

use crate::memory::foreign::{Description, Foreign};
use crate::memory::tensor::Tensor;
use crate::support::error::OrRaise;

/// The `struct` format of a type, if it has one.
fn format(dtype: DType) -> Option<&'static CStr> {
    let long = size_of::<std::ffi::c_long>() == 8;
    Some(match dtype {
        DType::Bool => c"?",
        DType::U8 => c"B",
        DType::U16 => c"H",
        DType::U32 => c"I",
        DType::U64 => {
            if long {
                c"L"
            } else {
                c"Q"
            }
        }
        DType::I8 => c"b",
        DType::I16 => c"h",
        DType::I32 => c"i",
        DType::I64 => {
            if long {
                c"l"
            } else {
                c"q"
            }
        }
        DType::F16 => c"e",
        DType::F32 => c"f",
        DType::F64 => c"d",
        DType::Complex64 => c"Zf",
        DType::Complex128 => c"Zd",
        _ => return None,
    })
}

fn parse_format(text: &str, size: usize) -> PyResult<DType> {
    let kind = match text.trim_start_matches(['@', '=', '<', '>', '!']) {
        "?" => Some(Kind::Bool),
        "B" | "H" | "I" | "L" | "Q" | "N" | "c" => Some(Kind::Unsigned),
        "b" | "h" | "i" | "l" | "q" | "n" => Some(Kind::Signed),
        "e" | "f" | "d" => Some(Kind::Float),
        "Zf" | "Zd" | "F" | "D" => Some(Kind::Complex),
        _ => None,
    };
    let found = DType::ALL.iter().find(|&&dtype| {
        Some(dtype.kind()) == kind && dtype.size() == size && format(dtype).is_some()
    });
    found.copied().ok_or_else(|| {
        PyBufferError::new_err(format!(
            "the buffer format {text:?} of {size} bytes is not supported"
        ))
    })
}

/// A view that an exporter has filled in. PyO3's own refuses rank 0.
#[pyclass(frozen, module = "restride")]
struct Held {
    view: NonNull<ffi::Py_buffer>,
    /// Whether the collector is told of the exporter. It would clear a `memoryview` that still has
    /// exports, and CPython crashes when those are released.
    is_traced: bool,
}

// SAFETY: the view is only read and released, on an attached thread.
unsafe impl Send for Held {}
// SAFETY: as above.
unsafe impl Sync for Held {}

#[pymethods]
impl Held {
    fn __traverse__(&self, visit: PyVisit<'_>) -> Result<(), PyTraverseError> {
        if !self.is_traced {
            return Ok(());
        }
        // SAFETY: `obj` is null or a reference that the view owns, which is what this `Option` is.
        visit.call(unsafe { &*(&raw const (*self.view.as_ptr()).obj).cast::<Option<Py<PyAny>>>() })
    }
}

impl Drop for Held {
    fn drop(&mut self) {
        // SAFETY: the view is ours, from a box. After Python has finalised there is nothing to release.
        unsafe {
            Python::try_attach(|_| ffi::PyBuffer_Release(self.view.as_ptr()));
            drop(Box::from_raw(self.view.as_ptr()));
        }
    }
}

pub fn is_exporter(object: &Bound<'_, PyAny>) -> bool {
    // SAFETY: a `Bound` is a live object on an attached thread.
    unsafe { ffi::PyObject_CheckBuffer(object.as_ptr()) != 0 }
}

/// Views the memory of a buffer, without copying.
pub fn import<'py>(object: &Bound<'py, PyAny>) -> PyResult<Foreign<'py>> {
    let mut held =
        Held { view: Box::leak(Box::new(ffi::Py_buffer::new())).into(), is_traced: false };
    // SAFETY: releasing an empty view does nothing. A filled one has `ndim` extents, and as many
    // strides unless it is contiguous.
    let (view, text, shape, strides) = unsafe {
        if ffi::PyObject_GetBuffer(object.as_ptr(), held.view.as_ptr(), ffi::PyBUF_RECORDS_RO) != 0
        {
            return Err(PyErr::fetch(object.py()));
        }
        let view = held.view.read();
        let axes = |values: *mut isize| {
            (!values.is_null())
                .then(|| std::slice::from_raw_parts(values, view.ndim as usize).to_vec())
        };
        let text = if view.format.is_null() { c"B" } else { CStr::from_ptr(view.format) };
        (view, text.to_string_lossy(), axes(view.shape).unwrap_or_default(), axes(view.strides))
    };
    held.is_traced = view.obj == object.as_ptr() && !object.is_instance_of::<PyMemoryView>();
    let dtype = parse_format(&text, view.itemsize as usize)?;
    let shape: Vec<_> = shape.into_iter().map(|len| len as usize).collect();
    let strides = match strides {
        Some(strides) => strides,
        None => {
            let bytes = Layout::row_major([&shape[..], &[dtype.size()]].concat()).or_raise()?;
            bytes.strides()[..shape.len()].to_vec()
        }
    };
    let elements = Description {
        first: view.buf.cast(),
        shape: &shape,
        strides: &strides,
        dtype,
        byte_order: match text.chars().next() {
            Some('<') => ByteOrder::Little,
            Some('>' | '!') => ByteOrder::Big,
            _ => ByteOrder::NATIVE,
        },
        writable: view.readonly == 0,
    };
    let owner = Bound::new(object.py(), held)?.into_any();
    // SAFETY: the exporter vouches for its elements, which lie in one allocation, until the release.
    unsafe { Foreign::new(elements, owner) }
}

/// Fills in a view of a tensor.
///
/// # Safety
/// `view` is writable, and is passed to [`release`] if this succeeds.
pub unsafe fn export(
    owner: Bound<'_, Tensor>,
    view: *mut ffi::Py_buffer,
    flags: c_int,
) -> PyResult<()> {
    // SAFETY: the caller's contract. A failed request must leave `obj` null.
    let view = unsafe {
        view.write(ffi::Py_buffer::new());
        &mut *view
    };
    let tensor = owner.get();
    let inner = tensor.elements(owner.py())?;
    let wants = |flag: c_int| flags & flag == flag;
    let refuse = |reason: &str| {
        PyBufferError::new_err(format!(
            "the {} tensor on {} {reason}",
            inner.dtype(),
            inner.device()
        ))
    };
    let (first, text) =
        tensor.first().zip(format(inner.dtype())).ok_or_else(|| refuse("has no buffer"))?;
    let rows = inner.is_contiguous(Order::RowMajor);
    let columns = inner.is_contiguous(Order::ColumnMajor);
    // `torch.asarray` asks so, and would take the bytes for a flat array.
    if !wants(ffi::PyBUF_ND) {
        return Err(refuse(
            "is not a flat run of bytes: use its .torch() or .numpy(), or memoryview() of it",
        ));
    }
    if wants(ffi::PyBUF_WRITABLE) && !tensor.is_writable() {
        return Err(refuse("is read-only"));
    }
    if (wants(ffi::PyBUF_C_CONTIGUOUS) || !wants(ffi::PyBUF_STRIDES)) && !rows
        || wants(ffi::PyBUF_F_CONTIGUOUS) && !columns
        || wants(ffi::PyBUF_ANY_CONTIGUOUS) && !rows && !columns
    {
        return Err(refuse("is not contiguous"));
    }
    let size = inner.dtype().size();
    view.len =
        (inner.len() as isize).checked_mul(size as isize).ok_or_else(|| refuse("is too large"))?;
    view.buf = first.cast();
    (view.itemsize, view.readonly) = (size as isize, (!tensor.is_writable()).into());
    view.ndim = inner.rank() as c_int;

    let mut axes: Box<Vec<isize>> = Box::new(
        inner.shape().iter().map(|&len| len as isize).chain(tensor.byte_strides()).collect(),
    );
    let given = |flag: c_int, values: *mut isize| {
        if wants(flag) && inner.rank() > 0 { values } else { ptr::null_mut() }
    };
    let shape = axes.as_mut_ptr();
    (view.shape, view.strides) =
        (given(ffi::PyBUF_ND, shape), given(ffi::PyBUF_STRIDES, shape.wrapping_add(inner.rank())));
    view.format = if wants(ffi::PyBUF_FORMAT) { text.as_ptr().cast_mut() } else { ptr::null_mut() };
    view.internal = Box::into_raw(axes).cast();
    view.obj = owner.clone().into_ptr();
    Ok(())
}

/// # Safety
/// [`export`] filled in `view`, and it is released once.
pub unsafe fn release(view: *mut ffi::Py_buffer) {
    // SAFETY: the caller's contract.
    drop(unsafe { Box::from_raw((*view).internal.cast::<Vec<isize>>()) });
}
