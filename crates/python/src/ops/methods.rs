//! The members of the class `Tensor`.

use std::ffi::c_int;

use pyo3::exceptions::{PyImportError, PyTypeError, PyValueError};
use pyo3::gc::{PyTraverseError, PyVisit};
use pyo3::prelude::*;
use pyo3::pyclass::CompareOp;
use pyo3::types::{IntoPyDict, PyTuple};
use restride::dlpack::python::{ExportRequest, exchange_api};
use restride::layout::LayoutError;
use restride::prelude::*;

use crate::input::arguments::{Integers, axis_order, has_order, unpack};
use crate::input::conversion::{Factors, Keywords};
use crate::input::dtypes::DTypeArg;
use crate::input::indexing;
use crate::input::kind::Framework;
use crate::input::reader::Reader;
use crate::memory::buffer;
use crate::memory::tensor::Tensor;
use crate::ops::copying;
use crate::ops::pickle;
use crate::output::numbers;
use crate::support::casting;
use crate::support::devices;
use crate::support::error::OrRaise;
use crate::support::threads::{run, work_bytes};

impl Tensor {
    /// restride has no arithmetic, so NumPy makes comparisons.
    fn comparable<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        self.numpy(py).map_err(|cause| match cause.is_instance_of::<PyImportError>(py) {
            true => PyTypeError::new_err(format!("cannot compare tensors: {}", cause.value(py))),
            false => cause,
        })
    }
}

#[pymethods]
impl Tensor {
    /// The length of each axis.
    #[getter]
    fn shape<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyTuple>> {
        PyTuple::new(py, self.layout().shape())
    }

    /// The distance in bytes between neighbours along each axis.
    #[getter]
    fn strides<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyTuple>> {
        PyTuple::new(py, self.byte_strides())
    }

    /// The number of axes.
    #[getter]
    fn ndim(&self) -> usize {
        self.layout().rank()
    }

    /// The number of elements.
    #[getter]
    fn size(&self) -> usize {
        self.layout().len()
    }

    /// The name of the element type.
    #[getter]
    fn dtype(&self) -> &'static str {
        self.element_type().name()
    }

    /// "cpu", "opencl:N" or "cuda:N".
    #[getter]
    fn device(&self) -> String {
        self.home().to_string()
    }

    /// The bytes in one element.
    #[getter]
    fn itemsize(&self) -> usize {
        self.element_type().size()
    }

    /// The bytes in all the elements.
    #[getter]
    fn nbytes(&self) -> u128 {
        self.size() as u128 * self.itemsize() as u128
    }

    /// A view with the axes reversed.
    #[getter(T)]
    fn reversed_axes(&self) -> Self {
        self.transposed()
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
    fn squeeze(&self, axis: Option<Integers>) -> PyResult<Self> {
        let Some(axes) = axis else {
            return self.derive(|view| Ok::<_, LayoutError>(view.squeeze_all()));
        };
        let mut axes = axes.axes(self.ndim())?;
        axes.sort_unstable();
        self.derive(|view| axes.into_iter().rev().try_fold(view, LayoutOps::squeeze))
    }

    /// Return a read-only view of a diagonal, as the last axis.
    #[pyo3(signature = (offset=0, axis1=0, axis2=1))]
    fn diagonal(&self, offset: isize, axis1: isize, axis2: isize) -> PyResult<Self> {
        Ok(self.derive(|view| view.diagonal(offset, axis1, axis2))?.read_only())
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
        let py = shape.py();
        let mut shape = unpack(shape)?.0;
        let columns = order == "F" || !axis_order(self.layout(), order)?.is_sorted();
        if columns {
            shape.reverse();
        }
        let turn = |tensor: Self| if columns { tensor.transposed() } else { tensor };
        let mut source = turn(self.clone());
        let needs_copy = matches!(
            source.layout().clone().reshape(&shape),
            Err(LayoutError::ReshapeNeedsCopy { .. })
        );
        if copy.unwrap_or(needs_copy) {
            source = source.copy(py, "C")?;
        }
        source.derive(|view| view.reshape(shape)).map(turn)
    }

    /// Return the elements along one axis: a view if they are contiguous, and otherwise a copy.
    #[pyo3(signature = (order="C"))]
    fn ravel(&self, py: Python<'_>, order: &str) -> PyResult<Self> {
        let axes = axis_order(self.layout(), order)?;
        let mut source = self.derive(|view| view.permute(axes))?;
        if !has_order(source.layout(), "C") {
            source = source.copy(py, "C")?;
        }
        source.derive(|view| view.reshape([-1]))
    }

    /// Return the elements as another type. `casting` and the keywords are as in `copyto`.
    #[pyo3(signature = (dtype, order="K", casting="unsafe", *, copy=true, scale=None, bias=None, axis=None, rounding=None, saturate=None))]
    #[allow(clippy::too_many_arguments, reason = "Python's keywords")]
    fn astype(
        &self,
        py: Python<'_>,
        dtype: DTypeArg,
        order: &str,
        casting: &str,
        copy: bool,
        scale: Option<Factors>,
        bias: Option<Factors>,
        axis: Option<isize>,
        rounding: Option<&str>,
        saturate: Option<bool>,
    ) -> PyResult<Self> {
        casting::check(casting, self.element_type(), dtype.0)?;
        let keywords = Keywords { scale, bias, axis, rounding, saturate };
        let conversion = keywords.conversion(py, Some(casting), None)?;
        let changes = dtype.0 != self.element_type() || !keywords.keeps_values();
        if !copy && !changes && has_order(self.layout(), order) {
            return Ok(self.clone());
        }
        copying::convert(py, &self.elements(py)?, &self.home(), dtype.0, order, &conversion)
    }

    /// Return a view of the same bytes as another type.
    #[pyo3(signature = (dtype=None))]
    fn view(&self, dtype: Option<DTypeArg>) -> PyResult<Self> {
        self.derive(|view| view.reinterpret(DTypeArg::or(dtype, self.element_type())))
    }

    /// Return a copy on the same device.
    #[pyo3(signature = (order="C"))]
    fn copy(&self, py: Python<'_>, order: &str) -> PyResult<Self> {
        copying::copy(py, self.elements(py)?, order)
    }

    /// Return one element as a Python number: the only one, or that at a flat or full index.
    #[pyo3(signature = (*index))]
    fn item<'py>(&self, index: &Bound<'py, PyTuple>) -> PyResult<Bound<'py, PyAny>> {
        let py = index.py();
        let mut index = unpack(index)?.0;
        if let [flat] = index[..] {
            let mut flat = Layout::row_major([self.size()])
                .and_then(|all| all.slice_axis(0, flat))
                .or_raise()?
                .offset();
            index = self.layout().shape().iter().map(|&len| len as isize).collect();
            index
                .iter_mut()
                .rev()
                .for_each(|len| (*len, flat) = (flat as isize % *len, flat / *len as usize));
        }
        let items: Vec<_> = index.into_iter().map(restride::SliceItem::Index).collect();
        let element = self.elements(py)?.slice(items).or_raise()?;
        element.layout().check_len(1).or_raise()?;
        numbers::to_list(py, &element.squeeze_all())
    }

    /// Return the elements as nested lists of Python numbers.
    fn tolist<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        numbers::to_list(py, &self.elements(py)?)
    }

    /// Return the tensor on "cpu", "opencl:N" or "cuda:N", copying it unless it is there already.
    fn to(&self, py: Python<'_>, device: &str) -> PyResult<Self> {
        copying::moved(py, self, &devices::beside(device, self.home())?)
    }

    /// Return a NumPy array of the same memory. bfloat16 and float8 need the package `ml_dtypes`.
    fn numpy<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        Framework::NumPy.array(py, self.clone())
    }

    /// Return a PyTorch tensor of the same memory, or a copy if that is read-only, reversed or unaligned.
    fn torch<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        Framework::PyTorch.array(py, self.clone())
    }

    /// Return a JAX array of the same memory, or a copy if JAX cannot take that as it lies.
    fn jax<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        Framework::Jax.array(py, self.clone())
    }

    #[pyo3(signature = (dtype=None, copy=None))]
    fn __array__<'py>(
        &self,
        py: Python<'py>,
        dtype: Option<Bound<'py, PyAny>>,
        copy: Option<bool>,
    ) -> PyResult<Bound<'py, PyAny>> {
        let numpy = py.import("numpy")?;
        let arguments = (self.numpy(py)?, dtype);
        match copy {
            Some(copy) => {
                numpy.call_method("array", arguments, Some(&[("copy", copy)].into_py_dict(py)?))
            }
            None => numpy.call_method1("asarray", arguments),
        }
    }

    fn __traverse__(&self, visit: PyVisit<'_>) -> Result<(), PyTraverseError> {
        self.traverse(&visit)
    }

    fn __getitem__(&self, key: &Bound<'_, PyAny>) -> PyResult<Self> {
        let items = indexing::items(key)?;
        self.derive(|view| view.slice(items))
    }

    fn __setitem__(&self, key: &Bound<'_, PyAny>, value: &Bound<'_, PyAny>) -> PyResult<()> {
        let dst = self.__getitem__(key)?;
        let value = Reader::VALUES.typed(Some(self.element_type())).read(value)?;
        let value = value.view();
        dst.check_memory(key.py())?;
        dst.write(key.py(), work_bytes(&value), |mut dst| dst.cast_from(&value))
    }

    fn __len__(&self) -> PyResult<usize> {
        self.layout()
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

    /// NumPy's answer, element by element.
    fn __richcmp__<'py>(
        &self,
        other: &Bound<'py, PyAny>,
        comparison: CompareOp,
    ) -> PyResult<Bound<'py, PyAny>> {
        self.comparable(other.py())?.rich_compare(other, comparison)
    }

    fn __contains__(&self, value: &Bound<'_, PyAny>) -> PyResult<bool> {
        self.comparable(value.py())?.contains(value)
    }

    /// By identity, as PyTorch's is.
    fn __hash__(this: &Bound<'_, Self>) -> usize {
        this.as_ptr().addr() >> 4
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

    fn __str__(&self, py: Python<'_>) -> PyResult<String> {
        let elements = self.elements(py)?;
        Ok(run(py, work_bytes(&elements), || elements.to_string()))
    }

    fn __repr__(&self, py: Python<'_>) -> PyResult<String> {
        let elements = self.__str__(py)?.replace("\n ", "\n        ");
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
        self.dlpack_device().into()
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
