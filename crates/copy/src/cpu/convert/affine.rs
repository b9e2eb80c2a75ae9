//! Scale and bias: convert to the working float, multiply and add, convert again.

use std::ops::{Add, Mul};

use restride_dtype::{DType, Element, cast};
use restride_layout::Layout;

use super::loops::{Loop, cast_loop, map};
use super::{CHUNK, Chunk};
use crate::Tier;
use crate::conversion::Affine;

/// Stretches of one scale that are shorter than this are spelled out, and applied as a vector.
const SHORT_STRETCH: usize = 32;
/// The most scales that are spelled out.
const MOST_SPELLED: usize = 4096;

#[derive(Clone, Debug)]
pub struct AffineLoop {
    sizes: (usize, usize),
    to_working: Option<Loop>,
    from_working: Option<Loop>,
    factors: Working,
    /// Where the destination starts, and its axes as length and stride, coarsest first. They turn
    /// an address into a count of elements, so that kernels need not track any index.
    origin: usize,
    axes: Vec<(usize, usize)>,
    tier: Tier,
}

#[derive(Clone, Debug)]
enum Working {
    Single(Factors<f32>),
    Double(Factors<f64>),
}

/// Scales and biases that repeat through the destination, each for `stretch` elements.
#[derive(Clone, Debug)]
struct Factors<F> {
    scales: Vec<F>,
    biases: Vec<F>,
    stretch: usize,
}

impl<F: Element + Mul<Output = F> + Add<Output = F>> Factors<F> {
    fn new(affine: &Affine, stretch: usize, reversed: bool) -> Self {
        let period = stretch.saturating_mul(affine.scales.len());
        let spelled = stretch < SHORT_STRETCH && period <= MOST_SPELLED;
        let (copies, periods) =
            if spelled { (stretch, CHUNK.div_ceil(period.max(1))) } else { (1, 1) };
        let table = |values: &[f64]| {
            let spell =
                |&value| std::iter::repeat_n(cast::<f64, F>(value).unwrap_or_default(), copies);
            let mut table: Vec<F> = values.iter().flat_map(spell).collect();
            if reversed {
                table.reverse();
            }
            table.repeat(periods)
        };
        Self {
            scales: table(&affine.scales),
            biases: table(&affine.biases),
            stretch: stretch / copies,
        }
    }

    /// Applies the factors to `len` values, the first of which is element number `number`.
    ///
    /// # Safety
    /// Both runs are valid, and do not overlap.
    #[inline(always)]
    unsafe fn apply(&self, mut src: *const F, mut dst: *mut F, mut len: usize, number: usize) {
        let (mut index, mut used) = match number {
            0 => (0, 0),
            _ => (number / self.stretch % self.scales.len(), number % self.stretch),
        };
        while len > 0 {
            let (scales, biases) = (&self.scales[index..], &self.biases[index..]);
            let take = len.min(if self.stretch == 1 { scales.len() } else { self.stretch - used });
            // SAFETY: `take` is at most what is left of both runs.
            unsafe {
                if self.stretch == 1 {
                    for (i, (&scale, &bias)) in
                        scales[..take].iter().zip(&biases[..take]).enumerate()
                    {
                        dst.add(i).write_unaligned(src.add(i).read_unaligned() * scale + bias);
                    }
                } else {
                    let (scale, bias) = (scales[0], biases[0]);
                    map(src.cast(), dst.cast(), take, |x: F| x * scale + bias);
                }
                (src, dst, len) = (src.add(take), dst.add(take), len - take);
            }
            (index, used) = (if self.stretch == 1 || scales.len() == 1 { 0 } else { index + 1 }, 0);
        }
    }
}

impl AffineLoop {
    /// If the factors vary along an axis, `dst` must be nested.
    pub fn new(from: DType, to: DType, affine: Affine, dst: &Layout, tier: Tier) -> Self {
        let strides = dst.strides().iter().map(|stride| stride.unsigned_abs());
        let all = dst.shape().iter().copied().zip(strides);
        let mut axes: Vec<_> = all.filter(|&(len, _)| len > 1 && affine.axis.is_some()).collect();
        axes.sort_unstable_by_key(|&(_, stride)| std::cmp::Reverse(stride));

        let stride = affine.axis.map(|axis| dst.strides()[axis]);
        let finer = |stride: isize| axes.iter().filter(move |axis| axis.1 < stride.unsigned_abs());
        let stretch =
            stride.map_or(usize::MAX, |stride| finer(stride).map(|axis| axis.0).product());
        let reversed = stride.is_some_and(|stride| stride < 0);
        axes.dedup_by(|inner, outer| {
            let merges = inner.0.checked_mul(inner.1) == Some(outer.1);
            if merges {
                *outer = (outer.0 * inner.0, inner.1);
            }
            merges
        });
        Self {
            sizes: (from.size(), to.size()),
            to_working: cast_loop(from, affine.working, tier),
            from_working: cast_loop(affine.working, to, tier),
            factors: match affine.working {
                DType::F32 => Working::Single(Factors::new(&affine, stretch, reversed)),
                _ => Working::Double(Factors::new(&affine, stretch, reversed)),
            },
            origin: dst.span().start,
            axes,
            tier,
        }
    }

    pub fn is_positional(&self) -> bool {
        !self.axes.is_empty()
    }

    /// # Safety
    /// As for [`Converter::run`](super::Converter::run). `offset` counts elements.
    pub unsafe fn run(&self, src: *const u8, out: *mut u8, len: usize, offset: usize) {
        let count = |(number, rest), &(len, stride): &(usize, usize)| {
            (number * len + rest / stride, rest % stride)
        };
        let (number, _) = self.axes.iter().fold((0, offset - self.origin), count);
        // SAFETY: passed on from the caller, who also vouches for the tier.
        unsafe {
            match self.tier {
                #[cfg(target_arch = "x86_64")]
                Tier::Avx2 | Tier::Avx512 => self.run_avx2(src, out, len, number),
                _ => self.run_chunks(src, out, len, number),
            }
        }
    }

    #[cfg(target_arch = "x86_64")]
    #[target_feature(enable = "avx2")]
    unsafe fn run_avx2(&self, src: *const u8, out: *mut u8, len: usize, number: usize) {
        // SAFETY: passed on from the caller.
        unsafe { self.run_chunks(src, out, len, number) }
    }

    #[inline(always)]
    unsafe fn run_chunks(&self, src: *const u8, out: *mut u8, len: usize, number: usize) {
        let (mut before, mut after) = (Chunk::new(), Chunk::new());
        for done in (0..len).step_by(CHUNK) {
            let (take, number) = (CHUNK.min(len - done), number + done);
            // SAFETY: `take` elements are left on both sides, and a chunk holds that many.
            unsafe {
                let (mut src, out) = (src.add(done * self.sizes.0), out.add(done * self.sizes.1));
                if let Some(to_working) = self.to_working {
                    to_working(src, before.as_mut_ptr(), take);
                    src = before.as_mut_ptr();
                }
                let scaled = if self.from_working.is_some() { after.as_mut_ptr() } else { out };
                match &self.factors {
                    Working::Single(factors) => {
                        factors.apply(src.cast(), scaled.cast(), take, number)
                    }
                    Working::Double(factors) => {
                        factors.apply(src.cast(), scaled.cast(), take, number)
                    }
                }
                if let Some(from_working) = self.from_working {
                    from_working(scaled, out, take);
                }
            }
        }
    }
}
