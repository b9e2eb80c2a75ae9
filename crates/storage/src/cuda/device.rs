use std::ffi::c_void;
use std::fmt;
use std::sync::Arc;

use super::context::Context;
use super::info::check_process;
use super::stream::Stream;
use super::{DeviceInfo, Result};

/// A device, with the way to find its current stream. Any number of threads can use it.
///
/// Devices are equal if they have the same index, whichever streams they use.
#[derive(Clone)]
pub struct Device {
    pub(super) context: &'static Context,
    follows: Option<Arc<dyn Fn() -> Option<usize> + Send + Sync>>,
}

// The function that names a stream is only called, and all else that changes is behind a lock.
impl std::panic::UnwindSafe for Device {}
impl std::panic::RefUnwindSafe for Device {}

impl Device {
    /// The device at this index of [`devices`](super::devices), on its legacy default stream.
    ///
    /// # Errors
    /// If there is no driver, no such device, or no NVRTC for it.
    pub fn open(index: usize) -> Result<Self> {
        Ok(Self { context: Context::open(index)?, follows: None })
    }

    /// Makes the device queue its work on whichever `CUstream` a function names at the time.
    /// Where the function names none, the device uses the stream that it had.
    ///
    /// # Safety
    /// The stream must be of the device's primary context, and live until the call that asked for
    /// it returns.
    #[must_use]
    pub unsafe fn following(
        self,
        stream: impl Fn() -> Option<usize> + Send + Sync + 'static,
    ) -> Self {
        Self { follows: Some(Arc::new(stream)), ..self }
    }

    /// The current stream of whoever it follows. Ask before taking any lock: it may run Python.
    pub(super) fn followed(&self) -> Result<Option<Stream>> {
        let Some(follows) = &self.follows else { return Ok(None) };
        check_process()?;
        // SAFETY: the contract of `following`.
        Ok(follows().map(|handle| unsafe { Stream::new(handle) }))
    }

    /// Whether the two are sure to name the same stream.
    pub(super) fn follows_as(&self, other: &Self) -> bool {
        self.follows.as_ref().map(Arc::as_ptr) == other.follows.as_ref().map(Arc::as_ptr)
    }

    /// Its name and limits.
    pub fn info(&self) -> &DeviceInfo {
        self.context.info
    }

    /// Its index in [`devices`](super::devices).
    pub fn index(&self) -> usize {
        self.context.index
    }

    /// The `CUcontext`. It is the primary one, which PyTorch, CuPy, JAX and `cudarc` use too.
    pub fn context(&self) -> *mut c_void {
        self.context.handle as *mut c_void
    }

    /// Whether the current stream is being captured into a graph.
    ///
    /// # Errors
    /// If the device fails.
    pub fn is_capturing(&self) -> Result<bool> {
        let stream = self.followed()?.unwrap_or(Stream::DEFAULT);
        let _current = self.context.enter()?;
        stream.is_capturing()
    }

    /// Waits until the work on every stream is done.
    ///
    /// # Errors
    /// If some of it failed, or the current stream is being captured.
    pub fn finish(&self) -> Result<()> {
        let stream = self.followed()?.unwrap_or(Stream::DEFAULT);
        let current = self.context.enter()?;
        stream.refuse_capture()?;
        self.context.finish(&current)
    }
}

impl PartialEq for Device {
    fn eq(&self, other: &Self) -> bool {
        self.index() == other.index()
    }
}

impl Eq for Device {}

impl fmt::Display for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "cuda:{}", self.index())
    }
}

impl fmt::Debug for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Device")
            .field("index", &self.index())
            .field("name", &self.info().name)
            .finish_non_exhaustive()
    }
}
