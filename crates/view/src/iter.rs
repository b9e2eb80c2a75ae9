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

impl<'a, T> Iter<'a, T> {
    #[inline]
    pub(crate) fn new(view: &View<'a, T>) -> Self {
        Self { base: view.raw.base, offsets: view.raw.layout.offsets(), borrow: PhantomData }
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

impl<'a, T> IterMut<'a, T> {
    #[inline]
    pub(crate) fn new(view: ViewMut<'a, T>) -> Self {
        Self { base: view.raw.base, offsets: view.raw.layout.offsets(), borrow: PhantomData }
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
    pub(crate) fn new(layout: &Layout, elements: I) -> Self {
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
