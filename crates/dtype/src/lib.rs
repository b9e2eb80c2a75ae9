#![doc = include_str!("../README.md")]
#![no_std]

extern crate alloc;

mod boolean;
mod element;
mod error;
mod narrow;
mod nested;
mod rounding;
mod table;
mod value;

pub use boolean::Bool;
pub use element::{Element, Scalar, Visitor, cast};
pub use error::DTypeError;
pub use half::{bf16, f16};
pub use narrow::{NarrowFormat, Specials};
pub use nested::Nested;
pub use num_complex::Complex;
pub use table::{DType, Kind, float4, float8};
pub use value::Value;
