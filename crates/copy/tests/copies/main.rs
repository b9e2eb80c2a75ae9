//! The tests that can share a process. As one program they build in a fraction of the time.

mod bytes;
mod casts;
mod devices;
mod edge_cases;
mod encodings;
mod in_place;
mod joins;
mod kernels;
mod narrow;
mod random;
mod scaling;
#[path = "../support/mod.rs"]
mod support;
