//! Lists of small PyTorch tensors of one type, which PyTorch itself joins. To see a tensor's memory
//! safely takes some microseconds, in which PyTorch has copied it.

use pyo3::exceptions::PyException;
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::types::{PySequence, PyTuple};
use restride::prelude::*;

use crate::input::kind::{Framework, Usage, admit};
use crate::input::lists::is_list;
use crate::input::operand::Operand;
use crate::input::sharing::{Source, source};
use crate::input::torch::has_lost_storage;

/// PyTorch's own `stack` or `cat` of the list, if it is such a list.
pub fn join<'py>(
    list: &Bound<'py, PyAny>,
    stacks: bool,
    axis: isize,
) -> PyResult<Option<Bound<'py, PyAny>>> {
    const FEWEST: usize = 4;
    const MOST_BYTES: usize = 32 << 10;
    with_items(list, FEWEST, MOST_BYTES, |items, _| {
        let torch = list.py().import("torch")?;
        let joined = torch.call_method1(if stacks { "stack" } else { "cat" }, (items, axis))?;
        joined.call_method0("contiguous").map(Some)
    })
}

/// The items of such a list, as slices of one small copy, if they differ only in their first axis.
pub fn read<'py>(list: &Bound<'py, PyAny>) -> PyResult<Option<Vec<Operand<'py>>>> {
    const FEWEST: usize = 8;
    const MOST_BYTES: usize = 4 << 10;
    const MOST_BYTES_IN_ALL: usize = 1 << 20;
    let py = list.py();
    with_items(list, FEWEST, MOST_BYTES, |items, first| {
        let class = first.get_type();
        let mut ends = Vec::new();
        let mut bytes = 0usize;
        let mut trailing: Option<Bound<'py, PyTuple>> = None;
        let size: usize = first.getattr(intern!(py, "itemsize"))?.extract()?;
        for item in items {
            let shape = item.getattr(intern!(py, "shape"))?.cast_into::<PyTuple>()?;
            let model = trailing.get_or_insert_with(|| shape.clone());
            let mut fits =
                item.is_exact_instance(&class) && !shape.is_empty() && shape.len() == model.len();
            let mut own = size;
            for (axis, (len, expected)) in shape.iter().zip(model.iter()).enumerate() {
                fits &= axis == 0 || len.eq(expected)?;
                // An empty axis counts as one, which bounds the sum of the first lengths too.
                own = own.saturating_mul(len.extract::<usize>()?.max(1));
            }
            bytes = bytes.saturating_add(own);
            if !fits || bytes > MOST_BYTES_IN_ALL {
                return Ok(None);
            }
            ends.push(ends.last().unwrap_or(&0) + shape.get_item(0)?.extract::<usize>()?);
        }
        let joined = py.import("torch")?.call_method1("cat", (items,))?;
        let Some(Source { operand: Operand::Tensor(joined), .. }) =
            source(&joined, Usage::Array, None)?
        else {
            return Ok(None);
        };
        let starts = [0].into_iter().chain(ends.iter().copied());
        let slice =
            |(start, &end)| joined.derive(|all| all.slice_axis(0, start..end)).map(Operand::Tensor);
        starts.zip(&ends).map(slice).collect::<PyResult<_>>().map(Some)
    })
}

/// Whether a tensor's storage holds its elements of `size` bytes. PyTorch's joins do not ask, and
/// would read past a storage that has been shrunk.
fn has_storage(tensor: &Bound<'_, PyAny>, size: usize) -> PyResult<bool> {
    let py = tensor.py();
    if !tensor.call_method0(intern!(py, "is_contiguous"))?.is_truthy()? {
        return Ok(!has_lost_storage(tensor));
    }
    let storage = tensor.call_method0(intern!(py, "untyped_storage"))?;
    let held: usize = storage.call_method0(intern!(py, "nbytes"))?.extract()?;
    let offset: usize = tensor.call_method0(intern!(py, "storage_offset"))?.extract()?;
    let bytes: usize = tensor.getattr(intern!(py, "nbytes"))?.extract()?;
    Ok(offset.saturating_mul(size).saturating_add(bytes) <= held)
}

/// Calls `work` with the items and the first of them, if there are `fewest` tensors of one type, and
/// the first has at most `most_bytes`. An error gives `None`, since the engine takes more kinds of
/// parts, and words the errors.
fn with_items<'py, R>(
    list: &Bound<'py, PyAny>,
    fewest: usize,
    most_bytes: usize,
    work: impl FnOnce(&Bound<'py, PyTuple>, &Bound<'py, PyAny>) -> PyResult<Option<R>>,
) -> PyResult<Option<R>> {
    let py = list.py();
    if !is_list(list) || list.len()? < fewest {
        return Ok(None);
    }
    let first = list.get_item(0)?;
    if Framework::of(&first)? != Framework::PyTorch || admit(&first, Usage::Array).is_err() {
        return Ok(None);
    }
    let attempt = || {
        if first.getattr(intern!(py, "nbytes"))?.extract::<usize>()? > most_bytes {
            return Ok(None);
        }
        // PyTorch would promote different types by rules of its own.
        let dtype = first.getattr(intern!(py, "dtype"))?;
        let size = dtype.getattr(intern!(py, "itemsize"))?.extract()?;
        let items = list.cast::<PySequence>()?.to_tuple()?;
        for item in items.iter_borrowed() {
            if !item.getattr(intern!(py, "dtype"))?.is(&dtype) || !has_storage(&item, size)? {
                return Ok(None);
            }
        }
        work(&items, &first)
    };
    attempt().or_else(
        |error: PyErr| if error.is_instance_of::<PyException>(py) { Ok(None) } else { Err(error) },
    )
}
