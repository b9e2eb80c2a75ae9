//! Telling a forked child, which lacks a driver's threads, from the process that started it.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicU32, Ordering};

/// How many forks lie between the first use of a driver and this process. Reading it costs far less
/// than to ask the system for the process's number, and a small launch asks several times.
static FORKS: AtomicU32 = AtomicU32::new(0);

/// The process that first used a driver.
pub struct FirstProcess(OnceLock<u32>);

impl FirstProcess {
    pub const fn new() -> Self {
        Self(OnceLock::new())
    }

    pub fn is_this(&self) -> bool {
        let first = self.0.get_or_init(|| {
            #[cfg(unix)]
            {
                extern "C" fn count() {
                    FORKS.fetch_add(1, Ordering::Relaxed);
                }
                // SAFETY: the handler does nothing that a forked child may not.
                unsafe { libc::pthread_atfork(None, None, Some(count)) };
            }
            FORKS.load(Ordering::Relaxed)
        });
        *first == FORKS.load(Ordering::Relaxed)
    }
}
