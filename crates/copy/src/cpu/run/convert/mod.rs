//! Converting contiguous runs.

mod casts;
mod changes;
mod chunk;
mod converter;
mod elementwise;
#[cfg(target_arch = "x86_64")]
mod fused;
mod rules;
mod scale;
mod steps;
mod table;
#[cfg(target_arch = "x86_64")]
mod x86;

pub use self::changes::ChangeFinder;
pub use self::chunk::Chunk;
pub use self::converter::Converter;
#[cfg(target_arch = "x86_64")]
pub use self::fused::{GROUP, Row, RowCoder};
