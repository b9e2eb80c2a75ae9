//! What happens to each element of a copy, on every device.

use std::ops::Range;

use restride_dtype::{DType, DTypeError, Kind, Value, bf16, f16};

use crate::conversion::{Conversion, Rounding};
use crate::error::{CopyError, Result};
use crate::scaling::{Scaling, working_type};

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
    /// Whether a float is rounded to the nearest integer.
    pub rounds: bool,
    /// Whether a value is clamped to the finite range of `to`, where the plain rules would not.
    pub saturates: bool,
    pub to: DType,
    pub swaps_result: bool,
}

pub fn is_integer(dtype: DType) -> bool {
    matches!(dtype.kind(), Kind::Signed | Kind::Unsigned)
}

impl Cast {
    /// By the plain rules alone.
    #[inline]
    pub fn plain(from: DType, to: DType) -> Self {
        Self {
            swaps_source: false,
            from,
            working: working_type(from, to),
            scaling: None,
            rounds: false,
            saturates: false,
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
            Some(dtype) if conversion.saturates => return Err(CopyError::NoRange { dtype }),
            _ => {}
        }
        self.scaling = factors.map(|factors| Box::new(Scaling { factors, divides: false }));
        let is_float = self.scaling.is_some() || !is_integer(from) && from != DType::Bool;
        self.rounds = conversion.rounding == Rounding::Nearest && is_float && is_integer(to);
        self.saturates = conversion.saturates
            && match to.kind() {
                Kind::Bool => false,
                Kind::Signed | Kind::Unsigned => !is_float && is_integer(from) && from != to,
                _ => is_float || to.size() == 1 || to == DType::F16,
            };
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
        self.scaling.is_none() && !self.rounds && !self.saturates
    }

    /// Whether a value passes through the working float.
    pub fn uses_working(&self) -> bool {
        self.scaling.is_some() || self.rounds || self.saturates && self.to.kind() == Kind::Float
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
}

/// The least and the greatest finite value of an integer, or of a float of 16 bits or more.
pub fn finite_range(dtype: DType) -> [Value; 2] {
    let shift = 64 - 8 * dtype.size();
    let greatest = match (dtype, dtype.kind()) {
        (_, Kind::Unsigned) => return [0, u64::MAX >> shift].map(Value::Unsigned),
        (_, Kind::Signed) => return [i64::MIN >> shift, i64::MAX >> shift].map(Value::Signed),
        (DType::F16, _) => f16::MAX.into(),
        (DType::Bf16, _) => bf16::MAX.into(),
        (DType::F32, _) => f32::MAX.into(),
        _ => f64::MAX,
    };
    [-greatest, greatest].map(Value::Float)
}
