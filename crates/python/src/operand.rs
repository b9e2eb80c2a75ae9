//! Turning arguments into tensors, shapes and lists of axes.

use pyo3::exceptions::{PyBufferError, PyTypeError, PyValueError};
use pyo3::intern;
use pyo3::prelude::*;
use restride::dlpack::Imported;
use restride::dlpack::python::{ImportOptions, import};
use restride::prelude::*;

use crate::casting::DTypeArg;
use crate::tensor::Tensor;
use crate::{OrRaise, buffer, values};

/// One value, or any iterable of them.
pub struct OneOrMany<T>(pub Vec<T>);

impl<'py, T: FromPyObjectOwned<'py>> FromPyObject<'_, 'py> for OneOrMany<T> {
    type Error = PyErr;

    fn extract(object: Borrowed<'_, 'py, PyAny>) -> PyResult<Self> {
        let one = |item: &Bound<'py, PyAny>| item.extract::<T>().map_err(Into::into);
        // Going by the length, and not to the end, keeps an endless iterator from taking all memory.
        let Ok(len) = object.len() else { return Ok(Self(vec![one(&object)?])) };
        if len > 1 << 20 {
            return Err(PyValueError::new_err(format!(
                "a list of {len} values is over the limit of 2^20"
            )));
        }
        object.try_iter()?.take(len).map(|item| one(&item?)).collect::<PyResult<_>>().map(Self)
    }
}

impl OneOrMany<isize> {
    /// The values as extents.
    pub fn shape(&self) -> PyResult<Vec<usize>> {
        let negative =
            |len| PyValueError::new_err(format!("a dimension cannot be negative, as {len} is"));
        self.0.iter().map(|&len| usize::try_from(len).map_err(|_| negative(len))).collect()
    }

    /// The values as distinct axes of a tensor of this rank.
    pub fn axes(&self, rank: usize) -> PyResult<Vec<usize>> {
        let layout = Layout::row_major(vec![1; rank]).or_raise()?;
        let axes = self
            .0
            .iter()
            .map(|&axis| layout.resolve_axis(axis))
            .collect::<Result<Vec<_>, _>>()
            .or_raise()?;
        match (0..axes.len()).find(|&i| axes[..i].contains(&axes[i])) {
            Some(i) => {
                Err(restride::layout::LayoutError::RepeatedAxis { axis: axes[i] }).or_raise()
            }
            None => Ok(axes),
        }
    }
}

/// Views the memory of a tensor, DLPack producer or buffer. `None` if the object is none of them.
pub fn share(object: &Bound<'_, PyAny>) -> PyResult<Option<Tensor>> {
    share_for(object, false)
}

fn share_for(object: &Bound<'_, PyAny>, writing: bool) -> PyResult<Option<Tensor>> {
    let py = object.py();
    if let Ok(tensor) = object.cast_exact::<Tensor>() {
        return Ok(Some(tensor.get().clone()));
    }
    if values::is_literal(object) {
        return Ok(None);
    }
    let lend = |imported: Imported| match writing && imported.is_copied() {
        true => Err(PyValueError::new_err(format!(
            "cannot write into {}, which exports only a copy",
            object.get_type()
        ))),
        false => Tensor::lent_by(object, imported),
    };
    let refusal = match import(object, ImportOptions::default()).and_then(lend) {
        Ok(tensor) => return Ok(Some(tensor)),
        Err(_) if !object.hasattr(intern!(py, "__dlpack__"))? => None,
        Err(error) if error.is_instance_of::<PyBufferError>(py) => Some(error),
        Err(error) => return Err(error),
    };
    // NumPy exports neither way the types that `ml_dtypes` adds, but can show them as integers.
    if let Ok(DTypeArg(dtype)) = object.getattr("dtype").and_then(|dtype| dtype.extract())
        && buffer::format(dtype).is_none()
        && let Ok(bits) = object.call_method1("view", (format!("u{}", dtype.size()),))
    {
        return Tensor::new(buffer::import(&bits)?.reinterpret(dtype)?).map(Some);
    }
    match buffer::is_exporter(object) {
        true => Tensor::new(buffer::import(object)?).map(Some),
        false => refusal.map_or(Ok(None), Err),
    }
}

/// Any tensor-like object. Python numbers, and lists of them, become `dtype` if it is given.
pub fn coerce(object: &Bound<'_, PyAny>, dtype: Option<DType>) -> PyResult<Tensor> {
    share(object)?.map_or_else(|| Tensor::new(values::to_tensor(object, dtype)?), Ok)
}

/// An object whose own memory is to be written.
pub fn destination(object: &Bound<'_, PyAny>) -> PyResult<Tensor> {
    share_for(object, true)?
        .ok_or_else(|| PyTypeError::new_err(format!("cannot write into {}", object.get_type())))
}

/// An argument that is anything [`coerce`] takes.
pub struct Operand(pub Tensor);

impl FromPyObject<'_, '_> for Operand {
    type Error = PyErr;

    fn extract(object: Borrowed<'_, '_, PyAny>) -> PyResult<Self> {
        coerce(&object, None).map(Self)
    }
}

/// An [`Operand`] of which a view is to be returned.
pub struct Viewed(pub Tensor);

impl FromPyObject<'_, '_> for Viewed {
    type Error = PyErr;

    fn extract(object: Borrowed<'_, '_, PyAny>) -> PyResult<Self> {
        coerce(&object, None)?.kept(object.py()).map(Self)
    }
}
