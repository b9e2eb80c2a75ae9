//! Converting contiguous runs. A copy that also changes layout converts on its way out of the stage.

mod affine;
mod check;
mod loops;
#[cfg(target_arch = "x86_64")]
mod x86;

use std::fmt;

use restride_dtype::DType;
use restride_layout::Layout;

use self::affine::AffineLoop;
pub use self::check::check_values;
use self::loops::{Loop, cast_loop};
use crate::Tier;
use crate::conversion::Affine;

/// The most elements that are converted at a time, so that they stay in the first-level cache.
const CHUNK: usize = 256;

/// Room for [`CHUNK`] elements of any type.
#[repr(C, align(64))]
pub struct Chunk(std::mem::MaybeUninit<[u8; Self::BYTES]>);

impl Chunk {
    pub const BYTES: usize = CHUNK * 16;

    #[inline(always)]
    pub fn new() -> Self {
        Self(std::mem::MaybeUninit::uninit())
    }

    #[inline(always)]
    pub fn as_mut_ptr(&mut self) -> *mut u8 {
        self.0.as_mut_ptr().cast()
    }
}

#[derive(Clone, Debug)]
pub struct Converter {
    pub from: DType,
    pub to: DType,
    /// The logarithms of the two sizes.
    shifts: (u32, u32),
    method: Method,
}

#[derive(Clone, Debug)]
enum Method {
    Cast(Loop),
    Affine(Box<AffineLoop>),
}

impl Converter {
    /// The converter for a copy into `dst`, unless bytes can move as they are.
    pub fn new(
        from: DType,
        to: DType,
        affine: Option<Affine>,
        dst: &Layout,
        tier: Tier,
    ) -> Option<Self> {
        let method = match affine {
            Some(affine) => Method::Affine(Box::new(AffineLoop::new(from, to, affine, dst, tier))),
            None => Method::Cast(cast_loop(from, to, tier)?),
        };
        Some(Self { from, to, shifts: (from.size().ilog2(), to.size().ilog2()), method })
    }

    /// What `bytes` of source elements become.
    #[inline(always)]
    pub fn converted(&self, bytes: isize) -> isize {
        bytes >> self.shifts.0 << self.shifts.1
    }

    /// The source bytes that convert to `bytes`.
    pub fn unconverted(&self, bytes: usize) -> usize {
        bytes >> self.shifts.1 << self.shifts.0
    }

    /// Converts `bytes` of contiguous source elements that follow each other in the nest's order.
    /// The first is bound for `position` of the nest's destination.
    ///
    /// # Safety
    /// Both runs are valid and do not overlap. The converter's tier is available.
    #[inline(always)]
    pub unsafe fn run(&self, src: *const u8, out: *mut u8, bytes: usize, position: isize) {
        let (len, element) = (bytes >> self.shifts.0, position as usize >> self.shifts.0);
        // SAFETY: passed on from the caller.
        unsafe {
            match &self.method {
                Method::Cast(cast) => cast(src, out, len),
                Method::Affine(affine) => affine.run(src, out, len, element),
            }
        }
    }

    /// Whether a value's result depends on its position.
    pub fn is_positional(&self) -> bool {
        matches!(&self.method, Method::Affine(affine) if affine.is_positional())
    }
}

impl fmt::Display for Converter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let scaled =
            if matches!(self.method, Method::Affine(_)) { ", with scale and bias" } else { "" };
        write!(f, "{} to {}{scaled}", self.from, self.to)
    }
}
