//! What a caller asks a copy to do to each value.

use restride_dtype::{DType, Kind, Value};
use restride_layout::{Integer, Layout, LayoutError, LayoutOps, RepeatOps, SliceItem};
use restride_view::{AsView, View};

use super::encoding::Encoding;
use super::factors::Factors;
use super::operand::RawSource;
use crate::error::{CopyError, Result};

pub fn is_integer(dtype: DType) -> bool {
    matches!(dtype.kind(), Kind::Signed | Kind::Unsigned)
}

/// What a copy does to each value, besides giving it the destination's type.
///
/// The default follows the rules of [`restride_dtype`] and nothing more.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Conversion {
    pub(crate) rule: Rule,
    /// `None` unless the caller chose. The default depends on the rule.
    pub(crate) rounding: Option<Rounding>,
    /// `None` unless the caller chose. The default depends on the destination's type.
    pub(crate) saturates: Option<bool>,
}

/// How a float becomes an integer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Rounding {
    /// Toward zero, as in C and NumPy. It is the default of a plain cast.
    Truncate,
    /// To the nearest, and to the even one of two. It is the default of a scaled conversion.
    Nearest,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) enum Rule {
    #[default]
    Plain,
    Checked,
    /// Scales and biases. With an axis they are lists along it, and otherwise they broadcast.
    Affine(Option<isize>, Box<[Factors; 2]>),
}

/// An `f64` holds every integer of up to this magnitude.
pub const F64_INTEGER_LIMIT: u64 = 1 << f64::MANTISSA_DIGITS;

/// What a first pass over the source must show of each value.
#[derive(Clone, Copy, Debug)]
pub enum Check {
    /// It keeps its value as this type.
    Unchanged { to: DType },
    /// It is a 64-bit integer within [`F64_INTEGER_LIMIT`].
    FitsF64,
}

impl Check {
    /// The error for a value that fails.
    pub fn error(self, index: Vec<usize>, value: Value) -> CopyError {
        match self {
            Self::Unchanged { to } => CopyError::ValueChanged { index, value, to },
            Self::FitsF64 => CopyError::InexactScaling { index, value },
        }
    }
}

impl Conversion {
    const fn by(rule: Rule) -> Self {
        Self { rule, rounding: None, saturates: None }
    }

    /// The plain conversion, which is also the default.
    ///
    /// ```
    /// use restride_copy::view::{View, ViewMut};
    /// use restride_copy::{Conversion, CopyFrom};
    ///
    /// let mut out = [0u8; 2];
    /// ViewMut::new(&mut out, [2])?.convert_from(&View::new(&[1.9, 300.0], [2])?, &Conversion::plain())?;
    /// assert_eq!(out, [1, 255]);
    /// # Ok::<(), restride_copy::CopyError>(())
    /// ```
    pub const fn plain() -> Self {
        Self::by(Rule::Plain)
    }

    /// Refuses the copy if any value would change, and names the first such element.
    ///
    /// NaN counts as unchanged when it stays NaN. The source is read twice.
    ///
    /// ```
    /// use restride_copy::view::{View, ViewMut};
    /// use restride_copy::{Conversion, CopyFrom};
    ///
    /// let mut out = [0u8; 2];
    /// let wide = View::new(&[1, 300], [2])?;
    /// let refusal = ViewMut::new(&mut out, [2])?.convert_from(&wide, &Conversion::checked());
    /// assert_eq!(refusal.unwrap_err().to_string(), "the value 300 at index [1] would change as uint8");
    /// # Ok::<(), restride_copy::CopyError>(())
    /// ```
    pub const fn checked() -> Self {
        Self::by(Rule::Checked)
    }

    /// Converts each `x` to `x * scale + bias`.
    ///
    /// The arithmetic is in `f64` if either side is `f64` or an integer of 32 bits or more, and
    /// otherwise in `f32`. It rounds after each operation. An integer result is rounded to nearest
    /// even, and saturates.
    ///
    /// Between integers, `f64` does not round the source. If all scales are whole numbers below 2^63, and
    /// all biases below 2^64, the result is exact. Otherwise a value beyond ±2^53 is an error, and
    /// a 64-bit source is read twice to look for one.
    ///
    /// ```
    /// use restride_copy::view::{View, ViewMut};
    /// use restride_copy::{Conversion, CopyFrom};
    ///
    /// let mut out = [0.0f32; 2];
    /// let centre = Conversion::affine(2.0 / 255.0, -1.0);
    /// ViewMut::new(&mut out, [2])?.convert_from(&View::new(&[0u8, 255], [2])?, &centre)?;
    /// assert_eq!(out, [-1.0, 1.0]);
    /// # Ok::<(), restride_copy::CopyError>(())
    /// ```
    pub fn affine(scale: impl Into<f64>, bias: impl Into<f64>) -> Self {
        Self::by(Rule::Affine(None, [scale.into(), bias.into()].map(Factors::one).into()))
    }

    /// Converts each `x` to `x * scale + bias`, with a scale and a bias for each index of a
    /// destination axis.
    ///
    /// Either list may instead hold one value for all.
    ///
    /// ```
    /// use restride_copy::view::{View, ViewMut};
    /// use restride_copy::{Conversion, CopyFrom};
    ///
    /// let by_channel = Conversion::affine_along(-1, [1.0f32, 10.0], [0.5]);
    /// let mut out = [0.0f32; 4];
    /// ViewMut::new(&mut out, [2, 2])?.convert_from(&View::new(&[1u8, 2, 3, 4], [2, 2])?, &by_channel)?;
    /// assert_eq!(out, [1.5, 20.5, 3.5, 40.5]);
    /// # Ok::<(), restride_copy::CopyError>(())
    /// ```
    pub fn affine_along<S: Copy + Into<f64>, B: Copy + Into<f64>>(
        axis: impl Integer,
        scales: impl AsRef<[S]>,
        biases: impl AsRef<[B]>,
    ) -> Self {
        fn list(values: &[impl Copy + Into<f64>]) -> Factors {
            Factors::from_f64(values.iter().map(|&value| value.into()).collect(), &[values.len()])
        }
        let SliceItem::Index(axis) = axis.into() else { unreachable!("an integer is an index") };
        Self::by(Rule::Affine(Some(axis), [list(scales.as_ref()), list(biases.as_ref())].into()))
    }

    /// Converts each `x` to `x * scale + bias`, with scales and biases that broadcast to the
    /// destination.
    ///
    /// ```
    /// use restride_copy::view::{View, ViewMut};
    /// use restride_copy::{Conversion, CopyFrom};
    ///
    /// let by_row = Conversion::affine_broadcast(&View::new(&[1.0, 10.0], [2, 1])?, &View::scalar(&0.5))?;
    /// let mut out = [0.0f32; 4];
    /// ViewMut::new(&mut out, [2, 2])?.convert_from(&View::new(&[1u8, 2], [2])?, &by_row)?;
    /// assert_eq!(out, [1.5, 2.5, 10.5, 20.5]);
    /// # Ok::<(), restride_copy::CopyError>(())
    /// ```
    ///
    /// # Errors
    /// If there is not enough memory to keep them.
    pub fn affine_broadcast(
        scales: &impl AsView<Element: Copy + Into<f64>>,
        biases: &impl AsView<Element: Copy + Into<f64>>,
    ) -> Result<Self> {
        fn keep(view: View<'_, impl Copy + Into<f64>>) -> Result<Factors> {
            let mut values = crate::spare::spare_vec(view.len())?;
            view.iter().for_each(|&value| values.push(value.into()));
            Ok(Factors::from_f64(values, view.shape()))
        }
        Ok(Self::by(Rule::Affine(None, [keep(scales.as_view())?, keep(biases.as_view())?].into())))
    }

    /// Like [`affine_broadcast`](Self::affine_broadcast), but reads the scales and the biases where
    /// they lie, in any real type, and keeps no copy of them.
    ///
    /// # Errors
    /// If their type is not real, or their encoding is not native.
    ///
    /// # Safety
    /// For as long as the conversion or a clone of it is used, the whole span of each must be
    /// initialised and valid for reads. Nothing may write their elements, not even the copy itself.
    #[doc(hidden)]
    pub unsafe fn affine_raw(scales: RawSource<'_>, biases: RawSource<'_>) -> Result<Self> {
        let borrow = |RawSource { base, layout, dtype, encoding, .. }| match encoding {
            _ if !dtype.is_real() => Err(CopyError::NotScalable { dtype }),
            // SAFETY: the caller's contract, and the type is real.
            Encoding::NATIVE => Ok(unsafe { Factors::borrowed(base, layout.clone(), dtype) }),
            _ => Err(CopyError::NotNative),
        };
        Ok(Self::by(Rule::Affine(None, [borrow(scales)?, borrow(biases)?].into())))
    }

    /// Says how floats become integers. By default a scaled conversion rounds to nearest, and a
    /// plain one truncates. A [checked](Self::checked) conversion rounds nothing.
    ///
    /// ```
    /// use restride_copy::view::{View, ViewMut};
    /// use restride_copy::{Conversion, CopyFrom, Rounding};
    ///
    /// let mut out = [0; 2];
    /// let nearest = Conversion::plain().with_rounding(Rounding::Nearest);
    /// ViewMut::new(&mut out, [2])?.convert_from(&View::new(&[1.9, 2.5], [2])?, &nearest)?;
    /// assert_eq!(out, [2, 2]);
    /// # Ok::<(), restride_copy::CopyError>(())
    /// ```
    #[must_use]
    pub fn with_rounding(self, rounding: Rounding) -> Self {
        if self.rule == Rule::Checked { self } else { Self { rounding: Some(rounding), ..self } }
    }

    /// Says whether values are clamped to the destination's finite range, where they would
    /// otherwise wrap or overflow. NaN stays NaN in a float. A [checked](Self::checked) conversion
    /// clamps nothing.
    ///
    /// By default a float8 type with no infinity is clamped. With `false` it overflows to NaN, as
    /// in `ml_dtypes`. A float that becomes an integer is always clamped.
    ///
    /// ```
    /// use restride_copy::view::{View, ViewMut};
    /// use restride_copy::{Conversion, CopyFrom};
    ///
    /// let mut out = [0u8; 2];
    /// let clamp = Conversion::plain().with_saturation(true);
    /// ViewMut::new(&mut out, [2])?.convert_from(&View::new(&[-1, 300], [2])?, &clamp)?;
    /// assert_eq!(out, [0, 255]);
    /// # Ok::<(), restride_copy::CopyError>(())
    /// ```
    #[must_use]
    pub fn with_saturation(self, saturates: bool) -> Self {
        if self.rule == Rule::Checked { self } else { Self { saturates: Some(saturates), ..self } }
    }

    /// The conversion for a view of a destination of this `shape`, in which each element keeps its
    /// scale and bias. `view` is given layouts of that shape, and does to them what made the view.
    ///
    /// # Errors
    /// If the scales or biases do not fit the shape, or `view` fails.
    #[doc(hidden)]
    pub fn for_view(
        &self,
        shape: &[usize],
        view: impl Fn(Layout) -> Result<Layout, LayoutError>,
    ) -> Result<Self> {
        let Some(factors) = self.factors(shape)? else { return Ok(self.clone()) };
        let [scales, biases] = factors.map(|each| each.with_layout(view(each.layout.clone())?));
        Ok(Self { rule: Rule::Affine(None, [scales?, biases?].into()), ..*self })
    }

    /// Whether the scales or the biases change along each axis of a destination of this shape.
    ///
    /// # Errors
    /// If they do not fit the shape.
    #[doc(hidden)]
    pub fn scaled_axes(&self, shape: &[usize]) -> Result<Vec<bool>> {
        let factors = self.factors(shape)?;
        let varies =
            |axis: usize| factors.iter().flatten().any(|all| all.layout.strides()[axis] != 0);
        Ok((0..shape.len()).map(|axis| shape[axis] > 1 && varies(axis)).collect())
    }

    /// Whether a copy between these types first reads its source, and can be refused for a value.
    #[doc(hidden)]
    pub fn checks_values(&self, from: DType, to: DType) -> bool {
        self.check(from, to).is_some()
    }

    /// What each value must pass before any is written.
    #[inline]
    pub(crate) fn check(&self, from: DType, to: DType) -> Option<Check> {
        match self.rule {
            Rule::Plain => None,
            Rule::Checked => (from != to).then_some(Check::Unchanged { to }),
            Rule::Affine(..) => {
                let can_round = matches!(from, DType::I64 | DType::U64) && is_integer(to);
                (can_round && self.whole_bounds().is_none()).then_some(Check::FitsF64)
            }
        }
    }

    /// The greatest magnitudes of the scales and of the biases, if all are whole numbers that
    /// keep any scaled integer inside an `i128`.
    pub(crate) fn whole_bounds(&self) -> Option<[u64; 2]> {
        let Rule::Affine(_, factors) = &self.rule else { return None };
        let [scales, biases] = &**factors;
        Some([scales.whole_bound().filter(|&bound| bound < 1 << 63)?, biases.whole_bound()?])
    }

    /// The scales and the biases, if there are any, broadcast to a destination's shape.
    #[inline]
    pub(crate) fn factors(&self, shape: &[usize]) -> Result<Option<[Factors; 2]>> {
        match &self.rule {
            Rule::Affine(axis, factors) => fit(*axis, factors, shape).map(Some),
            _ => Ok(None),
        }
    }
}

fn fit(axis: Option<isize>, factors: &[Factors; 2], shape: &[usize]) -> Result<[Factors; 2]> {
    let mut trailing = 0;
    if let Some(axis) = axis {
        let axis = Layout::row_major(shape)?.resolve_axis(axis)?;
        let [scales, biases] = factors.each_ref().map(|list| list.layout.len());
        let len = shape[axis];
        if [scales, biases].iter().any(|&count| count != 1 && count != len) {
            return Err(CopyError::ScaleCount { scales, biases, axis, len });
        }
        trailing = shape.len() - 1 - axis;
    }
    let [scales, biases] = factors.each_ref().map(|each| -> Result<_> {
        let layout = (0..trailing).try_fold(each.layout.clone(), |list, _| list.unsqueeze(-1))?;
        Ok(each.with_layout(layout.broadcast_to(shape)?)?)
    });
    Ok([scales?, biases?])
}
