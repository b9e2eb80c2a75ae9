//! The tests that can share a process. As one program they build in a fraction of the time.

mod adapters;
mod devices;
mod dlpack;
mod moving;
mod owning;
mod quantization;
mod quantizing;
mod threads;
