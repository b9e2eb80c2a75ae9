#![doc = include_str!("../README.md")]

mod backend;
mod create;
mod dyn_copies;
mod dyn_tensor;
mod dyn_view;
mod error;
mod exchange;
mod forms;
#[cfg(feature = "image")]
mod image;
mod indices;
mod join;
mod memory;
#[cfg(feature = "ndarray")]
mod ndarray;
mod ops;
mod pad;
mod pad_mode;
mod parts;
mod placement;
mod print;
#[cfg(feature = "pyo3")]
pub mod python;
#[cfg(feature = "pyo3")]
mod python_array;
mod quantization;
mod quantize;
mod ragged;
mod rearrange;
mod repeat;
mod select;
#[cfg(feature = "serde")]
mod serde;
mod take;
mod tensor;
mod transfer;

pub use backend::Device;
pub use dyn_tensor::DynTensor;
pub use dyn_view::{DynView, DynViewMut};
pub use error::Error;
pub use forms::{Destination, Target};
pub use indices::AsIndices;
pub use join::{concatenate, concatenate_into, concatenate_to, stack, stack_into, stack_to};
pub use ops::TensorOps;
pub use pad::{pad, pad_into, pad_to};
pub use pad_mode::PadMode;
pub use quantization::{Quantization, Quantized};
pub use quantize::{dequantize, dequantize_into, quantize, quantize_into};
pub use rearrange::{OneOrList, rearrange, rearrange_into, rearrange_to};
pub use repeat::{repeat, repeat_into, roll, roll_into, tile, tile_into};
pub use restride_copy as copy;
pub use restride_dlpack as dlpack;
pub use restride_dtype as dtype;
pub use restride_layout as layout;
pub use restride_storage as storage;
pub use restride_storage::release_memory;
pub use restride_view as view;
pub use select::{put_along_axis, take_along_axis, take_along_axis_into, take_along_axis_to};
pub use take::{clip_indices, take, take_into, take_to, wrap_indices};
pub use tensor::Tensor;

/// For the Python module, which must know a result's shape before a framework can allocate it.
#[doc(hidden)]
pub mod shapes {
    pub use crate::join::Join;
    pub use crate::pad::{pad_in_order, padded_shape};
    pub use crate::placement::borrow_factors;
    pub use crate::rearrange::Rearranging;
    pub use crate::repeat::{repeated_shape, tiled_shape};
    pub use crate::select::walked_shape;
    pub use crate::take::Take;
}

/// A result whose error is restride's.
pub type Result<T, E = Error> = std::result::Result<T, E>;
