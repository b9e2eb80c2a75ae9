//! Views to and from `ndarray`, with any strides and no copy.

use ::ndarray::{ArrayView, ArrayViewMut, Axis, Dimension, IxDyn, RawArrayViewMut, ShapeBuilder};

use crate::raw::RawView;
use crate::{Layout, LayoutError, LayoutOps, Result, View, ViewError, ViewMut};

/// The base and layout of an array, given the pointer to its first element.
fn locate<T>(first: *const T, shape: &[usize], strides: &[isize]) -> Result<(*const T, Layout)> {
    let layout = Layout::from_strides(shape, strides)?;
    Ok((first.wrapping_sub(layout.offset()), layout))
}

impl<'a, T, D: Dimension> TryFrom<ArrayView<'a, T, D>> for View<'a, T> {
    type Error = ViewError;

    /// Fails only beyond [`MAX_RANK`](crate::layout::MAX_RANK) axes.
    fn try_from(array: ArrayView<'a, T, D>) -> Result<Self> {
        let (base, layout) = locate(array.as_ptr(), array.shape(), array.strides())?;
        // SAFETY: the same elements, under the same borrow. The base is the lowest of them.
        Ok(unsafe { Self::from_raw_parts(base, layout) })
    }
}

impl<'a, T, D: Dimension> TryFrom<ArrayViewMut<'a, T, D>> for ViewMut<'a, T> {
    type Error = ViewError;

    /// Fails only beyond [`MAX_RANK`](crate::layout::MAX_RANK) axes.
    fn try_from(mut array: ArrayViewMut<'a, T, D>) -> Result<Self> {
        let (base, layout) = locate(array.as_mut_ptr(), array.shape(), array.strides())?;
        // SAFETY: the same elements, under the same exclusive borrow.
        Ok(unsafe { Self::from_raw_parts(base.cast_mut(), layout) })
    }
}

/// `ndarray` takes no negative strides from outside, so we start at the lowest element and flip.
fn to_array<T, D: Dimension>(raw: &RawView<T>) -> Result<RawArrayViewMut<T, D>> {
    let layout = &raw.layout;
    let axes = layout.shape().iter().zip(layout.strides());
    let taken = axes.map(|(&len, &stride)| if len > 1 && !layout.is_empty() { stride } else { 0 });
    let mut strides = IxDyn::zeros(layout.rank());
    taken.clone().enumerate().for_each(|(axis, stride)| strides[axis] = stride.unsigned_abs());

    let lowest = raw.base.as_ptr().wrapping_add(layout.span().start);
    // SAFETY: by V1 the elements are in one allocation, and L1 and L2 bound their number and span.
    let mut array =
        unsafe { RawArrayViewMut::from_shape_ptr(IxDyn(layout.shape()).strides(strides), lowest) };
    taken
        .enumerate()
        .filter(|&(_, stride)| stride < 0)
        .for_each(|(axis, _)| array.invert_axis(Axis(axis)));
    let mismatch =
        LayoutError::RankMismatch { expected: D::NDIM.unwrap_or(0), actual: layout.rank() };
    array.into_dimensionality().map_err(|_| mismatch.into())
}

impl<'a, T, D: Dimension> TryFrom<View<'a, T>> for ArrayView<'a, T, D> {
    type Error = ViewError;

    /// Fails if `D` has another rank.
    fn try_from(view: View<'a, T>) -> Result<Self> {
        // SAFETY: V1.
        to_array(&view.raw).map(|array| unsafe { array.deref_into_view() })
    }
}

impl<'a, T, D: Dimension> TryFrom<ViewMut<'a, T>> for ArrayViewMut<'a, T, D> {
    type Error = ViewError;

    /// Fails if `D` has another rank, or the axes interleave, which `ndarray` takes for overlap.
    fn try_from(view: ViewMut<'a, T>) -> Result<Self> {
        if !view.layout().is_nested() {
            return Err(ViewError::inexpressible(view.layout(), "a mutable layout of ndarray"));
        }
        // SAFETY: V1 and V2.
        to_array(&view.raw).map(|array| unsafe { array.deref_into_view_mut() })
    }
}
