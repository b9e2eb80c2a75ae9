use std::fmt;
use std::panic::RefUnwindSafe;
use std::sync::Arc;

use crate::abi::DLDevice;

/// The way to ask a producer which stream it queues its work on, as `torch.cuda.current_stream` does.
#[derive(Clone)]
pub struct WorkStream(
    pub(crate) Arc<dyn Fn(DLDevice) -> Option<usize> + Send + Sync + RefUnwindSafe>,
);

impl WorkStream {
    /// The handle of the calling thread's current stream on a device, or `None` if the producer
    /// cannot answer any more. It is 0 for the default stream.
    pub fn current(&self, device: DLDevice) -> Option<usize> {
        self.0(device)
    }
}

impl fmt::Debug for WorkStream {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("WorkStream").finish_non_exhaustive()
    }
}
