//! The methods of [`DynTensor`] and [`DynView`] that may copy elements.

use std::sync::Arc;

use restride_copy::Conversion;
use restride_dtype::{DType, Scalar};
use restride_layout::{LayoutOps, Order};
use restride_view::{View, ViewMut};

use crate::memory::Home;
use crate::transfer::transfer;
use crate::{Device, DynTensor, DynView, DynViewMut, Result};

impl DynView<'_> {
    /// A new row-major tensor of `dtype` on `device`, converted on its way there.
    ///
    /// ```
    /// use restride_tensor::copy::Conversion;
    /// use restride_tensor::dtype::DType;
    /// use restride_tensor::{Device, Tensor, TensorOps};
    ///
    /// let bytes = Tensor::from_nested([2u8, 4])?;
    /// let halves = bytes.as_dyn().convert_on(&Device::Cpu, DType::F16, &Conversion::affine(0.5, 0))?;
    /// assert_eq!(halves.to_vec_as::<f32>()?, [1.0, 2.0]);
    /// # Ok::<(), restride_tensor::Error>(())
    /// ```
    ///
    /// # Errors
    /// If the conversion is refused, the device has no room, or the transfer fails.
    pub fn convert_on(
        &self,
        device: &Device,
        dtype: DType,
        conversion: &Conversion,
    ) -> Result<DynTensor> {
        let home = if self.device() == *device { self.memory.home() } else { device.into() };
        DynTensor::copy_of(self, home, Order::RowMajor, dtype, conversion)
    }

    /// A copy of the elements, if writing `dst` could change them.
    pub(crate) fn copy_if_overlapping(&self, dst: &DynViewMut<'_>) -> Result<Option<DynTensor>> {
        let copy = || self.convert_on(&self.device(), self.dtype, &Conversion::plain());
        self.meets(&dst.0).then(copy).transpose()
    }
}

impl DynTensor {
    fn duplicate(&self, home: Home, order: Order) -> Result<Self> {
        Self::copy_of(&self.view(), home, order, self.dtype, &Conversion::plain())
    }

    /// Borrows the elements for writing.
    ///
    /// They are first copied to new row-major storage if anything else could see the write, if
    /// they are read-only, or if the layout repeats them.
    ///
    /// ```
    /// use restride_tensor::dtype::DType;
    /// use restride_tensor::DynTensor;
    ///
    /// let original = DynTensor::zeros([2], DType::U8)?;
    /// let mut changed = original.clone();
    /// changed.view_mut()?.fill(7)?;
    /// assert_eq!((original.to_vec_as::<u8>()?, changed.to_vec_as::<u8>()?), (vec![0, 0], vec![7, 7]));
    /// # Ok::<(), restride_tensor::Error>(())
    /// ```
    ///
    /// # Errors
    /// If that copy fails.
    pub fn view_mut(&mut self) -> Result<DynViewMut<'_>> {
        let exclusive = Arc::get_mut(&mut self.storage)
            .is_some_and(|own| own.is_writable() && !own.is_shared());
        if !exclusive || self.layout.may_overlap() {
            *self = self.duplicate(self.memory().home(), Order::RowMajor)?;
        }
        Ok(DynViewMut(self.view()))
    }

    /// Gives up copy on write for the storage, so that any number of writable exports can share it.
    ///
    /// It is copied first if another tensor holds it too. Read-only storage stays as it is.
    ///
    /// ```
    /// use restride_tensor::dtype::DType;
    /// use restride_tensor::DynTensor;
    ///
    /// assert!(DynTensor::zeros([2], DType::U8)?.into_shared()?.is_shared());
    /// # Ok::<(), restride_tensor::Error>(())
    /// ```
    ///
    /// # Errors
    /// If that copy fails.
    pub fn into_shared(mut self) -> Result<Self> {
        if self.is_shared() || !self.is_writable() {
            return Ok(self);
        }
        match Arc::get_mut(&mut self.storage) {
            Some(storage) => storage.share(),
            None => return self.duplicate(self.memory().home(), Order::RowMajor)?.into_shared(),
        }
        Ok(self)
    }

    /// A contiguous tensor in this order. It shares the storage if that already is one.
    ///
    /// ```
    /// use restride_tensor::dtype::DType;
    /// use restride_tensor::layout::{LayoutOps, Order};
    /// use restride_tensor::DynTensor;
    ///
    /// let columns = DynTensor::zeros([2, 3], DType::U8)?.transpose();
    /// assert_eq!(columns.to_contiguous(Order::RowMajor)?.strides(), [2, 1]);
    /// # Ok::<(), restride_tensor::Error>(())
    /// ```
    ///
    /// # Errors
    /// If the copy fails.
    pub fn to_contiguous(&self, order: Order) -> Result<Self> {
        if self.is_contiguous(order) {
            Ok(self.clone())
        } else {
            self.duplicate(self.memory().home(), order)
        }
    }

    /// The tensor on `device`. It shares the storage if it is there already, and otherwise moves
    /// only its own elements, into row-major order.
    ///
    /// ```
    /// use restride_tensor::dtype::DType;
    /// use restride_tensor::DynTensor;
    ///
    /// let tensor = DynTensor::ones([2], DType::U8)?;
    /// assert_eq!(tensor.to(&"cpu".parse()?)?.base_ptr(), tensor.base_ptr());
    /// # Ok::<(), restride_tensor::Error>(())
    /// ```
    ///
    /// # Errors
    /// If the device has no room, or the transfer fails.
    pub fn to(&self, device: &Device) -> Result<Self> {
        if self.device() == *device {
            Ok(self.clone())
        } else {
            self.duplicate(device.into(), Order::RowMajor)
        }
    }

    /// A new row-major tensor of `dtype` on `device`, converted on its way there.
    ///
    /// ```
    /// use restride_tensor::copy::Conversion;
    /// use restride_tensor::dtype::DType;
    /// use restride_tensor::{Device, DynTensor};
    ///
    /// let bytes = DynTensor::full([2], 4, DType::U8)?;
    /// let halves = bytes.convert_on(&Device::Cpu, DType::F16, &Conversion::affine(0.5, 0))?;
    /// assert_eq!(halves.to_vec_as::<f32>()?, [2.0, 2.0]);
    /// # Ok::<(), restride_tensor::Error>(())
    /// ```
    ///
    /// # Errors
    /// If the conversion is refused, the device has no room, or the transfer fails.
    pub fn convert_on(
        &self,
        device: &Device,
        dtype: DType,
        conversion: &Conversion,
    ) -> Result<Self> {
        self.view().convert_on(device, dtype, conversion)
    }

    /// The elements in row-major order, converted to `U`.
    ///
    /// ```
    /// use restride_tensor::dtype::DType;
    /// use restride_tensor::DynTensor;
    ///
    /// assert_eq!(DynTensor::ones([2], DType::F8E4M3Fn)?.to_vec_as::<f32>()?, [1.0, 1.0]);
    /// # Ok::<(), restride_tensor::Error>(())
    /// ```
    ///
    /// # Errors
    /// If there is not enough memory, or the rules forbid the pair of types.
    pub fn to_vec_as<U: Scalar>(&self) -> Result<Vec<U>> {
        match self.view().on_host() {
            // SAFETY: T1.
            Some(src) => Ok(unsafe { src.to_vec_as() }?),
            None => self.to(&Device::Cpu)?.to_vec_as(),
        }
    }

    /// The only element, converted to `U`.
    ///
    /// ```
    /// use restride_tensor::dtype::DType;
    /// use restride_tensor::DynTensor;
    ///
    /// assert_eq!(DynTensor::ones([1, 1], DType::F16)?.item::<f64>()?, 1.0);
    /// # Ok::<(), restride_tensor::Error>(())
    /// ```
    ///
    /// # Errors
    /// Unless there is exactly one element, and the rules allow the pair of types.
    pub fn item<U: Scalar>(&self) -> Result<U> {
        let mut item = [U::Element::default()];
        let dst = ViewMut::new(&mut item, self.shape())?;
        transfer(&self.view(), &mut dst.into(), &Conversion::plain())?;
        Ok(U::from_element(item[0]))
    }

    /// Stores a flat slice into the elements in row-major order, converting by the plain rules.
    ///
    /// ```
    /// use restride_tensor::dtype::DType;
    /// use restride_tensor::DynTensor;
    ///
    /// let mut tensor = DynTensor::zeros([2], DType::F16)?;
    /// tensor.store(&[1u8, 2])?;
    /// assert_eq!(tensor.to_vec_as::<f32>()?, [1.0, 2.0]);
    /// # Ok::<(), restride_tensor::Error>(())
    /// ```
    ///
    /// # Errors
    /// If the lengths differ, the rules forbid the pair of types, or copy on write fails.
    pub fn store<U: Scalar>(&mut self, src: &[U]) -> Result<()> {
        let src = DynView::from(View::new(src, self.shape())?);
        let plain = Conversion::plain();
        if Arc::get_mut(&mut self.storage).is_some() {
            return transfer(&src, &mut self.view_mut()?, &plain);
        }
        // Every element is replaced, so there is no need to copy the old ones first.
        *self = Self::copy_of(&src, self.memory().home(), Order::RowMajor, self.dtype, &plain)?;
        Ok(())
    }
}
