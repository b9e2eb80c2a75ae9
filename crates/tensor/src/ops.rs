//! Copies out of any tensor or view, written once.

use std::sync::Arc;

use restride_copy::{Conversion, CopyFrom};
use restride_dtype::{DType, Element, Scalar};
use restride_layout::{Layout, LayoutOps, Order};
use restride_storage::Allocator;
use restride_view::{View, ViewMut};

use crate::memory::Home;
use crate::{DynTensor, DynView, DynViewMut, Result, Tensor};

pub trait Sealed {}

/// A tensor type that results come in. It cannot be named outside the crate.
pub trait Owned: Sized {
    /// # Safety
    /// The tensor is new, and has the element type and the device of the source that it came from,
    /// or is on the host.
    unsafe fn from_new(tensor: DynTensor) -> Self;
}

impl Owned for DynTensor {
    unsafe fn from_new(tensor: DynTensor) -> Self {
        tensor
    }
}

impl<T: Element> Owned for Tensor<T> {
    unsafe fn from_new(tensor: DynTensor) -> Self {
        Self::wrap_new(tensor)
    }
}

/// Copies out of every tensor and view. Sealed.
///
/// A new tensor is row-major, and lives on the source's device or comes from its allocator.
pub trait TensorOps: Sealed {
    /// The owning form: [`Tensor<T>`] for typed sources, and otherwise [`DynTensor`].
    type Owned: Owned;

    /// Borrows the elements with their type erased.
    fn as_dyn(&self) -> DynView<'_>;

    /// Copies the elements into a new tensor.
    ///
    /// # Errors
    /// If there is not enough memory.
    fn to_tensor(&self) -> Result<Self::Owned> {
        let src = self.as_dyn();
        duplicate(&src, src.memory.home())
    }

    /// Copies the elements into a new tensor on the host, from `allocator`.
    ///
    /// # Errors
    /// If there is not enough memory.
    fn to_tensor_in(&self, allocator: Arc<dyn Allocator>) -> Result<Self::Owned> {
        duplicate(&self.as_dyn(), Home::Host(Some(allocator)))
    }

    /// Converts the elements by the plain rules, into a new tensor on the host.
    ///
    /// # Errors
    /// If there is not enough memory, or the rules forbid the pair of types.
    fn cast<U: Element>(&self) -> Result<Tensor<U>> {
        self.convert(&Conversion::plain())
    }

    /// Converts the elements as `conversion` says, into a new tensor on the host.
    ///
    /// # Errors
    /// If there is not enough memory, or the conversion is refused.
    fn convert<U: Element>(&self, conversion: &Conversion) -> Result<Tensor<U>> {
        let src = self.as_dyn();
        let home = if src.on_host().is_some() { src.memory.home() } else { Home::Host(None) };
        DynTensor::copy_of(&src, home, Order::RowMajor, U::DTYPE, conversion).map(Tensor::wrap_new)
    }

    /// As [`cast`](Self::cast), to a type chosen at run time, and on the source's device.
    ///
    /// # Errors
    /// If there is not enough memory, or the rules forbid the pair of types.
    fn cast_to(&self, dtype: DType) -> Result<DynTensor> {
        self.convert_to(dtype, &Conversion::plain())
    }

    /// As [`convert`](Self::convert), to a type chosen at run time, and on the source's device.
    ///
    /// # Errors
    /// If there is not enough memory, or the conversion is refused.
    fn convert_to(&self, dtype: DType, conversion: &Conversion) -> Result<DynTensor> {
        let src = self.as_dyn();
        DynTensor::copy_of(&src, src.memory.home(), Order::RowMajor, dtype, conversion)
    }

    /// Loads the elements into a flat slice in row-major order, converting by the plain rules.
    ///
    /// # Errors
    /// If the lengths differ, or the rules forbid the pair of types.
    fn load<U: Scalar>(&self, dst: &mut [U]) -> Result<()> {
        let src = self.as_dyn();
        let (len, mut dst) = (dst.len(), ViewMut::new(dst, src.shape())?);
        if std::any::TypeId::of::<U>() != std::any::TypeId::of::<U::Element>() {
            // Not every byte is a `bool`, so those go through the typed engine.
            return Ok(dst.cast_from(&src.cast::<U::Element>()?.view())?);
        }
        // SAFETY: the slice was checked against the shape, and `U` is its own element type.
        let elements =
            unsafe { std::slice::from_raw_parts_mut(dst.base_mut_ptr().cast::<U::Element>(), len) };
        DynViewMut::from(ViewMut::new(elements, src.shape())?).cast_from(&src)
    }
}

/// A new row-major tensor of `shape`, with the type and the home of `like`.
///
/// # Safety
/// `fill` reads no element before writing it, and writes all if it succeeds.
pub(crate) unsafe fn build_like<S: TensorOps>(
    like: &S,
    shape: &[usize],
    fill: impl FnOnce(DynViewMut<'_>) -> Result<()>,
) -> Result<S::Owned> {
    let like = like.as_dyn();
    // SAFETY: the caller's contract. The result is new, and of the source's type and device.
    unsafe {
        Ok(S::Owned::from_new(DynTensor::build(
            like.memory.home(),
            Layout::row_major(shape)?,
            like.dtype,
            fill,
        )?))
    }
}

fn duplicate<O: Owned>(src: &DynView<'_>, home: Home) -> Result<O> {
    let copy = DynTensor::copy_of(src, home, Order::RowMajor, src.dtype, &Conversion::plain())?;
    // SAFETY: the copy is new and has the source's type. Both callers pass its home or the host.
    Ok(unsafe { O::from_new(copy) })
}

impl Sealed for DynTensor {}

impl TensorOps for DynTensor {
    type Owned = Self;

    fn as_dyn(&self) -> DynView<'_> {
        self.view()
    }
}

impl Sealed for DynView<'_> {}

impl TensorOps for DynView<'_> {
    type Owned = DynTensor;

    fn as_dyn(&self) -> DynView<'_> {
        self.clone()
    }
}

impl Sealed for DynViewMut<'_> {}

impl TensorOps for DynViewMut<'_> {
    type Owned = DynTensor;

    fn as_dyn(&self) -> DynView<'_> {
        self.0.clone()
    }
}

impl<T> Sealed for Tensor<T> {}

impl<T: Element> TensorOps for Tensor<T> {
    type Owned = Self;

    fn as_dyn(&self) -> DynView<'_> {
        self.0.view()
    }
}

impl<T> Sealed for View<'_, T> {}

impl<T: Scalar> TensorOps for View<'_, T> {
    type Owned = Tensor<T::Element>;

    fn as_dyn(&self) -> DynView<'_> {
        self.clone().into()
    }
}

impl<T> Sealed for ViewMut<'_, T> {}

impl<T: Scalar> TensorOps for ViewMut<'_, T> {
    type Owned = Tensor<T::Element>;

    fn as_dyn(&self) -> DynView<'_> {
        self.view().into()
    }
}

impl<S: Sealed> Sealed for &S {}

impl<S: TensorOps> TensorOps for &S {
    type Owned = S::Owned;

    fn as_dyn(&self) -> DynView<'_> {
        S::as_dyn(self)
    }
}
