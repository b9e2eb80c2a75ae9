//! The functions of the module, and the members of `Tensor`.

pub mod chunked;
pub mod command;
pub mod contiguous;
pub mod copying;
pub mod exchange;
pub mod extending;
pub mod joining;
pub mod making;
pub mod methods;
pub mod pickle;
pub mod quantizing;
pub mod rearranging;
pub mod recipes;
pub mod safetensors;
pub mod selecting;
pub mod views;
