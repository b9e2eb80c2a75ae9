//! Views to and from `ndarray`, with any strides and no copy.

use alloc::vec::Vec;

use ::ndarray::{
    ArrayBase, ArrayRef, ArrayView, ArrayViewMut, Axis, Data, Dimension, ShapeBuilder, StrideShape,
};

use crate::raw::RawView;
use crate::{AsView, Layout, LayoutError, LayoutOps, Result, View, ViewError, ViewMut};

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

/// Panics beyond [`MAX_RANK`](crate::layout::MAX_RANK) axes, where `View::try_from` gives an error.
impl<T, D: Dimension> AsView for ArrayRef<T, D> {
    type Element = T;

    fn as_view(&self) -> View<'_, T> {
        self.view().try_into().unwrap_or_else(|error| panic!("{error}"))
    }
}

/// Panics beyond [`MAX_RANK`](crate::layout::MAX_RANK) axes, where `View::try_from` gives an error.
impl<S: Data, D: Dimension> AsView for ArrayBase<S, D> {
    type Element = S::Elem;

    fn as_view(&self) -> View<'_, S::Elem> {
        ArrayRef::as_view(self)
    }
}

/// A layout as `ndarray` takes one from outside, which is with no negative strides.
struct Parts<T, D> {
    shape: StrideShape<D>,
    lowest: *mut T,
    /// The axes to flip afterwards.
    reversed: Vec<Axis>,
}

impl<T, D: Dimension> Parts<T, D> {
    fn new(RawView { base, layout, .. }: &RawView<T>) -> Result<Self> {
        let rank = layout.rank();
        if let Some(expected) = D::NDIM.filter(|&expected| expected != rank) {
            return Err(LayoutError::RankMismatch { expected, actual: rank }.into());
        }
        let mut shape = D::zeros(rank);
        let mut strides = D::zeros(rank);
        let mut reversed = Vec::new();
        for (axis, (&len, &stride)) in layout.shape().iter().zip(layout.strides()).enumerate() {
            let stride = if len > 1 && !layout.is_empty() { stride } else { 0 };
            (shape[axis], strides[axis]) = (len, stride.unsigned_abs());
            reversed.extend((stride < 0).then_some(Axis(axis)));
        }
        let shape = if layout.is_empty() { shape.into() } else { shape.strides(strides) };
        Ok(Self { shape, lowest: base.as_ptr().wrapping_add(layout.span().start), reversed })
    }
}

impl<'a, T, D: Dimension> TryFrom<View<'a, T>> for ArrayView<'a, T, D> {
    type Error = ViewError;

    /// Fails if `D` has another rank.
    fn try_from(view: View<'a, T>) -> Result<Self> {
        let Parts { shape, lowest, reversed } = Parts::new(&view.raw)?;
        // SAFETY: V1, and L1 and L2 bound the number of elements and their span.
        let mut array = unsafe { Self::from_shape_ptr(shape, lowest) };
        reversed.into_iter().for_each(|axis| array.invert_axis(axis));
        Ok(array)
    }
}

impl<'a, T, D: Dimension> TryFrom<ViewMut<'a, T>> for ArrayViewMut<'a, T, D> {
    type Error = ViewError;

    /// Fails if `D` has another rank, or the axes interleave, which `ndarray` takes for overlap.
    fn try_from(view: ViewMut<'a, T>) -> Result<Self> {
        if !view.layout().is_nested() {
            return Err(ViewError::inexpressible(view.layout(), "a mutable layout of ndarray"));
        }
        let Parts { shape, lowest, reversed } = Parts::new(&view.raw)?;
        // SAFETY: V1 and V2, and L1 and L2 bound the number of elements and their span.
        let mut array = unsafe { Self::from_shape_ptr(shape, lowest) };
        reversed.into_iter().for_each(|axis| array.invert_axis(axis));
        Ok(array)
    }
}
