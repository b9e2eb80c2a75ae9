use restride_layout::{Integer, SliceItem};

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
}
