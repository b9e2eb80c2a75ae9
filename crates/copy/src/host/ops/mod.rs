//! Operations that are made of planned copies.

#[cfg(feature = "convert")]
pub mod blocks;
#[cfg(feature = "convert")]
pub mod checked;
#[cfg(feature = "convert")]
mod convert;
pub mod in_place;
#[cfg(feature = "convert")]
pub mod indexed;
#[cfg(feature = "convert")]
pub mod join;
#[cfg(feature = "convert")]
pub mod positions;
#[cfg(feature = "convert")]
pub mod repeat;
#[cfg(feature = "convert")]
mod share;
mod squares;
