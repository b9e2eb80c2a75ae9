#![doc = include_str!("../README.md")]

mod allocator;
mod buffer;
#[cfg(feature = "opencl")]
pub mod opencl;
mod pool;
mod release;
mod system;

pub use allocator::{ALIGNMENT, AllocError, Allocator};
pub use buffer::{Buffer, UninitBuffer};
pub use pool::Pool;
pub use system::SystemAllocator;
