//! Copies whose source is any tensor or view, written once.

use std::sync::Arc;

use restride_copy::{Conversion, CopyFrom};
use restride_dtype::{DType, Element, Scalar};
use restride_layout::{Layout, LayoutOps, Order};
use restride_storage::Allocator;
use restride_view::{View, ViewMut};

use crate::error::check_dtype;
use crate::memory::Home;
use crate::transfer::transfer;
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
    ///
    /// ```
    /// use restride_tensor::dtype::DType;
    /// use restride_tensor::view::View;
    /// use restride_tensor::TensorOps;
    ///
    /// assert_eq!(View::scalar(&1.0f32).as_dyn().dtype(), DType::F32);
    /// ```
    fn as_dyn(&self) -> DynView<'_>;

    /// Copies the elements into a new tensor.
    ///
    /// ```
    /// use restride_tensor::layout::LayoutOps;
    /// use restride_tensor::view::View;
    /// use restride_tensor::TensorOps;
    ///
    /// let columns = View::new(&[1, 2, 3, 4], [2, 2])?.transpose().to_tensor()?;
    /// assert_eq!(columns.as_slice(), Some(&[1, 3, 2, 4][..]));
    /// # Ok::<(), restride_tensor::Error>(())
    /// ```
    ///
    /// # Errors
    /// If there is not enough memory.
    fn to_tensor(&self) -> Result<Self::Owned> {
        let src = self.as_dyn();
        duplicate(&src, src.memory.home())
    }

    /// Copies the elements into a new tensor on the host, from `allocator`.
    ///
    /// ```
    /// use restride_tensor::storage::Pool;
    /// use restride_tensor::view::View;
    /// use restride_tensor::TensorOps;
    ///
    /// let pool = std::sync::Arc::new(Pool::new(1 << 20));
    /// drop(View::new(&[0u8; 4096], [4096])?.to_tensor_in(pool.clone())?);
    /// assert_eq!(pool.idle_bytes(), 4096);
    /// # Ok::<(), restride_tensor::Error>(())
    /// ```
    ///
    /// # Errors
    /// If there is not enough memory.
    fn to_tensor_in(&self, allocator: Arc<dyn Allocator>) -> Result<Self::Owned> {
        duplicate(&self.as_dyn(), Home::Host(Some(allocator)))
    }

    /// Converts the elements by the [plain rules](Conversion::plain), into a new tensor on the
    /// host.
    ///
    /// ```
    /// use restride_tensor::{Tensor, TensorOps};
    ///
    /// assert_eq!(Tensor::from_nested([1.9, -1.0])?.cast::<u8>()?.to_vec()?, [1, 0]);
    /// # Ok::<(), restride_tensor::Error>(())
    /// ```
    ///
    /// # Errors
    /// If there is not enough memory, or the rules forbid the pair of types.
    fn cast<U: Element>(&self) -> Result<Tensor<U>> {
        self.convert(&Conversion::plain())
    }

    /// Converts the elements as `conversion` says, into a new tensor on the host.
    ///
    /// ```
    /// use restride_tensor::copy::Conversion;
    /// use restride_tensor::{Tensor, TensorOps};
    ///
    /// let bytes: Tensor<u8> = Tensor::from_nested([0.0, 0.5])?.convert(&Conversion::affine(255, 0))?;
    /// assert_eq!(bytes.to_vec()?, [0, 128]);
    /// # Ok::<(), restride_tensor::Error>(())
    /// ```
    ///
    /// # Errors
    /// If there is not enough memory, or the conversion is refused.
    fn convert<U: Element>(&self, conversion: &Conversion) -> Result<Tensor<U>> {
        let src = self.as_dyn();
        let home = if src.on_host().is_some() { src.memory.home() } else { Home::Host(None) };
        DynTensor::copy_of(&src, home, Order::RowMajor, U::DTYPE, conversion).map(Tensor::wrap_new)
    }

    /// Converts the elements by the [plain rules](Conversion::plain) to a type that is chosen at
    /// run time, on the source's device.
    ///
    /// ```
    /// use restride_tensor::dtype::DType;
    /// use restride_tensor::{Tensor, TensorOps};
    ///
    /// assert_eq!(Tensor::scalar(1.0).cast_to("bfloat16".parse()?)?.dtype(), DType::Bf16);
    /// # Ok::<(), restride_tensor::Error>(())
    /// ```
    ///
    /// # Errors
    /// If there is not enough memory, or the rules forbid the pair of types.
    fn cast_to(&self, dtype: DType) -> Result<DynTensor> {
        self.convert_to(dtype, &Conversion::plain())
    }

    /// Converts the elements as `conversion` says to a type that is chosen at run time, on the
    /// source's device.
    ///
    /// ```
    /// use restride_tensor::copy::Conversion;
    /// use restride_tensor::dtype::DType;
    /// use restride_tensor::{Tensor, TensorOps};
    ///
    /// assert!(Tensor::scalar(300).convert_to(DType::U8, &Conversion::checked()).is_err());
    /// ```
    ///
    /// # Errors
    /// If there is not enough memory, or the conversion is refused.
    fn convert_to(&self, dtype: DType, conversion: &Conversion) -> Result<DynTensor> {
        let src = self.as_dyn();
        DynTensor::copy_of(&src, src.memory.home(), Order::RowMajor, dtype, conversion)
    }

    /// Loads the elements into a flat slice in row-major order, converting by the plain rules.
    ///
    /// ```
    /// use restride_tensor::layout::LayoutOps;
    /// use restride_tensor::{Tensor, TensorOps};
    ///
    /// let mut flat = [0.0f32; 4];
    /// Tensor::from_nested([[1, 2], [3, 4]])?.transpose().load(&mut flat)?;
    /// assert_eq!(flat, [1.0, 3.0, 2.0, 4.0]);
    /// # Ok::<(), restride_tensor::Error>(())
    /// ```
    ///
    /// # Errors
    /// If the lengths differ, or the rules forbid the pair of types.
    fn load<U: Scalar>(&self, dst: &mut [U]) -> Result<()> {
        let src = self.as_dyn();
        let len = dst.len();
        let mut dst = ViewMut::new(dst, src.shape())?;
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

impl DynViewMut<'_> {
    /// Copies elements of the same type.
    ///
    /// ```
    /// use restride_tensor::dtype::DType;
    /// use restride_tensor::{DynTensor, Tensor};
    ///
    /// let mut matrix = DynTensor::zeros([2, 2], DType::U8)?;
    /// matrix.view_mut()?.copy_from(&Tensor::from_nested([1u8, 2])?)?;
    /// assert_eq!(matrix.to_vec_as::<u8>()?, [1, 2, 1, 2]);
    /// # Ok::<(), restride_tensor::Error>(())
    /// ```
    ///
    /// # Errors
    /// If the types differ, or `src` does not broadcast to this shape.
    pub fn copy_from(&mut self, src: &impl TensorOps) -> Result<()> {
        let src = src.as_dyn();
        check_dtype(self.dtype(), src.dtype)?;
        transfer(&src, self, &Conversion::plain())
    }

    /// Copies elements of any type, by the [plain rules](Conversion::plain).
    ///
    /// ```
    /// use restride_tensor::dtype::DType;
    /// use restride_tensor::{DynTensor, Tensor};
    ///
    /// let mut halves = DynTensor::zeros([2], DType::F16)?;
    /// halves.view_mut()?.cast_from(&Tensor::from_nested([1u8, 2])?)?;
    /// assert_eq!(halves.to_vec_as::<f32>()?, [1.0, 2.0]);
    /// # Ok::<(), restride_tensor::Error>(())
    /// ```
    ///
    /// # Errors
    /// If the rules forbid the pair of types, or `src` does not broadcast to this shape.
    pub fn cast_from(&mut self, src: &impl TensorOps) -> Result<()> {
        self.convert_from(src, &Conversion::plain())
    }

    /// Copies elements of any type, as `conversion` says.
    ///
    /// ```
    /// use restride_tensor::copy::Conversion;
    /// use restride_tensor::dtype::DType;
    /// use restride_tensor::{DynTensor, Tensor};
    ///
    /// let mut halves = DynTensor::zeros([2], DType::F16)?;
    /// halves.view_mut()?.convert_from(&Tensor::from_nested([1u8, 2])?, &Conversion::affine(0.5, 0))?;
    /// assert_eq!(halves.to_vec_as::<f32>()?, [0.5, 1.0]);
    /// # Ok::<(), restride_tensor::Error>(())
    /// ```
    ///
    /// # Errors
    /// If the conversion is refused, or `src` does not broadcast to this shape.
    pub fn convert_from(&mut self, src: &impl TensorOps, conversion: &Conversion) -> Result<()> {
        transfer(&src.as_dyn(), self, conversion)
    }

    /// Sets every element to `value`, converted by the plain rules.
    ///
    /// ```
    /// use restride_tensor::dtype::DType;
    /// use restride_tensor::layout::{LayoutOps, s};
    /// use restride_tensor::DynTensor;
    ///
    /// let mut line = DynTensor::zeros([3], DType::F16)?;
    /// line.view_mut()?.slice(s![1..])?.fill(7)?;
    /// assert_eq!(line.to_vec_as::<u8>()?, [0, 7, 7]);
    /// # Ok::<(), restride_tensor::Error>(())
    /// ```
    ///
    /// # Errors
    /// If the rules forbid the pair of types, or the device fails.
    pub fn fill(&mut self, value: impl Scalar) -> Result<()> {
        self.cast_from(&View::scalar(&value))
    }
}

impl DynView<'_> {
    /// The elements as `dtype`, in row-major order and little-endian, as files hold them.
    ///
    /// # Errors
    /// If there is not enough memory, or the rules forbid the pair of types.
    #[cfg(target_endian = "little")]
    #[doc(hidden)]
    pub fn to_le_bytes(&self, dtype: DType) -> Result<Tensor<u8>> {
        let copy = self.convert_on(&crate::Device::Cpu, dtype, &Conversion::plain())?;
        copy.reshape([-1])?.reinterpret(DType::U8)?.try_into()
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

impl<S: Sealed + ?Sized> Sealed for &mut S {}

impl<S: TensorOps + ?Sized> TensorOps for &mut S {
    type Owned = S::Owned;

    fn as_dyn(&self) -> DynView<'_> {
        S::as_dyn(self)
    }
}

impl<S: Sealed + ?Sized> Sealed for &S {}

impl<S: TensorOps + ?Sized> TensorOps for &S {
    type Owned = S::Owned;

    fn as_dyn(&self) -> DynView<'_> {
        S::as_dyn(self)
    }
}
