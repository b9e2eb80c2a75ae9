#![doc = include_str!("../README.md")]
#![no_std]

extern crate alloc;

mod error;
mod held;
#[cfg(feature = "image")]
mod image;
mod iter;
#[cfg(feature = "ndarray")]
mod ndarray;
mod ranked;
mod raw;
mod split;
mod view;
mod view_mut;

pub use error::ViewError;
pub use held::{Held, Holder, Owner};
pub use iter::{Indexed, Iter, IterMut};
pub use ranked::{Ranked, RankedMut};
pub use restride_layout::{
    self as layout, Dims, Layout, LayoutError, LayoutOps, Order, RepeatOps, SliceItem, SliceRange,
    s, shape,
};
pub use split::{Parts, SplitOps};
pub use view::View;
pub use view_mut::ViewMut;

type Result<T, E = ViewError> = core::result::Result<T, E>;
