use core::fmt;
use core::marker::PhantomData;
use core::ops::Index;
use core::ptr::NonNull;

use bytemuck::{AnyBitPattern, NoUninit};
use restride_layout::{Integer, Layout, LayoutOps, LayoutSlot, RepeatOps, RepeatSlot};

use crate::Result;
use crate::raw::RawView;

/// A shared, strided borrow of elements: the tensor form of `&'a [T]`.
///
/// View operations come from [`LayoutOps`], [`RepeatOps`] and [`SplitOps`](crate::SplitOps). They
/// consume the view, and cloning one is cheap.
///
/// It crosses threads as `&T` does:
///
/// ```compile_fail,E0277
/// fn send(_: impl Send) {}
/// send(restride_view::View::scalar(&std::cell::Cell::new(0)));
/// ```
/// ```compile_fail,E0277
/// fn sync(_: impl Sync) {}
/// sync(restride_view::View::scalar(&std::cell::Cell::new(0)));
/// ```
pub struct View<'a, T> {
    pub(crate) raw: RawView<T>,
    borrow: PhantomData<&'a T>,
}

// SAFETY: by V1 a view is a set of `&T`.
unsafe impl<T: Sync> Send for View<'_, T> {}
// SAFETY: as above.
unsafe impl<T: Sync> Sync for View<'_, T> {}

impl<'a, T> View<'a, T> {
    /// # Safety
    /// V1 and V3 hold for a shared borrow of `'a`.
    #[inline]
    pub(crate) unsafe fn from_raw(raw: RawView<T>) -> Self {
        Self { raw, borrow: PhantomData }
    }

    /// Views a whole slice in row-major order.
    ///
    /// ```
    /// use restride_view::View;
    ///
    /// assert_eq!(View::new(&[1, 2, 3, 4, 5, 6], [2, 3])?[[1, 0]], 4);
    /// # Ok::<(), restride_view::ViewError>(())
    /// ```
    ///
    /// # Errors
    /// Unless `shape` has exactly as many elements as the slice.
    #[inline]
    pub fn new<I: Integer>(data: &'a [T], shape: impl AsRef<[I]>) -> Result<Self> {
        Ok(Self {
            raw: RawView::filling(data.into(), Layout::row_major(shape)?)?,
            borrow: PhantomData,
        })
    }

    /// Views a slice through any layout.
    ///
    /// ```
    /// use restride_view::{Layout, View};
    ///
    /// let padded_rows = [1, 2, 0, 3, 4, 0];
    /// let matrix = View::with_layout(&padded_rows, Layout::pitched([2, 2], 0, 3)?)?;
    /// assert!(matrix.iter().eq(&[1, 2, 3, 4]));
    /// # Ok::<(), restride_view::ViewError>(())
    /// ```
    ///
    /// # Errors
    /// If an element would lie outside the slice.
    #[inline]
    pub fn with_layout(data: &'a [T], layout: Layout) -> Result<Self> {
        Ok(Self { raw: RawView::over(data.into(), layout)?, borrow: PhantomData })
    }

    /// Views one value, with rank 0.
    ///
    /// ```
    /// use restride_view::{RepeatOps, View};
    ///
    /// assert!(View::scalar(&7).broadcast_to([2])?.iter().eq(&[7, 7]));
    /// # Ok::<(), restride_view::ViewError>(())
    /// ```
    #[inline]
    pub fn scalar(value: &'a T) -> Self {
        let raw = RawView { base: value.into(), layout: Layout::default(), gaps_readable: true };
        Self { raw, borrow: PhantomData }
    }

    /// Views the elements that `layout` places after `base`. What lies between is never read.
    ///
    /// ```
    /// use restride_view::{Layout, View};
    ///
    /// let data = [1, 2, 3];
    /// // SAFETY: both elements lie in `data`, which outlives the view.
    /// let ends = unsafe { View::from_raw_parts(data.as_ptr(), Layout::new([2], [2], 0)?) };
    /// assert!(ends.iter().eq(&[1, 3]));
    /// # Ok::<(), restride_view::ViewError>(())
    /// ```
    ///
    /// # Safety
    /// `base` must be aligned and not null. Each element must be in the allocation that `base`
    /// points into, and valid as a `&'a T`.
    #[inline]
    pub unsafe fn from_raw_parts(base: *const T, layout: Layout) -> Self {
        // SAFETY: the caller promises V1, and that the pointer is not null.
        let base = unsafe { NonNull::new_unchecked(base.cast_mut()) };
        Self { raw: RawView { base, layout, gaps_readable: false }, borrow: PhantomData }
    }

    /// The pointer that the layout's offsets count from.
    ///
    /// ```
    /// use restride_view::{LayoutOps, View};
    ///
    /// let data = [1, 2, 3];
    /// assert_eq!(View::new(&data, [3])?.flip(0)?.base_ptr(), data.as_ptr());
    /// # Ok::<(), restride_view::ViewError>(())
    /// ```
    #[inline]
    pub fn base_ptr(&self) -> *const T {
        self.raw.base.as_ptr()
    }

    /// Whether everything in the layout's span may be read, and not only the elements.
    ///
    /// It is false for parts of a split mutable view, whose gaps belong to their siblings.
    ///
    /// ```
    /// use restride_view::{LayoutOps, View, s};
    ///
    /// assert!(View::new(&[1, 2, 3], [3])?.slice(s![..;2])?.gaps_readable());
    /// # Ok::<(), restride_view::ViewError>(())
    /// ```
    #[inline]
    pub fn gaps_readable(&self) -> bool {
        self.raw.gaps_readable
    }

    /// The element at `index`.
    ///
    /// ```
    /// use restride_view::View;
    ///
    /// let matrix = View::new(&[1, 2, 3, 4], [2, 2])?;
    /// assert_eq!(matrix.get([1, 0])?, &3);
    /// assert!(matrix.get([2, 0]).is_err());
    /// # Ok::<(), restride_view::ViewError>(())
    /// ```
    ///
    /// # Errors
    /// If the index has the wrong rank or is out of range.
    #[inline]
    pub fn get(&self, index: impl AsRef<[usize]>) -> Result<&'a T> {
        // SAFETY: V1.
        self.raw.get(index.as_ref()).map(|element| unsafe { element.as_ref() })
    }

    /// The element at `index`, without checks.
    ///
    /// ```
    /// use restride_view::View;
    ///
    /// let matrix = View::new(&[1, 2, 3, 4], [2, 2])?;
    /// // SAFETY: the index is in range.
    /// assert_eq!(unsafe { matrix.get_unchecked([1, 0]) }, &3);
    /// # Ok::<(), restride_view::ViewError>(())
    /// ```
    ///
    /// # Safety
    /// The index must have the view's rank and be in range.
    #[inline]
    pub unsafe fn get_unchecked(&self, index: impl AsRef<[usize]>) -> &'a T {
        // SAFETY: V1, as the caller vouches for the index.
        unsafe { self.raw.get_unchecked(index.as_ref()).as_ref() }
    }

    /// The elements as a slice, if they are contiguous and in row-major order.
    ///
    /// ```
    /// use restride_view::{LayoutOps, View};
    ///
    /// let matrix = View::new(&[1, 2, 3, 4], [2, 2])?;
    /// assert_eq!(matrix.as_slice(), Some(&[1, 2, 3, 4][..]));
    /// assert_eq!(matrix.transpose().as_slice(), None);
    /// # Ok::<(), restride_view::ViewError>(())
    /// ```
    #[inline]
    pub fn as_slice(&self) -> Option<&'a [T]> {
        // SAFETY: V1, and the slice has no gaps.
        self.raw.as_slice().map(|slice| unsafe { slice.as_ref() })
    }

    /// Views the bytes as another type. A change of size changes the length of the last axis.
    ///
    /// ```
    /// use restride_view::View;
    ///
    /// assert_eq!(View::new(&[1.0f32], [1])?.reinterpret::<u32>()?[[0]], 0x3f80_0000);
    /// # Ok::<(), restride_view::ViewError>(())
    /// ```
    ///
    /// # Errors
    /// If the elements would be misaligned, or as [`Layout::reinterpreted`] says.
    pub fn reinterpret<U: AnyBitPattern>(self) -> Result<View<'a, U>>
    where
        T: NoUninit,
    {
        Ok(View { raw: self.raw.reinterpret()?, borrow: PhantomData })
    }
}

impl<T> LayoutOps for View<'_, T> {
    #[inline]
    fn layout(&self) -> &Layout {
        &self.raw.layout
    }

    #[inline]
    fn layout_slot(&mut self) -> LayoutSlot<'_> {
        LayoutSlot::new(&mut self.raw.layout)
    }
}

impl<T> RepeatOps for View<'_, T> {
    #[inline]
    fn repeat_slot(&mut self) -> RepeatSlot<'_> {
        RepeatSlot::new(&mut self.raw.layout)
    }
}

impl<T> Clone for View<'_, T> {
    #[inline]
    fn clone(&self) -> Self {
        Self { raw: self.raw.clone(), borrow: PhantomData }
    }
}

impl<T, I: AsRef<[usize]>> Index<I> for View<'_, T> {
    type Output = T;

    #[inline]
    #[track_caller]
    fn index(&self, index: I) -> &T {
        // SAFETY: V1.
        unsafe { self.raw.index(index.as_ref()).as_ref() }
    }
}

impl<T> View<'_, T> {
    fn fmt_with<'v, D: fmt::Display>(
        &'v self,
        f: &mut fmt::Formatter<'_>,
        show: fn(&'v T) -> D,
    ) -> fmt::Result {
        // SAFETY: V1, as `fmt_elements` asks only for offsets of the layout.
        self.raw
            .layout
            .fmt_elements(f, |offset| show(unsafe { self.raw.base.add(offset).as_ref() }))
    }
}

/// NumPy's style, shortened if there are over 1000 elements. A precision applies to each element.
impl<T: fmt::Display> fmt::Display for View<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.fmt_with(f, |element| element)
    }
}

impl<T: fmt::Debug> fmt::Debug for View<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        struct AsDebug<'a, T>(&'a T);
        impl<T: fmt::Debug> fmt::Display for AsDebug<'_, T> {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                self.0.fmt(f)
            }
        }
        self.fmt_with(f, AsDebug)?;
        write!(f, ", shape={:?}, strides={:?}", self.shape(), self.strides())
    }
}
