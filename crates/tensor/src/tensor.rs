use std::marker::PhantomData;
use std::ops::{Index, IndexMut};
use std::sync::Arc;

use restride_copy::Conversion;
use restride_dtype::{Element, Scalar};
use restride_layout::{Layout, LayoutOps, LayoutSlot, Order, RepeatOps, RepeatSlot};
use restride_view::{AsView, Iter, View, ViewError, ViewMut};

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
    /// ```
    /// use restride_tensor::dtype::DType;
    /// use restride_tensor::{DynTensor, Tensor};
    ///
    /// let shared = DynTensor::ones([2], DType::U8)?.into_shared()?;
    /// // SAFETY: nobody else has the storage, so nobody writes it.
    /// assert_eq!(unsafe { Tensor::<u8>::from_dyn_unchecked(shared) }?.as_slice(), Some(&[1, 1][..]));
    /// # Ok::<(), restride_tensor::Error>(())
    /// ```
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
    ///
    /// ```
    /// use restride_tensor::layout::{LayoutOps, s};
    /// use restride_tensor::Tensor;
    ///
    /// let matrix = Tensor::from_nested([[1, 2], [3, 4]])?;
    /// assert!(matrix.view().slice(s![.., 1])?.iter().eq(&[2, 4]));
    /// # Ok::<(), restride_tensor::Error>(())
    /// ```
    #[inline]
    pub fn view(&self) -> View<'_, T> {
        // SAFETY: T1 and T3. They cover the whole span, so the gaps can be lent as well.
        let span = unsafe { std::slice::from_raw_parts(self.base(), self.0.layout.span().end) };
        View::with_layout(span, self.0.layout.clone()).expect("the slice is the layout's span")
    }

    /// Borrows the elements for writing, copying them first as [`DynTensor::view_mut`] does.
    ///
    /// ```
    /// use restride_tensor::Tensor;
    ///
    /// let mut line = Tensor::from_nested([1, 2, 3])?;
    /// line.view_mut()?.iter_mut().for_each(|x| *x *= 10);
    /// assert_eq!(line.to_vec()?, [10, 20, 30]);
    /// # Ok::<(), restride_tensor::Error>(())
    /// ```
    ///
    /// # Errors
    /// If that copy fails.
    pub fn view_mut(&mut self) -> Result<ViewMut<'_, T>> {
        self.0.view_mut()?;
        // SAFETY: T1 and T3, and the storage is now writable and this tensor's alone.
        let span = unsafe { std::slice::from_raw_parts_mut(self.base(), self.0.layout.span().end) };
        Ok(ViewMut::with_layout(span, self.0.layout.clone())?)
    }

    /// The elements as a slice, if they are contiguous and in row-major order.
    ///
    /// ```
    /// use restride_tensor::layout::LayoutOps;
    /// use restride_tensor::Tensor;
    ///
    /// let matrix = Tensor::from_nested([[1, 2], [3, 4]])?;
    /// assert_eq!(matrix.as_slice(), Some(&[1, 2, 3, 4][..]));
    /// assert_eq!(matrix.transpose().as_slice(), None);
    /// # Ok::<(), restride_tensor::Error>(())
    /// ```
    pub fn as_slice(&self) -> Option<&[T]> {
        self.view().as_slice()
    }

    /// Iterates over the elements in row-major order.
    ///
    /// ```
    /// use restride_tensor::Tensor;
    ///
    /// assert_eq!(Tensor::from_nested([[1, 2], [3, 4]])?.iter().sum::<i32>(), 10);
    /// # Ok::<(), restride_tensor::Error>(())
    /// ```
    pub fn iter(&self) -> Iter<'_, T> {
        self.view().into_iter()
    }

    /// The element at `index`.
    ///
    /// ```
    /// use restride_tensor::Tensor;
    ///
    /// let line = Tensor::from_nested([1, 2])?;
    /// assert_eq!(line.get([1])?, &2);
    /// assert!(line.get([2]).is_err());
    /// # Ok::<(), restride_tensor::Error>(())
    /// ```
    ///
    /// # Errors
    /// If the index has the wrong rank or is out of range.
    pub fn get(&self, index: impl AsRef<[usize]>) -> Result<&T> {
        Ok(self.view().get(index)?)
    }

    /// A contiguous tensor in this order. It shares the storage if that already is one.
    ///
    /// ```
    /// use restride_tensor::layout::{LayoutOps, Order};
    /// use restride_tensor::Tensor;
    ///
    /// let matrix = Tensor::from_nested([[1, 2], [3, 4]])?;
    /// assert_eq!(matrix.to_contiguous(Order::ColumnMajor)?.strides(), [1, 2]);
    /// # Ok::<(), restride_tensor::Error>(())
    /// ```
    ///
    /// # Errors
    /// If there is not enough memory.
    pub fn to_contiguous(&self, order: Order) -> Result<Self> {
        Ok(Self(self.0.to_contiguous(order)?, PhantomData))
    }

    /// The tensor on `device`, as [`DynTensor::to`] gives it.
    ///
    /// ```
    /// use restride_tensor::{Device, Tensor};
    ///
    /// let device: Device = "cpu".parse()?; // or "cuda", or "opencl"
    /// assert_eq!(Tensor::scalar(1).to(&device)?.device(), device);
    /// # Ok::<(), restride_tensor::Error>(())
    /// ```
    ///
    /// # Errors
    /// If the device has no room, or the transfer fails.
    pub fn to(&self, device: &Device) -> Result<DynTensor> {
        self.0.to(device)
    }

    /// The elements in row-major order.
    ///
    /// ```
    /// use restride_tensor::layout::LayoutOps;
    /// use restride_tensor::Tensor;
    ///
    /// assert_eq!(Tensor::from_nested([[1, 2], [3, 4]])?.transpose().to_vec()?, [1, 3, 2, 4]);
    /// # Ok::<(), restride_tensor::Error>(())
    /// ```
    ///
    /// # Errors
    /// If there is not enough memory.
    pub fn to_vec(&self) -> Result<Vec<T::Native>> {
        self.0.to_vec_as()
    }

    /// The elements in row-major order, converted to `U`.
    ///
    /// ```
    /// use restride_tensor::Tensor;
    ///
    /// assert_eq!(Tensor::from_nested([1, 2])?.to_vec_as::<f64>()?, [1.0, 2.0]);
    /// # Ok::<(), restride_tensor::Error>(())
    /// ```
    ///
    /// # Errors
    /// If there is not enough memory, or the rules forbid the pair of types.
    pub fn to_vec_as<U: Scalar>(&self) -> Result<Vec<U>> {
        self.0.to_vec_as()
    }

    /// The elements in row-major order. A tensor that was made from a `Vec`, and is still all of
    /// it, in order and unshared, gives that `Vec` back without copying.
    ///
    /// ```
    /// use restride_tensor::Tensor;
    ///
    /// let data = vec![1, 2, 3, 4];
    /// let address = data.as_ptr();
    /// assert_eq!(Tensor::from_vec(data, [2, 2])?.into_vec()?.as_ptr(), address);
    /// # Ok::<(), restride_tensor::Error>(())
    /// ```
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
    /// ```
    /// use restride_tensor::Tensor;
    ///
    /// assert_eq!(Tensor::from_nested([[7u8]])?.item()?, 7);
    /// # Ok::<(), restride_tensor::Error>(())
    /// ```
    ///
    /// # Errors
    /// Unless there is exactly one.
    pub fn item(&self) -> Result<T::Native> {
        self.0.item()
    }

    /// Stores a flat slice into the elements in row-major order, converting by the plain rules.
    ///
    /// ```
    /// use restride_tensor::Tensor;
    ///
    /// let mut line = Tensor::<f32>::zeros([2])?;
    /// line.store(&[1u8, 2])?;
    /// assert_eq!(line.to_vec()?, [1.0, 2.0]);
    /// # Ok::<(), restride_tensor::Error>(())
    /// ```
    ///
    /// # Errors
    /// If the lengths differ, the rules forbid the pair of types, or copy on write fails.
    pub fn store<U: Scalar>(&mut self, src: &[U]) -> Result<()> {
        self.0.store(src)
    }

    /// A row-major tensor of the results of `f`, which is called in row-major order.
    ///
    /// ```
    /// use restride_tensor::Tensor;
    ///
    /// assert_eq!(Tensor::from_nested([1, -2])?.map(|x| x > 0)?.to_vec()?, [true, false]);
    /// # Ok::<(), restride_tensor::Error>(())
    /// ```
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

impl<T: Element> AsView for Tensor<T> {
    type Element = T;

    #[inline]
    fn as_view(&self) -> View<'_, T> {
        self.view()
    }
}

impl<'a, T: Element> IntoIterator for &'a Tensor<T> {
    type Item = &'a T;
    type IntoIter = Iter<'a, T>;

    fn into_iter(self) -> Iter<'a, T> {
        self.iter()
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
