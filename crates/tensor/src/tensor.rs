use std::marker::PhantomData;
use std::ops::{Deref, Index, IndexMut};
use std::sync::Arc;

use restride_copy::Conversion;
use restride_dtype::{Element, Scalar};
use restride_layout::{Layout, LayoutOps, LayoutSlot, Order, RepeatOps, RepeatSlot};
use restride_view::{Held, Owner, View, ViewError, ViewMut};

use crate::error::check_dtype;
use crate::memory::{Home, Storage};
use crate::{Device, DynTensor, Error, Result};

/// An owning tensor on the host, whose element type is known: a [`DynTensor`] that can be borrowed.
///
/// Clones and view operations share storage. A write copies it first if anything else can see it.
/// View operations come from [`LayoutOps`] and [`RepeatOps`], and copies from
/// [`TensorOps`](crate::TensorOps).
//
// T3. The elements are aligned `T`s on the host, and nothing writes the storage while this tensor
//     holds it, except the tensor itself through `view_mut`.
#[derive(Clone)]
pub struct Tensor<T>(pub(crate) DynTensor, PhantomData<T>);

impl<T: Element> Tensor<T> {
    /// Wraps a tensor that this crate has just allocated on the host, with elements of type `T`.
    pub(crate) fn wrap_new(tensor: DynTensor) -> Self {
        debug_assert!(!tensor.is_shared() && Self::check(&tensor).is_ok());
        Self(tensor, PhantomData)
    }

    /// Checks all of T3 but the absence of writers.
    fn check(tensor: &DynTensor) -> Result<()> {
        check_dtype(T::DTYPE, tensor.dtype)?;
        let base = tensor.base_ptr().ok_or_else(|| Error::DeviceMismatch {
            expected: Device::Cpu.to_string(),
            actual: tensor.device().to_string(),
        })?;
        if !base.cast::<T>().is_aligned() && !tensor.is_empty() {
            return Err(
                ViewError::Misaligned { address: base.addr(), alignment: align_of::<T>() }.into()
            );
        }
        Ok(())
    }

    /// Types a tensor without copying it, even if its storage [is shared](DynTensor::is_shared).
    ///
    /// # Errors
    /// If it has another type, is misaligned, or is not on the host.
    ///
    /// # Safety
    /// Nobody may write the storage while the result, or any tensor that shares it, is borrowed.
    /// That covers its producer, its other importers, and whoever it is exported to again.
    pub unsafe fn from_dyn_unchecked(tensor: DynTensor) -> Result<Self> {
        Self::check(&tensor).map(|()| Self(tensor, PhantomData))
    }

    fn base(&self) -> *mut T {
        let base = self.0.base_ptr().filter(|_| !self.is_empty());
        base.map_or(std::ptr::dangling_mut(), <*mut u8>::cast)
    }

    /// Borrows the elements.
    #[inline]
    pub fn view(&self) -> View<'_, T> {
        // SAFETY: T1 and T3. They cover the whole span, so the gaps can be lent as well.
        let span = unsafe { std::slice::from_raw_parts(self.base(), self.0.layout.span().end) };
        View::with_layout(span, self.0.layout.clone()).expect("the slice is the layout's span")
    }

    /// Borrows the elements for writing, copying them first as [`DynTensor::view_mut`] does.
    ///
    /// # Errors
    /// If that copy fails.
    pub fn view_mut(&mut self) -> Result<ViewMut<'_, T>> {
        self.0.view_mut()?;
        // SAFETY: T1 and T3, and the storage is now writable and this tensor's alone.
        let span = unsafe { std::slice::from_raw_parts_mut(self.base(), self.0.layout.span().end) };
        Ok(ViewMut::with_layout(span, self.0.layout.clone())?)
    }

    /// A contiguous tensor in this order. It shares the storage if that already is one.
    ///
    /// # Errors
    /// If there is not enough memory.
    pub fn to_contiguous(&self, order: Order) -> Result<Self> {
        Ok(Self(self.0.to_contiguous(order)?, PhantomData))
    }

    /// The tensor on `device`, as [`DynTensor::to`] gives it.
    ///
    /// # Errors
    /// If the device has no room, or the transfer fails.
    pub fn to(&self, device: &Device) -> Result<DynTensor> {
        self.0.to(device)
    }

    /// The elements in row-major order.
    ///
    /// # Errors
    /// If there is not enough memory.
    pub fn to_vec(&self) -> Result<Vec<T::Native>> {
        self.0.to_vec_as()
    }

    /// The elements in row-major order, converted to `U`.
    ///
    /// # Errors
    /// If there is not enough memory, or the rules forbid the pair of types.
    pub fn to_vec_as<U: Scalar>(&self) -> Result<Vec<U>> {
        self.0.to_vec_as()
    }

    /// The elements in row-major order. A tensor that was made from a `Vec`, and is still all of
    /// it, in order and unshared, gives that `Vec` back without copying.
    ///
    /// # Errors
    /// If there is not enough memory.
    pub fn into_vec(self) -> Result<Vec<T::Native>> {
        let DynTensor { storage, layout, dtype, shift } = self.0;
        let storage = match Arc::try_unwrap(storage) {
            Ok(Storage::Host(buffer))
                if layout.is_contiguous(Order::RowMajor)
                    && layout.len() * size_of::<T>() == buffer.len() =>
            {
                match buffer.into_vec::<T>() {
                    Ok(vec) => return Ok(vec.into_iter().map(Scalar::from_element).collect()),
                    Err(buffer) => Arc::new(Storage::Host(buffer)),
                }
            }
            Ok(storage) => Arc::new(storage),
            Err(storage) => storage,
        };
        DynTensor { storage, layout, dtype, shift }.to_vec_as()
    }

    /// The only element.
    ///
    /// # Errors
    /// Unless there is exactly one.
    pub fn item(&self) -> Result<T::Native> {
        self.0.item()
    }

    /// Stores a flat slice into the elements in row-major order, converting by the plain rules.
    ///
    /// # Errors
    /// If the lengths differ, the rules forbid the pair of types, or copy on write fails.
    pub fn store<U: Scalar>(&mut self, src: &[U]) -> Result<()> {
        self.0.store(src)
    }

    /// A row-major tensor of the results of `f`, which is called in row-major order.
    ///
    /// # Errors
    /// If there is not enough memory.
    pub fn map<U: Scalar>(&self, mut f: impl FnMut(T::Native) -> U) -> Result<Tensor<U::Element>> {
        let results = self.view().into_iter().map(|&element| f(Scalar::from_element(element)));
        Tensor::collect(self.0.layout.packed(Order::RowMajor), results)
    }
}

impl<T: Element> TryFrom<DynTensor> for Tensor<T> {
    type Error = Error;

    /// Shares the storage if it can be borrowed. Elements that are on a device, misaligned, or open
    /// to a foreign writer are copied. Fails if the types differ, or that copy does.
    fn try_from(tensor: DynTensor) -> Result<Self> {
        check_dtype(T::DTYPE, tensor.dtype)?;
        if !tensor.is_shared() && Self::check(&tensor).is_ok() {
            return Ok(Self(tensor, PhantomData));
        }
        DynTensor::copy_of(
            &tensor.view(),
            Home::Host(None),
            Order::RowMajor,
            T::DTYPE,
            &Conversion::plain(),
        )
        .map(Self::wrap_new)
    }
}

impl<T> From<Tensor<T>> for DynTensor {
    fn from(tensor: Tensor<T>) -> Self {
        tensor.0
    }
}

impl<T> AsRef<DynTensor> for Tensor<T> {
    fn as_ref(&self) -> &DynTensor {
        &self.0
    }
}

impl<T: Element> Owner<T> for Tensor<T> {
    #[inline]
    fn lend(&self) -> View<'_, T> {
        self.view()
    }
}

/// Lets `&tensor` be the source of a [`CopyFrom`](restride_copy::CopyFrom) call, and nothing more.
impl<T: Element> Deref for Tensor<T> {
    type Target = View<'static, T, Held<Self>>;

    #[inline]
    fn deref(&self) -> &Self::Target {
        Held::view_of(self)
    }
}

/// Panics if the index has the wrong rank or is out of range.
impl<T: Element, I: AsRef<[usize]>> Index<I> for Tensor<T> {
    type Output = T;

    #[inline]
    #[track_caller]
    fn index(&self, index: I) -> &T {
        match self.0.layout.offset_of(index) {
            // SAFETY: T1 and T3.
            Ok(offset) => unsafe { &*self.base().add(offset) },
            Err(error) => panic!("{error}"),
        }
    }
}

/// Each use checks for copy on write, and panics if that fails. In a loop, index one
/// [`view_mut`](Tensor::view_mut).
impl<T: Element, I: AsRef<[usize]>> IndexMut<I> for Tensor<T> {
    #[track_caller]
    fn index_mut(&mut self, index: I) -> &mut T {
        match self.0.view_mut().and_then(|view| Ok(view.layout().offset_of(index)?)) {
            // SAFETY: T1 and T3, and the storage is now writable and this tensor's alone.
            Ok(offset) => unsafe { &mut *self.base().add(offset) },
            Err(error) => panic!("{error}"),
        }
    }
}

impl<T> LayoutOps for Tensor<T> {
    #[inline]
    fn layout(&self) -> &Layout {
        &self.0.layout
    }

    #[inline]
    fn layout_slot(&mut self) -> LayoutSlot<'_> {
        self.0.layout_slot()
    }
}

impl<T> RepeatOps for Tensor<T> {
    #[inline]
    fn repeat_slot(&mut self) -> RepeatSlot<'_> {
        self.0.repeat_slot()
    }
}

/// Tensors are equal when their shapes and values are, whatever their strides.
impl<T: Element> PartialEq for Tensor<T> {
    fn eq(&self, other: &Self) -> bool {
        self.view() == other.view()
    }
}
