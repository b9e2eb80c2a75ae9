//! Bringing an operand to where an engine can take it.

use restride_copy::Encoding;
use restride_dtype::DType;
use restride_layout::Order;

use crate::{DynTensor, DynView, DynViewMut, Result};

/// Calls `f` with `view` on the device of `dst` and clear of it, as `dtype`, and in an encoding if
/// one is asked for. It is copied if need be.
pub fn beside<R>(
    dst: &DynViewMut<'_>,
    view: &DynView<'_>,
    dtype: DType,
    encoding: Option<Encoding>,
    f: impl FnOnce(DynView<'_>) -> Result<R>,
) -> Result<R> {
    let fits = view.dtype == dtype && encoding.is_none_or(|wanted| view.encoding == wanted);
    if fits && view.device() == dst.device() && !view.meets(&dst.0) {
        return f(view.clone());
    }
    let encoding = encoding.unwrap_or_default();
    let fill = |copy: DynViewMut<'_>| DynViewMut(DynView { encoding, ..copy.0 }).cast_from(view);
    // SAFETY: a copy writes every element. The encoding has at most another byte order.
    let copy = unsafe {
        DynTensor::build(dst.0.memory.home(), view.layout.packed(Order::RowMajor), dtype, fill)
    }?;
    f(DynView { encoding, ..copy.view() })
}
