//! Sharing work between the caller and a `rayon` pool.
//!
//! The caller starts at once, and helpers join in if and when the pool gets round to them. It then
//! waits only for those that did, so a copy never queues behind the pool's other work.

#[cfg(feature = "rayon")]
pub use self::pooled::{available, share, with_pool};

/// The threads that a copy may use.
#[cfg(not(feature = "rayon"))]
pub fn available() -> usize {
    1
}

/// Calls `work` once for each of `0..count`.
#[cfg(not(feature = "rayon"))]
pub fn share(count: usize, _threads: usize, work: &(dyn Fn(usize) + Sync)) {
    (0..count).for_each(work);
}

#[cfg(feature = "rayon")]
mod pooled {
    use std::any::Any;
    use std::cell::RefCell;
    use std::error::Error;
    use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
    use std::sync::atomic::{AtomicUsize, Ordering};
    use std::sync::{Arc, Condvar, LazyLock, Mutex, MutexGuard, PoisonError};

    use rayon::{ThreadPool, ThreadPoolBuilder};

    thread_local!(static POOL: RefCell<Option<Arc<ThreadPool>>> = const { RefCell::new(None) });

    /// Runs `work` with `pool` in the place of `rayon`'s current one.
    pub fn with_pool<R>(pool: Arc<ThreadPool>, work: impl FnOnce() -> R) -> R {
        struct Restore(Option<Arc<ThreadPool>>);
        impl Drop for Restore {
            fn drop(&mut self) {
                POOL.set(self.0.take());
            }
        }
        let _restore = Restore(POOL.replace(Some(pool)));
        work()
    }

    /// Calls `work` once for each of `0..count`, on up to `threads` threads.
    pub fn share(count: usize, threads: usize, work: &(dyn Fn(usize) + Sync)) {
        if threads.min(count) <= 1 {
            return (0..count).for_each(work);
        }
        let next = AtomicUsize::new(0);
        let take_turns = || {
            while let number = next.fetch_add(1, Ordering::Relaxed)
                && number < count
            {
                work(number);
            }
        };
        with_helpers(
            threads.min(count).min(available()) - 1,
            scoped_pool().as_deref(),
            &take_turns,
        );
    }

    fn scoped_pool() -> Option<Arc<ThreadPool>> {
        POOL.try_with(|pool| pool.borrow().clone()).ok().flatten()
    }

    /// The threads that a copy may use. Asking starts `rayon`'s global pool, if that is the one.
    pub fn available() -> usize {
        scoped_pool().map_or_else(current_pool_size, |pool| pool.current_num_threads())
    }

    /// The threads of `rayon`'s current pool, or 1 if that is the global one and it cannot start.
    fn current_pool_size() -> usize {
        // Left to start its global pool by itself, `rayon` panics if it fails, then and ever after.
        static HAS_GLOBAL_POOL: LazyLock<bool> =
            LazyLock::new(|| match ThreadPoolBuilder::new().build_global() {
                Ok(()) => true,
                // The cause is the system's refusal of a thread.
                Err(error) if error.source().is_some() => false,
                // Someone else has tried already, and only using the pool tells how that went.
                Err(_) => catch_unwind(rayon::current_num_threads).is_ok(),
            });
        // On WebAssembly `rayon` falls back to one thread, but only if it starts the pool itself.
        let has_pool = cfg!(target_family = "wasm")
            || rayon::current_thread_index().is_some()
            || *HAS_GLOBAL_POOL;
        if has_pool { rayon::current_num_threads() } else { 1 }
    }

    /// How often a caller yields before it sleeps: some hundreds of microseconds in all.
    const SPINS: usize = 512;

    /// The work of a caller, for as long as it is on offer.
    #[derive(Default)]
    struct Offer {
        state: Mutex<State>,
        idle: Condvar,
    }

    #[derive(Default)]
    struct State {
        /// Borrowed from the caller, in truth. It is used only by helpers that count as `busy`.
        work: Option<&'static (dyn Fn() + Sync)>,
        busy: usize,
        panic: Option<Box<dyn Any + Send>>,
    }

    impl Offer {
        fn lock(&self) -> MutexGuard<'_, State> {
            self.state.lock().unwrap_or_else(PoisonError::into_inner)
        }

        fn help(&self) {
            let mut state = self.lock();
            let Some(work) = state.work else { return };
            state.busy += 1;
            drop(state);
            // A pool's thread has the float mode of the thread that started it.
            #[cfg(feature = "convert")]
            let work = || restride_convert::with_default_float_mode(work);
            let panic = catch_unwind(AssertUnwindSafe(work)).err();
            let mut state = self.lock();
            state.busy -= 1;
            state.panic = state.panic.take().or(panic);
            self.idle.notify_one();
        }

        /// Takes the work back, and waits for the helpers that have begun it.
        fn withdraw(&self) -> Option<Box<dyn Any + Send>> {
            self.lock().work = None;
            // A helper is usually about to finish, and waking from a sleep would take longer.
            for _ in 0..SPINS {
                if self.lock().busy == 0 {
                    break;
                }
                std::thread::yield_now();
            }
            let state = self.lock();
            let waited = self.idle.wait_while(state, |state| state.busy > 0);
            waited.unwrap_or_else(PoisonError::into_inner).panic.take()
        }
    }

    fn with_helpers(helpers: usize, pool: Option<&ThreadPool>, work: &(dyn Fn() + Sync)) {
        let offer = Arc::new(Offer::default());
        // SAFETY: `withdraw` runs before the borrow ends, even after a panic, and no helper uses
        // the work once that has returned.
        let lent = unsafe { std::mem::transmute::<&_, &'static (dyn Fn() + Sync)>(work) };
        offer.lock().work = Some(lent);
        let own = catch_unwind(AssertUnwindSafe(|| {
            for offer in std::iter::repeat_n(Arc::clone(&offer), helpers) {
                match pool {
                    Some(pool) => pool.spawn(move || offer.help()),
                    None => rayon::spawn(move || offer.help()),
                }
            }
            work();
        }));
        if let Some(panic) = offer.withdraw().or(own.err()) {
            resume_unwind(panic);
        }
    }
}
