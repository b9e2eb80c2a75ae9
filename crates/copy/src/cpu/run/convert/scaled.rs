//! Scale and bias: convert to the working float, multiply and add, convert again.

use std::marker::PhantomData;
use std::ops::{Add, Mul};

use restride_dtype::DType;
use restride_layout::Layout;

use super::casts::CastLoop;
use super::chunk::Chunk;
use super::rules::Real;
use crate::cpu::simd::{Compiled, Routine, Vector};
use crate::nest::Sizes;
use crate::scaling::{ScalesByAddress, Scaling};
use crate::tier::Tier;

/// Stretches of one scale that are shorter than this are spelled out, and applied as a vector.
const SHORT_STRETCH: usize = 32;
/// The most scales that are spelled out.
const MOST_SPELLED: usize = 4096;

#[derive(Clone, Debug)]
pub struct ScaledLoop {
    sizes: Sizes,
    to_working: Option<CastLoop>,
    from_working: Option<CastLoop>,
    factors: Working,
    /// Where the destination starts, and its axes as length and stride, coarsest first. They turn
    /// an address into a count of elements.
    origin: usize,
    axes: Vec<(usize, usize)>,
}

#[derive(Clone, Debug)]
enum Working {
    Single(Factors<f32>),
    Double(Factors<f64>),
}

trait Float: Real + Mul<Output = Self> + Add<Output = Self> + 'static {}

impl Float for f32 {}
impl Float for f64 {}

/// Scales and biases that repeat through the destination, each for `stretch` elements.
#[derive(Clone, Debug)]
struct Factors<F: Float> {
    scales: Vec<F>,
    biases: Vec<F>,
    stretch: usize,
    apply: Compiled<Apply<F>>,
}

impl<F: Float> Factors<F> {
    fn new(pairs: &[[f64; 2]], stretch: usize, tier: Tier) -> Self {
        let period = stretch.saturating_mul(pairs.len());
        let spelled = stretch < SHORT_STRETCH && period <= MOST_SPELLED;
        let (copies, periods) =
            if spelled { (stretch, Chunk::REALS.div_ceil(period.max(1))) } else { (1, 1) };
        let [scales, biases] = [0, 1].map(|which| {
            let spell = |pair: &[f64; 2]| std::iter::repeat_n(F::from_f64(pair[which]), copies);
            pairs.iter().flat_map(spell).collect::<Vec<_>>().repeat(periods)
        });
        Self { scales, biases, stretch: stretch / copies, apply: tier.compile::<Apply<F>>() }
    }
}

/// Applies factors to a run of values, the first of which has a number in the destination.
struct Apply<F>(PhantomData<F>);

impl<F: Float> Routine for Apply<F> {
    /// The factors, the source, the output, the length and the number. The runs are disjoint.
    type Args<'a> = (&'a Factors<F>, *const F, *mut F, usize, usize);

    #[inline(always)]
    unsafe fn run<V: Vector>((factors, mut src, mut dst, mut len, number): Self::Args<'_>) {
        let stretch = factors.stretch;
        let (mut index, mut used) = match number {
            0 => (0, 0),
            _ => (number / stretch % factors.scales.len(), number % stretch),
        };
        while len > 0 {
            let (scales, biases) = (&factors.scales[index..], &factors.biases[index..]);
            let take = len.min(if stretch == 1 { scales.len() } else { stretch - used });
            // SAFETY: `take` is at most what is left of both runs.
            unsafe {
                let apply = |i: usize, scale: F, bias: F| {
                    dst.add(i).write_unaligned(src.add(i).read_unaligned() * scale + bias);
                };
                if stretch == 1 {
                    for (i, (&scale, &bias)) in scales[..take].iter().zip(biases).enumerate() {
                        apply(i, scale, bias);
                    }
                } else {
                    let (scale, bias) = (scales[0], biases[0]);
                    for i in 0..take {
                        apply(i, scale, bias);
                    }
                }
                src = src.add(take);
                dst = dst.add(take);
            }
            len -= take;
            used = 0;
            index = if stretch == 1 || scales.len() == 1 { 0 } else { index + 1 };
        }
    }
}

impl ScaledLoop {
    /// If there are several scales, `dst` must be nested.
    pub fn new(from: DType, to: DType, scaling: &Scaling, dst: &Layout, tier: Tier) -> Self {
        let ScalesByAddress { pairs, origin, mut axes, picking } = scaling.by_address(dst);
        let finer = axes[picking..].iter().map(|axis| axis.0);
        let stretch = if axes.is_empty() { usize::MAX } else { finer.product() };
        axes.dedup_by(|inner, outer| {
            let merges = inner.0.checked_mul(inner.1) == Some(outer.1);
            if merges {
                *outer = (outer.0 * inner.0, inner.1);
            }
            merges
        });
        Self {
            sizes: Sizes { src: from.size(), dst: to.size() },
            to_working: CastLoop::new(from, scaling.working, tier),
            from_working: CastLoop::new(scaling.working, to, tier),
            factors: match scaling.working {
                DType::F32 => Working::Single(Factors::new(&pairs, stretch, tier)),
                _ => Working::Double(Factors::new(&pairs, stretch, tier)),
            },
            origin,
            axes,
        }
    }

    pub fn is_per_axis(&self) -> bool {
        !self.axes.is_empty()
    }

    /// How many of the destination's elements lie before the one at `offset`.
    fn number(&self, offset: usize) -> usize {
        let count = |(number, rest), &(len, stride): &(usize, usize)| match stride {
            1 => (number * len + rest, 0),
            _ => (number * len + rest / stride, rest % stride),
        };
        self.axes.iter().fold((0, offset.wrapping_sub(self.origin)), count).0
    }

    /// Converts `len` elements, the first of which belongs at `offset` of the destination.
    ///
    /// # Safety
    /// Both runs are valid and do not overlap, and C2.
    pub unsafe fn run(&self, src: *const u8, out: *mut u8, len: usize, offset: usize) {
        let (mut before, mut after) = (Chunk::new(), Chunk::new());
        let first = self.number(offset);
        for done in (0..len).step_by(Chunk::REALS) {
            let take = Chunk::REALS.min(len - done);
            let number = if self.is_per_axis() { first + done } else { 0 };
            // SAFETY: `take` elements are left on both sides, and a chunk holds that many.
            unsafe {
                let mut src = src.add(done * self.sizes.src);
                let out = out.add(done * self.sizes.dst);
                if let Some(to_working) = &self.to_working {
                    to_working.run(src, before.as_mut_ptr(), take);
                    src = before.as_mut_ptr();
                }
                let scaled = if self.from_working.is_some() { after.as_mut_ptr() } else { out };
                match &self.factors {
                    Working::Single(f) => (f.apply)((f, src.cast(), scaled.cast(), take, number)),
                    Working::Double(f) => (f.apply)((f, src.cast(), scaled.cast(), take, number)),
                }
                if let Some(from_working) = &self.from_working {
                    from_working.run(scaled, out, take);
                }
            }
        }
    }
}
