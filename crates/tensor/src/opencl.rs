//! Tensors on OpenCL devices: transfers, and DLPack import.
//!
//! A transfer packs a view on the side where it lives, so only its own elements cross the bus.

use std::ptr::{self, NonNull};

use restride_copy::opencl::{self as engine, Buffer, Operand};
use restride_copy::{Conversion, Direction};
use restride_dlpack::abi::{DLDevice, DLDeviceType};
use restride_dlpack::{DlpackError, Imported};
use restride_dtype::DType;
use restride_layout::{Layout, LayoutOps, Order};

use crate::memory::{Home, Memory, Storage, byte_len};
use crate::{Device, DynTensor, DynView, DynViewMut, Error, Result, TensorOps};

fn operand<'a>(view: &'a DynView<'_>) -> Result<Operand<'a>> {
    match view.memory {
        Memory::Device(buffer) => Ok(Operand::new(buffer, &view.layout, view.dtype)?),
        Memory::Host { .. } => Err(Error::DeviceMismatch {
            expected: "an OpenCL device".into(),
            actual: Device::Cpu.to_string(),
        }),
    }
}

/// A copy with at least one side on a device.
pub fn transfer(src: &DynView<'_>, dst: &DynView<'_>, conversion: &Conversion) -> Result<()> {
    if src.device() == dst.device() {
        return Ok(engine::copy(operand(src)?, operand(dst)?, conversion)?);
    }
    let verbatim =
        src.dtype == dst.dtype && src.shape() == dst.shape() && *conversion == Conversion::plain();
    if let (Memory::Device(buffer), Memory::Host { base, .. }) = (src.memory, dst.memory)
        && verbatim
        && dst.is_contiguous(Order::RowMajor)
    {
        if !src.is_contiguous(Order::RowMajor) {
            return transfer(&src.to_tensor()?.view(), dst, conversion);
        }
        let size = src.dtype.size();
        let bytes = ptr::slice_from_raw_parts_mut(
            base.wrapping_add(dst.layout.offset() * size),
            dst.len() * size,
        );
        // SAFETY: the destination is contiguous, so these bytes are its elements.
        return Ok(unsafe { buffer.read_raw(src.layout.offset() * size, bytes) }?);
    }
    // Only one of each broadcast element crosses. The conversion then happens where it arrives.
    let arrived = cross(&src.without_repeats()?, dst.memory.home())?;
    DynViewMut(dst.clone())
        .convert_from(&restride_layout::RepeatOps::broadcast_to(arrived, src.shape())?, conversion)
}

/// A row-major copy of `src` in another kind of memory.
pub fn cross(src: &DynView<'_>, home: Home) -> Result<DynTensor> {
    let to_host = || {
        DynTensor::copy_of(src, Home::Host(None), Order::RowMajor, src.dtype, &Conversion::plain())
    };
    match (src.memory, home) {
        (_, Home::Host(_)) => to_host(),
        (Memory::Host { base, .. }, Home::Device(device)) if src.is_contiguous(Order::RowMajor) => {
            let first = NonNull::new(base.wrapping_add(src.layout.offset() * src.dtype.size()))
                .unwrap_or(NonNull::dangling());
            // SAFETY: the source is contiguous, so these bytes are its elements.
            let buffer = unsafe {
                Buffer::from_host_raw(
                    &device,
                    NonNull::slice_from_raw_parts(first, byte_len(&src.layout, src.dtype)?),
                )
            }?;
            Ok(DynTensor::new(
                Storage::Device(buffer),
                src.layout.packed(Order::RowMajor),
                src.dtype,
            ))
        }
        (_, home) => cross(&to_host()?.view(), home),
    }
}

pub fn move_indexed(
    direction: Direction,
    src: &DynView<'_>,
    indices: &DynView<'_>,
    axis: usize,
    dst: &DynView<'_>,
) -> Result<()> {
    Ok(engine::move_indexed(direction, operand(src)?, operand(indices)?, axis, operand(dst)?)?)
}

pub fn dlpack_device(device: &engine::Device) -> DLDevice {
    DLDevice {
        device_type: DLDeviceType::OPENCL,
        device_id: device.index().and_then(|index| index.try_into().ok()).unwrap_or(-1),
    }
}

pub fn import(imported: Imported) -> Result<DynTensor> {
    let (dtype, device, offset) = (imported.dtype()?, imported.device(), imported.byte_offset());
    let index =
        usize::try_from(device.device_id).map_err(|_| DlpackError::UnsupportedDevice { device })?;
    let (shape, strides) = (imported.layout().shape(), imported.layout().strides());
    if imported.layout().is_empty() {
        return DynTensor::zeros_on(shape, dtype, &engine::Device::open(index)?.into());
    }
    let first = usize::try_from(offset).ok().filter(|offset| offset % dtype.size() == 0);
    let first = first.ok_or(DlpackError::BadField {
        field: "a byte_offset between elements",
        value: offset.into(),
    })?;
    let (layout, mem, writable) = (
        Layout::new(shape, strides, first / dtype.size())?,
        imported.data(),
        imported.is_writable(),
    );
    // SAFETY: on this device DLPack's `data` is a `cl_mem`, which `Imported` keeps alive.
    DynTensor::from_opencl(
        unsafe { Buffer::from_raw_mem(mem, index, writable, imported.into_managed()) }?,
        layout,
        dtype,
    )
}

impl DynTensor {
    /// Views a device buffer through any layout.
    ///
    /// # Errors
    /// If an element would lie outside the buffer.
    pub fn from_opencl(buffer: Buffer, layout: Layout, dtype: DType) -> Result<Self> {
        layout.check_fits(buffer.len() / dtype.size())?;
        Ok(Self::new(Storage::Device(buffer), layout, dtype))
    }
}

impl<'a> DynView<'a> {
    /// The device buffer that the layout's offsets count into, for your own kernels to read.
    ///
    /// # Safety
    /// The buffer must not be written: other tensors may share it. To write, ask a [`DynViewMut`].
    pub unsafe fn opencl_buffer(&self) -> Option<&'a Buffer> {
        match self.memory {
            Memory::Device(buffer) => Some(buffer),
            Memory::Host { .. } => None,
        }
    }
}

impl DynViewMut<'_> {
    /// The device buffer that the layout's offsets count into, for your own kernels to write.
    pub fn opencl_buffer(&mut self) -> Option<&Buffer> {
        // SAFETY: a mutable view has made sure that no other tensor sees a write unasked.
        unsafe { self.0.opencl_buffer() }
    }
}
