use core::ptr::NonNull;

use restride_layout::{Layout, Order};

use crate::{Result, ViewError};

/// What shared and mutable views have in common: everything but the lifetime.
///
/// # Invariants
///
/// - **V1.** For each offset of `layout`, `base + offset` is an aligned, initialised `T`, all in
///   one allocation, and borrowed for the view's lifetime. L3 makes view operations keep this.
/// - **V2.** In a mutable view the borrow is exclusive, and no two indices share an offset.
/// - **V3.** What lies between the elements may belong to a sibling view. Only if `gaps_readable`
///   is the whole span initialised and free of other writers. Gaps are never written.
#[derive(Debug)]
pub struct RawView<T> {
    pub base: NonNull<T>,
    pub layout: Layout,
    pub gaps_readable: bool,
}

impl<T> RawView<T> {
    /// Checks that the layout stays inside the slice.
    #[inline]
    pub fn over(slice: NonNull<[T]>, layout: Layout) -> Result<Self> {
        layout.check_fits(slice.len())?;
        Ok(Self { base: slice.cast(), layout, gaps_readable: true })
    }

    /// Checks that the layout stays inside the slice, and has as many elements.
    #[inline]
    pub fn filling(slice: NonNull<[T]>, layout: Layout) -> Result<Self> {
        layout.check_len(slice.len())?;
        Self::over(slice, layout)
    }

    #[inline]
    pub fn get(&self, index: &[usize]) -> Result<NonNull<T>> {
        let offset = self.layout.offset_of(index)?;
        // SAFETY: V1.
        Ok(unsafe { self.base.add(offset) })
    }

    #[inline]
    #[track_caller]
    pub fn index(&self, index: &[usize]) -> NonNull<T> {
        match self.get(index) {
            Ok(element) => element,
            Err(error) => panic!("{error}"),
        }
    }

    /// # Safety
    /// `index` has the layout's rank and is in range.
    #[inline]
    pub unsafe fn get_unchecked(&self, index: &[usize]) -> NonNull<T> {
        let steps = index.iter().zip(self.layout.strides()).map(|(&i, stride)| i as isize * stride);
        // SAFETY: V1, as the caller vouches for the index.
        unsafe { self.base.add(self.layout.offset()).offset(steps.sum()) }
    }

    /// The elements, if they are contiguous and in row-major order.
    #[inline]
    pub fn as_slice(&self) -> Option<NonNull<[T]>> {
        // SAFETY: V1, or the layout is empty and its offset is 0 by L2.
        let first = unsafe { self.base.add(self.layout.offset()) };
        let contiguous = self.layout.is_contiguous(Order::RowMajor);
        contiguous.then(|| NonNull::slice_from_raw_parts(first, self.layout.len()))
    }

    /// The same bytes as `U`s. The caller sees to it that they are valid as such.
    pub fn reinterpret<U>(self) -> Result<RawView<U>> {
        let (layout, shift) = self.layout.reinterpreted(size_of::<T>(), size_of::<U>())?;
        // SAFETY: the shift is at most the distance to the first element, and 0 if there is none.
        let base = unsafe { self.base.byte_add(shift) }.cast::<U>();
        if !base.is_aligned() && !layout.is_empty() {
            let address = base.addr().get() + layout.offset() * size_of::<U>();
            return Err(ViewError::Misaligned { address, alignment: align_of::<U>() });
        }
        let base = if layout.is_empty() { NonNull::dangling() } else { base };
        Ok(RawView { base, layout, gaps_readable: self.gaps_readable })
    }
}

impl<T> Clone for RawView<T> {
    #[inline]
    fn clone(&self) -> Self {
        Self { layout: self.layout.clone(), ..*self }
    }
}
