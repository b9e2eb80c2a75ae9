use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use restride_dlpack::python::{ImportOptions, Lender, import};
use restride_dtype::Element;
use restride_layout::{LayoutOps, Order};
use restride_view::View;

use crate::{DynTensor, DynView, DynViewMut, Result, Tensor};

/// An argument of a `#[pyfunction]` that is the caller's own array, from any library with DLPack.
///
/// Nothing is copied. As with NumPy's own functions, it is for the Python program not to write an
/// array from one thread while another uses it. A race garbles only the array's elements.
///
/// ```no_run
/// use pyo3::prelude::*;
/// use restride_tensor::TensorOps;
/// use restride_tensor::layout::LayoutOps;
/// use restride_tensor::python::Array;
///
/// #[pyfunction]
/// fn transposed<'py>(py: Python<'py>, x: Array<'py>) -> PyResult<Bound<'py, PyAny>> {
///     let columns = x.view().transpose();
///     x.like(py.detach(|| columns.to_tensor())?)
/// }
/// ```
#[derive(Debug)]
pub struct Array<'py> {
    object: Bound<'py, PyAny>,
    tensor: DynTensor,
    lender: Option<Lender>,
    /// Whether the producer exported only a copy, which it would be useless to write.
    is_copy: bool,
}

/// A PyTorch tensor cannot be resized from then on.
impl<'py> FromPyObject<'_, 'py> for Array<'py> {
    type Error = PyErr;

    fn extract(object: Borrowed<'_, 'py, PyAny>) -> PyResult<Self> {
        let imported = import(&object, ImportOptions::default())?;
        let lender = imported.lender().cloned();
        lender.as_ref().map(|lender| lender.forbid_resize(object.py())).transpose()?;
        let is_copy = imported.is_copied();
        Ok(Self {
            object: object.to_owned(),
            tensor: DynTensor::from_dlpack(imported)?,
            lender,
            is_copy,
        })
    }
}

impl<'py> Array<'py> {
    /// Borrows the elements as the source of any copy. The view can be used without the GIL.
    pub fn view(&self) -> DynView<'_> {
        self.tensor.view()
    }

    /// Borrows the elements as Rust values, for code of your own to read.
    ///
    /// # Errors
    /// If they have another type, are misaligned, or are not on the host.
    ///
    /// # Safety
    /// Nothing may write them while the view lives: no Python code, no other thread, and no
    /// [`write`](Self::write) to another argument that is the same memory.
    pub unsafe fn elements<T: Element>(&self) -> Result<View<'_, T>> {
        // SAFETY: the caller's contract.
        let typed = unsafe { Tensor::<T>::from_dyn_unchecked(self.tensor.clone()) }?;
        let view = typed.view();
        // SAFETY: the same elements, whose storage `self` keeps.
        Ok(unsafe { View::from_raw_parts(view.base_ptr(), view.layout().clone()) })
    }

    /// Writes the array in place, as an `out=` argument, without the GIL. It gives the array back.
    ///
    /// # Errors
    /// If the array is read-only or repeats its elements, or `write` fails.
    pub fn write(
        self,
        write: impl FnOnce(DynViewMut<'_>) -> Result<()> + Send,
    ) -> PyResult<Bound<'py, PyAny>> {
        let py = self.object.py();
        if self.is_copy {
            return Err(crate::Error::ReadOnly.into());
        }
        // SAFETY: only `unsafe` code makes references to imported memory, and it promises that
        // nothing writes that meanwhile.
        let dst = unsafe { self.tensor.write_through() }?;
        py.detach(|| write(dst))?;
        self.lender.map(|lender| lender.note_write(py)).transpose()?;
        Ok(self.object)
    }

    /// A result as an array of this one's library, with no copy unless it has a negative stride.
    ///
    /// If that library has no `from_dlpack`, the result is an object for any other library's.
    ///
    /// # Errors
    /// If the library refuses the tensor's type, layout or device, or would narrow its type.
    pub fn like(&self, result: impl Into<DynTensor>) -> PyResult<Bound<'py, PyAny>> {
        let py = self.object.py();
        let mut result = result.into();
        if result.strides().iter().any(|&stride| stride < 0) {
            result = result.to_contiguous(Order::RowMajor)?;
        }
        let dtype = result.dtype();
        let exporter = result.into_pyobject(py)?.into_any();
        let Some(from_dlpack) = self.library_importer()? else { return Ok(exporter) };
        let array = from_dlpack.call1((exporter,))?;
        // JAX narrows 64 bits without a word, unless it has been told to keep them.
        match array.getattr_opt("itemsize")?.map(|size| size.extract::<usize>()).transpose()? {
            Some(size) if size != dtype.size() => {
                Err(PyTypeError::new_err(format!("{} would narrow {dtype}", array.get_type())))
            }
            _ => Ok(array),
        }
    }

    /// The `from_dlpack` of the array's namespace, or of a package that defines its class or a base.
    fn library_importer(&self) -> PyResult<Option<Bound<'py, PyAny>>> {
        if let Some(namespace) = self.object.getattr_opt("__array_namespace__")? {
            return namespace.call0()?.getattr_opt("from_dlpack");
        }
        for class in self.object.get_type().mro() {
            let module = class.getattr("__module__")?.to_string();
            let package = self.object.py().import(module.split('.').next().unwrap_or_default())?;
            if let Some(from_dlpack) = package.getattr_opt("from_dlpack")? {
                return Ok(Some(from_dlpack));
            }
        }
        Ok(None)
    }
}
