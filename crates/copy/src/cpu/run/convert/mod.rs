//! Converting contiguous runs.

mod casts;
mod changes;
mod chunk;
mod rules;
mod scaled;
#[cfg(target_arch = "x86_64")]
mod x86;

use std::fmt;

use restride_dtype::{DType, Kind};
use restride_layout::Layout;

use self::casts::{BLOCK, CastLoop, Strided};
pub use self::changes::ChangeFinder;
pub use self::chunk::Chunk;
use self::scaled::ScaledLoop;
use super::ahead::ask_run;
use crate::cpu::machine::BURST;
use crate::nest::{Offset, Sizes};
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

    /// As [`run`](Self::run), in bursts. Before each it asks for the lines that lie `lead` further
    /// on, on each side where that is not zero.
    pub unsafe fn run_led(
        &self,
        src: *const u8,
        out: *mut u8,
        bytes: usize,
        place: usize,
        lead: Offset,
    ) {
        let Sizes { src: from, dst: to } = self.sizes;
        let burst = match self.method {
            Method::Plain(_) => (BURST >> from.max(to).ilog2()).max(BLOCK),
            Method::Scaled(_) => Chunk::REALS,
        };
        let len = self.sizes.elements(bytes);
        let mut done = 0;
        while done < len {
            let take = if len - done < burst + BLOCK { len - done } else { burst };
            let (src, out) = (src.wrapping_add(done * from), out.wrapping_add(done * to));
            ask_run(src, lead.src, take * from);
            ask_run(out, lead.dst, take * to);
            // SAFETY: passed on from the caller.
            unsafe {
                match &self.method {
                    Method::Plain(cast) if take == burst => (cast.blocks)(src, out, burst / BLOCK),
                    _ => self.run(src, out, take * from, place.wrapping_add(done * to)),
                }
            }
            done += take;
        }
    }

    /// The loop that converts `len` elements wherever they lie, unless collecting them is faster.
    #[inline(always)]
    pub fn strided(&self, len: usize) -> Option<Strided> {
        let Method::Plain(cast) = &self.method else { return None };
        // Saturating one float takes a dozen instructions, and so does saturating a vector.
        let saturates = self.from.kind() == Kind::Float
            && matches!(self.to.kind(), Kind::Signed | Kind::Unsigned);
        (!saturates || len < 4 * BLOCK).then_some(cast.strided)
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
