//! Any argument becomes an operand, or is found to be more than memory.

pub mod arguments;
pub mod array_likes;
pub mod conversion;
pub mod dtypes;
pub mod indexing;
pub mod kind;
pub mod lists;
pub mod opaque;
pub mod operand;
pub mod reader;
pub mod runs;
pub mod sharing;
pub mod small_tensors;
pub mod torch;
