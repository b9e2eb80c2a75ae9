//! Which scale and bias each element takes, on every device.

use std::cmp::Reverse;
use std::ops::Range;

use restride_dtype::{DType, Kind};
use restride_layout::Layout;

use crate::conversion::Rule;
use crate::error::{CopyError, Result};

/// Scales and biases that fit their copy.
#[derive(Clone, Debug)]
pub struct Scaling {
    /// The destination axis that picks a pair, if there are several.
    pub axis: Option<usize>,
    /// A scale and a bias for each index of that axis.
    pub pairs: Vec<[f64; 2]>,
    /// The type that the arithmetic is done in.
    pub working: DType,
}

impl Scaling {
    /// Checks a rule against a pair of types and a destination. `None` if it scales nothing.
    pub(crate) fn new(rule: &Rule, from: DType, to: DType, dst: &Layout) -> Result<Option<Self>> {
        let Rule::Affine { axis, scales, biases } = rule else { return Ok(None) };
        let opaque = |dtype: &DType| matches!(dtype.kind(), Kind::Complex | Kind::Float8);
        if let Some(dtype) = [from, to].into_iter().find(opaque) {
            return Err(CopyError::NotScalable { dtype });
        }
        let axis = axis.map(|axis| dst.resolve_axis(axis)).transpose()?;
        let len = axis.map_or(1, |axis| dst.shape()[axis]);
        if [scales, biases].iter().any(|list| list.len() != 1 && list.len() != len) {
            let axis = axis.unwrap_or(0);
            return Err(CopyError::ScaleCount {
                scales: scales.len(),
                biases: biases.len(),
                axis,
                len,
            });
        }
        let count = scales.len().max(biases.len());
        let pairs = scales.iter().cycle().zip(biases.iter().cycle()).take(count);
        Ok(Some(Self {
            axis: axis.filter(|_| count > 1),
            pairs: pairs.map(|(&scale, &bias)| [scale, bias]).collect(),
            working: if from == DType::F64 || to == DType::F64 { DType::F64 } else { DType::F32 },
        }))
    }

    /// The scaling of the part of the destination that has these indices.
    pub fn part(&self, ranges: &[Range<usize>]) -> Self {
        let Some(axis) = self.axis else { return self.clone() };
        let pairs = self.pairs[ranges[axis].clone()].to_vec();
        Self { axis: (pairs.len() > 1).then_some(axis), pairs, working: self.working }
    }

    /// Restates the choice of a pair by address, so that kernels need not track any index.
    ///
    /// If there are several pairs, `dst` must be nested.
    pub fn by_address(&self, dst: &Layout) -> ScalesByAddress {
        let mut pairs = self.pairs.clone();
        let mut axes = Vec::new();
        let mut picking = 0;
        if let Some(stride) = self.axis.map(|axis| dst.strides()[axis]) {
            let strides = dst.strides().iter().map(|stride| stride.unsigned_abs());
            axes.extend(dst.shape().iter().copied().zip(strides).filter(|&(len, _)| len > 1));
            axes.sort_unstable_by_key(|&(_, stride)| Reverse(stride));
            picking = axes.partition_point(|axis| axis.1 >= stride.unsigned_abs());
            if stride < 0 {
                pairs.reverse();
            }
        }
        ScalesByAddress { pairs, origin: dst.span().start, axes, picking }
    }
}

/// Dividing an element's distance from `origin` by each stride in turn gives its index on each
/// axis. That on the last of the first `picking` axes picks its pair.
#[derive(Clone, Debug)]
pub struct ScalesByAddress {
    /// In order of rising address.
    pub pairs: Vec<[f64; 2]>,
    pub origin: usize,
    /// The destination's axes as length and stride, coarsest first. None if there is one pair.
    pub axes: Vec<(usize, usize)>,
    pub picking: usize,
}
