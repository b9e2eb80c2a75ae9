use std::fmt;

#[cfg(feature = "convert")]
use restride_convert::Instructions;

/// A family of CPU kernels.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Tier {
    /// For any processor: plain Rust, or on x86-64 the vectors of SSE2 with only ordinary stores.
    Portable,
    /// The baseline of x86-64.
    Sse2,
    /// x86-64 with AVX2 and F16C.
    Avx2,
    /// x86-64 with AVX-512 F, BW, DQ and VL.
    Avx512,
    /// The baseline of AArch64.
    Neon,
}

impl Tier {
    /// The tiers that this processor can run, slowest first.
    ///
    /// ```
    /// use restride_copy::Tier;
    ///
    /// assert_eq!(Tier::available().next(), Some(Tier::Portable));
    /// ```
    pub fn available() -> impl Iterator<Item = Tier> {
        let all = [Self::Portable, Self::Sse2, Self::Avx2, Self::Avx512, Self::Neon];
        all.into_iter().filter(|tier| tier.is_available())
    }

    /// The name that `RESTRIDE_TIER` takes, such as `"avx2"`.
    ///
    /// ```
    /// use restride_copy::Tier;
    ///
    /// assert_eq!(Tier::Avx2.name(), "avx2");
    /// ```
    pub const fn name(self) -> &'static str {
        match self {
            Self::Portable => "portable",
            Self::Sse2 => "sse2",
            Self::Avx2 => "avx2",
            Self::Avx512 => "avx512",
            Self::Neon => "neon",
        }
    }

    pub(crate) fn is_available(self) -> bool {
        match self {
            Self::Portable => true,
            #[cfg(target_arch = "x86_64")]
            Self::Sse2 => true,
            #[cfg(target_arch = "x86_64")]
            Self::Avx2 => is_x86_feature_detected!("avx2") && is_x86_feature_detected!("f16c"),
            #[cfg(target_arch = "x86_64")]
            Self::Avx512 => {
                let native = is_x86_feature_detected!("avx512f")
                    && is_x86_feature_detected!("avx512bw")
                    && is_x86_feature_detected!("avx512dq")
                    && is_x86_feature_detected!("avx512vl");
                Self::Avx2.is_available() && (native || cfg!(restride_model_avx512))
            }
            #[cfg(target_arch = "aarch64")]
            Self::Neon => cfg!(target_endian = "little"),
            _ => false,
        }
    }

    /// How many 16-byte lanes a vector has.
    #[inline]
    pub(crate) fn lanes(self) -> usize {
        match self {
            Self::Avx512 => 4,
            Self::Avx2 => 2,
            _ => 1,
        }
    }

    /// This tier and those with fewer lanes. A processor that can run it can run them all.
    #[inline]
    pub(crate) fn and_narrower(self) -> impl Iterator<Item = Self> {
        std::iter::successors(Some(self), |tier| match tier {
            Self::Avx512 => Some(Self::Avx2),
            Self::Avx2 => Some(Self::Sse2),
            _ => None,
        })
    }

    /// This tier, or AVX2 in the place of AVX-512, for kernels that gain nothing from wider vectors.
    #[inline]
    pub(crate) fn narrow(self) -> Self {
        if self == Self::Avx512 { Self::Avx2 } else { self }
    }

    /// The instructions that its conversions use.
    #[cfg(feature = "convert")]
    #[inline]
    pub(crate) fn instructions(self) -> Instructions {
        match self {
            Self::Avx512 => Instructions::fastest(),
            Self::Avx2 => Instructions::fastest().without_avx512(),
            _ => Instructions::BASELINE,
        }
    }

    /// Whether it can shuffle the bytes of a lane in one instruction.
    #[inline]
    pub(crate) fn shuffles(self) -> bool {
        matches!(self, Self::Avx2 | Self::Avx512 | Self::Neon)
    }

    /// Whether it has stores that bypass the cache. Arm cores detect streams by themselves.
    #[inline]
    pub(crate) fn streams(self) -> bool {
        matches!(self, Self::Sse2 | Self::Avx2 | Self::Avx512)
    }
}

impl fmt::Display for Tier {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}
