//! Module functions that give views.

use pyo3::exceptions::{PyBufferError, PyValueError};
use pyo3::prelude::*;
use restride::prelude::*;

use crate::input::arguments::Integers;
use crate::input::reader::{Read, Reader};
use crate::memory::tensor::Tensor;

/// An argument of which a view is to be returned.
pub struct Viewed(Tensor);

impl FromPyObject<'_, '_> for Viewed {
    type Error = PyErr;

    fn extract(object: Borrowed<'_, '_, PyAny>) -> PyResult<Self> {
        let operand = match Reader::VALUES.read_telling(&object)? {
            Read::Array(source) if source.is_copy => {
                return Err(PyBufferError::new_err(format!(
                    "this {} has no memory to view, and needs a copy: call asarray first",
                    object.get_type().name()?
                )));
            }
            Read::Array(source) => source.operand,
            Read::New(operand) => operand,
        };
        operand.into_tensor(object.py()).map(Self)
    }
}

/// Return a view with the given axes reversed, or all of them.
#[pyfunction]
#[pyo3(signature = (m, axis=None))]
pub fn flip(m: Viewed, axis: Option<Integers>) -> PyResult<Tensor> {
    let rank = m.0.layout().rank();
    let axes = axis.map_or_else(|| Ok((0..rank).collect()), |axes| axes.axes(rank))?;
    m.0.derive(|view| axes.into_iter().try_fold(view, LayoutOps::flip))
}

/// Return a view with some axes moved to new positions. The rest keep their order.
#[pyfunction]
pub fn moveaxis(a: Viewed, source: Integers, destination: Integers) -> PyResult<Tensor> {
    let rank = a.0.layout().rank();
    let from = source.axes(rank)?;
    let to = destination.axes(rank)?;
    if from.len() != to.len() {
        return Err(PyValueError::new_err(format!(
            "{} sources do not match {} destinations",
            from.len(),
            to.len()
        )));
    }
    let mut staying = (0..rank).filter(|axis| !from.contains(axis));
    let pick =
        |place| to.iter().position(|&to| to == place).map(|i| from[i]).or_else(|| staying.next());
    let order: Vec<_> = (0..rank).filter_map(pick).collect();
    a.0.derive(|view| view.permute(order))
}

/// Return a view with new axes of length 1 at the given positions of the result.
#[pyfunction]
pub fn expand_dims(a: Viewed, axis: Integers) -> PyResult<Tensor> {
    let mut axes = axis.axes(a.0.layout().rank() + axis.0.len())?;
    axes.sort_unstable();
    a.0.derive(|view| axes.into_iter().try_fold(view, LayoutOps::unsqueeze))
}

/// Return a read-only view, broadcast to a shape.
#[pyfunction]
pub fn broadcast_to(array: Viewed, shape: Integers) -> PyResult<Tensor> {
    let shape = shape.shape()?;
    Ok(array.0.derive(|view| view.broadcast_to(shape))?.read_only())
}

/// Return a view of every window, with the window's axes last. It is read-only by default.
///
/// Even a writeable one cannot be the destination of a copy while its windows overlap.
#[pyfunction]
#[pyo3(signature = (x, window_shape, axis=None, *, writeable=false))]
pub fn sliding_window_view(
    x: Viewed,
    window_shape: Integers,
    axis: Option<Integers>,
    writeable: bool,
) -> PyResult<Tensor> {
    let sizes = window_shape.shape()?;
    let layout = x.0.layout();
    let axes = axis.map_or_else(|| (0..layout.rank() as isize).collect(), |axes| axes.0);
    if axes.len() != sizes.len() {
        return Err(PyValueError::new_err(format!(
            "a window of {} axes does not match {} axes",
            sizes.len(),
            axes.len()
        )));
    }
    let slide = |view: DynTensor, (axis, size)| view.windows(layout.resolve_axis(axis)?, size, 1);
    let windows = x.0.derive(|view| axes.into_iter().zip(sizes).try_fold(view, slide))?;
    Ok(if writeable { windows } else { windows.read_only() })
}
