//! The runner: the unsafe code that does what a schedule says, and decides nothing.

#[cfg(feature = "convert")]
mod boxes;
mod buffers;
mod cells;
mod channels;
mod drain;
mod fill;
#[cfg(feature = "convert")]
mod indexed;
mod kernels;
mod loops;
mod matrix;
mod prefetch;
mod registers;
#[cfg(feature = "convert")]
mod repeat;
mod runs;
mod schedule;
mod scratch;
mod stream;
mod tiles;

pub use self::buffers::Buffers;
pub use self::cells::move_block;
pub use self::channels::Channels;
pub use self::drain::with_stream;
pub use self::matrix::Matrix;
pub use self::schedule::run;
pub use self::scratch::with_scratch;
#[cfg(feature = "convert")]
pub use self::{
    boxes::run_boxes,
    indexed::{read_index, run_indexed},
    repeat::repeat_cells,
};
