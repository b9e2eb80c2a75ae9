//! Memory that Python objects own, and `Tensor`, which views it.

pub mod buffer;
pub mod foreign;
pub mod lent;
pub mod numpy;
pub mod tensor;
