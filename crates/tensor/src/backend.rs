//! The one seam between tensors and devices.
//!
//! A kind of device is a file in `backend/` that implements [`Backend`] for its buffers, and a line
//! in each list here. The rest of the crate sees a [`Device`] and a `dyn Backend`.

#[cfg(feature = "cuda")]
mod cuda;
#[cfg(any(feature = "cuda", feature = "opencl"))]
mod engine;
#[cfg(feature = "opencl")]
mod opencl;

use std::any::Any;
use std::ffi::c_void;
use std::fmt;
use std::str::FromStr;

use restride_copy::{Blocks, Conversion, Direction, RawDestination, RawSource};
use restride_dlpack::abi::{DLDevice, DLDeviceType};
use restride_dlpack::{DlpackError, Imported};
use restride_dtype::DType;
use restride_layout::Layout;

use crate::{Error, Result};

/// Bytes on a device.
pub trait Backend: Engine + Any + fmt::Debug + Send + Sync {
    fn device(&self) -> Device;

    fn is_writable(&self) -> bool;

    fn is_shared(&self) -> bool;

    fn share(&mut self);

    /// A number for the address space or allocation, which is not 0, and where in it they start.
    fn origin(&self) -> (usize, usize);

    /// DLPack's `data` and `device`.
    fn in_dlpack(&self) -> (*mut c_void, DLDevice);

    /// Makes the bytes ready for the consumer of an export. Without a stream, that is to wait.
    ///
    /// # Safety
    /// A stream must be as [`DynTensor::into_dlpack_on`](crate::DynTensor::into_dlpack_on) says.
    unsafe fn hand_over(&self, stream: Option<isize>) -> Result<()>;
}

/// Elements in a device's buffer.
#[derive(Clone, Copy)]
#[cfg_attr(not(any(feature = "cuda", feature = "opencl")), allow(dead_code))]
pub struct OnDevice<'a> {
    pub buffer: &'a dyn Backend,
    pub layout: &'a Layout,
    pub dtype: DType,
}

/// The copies of a kind of device. Every operand that is on a device must be on this one.
pub trait Engine {
    fn copy(&self, src: OnDevice<'_>, dst: OnDevice<'_>, conversion: &Conversion) -> Result<()>;

    fn move_indexed(&self, way: Direction, operands: [OnDevice<'_>; 3], axis: usize) -> Result<()>;

    /// The operands are the source, the values and the scales.
    fn quantize(&self, blocks: &Blocks, operands: [OnDevice<'_>; 3]) -> Result<()>;

    /// The operands are the values, the scales and the destination.
    fn dequantize(&self, blocks: &Blocks, operands: [OnDevice<'_>; 3]) -> Result<()>;

    /// # Safety
    /// `src` is as [`copy_raw`](restride_copy::copy_raw) needs it.
    unsafe fn upload(&self, src: RawSource<'_>, dst: OnDevice<'_>, how: &Conversion) -> Result<()>;

    /// # Safety
    /// `dst` is as [`copy_raw`](restride_copy::copy_raw) needs it.
    unsafe fn download(
        &self,
        src: OnDevice<'_>,
        dst: RawDestination<'_>,
        how: &Conversion,
    ) -> Result<()>;
}

/// Where a tensor lives. It prints and parses as `cpu`, `opencl:N` or `cuda:N`. Without its `:N`,
/// `opencl` is device 0, and `cuda` is the device of the thread's current context, or 0 if it has none.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Device {
    /// Host memory.
    #[default]
    Cpu,
    /// An OpenCL device, with its context and queue.
    #[cfg(feature = "opencl")]
    OpenCl(restride_storage::opencl::Device),
    /// A CUDA device, with the way to find its current stream.
    #[cfg(feature = "cuda")]
    Cuda(restride_storage::cuda::Device),
}

impl Device {
    /// The name of each device that this build finds, starting with `cpu`.
    ///
    /// ```
    /// use restride_tensor::Device;
    ///
    /// assert_eq!(Device::names()[0], "cpu");
    /// ```
    pub fn names() -> Vec<String> {
        let counts: &[(&str, usize)] = &[
            #[cfg(feature = "opencl")]
            ("opencl", restride_storage::opencl::devices().map_or(0, <[_]>::len)),
            #[cfg(feature = "cuda")]
            ("cuda", restride_storage::cuda::devices().map_or(0, <[_]>::len)),
        ];
        let names =
            counts.iter().flat_map(|&(kind, count)| (0..count).map(move |i| format!("{kind}:{i}")));
        ["cpu".into()].into_iter().chain(names).collect()
    }

    /// A buffer of `len` bytes, on a device that is not the host.
    ///
    /// # Safety
    /// Unless they are `zeroed`, no byte may be read before it is written.
    #[cfg_attr(not(any(feature = "cuda", feature = "opencl")), allow(unused_variables))]
    pub(crate) unsafe fn allocate(&self, len: usize, zeroed: bool) -> Result<Box<dyn Backend>> {
        match self {
            Self::Cpu => unreachable!("the host has allocators"),
            #[cfg(feature = "opencl")]
            // SAFETY: the caller's contract.
            Self::OpenCl(device) => Ok(Box::new(unsafe { opencl::allocate(device, len, zeroed) }?)),
            #[cfg(feature = "cuda")]
            // SAFETY: the caller's contract.
            Self::Cuda(device) => Ok(Box::new(unsafe { cuda::allocate(device, len, zeroed) }?)),
        }
    }
}

impl FromStr for Device {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        let (kind, index) = name.split_once(':').unwrap_or((name, "0"));
        match (kind, index.parse::<usize>()) {
            _ if name == "cpu" => Ok(Self::Cpu),
            #[cfg(feature = "opencl")]
            ("opencl", Ok(index)) => Ok(restride_storage::opencl::Device::open(index)?.into()),
            #[cfg(not(feature = "opencl"))]
            ("opencl", Ok(_)) => Err(Error::NoOpenCl),
            #[cfg(feature = "cuda")]
            _ if name == "cuda" => {
                let index = restride_storage::cuda::current_device()?;
                Ok(restride_storage::cuda::Device::open(index)?.into())
            }
            #[cfg(feature = "cuda")]
            ("cuda", Ok(index)) => Ok(restride_storage::cuda::Device::open(index)?.into()),
            #[cfg(not(feature = "cuda"))]
            ("cuda", Ok(_)) => Err(Error::NoCuda),
            _ => Err(Error::UnknownDevice { name: name.into() }),
        }
    }
}

impl fmt::Display for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Cpu => f.write_str("cpu"),
            #[cfg(feature = "opencl")]
            Self::OpenCl(device) => device.fmt(f),
            #[cfg(feature = "cuda")]
            Self::Cuda(device) => device.fmt(f),
        }
    }
}

/// Whether an import becomes a tensor on the host.
#[inline]
pub fn is_on_host(imported: &Imported) -> bool {
    match imported.device().device_type {
        #[cfg(feature = "cuda")]
        DLDeviceType::CUDA_MANAGED => !cuda::takes_managed(imported),
        kind => kind.is_host(),
    }
}

/// The buffer of an import that is not on the host, and the layout of its elements there.
pub fn import(imported: Imported) -> Result<(Box<dyn Backend>, Layout)> {
    match imported.device().device_type {
        #[cfg(feature = "opencl")]
        DLDeviceType::OPENCL => opencl::import(imported),
        #[cfg(feature = "cuda")]
        DLDeviceType::CUDA | DLDeviceType::CUDA_MANAGED => cuda::import(imported),
        DLDeviceType(_) => Err(DlpackError::UnsupportedDevice { device: imported.device() }.into()),
    }
}

/// Waits for whatever may still be working on an import that the host can read.
#[inline]
pub fn settle(imported: &Imported) -> Result<()> {
    match imported.device().device_type {
        DLDeviceType::CUDA_MANAGED => wait_for_managed(imported),
        DLDeviceType(_) => Ok(()),
    }
}

#[cold]
fn wait_for_managed(imported: &Imported) -> Result<()> {
    let device = imported.device();
    let stream = imported.work_stream().and_then(|stream| stream.current(device));
    // SAFETY: a producer's current stream stays live while its thread is in our call.
    let waited = unsafe { restride_storage::wait_for_cuda_device(device.device_id, stream) };
    Ok(waited.map_err(|error| DlpackError::NotReady { device, reason: error.to_string() })?)
}

impl Error {
    /// Whether the host or a device had no room.
    ///
    /// ```
    /// use restride_tensor::Tensor;
    ///
    /// assert!(Tensor::<f64>::zeros([isize::MAX]).unwrap_err().is_out_of_memory());
    /// ```
    pub fn is_out_of_memory(&self) -> bool {
        match self {
            #[cfg(feature = "opencl")]
            Self::OpenCl(error) => error.is_out_of_memory(),
            #[cfg(feature = "cuda")]
            Self::Cuda(error) => error.is_out_of_memory(),
            error => matches!(error, Self::Alloc(_)),
        }
    }
}
