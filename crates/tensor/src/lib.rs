#![doc = include_str!("../README.md")]

mod create;
mod device;
mod dyn_tensor;
mod dyn_view;
mod error;
mod memory;
mod ops;
mod print;
mod tensor;
mod transfer;

pub use device::Device;
pub use dyn_tensor::DynTensor;
pub use dyn_view::{DynView, DynViewMut};
pub use error::Error;
pub use ops::TensorOps;
pub use restride_copy as copy;
pub use restride_dtype as dtype;
pub use restride_layout as layout;
pub use restride_storage as storage;
pub use restride_view as view;
pub use tensor::Tensor;

/// A result whose error is restride's.
pub type Result<T, E = Error> = std::result::Result<T, E>;
