//! Shapes, lists of axes, and memory orders.

use std::cmp::Reverse;

use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::{PyInt, PyTuple};
use restride::prelude::*;

use crate::support::error::OrRaise;

pub type Integers = OneOrMany<isize>;

/// One value, or any iterable of them.
pub struct OneOrMany<T>(pub Vec<T>);

impl<'py, T: FromPyObjectOwned<'py>> FromPyObject<'_, 'py> for OneOrMany<T> {
    type Error = PyErr;

    fn extract(object: Borrowed<'_, 'py, PyAny>) -> PyResult<Self> {
        let one = |item: &Bound<'py, PyAny>| item.extract::<T>().map_err(Into::into);
        if object.is_instance_of::<PyInt>() {
            return Ok(Self(vec![one(&object)?]));
        }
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

/// The integers of `f(1, 2)` or `f((1, 2))`.
pub fn unpack(arguments: &Bound<'_, PyTuple>) -> PyResult<Integers> {
    if arguments.len() == 1 { arguments.get_item(0)?.extract() } else { arguments.extract() }
}

/// The axes of a layout, slowest first, in NumPy's order `C`, `F`, `A` or `K`.
pub fn axis_order(layout: &Layout, order: &str) -> PyResult<Vec<usize>> {
    let mut axes: Vec<_> = (0..layout.rank()).collect();
    let rows = layout.is_contiguous(Order::RowMajor);
    let columns = layout.is_contiguous(Order::ColumnMajor);
    match order {
        "C" => {}
        "A" | "K" if rows => {}
        "F" => axes.reverse(),
        "A" | "K" if columns => axes.reverse(),
        "A" => {}
        "K" => axes.sort_by_key(|&axis| Reverse(layout.strides()[axis].unsigned_abs())),
        _ => {
            return Err(PyValueError::new_err(format!(
                "order must be 'C', 'F', 'A' or 'K', not {order:?}"
            )));
        }
    }
    Ok(axes)
}

/// Whether a layout would do, uncopied, for an `order` argument.
pub fn has_order(layout: &Layout, order: &str) -> bool {
    let rows = layout.is_contiguous(Order::RowMajor);
    let columns = layout.is_contiguous(Order::ColumnMajor);
    matches!((order, rows, columns), ("K" | "A", ..) | ("C", true, _) | ("F", _, true))
}
