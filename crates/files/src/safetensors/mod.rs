//! Reading, mapping and saving `.safetensors` files.
//!
//! ```
//! use restride_tensor::dtype::DType;
//! use restride_files::safetensors::{Reader, Writer};
//! use restride_tensor::{Tensor, TensorOps};
//!
//! let folder = tempfile::tempdir()?;
//! let weights = Tensor::from_nested([[1.0f32, 2.0], [3.0, 4.0]])?;
//! let mut writer = Writer::new();
//! writer.insert("w", weights.view(), DType::F16);
//! writer.save(folder.path().join("model.safetensors"))?;
//!
//! let model = Reader::open_model(folder.path())?;
//! assert_eq!(model.read("w")?.to_vec_as::<f32>()?, [1.0, 2.0, 3.0, 4.0]);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod archive;
mod draft;
mod entry;
mod header;
mod index;
mod json;
mod reader;
mod writer;

pub use crate::disk::cancel::Cancel;
#[doc(hidden)]
pub use crate::disk::headroom::check_headroom;
pub use crate::disk::replacement::write_atomically;
pub use archive::Archive;
pub use draft::Draft;
pub use header::TensorInfo;
pub use reader::Reader;
pub use writer::Writer;
