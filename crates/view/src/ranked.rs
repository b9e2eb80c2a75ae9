//! Accessors whose rank is a constant, so that an index is a few multiplications in registers.

use core::marker::PhantomData;
use core::ops::{Index, IndexMut};
use core::ptr::NonNull;

use restride_layout::LayoutError;

use crate::raw::RawView;
use crate::{Result, View, ViewMut};

/// A copy of a view's layout in arrays, with the view's invariants.
#[derive(Debug)]
struct Grid<T, const N: usize> {
    first: NonNull<T>,
    shape: [usize; N],
    strides: [isize; N],
}

impl<T, const N: usize> Grid<T, N> {
    #[inline]
    fn new(RawView { base, layout, .. }: &RawView<T>) -> Result<Self> {
        let (Ok(shape), Ok(strides)) = (layout.shape().try_into(), layout.strides().try_into())
        else {
            return Err(LayoutError::RankMismatch { expected: N, actual: layout.rank() }.into());
        };
        // SAFETY: V1, or the layout is empty and its offset is 0 by L2.
        Ok(Self { first: unsafe { base.add(layout.offset()) }, shape, strides })
    }

    #[inline(always)]
    fn contains(&self, index: [usize; N]) -> bool {
        (0..N).all(|axis| index[axis] < self.shape[axis])
    }

    /// # Safety
    /// The grid contains `index`.
    #[inline(always)]
    unsafe fn get_unchecked(&self, index: [usize; N]) -> NonNull<T> {
        let steps = (0..N).map(|axis| index[axis] as isize * self.strides[axis]);
        // SAFETY: V1.
        unsafe { self.first.offset(steps.sum()) }
    }

    #[inline(always)]
    fn get(&self, index: [usize; N]) -> Result<NonNull<T>> {
        if !self.contains(index) {
            return Err(out_of_range(index, self.shape).into());
        }
        // SAFETY: just checked.
        Ok(unsafe { self.get_unchecked(index) })
    }

    #[inline(always)]
    #[track_caller]
    fn index(&self, index: [usize; N]) -> NonNull<T> {
        // One call for each axis, with scalar arguments, so that nothing is spilled for the panic.
        for (axis, (index, len)) in index.into_iter().zip(self.shape).enumerate() {
            if index >= len {
                index_panic(index, axis, len);
            }
        }
        // SAFETY: just checked.
        unsafe { self.get_unchecked(index) }
    }
}

#[cold]
fn out_of_range<const N: usize>(index: [usize; N], shape: [usize; N]) -> LayoutError {
    let axis = (0..N).find(|&axis| index[axis] >= shape[axis]).unwrap_or_default();
    LayoutError::IndexOutOfRange { index: index[axis] as i128, axis, len: shape[axis] }
}

#[cold]
#[inline(never)]
#[track_caller]
fn index_panic(index: usize, axis: usize, len: usize) -> ! {
    panic!("{}", LayoutError::IndexOutOfRange { index: index as i128, axis, len })
}

impl<'a, T> View<'a, T> {
    /// An accessor whose rank is known at compile time, for indexing in hot loops.
    ///
    /// ```
    /// use restride_view::View;
    ///
    /// let matrix = View::new(&[1, 2, 3, 4, 5, 6], [2, 3])?.with_rank::<2>()?;
    /// let [rows, columns] = matrix.shape();
    /// assert_eq!((0..rows).map(|row| matrix[[row, columns - 1]]).sum::<i32>(), 9);
    /// # Ok::<(), restride_view::ViewError>(())
    /// ```
    ///
    /// # Errors
    /// If the view has another rank.
    #[inline]
    pub fn with_rank<const N: usize>(&self) -> Result<Ranked<'a, T, N>> {
        Ok(Ranked(Grid::new(&self.raw)?, PhantomData))
    }
}

/// Indexes a [`View`] of rank `N`, from [`View::with_rank`].
#[derive(Debug)]
pub struct Ranked<'a, T, const N: usize>(Grid<T, N>, PhantomData<&'a T>);

// SAFETY: it holds what the `View` held.
unsafe impl<T: Sync, const N: usize> Send for Ranked<'_, T, N> {}
// SAFETY: as above.
unsafe impl<T: Sync, const N: usize> Sync for Ranked<'_, T, N> {}

impl<T, const N: usize> Clone for Ranked<'_, T, N> {
    #[inline]
    fn clone(&self) -> Self {
        Self(Grid { ..self.0 }, PhantomData)
    }
}

impl<'a, T, const N: usize> Ranked<'a, T, N> {
    /// The length of each axis.
    #[inline]
    pub fn shape(&self) -> [usize; N] {
        self.0.shape
    }

    /// The distance in elements between neighbours along each axis.
    #[inline]
    pub fn strides(&self) -> [isize; N] {
        self.0.strides
    }

    /// The element at `index`.
    ///
    /// # Errors
    /// If the index is out of range.
    #[inline]
    pub fn get(&self, index: [usize; N]) -> Result<&'a T> {
        // SAFETY: V1.
        self.0.get(index).map(|element| unsafe { element.as_ref() })
    }

    /// The element at `index`, without checks.
    ///
    /// # Safety
    /// The index must be in range.
    #[inline]
    pub unsafe fn get_unchecked(&self, index: [usize; N]) -> &'a T {
        // SAFETY: V1, as the caller vouches for the index.
        unsafe { self.0.get_unchecked(index).as_ref() }
    }
}

impl<T, const N: usize> Index<[usize; N]> for Ranked<'_, T, N> {
    type Output = T;

    #[inline]
    #[track_caller]
    fn index(&self, index: [usize; N]) -> &T {
        // SAFETY: V1.
        unsafe { self.0.index(index).as_ref() }
    }
}

impl<'a, T> ViewMut<'a, T> {
    /// An accessor whose rank is known at compile time, for indexing in hot loops.
    ///
    /// ```
    /// use restride_view::ViewMut;
    ///
    /// let mut data = [0; 4];
    /// let mut matrix = ViewMut::new(&mut data, [2, 2])?.with_rank::<2>()?;
    /// (0..2).for_each(|i| matrix[[i, i]] = 1);
    /// assert_eq!(data, [1, 0, 0, 1]);
    /// # Ok::<(), restride_view::ViewError>(())
    /// ```
    ///
    /// # Errors
    /// If the view has another rank.
    #[inline]
    pub fn with_rank<const N: usize>(self) -> Result<RankedMut<'a, T, N>> {
        Ok(RankedMut(Grid::new(&self.raw)?, PhantomData))
    }
}

/// Indexes a [`ViewMut`] of rank `N`, from [`ViewMut::with_rank`].
#[derive(Debug)]
pub struct RankedMut<'a, T, const N: usize>(Grid<T, N>, PhantomData<&'a mut T>);

// SAFETY: it holds what the `ViewMut` held.
unsafe impl<T: Send, const N: usize> Send for RankedMut<'_, T, N> {}
// SAFETY: as above.
unsafe impl<T: Sync, const N: usize> Sync for RankedMut<'_, T, N> {}

impl<T, const N: usize> RankedMut<'_, T, N> {
    /// The length of each axis.
    #[inline]
    pub fn shape(&self) -> [usize; N] {
        self.0.shape
    }

    /// The distance in elements between neighbours along each axis.
    #[inline]
    pub fn strides(&self) -> [isize; N] {
        self.0.strides
    }

    /// The element at `index`.
    ///
    /// # Errors
    /// If the index is out of range.
    #[inline]
    pub fn get(&self, index: [usize; N]) -> Result<&T> {
        // SAFETY: V1.
        self.0.get(index).map(|element| unsafe { element.as_ref() })
    }

    /// The element at `index`, for writing.
    ///
    /// # Errors
    /// If the index is out of range.
    #[inline]
    pub fn get_mut(&mut self, index: [usize; N]) -> Result<&mut T> {
        // SAFETY: V1 and V2.
        self.0.get(index).map(|mut element| unsafe { element.as_mut() })
    }

    /// The element at `index`, for writing, without checks.
    ///
    /// # Safety
    /// The index must be in range.
    #[inline]
    pub unsafe fn get_unchecked_mut(&mut self, index: [usize; N]) -> &mut T {
        // SAFETY: V1 and V2, as the caller vouches for the index.
        unsafe { self.0.get_unchecked(index).as_mut() }
    }
}

impl<T, const N: usize> Index<[usize; N]> for RankedMut<'_, T, N> {
    type Output = T;

    #[inline]
    #[track_caller]
    fn index(&self, index: [usize; N]) -> &T {
        // SAFETY: V1.
        unsafe { self.0.index(index).as_ref() }
    }
}

impl<T, const N: usize> IndexMut<[usize; N]> for RankedMut<'_, T, N> {
    #[inline]
    #[track_caller]
    fn index_mut(&mut self, index: [usize; N]) -> &mut T {
        // SAFETY: V1 and V2.
        unsafe { self.0.index(index).as_mut() }
    }
}
