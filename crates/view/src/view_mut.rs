use core::fmt;
use core::marker::PhantomData;
use core::ops::{Index, IndexMut};
use core::ptr::NonNull;

use bytemuck::Pod;
use restride_layout::{Layout, LayoutOps, LayoutSlot};

use crate::raw::RawView;
use crate::{Indexed, IterMut, RankedMut, Result, View};

/// An exclusive, strided borrow of elements: the tensor form of `&'a mut [T]`.
///
/// View operations come from [`LayoutOps`] and [`SplitOps`](crate::SplitOps). They consume the
/// view, so [`view_mut`](Self::view_mut) reborrows it first, and [`view`](Self::view) reads it.
///
/// It cannot repeat an element:
///
/// ```compile_fail,E0599
/// use restride_view::{RepeatOps, ViewMut};
/// ViewMut::new(&mut [0], [1]).unwrap().broadcast_to([2]);
/// ```
///
/// It crosses threads as `&mut T` does, and is invariant as that is:
///
/// ```compile_fail,E0277
/// fn send(_: impl Send) {}
/// send(restride_view::ViewMut::new(&mut [std::rc::Rc::new(0)], [1]).unwrap());
/// ```
/// ```compile_fail,E0277
/// fn sync(_: impl Sync) {}
/// sync(restride_view::ViewMut::new(&mut [std::cell::Cell::new(0)], [1]).unwrap());
/// ```
/// ```compile_fail
/// use restride_view::ViewMut;
/// fn shorten<'a>(view: ViewMut<'a, &'static str>) -> ViewMut<'a, &'a str> { view }
/// ```
pub struct ViewMut<'a, T> {
    pub(crate) raw: RawView<T>,
    borrow: PhantomData<&'a mut T>,
}

// SAFETY: by V1 and V2 a mutable view is a set of `&mut T`.
unsafe impl<T: Send> Send for ViewMut<'_, T> {}
// SAFETY: as above.
unsafe impl<T: Sync> Sync for ViewMut<'_, T> {}

impl<'a, T> ViewMut<'a, T> {
    /// # Safety
    /// V1 to V3 hold for an exclusive borrow of `'a`.
    #[inline]
    pub(crate) unsafe fn from_raw(raw: RawView<T>) -> Self {
        Self { raw, borrow: PhantomData }
    }

    /// Views a whole slice in row-major order.
    ///
    /// # Errors
    /// Unless `shape` has exactly as many elements as the slice.
    #[inline]
    pub fn new(data: &'a mut [T], shape: impl AsRef<[usize]>) -> Result<Self> {
        Ok(Self { raw: RawView::row_major(data.into(), shape.as_ref())?, borrow: PhantomData })
    }

    /// Views a slice through any layout that reaches no element twice.
    ///
    /// # Errors
    /// If an element would lie outside the slice, or the layout [may overlap](Layout::may_overlap).
    #[inline]
    pub fn with_layout(data: &'a mut [T], layout: Layout) -> Result<Self> {
        layout.check_disjoint()?;
        Ok(Self { raw: RawView::over(data.into(), layout)?, borrow: PhantomData })
    }

    /// Views the elements that `layout` places after `base`. What lies between is never touched.
    ///
    /// # Safety
    /// `base` must be aligned and not null. Each element must be in the allocation that `base`
    /// points into, and valid as a `&'a mut T`, so no two indices may share an offset.
    #[inline]
    pub unsafe fn from_raw_parts(base: *mut T, layout: Layout) -> Self {
        // SAFETY: the caller promises V1 and V2, and that the pointer is not null.
        let base = unsafe { NonNull::new_unchecked(base) };
        Self { raw: RawView { base, layout, gaps_readable: false }, borrow: PhantomData }
    }

    /// The pointer that the layout's offsets count from. Only elements may be written through it.
    #[inline]
    pub fn base_mut_ptr(&mut self) -> *mut T {
        self.raw.base.as_ptr()
    }

    /// Borrows the elements for reading.
    #[inline]
    pub fn view(&self) -> View<'_, T> {
        // SAFETY: V1 and V3 carry over, and `self` cannot write meanwhile.
        unsafe { View::from_raw(self.raw.clone()) }
    }

    /// Reborrows the view, so that it outlives an operation that consumes it.
    #[inline]
    pub fn view_mut(&mut self) -> ViewMut<'_, T> {
        ViewMut { raw: self.raw.clone(), borrow: PhantomData }
    }

    /// The element at `index`.
    ///
    /// # Errors
    /// If the index has the wrong rank or is out of range.
    #[inline]
    pub fn get(&self, index: impl AsRef<[usize]>) -> Result<&T> {
        // SAFETY: V1.
        self.raw.get(index.as_ref()).map(|element| unsafe { element.as_ref() })
    }

    /// The element at `index`, for writing.
    ///
    /// # Errors
    /// If the index has the wrong rank or is out of range.
    #[inline]
    pub fn get_mut(&mut self, index: impl AsRef<[usize]>) -> Result<&mut T> {
        // SAFETY: V1 and V2.
        self.raw.get(index.as_ref()).map(|mut element| unsafe { element.as_mut() })
    }

    /// The element at `index`, for writing, without checks.
    ///
    /// # Safety
    /// The index must have the view's rank and be in range.
    #[inline]
    pub unsafe fn get_unchecked_mut(&mut self, index: impl AsRef<[usize]>) -> &mut T {
        // SAFETY: V1 and V2, as the caller vouches for the index.
        unsafe { self.raw.get_unchecked(index.as_ref()).as_mut() }
    }

    /// The elements as a slice, if they are contiguous and in row-major order.
    #[inline]
    pub fn into_slice(self) -> Option<&'a mut [T]> {
        // SAFETY: V1 and V2, and the slice has no gaps.
        self.raw.as_slice().map(|mut slice| unsafe { slice.as_mut() })
    }

    /// An accessor whose rank is known at compile time, for indexing in hot loops.
    ///
    /// # Errors
    /// If the view has another rank.
    #[inline]
    pub fn with_rank<const N: usize>(self) -> Result<RankedMut<'a, T, N>> {
        RankedMut::new(self)
    }

    /// The elements in row-major order, for writing.
    #[inline]
    pub fn iter_mut(&mut self) -> IterMut<'_, T> {
        self.view_mut().into_iter()
    }

    /// The elements in row-major order, for writing, each with its index.
    pub fn indexed(self) -> Indexed<IterMut<'a, T>> {
        Indexed::new(&self.raw.layout.clone(), self.into_iter())
    }

    /// The same bytes as another type. A change of size changes the length of the last axis.
    ///
    /// # Errors
    /// If the elements would be misaligned, or as [`Layout::reinterpreted`] says.
    pub fn reinterpret<U: Pod>(self) -> Result<ViewMut<'a, U>>
    where
        T: Pod,
    {
        Ok(ViewMut { raw: self.raw.reinterpret()?, borrow: PhantomData })
    }
}

impl<T> LayoutOps for ViewMut<'_, T> {
    #[inline]
    fn layout(&self) -> &Layout {
        &self.raw.layout
    }

    #[inline]
    fn layout_slot(&mut self) -> LayoutSlot<'_> {
        LayoutSlot::new(&mut self.raw.layout)
    }
}

impl<'a, T> From<ViewMut<'a, T>> for View<'a, T> {
    #[inline]
    fn from(view: ViewMut<'a, T>) -> Self {
        // SAFETY: V1 and V3 carry over, and the writer is gone.
        unsafe { View::from_raw(view.raw) }
    }
}

impl<T, I: AsRef<[usize]>> Index<I> for ViewMut<'_, T> {
    type Output = T;

    #[inline]
    #[track_caller]
    fn index(&self, index: I) -> &T {
        // SAFETY: V1.
        unsafe { self.raw.index(index.as_ref()).as_ref() }
    }
}

impl<T, I: AsRef<[usize]>> IndexMut<I> for ViewMut<'_, T> {
    #[inline]
    #[track_caller]
    fn index_mut(&mut self, index: I) -> &mut T {
        // SAFETY: V1 and V2.
        unsafe { self.raw.index(index.as_ref()).as_mut() }
    }
}

impl<'a, T> IntoIterator for ViewMut<'a, T> {
    type Item = &'a mut T;
    type IntoIter = IterMut<'a, T>;

    #[inline]
    fn into_iter(self) -> IterMut<'a, T> {
        IterMut::new(self)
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

impl<T: PartialEq<U>, U> PartialEq<ViewMut<'_, U>> for ViewMut<'_, T> {
    fn eq(&self, other: &ViewMut<'_, U>) -> bool {
        self.view() == other.view()
    }
}

impl<T: fmt::Display> fmt::Display for ViewMut<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.view().fmt(f)
    }
}

impl<T: fmt::Debug> fmt::Debug for ViewMut<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.view().fmt(f)
    }
}
