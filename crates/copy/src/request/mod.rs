//! What a caller asks for, checked and reduced to loops. The host and every device start from here.

#[cfg(feature = "convert")]
pub mod blocks;
#[cfg_attr(not(feature = "convert"), path = "no_cast.rs")]
pub mod cast;
#[cfg(feature = "convert")]
pub mod conversion;
#[cfg(feature = "convert")]
mod converting;
pub mod copy;
pub mod encoding;
#[cfg(feature = "convert")]
pub mod factors;
#[cfg(feature = "convert")]
pub mod indexed_nest;
pub mod loops;
pub mod nest;
#[cfg(feature = "convert")]
pub mod operand;
pub mod overlap;
#[cfg(feature = "convert")]
pub mod scales;
#[cfg(feature = "convert")]
pub mod scaling;
