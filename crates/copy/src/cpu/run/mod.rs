//! The runner: the unsafe code that does what a schedule says, and decides nothing.

mod ahead;
mod buffers;
mod cells;
mod convert;
mod drain;
mod indexed;
mod kernels;
mod loops;
mod measure;
mod squares;
mod stream;
mod tiles;

pub use self::buffers::Buffers;
pub use self::convert::{ChangeFinder, Converter};
#[cfg(target_arch = "x86_64")]
pub use self::convert::{GROUP, Row, RowCoder};
pub use self::indexed::run_indexed;
pub use self::measure::measure;
pub use self::squares::transpose_squares;
use super::plan::Schedule;

/// # Safety
/// C1 and C2 hold for the schedule's task, and there is a converter exactly if it converts.
#[inline]
pub unsafe fn run(schedule: &Schedule, buffers: &Buffers<'_>) {
    // SAFETY: the caller's contract.
    unsafe {
        match schedule {
            Schedule::Loops(plan) => loops::run(plan, buffers),
            Schedule::Tiles(plan) => tiles::run(plan, buffers),
        }
    }
}
