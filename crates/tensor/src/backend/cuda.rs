//! Tensors on CUDA devices.

use std::ffi::c_void;

use restride_dlpack::abi::{DLDevice, DLDeviceType};
use restride_dlpack::{DlpackError, Imported};
use restride_dtype::DType;
use restride_layout::Layout;
use restride_storage::cuda::{self, Buffer, CudaError};

use super::Backend;
use crate::memory::Storage;
use crate::{Device, DynTensor, DynView, DynViewMut, Error, Result};

impl From<cuda::Device> for Device {
    fn from(device: cuda::Device) -> Self {
        Self::Cuda(device)
    }
}

impl From<CudaError> for Error {
    fn from(error: CudaError) -> Self {
        Self::Cuda(error)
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

    /// All devices share one address space.
    fn origin(&self) -> (usize, usize) {
        (usize::MAX, self.as_ptr() as usize)
    }

    fn in_dlpack(&self) -> (*mut c_void, DLDevice) {
        let device_id = self.device().index() as i32;
        (self.as_ptr() as *mut c_void, DLDevice { device_type: DLDeviceType::CUDA, device_id })
    }

    unsafe fn hand_over(&self, stream: Option<isize>) -> Result<()> {
        Ok(match stream {
            None | Some(-1) => self.lend(stream.is_none()),
            // SAFETY: the caller's contract.
            Some(stream @ 1..) => unsafe { self.lend_on(stream as usize) },
            Some(stream) => {
                return Err(DlpackError::BadField { field: "stream", value: stream as i128 }.into());
            }
        }?)
    }
}

/// # Safety
/// As for [`Device::allocate`].
pub unsafe fn allocate(device: &cuda::Device, len: usize, zeroed: bool) -> Result<Buffer> {
    // SAFETY: the caller's contract.
    Ok(if zeroed { Buffer::zeroed(device, len) } else { unsafe { Buffer::uninit(device, len) } }?)
}

/// Whether managed memory is used on its device, as a producer that has a current stream uses it.
pub fn takes_managed(imported: &Imported) -> bool {
    let opens = |index| cuda::Device::open(index).is_ok();
    imported.work_stream().is_some() && imported.device().device_id.try_into().is_ok_and(opens)
}

pub fn import(imported: Imported) -> Result<(Box<dyn Backend>, Layout)> {
    let size = imported.dtype()?.size();
    let at = imported.device();
    let index =
        usize::try_from(at.device_id).map_err(|_| DlpackError::UnsupportedDevice { device: at })?;
    let mut device = cuda::Device::open(index)?;
    if imported.stream().is_some_and(|stream| stream != 1) {
        // Nothing vouches for that handle.
        device.finish()?;
    }
    if let Some(stream) = imported.work_stream() {
        // SAFETY: a producer's current stream stays live while its thread is in our call.
        device = unsafe { device.following(move || stream.current(at)) };
    }
    let layout = imported.layout().clone();
    let writable = imported.is_writable();
    let first = (imported.data() as u64).wrapping_add(imported.byte_offset());
    let start = first.wrapping_sub((layout.offset() * size) as u64);
    let len = layout.span().end * size;
    // SAFETY: `Imported` vouches for the bytes for as long as its owner lives. By the protocol they
    // are ready on the producer's current stream if it has one, and otherwise on the default stream.
    let buffer =
        unsafe { Buffer::from_raw_parts(&device, start, len, writable, imported.into_managed()) };
    Ok((Box::new(buffer), layout))
}

impl DynTensor {
    /// Views a CUDA buffer, which need not be aligned, through any layout.
    ///
    /// # Errors
    /// If an element would lie outside the buffer.
    pub fn from_cuda(buffer: Buffer, layout: Layout, dtype: DType) -> Result<Self> {
        layout.check_fits(buffer.len() / dtype.size())?;
        Ok(Self::new(Storage::Device(Box::new(buffer)), layout, dtype))
    }
}

impl<'a> DynView<'a> {
    /// The CUDA buffer that the layout's offsets count into, for your own kernels to read.
    ///
    /// # Safety
    /// The buffer must not be written: other tensors may share it. To write, ask a [`DynViewMut`].
    pub unsafe fn cuda_buffer(&self) -> Option<&'a Buffer> {
        (self.memory.buffer()? as &dyn std::any::Any).downcast_ref()
    }
}

impl DynViewMut<'_> {
    /// The CUDA buffer that the layout's offsets count into, for your own kernels to write.
    pub fn cuda_buffer(&mut self) -> Option<&Buffer> {
        // SAFETY: a mutable view has made sure that no other tensor sees a write unasked.
        unsafe { self.0.cuda_buffer() }
    }
}
