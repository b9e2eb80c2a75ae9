#![doc = include_str!("../README.md")]

mod conversion;
mod cpu;
mod error;
mod indexed;
mod nest;
#[cfg(feature = "opencl")]
pub mod opencl;
mod plan;
mod raw;
mod spare;
mod tuning;
mod views;

pub use conversion::Conversion;
pub use error::CopyError;
pub use indexed::{Direction, check_indices, move_indexed_raw};
pub use plan::Plan;
pub use raw::{RawDestination, RawSource, copy_raw};
pub use restride_dtype as dtype;
pub use restride_layout as layout;
pub use restride_view as view;
pub use tuning::{Tier, Tuning};
pub use views::{CopyFrom, InitFrom, ToVec};

type Result<T, E = CopyError> = std::result::Result<T, E>;
