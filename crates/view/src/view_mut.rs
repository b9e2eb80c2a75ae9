use core::fmt;
use core::marker::PhantomData;
use core::ops::{Index, IndexMut};
use core::ptr::NonNull;

use bytemuck::Pod;
use restride_layout::{Integer, Layout, LayoutOps, LayoutSlot};

use crate::raw::RawView;
use crate::{Result, View};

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
    /// ```
    /// use restride_view::ViewMut;
    ///
    /// let mut data = [0; 4];
    /// ViewMut::new(&mut data, [2, 2])?[[1, 0]] = 7;
    /// assert_eq!(data, [0, 0, 7, 0]);
    /// # Ok::<(), restride_view::ViewError>(())
    /// ```
    ///
    /// # Errors
    /// Unless `shape` has exactly as many elements as the slice.
    #[inline]
    pub fn new<I: Integer>(data: &'a mut [T], shape: impl AsRef<[I]>) -> Result<Self> {
        Ok(Self {
            raw: RawView::filling(data.into(), Layout::row_major(shape)?)?,
            borrow: PhantomData,
        })
    }

    /// Views a slice through any layout that reaches no element twice.
    ///
    /// ```
    /// use restride_view::{Layout, ViewMut};
    ///
    /// let mut data = [0; 5];
    /// ViewMut::with_layout(&mut data, Layout::pitched([2, 2], 0, 3)?)?[[1, 0]] = 7;
    /// assert_eq!(data, [0, 0, 0, 7, 0]);
    /// # Ok::<(), restride_view::ViewError>(())
    /// ```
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
    /// ```
    /// use restride_view::{Layout, ViewMut};
    ///
    /// let mut data = [0; 3];
    /// // SAFETY: both elements lie in `data`, which nothing else uses meanwhile.
    /// let mut ends = unsafe { ViewMut::from_raw_parts(data.as_mut_ptr(), Layout::new([2], [2], 0)?) };
    /// ends[[1]] = 7;
    /// assert_eq!(data, [0, 0, 7]);
    /// # Ok::<(), restride_view::ViewError>(())
    /// ```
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
    ///
    /// ```
    /// use restride_view::{LayoutOps, ViewMut};
    ///
    /// let mut data = [1, 2, 3];
    /// let start = data.as_mut_ptr();
    /// assert_eq!(ViewMut::new(&mut data, [3])?.flip(0)?.base_mut_ptr(), start);
    /// # Ok::<(), restride_view::ViewError>(())
    /// ```
    #[inline]
    pub fn base_mut_ptr(&mut self) -> *mut T {
        self.raw.base.as_ptr()
    }

    /// Borrows the elements for reading.
    ///
    /// ```
    /// use restride_view::ViewMut;
    ///
    /// let mut data = [1, 2, 3];
    /// assert_eq!(ViewMut::new(&mut data, [3])?.view().iter().sum::<i32>(), 6);
    /// # Ok::<(), restride_view::ViewError>(())
    /// ```
    #[inline]
    pub fn view(&self) -> View<'_, T> {
        // SAFETY: V1 and V3 carry over, and `self` cannot write meanwhile.
        unsafe { View::from_raw(self.raw.clone()) }
    }

    /// Reborrows the view, so that it outlives an operation that consumes it.
    ///
    /// ```
    /// use restride_view::{LayoutOps, ViewMut};
    ///
    /// let mut data = [0; 4];
    /// let mut matrix = ViewMut::new(&mut data, [2, 2])?;
    /// matrix.view_mut().transpose()[[0, 1]] = 7;
    /// assert_eq!(matrix[[1, 0]], 7);
    /// # Ok::<(), restride_view::ViewError>(())
    /// ```
    #[inline]
    pub fn view_mut(&mut self) -> ViewMut<'_, T> {
        ViewMut { raw: self.raw.clone(), borrow: PhantomData }
    }

    /// The element at `index`.
    ///
    /// ```
    /// use restride_view::ViewMut;
    ///
    /// let mut data = [1, 2, 3];
    /// assert_eq!(ViewMut::new(&mut data, [3])?.get([2])?, &3);
    /// # Ok::<(), restride_view::ViewError>(())
    /// ```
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
    /// ```
    /// use restride_view::ViewMut;
    ///
    /// let mut data = [1, 2, 3];
    /// *ViewMut::new(&mut data, [3])?.get_mut([2])? += 10;
    /// assert_eq!(data, [1, 2, 13]);
    /// # Ok::<(), restride_view::ViewError>(())
    /// ```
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
    /// ```
    /// use restride_view::ViewMut;
    ///
    /// let mut data = [1, 2, 3];
    /// // SAFETY: the index is in range.
    /// unsafe { *ViewMut::new(&mut data, [3])?.get_unchecked_mut([0]) = 9 };
    /// assert_eq!(data, [9, 2, 3]);
    /// # Ok::<(), restride_view::ViewError>(())
    /// ```
    ///
    /// # Safety
    /// The index must have the view's rank and be in range.
    #[inline]
    pub unsafe fn get_unchecked_mut(&mut self, index: impl AsRef<[usize]>) -> &mut T {
        // SAFETY: V1 and V2, as the caller vouches for the index.
        unsafe { self.raw.get_unchecked(index.as_ref()).as_mut() }
    }

    /// The elements as a slice, if they are contiguous and in row-major order.
    ///
    /// ```
    /// use restride_view::{LayoutOps, ViewMut};
    ///
    /// let mut data = [1, 2, 4, 3];
    /// ViewMut::new(&mut data, [2, 2])?.slice_axis(0, 1)?.into_slice().unwrap().sort();
    /// assert_eq!(data, [1, 2, 3, 4]);
    /// # Ok::<(), restride_view::ViewError>(())
    /// ```
    #[inline]
    pub fn into_slice(self) -> Option<&'a mut [T]> {
        // SAFETY: V1 and V2, and the slice has no gaps.
        self.raw.as_slice().map(|mut slice| unsafe { slice.as_mut() })
    }

    /// Views the bytes as another type. A change of size changes the length of the last axis.
    ///
    /// ```
    /// use restride_view::{LayoutOps, ViewMut};
    ///
    /// let mut data = [0u16; 2];
    /// assert_eq!(ViewMut::new(&mut data, [2])?.reinterpret::<u8>()?.shape(), [4]);
    /// # Ok::<(), restride_view::ViewError>(())
    /// ```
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
