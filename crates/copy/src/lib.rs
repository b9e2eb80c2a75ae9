#![doc = include_str!("../README.md")]
#![cfg_attr(
    not(feature = "convert"),
    allow(dead_code, unused_imports, reason = "the engine's parts serve conversions too")
)]

mod boxes;
mod bytes;
mod caches;
mod candidate;
#[cfg(any(feature = "cuda", feature = "opencl"))]
mod device;
mod error;
mod hardware;
mod host;
#[cfg(feature = "convert")]
mod indexed;
mod plan;
#[cfg(feature = "convert")]
mod raw;
mod request;
mod sort;
mod spare;
mod threads;
mod tier;
mod tuning;
mod views;

pub use bytes::{Byte, BytePlan, copy_bytes};
#[cfg(feature = "cuda")]
pub use device::cuda;
#[cfg(any(feature = "cuda", feature = "opencl"))]
pub use device::gpu;
#[cfg(feature = "opencl")]
pub use device::opencl;
pub use error::CopyError;
pub use plan::Plan;
pub use request::encoding::{ByteOrder, Encoding};
pub use restride_layout as layout;
pub use restride_view as view;
pub use tier::Tier;
pub use tuning::Tuning;
pub use views::{CopyFrom, InitFrom, ToVec};
#[cfg(feature = "convert")]
pub use {
    raw::copy_raw,
    request::blocks::Stored,
    request::conversion::{Conversion, Rounding},
    request::operand::{RawDestination, RawSource},
    restride_dtype as dtype,
};
// What `restride-tensor` builds its operations from. It may change in any release.
#[cfg(feature = "convert")]
#[doc(hidden)]
pub use {
    indexed::{check_indices, gather_raw, move_indexed_raw, repeat_raw},
    raw::{dequantize_raw, global_scale_raw, join_raw, quantize_raw},
    request::blocks::Blocks,
    request::indexed_nest::{Direction, IndexMode},
    restride_convert::with_default_float_mode,
};
