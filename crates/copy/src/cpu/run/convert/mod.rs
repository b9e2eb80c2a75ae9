//! Converting contiguous runs.

mod casts;
mod changes;
mod chunk;
mod rules;
mod scaled;
#[cfg(target_arch = "x86_64")]
mod x86;

use std::fmt;

use restride_dtype::DType;
use restride_layout::Layout;

use self::casts::{BLOCK, CastLoop};
pub use self::changes::ChangeFinder;
pub use self::chunk::Chunk;
use self::scaled::ScaledLoop;
use super::ahead::Pacer;
use crate::cpu::machine::{BURST, LINE};
use crate::nest::Sizes;
use crate::request::Cast;
use crate::tier::Tier;

#[derive(Clone, Debug)]
pub struct Converter {
    from: DType,
    to: DType,
    pub sizes: Sizes,
    method: Method,
}

#[derive(Clone, Debug)]
enum Method {
    Plain(CastLoop),
    Scaled(Box<ScaledLoop>),
}

impl Converter {
    /// If there are several scales, `dst` must be nested.
    pub fn new(&Cast { from, to, ref scaling }: &Cast, dst: &Layout, tier: Tier) -> Self {
        let method = match scaling {
            Some(scaling) => {
                Method::Scaled(Box::new(ScaledLoop::new(from, to, scaling, dst, tier)))
            }
            None => Method::Plain(CastLoop::new(from, to, tier).expect("a cast changes bytes")),
        };
        Self { from, to, sizes: Sizes { src: from.size(), dst: to.size() }, method }
    }

    /// Converts `bytes` of contiguous source elements. If a scale varies along an axis, they are
    /// neighbours in the destination, and the first belongs `place` bytes after its base.
    ///
    /// # Safety
    /// Both runs are valid and do not overlap, and C2.
    #[inline(always)]
    pub unsafe fn run(&self, src: *const u8, out: *mut u8, bytes: usize, place: usize) {
        let len = self.sizes.elements(bytes);
        // SAFETY: passed on from the caller.
        unsafe {
            match &self.method {
                Method::Plain(cast) => cast.run(src, out, len),
                Method::Scaled(scaled) => {
                    scaled.run(src, out, len, place >> self.sizes.dst.trailing_zeros());
                }
            }
        }
    }

    /// As [`run`](Self::run), in bursts, between which it asks for lines.
    pub unsafe fn run_paced(
        &self,
        src: *const u8,
        out: *mut u8,
        bytes: usize,
        place: usize,
        pacer: &mut Pacer<'_>,
    ) {
        let Sizes { src: from, dst: to } = self.sizes;
        let burst = match self.method {
            Method::Plain(_) => (BURST >> from.max(to).ilog2()).max(BLOCK) * from,
            Method::Scaled(_) => Chunk::REALS * from,
        };
        let mut done = 0;
        while done < bytes {
            let take = if bytes - done < 2 * burst { bytes - done } else { burst };
            let written = self.sizes.converted(done);
            pacer.src.take(take / LINE).ask_all();
            pacer.dst.take(self.sizes.converted(take).div_ceil(LINE)).ask_all();
            // SAFETY: passed on from the caller.
            unsafe { self.run(src.add(done), out.add(written), take, place.wrapping_add(written)) };
            done += take;
        }
    }

    #[inline(always)]
    pub fn is_per_axis(&self) -> bool {
        matches!(&self.method, Method::Scaled(scaled) if scaled.is_per_axis())
    }
}

impl fmt::Display for Converter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let scaled =
            if matches!(self.method, Method::Scaled(_)) { ", with scale and bias" } else { "" };
        write!(f, "{} to {}{scaled}", self.from, self.to)
    }
}
