//! The tests, as one program, which builds in a fraction of the time of several.

mod chunked;
mod models;
mod safetensors;
mod stored;
