//! Rearranging an array that does not fit in memory, within a budget.
//!
//! The [`Source`] and the [`Destination`] need only read or write a *box*: a range of indices along
//! each axis. A [`Plan`] picks boxes that are made of whole chunks of both. If such a box is over the
//! budget, the array goes through one temporary file. Reading, moving and writing overlap.
//!
//! ```
//! use std::ops::{ControlFlow::Continue, Range};
//!
//! use restride_files::chunked::{BoxBytes, Description, Destination, Options, Plan, Source};
//! use restride_files::tensor::layout::{Layout, Rearrangement};
//! use restride_files::tensor::{Result, dtype::DType};
//!
//! /// A matrix of bytes, which stands in for a file.
//! struct Rows(Vec<Vec<u8>>);
//!
//! impl Source for Rows {
//!     fn read(&mut self, ranges: &[Range<usize>], bytes: &mut BoxBytes<'_>) -> Result<()> {
//!         for (row, bytes) in ranges[0].clone().zip(bytes.chunks_mut(ranges[1].len())) {
//!             bytes.copy_from_slice(&self.0[row][ranges[1].clone()]);
//!         }
//!         Ok(())
//!     }
//! }
//!
//! impl Destination for Rows {
//!     fn write(&mut self, ranges: &[Range<usize>], bytes: &BoxBytes<'_>) -> Result<()> {
//!         for (row, bytes) in ranges[0].clone().zip(bytes.chunks(ranges[1].len())) {
//!             self.0[row][ranges[1].clone()].copy_from_slice(bytes);
//!         }
//!         Ok(())
//!     }
//! }
//!
//! let from = Description::new(Layout::row_major([2, 3])?, DType::U8).with_chunks([1, 3]);
//! let to = Description::new(Layout::row_major([3, 2])?, DType::U8).with_chunks([1, 2]);
//! let transpose = Rearrangement::new("a b -> b a", &[], &[2, 3])?;
//! let plan = Plan::new(&from, &to, &transpose, &Options::new(8))?;
//! assert_eq!(plan.passes(), 2);
//!
//! let mut result = Rows(vec![vec![0; 2]; 3]);
//! plan.run(&mut Rows(vec![vec![1, 2, 3], vec![4, 5, 6]]), &mut result, &mut |_, _| Continue(()))?;
//! assert_eq!(result.0, [[1, 4], [2, 5], [3, 6]]);
//! # Ok::<(), restride_files::tensor::Error>(())
//! ```

mod array;
#[cfg(feature = "budget")]
mod budget;
mod buffer;
mod grid;
mod pipeline;
mod plan;
mod run;
mod side;
mod sizes;

pub use array::{Description, Destination, Element, Source};
#[cfg(feature = "budget")]
pub use budget::default_budget;
pub use buffer::BoxBytes;
pub use plan::{Options, Plan};
