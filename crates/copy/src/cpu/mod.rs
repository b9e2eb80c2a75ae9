//! The CPU engine. `docs/copy.md` explains it.
//!
//! A request becomes a [`Job`]: [`plan`] makes its schedules, and [`run`] runs them. The other
//! files are operations that are made of jobs.
//!
//! # Invariants
//!
//! - **C1.** Whoever runs a job promises that the source elements of its request are readable,
//!   with their whole span if the job was told so, that the destination elements are writable and
//!   distinct, and that no destination element is a source element.
//! - **C2.** Every tier in a schedule came from a [`Tuning`](crate::Tuning), or is narrower than
//!   one that did, so the processor supports it.
//! - **C3.** Slabs partition the nest, so threads that take different slabs write different bytes.

mod apart;
mod blocks;
mod caches;
pub mod candidate;
mod checked;
mod in_place;
mod indexed;
mod job;
mod join;
mod large;
pub mod machine;
mod plan;
mod run;
mod share;
mod sides;
mod simd;
#[cfg(all(test, target_arch = "x86_64", not(miri)))]
mod snapshots;
mod trials;

pub use self::apart::copy_apart;
pub use self::blocks::{dequantize, quantize};
#[cfg(any(feature = "cuda", feature = "opencl"))]
pub use self::blocks::{first_not_finite, read_scales};
pub use self::checked::check_values;
pub use self::in_place::copy;
pub use self::indexed::move_indexed;
pub use self::job::Job;
pub use self::join::concatenate;
pub use self::sides::Sides;
#[cfg(any(feature = "cuda", feature = "opencl"))]
pub use self::sides::Temporary;
