//! The choices that change how fast a copy runs, and never what it writes.

use std::cell::Cell;
use std::fmt;
use std::sync::LazyLock;

use crate::{CopyError, Result, cpu};

/// A family of CPU kernels.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Tier {
    /// Plain Rust, for any processor.
    Portable,
    /// The baseline of x86-64.
    Sse2,
    /// x86-64 with AVX2 and F16C.
    Avx2,
    /// x86-64 with AVX-512 F and BW.
    Avx512,
    /// The baseline of AArch64.
    Neon,
}

impl Tier {
    /// The tiers that this processor can run, slowest first.
    pub fn available() -> impl Iterator<Item = Tier> {
        let all = [Self::Portable, Self::Sse2, Self::Avx2, Self::Avx512, Self::Neon];
        all.into_iter().filter(|tier| tier.is_available())
    }

    /// The name that `RESTRIDE_TIER` takes, such as `"avx2"`.
    pub const fn name(self) -> &'static str {
        match self {
            Self::Portable => "portable",
            Self::Sse2 => "sse2",
            Self::Avx2 => "avx2",
            Self::Avx512 => "avx512",
            Self::Neon => "neon",
        }
    }
}

impl fmt::Display for Tier {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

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
    #[cfg(feature = "opencl")]
    pub(crate) family: Option<crate::opencl::Family>,
}

static DEFAULT: LazyLock<Tuning> = LazyLock::new(|| {
    let wanted = std::env::var("RESTRIDE_TIER").unwrap_or_default();
    let tier = Tier::available().find(|tier| tier.name() == wanted).or(Tier::available().last());
    Tuning {
        tier: tier.unwrap_or(Tier::Portable),
        max_threads: usize::MAX,
        bytes_per_thread: 8 << 20,
        stream_threshold: cpu::last_level_cache() / 2,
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
    #[inline]
    pub fn current() -> Self {
        SCOPED.get().unwrap_or_default()
    }

    /// Runs `work` with these settings for every copy that it plans on this thread.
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

    /// The family of kernels in use.
    pub fn tier(&self) -> Tier {
        self.tier
    }

    /// Uses another family of kernels.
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
    #[must_use]
    pub fn with_max_threads(self, threads: usize) -> Self {
        Self { max_threads: threads.max(1), ..self }
    }

    /// Uses one thread for every `bytes` that a copy reads and writes. The default is 8 MiB.
    #[must_use]
    pub fn with_bytes_per_thread(self, bytes: usize) -> Self {
        Self { bytes_per_thread: bytes.max(1), ..self }
    }

    /// Uses one family of OpenCL kernels on every device.
    #[cfg(feature = "opencl")]
    #[must_use]
    pub fn with_family(self, family: crate::opencl::Family) -> Self {
        Self { family: Some(family), ..self }
    }

    /// Writes past the cache when a copy reads and writes this many bytes or more.
    ///
    /// The default is half of the last-level cache.
    #[must_use]
    pub fn with_stream_threshold(self, bytes: usize) -> Self {
        Self { stream_threshold: bytes, ..self }
    }
}
