//! Tensors to and from DLPack, with any strides and no copy.

use restride_dlpack::abi::DLDevice;
use restride_dlpack::{Description, DlpackError, Exportable, Geometry, Imported, Managed};
use restride_storage::Buffer;

use crate::memory::{Memory, Storage};
use crate::{Device, DynTensor, Result, Tensor, TensorOps, backend};

struct Export {
    tensor: DynTensor,
    read_only: bool,
    copied: bool,
}

// SAFETY: T1, and the tensor keeps its storage alive. A writable export is made only of storage
// that is writable and shared, which nothing borrows.
unsafe impl Exportable for Export {
    fn describe(&mut self) -> Description<'_> {
        let data = match self.tensor.memory() {
            Memory::Host { base, .. } => base.cast(),
            Memory::Device(buffer) => buffer.in_dlpack().0,
        };
        Description::new(data, self.tensor.dtype, Geometry::Strided(&self.tensor.layout))
            .with_device(self.tensor.dlpack_device())
            .with_read_only(self.read_only)
            .with_copied(self.copied)
    }
}

impl Export {
    /// # Safety
    /// A stream must be as [`DynTensor::into_dlpack_on`] says.
    unsafe fn finish_on(self, stream: Option<isize>) -> Result<Managed> {
        if let Some(buffer) = self.tensor.memory().buffer() {
            // SAFETY: the caller's contract.
            unsafe { buffer.hand_over(stream) }?;
        }
        Ok(Managed::export(self)?)
    }

    fn finish(self) -> Result<Managed> {
        // SAFETY: there is no stream.
        unsafe { self.finish_on(None) }
    }
}

impl DynTensor {
    /// Views an imported tensor without copying. The result [is shared](Self::is_shared), so it
    /// can be sliced, copied and exported again, and a safe write copies it first.
    ///
    /// ```
    /// use restride_tensor::dlpack::Imported;
    /// use restride_tensor::{DynTensor, Tensor};
    ///
    /// let exported = Tensor::from_nested([1, 2])?.into_dlpack()?;
    /// assert_eq!(DynTensor::from_dlpack(Imported::new(exported)?)?.to_vec_as::<i32>()?, [1, 2]);
    /// # Ok::<(), restride_tensor::Error>(())
    /// ```
    ///
    /// # Errors
    /// If restride cannot read its device or its element type.
    #[inline]
    pub fn from_dlpack(imported: Imported) -> Result<Self> {
        if !backend::is_on_host(&imported) {
            let dtype = imported.dtype()?;
            let (buffer, layout) = backend::import(imported)?;
            return Ok(Self::new(Storage::Device(buffer), layout, dtype));
        }
        backend::settle(&imported)?;
        let dtype = imported.dtype()?;
        let bytes = imported.host_bytes()?;
        let layout = imported.layout().clone();
        let writable = imported.is_writable();
        // SAFETY: `Imported` vouches for the bytes for as long as its owner lives.
        let buffer = unsafe {
            Buffer::from_raw_parts(bytes.cast(), bytes.len(), writable, imported.into_managed())
        };
        Ok(Self::new(Storage::Host(buffer), layout, dtype))
    }

    /// Where the elements live, in DLPack's terms.
    ///
    /// ```
    /// use restride_tensor::dlpack::abi::DLDevice;
    /// use restride_tensor::dtype::DType;
    /// use restride_tensor::DynTensor;
    ///
    /// assert_eq!(DynTensor::zeros([2], DType::U8)?.dlpack_device(), DLDevice::CPU);
    /// # Ok::<(), restride_tensor::Error>(())
    /// ```
    pub fn dlpack_device(&self) -> DLDevice {
        self.memory().buffer().map_or(DLDevice::CPU, |buffer| buffer.in_dlpack().1)
    }

    /// Exports the tensor, writable unless its storage is read-only.
    ///
    /// As in [`into_shared`](Self::into_shared), it is copied only if another tensor would
    /// otherwise see the consumer's writes. On a device, this waits until the elements are ready.
    ///
    /// ```
    /// use restride_tensor::dlpack::Imported;
    /// use restride_tensor::dtype::DType;
    /// use restride_tensor::DynTensor;
    ///
    /// assert!(Imported::new(DynTensor::zeros([2], DType::U8)?.into_dlpack()?)?.is_writable());
    /// # Ok::<(), restride_tensor::Error>(())
    /// ```
    ///
    /// # Errors
    /// If that copy fails, or the device does.
    pub fn into_dlpack(self) -> Result<Managed> {
        let tensor = self.into_shared()?;
        Export { read_only: !tensor.is_writable(), tensor, copied: false }.finish()
    }

    /// Exports the tensor through DLPack for a consumer that names its CUDA stream. That stream
    /// waits for queued work, and the host does not. Other devices have no streams.
    ///
    /// # Errors
    /// As for `into_dlpack`, or on CUDA if the stream is 0 or under -1.
    ///
    /// # Safety
    /// On CUDA, `stream` must be a live `CUstream`, 1 for the legacy default stream, 2 for the
    /// thread's own, or -1 for a consumer that sees to the order itself.
    pub unsafe fn into_dlpack_on(self, stream: isize) -> Result<Managed> {
        let tensor = self.into_shared()?;
        let export = Export { read_only: !tensor.is_writable(), tensor, copied: false };
        // SAFETY: the caller's contract.
        unsafe { export.finish_on(Some(stream)) }
    }

    /// Exports the tensor read-only, and never copies it.
    ///
    /// ```
    /// use restride_tensor::dlpack::Imported;
    /// use restride_tensor::dtype::DType;
    /// use restride_tensor::DynTensor;
    ///
    /// let tensor = DynTensor::zeros([2], DType::U8)?;
    /// assert!(!Imported::new(tensor.to_dlpack_read_only()?)?.is_writable());
    /// # Ok::<(), restride_tensor::Error>(())
    /// ```
    ///
    /// # Errors
    /// If the device fails.
    pub fn to_dlpack_read_only(&self) -> Result<Managed> {
        Export { tensor: self.clone(), read_only: true, copied: false }.finish()
    }

    /// Exports a row-major copy, flagged as one, on the host or on the tensor's own device. On the
    /// host it is 64-byte aligned.
    ///
    /// ```
    /// use restride_tensor::dlpack::Imported;
    /// use restride_tensor::dlpack::abi::DLDevice;
    /// use restride_tensor::dtype::DType;
    /// use restride_tensor::DynTensor;
    ///
    /// let tensor = DynTensor::zeros([2], DType::U8)?;
    /// assert!(Imported::new(tensor.to_dlpack_copy(DLDevice::CPU)?)?.is_copied());
    /// # Ok::<(), restride_tensor::Error>(())
    /// ```
    ///
    /// # Errors
    /// If `device` is any other, or the copy fails.
    pub fn to_dlpack_copy(&self, device: DLDevice) -> Result<Managed> {
        let copy = match device {
            own if own == self.dlpack_device() => self.to_tensor()?,
            DLDevice::CPU => self.to(&Device::Cpu)?,
            device => return Err(DlpackError::UnsupportedDevice { device }.into()),
        };
        Export { tensor: copy.into_shared()?, read_only: false, copied: true }.finish()
    }
}

impl<T> Tensor<T> {
    /// Exports the tensor for writing. It is copied first only if another tensor holds its storage.
    ///
    /// ```
    /// use restride_tensor::dlpack::Imported;
    /// use restride_tensor::layout::LayoutOps;
    /// use restride_tensor::Tensor;
    ///
    /// let exported = Tensor::from_nested([[1, 2], [3, 4]])?.transpose().into_dlpack()?;
    /// assert_eq!(Imported::new(exported)?.layout().strides(), [1, 2]);
    /// # Ok::<(), restride_tensor::Error>(())
    /// ```
    ///
    /// # Errors
    /// If the storage must be copied, and that fails.
    pub fn into_dlpack(self) -> Result<Managed> {
        self.0.into_dlpack()
    }
}
