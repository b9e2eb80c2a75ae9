//! Host and device memory under one name: owned, borrowed, and yet to be allocated.

use std::sync::Arc;

use restride_dtype::DType;
use restride_layout::Layout;
use restride_storage::{AllocError, Allocator, Buffer};

use crate::backend::Backend;
use crate::{Device, Result};

#[derive(Debug)]
pub enum Storage {
    Host(Buffer),
    Device(Box<dyn Backend>),
}

impl Storage {
    pub fn is_writable(&self) -> bool {
        match self {
            Self::Host(buffer) => buffer.is_writable(),
            Self::Device(buffer) => buffer.is_writable(),
        }
    }

    /// Whether something other than the tensors that hold it may write it.
    pub fn is_shared(&self) -> bool {
        match self {
            Self::Host(buffer) => buffer.is_shared(),
            Self::Device(buffer) => buffer.is_shared(),
        }
    }

    pub fn share(&mut self) {
        match self {
            Self::Host(buffer) => buffer.share(),
            Self::Device(buffer) => buffer.share(),
        }
    }
}

/// What a layout's offsets count from.
#[derive(Clone, Copy)]
pub enum Memory<'a> {
    Host { base: *mut u8, gaps_readable: bool, allocator: Option<&'a Arc<dyn Allocator>> },
    Device(&'a dyn Backend),
}

impl<'a> Memory<'a> {
    /// The buffer, if it is on a device.
    pub fn buffer(self) -> Option<&'a dyn Backend> {
        match self {
            Self::Host { .. } => None,
            Self::Device(buffer) => Some(buffer),
        }
    }

    /// Where a copy goes unless it is told otherwise: the same device, or the same allocator.
    pub fn home(self) -> Home {
        match self {
            Self::Host { allocator, .. } => Home::Host(allocator.cloned()),
            Self::Device(buffer) => Home::Device(buffer.device()),
        }
    }
}

/// Where to allocate.
#[derive(Clone)]
pub enum Home {
    Host(Option<Arc<dyn Allocator>>),
    /// Never the host.
    Device(Device),
}

impl Home {
    pub fn device(self) -> Device {
        match self {
            Self::Host(_) => Device::Cpu,
            Self::Device(device) => device,
        }
    }
}

impl From<&Device> for Home {
    fn from(device: &Device) -> Self {
        if *device == Device::Cpu { Self::Host(None) } else { Self::Device(device.clone()) }
    }
}

/// The bytes that a packed layout takes.
pub fn byte_len(layout: &Layout, dtype: DType) -> Result<usize> {
    let bytes = layout.len() as u128 * dtype.size() as u128;
    Ok(isize::try_from(bytes).map_err(|_| AllocError::new(bytes))? as usize)
}
