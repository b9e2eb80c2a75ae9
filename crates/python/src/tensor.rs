//! The class `Tensor`.

use std::ffi::c_int;

use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyTuple};
use restride::dlpack::Imported;
use restride::dlpack::python::{ExportRequest, Lender, exchange_api};
use restride::layout::LayoutError;
use restride::prelude::*;
use restride::{DynViewMut, Error};

use crate::casting::{self, DTypeArg, Factors};
use crate::copying::{self, axis_order, has_order, plain};
use crate::operand::{self, OneOrMany};
use crate::threads::{effort, run};
use crate::{OrRaise, buffer, devices, indexing, pickle, values};

/// A strided view of memory on the host or on a device. Views write through, as NumPy's do.
#[pyclass(frozen, weakref, sequence, module = "restride")]
#[derive(Clone, Debug)]
pub struct Tensor {
    /// Its storage is shared or read-only, and no Rust reference is ever made to it.
    pub inner: DynTensor,
    pub writable: bool,
    /// The PyTorch tensor whose memory this is.
    pub lender: Option<Lender>,
}

impl Tensor {
    #[inline]
    pub fn new(inner: DynTensor) -> PyResult<Self> {
        Ok(Self { writable: inner.is_writable(), inner: inner.into_shared()?, lender: None })
    }

    /// A view of the memory that `object` has exported.
    #[inline]
    pub fn lent_by(object: &Bound<'_, PyAny>, imported: Imported) -> PyResult<Self> {
        Ok(Self { lender: Lender::of(object), ..Self::new(DynTensor::from_dlpack(imported)?)? })
    }

    /// Readies a view to outlive the call that imported it.
    pub fn kept(self, py: Python<'_>) -> PyResult<Self> {
        self.lender.as_ref().map(|lender| lender.forbid_resize(py)).transpose()?;
        Ok(self)
    }

    fn viewing(&self, inner: DynTensor) -> Self {
        Self { inner, writable: self.writable, lender: self.lender.clone() }
    }

    /// Another view of the same memory.
    pub fn derive<E: Into<Error>>(
        &self,
        view: impl FnOnce(DynTensor) -> Result<DynTensor, E>,
    ) -> PyResult<Self> {
        Ok(self.viewing(view(self.inner.clone()).or_raise()?))
    }

    /// Writes in place. `reading` is the [`effort`] of the source.
    pub fn write(
        &self,
        py: Python<'_>,
        reading: usize,
        write: impl FnOnce(DynViewMut<'_>) -> restride::Result<()> + Send,
    ) -> PyResult<()> {
        if !self.writable {
            return Err(Error::ReadOnly.into());
        }
        // SAFETY: nothing refers to the storage. As with NumPy, it is for the Python program not to
        // race on it, and a race garbles only elements, which are plain bytes.
        let dst = unsafe { self.inner.write_through() }?;
        run(py, effort(&self.inner).max(reading), || write(dst)).or_raise()?;
        self.lender.as_ref().map_or(Ok(()), |lender| lender.note_write(py))
    }

    pub fn moved(&self, py: Python<'_>, device: &Device) -> PyResult<Self> {
        if self.inner.device() == *device {
            return Ok(self.clone());
        }
        Self::new(run(py, effort(&self.inner), || self.inner.to(device))?)
    }

    /// A stride that is never taken may not fit in bytes, and is then shown as 0.
    pub fn byte_strides(&self) -> impl ExactSizeIterator<Item = isize> {
        self.inner
            .strides()
            .iter()
            .map(|stride| stride.checked_mul(self.inner.dtype().size() as isize).unwrap_or(0))
    }
}

/// The integers of `f(1, 2)` or `f((1, 2))`.
fn unpack(arguments: &Bound<'_, PyTuple>) -> PyResult<OneOrMany<isize>> {
    if arguments.len() == 1 { arguments.get_item(0)?.extract() } else { arguments.extract() }
}

#[pymethods]
impl Tensor {
    /// The length of each axis.
    #[getter]
    fn shape<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyTuple>> {
        PyTuple::new(py, self.inner.shape())
    }

    /// The distance in bytes between neighbours along each axis.
    #[getter]
    fn strides<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyTuple>> {
        PyTuple::new(py, self.byte_strides())
    }

    /// The number of axes.
    #[getter]
    fn ndim(&self) -> usize {
        self.inner.rank()
    }

    /// The number of elements.
    #[getter]
    fn size(&self) -> usize {
        self.inner.len()
    }

    /// The name of the element type.
    #[getter]
    fn dtype(&self) -> &'static str {
        self.inner.dtype().name()
    }

    /// "cpu", "opencl:N" or "cuda:N".
    #[getter]
    fn device(&self) -> String {
        self.inner.device().to_string()
    }

    /// A view with the axes reversed.
    #[getter(T)]
    fn transposed(&self) -> Self {
        self.viewing(self.inner.clone().transpose())
    }

    /// Return a view with the axes in the given order, or reversed.
    #[pyo3(signature = (*axes))]
    fn transpose(&self, axes: &Bound<'_, PyTuple>) -> PyResult<Self> {
        if axes.is_empty() || axes.len() == 1 && axes.get_item(0)?.is_none() {
            return Ok(self.transposed());
        }
        let axes = unpack(axes)?.0;
        self.derive(|view| view.permute(axes))
    }

    /// Return a view with two axes exchanged.
    fn swapaxes(&self, axis1: isize, axis2: isize) -> PyResult<Self> {
        self.derive(|view| view.swap_axes(axis1, axis2))
    }

    /// Return a view without the given axes of length 1, or without all of them.
    #[pyo3(signature = (axis=None))]
    fn squeeze(&self, axis: Option<OneOrMany<isize>>) -> PyResult<Self> {
        let Some(axes) = axis else {
            return Ok(self.viewing(self.inner.clone().squeeze_all()));
        };
        let mut axes = axes.axes(self.ndim())?;
        axes.sort_unstable();
        self.derive(|view| axes.into_iter().rev().try_fold(view, LayoutOps::squeeze))
    }

    /// Return a read-only view of a diagonal, as the last axis.
    #[pyo3(signature = (offset=0, axis1=0, axis2=1))]
    fn diagonal(&self, offset: isize, axis1: isize, axis2: isize) -> PyResult<Self> {
        Ok(Self { writable: false, ..self.derive(|view| view.diagonal(offset, axis1, axis2))? })
    }

    /// Return the elements in another shape: a view if the strides allow, and otherwise a copy.
    #[pyo3(signature = (*shape, order="C", copy=None))]
    fn reshape(
        &self,
        shape: &Bound<'_, PyTuple>,
        order: &str,
        copy: Option<bool>,
    ) -> PyResult<Self> {
        if shape.is_empty() || order == "K" {
            return Err(PyValueError::new_err(
                "reshape takes a shape, and the order 'C', 'F' or 'A'",
            ));
        }
        let (py, mut shape) = (shape.py(), unpack(shape)?.0);
        let columns = order == "F" || !axis_order(&self.inner, order)?.is_sorted();
        if columns {
            shape.reverse();
        }
        let turn = |tensor: Self| if columns { tensor.transposed() } else { tensor };
        let mut source = turn(self.clone());
        let needs_copy = matches!(
            source.inner.layout().clone().reshape(&shape),
            Err(LayoutError::ReshapeNeedsCopy { .. })
        );
        if copy.unwrap_or(needs_copy) {
            source = source.copy(py, "C")?;
        }
        source.derive(|view| view.reshape(shape)).map(turn)
    }

    /// Return the elements as another type. `casting`, `scale`, `bias` and `axis` are as in `copyto`.
    #[pyo3(signature = (dtype, order="K", casting="unsafe", *, copy=true, scale=None, bias=None, axis=None))]
    #[allow(clippy::too_many_arguments, reason = "NumPy's signature")]
    fn astype(
        &self,
        py: Python<'_>,
        dtype: DTypeArg,
        order: &str,
        casting: &str,
        copy: bool,
        scale: Factors,
        bias: Factors,
        axis: Option<isize>,
    ) -> PyResult<Self> {
        casting::check(casting, self.inner.dtype(), dtype.0)?;
        if !copy
            && dtype.0 == self.inner.dtype()
            && scale.is_none()
            && bias.is_none()
            && has_order(&self.inner, order)
        {
            return Ok(self.clone());
        }
        let axis =
            axis.map(|axis| self.inner.layout().resolve_axis(axis)).transpose().or_raise()?;
        let conversion = |places: &[usize]| {
            casting::conversion(casting, scale, bias, axis.map(|axis| places[axis] as isize))
        };
        copying::copy(py, &self.inner, dtype.0, order, conversion)
    }

    /// Return a view of the same bytes as another type.
    #[pyo3(signature = (dtype=None))]
    fn view(&self, dtype: Option<DTypeArg>) -> PyResult<Self> {
        self.derive(|view| view.reinterpret(dtype.map_or(self.inner.dtype(), |dtype| dtype.0)))
    }

    /// Return a copy on the same device.
    #[pyo3(signature = (order="C"))]
    fn copy(&self, py: Python<'_>, order: &str) -> PyResult<Self> {
        copying::copy(py, &self.inner, self.inner.dtype(), order, plain)
    }

    /// Return one element as a Python number: the only one, or that at a flat or full index.
    #[pyo3(signature = (*index))]
    fn item<'py>(&self, index: &Bound<'py, PyTuple>) -> PyResult<Bound<'py, PyAny>> {
        let (py, mut index) = (index.py(), unpack(index)?.0);
        if let [flat] = index[..] {
            let mut flat = Layout::row_major([self.size()])
                .and_then(|all| all.slice_axis(0, flat))
                .or_raise()?
                .offset();
            index = self.inner.shape().iter().map(|&len| len as isize).collect();
            index
                .iter_mut()
                .rev()
                .for_each(|len| (*len, flat) = (flat as isize % *len, flat / *len as usize));
        }
        let items: Vec<_> = index.into_iter().map(restride::SliceItem::Index).collect();
        let element = self.derive(|view| view.slice(items))?.inner;
        element.layout().check_len(1).or_raise()?;
        values::to_list(py, &element.squeeze_all())
    }

    /// Return the elements as nested lists of Python numbers.
    fn tolist<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        values::to_list(py, &self.inner)
    }

    /// Return the tensor on "cpu", "opencl:N" or "cuda:N", copying it unless it is there already.
    fn to(&self, py: Python<'_>, device: &str) -> PyResult<Self> {
        self.moved(py, &devices::beside(device, &self.inner)?)
    }

    /// Return a NumPy array of the same memory. bfloat16 and float8 need the package `ml_dtypes`.
    fn numpy<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        if self.inner.base_ptr().is_none() {
            return Err(PyTypeError::new_err(format!(
                "a tensor on {} needs to(\"cpu\") first",
                self.device()
            )));
        }
        let dtype = self.inner.dtype();
        if buffer::format(dtype).is_some() {
            return py.import("numpy")?.call_method1("from_dlpack", (self.clone(),));
        }
        let bits =
            self.view(Some(DTypeArg(if dtype.size() == 1 { DType::U8 } else { DType::U16 })))?;
        bits.numpy(py)?.call_method1("view", (py.import("ml_dtypes")?.getattr(dtype.name())?,))
    }

    #[pyo3(signature = (dtype=None, copy=None))]
    fn __array__<'py>(
        &self,
        py: Python<'py>,
        dtype: Option<Bound<'py, PyAny>>,
        copy: Option<bool>,
    ) -> PyResult<Bound<'py, PyAny>> {
        let keywords = PyDict::new(py);
        keywords.set_item("copy", copy)?;
        py.import("numpy")?.call_method("array", (self.numpy(py)?, dtype), Some(&keywords))
    }

    fn __getitem__(&self, key: &Bound<'_, PyAny>) -> PyResult<Self> {
        let items = indexing::items(key)?;
        self.derive(|view| view.slice(items))
    }

    fn __setitem__(&self, key: &Bound<'_, PyAny>, value: &Bound<'_, PyAny>) -> PyResult<()> {
        let value = operand::coerce(value, Some(self.inner.dtype()))?.inner;
        self.__getitem__(key)?.write(key.py(), effort(&value), |mut dst| dst.cast_from(&value))
    }

    fn __len__(&self) -> PyResult<usize> {
        self.inner
            .shape()
            .first()
            .copied()
            .ok_or_else(|| PyTypeError::new_err("a tensor of rank 0 has no length"))
    }

    fn __iter__<'py>(this: &Bound<'py, Self>) -> PyResult<Bound<'py, PyAny>> {
        let builtins = this.py().import("builtins")?;
        let indices = builtins.call_method1("range", (this.get().__len__()?,))?;
        builtins.call_method1("map", (this.getattr("__getitem__")?, indices))
    }

    fn __bool__(&self, py: Python<'_>) -> PyResult<bool> {
        self.item(&PyTuple::empty(py))?.is_truthy()
    }

    fn __float__(&self, py: Python<'_>) -> PyResult<f64> {
        self.item(&PyTuple::empty(py))?.extract()
    }

    fn __int__<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        py.get_type::<pyo3::types::PyInt>().call1((self.item(&PyTuple::empty(py))?,))
    }

    fn __str__(&self) -> String {
        self.inner.to_string()
    }

    fn __repr__(&self, py: Python<'_>) -> PyResult<String> {
        let elements = self.__str__().replace("\n ", "\n        ");
        Ok(format!(
            "Tensor({elements}, shape={}, dtype={}, device={})",
            self.shape(py)?,
            self.dtype(),
            self.device()
        ))
    }

    fn __copy__(&self, py: Python<'_>) -> PyResult<Self> {
        self.copy(py, "K")
    }

    fn __reduce_ex__<'py>(&self, py: Python<'py>, protocol: i32) -> PyResult<Bound<'py, PyAny>> {
        pickle::reduce(py, self, protocol)
    }

    /// Export through DLPack. `copy=True` gives a row-major, 64-byte-aligned copy.
    #[pyo3(signature = (*, stream=None, max_version=None, dl_device=None, copy=None))]
    fn __dlpack__<'py>(
        &self,
        py: Python<'py>,
        stream: Option<&Bound<'py, PyAny>>,
        max_version: Option<(u32, u32)>,
        dl_device: Option<(i32, i32)>,
        copy: Option<bool>,
    ) -> PyResult<Bound<'py, PyAny>> {
        ExportRequest::new(stream, max_version, dl_device, copy).answer(py, self)
    }

    fn __dlpack_device__(&self) -> (i32, i32) {
        self.inner.dlpack_device().into()
    }

    #[classattr]
    fn __dlpack_c_exchange_api__(py: Python<'_>) -> PyResult<Bound<'_, PyAny>> {
        exchange_api::<Self>(py)
    }

    unsafe fn __getbuffer__(
        this: Bound<'_, Self>,
        view: *mut pyo3::ffi::Py_buffer,
        flags: c_int,
    ) -> PyResult<()> {
        // SAFETY: Python keeps the protocol.
        unsafe { buffer::export(this, view, flags) }
    }

    unsafe fn __releasebuffer__(&self, view: *mut pyo3::ffi::Py_buffer) {
        // SAFETY: Python keeps the protocol.
        unsafe { buffer::release(view) }
    }
}
