use restride_dtype::{DType, DTypeError, Kind};
use restride_layout::{Integer, Layout, SliceItem};

use crate::{CopyError, Result};

/// What a copy does to each value, besides giving it the destination's type.
///
/// The default follows the rules of [`restride_dtype`] and nothing more.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Conversion(pub(crate) Rule);

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) enum Rule {
    #[default]
    Plain,
    Checked,
    Affine {
        axis: Option<isize>,
        scales: Vec<f64>,
        biases: Vec<f64>,
    },
}

impl Conversion {
    /// The plain conversion, which is also the default.
    pub const fn plain() -> Self {
        Self(Rule::Plain)
    }

    /// Refuses the copy if any value would change, and names the first such element.
    ///
    /// NaN counts as unchanged when it stays NaN. The source is read twice.
    pub const fn checked() -> Self {
        Self(Rule::Checked)
    }

    /// Converts each `x` to `x * scale + bias`.
    ///
    /// The arithmetic is in `f32`, or `f64` if either side is, and rounds after each operation.
    pub fn affine(scale: f64, bias: f64) -> Self {
        Self(Rule::Affine { axis: None, scales: vec![scale], biases: vec![bias] })
    }

    /// Like [`affine`](Self::affine), with a scale and a bias for each index of a destination axis.
    ///
    /// Either list may instead hold one value for all.
    pub fn affine_along(
        axis: impl Integer,
        scales: impl Into<Vec<f64>>,
        biases: impl Into<Vec<f64>>,
    ) -> Self {
        let SliceItem::Index(axis) = axis.into() else { unreachable!("an integer is an index") };
        Self(Rule::Affine { axis: Some(axis), scales: scales.into(), biases: biases.into() })
    }

    pub(crate) fn is_per_axis(&self) -> bool {
        matches!(self.0, Rule::Affine { axis: Some(_), .. })
    }

    /// Checks the conversion against a pair of types and a destination.
    pub(crate) fn resolve(&self, from: DType, to: DType, dst: &Layout) -> Result<Option<Affine>> {
        if !from.can_cast(to) {
            return Err(DTypeError::Unconvertible { from, to }.into());
        }
        let Rule::Affine { axis, scales, biases } = &self.0 else { return Ok(None) };
        let opaque = |dtype: &DType| matches!(dtype.kind(), Kind::Complex | Kind::Float8);
        if let Some(dtype) = [from, to].into_iter().find(opaque) {
            return Err(CopyError::NotScalable { dtype });
        }
        let axis = axis.map(|axis| dst.resolve_axis(axis)).transpose()?;
        let len = axis.map_or(1, |axis| dst.shape()[axis]);
        if [scales, biases].iter().any(|list| list.len() != 1 && list.len() != len) {
            let (scales, biases, axis) = (scales.len(), biases.len(), axis.unwrap_or(0));
            return Err(CopyError::ScaleCount { scales, biases, axis, len });
        }
        let count = scales.len().max(biases.len());
        let spread = |list: &[f64]| list.iter().copied().cycle().take(count).collect();
        Ok(Some(Affine {
            axis: axis.filter(|_| count > 1),
            scales: spread(scales),
            biases: spread(biases),
            working: if from == DType::F64 || to == DType::F64 { DType::F64 } else { DType::F32 },
        }))
    }
}

/// A scale and bias that fit their copy.
pub(crate) struct Affine {
    /// The destination axis that picks from the lists, if they hold more than one value.
    pub axis: Option<usize>,
    pub scales: Vec<f64>,
    pub biases: Vec<f64>,
    /// The type that the arithmetic is done in.
    pub working: DType,
}
