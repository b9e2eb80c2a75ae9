//! The scale and zero point of each block, and how they follow from its values.

use std::ops::Range;

use restride_dtype::{DType, Kind, f16};
use restride_layout::{Layout, Order};

use crate::boxes::part;
use crate::error::{CopyError, Result};
use crate::request::blocks::{Blocks, Stored, packed_part};
use crate::request::conversion::is_integer;
use crate::request::factors::Factors;

const EXPONENT: u32 = 0xff << 23;

/// Refuses scales that are integers or booleans. Files hold E8M0 exponents as integers, and as
/// factors those would give nonsense.
pub fn check_float_scales(dtype: DType) -> Result<()> {
    match is_integer(dtype) || dtype == DType::Bool {
        true => Err(CopyError::IntegerScales { dtype }),
        false => Ok(()),
    }
}

/// A number for each of some blocks, in row-major order: their scales, or their zero points.
pub struct PerBlock {
    pub values: Vec<f32>,
    pub layout: Layout,
}

impl PerBlock {
    /// Those of the blocks with these indices.
    pub fn part(&self, touched: &[Range<usize>]) -> Self {
        let values = part(&self.layout, touched).offsets().map(|at| self.values[at]).collect();
        Self { values, layout: packed_part(touched) }
    }

    #[inline(always)]
    pub fn map(mut self, change: impl Fn(f32) -> f32) -> Self {
        self.values.iter_mut().for_each(|value| *value = change(*value));
        self
    }

    /// The scales that values are multiplied by, given the stored ones.
    pub fn with_global_scale(self, blocks: &Blocks) -> Self {
        if blocks.global_scale == 1.0 { self } else { self.map(|own| own * blocks.global_scale) }
    }

    /// The E8M0 code of each, if they are powers of two.
    pub fn exponents(&self) -> Vec<u8> {
        self.values.iter().map(|scale| (scale.to_bits() >> 23) as u8).collect()
    }

    /// The same numbers, in the form that a conversion takes.
    pub fn factors(&self) -> Factors {
        Factors::from_f32(self.values.clone(), self.layout.shape())
    }
}

/// The positive normal numbers of a type of scales.
#[derive(Clone, Copy, Debug)]
struct Precision {
    mantissa_bits: u32,
    least: f32,
    greatest: f32,
}

impl Precision {
    fn of(dtype: DType) -> Option<Self> {
        let (mantissa_bits, least, greatest) = match (dtype, dtype.narrow_format()) {
            (DType::F32, _) => (23, f32::MIN_POSITIVE, f32::MAX),
            (DType::Bf16, _) => (7, f32::MIN_POSITIVE, f32::from_bits(0x7f7f << 16)),
            (DType::F16, _) => (10, f16::MIN_POSITIVE.into(), f16::MAX.into()),
            (_, Some(format)) if dtype.kind() == Kind::Float8 => {
                let bits = format.mantissa_bits();
                (bits, format.decode(1 << bits), format.greatest())
            }
            _ => return None,
        };
        Some(Self { mantissa_bits, least, greatest })
    }

    /// The bits of an `f32` that the type lacks.
    fn dropped(self) -> u32 {
        (1 << (23 - self.mantissa_bits)) - 1
    }

    /// Rounds a number in the type's normal range to nearest even.
    #[inline(always)]
    fn round(self, x: f32) -> f32 {
        let dropped = self.dropped();
        let is_odd = (x.to_bits() >> (23 - self.mantissa_bits)) & dropped & 1;
        f32::from_bits((x.to_bits() + dropped / 2 + is_odd) & !dropped)
    }
}

/// How a block's scale follows from its *extent*: its greatest magnitude or, if it has a zero point,
/// the distance from its least value to its greatest.
#[derive(Clone, Copy, Debug)]
pub struct ScaleRule {
    dtype: DType,
    /// The scales that may be stored.
    precision: Precision,
    /// The extent of the stored values.
    extent: f32,
    /// The least stored integer.
    least_value: f32,
    global_scale: f32,
    /// Whether every scale is a power of two, as E8M0 holds them.
    pub is_power: bool,
}

impl ScaleRule {
    pub fn new(blocks: &Blocks, dtype: DType, has_zero_points: bool) -> Result<Self> {
        let Blocks { values, global_scale, .. } = *blocks;
        let mut precision = Precision::of(dtype).ok_or(CopyError::NotScales { dtype })?;
        let is_power = dtype == DType::F8E8M0Fnu;
        if is_power && (has_zero_points || values == Stored::Int4 || global_scale != 1.0) {
            return Err(CopyError::PowerScales);
        }
        let least_value = if values == Stored::Int4 { -8.0 } else { -128.0 };
        // Besides the extent, the greatest magnitude that a scale is ever multiplied by.
        let [extent, reach] = match (values, values.element().narrow_format()) {
            (_, Some(format)) => [format.greatest(); 2],
            _ if has_zero_points => [-2.0 * least_value - 1.0; 2],
            (Stored::Int4, _) => [7.5, 8.0],
            _ => [127.0; 2],
        };
        // No scale may underflow, or make a stored value infinite.
        let most = (f32::MAX / reach / global_scale).min(precision.greatest);
        let most = if (most * global_scale * reach).is_finite() { most } else { most.next_down() };
        precision.greatest = f32::from_bits(most.to_bits() & !precision.dropped());
        precision.least = precision.least.max(f32::MIN_POSITIVE / global_scale);
        if precision.least > precision.greatest {
            return Err(CopyError::BadGlobalScale { value: global_scale });
        }
        Ok(Self { dtype, precision, extent, least_value, global_scale, is_power })
    }

    /// The global scale under which the greatest of all extents has the greatest scale of its type.
    pub fn global_scale_for(self, extent: f32) -> f32 {
        (extent / self.extent / self.precision.greatest).max(f32::MIN_POSITIVE)
    }

    /// The scales to store for a layout of blocks, given the bits of each one's extent as an `f32`.
    /// If one is not finite, the error does not say where.
    pub fn scales(self, extents: &[u32], grid: &Layout) -> Result<PerBlock> {
        let widest = f32::from_bits(extents.iter().fold(0, |most, &bits| bits.max(most)));
        if !widest.is_finite() {
            return Err(CopyError::NotFinite { index: Vec::new(), value: widest });
        }
        let Precision { least, greatest, .. } = self.precision;
        let divisor = self.extent * self.global_scale;
        let values = if self.is_power {
            let headroom = ((self.extent.to_bits() & EXPONENT) - 1f32.to_bits()) as i32;
            let least = (f32::MIN_POSITIVE / 2.0).to_bits() as i32;
            let power = |bits: u32| ((bits & EXPONENT) as i32 - headroom).max(least) as u32;
            extents.iter().map(|&bits| f32::from_bits(power(bits))).collect()
        } else if widest / divisor / greatest > 1.0 + 1.0 / 64.0 {
            return Err(CopyError::ScaleOverflow { extent: widest, dtype: self.dtype });
        } else {
            // By value and with plain comparisons, so that the compiler vectorises it.
            let scale = move |&bits: &u32| {
                let quotient = f32::from_bits(bits) / divisor;
                let raised = if quotient > least { quotient } else { least };
                self.precision.round(if raised < greatest { raised } else { greatest })
            };
            extents.iter().map(scale).collect()
        };
        Ok(PerBlock { values, layout: grid.packed(Order::RowMajor) })
    }

    /// The zero point of each block, given its whole scale and the bits of its greatest negative
    /// magnitude. That value is stored as the least integer.
    pub fn zero_points(self, scales: &PerBlock, negative: &[u32]) -> PerBlock {
        let zero_point = |(scale, &bits): (&f32, &u32)| {
            let steps = (f32::from_bits(bits) / scale).round_ties_even();
            self.least_value + steps.min(self.extent)
        };
        let values = scales.values.iter().zip(negative).map(zero_point).collect();
        PerBlock { values, layout: scales.layout.clone() }
    }
}
