#![doc = include_str!("../README.md")]

#[cfg(target_arch = "x86_64")]
mod avx2;
#[cfg(target_arch = "x86_64")]
mod avx512;
mod changes;
mod converter;
mod float_mode;
mod hops;
mod instructions;
mod kernel;
mod measure;
mod pairs;
mod range;
mod recipe;
mod rules;
mod scalar;
mod slices;

pub use changes::{ChangeFinder, read_value};
pub use converter::Converter;
pub use float_mode::with_default_float_mode;
pub use instructions::Instructions;
pub use measure::{MeasureLoop, Signs, raise_greatest};
pub use range::finite_range;
pub use recipe::{Packed, Pitched, Recipe, Rows, Step};
pub use restride_dtype as dtype;
pub use slices::cast_slice;
