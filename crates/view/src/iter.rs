//! Iterators over elements.

use core::iter::FusedIterator;
use core::marker::PhantomData;
use core::ptr::NonNull;

use restride_layout::{Dims, Indices, Layout, Offsets};

use crate::{View, ViewMut};

/// The elements of a [`View`] in row-major order.
#[derive(Debug)]
pub struct Iter<'a, T> {
    base: NonNull<T>,
    offsets: Offsets,
    borrow: PhantomData<&'a T>,
}

// SAFETY: it holds what the `View` held.
unsafe impl<T: Sync> Send for Iter<'_, T> {}
// SAFETY: as above.
unsafe impl<T: Sync> Sync for Iter<'_, T> {}

impl<'a, T> View<'a, T> {
    /// The elements in row-major order.
    ///
    /// ```
    /// use restride_view::{LayoutOps, View};
    ///
    /// assert!(View::new(&[1, 2, 3, 4], [2, 2])?.transpose().iter().eq(&[1, 3, 2, 4]));
    /// # Ok::<(), restride_view::ViewError>(())
    /// ```
    #[inline]
    pub fn iter(&self) -> Iter<'a, T> {
        Iter { base: self.raw.base, offsets: self.raw.layout.offsets(), borrow: PhantomData }
    }

    /// The elements in row-major order, each with its index.
    ///
    /// ```
    /// use restride_view::View;
    ///
    /// let matrix = View::new(&[1, 2, 9, 4], [2, 2])?;
    /// let (index, _) = matrix.indexed().max_by_key(|&(_, value)| value).unwrap();
    /// assert_eq!(*index, [1, 0]);
    /// # Ok::<(), restride_view::ViewError>(())
    /// ```
    pub fn indexed(&self) -> Indexed<Iter<'a, T>> {
        Indexed::new(&self.raw.layout, self.iter())
    }
}

impl<'a, T> IntoIterator for View<'a, T> {
    type Item = &'a T;
    type IntoIter = Iter<'a, T>;

    #[inline]
    fn into_iter(self) -> Iter<'a, T> {
        self.iter()
    }
}

impl<'a, T> IntoIterator for &View<'a, T> {
    type Item = &'a T;
    type IntoIter = Iter<'a, T>;

    #[inline]
    fn into_iter(self) -> Iter<'a, T> {
        self.iter()
    }
}

impl<T> Clone for Iter<'_, T> {
    fn clone(&self) -> Self {
        Self { offsets: self.offsets.clone(), ..*self }
    }
}

impl<'a, T> Iterator for Iter<'a, T> {
    type Item = &'a T;

    #[inline]
    fn next(&mut self) -> Option<&'a T> {
        // SAFETY: V1.
        self.offsets.next().map(|offset| unsafe { self.base.add(offset).as_ref() })
    }

    #[inline]
    fn size_hint(&self) -> (usize, Option<usize>) {
        self.offsets.size_hint()
    }

    #[inline]
    fn fold<B, F: FnMut(B, &'a T) -> B>(self, init: B, f: F) -> B {
        let base = self.base;
        // SAFETY: V1.
        self.offsets.map(|offset| unsafe { base.add(offset).as_ref() }).fold(init, f)
    }
}

impl<T> ExactSizeIterator for Iter<'_, T> {}
impl<T> FusedIterator for Iter<'_, T> {}

/// The elements of a [`ViewMut`] in row-major order, for writing.
#[derive(Debug)]
pub struct IterMut<'a, T> {
    base: NonNull<T>,
    offsets: Offsets,
    borrow: PhantomData<&'a mut T>,
}

// SAFETY: it holds what the `ViewMut` held.
unsafe impl<T: Send> Send for IterMut<'_, T> {}
// SAFETY: as above.
unsafe impl<T: Sync> Sync for IterMut<'_, T> {}

impl<'a, T> ViewMut<'a, T> {
    /// The elements in row-major order, for writing.
    ///
    /// ```
    /// use restride_view::{LayoutOps, ViewMut, s};
    ///
    /// let mut data = [1, 2, 3, 4];
    /// ViewMut::new(&mut data, [4])?.slice(s![..;2])?.iter_mut().for_each(|x| *x = 0);
    /// assert_eq!(data, [0, 2, 0, 4]);
    /// # Ok::<(), restride_view::ViewError>(())
    /// ```
    #[inline]
    pub fn iter_mut(&mut self) -> IterMut<'_, T> {
        self.view_mut().into_iter()
    }

    /// The elements in row-major order, for writing, each with its index.
    ///
    /// ```
    /// use restride_view::ViewMut;
    ///
    /// let mut data = [0; 4];
    /// for (index, x) in ViewMut::new(&mut data, [2, 2])?.indexed() {
    ///     *x = 10 * index[0] + index[1];
    /// }
    /// assert_eq!(data, [0, 1, 10, 11]);
    /// # Ok::<(), restride_view::ViewError>(())
    /// ```
    pub fn indexed(self) -> Indexed<IterMut<'a, T>> {
        Indexed::new(&self.raw.layout.clone(), self.into_iter())
    }
}

impl<'a, T> IntoIterator for ViewMut<'a, T> {
    type Item = &'a mut T;
    type IntoIter = IterMut<'a, T>;

    #[inline]
    fn into_iter(self) -> IterMut<'a, T> {
        IterMut { base: self.raw.base, offsets: self.raw.layout.offsets(), borrow: PhantomData }
    }
}

impl<'a, T> IntoIterator for &'a mut ViewMut<'_, T> {
    type Item = &'a mut T;
    type IntoIter = IterMut<'a, T>;

    #[inline]
    fn into_iter(self) -> IterMut<'a, T> {
        self.iter_mut()
    }
}

impl<'a, T> Iterator for IterMut<'a, T> {
    type Item = &'a mut T;

    #[inline]
    fn next(&mut self) -> Option<&'a mut T> {
        // SAFETY: V1 and V2, as `Offsets` visits each index once.
        self.offsets.next().map(|offset| unsafe { self.base.add(offset).as_mut() })
    }

    #[inline]
    fn size_hint(&self) -> (usize, Option<usize>) {
        self.offsets.size_hint()
    }

    #[inline]
    fn fold<B, F: FnMut(B, &'a mut T) -> B>(self, init: B, f: F) -> B {
        let base = self.base;
        // SAFETY: V1 and V2, as `Offsets` visits each index once.
        self.offsets.map(|offset| unsafe { base.add(offset).as_mut() }).fold(init, f)
    }
}

impl<T> ExactSizeIterator for IterMut<'_, T> {}
impl<T> FusedIterator for IterMut<'_, T> {}

/// Elements with their indices, from [`View::indexed`] or [`ViewMut::indexed`].
#[derive(Clone, Debug)]
pub struct Indexed<I> {
    indices: Indices,
    elements: I,
}

impl<I> Indexed<I> {
    fn new(layout: &Layout, elements: I) -> Self {
        Self { indices: layout.indices(), elements }
    }
}

impl<I: Iterator> Iterator for Indexed<I> {
    type Item = (Dims, I::Item);

    #[inline]
    fn next(&mut self) -> Option<Self::Item> {
        self.indices.next().zip(self.elements.next())
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        self.indices.size_hint()
    }
}

impl<I: Iterator> ExactSizeIterator for Indexed<I> {}
impl<I: Iterator> FusedIterator for Indexed<I> {}
