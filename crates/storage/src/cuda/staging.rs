//! Pinned host memory, which the bus reads and writes while the host does something else.
//!
//! Whoever calls a function here has made a context current.

use std::collections::VecDeque;
use std::ptr::NonNull;
use std::sync::{Mutex, MutexGuard, PoisonError};

use super::status::get;
use super::stream::{Event, Stream};
use super::{Result, sys};

/// The bytes of a stage.
pub const STAGE: usize = 8 << 20;
/// How many stages are kept, and so how many uploads can be on their way.
const KEPT: usize = 3;

/// Initialised bytes, which the host must leave alone while they travel.
pub struct Stage {
    start: NonNull<u8>,
    travelling: Option<Event>,
}

// SAFETY: it owns its bytes.
unsafe impl Send for Stage {}

impl Stage {
    fn new() -> Result<Self> {
        // SAFETY: the call gives that many bytes, which are then written.
        unsafe {
            let start = get("cuMemHostAlloc", |start| sys::cuMemHostAlloc(start, STAGE, 0))?;
            start.cast::<u8>().write_bytes(0, STAGE);
            Ok(Self { start: NonNull::new_unchecked(start.cast()), travelling: None })
        }
    }

    /// The bytes, once they have stopped travelling.
    pub fn bytes(&mut self) -> Result<&mut [u8]> {
        self.travelling.as_ref().map_or(Ok(()), Event::wait)?;
        self.travelling = None;
        // SAFETY: we own them, and the device is done with them.
        Ok(unsafe { std::slice::from_raw_parts_mut(self.start.as_ptr(), STAGE) })
    }

    /// Calls `queue` to put a copy of the bytes on `stream`.
    pub fn travel(
        &mut self,
        stream: Stream,
        queue: impl FnOnce(*mut u8) -> Result<()>,
    ) -> Result<()> {
        queue(self.bytes()?.as_mut_ptr())?;
        // Without an event there is no telling when they stop, but then the context is lost.
        self.travelling = Some(Event::after(stream)?);
        Ok(())
    }
}

impl Drop for Stage {
    fn drop(&mut self) {
        if let Ok(bytes) = self.bytes() {
            // SAFETY: we own them, and the device is done with them.
            unsafe { sys::cuMemFreeHost(bytes.as_mut_ptr().cast()) };
        }
    }
}

/// The stages that nobody holds, from the one that was used longest ago.
#[derive(Default)]
pub struct Stages(Mutex<VecDeque<Stage>>);

impl Stages {
    fn lock(&self) -> MutexGuard<'_, VecDeque<Stage>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn take(&self) -> Result<Stage> {
        let mut stages = self.lock();
        let is_full = stages.len() >= KEPT;
        let is_free = |stage: &Stage| stage.travelling.as_ref().is_none_or(Event::is_done);
        let oldest =
            if is_full || stages.front().is_some_and(is_free) { stages.pop_front() } else { None };
        drop(stages);
        oldest.map_or_else(Stage::new, Ok)
    }

    pub fn give_back(&self, stage: Stage) {
        let mut stages = self.lock();
        stages.push_back(stage);
        let surplus = (stages.len() > KEPT).then(|| stages.pop_front());
        drop(stages);
        drop(surplus);
    }
}
