//! The view operations, offered to every type that holds a [`Layout`].

use crate::integer::{clamp, extents, resolve_axis};
use crate::{Integer, Layout, Order, Result, SliceItem, SliceRange};

/// Lends a layout to the methods of [`LayoutOps`], and to nothing else.
///
/// A slot cannot be opened outside this crate. So handing one out, even to a foreign
/// implementation of the trait, cannot break L3 of [`Layout`].
#[derive(Debug)]
pub struct LayoutSlot<'a>(&'a mut Layout);

impl<'a> LayoutSlot<'a> {
    /// Wraps the layout that the operations will change.
    #[inline]
    pub fn new(layout: &'a mut Layout) -> Self {
        Self(layout)
    }
}

/// Lends a layout to the methods of [`RepeatOps`]. Mutable views never give one.
#[derive(Debug)]
pub struct RepeatSlot<'a>(&'a mut Layout);

impl<'a> RepeatSlot<'a> {
    /// Wraps the layout that the operations will change.
    #[inline]
    pub fn new(layout: &'a mut Layout) -> Self {
        Self(layout)
    }
}

/// View operations that never repeat an element. None of them copies or touches memory.
///
/// They consume `self`, so pick the flavour first: `tensor.view_mut()?.permute(..)`. An axis
/// counts from the end if it is negative. The semantics are NumPy's.
pub trait LayoutOps: Sized {
    /// Where the elements lie.
    fn layout(&self) -> &Layout;

    /// Lends the layout to the provided methods.
    fn layout_slot(&mut self) -> LayoutSlot<'_>;

    /// The length of each axis.
    ///
    /// ```
    /// use restride_layout::{Layout, LayoutOps};
    ///
    /// assert_eq!(LayoutOps::shape(&Layout::row_major([2, 3])?), [2, 3]);
    /// # Ok::<(), restride_layout::LayoutError>(())
    /// ```
    #[inline]
    fn shape(&self) -> &[usize] {
        self.layout().shape()
    }

    /// The distance in elements between neighbours along each axis.
    ///
    /// ```
    /// use restride_layout::{Layout, LayoutOps};
    ///
    /// assert_eq!(LayoutOps::strides(&Layout::row_major([2, 3])?), [3, 1]);
    /// # Ok::<(), restride_layout::LayoutError>(())
    /// ```
    #[inline]
    fn strides(&self) -> &[isize] {
        self.layout().strides()
    }

    /// The number of axes.
    ///
    /// ```
    /// use restride_layout::{Layout, LayoutOps};
    ///
    /// assert_eq!(LayoutOps::rank(&Layout::row_major([2, 3])?), 2);
    /// # Ok::<(), restride_layout::LayoutError>(())
    /// ```
    #[inline]
    fn rank(&self) -> usize {
        self.layout().rank()
    }

    /// The number of elements.
    ///
    /// ```
    /// use restride_layout::{Layout, LayoutOps};
    ///
    /// assert_eq!(LayoutOps::len(&Layout::row_major([2, 3])?), 6);
    /// # Ok::<(), restride_layout::LayoutError>(())
    /// ```
    #[inline]
    fn len(&self) -> usize {
        self.layout().len()
    }

    /// Whether some axis has length 0.
    ///
    /// ```
    /// use restride_layout::{Layout, LayoutOps};
    ///
    /// assert!(LayoutOps::is_empty(&Layout::row_major([2, 0])?));
    /// # Ok::<(), restride_layout::LayoutError>(())
    /// ```
    #[inline]
    fn is_empty(&self) -> bool {
        self.layout().is_empty()
    }

    /// Whether the elements follow each other in this order, with no gaps.
    ///
    /// ```
    /// use restride_layout::{Layout, LayoutOps, Order};
    ///
    /// assert!(LayoutOps::is_contiguous(&Layout::row_major([2, 3])?, Order::RowMajor));
    /// # Ok::<(), restride_layout::LayoutError>(())
    /// ```
    #[inline]
    fn is_contiguous(&self, order: Order) -> bool {
        self.layout().is_contiguous(order)
    }

    /// Applies an index list from [`s!`](crate::s), or one built at run time.
    ///
    /// ```
    /// use restride_layout::{Layout, LayoutOps, s};
    ///
    /// let every_other_row = Layout::row_major([6, 4])?.slice(s![..;2, 1..])?;
    /// assert_eq!(every_other_row.shape(), [3, 3]);
    /// # Ok::<(), restride_layout::LayoutError>(())
    /// ```
    ///
    /// # Errors
    /// On an index out of range, a zero step, too many items, or two ellipses.
    #[inline]
    fn slice(mut self, items: impl AsRef<[SliceItem]>) -> Result<Self> {
        self.layout_slot().0.apply_slice(items.as_ref())?;
        Ok(self)
    }

    /// Applies one index or range to one axis.
    ///
    /// ```
    /// use restride_layout::{Layout, LayoutOps};
    ///
    /// let image = Layout::row_major([4, 6, 3])?;
    /// assert_eq!(image.clone().slice_axis(1, 2..5)?.shape(), [4, 3, 3]);
    /// assert_eq!(image.slice_axis(-1, 0)?.shape(), [4, 6]);
    /// # Ok::<(), restride_layout::LayoutError>(())
    /// ```
    ///
    /// # Errors
    /// On an axis or index out of range, or a zero step.
    #[inline]
    fn slice_axis(mut self, axis: impl Integer, item: impl Into<SliceItem>) -> Result<Self> {
        let layout = self.layout_slot().0;
        layout.apply_item(layout.resolve_axis(axis)?, item.into())?;
        Ok(self)
    }

    /// Reverses one axis.
    ///
    /// ```
    /// use restride_layout::{Layout, LayoutOps};
    ///
    /// assert!(Layout::row_major([3])?.flip(0)?.offsets().eq([2, 1, 0]));
    /// # Ok::<(), restride_layout::LayoutError>(())
    /// ```
    ///
    /// # Errors
    /// If there is no such axis.
    #[inline]
    fn flip(self, axis: impl Integer) -> Result<Self> {
        self.slice_axis(axis, SliceRange::new(None, None, -1))
    }

    /// Reorders the axes: axis `i` of the result is axis `axes[i]`.
    ///
    /// ```
    /// use restride_layout::{Layout, LayoutOps};
    ///
    /// assert_eq!(Layout::row_major([4, 6, 3])?.permute([2, 0, 1])?.shape(), [3, 4, 6]);
    /// # Ok::<(), restride_layout::LayoutError>(())
    /// ```
    ///
    /// # Errors
    /// Unless `axes` names every axis once.
    #[inline]
    fn permute<I: Integer>(mut self, axes: impl AsRef<[I]>) -> Result<Self> {
        self.layout_slot().0.apply_permutation(axes.as_ref())?;
        Ok(self)
    }

    /// Reverses the order of the axes.
    ///
    /// ```
    /// use restride_layout::{Layout, LayoutOps};
    ///
    /// assert_eq!(Layout::row_major([2, 3, 4])?.transpose().shape(), [4, 3, 2]);
    /// # Ok::<(), restride_layout::LayoutError>(())
    /// ```
    #[inline]
    #[must_use]
    fn transpose(mut self) -> Self {
        let layout = self.layout_slot().0;
        layout.shape.reverse();
        layout.strides.reverse();
        self
    }

    /// Exchanges two axes.
    ///
    /// ```
    /// use restride_layout::{Layout, LayoutOps};
    ///
    /// assert_eq!(Layout::row_major([2, 3, 4])?.swap_axes(-1, -2)?.shape(), [2, 4, 3]);
    /// # Ok::<(), restride_layout::LayoutError>(())
    /// ```
    ///
    /// # Errors
    /// If either does not exist.
    #[inline]
    fn swap_axes(mut self, a: impl Integer, b: impl Integer) -> Result<Self> {
        let layout = self.layout_slot().0;
        let a = layout.resolve_axis(a)?;
        let b = layout.resolve_axis(b)?;
        layout.shape.swap(a, b);
        layout.strides.swap(a, b);
        Ok(self)
    }

    /// Moves one axis to another position. The rest keep their order.
    ///
    /// ```
    /// use restride_layout::{Layout, LayoutOps};
    ///
    /// assert_eq!(Layout::row_major([4, 6, 3])?.move_axis(-1, 0)?.shape(), [3, 4, 6]);
    /// # Ok::<(), restride_layout::LayoutError>(())
    /// ```
    ///
    /// # Errors
    /// If either position does not exist.
    fn move_axis(mut self, from: impl Integer, to: impl Integer) -> Result<Self> {
        let layout = self.layout_slot().0;
        let from = layout.resolve_axis(from)?;
        let to = layout.resolve_axis(to)?;
        let (len, stride) = layout.remove(from);
        layout.insert(to, len, stride)?;
        Ok(self)
    }

    /// Drops an axis of length 1.
    ///
    /// ```
    /// use restride_layout::{Layout, LayoutOps};
    ///
    /// assert_eq!(Layout::row_major([1, 3, 1])?.squeeze(0)?.shape(), [3, 1]);
    /// # Ok::<(), restride_layout::LayoutError>(())
    /// ```
    ///
    /// # Errors
    /// If the axis does not exist or has another length.
    fn squeeze(mut self, axis: impl Integer) -> Result<Self> {
        let layout = self.layout_slot().0;
        layout.apply_squeeze(layout.resolve_axis(axis)?)?;
        Ok(self)
    }

    /// Drops every axis of length 1.
    ///
    /// ```
    /// use restride_layout::{Layout, LayoutOps};
    ///
    /// assert_eq!(Layout::row_major([1, 3, 1])?.squeeze_all().shape(), [3]);
    /// # Ok::<(), restride_layout::LayoutError>(())
    /// ```
    #[must_use]
    fn squeeze_all(mut self) -> Self {
        self.layout_slot().0.apply_squeeze_all();
        self
    }

    /// Inserts an axis of length 1, which becomes axis `axis` of the result.
    ///
    /// ```
    /// use restride_layout::{Layout, LayoutOps};
    ///
    /// assert_eq!(Layout::row_major([3, 4])?.unsqueeze(0)?.shape(), [1, 3, 4]);
    /// # Ok::<(), restride_layout::LayoutError>(())
    /// ```
    ///
    /// # Errors
    /// If the result has no such axis, or too many.
    fn unsqueeze(mut self, axis: impl Integer) -> Result<Self> {
        let layout = self.layout_slot().0;
        layout.insert(resolve_axis(axis, layout.rank() + 1)?, 1, 0)?;
        Ok(self)
    }

    /// Replaces two axes with a last one that holds the elements `[i, i + offset]`.
    ///
    /// ```
    /// use restride_layout::{Layout, LayoutOps};
    ///
    /// assert!(Layout::row_major([3, 3])?.diagonal(0, 0, 1)?.offsets().eq([0, 4, 8]));
    /// # Ok::<(), restride_layout::LayoutError>(())
    /// ```
    ///
    /// # Errors
    /// If either axis does not exist, or they are the same.
    fn diagonal(
        mut self,
        offset: impl Integer,
        rows: impl Integer,
        columns: impl Integer,
    ) -> Result<Self> {
        let layout = self.layout_slot().0;
        let rows = layout.resolve_axis(rows)?;
        let columns = layout.resolve_axis(columns)?;
        layout.apply_diagonal(clamp(offset), rows, columns)?;
        Ok(self)
    }

    /// Cuts the last axes into tiles: `[n, 6, 8]` in tiles of `[2, 4]` is `[n, 3, 2, 2, 4]`.
    ///
    /// ```
    /// use restride_layout::{Layout, LayoutOps};
    ///
    /// assert_eq!(Layout::row_major([6, 8])?.tiles([2, 4])?.shape(), [3, 2, 2, 4]);
    /// # Ok::<(), restride_layout::LayoutError>(())
    /// ```
    ///
    /// # Errors
    /// If `tile` has too many axes, or an extent that does not divide its axis.
    fn tiles<I: Integer>(mut self, tile: impl AsRef<[I]>) -> Result<Self> {
        self.layout_slot().0.apply_tiles(&extents(tile.as_ref())?)?;
        Ok(self)
    }

    /// Gives the elements, in row-major order, another shape. One extent may be `-1`, and
    /// [`shape!`](crate::shape) lets that stand beside a `usize`.
    ///
    /// ```
    /// use restride_layout::{Layout, LayoutOps};
    ///
    /// let matrix = Layout::row_major([4, 6])?;
    /// assert_eq!(matrix.clone().reshape([2, -1])?.shape(), [2, 12]);
    /// assert!(matrix.transpose().reshape([-1]).is_err());
    /// # Ok::<(), restride_layout::LayoutError>(())
    /// ```
    ///
    /// # Errors
    /// If the number of elements differs, or if no strides can express the result. Then the error
    /// names the axes at fault, and a contiguous copy can be reshaped instead.
    fn reshape<I: Integer>(mut self, shape: impl AsRef<[I]>) -> Result<Self> {
        self.layout_slot().0.apply_reshape(shape.as_ref())?;
        Ok(self)
    }
}

/// View operations that show one element at several indices, which mutable views lack.
pub trait RepeatOps: LayoutOps {
    /// Lends the layout to the provided methods.
    fn repeat_slot(&mut self) -> RepeatSlot<'_>;

    /// Adds leading axes and stretches those of length 1, to reach `shape`.
    ///
    /// ```
    /// use restride_layout::{Layout, RepeatOps};
    ///
    /// assert_eq!(Layout::row_major([3])?.broadcast_to([2, 3])?.strides(), [0, 1]);
    /// # Ok::<(), restride_layout::LayoutError>(())
    /// ```
    ///
    /// # Errors
    /// If another axis differs from `shape`, or `shape` is too large.
    fn broadcast_to<I: Integer>(mut self, shape: impl AsRef<[I]>) -> Result<Self> {
        self.repeat_slot().0.apply_broadcast(&extents(shape.as_ref())?)?;
        Ok(self)
    }

    /// Slides a window of `size` along `axis`, `step` elements at a time.
    ///
    /// The axis then counts the windows, and a new last axis runs through each.
    ///
    /// ```
    /// use restride_layout::{Layout, RepeatOps};
    ///
    /// assert!(Layout::row_major([5])?.windows(0, 3, 2)?.offsets().eq([0, 1, 2, 2, 3, 4]));
    /// # Ok::<(), restride_layout::LayoutError>(())
    /// ```
    ///
    /// # Errors
    /// If the axis does not exist or is shorter than `size`, or `step` is 0.
    fn windows(mut self, axis: impl Integer, size: usize, step: usize) -> Result<Self> {
        let layout = self.repeat_slot().0;
        layout.apply_windows(layout.resolve_axis(axis)?, size, step)?;
        Ok(self)
    }
}

impl LayoutOps for Layout {
    #[inline]
    fn layout(&self) -> &Layout {
        self
    }

    #[inline]
    fn layout_slot(&mut self) -> LayoutSlot<'_> {
        LayoutSlot(self)
    }
}

impl RepeatOps for Layout {
    #[inline]
    fn repeat_slot(&mut self) -> RepeatSlot<'_> {
        RepeatSlot(self)
    }
}
