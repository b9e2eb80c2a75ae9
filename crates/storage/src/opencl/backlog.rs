//! The work that a queue has yet to do.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Mutex, PoisonError};

use ocl::core::Event;
use ocl::ffi;

use super::Result;
use super::error::check;
use super::handle::Handle;
use super::info::query;

/// The most launches that are queued before the host waits for them.
const MOST_LAUNCHES: usize = 1 << 10;
/// The most bytes of dropped buffers that queued work may keep alive before the host waits for it.
const MOST_DROPPED: usize = 128 << 20;

#[derive(Default)]
pub struct Backlog {
    launches: Mutex<Launches>,
    dropped: AtomicUsize,
}

#[derive(Default)]
struct Launches {
    /// Oldest first. Only its own event tells that a kernel failed: `clFinish` need not.
    unfinished: VecDeque<Handle<Event>>,
    /// The status of the first that has failed since the last report.
    failure: Option<i32>,
}

impl Backlog {
    /// Forgets the launches that have ended, and calls `f` on what is left.
    fn reviewed<R>(&self, f: impl FnOnce(&mut Launches) -> R) -> R {
        let mut launches = self.launches.lock().unwrap_or_else(PoisonError::into_inner);
        while let Some(event) = launches.unfinished.front() {
            // SAFETY: the event is live, and `query` passes room for what it asks for.
            let status = query(|size, value, needed| unsafe {
                let name = ffi::CL_EVENT_COMMAND_EXECUTION_STATUS;
                ffi::clGetEventInfo(*event.as_ptr_ref(), name, size, value, needed)
            });
            match status.unwrap_or(ffi::CL_INVALID_EVENT) {
                ffi::CL_COMPLETE => {}
                code @ ..0 => _ = launches.failure.get_or_insert(code),
                _ => break,
            }
            launches.unfinished.pop_front();
        }
        f(&mut launches)
    }

    /// Notes a launch, and says whether it is time to wait.
    pub fn launched(&self, event: Event) -> bool {
        self.reviewed(|launches| {
            launches.unfinished.push_back(event.into());
            launches.unfinished.len() > MOST_LAUNCHES
        })
    }

    pub fn dropped(&self, bytes: usize) {
        self.dropped.fetch_add(bytes, Ordering::Relaxed);
    }

    /// Whether to wait before allocating. If so, the count of dropped bytes starts again.
    pub fn is_due(&self) -> bool {
        let restart = |bytes| (bytes > MOST_DROPPED).then_some(0);
        self.dropped.fetch_update(Ordering::Relaxed, Ordering::Relaxed, restart).is_ok()
    }

    /// Reports, once, a kernel that has failed.
    pub fn report(&self) -> Result<()> {
        let failure = self.reviewed(|launches| launches.failure.take());
        failure.map_or(Ok(()), |code| check("a queued kernel", code))
    }
}
