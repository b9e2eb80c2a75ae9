//! The module's own thread pool. `rayon`'s global one would hang in a forked child.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, PoisonError};

use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use rayon::{ThreadPool, ThreadPoolBuilder};
use restride::prelude::*;
use restride::{DynView, Tuning};

/// Smaller copies take less time than getting the GIL back can.
pub const DETACH_FROM: usize = 256 << 10;
/// Smaller copies would use one thread anyway, so they need not start the pool.
const POOL_FROM: usize = 1 << 20;
const MOST_THREADS: usize = 1024;

/// 0 until it is set or first asked for.
static THREADS: AtomicUsize = AtomicUsize::new(0);
/// The pool, and the process that owns its threads. Locked only under the GIL, so never at a fork.
static POOL: Mutex<Option<(u32, Arc<ThreadPool>)>> = Mutex::new(None);

/// Return the most threads that one copy uses. The default is the number of cores, up to 8.
#[pyfunction]
pub fn get_num_threads() -> usize {
    if THREADS.load(Ordering::Relaxed) == 0 {
        THREADS.store(
            std::thread::available_parallelism().map_or(1, usize::from).min(8),
            Ordering::Relaxed,
        );
    }
    THREADS.load(Ordering::Relaxed)
}

/// Set the most threads that one copy uses, from 1 to 1024.
#[pyfunction]
pub fn set_num_threads(n: i64) -> PyResult<()> {
    let threads = usize::try_from(n).ok().filter(|n| (1..=MOST_THREADS).contains(n));
    let threads = threads.ok_or_else(|| {
        PyValueError::new_err(format!("expected 1 to {MOST_THREADS} threads, got {n}"))
    })?;
    THREADS.store(threads, Ordering::Relaxed);
    Ok(())
}

/// The pool, unless one thread is asked for or no more can be started.
fn pool(_: Python<'_>) -> Option<Arc<ThreadPool>> {
    let threads = get_num_threads();
    let process = std::process::id();
    let mut slot = POOL.lock().unwrap_or_else(PoisonError::into_inner);
    // A parent's threads do not exist here, and dropping their pool could wait on their locks.
    std::mem::forget(slot.take_if(|(owner, _)| *owner != process));
    drop(slot.take_if(|(_, pool)| pool.current_num_threads() != threads));
    if slot.is_none() && threads > 1 {
        let builder =
            ThreadPoolBuilder::new().num_threads(threads).thread_name(|i| format!("restride-{i}"));
        *slot = Some((process, Arc::new(builder.build().ok()?)));
    }
    slot.as_ref().map(|(_, pool)| pool.clone())
}

/// How much work it is to copy elements. Those on a device may have to be waited for.
#[inline]
pub fn work_bytes(src: &DynView<'_>) -> usize {
    work_bytes_as(src, src.dtype())
}

/// Likewise, to convert them.
#[inline]
pub fn work_bytes_as(src: &DynView<'_>, dtype: DType) -> usize {
    match src.device() {
        Device::Cpu => src.len().saturating_mul(dtype.size().max(src.dtype().size())),
        _ => DETACH_FROM,
    }
}

/// Runs a copy of about `bytes`: without the GIL if it is large, and with the pool's help if it is larger.
#[inline]
pub fn run<R: Send>(py: Python<'_>, bytes: usize, copy: impl FnOnce() -> R + Send) -> R {
    let alone = Tuning::default().with_max_threads(1);
    if bytes < DETACH_FROM {
        return alone.scope(copy);
    }
    let pool = if bytes >= POOL_FROM { pool(py) } else { None };
    py.detach(|| match pool {
        Some(pool) => Tuning::default().scope_in(pool, copy),
        None => alone.scope(copy),
    })
}
