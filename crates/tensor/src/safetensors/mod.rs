//! Mapping and saving `.safetensors` files.

mod archive;
mod draft;
mod header;
mod writer;

pub use archive::Archive;
pub use draft::Draft;
pub use writer::Writer;
