#![doc = include_str!("../README.md")]

pub mod chunked;
mod disk;
pub mod model;
#[cfg(feature = "npy")]
pub mod npy;
mod progress;
pub mod safetensors;

pub use progress::Progress;
pub use restride_tensor as tensor;
