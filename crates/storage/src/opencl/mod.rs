//! OpenCL devices and their buffers.
//!
//! Each [`Device`] has one in-order queue, so work runs in the order in which it was enqueued, from
//! whichever thread. Reads, [`Buffer::write`] and [`Device::finish`] wait for it, and report a kernel
//! that has failed. Other calls wait only when the queue is far behind.

mod backlog;
mod buffer;
mod device;
mod error;
mod handle;
mod info;
mod launch;

pub use buffer::Buffer;
pub use device::Device;
pub use error::OpenClError;
pub use info::{DeviceInfo, devices};
pub use launch::{Argument, Kernel};
/// The binding whose handles this module takes and gives.
pub use ocl;

type Result<T, E = OpenClError> = std::result::Result<T, E>;
