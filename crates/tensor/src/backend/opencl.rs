//! Tensors on OpenCL devices.

use std::ffi::c_void;

use restride_dlpack::abi::{DLDevice, DLDeviceType};
use restride_dlpack::{DlpackError, Imported};
use restride_dtype::DType;
use restride_layout::Layout;
use restride_storage::opencl::{self, Buffer, OpenClError};

use super::Backend;
use crate::memory::Storage;
use crate::{Device, DynTensor, DynView, DynViewMut, Error, Result};

impl From<opencl::Device> for Device {
    fn from(device: opencl::Device) -> Self {
        Self::OpenCl(device)
    }
}

impl From<OpenClError> for Error {
    fn from(error: OpenClError) -> Self {
        Self::OpenCl(error)
    }
}

impl Backend for Buffer {
    fn device(&self) -> Device {
        self.device().clone().into()
    }

    fn is_writable(&self) -> bool {
        self.is_writable()
    }

    fn is_shared(&self) -> bool {
        self.is_shared()
    }

    fn share(&mut self) {
        self.share();
    }

    fn origin(&self) -> (usize, usize) {
        self.origin()
    }

    fn in_dlpack(&self) -> (*mut c_void, DLDevice) {
        let device_id = self.device().index().and_then(|index| index.try_into().ok()).unwrap_or(-1);
        (self.as_ptr(), DLDevice { device_type: DLDeviceType::OPENCL, device_id })
    }

    /// DLPack has no streams for OpenCL.
    unsafe fn hand_over(&self, _: Option<isize>) -> Result<()> {
        Ok(self.device().finish()?)
    }
}

/// # Safety
/// As for [`Device::allocate`].
pub unsafe fn allocate(device: &opencl::Device, len: usize, zeroed: bool) -> Result<Buffer> {
    // SAFETY: the caller's contract.
    Ok(if zeroed { Buffer::zeroed(device, len) } else { unsafe { Buffer::uninit(device, len) } }?)
}

pub fn import(imported: Imported) -> Result<(Box<dyn Backend>, Layout)> {
    let size = imported.dtype()?.size();
    let offset = imported.byte_offset();
    // Each library numbers devices in its own way, so this is only a hint.
    let index = usize::try_from(imported.device().device_id).unwrap_or(0);
    let shape = imported.layout().shape();
    let strides = imported.layout().strides();
    if imported.layout().is_empty() {
        let device = opencl::Device::open(index).or_else(|_| opencl::Device::open(0))?;
        return Ok((Box::new(Buffer::zeroed(&device, 0)?), Layout::row_major(shape)?));
    }
    let first = usize::try_from(offset).ok().filter(|offset| offset % size == 0);
    let first = first.ok_or(DlpackError::BadField {
        field: "a byte_offset between elements",
        value: offset.into(),
    })?;
    let layout = Layout::new(shape, strides, first / size)?;
    let mem = imported.data();
    let writable = imported.is_writable();
    // SAFETY: on this device DLPack's `data` is a `cl_mem`, which `Imported` keeps alive.
    let buffer = unsafe { Buffer::from_raw_mem(mem, index, writable, imported.into_managed()) }?;
    layout.check_fits(buffer.len() / size)?;
    Ok((Box::new(buffer), layout))
}

impl DynTensor {
    /// Views an OpenCL buffer through any layout.
    ///
    /// # Errors
    /// If an element would lie outside the buffer.
    pub fn from_opencl(buffer: Buffer, layout: Layout, dtype: DType) -> Result<Self> {
        layout.check_fits(buffer.len() / dtype.size())?;
        Ok(Self::new(Storage::Device(Box::new(buffer)), layout, dtype))
    }
}

impl<'a> DynView<'a> {
    /// The OpenCL buffer that the layout's offsets count into, for your own kernels to read.
    ///
    /// # Safety
    /// The buffer must not be written: other tensors may share it. To write, ask a [`DynViewMut`].
    pub unsafe fn opencl_buffer(&self) -> Option<&'a Buffer> {
        (self.memory.buffer()? as &dyn std::any::Any).downcast_ref()
    }
}

impl DynViewMut<'_> {
    /// The OpenCL buffer that the layout's offsets count into, for your own kernels to write.
    pub fn opencl_buffer(&mut self) -> Option<&Buffer> {
        // SAFETY: a mutable view has made sure that no other tensor sees a write unasked.
        unsafe { self.0.opencl_buffer() }
    }
}
