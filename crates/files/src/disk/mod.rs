//! What every format needs of the file system: reading by position, and writing whole or not at all.

pub mod cancel;
pub mod errors;
pub mod folder;
pub mod headroom;
pub mod input;
pub mod positioned;
pub mod replacement;
#[cfg(target_os = "linux")]
mod unnamed;
