//! Cutting a view into parts that share no index.

use core::iter::FusedIterator;
use core::ops::Range;

use restride_layout::{Integer, LayoutError, LayoutOps};

use crate::raw::RawView;
use crate::{Result, View, ViewMut};

/// Seals [`SplitOps`].
pub trait Fork: LayoutOps {
    /// A second handle to the same elements.
    ///
    /// # Safety
    /// Each handle must be narrowed, before it is used, to indices that no other one uses.
    unsafe fn fork(&self) -> Self;
}

impl<T> Fork for View<'_, T> {
    #[inline]
    unsafe fn fork(&self) -> Self {
        self.clone()
    }
}

impl<T> Fork for ViewMut<'_, T> {
    #[inline]
    unsafe fn fork(&self) -> Self {
        // SAFETY: by V2 distinct indices are distinct elements. The gaps of one part are elements
        // of another, so they are no longer readable (V3).
        unsafe { Self::from_raw(RawView { gaps_readable: false, ..self.raw.clone() }) }
    }
}

/// Cuts a [`View`] or [`ViewMut`] into disjoint parts, which can go to different threads. Sealed.
pub trait SplitOps: Fork {
    /// The parts before `index` and from `index` on, along `axis`.
    ///
    /// ```
    /// use restride_view::{SplitOps, ViewMut};
    ///
    /// let mut data = [1, 2, 3, 4];
    /// let (mut left, right) = ViewMut::new(&mut data, [2, 2])?.split_at(1, 1)?;
    /// left.iter_mut().zip(right).for_each(|(a, b)| std::mem::swap(a, b));
    /// assert_eq!(data, [2, 1, 4, 3]);
    /// # Ok::<(), restride_view::ViewError>(())
    /// ```
    ///
    /// # Errors
    /// If there is no such axis, or `index` is greater than its length.
    fn split_at(self, axis: impl Integer, index: usize) -> Result<(Self, Self)> {
        let axis = self.layout().resolve_axis(axis)?;
        let len = self.shape()[axis];
        if index > len {
            return Err(LayoutError::IndexOutOfRange { index: index as i128, axis, len }.into());
        }
        // SAFETY: the two ranges share no index, and `self` is dropped.
        let (before, after) = unsafe { (self.fork(), self.fork()) };
        Ok((before.slice_axis(axis, ..index)?, after.slice_axis(axis, index..)?))
    }

    /// One part for each index of `axis`, without that axis.
    ///
    /// ```
    /// use restride_view::{SplitOps, View};
    ///
    /// let columns = View::new(&[1, 2, 3, 4], [2, 2])?.axis_iter(1)?;
    /// assert!(columns.map(|column| column.iter().sum::<i32>()).eq([4, 6]));
    /// # Ok::<(), restride_view::ViewError>(())
    /// ```
    ///
    /// # Errors
    /// If there is no such axis.
    fn axis_iter(self, axis: impl Integer) -> Result<Parts<Self>> {
        let axis = self.layout().resolve_axis(axis)?;
        Ok(Parts { remaining: 0..self.shape()[axis], whole: self, axis, cut: Cut::Index })
    }

    /// Parts of `size` along `axis`. The last one may be shorter.
    ///
    /// ```
    /// use restride_view::{LayoutOps, SplitOps, View};
    ///
    /// assert!(View::new(&[0; 10], [5, 2])?.chunks(0, 2)?.map(|rows| rows.shape()[0]).eq([2, 2, 1]));
    /// # Ok::<(), restride_view::ViewError>(())
    /// ```
    ///
    /// # Errors
    /// If there is no such axis, or `size` is 0.
    fn chunks(self, axis: impl Integer, size: usize) -> Result<Parts<Self>> {
        let axis = self.layout().resolve_axis(axis)?;
        if size == 0 {
            return Err(LayoutError::ZeroStep { axis }.into());
        }
        let remaining = 0..self.shape()[axis].div_ceil(size);
        Ok(Parts { remaining, whole: self, axis, cut: Cut::Chunk(size) })
    }

    /// Every one-dimensional line along `axis`, in row-major order of the other axes.
    ///
    /// ```
    /// use restride_view::{SplitOps, View};
    ///
    /// let pixels = View::new(&[1, 2, 3, 4, 5, 6], [1, 2, 3])?.lanes(-1)?;
    /// assert!(pixels.map(|pixel| pixel.iter().sum::<i32>()).eq([6, 15]));
    /// # Ok::<(), restride_view::ViewError>(())
    /// ```
    ///
    /// # Errors
    /// If there is no such axis.
    fn lanes(self, axis: impl Integer) -> Result<Parts<Self>> {
        let whole = self.move_axis(axis, -1)?;
        let axis = whole.rank() - 1;
        Ok(Parts {
            remaining: 0..whole.shape()[..axis].iter().product(),
            whole,
            axis,
            cut: Cut::Lane,
        })
    }
}

impl<V: Fork> SplitOps for V {}

#[derive(Clone, Copy, Debug)]
enum Cut {
    Index,
    Chunk(usize),
    Lane,
}

/// An iterator over disjoint parts of a view, from [`SplitOps`].
#[derive(Clone)]
pub struct Parts<V> {
    /// Never read, since the parts already handed out may be writing to it.
    whole: V,
    axis: usize,
    cut: Cut,
    remaining: Range<usize>,
}

impl<V: Fork> Parts<V> {
    /// # Safety
    /// `number` has just been taken out of `remaining`.
    unsafe fn part(&self, mut number: usize) -> V {
        // SAFETY: each number is taken once, and different numbers select different indices.
        let whole = unsafe { self.whole.fork() };
        let part = match self.cut {
            Cut::Index => whole.slice_axis(self.axis, number),
            Cut::Chunk(size) => {
                whole.slice_axis(self.axis, number * size..(number + 1).saturating_mul(size))
            }
            Cut::Lane => (0..self.axis).rev().try_fold(whole, |lane, axis| {
                let len = lane.shape()[axis];
                let index = number % len;
                number /= len;
                lane.slice_axis(axis, index)
            }),
        };
        part.expect("the axis and the count were checked")
    }
}

impl<V: Fork> Iterator for Parts<V> {
    type Item = V;

    fn next(&mut self) -> Option<V> {
        self.nth(0)
    }

    fn nth(&mut self, n: usize) -> Option<V> {
        // SAFETY: the number is taken here.
        self.remaining.nth(n).map(|number| unsafe { self.part(number) })
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        self.remaining.size_hint()
    }
}

impl<V: Fork> DoubleEndedIterator for Parts<V> {
    fn next_back(&mut self) -> Option<V> {
        // SAFETY: the number is taken here.
        self.remaining.next_back().map(|number| unsafe { self.part(number) })
    }
}

impl<V: Fork> ExactSizeIterator for Parts<V> {}
impl<V: Fork> FusedIterator for Parts<V> {}

impl<V> core::fmt::Debug for Parts<V> {
    fn fmt(&self, f: &mut core::fmt::Formatter<'_>) -> core::fmt::Result {
        f.debug_struct("Parts").field("remaining", &self.remaining).finish_non_exhaustive()
    }
}
