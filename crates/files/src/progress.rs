//! Following a long job, and stopping it.

use std::ops::ControlFlow;

use restride_tensor::{Error, Result};

/// Is told the bytes done so far and the bytes in all, on the calling thread, and says whether to go on.
pub type Progress<'a> = dyn FnMut(u64, u64) -> ControlFlow<()> + 'a;

pub fn report(progress: &mut Progress<'_>, done: u64, total: u64) -> Result<()> {
    if progress(done, total).is_break() { Err(Error::Cancelled) } else { Ok(()) }
}
