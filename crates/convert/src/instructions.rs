//! Choosing between the instructions that every processor has, and faster ones.

/// The instructions that conversions may use. A value proves that this processor has them.
///
/// AVX-512 serves only the loops that load 64 bits, for which AVX2 lacks conversions, and those that
/// store float4. The others mostly wait for memory already.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Instructions {
    has_avx2: bool,
    has_avx512: bool,
}

impl Instructions {
    /// Those that the compiler may assume for the target: SSE2 on x86-64, and NEON on AArch64.
    pub const BASELINE: Self = Self { has_avx2: false, has_avx512: false };

    /// The fastest that this processor has.
    #[inline]
    pub fn fastest() -> Self {
        #[cfg(target_arch = "x86_64")]
        if is_x86_feature_detected!("avx2") && is_x86_feature_detected!("f16c") {
            let has_avx512 = is_x86_feature_detected!("avx512bw")
                && is_x86_feature_detected!("avx512dq")
                && is_x86_feature_detected!("avx512vl");
            return Self { has_avx2: true, has_avx512 };
        }
        Self::BASELINE
    }

    /// These instructions, less AVX-512.
    #[inline]
    #[must_use]
    pub fn without_avx512(self) -> Self {
        Self { has_avx512: false, ..self }
    }

    #[cfg(target_arch = "x86_64")]
    #[inline]
    pub(crate) fn has_avx512(self) -> bool {
        self.has_avx512
    }

    #[cfg(target_arch = "x86_64")]
    #[inline]
    pub(crate) fn has_avx2(self) -> bool {
        self.has_avx2
    }

    /// Runs `work`, compiled for these instructions. It must be an `#[inline(always)]` closure.
    #[inline(always)]
    pub(crate) fn run<R>(self, work: impl FnOnce() -> R) -> R {
        #[cfg(target_arch = "x86_64")]
        if self.has_avx2 {
            #[target_feature(enable = "avx2,f16c")]
            fn with_avx2<R>(work: impl FnOnce() -> R) -> R {
                work()
            }
            // SAFETY: only `fastest` sets the flag, once it has found both features.
            return unsafe { with_avx2(work) };
        }
        work()
    }
}
