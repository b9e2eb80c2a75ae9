//! The planner. It takes a nest and a tier, holds no pointers, and gives plain data.
//!
//! Nothing here can corrupt memory by itself: [`check`] holds each schedule to its nest.

#![forbid(unsafe_code)]

pub mod alignment_peel;
mod check;
mod choose;
#[cfg(feature = "convert")]
mod conversion;
mod footprint;
mod grid;
mod kernel;
mod loops;
#[cfg(feature = "convert")]
mod passes;
#[cfg(feature = "convert")]
mod rows;
mod schedule;
mod shape;
mod shuffle;
mod slabs;
mod squares;
mod tables;
mod task;
mod tiles;
mod transpose;

pub use self::footprint::Footprint;
pub use self::kernel::{Form, Kernel, Shuffle, Transpose, Window};
pub use self::loops::{Band, LONGEST_PATTERN, Loops, StridedKernel};
pub use self::schedule::Schedule;
pub use self::shuffle::MOST_EVEN;
pub use self::slabs::Slabs;
pub use self::squares::Squares;
pub use self::tables::{Run, Tables};
pub use self::task::Task;
pub use self::tiles::{Stores, Tiles};
#[cfg(feature = "convert")]
pub use self::{
    conversion::ConversionPlan,
    passes::{Drain, Move, Passes},
    rows::{BIAS, ConversionTask, DST, SCALE, SRC},
};
