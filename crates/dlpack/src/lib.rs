#![doc = include_str!("../README.md")]

pub mod abi;
mod codes;
mod error;
mod export;
mod import;
mod managed;
#[cfg(feature = "pyo3")]
pub mod python;
mod stream;

pub use error::DlpackError;
pub use export::{Description, Exportable, Geometry};
pub use import::Imported;
pub use managed::Managed;
pub use restride_dtype as dtype;
pub use restride_layout as layout;
pub use stream::WorkStream;

type Result<T, E = DlpackError> = std::result::Result<T, E>;
