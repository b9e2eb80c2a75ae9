#![doc = include_str!("../README.md")]
#![no_std]

extern crate alloc;

mod as_view;
mod equality;
mod error;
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

pub use as_view::AsView;
pub use error::ViewError;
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
