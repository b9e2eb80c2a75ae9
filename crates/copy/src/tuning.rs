//! The choices that change how fast a copy runs, and never what it writes.

use std::cell::Cell;
use std::sync::LazyLock;

use crate::candidate::Candidate;
#[cfg(feature = "opencl")]
use crate::device::opencl::family::Family;
use crate::error::{CopyError, Result};
use crate::hardware::{CACHED_TRAFFIC, last_level_cache};
use crate::tier::Tier;

/// Settings for the copies that a thread plans. The defaults suit the machine.
///
/// ```
/// use restride_copy::view::View;
/// use restride_copy::{ToVec, Tuning};
///
/// let one_thread = Tuning::current().with_max_threads(1);
/// assert_eq!(one_thread.scope(|| View::scalar(&7).to_vec())?, [7]);
/// # Ok::<(), restride_copy::CopyError>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Tuning {
    /// Always one that the processor can run. The kernels rely on that.
    pub(crate) tier: Tier,
    pub(crate) max_threads: usize,
    pub(crate) bytes_per_thread: usize,
    pub(crate) stream_threshold: usize,
    pub(crate) choice: Choice,
    #[cfg(any(feature = "cuda", feature = "opencl"))]
    pub(crate) tile_threshold: usize,
    #[cfg(feature = "opencl")]
    pub(crate) family: Option<Family>,
}

/// How a copy comes by its candidate.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Choice {
    /// By timing them all.
    Trial,
    /// By its size.
    Rule,
    Forced(Candidate),
}

static DEFAULT: LazyLock<Tuning> = LazyLock::new(|| {
    let wanted = std::env::var("RESTRIDE_TIER").unwrap_or_default();
    let tier = Tier::available().find(|tier| tier.name() == wanted).or(Tier::available().last());
    let has_clock = !cfg!(all(target_family = "wasm", target_os = "unknown"));
    Tuning {
        tier: tier.unwrap_or(Tier::Portable),
        max_threads: usize::MAX,
        bytes_per_thread: 1 << 20,
        stream_threshold: last_level_cache() / 2,
        choice: if has_clock { Choice::Trial } else { Choice::Rule },
        #[cfg(any(feature = "cuda", feature = "opencl"))]
        tile_threshold: 2 << 20,
        #[cfg(feature = "opencl")]
        family: None,
    }
});

thread_local!(static SCOPED: Cell<Option<Tuning>> = const { Cell::new(None) });

impl Default for Tuning {
    /// The fastest tier, or the available one that the variable `RESTRIDE_TIER` names.
    #[inline]
    fn default() -> Self {
        *DEFAULT
    }
}

impl Tuning {
    /// The settings of the innermost [`scope`](Self::scope) on this thread, or the defaults.
    ///
    /// ```
    /// use restride_copy::Tuning;
    ///
    /// let alone = Tuning::default().with_max_threads(1);
    /// assert_eq!(alone.scope(Tuning::current), alone);
    /// ```
    #[inline]
    pub fn current() -> Self {
        SCOPED.get().unwrap_or_default()
    }

    /// Runs `work` with these settings for every copy that it plans on this thread.
    ///
    /// ```
    /// use restride_copy::view::View;
    /// use restride_copy::{ToVec, Tuning};
    ///
    /// let row = View::new(&[1, 2, 3], [3])?;
    /// assert_eq!(Tuning::current().without_trials().scope(|| row.to_vec())?, [1, 2, 3]);
    /// # Ok::<(), restride_copy::CopyError>(())
    /// ```
    pub fn scope<R>(self, work: impl FnOnce() -> R) -> R {
        struct Restore(Option<Tuning>);
        impl Drop for Restore {
            fn drop(&mut self) {
                SCOPED.set(self.0);
            }
        }
        let _restore = Restore(SCOPED.replace(Some(self)));
        work()
    }

    /// Runs `work` with these settings, and with helpers from `pool` for its copies.
    ///
    /// Unlike `ThreadPool::install`, this runs `work` on the calling thread, so it never waits for
    /// the pool to be free.
    ///
    /// ```
    /// use restride_copy::view::View;
    /// use restride_copy::{ToVec, Tuning};
    ///
    /// let pool = std::sync::Arc::new(rayon::ThreadPoolBuilder::new().num_threads(2).build().unwrap());
    /// assert_eq!(Tuning::current().scope_in(pool, || View::scalar(&7).to_vec())?, [7]);
    /// # Ok::<(), restride_copy::CopyError>(())
    /// ```
    #[cfg(feature = "rayon")]
    pub fn scope_in<R>(
        self,
        pool: std::sync::Arc<rayon::ThreadPool>,
        work: impl FnOnce() -> R,
    ) -> R {
        crate::threads::with_pool(pool, || self.scope(work))
    }

    /// The family of kernels in use.
    ///
    /// ```
    /// use restride_copy::{Tier, Tuning};
    ///
    /// assert!(Tier::available().any(|tier| tier == Tuning::current().tier()));
    /// ```
    pub fn tier(&self) -> Tier {
        self.tier
    }

    /// Uses another family of kernels.
    ///
    /// ```
    /// use restride_copy::{Tier, Tuning};
    ///
    /// assert_eq!(Tuning::current().with_tier(Tier::Portable)?.tier(), Tier::Portable);
    /// # Ok::<(), restride_copy::CopyError>(())
    /// ```
    ///
    /// # Errors
    /// If the processor cannot run it.
    pub fn with_tier(self, tier: Tier) -> Result<Self> {
        if tier.is_available() {
            Ok(Self { tier, ..self })
        } else {
            Err(CopyError::UnavailableTier { tier })
        }
    }

    /// Uses at most this many threads, the caller's included, and never more than the current
    /// `rayon` pool has. Without the `rayon` feature there is always one.
    ///
    /// ```
    /// use restride_copy::view::View;
    /// use restride_copy::{ToVec, Tuning};
    ///
    /// let alone = Tuning::current().with_max_threads(1);
    /// assert_eq!(alone.scope(|| View::scalar(&7).to_vec())?, [7]);
    /// # Ok::<(), restride_copy::CopyError>(())
    /// ```
    #[must_use]
    pub fn with_max_threads(self, threads: usize) -> Self {
        Self { max_threads: threads.max(1), ..self }
    }

    /// Uses one thread for every `bytes` that a copy reads and writes. The default is 1 MiB.
    ///
    /// This also scales the *slabs*: what a thread takes at a time, and what one candidate is timed on.
    ///
    /// ```
    /// use restride_copy::view::View;
    /// use restride_copy::{ToVec, Tuning};
    ///
    /// let only_when_huge = Tuning::current().with_bytes_per_thread(64 << 20);
    /// assert_eq!(only_when_huge.scope(|| View::scalar(&7).to_vec())?, [7]);
    /// # Ok::<(), restride_copy::CopyError>(())
    /// ```
    #[must_use]
    pub fn with_bytes_per_thread(self, bytes: usize) -> Self {
        Self { bytes_per_thread: bytes.max(1), ..self }
    }

    /// Uses one family of OpenCL kernels on every device.
    #[cfg(feature = "opencl")]
    #[must_use]
    pub fn with_family(self, family: Family) -> Self {
        Self { family: Some(family), ..self }
    }

    /// Moves tiles on a GPU when a copy reads and writes this many bytes or more. The default is
    /// 2 MiB.
    ///
    /// A kernel is compiled for each shape of tile. Smaller copies share one for each pair of types.
    #[cfg(any(feature = "cuda", feature = "opencl"))]
    #[must_use]
    pub fn with_tile_threshold(self, bytes: usize) -> Self {
        Self { tile_threshold: bytes, ..self }
    }

    /// Writes past the cache when a copy reads and writes this many bytes or more, and only then.
    ///
    /// That leaves nothing to time, so it also turns the trials off. By default they decide, and
    /// [without them](Self::without_trials) the threshold is half of the last-level cache.
    ///
    /// ```
    /// use restride_copy::view::View;
    /// use restride_copy::{ToVec, Tuning};
    ///
    /// let stay_in_cache = Tuning::current().with_stream_threshold(usize::MAX);
    /// assert_eq!(stay_in_cache.scope(|| View::scalar(&7).to_vec())?, [7]);
    /// # Ok::<(), restride_copy::CopyError>(())
    /// ```
    #[must_use]
    pub fn with_stream_threshold(self, bytes: usize) -> Self {
        let choice = if self.choice == Choice::Trial { Choice::Rule } else { self.choice };
        Self { stream_threshold: bytes, choice, ..self }
    }

    /// Chooses how to tile and store by a copy's size alone, and reads no clock.
    ///
    /// By default a large copy times a few candidates on its first slabs, and the winner is
    /// remembered for like copies.
    ///
    /// ```
    /// use restride_copy::layout::{Layout, LayoutOps};
    /// use restride_copy::{Plan, Tuning};
    ///
    /// let matrix = Layout::row_major([4096, 4096])?;
    /// let plan = || Plan::<f32>::copy(&matrix.clone().transpose(), &matrix);
    /// assert!(!Tuning::current().without_trials().scope(plan)?.to_string().contains("trial"));
    /// # Ok::<(), restride_copy::CopyError>(())
    /// ```
    #[must_use]
    pub fn without_trials(self) -> Self {
        Self { choice: Choice::Rule, ..self }
    }

    /// The name of each candidate, and these settings with it forced, for benchmarks and tests.
    ///
    /// The candidates and their names may change in any release.
    ///
    /// ```
    /// use restride_copy::view::View;
    /// use restride_copy::{ToVec, Tuning};
    ///
    /// for (name, forced) in Tuning::current().candidates() {
    ///     assert_eq!(forced.scope(|| View::scalar(&7).to_vec())?, [7], "{name}");
    /// }
    /// # Ok::<(), restride_copy::CopyError>(())
    /// ```
    pub fn candidates(self) -> impl Iterator<Item = (&'static str, Self)> {
        let forced = move |candidate| Self { choice: Choice::Forced(candidate), ..self };
        Candidate::ALL.into_iter().map(move |candidate| (candidate.name(), forced(candidate)))
    }

    /// Whether a job that reads and writes this many bytes follows the static rule, on one thread.
    #[inline]
    pub(crate) fn is_cached(&self, traffic: usize) -> bool {
        traffic < CACHED_TRAFFIC.min(self.stream_threshold)
            && traffic / 2 < self.bytes_per_thread
            && !matches!(self.choice, Choice::Forced(_))
    }

    /// How many threads are worth using for a job that reads and writes this many bytes.
    #[inline]
    pub(crate) fn threads_for(&self, traffic: usize) -> usize {
        // Asking `rayon` anything starts its global pool, so small copies do not ask.
        if self.max_threads == 1 || traffic / 2 < self.bytes_per_thread {
            return 1;
        }
        (traffic / self.bytes_per_thread).min(self.max_threads).min(crate::threads::available())
    }

    /// The traffic that one thread should move to time a candidate: enough to flush its caches.
    pub(crate) fn sample_traffic(&self) -> usize {
        self.bytes_per_thread.saturating_mul(16)
    }
}
