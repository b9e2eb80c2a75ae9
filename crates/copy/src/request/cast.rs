//! What happens to each element of a copy, on every device.

use std::ops::Range;

use restride_convert::{Recipe, Step};
use restride_dtype::{DType, DTypeError, Kind};

use super::conversion::{Conversion, F64_INTEGER_LIMIT, Rounding, is_integer};
use super::scaling::Scaling;
use crate::error::{CopyError, Result};

/// A change of the bytes of each element. Its steps come in the order of its fields.
///
/// Only block scaling makes one with `float4_e2m1fn_x2` on a side. With a scaling, that side holds
/// one value in each byte. Without one, it holds a pair, and the other side the two as a `uint16`.
#[derive(Clone, Debug)]
pub struct Cast {
    pub swaps_source: bool,
    pub from: DType,
    /// The float that values are scaled, rounded and clamped in, unless both sides are integers.
    pub working: DType,
    pub scaling: Option<Box<Scaling>>,
    /// Whether the scaling is in 128-bit integers instead, and saturates to `to`. The factors are
    /// then whole numbers, and neither side is a float.
    pub is_exact: bool,
    /// Whether a float is rounded to the nearest integer.
    pub rounds: bool,
    /// Whether a value is clamped to the finite range of `to`. `None` leaves that to the plain
    /// rules. Only a float8 type with no infinity has `Some(false)`.
    pub saturates: Option<bool>,
    pub to: DType,
    pub swaps_result: bool,
}

/// Whether a type is an integer with more digits than an `f32` has.
pub fn is_wide_integer(dtype: DType) -> bool {
    is_integer(dtype) && dtype.size() >= 4
}

impl Cast {
    /// By the plain rules alone.
    #[inline]
    pub fn plain(from: DType, to: DType) -> Self {
        Self {
            swaps_source: false,
            from,
            working: Recipe::plain(from, to).working,
            scaling: None,
            is_exact: false,
            rounds: false,
            saturates: None,
            to,
            swaps_result: false,
        }
    }

    /// Checks a conversion against a pair of types, and the shape of a destination.
    #[inline]
    pub fn new(from: DType, to: DType, conversion: &Conversion, shape: &[usize]) -> Result<Self> {
        if !from.can_cast(to) {
            return Err(DTypeError::Unconvertible { from, to }.into());
        }
        let mut cast = Self::plain(from, to);
        if *conversion != Conversion::plain() {
            cast.refine(conversion, shape)?;
        }
        Ok(cast)
    }

    fn refine(&mut self, conversion: &Conversion, shape: &[usize]) -> Result<()> {
        let Self { from, to, .. } = *self;
        let factors = conversion.factors(shape)?;
        let unreal = [from, to].into_iter().find(|dtype| !dtype.is_real());
        match unreal {
            Some(dtype) if factors.is_some() => return Err(CopyError::NotScalable { dtype }),
            Some(dtype) if conversion.saturates == Some(true) => {
                return Err(CopyError::NoRange { dtype });
            }
            _ => {}
        }
        self.scaling = factors.map(|factors| Box::new(Scaling { factors, divides: false }));
        let is_scaled = self.scaling.is_some();
        if is_scaled && (is_wide_integer(from) || is_wide_integer(to)) {
            self.working = DType::F64;
            let outgrows_f64 = |[scale, bias]: [u64; 2]| {
                let bound = (u128::from(scale) << (8 * from.size())) + u128::from(bias);
                bound > F64_INTEGER_LIMIT.into()
            };
            self.is_exact = (is_integer(from) || from == DType::Bool)
                && is_integer(to)
                && conversion.whole_bounds().is_some_and(outgrows_f64);
        }
        let is_float = is_scaled || !is_integer(from) && from != DType::Bool;
        let to_nearest = conversion.rounding.map_or(is_scaled, |given| given == Rounding::Nearest);
        self.rounds = to_nearest && is_float && is_integer(to) && !self.is_exact;
        // A choice is kept only where it can differ from the plain rules.
        self.saturates = conversion.saturates.filter(|&saturates| match to.kind() {
            _ if !saturates => {
                let lacks_infinity =
                    to.narrow_format().is_some_and(|format| !format.has_infinity());
                lacks_infinity && (is_scaled || from != to)
            }
            Kind::Bool => false,
            Kind::Signed | Kind::Unsigned => !is_float && is_integer(from) && from != to,
            _ => is_float || to.size() == 1 || to == DType::F16,
        });
        Ok(())
    }

    /// The same, between sides that have the foreign byte order or not. `None` if bytes then move
    /// as they are.
    #[inline]
    pub fn between(self, [src, dst]: [bool; 2]) -> Option<Self> {
        let Self { from, to, .. } = self;
        // Integers wrap, so those of one size differ only in how they are read.
        let keeps_bits = self.is_by_rule()
            && (from == to || is_integer(from) && is_integer(to) && from.size() == to.size());
        match keeps_bits {
            true if src == dst || from.size() == 1 => None,
            true => Some(Self { swaps_source: true, ..Self::plain(from, from) }),
            false => Some(Self {
                swaps_source: src && from.size() > 1,
                swaps_result: dst && to.size() > 1,
                ..self
            }),
        }
    }

    /// Whether values change by the plain rules alone.
    #[inline]
    pub fn is_by_rule(&self) -> bool {
        self.scaling.is_none() && !self.rounds && self.saturates.is_none()
    }

    /// Whether a value passes through the working float.
    #[cfg(any(feature = "cuda", feature = "opencl"))]
    pub fn uses_working(&self) -> bool {
        let clamps_float = self.saturates == Some(true) && self.to.kind() == Kind::Float;
        self.scaling.is_some() || self.rounds || clamps_float
    }

    /// The cast of the part of the destination that has these indices.
    pub fn part(&self, ranges: &[Range<usize>]) -> Self {
        let scaling = self.scaling.as_ref().map(|scaling| Box::new(scaling.part(ranges)));
        Self { scaling, ..*self }
    }

    /// Whether an element's result depends on its index.
    pub fn is_per_index(&self) -> bool {
        self.scaling.as_ref().is_some_and(|scaling| scaling.axes().next().is_some())
    }

    /// The same cast for the host's loops, with one scale and bias for each row.
    #[inline]
    pub fn recipe(&self) -> Recipe {
        let step = match &self.scaling {
            None => Step::Keep,
            Some(scaling) if scaling.divides => Step::Divide,
            Some(_) if self.is_exact => Step::Exact,
            Some(_) => Step::Affine,
        };
        Recipe {
            swaps_source: self.swaps_source,
            working: self.working,
            step,
            rounds: self.rounds,
            saturates: self.saturates,
            swaps_result: self.swaps_result,
            ..Recipe::plain(self.from, self.to)
        }
    }
}
