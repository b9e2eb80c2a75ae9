//! Tensors to and from DLPack, with any strides and no copy.

use restride_dlpack::abi::DLDevice;
use restride_dlpack::{Description, DlpackError, Exportable, Geometry, Imported, Managed};
use restride_storage::Buffer;

use crate::memory::{Memory, Storage};
use crate::{Device, DynTensor, Result, Tensor, TensorOps};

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
            #[cfg(feature = "opencl")]
            Memory::Device(buffer) => buffer.as_ptr(),
        };
        Description::new(data, self.tensor.dtype, Geometry::Strided(&self.tensor.layout))
            .with_device(self.tensor.dlpack_device())
            .with_read_only(self.read_only)
            .with_copied(self.copied)
    }
}

impl Export {
    fn finish(self) -> Result<Managed> {
        #[cfg(feature = "opencl")]
        if let Memory::Device(buffer) = self.tensor.memory() {
            buffer.device().finish()?;
        }
        Ok(Managed::export(self)?)
    }
}

impl DynTensor {
    /// Views an imported tensor without copying. The result [is shared](Self::is_shared), so it
    /// can be sliced, copied and exported again, and a safe write copies it first.
    ///
    /// # Errors
    /// If restride cannot read its device or its element type.
    #[inline]
    pub fn from_dlpack(imported: Imported) -> Result<Self> {
        #[cfg(feature = "opencl")]
        if imported.device().device_type == restride_dlpack::abi::DLDeviceType::OPENCL {
            return crate::opencl::import(imported);
        }
        let (dtype, bytes) = (imported.dtype()?, imported.host_bytes()?);
        let (layout, writable) = (imported.layout().clone(), imported.is_writable());
        // SAFETY: `Imported` vouches for the bytes for as long as its owner lives.
        let buffer = unsafe {
            Buffer::from_raw_parts(bytes.cast(), bytes.len(), writable, imported.into_managed())
        };
        Ok(Self::new(Storage::Host(buffer), layout, dtype))
    }

    /// Where the elements live, in DLPack's terms.
    pub fn dlpack_device(&self) -> DLDevice {
        match self.memory() {
            Memory::Host { .. } => DLDevice::CPU,
            #[cfg(feature = "opencl")]
            Memory::Device(buffer) => crate::opencl::dlpack_device(buffer.device()),
        }
    }

    /// Exports the tensor, writable unless its storage is read-only.
    ///
    /// As in [`into_shared`](Self::into_shared), it is copied only if another tensor would
    /// otherwise see the consumer's writes.
    ///
    /// # Errors
    /// If that copy fails, or the device does.
    pub fn into_dlpack(self) -> Result<Managed> {
        let tensor = self.into_shared()?;
        Export { read_only: !tensor.is_writable(), tensor, copied: false }.finish()
    }

    /// Exports the tensor read-only, and never copies it.
    ///
    /// # Errors
    /// If the device fails.
    pub fn to_dlpack_read_only(&self) -> Result<Managed> {
        Export { tensor: self.clone(), read_only: true, copied: false }.finish()
    }

    /// Exports a row-major copy, flagged as one, on the host or on the tensor's own device. On the
    /// host it is 64-byte aligned.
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
    /// As [`DynTensor::into_dlpack`].
    ///
    /// # Errors
    /// If the storage must be copied, and that fails.
    pub fn into_dlpack(self) -> Result<Managed> {
        self.0.into_dlpack()
    }
}
