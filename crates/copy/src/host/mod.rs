//! The host engine. `docs/copy.md` explains it.
//!
//! A request becomes a [`Job`]: [`plan`] makes its schedules, and [`run`] runs them. [`ops`] has the
//! operations that are made of jobs.
//!
//! # Invariants
//!
//! - **C1.** Whoever runs a job promises that the source elements of its request are readable,
//!   with their whole span if the job was told so, that the destination elements are writable and
//!   distinct, and that no destination element is a source element.
//! - **C2.** Every tier in a schedule came from a [`Tuning`](crate::Tuning), or is narrower than
//!   one that did, so the processor supports it.
//! - **C3.** Slabs and boxes partition a copy, so threads that take different ones write different bytes.

mod cache;
#[cfg(feature = "convert")]
mod conversions;
mod copy;
mod job;
mod moves;
mod ops;
mod plan;
mod pointers;
mod run;
mod simd;
#[cfg(all(test, feature = "convert", target_arch = "x86_64", not(miri)))]
mod snapshots;
mod trials;
mod workload;

pub use self::job::Job;
pub use self::ops::in_place::{copy, copy_apart};
#[cfg(feature = "convert")]
pub use self::ops::{
    blocks::{dequantize, extent, quantize},
    checked::check_values,
    indexed::move_indexed,
    join::{concatenate, is_alike},
    positions::{Positions, first_misfit},
    repeat::repeat,
};
pub use self::pointers::BasePointers;
#[cfg(any(feature = "cuda", feature = "opencl"))]
pub use self::{
    ops::blocks::{locate, read_per_block},
    pointers::Temporary,
};
