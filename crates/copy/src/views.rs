//! The safe calls on views.

use std::mem::MaybeUninit;

use bytemuck::NoUninit;
use restride_layout::{Integer, Layout, LayoutError, LayoutOps};
use restride_view::{AsView, View, ViewMut};

use crate::error::Result;
use crate::host::{self, BasePointers};
use crate::request::copy::Request;
use crate::spare::collect;
#[cfg(feature = "convert")]
use {crate::raw::convert, crate::request::conversion::Conversion, restride_dtype::Scalar};

pub trait Sealed {}

impl<T> Sealed for View<'_, T> {}
impl<T> Sealed for ViewMut<'_, T> {}

/// Writes into a [`ViewMut`] from anything with elements, which is broadcast to its shape.
///
/// A source is an [`AsView`]: a view, a mutable view, a tensor or an ndarray array. A call that
/// fails has written nothing. The trait is sealed.
pub trait CopyFrom<T: NoUninit>: Sealed {
    /// Copies plain elements of any size.
    ///
    /// ```
    /// use restride_copy::layout::LayoutOps;
    /// use restride_copy::view::{View, ViewMut};
    /// use restride_copy::CopyFrom;
    ///
    /// let mut out = [0; 4];
    /// ViewMut::new(&mut out, [2, 2])?.copy_from(&View::new(&[1, 2, 3, 4], [2, 2])?.transpose())?;
    /// assert_eq!(out, [1, 3, 2, 4]);
    /// # Ok::<(), restride_copy::CopyError>(())
    /// ```
    ///
    /// # Errors
    /// If `src` does not broadcast to this shape.
    fn copy_from(&mut self, src: &impl AsView<Element = T>) -> Result<()>;

    /// Copies elements of another type, as `conversion` says.
    ///
    /// ```
    /// use restride_copy::view::{View, ViewMut};
    /// use restride_copy::{Conversion, CopyFrom};
    ///
    /// let mut bytes = [0u8; 2];
    /// let floats = View::new(&[0.5, 1.2], [2])?;
    /// ViewMut::new(&mut bytes, [2])?.convert_from(&floats, &Conversion::affine(255, 0))?;
    /// assert_eq!(bytes, [128, 255]);
    /// # Ok::<(), restride_copy::CopyError>(())
    /// ```
    ///
    /// # Errors
    /// If `src` does not broadcast to this shape, or the conversion is refused.
    #[cfg(feature = "convert")]
    fn convert_from<S: Scalar>(
        &mut self,
        src: &impl AsView<Element = S>,
        conversion: &Conversion,
    ) -> Result<()>
    where
        T: Scalar;

    /// Copies elements of another type, by the [plain rules](Conversion::plain).
    ///
    /// ```
    /// use restride_copy::view::{View, ViewMut};
    /// use restride_copy::CopyFrom;
    ///
    /// let mut floats = [0.0f32; 4];
    /// ViewMut::new(&mut floats, [2, 2])?.cast_from(&View::new(&[1u8, 2], [2])?)?;
    /// assert_eq!(floats, [1.0, 2.0, 1.0, 2.0]);
    /// # Ok::<(), restride_copy::CopyError>(())
    /// ```
    ///
    /// # Errors
    /// If `src` does not broadcast to this shape, or the rules forbid the pair of types.
    #[cfg(feature = "convert")]
    fn cast_from<S: Scalar>(&mut self, src: &impl AsView<Element = S>) -> Result<()>
    where
        T: Scalar,
    {
        self.convert_from(src, &Conversion::plain())
    }

    /// Sets every element to `value`.
    ///
    /// ```
    /// use restride_copy::layout::LayoutOps;
    /// use restride_copy::view::ViewMut;
    /// use restride_copy::CopyFrom;
    ///
    /// let mut data = [0; 4];
    /// ViewMut::new(&mut data, [2, 2])?.diagonal(0, 0, 1)?.fill(1);
    /// assert_eq!(data, [1, 0, 0, 1]);
    /// # Ok::<(), restride_copy::CopyError>(())
    /// ```
    fn fill(&mut self, value: T) {
        self.copy_from(&View::scalar(&value)).expect("rank 0 broadcasts to every shape");
    }

    /// Reverses the elements along `axis`, where they lie.
    ///
    /// This and the next two need no temporary beyond the scratch of any copy, unless the strides
    /// are hand-made and interleave.
    ///
    /// ```
    /// use restride_copy::view::ViewMut;
    /// use restride_copy::CopyFrom;
    ///
    /// let mut data = [1, 2, 3, 4];
    /// ViewMut::new(&mut data, [2, 2])?.flip_in_place(0)?;
    /// assert_eq!(data, [3, 4, 1, 2]);
    /// # Ok::<(), restride_copy::CopyError>(())
    /// ```
    ///
    /// # Errors
    /// If there is no such axis.
    fn flip_in_place(&mut self, axis: impl Integer) -> Result<()>;

    /// Exchanges two axes of one length by moving the elements: a square transpose in place.
    ///
    /// ```
    /// use restride_copy::CopyFrom;
    /// use restride_copy::view::ViewMut;
    ///
    /// let mut data = [1, 2, 3, 4];
    /// ViewMut::new(&mut data, [2, 2])?.swap_axes_in_place(0, 1)?;
    /// assert_eq!(data, [1, 3, 2, 4]);
    /// # Ok::<(), restride_copy::CopyError>(())
    /// ```
    ///
    /// # Errors
    /// If there are no such axes, or their lengths differ.
    fn swap_axes_in_place(&mut self, a: impl Integer, b: impl Integer) -> Result<()>;

    /// Moves each element `by` places along `axis`, towards its start if that is negative.
    ///
    /// Elements that would leave are lost, and places that nothing moves to keep what they had.
    ///
    /// ```
    /// use restride_copy::view::ViewMut;
    /// use restride_copy::CopyFrom;
    ///
    /// let mut data = [1, 2, 3, 4];
    /// ViewMut::new(&mut data, [4])?.shift_in_place(0, -1)?;
    /// assert_eq!(data, [2, 3, 4, 4]);
    /// # Ok::<(), restride_copy::CopyError>(())
    /// ```
    ///
    /// # Errors
    /// If there is no such axis.
    fn shift_in_place(&mut self, axis: impl Integer, by: isize) -> Result<()>;
}

/// Writes every element of an uninitialised [`ViewMut`], and gives it back initialised. Sealed.
pub trait InitFrom<'a, T: NoUninit>: Sealed + Sized {
    /// Initialises the elements with a copy of plain elements of any size.
    ///
    /// ```
    /// use restride_copy::layout::LayoutOps;
    /// use restride_copy::view::{View, ViewMut};
    /// use restride_copy::InitFrom;
    ///
    /// let mut room = [std::mem::MaybeUninit::uninit(); 3];
    /// let copy = ViewMut::new(&mut room, [3])?.init_copy_from(&View::new(&[1, 2, 3], [3])?.flip(0)?)?;
    /// assert_eq!(copy.into_slice().unwrap(), [3, 2, 1]);
    /// # Ok::<(), restride_copy::CopyError>(())
    /// ```
    ///
    /// # Errors
    /// If `src` does not broadcast to this shape.
    fn init_copy_from(self, src: &impl AsView<Element = T>) -> Result<ViewMut<'a, T>>;

    /// Initialises the elements from those of another type, as `conversion` says.
    ///
    /// ```
    /// use restride_copy::view::{View, ViewMut};
    /// use restride_copy::{Conversion, InitFrom};
    ///
    /// let mut room = [std::mem::MaybeUninit::<f32>::uninit(); 2];
    /// let bytes = View::new(&[1u8, 2], [2])?;
    /// let halves = ViewMut::new(&mut room, [2])?.init_convert_from(&bytes, &Conversion::affine(0.5, 0))?;
    /// assert_eq!(halves.into_slice().unwrap(), [0.5, 1.0]);
    /// # Ok::<(), restride_copy::CopyError>(())
    /// ```
    ///
    /// # Errors
    /// If `src` does not broadcast to this shape, or the conversion is refused.
    #[cfg(feature = "convert")]
    fn init_convert_from<S: Scalar>(
        self,
        src: &impl AsView<Element = S>,
        conversion: &Conversion,
    ) -> Result<ViewMut<'a, T>>
    where
        T: Scalar;
}

/// Collects the elements of a [`View`] in row-major order. Sealed.
pub trait ToVec<T: NoUninit>: Sealed {
    /// Copies the elements into a `Vec`, in row-major order.
    ///
    /// ```
    /// use restride_copy::layout::LayoutOps;
    /// use restride_copy::view::View;
    /// use restride_copy::ToVec;
    ///
    /// assert_eq!(View::new(&[1, 2, 3, 4], [2, 2])?.transpose().to_vec()?, [1, 3, 2, 4]);
    /// # Ok::<(), restride_copy::CopyError>(())
    /// ```
    ///
    /// # Errors
    /// If there is not enough memory.
    fn to_vec(&self) -> Result<Vec<T>>;

    /// Converts the elements into a `Vec` of another type, in row-major order.
    ///
    /// ```
    /// use restride_copy::view::View;
    /// use restride_copy::ToVec;
    ///
    /// assert_eq!(View::new(&[0, 5], [2])?.to_vec_as::<bool>()?, [false, true]);
    /// # Ok::<(), restride_copy::CopyError>(())
    /// ```
    ///
    /// # Errors
    /// If there is not enough memory, or the rules forbid the pair of types.
    #[cfg(feature = "convert")]
    fn to_vec_as<U: Scalar>(&self) -> Result<Vec<U>>
    where
        T: Scalar;
}

/// # Safety
/// The elements that `layout` places after `base` are distinct, writable, and not in `src`.
#[inline]
unsafe fn copy<T: NoUninit>(src: &View<'_, T>, base: *mut T, layout: &Layout) -> Result<()> {
    let request = Request::moving(src.layout(), layout, size_of::<T>())?;
    let gaps_readable = src.gaps_readable();
    let pointers = BasePointers { src: src.base_ptr().cast(), gaps_readable, dst: base.cast() };
    // SAFETY: the view vouches for its elements, which have no padding, and for its gaps.
    unsafe { host::copy_apart(&request, pointers) }
}

/// Both layouts must come from that of `view`, by [`LayoutOps`].
fn copy_within<T: NoUninit>(view: &mut ViewMut<'_, T>, src: &Layout, dst: &Layout) -> Result<()> {
    let request = Request::moving(src, dst, size_of::<T>())?;
    let base = view.base_mut_ptr().cast::<u8>();
    // SAFETY: by L3 both reach only the view's own elements, each once.
    unsafe { host::copy(&request, BasePointers { src: base, gaps_readable: false, dst: base }) }
}

impl<T: NoUninit> CopyFrom<T> for ViewMut<'_, T> {
    #[inline]
    fn copy_from(&mut self, src: &impl AsView<Element = T>) -> Result<()> {
        // SAFETY: a mutable view's elements are distinct, and borrowed by nothing else.
        unsafe { copy(&src.as_view(), self.base_mut_ptr(), self.layout()) }
    }

    #[inline]
    #[cfg(feature = "convert")]
    fn convert_from<S: Scalar>(
        &mut self,
        src: &impl AsView<Element = S>,
        conversion: &Conversion,
    ) -> Result<()>
    where
        T: Scalar,
    {
        // SAFETY: as above.
        unsafe { convert((&src.as_view()).into(), self.base_mut_ptr(), self.layout(), conversion) }
    }

    fn flip_in_place(&mut self, axis: impl Integer) -> Result<()> {
        let whole = self.layout().clone();
        copy_within(self, &whole.clone().flip(axis)?, &whole)
    }

    fn swap_axes_in_place(&mut self, a: impl Integer, b: impl Integer) -> Result<()> {
        let whole = self.layout().clone();
        let swapped = whole.clone().swap_axes(a, b)?;
        if swapped.shape() != whole.shape() {
            let from = swapped.shape().to_vec();
            return Err(LayoutError::NotBroadcastable { from, to: whole.shape().to_vec() }.into());
        }
        copy_within(self, &swapped, &whole)
    }

    fn shift_in_place(&mut self, axis: impl Integer, by: isize) -> Result<()> {
        let whole = self.layout().clone();
        let axis = whole.resolve_axis(axis)?;
        let len = whole.shape()[axis];
        let kept = len.saturating_sub(by.unsigned_abs());
        let (from, to) =
            if by < 0 { (len - kept..len, 0..kept) } else { (0..kept, len - kept..len) };
        copy_within(self, &whole.clone().slice_axis(axis, from)?, &whole.slice_axis(axis, to)?)
    }
}

impl<'a, T: NoUninit> InitFrom<'a, T> for ViewMut<'a, MaybeUninit<T>> {
    fn init_copy_from(mut self, src: &impl AsView<Element = T>) -> Result<ViewMut<'a, T>> {
        let base = self.base_mut_ptr().cast();
        // SAFETY: a mutable view's elements are distinct and its own. The copy initialises them.
        unsafe {
            copy(&src.as_view(), base, self.layout())?;
            Ok(ViewMut::from_raw_parts(base, self.layout().clone()))
        }
    }

    #[cfg(feature = "convert")]
    fn init_convert_from<S: Scalar>(
        mut self,
        src: &impl AsView<Element = S>,
        conversion: &Conversion,
    ) -> Result<ViewMut<'a, T>>
    where
        T: Scalar,
    {
        let base = self.base_mut_ptr().cast();
        // SAFETY: as above.
        unsafe {
            convert((&src.as_view()).into(), base, self.layout(), conversion)?;
            Ok(ViewMut::from_raw_parts(base, self.layout().clone()))
        }
    }
}

impl<T: NoUninit> ToVec<T> for View<'_, T> {
    fn to_vec(&self) -> Result<Vec<T>> {
        // SAFETY: the `Vec` is new, and the copy fills it.
        unsafe { collect(self.layout(), |base, layout| copy(self, base, layout)) }
    }

    #[cfg(feature = "convert")]
    fn to_vec_as<U: Scalar>(&self) -> Result<Vec<U>>
    where
        T: Scalar,
    {
        // SAFETY: the view vouches for its elements and gaps.
        unsafe { crate::RawSource::from(self).to_vec_as() }
    }
}

impl<T: NoUninit> ToVec<T> for ViewMut<'_, T> {
    fn to_vec(&self) -> Result<Vec<T>> {
        self.view().to_vec()
    }

    #[cfg(feature = "convert")]
    fn to_vec_as<U: Scalar>(&self) -> Result<Vec<U>>
    where
        T: Scalar,
    {
        self.view().to_vec_as()
    }
}
