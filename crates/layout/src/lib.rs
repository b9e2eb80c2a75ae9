#![doc = include_str!("../README.md")]
#![no_std]
#![forbid(unsafe_code)]

extern crate alloc;

mod axes;
mod dims;
mod error;
mod grid;
mod integer;
mod layout;
mod offsets;
mod ops;
mod overlap;
mod pattern;
mod rearrangement;
mod repeat;
mod reshape;
mod slice;

pub use dims::{Dims, Indices};
pub use error::{LayoutError, MAX_RANK};
pub use integer::Integer;
pub use layout::{Layout, Order};
pub use offsets::Offsets;
pub use ops::{LayoutOps, LayoutSlot, RepeatOps, RepeatSlot};
#[doc(hidden)]
pub use pattern::Pattern;
pub use pattern::PatternError;
pub use rearrangement::Rearrangement;
pub use repeat::broadcast_shapes;
pub use slice::{SliceItem, SliceRange};

/// One value for each axis, on the stack for all common ranks.
type PerAxis<T> = smallvec::SmallVec<[T; 6]>;

type Result<T, E = LayoutError> = core::result::Result<T, E>;
