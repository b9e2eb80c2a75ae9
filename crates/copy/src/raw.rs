//! The entries that take pointers.

use std::any::TypeId;

use restride_convert::with_default_float_mode;
use restride_dtype::{DType, Element, Scalar};
use restride_layout::{Layout, LayoutError, LayoutOps};
use restride_view::View;

use crate::error::{CopyError, Result};
use crate::host::{self, BasePointers};
use crate::request::blocks::{Blocks, Stored};
use crate::request::cast::Cast;
use crate::request::conversion::{Conversion, Rule};
use crate::request::copy::Request;
use crate::request::operand::{RawDestination, RawSource};
use crate::request::scales::{ScaleRule, check_float_scales};
use crate::spare::collect;

/// Copies `src` to `dst`, broadcasting and converting it. Gaps in `dst` are never written.
///
/// The two may overlap. The result is then as if all of the source had been read first.
///
/// ```
/// use restride_copy::dtype::DType;
/// use restride_copy::layout::{Layout, LayoutOps};
/// use restride_copy::{Conversion, RawDestination, RawSource, copy_raw};
///
/// let mut data = [1u8, 2, 3];
/// let line = Layout::row_major([3])?;
/// let backwards = line.clone().flip(0)?;
/// let base = data.as_mut_ptr();
/// let src = RawSource::new(base, &backwards, DType::U8);
/// // SAFETY: both sides lie in `data`, which nothing else uses meanwhile.
/// unsafe { copy_raw(src, RawDestination::new(base, &line, DType::U8), &Conversion::plain()) }?;
/// assert_eq!(data, [3, 2, 1]);
/// # Ok::<(), restride_copy::CopyError>(())
/// ```
///
/// # Errors
/// If the shapes do not broadcast, `dst` can reach one element twice, the conversion is refused,
/// or there is no memory for the temporary that overlap needs. Nothing is written then.
///
/// # Safety
/// The elements of `src` must be initialised and valid for reads, as must its whole span if its
/// gaps are readable. The elements of `dst` must be valid for writes. Each side must lie in one
/// allocation with its base.
pub unsafe fn copy_raw(
    src: RawSource<'_>,
    dst: RawDestination<'_>,
    conversion: &Conversion,
) -> Result<()> {
    dst.check_disjoint()?;
    let request = Request::between(src, dst, conversion)?;
    // SAFETY: the caller's contract, and the layout was checked.
    unsafe { host::copy(&request, BasePointers::new(src, dst.base)) }
}

/// Copies `parts` into `dst`, one after the other along `axis`, converting as `conversion` says. Its
/// scales are those of all of `dst`.
///
/// # Errors
/// If the shapes do not add up to that of `dst`, it can reach one element twice, or the conversion is
/// refused. Nothing is written then.
///
/// # Safety
/// Each part and `dst` must be as [`copy_raw`] needs them, and `dst` must not overlap any part.
pub unsafe fn join_raw(
    parts: &[RawSource<'_>],
    axis: usize,
    dst: RawDestination<'_>,
    conversion: &Conversion,
) -> Result<()> {
    dst.check_disjoint()?;
    let axis = dst.layout.resolve_axis(axis)?;
    let whole = dst.layout.shape();
    let misfit =
        |from: &[usize]| LayoutError::NotBroadcastable { from: from.into(), to: whole.into() };
    let mut total = 0usize;
    for (number, part) in parts.iter().enumerate() {
        let shape = part.layout.shape();
        if number == 0 || !host::is_alike(part, &parts[number - 1]) {
            let differs = |other: usize| other != axis && shape[other] != whole[other];
            if shape.len() != whole.len() || (0..whole.len()).any(differs) {
                return Err(misfit(shape).into());
            }
        }
        if number == 0 || part.dtype != parts[number - 1].dtype {
            Cast::new(part.dtype, dst.dtype, conversion, whole)?;
        }
        if let Some(check) = conversion.check(part.dtype, dst.dtype)
            && !part.layout.is_empty()
        {
            // SAFETY: the caller's contract.
            let mut verdict = unsafe { host::check_values(*part, check) };
            if let Err(
                CopyError::ValueChanged { index, .. } | CopyError::InexactScaling { index, .. },
            ) = &mut verdict
            {
                index[axis] = index[axis].saturating_add(total);
            }
            verdict?;
        }
        total = total.saturating_add(shape[axis]);
    }
    if total != whole[axis] {
        return Err(misfit(&[&whole[..axis], &[total], &whole[axis + 1..]].concat()).into());
    }
    let conversion =
        if conversion.rule == Rule::Checked { &Conversion::plain() } else { conversion };
    // SAFETY: the caller's contract, and the parts fit.
    unsafe { host::concatenate(parts, axis, dst, conversion) }
}

/// Gives each block of `src` a scale and perhaps a zero point, and stores its values by those.
/// `restride-tensor`'s `Quantization` has the rules.
///
/// # Errors
/// If a type or a shape does not fit the blocks, or a destination can reach one element twice. Also
/// at a value that is not finite or has no scale, and then the destinations are partly written.
///
/// # Safety
/// All must be as [`copy_raw`] needs them, and no two may overlap.
pub unsafe fn quantize_raw(
    blocks: &Blocks,
    src: RawSource<'_>,
    values: RawDestination<'_>,
    scales: RawDestination<'_>,
    zero_points: Option<RawDestination<'_>>,
) -> Result<()> {
    let layout = &blocks.check([
        (src.layout, src.dtype),
        (values.layout, values.dtype),
        (scales.layout, scales.dtype),
    ])?;
    let grid =
        zero_points.map(|all| blocks.check_zero_points(all.layout, all.dtype)).transpose()?;
    [values, scales].iter().chain(&zero_points).try_for_each(|dst| dst.check_disjoint())?;
    let scales = RawDestination { layout, ..scales };
    let zero_points = zero_points.zip(grid.as_ref());
    let zero_points = zero_points.map(|(all, layout)| RawDestination { layout, ..all });
    with_default_float_mode(|| {
        let rule = ScaleRule::new(blocks, scales.dtype, zero_points.is_some())?;
        // SAFETY: the caller's contract, and the operands fit the blocks.
        unsafe { host::quantize(blocks, rule, src, (values, scales, zero_points)) }
    })
}

/// The global scale under which the blocks of `src` make full use of their type of scales.
///
/// # Errors
/// If a type does not fit, or a value is not finite.
///
/// # Safety
/// The source must be as [`copy_raw`] needs it.
pub unsafe fn global_scale_raw(
    src: RawSource<'_>,
    values: Stored,
    scale_dtype: DType,
    has_zero_points: bool,
) -> Result<f32> {
    if !src.dtype.is_real() {
        return Err(CopyError::NotScalable { dtype: src.dtype });
    }
    let whole = Blocks::new(src.layout.shape(), values, None)?;
    with_default_float_mode(|| {
        let rule = ScaleRule::new(&whole, scale_dtype, has_zero_points)?;
        // SAFETY: the caller's contract.
        Ok(rule.global_scale_for(unsafe { host::extent(&whole, src, has_zero_points) }?))
    })
}

/// Multiplies each value, less any zero point, by the scale of its block, into `dst`.
///
/// # Errors
/// If a type or a shape does not fit the blocks, the scales are not floats, or `dst` can reach one
/// element twice. Nothing is written then.
///
/// # Safety
/// All must be as [`copy_raw`] needs them, and `dst` must not overlap the others.
pub unsafe fn dequantize_raw(
    blocks: &Blocks,
    values: RawSource<'_>,
    scales: RawSource<'_>,
    zero_points: Option<RawSource<'_>>,
    dst: RawDestination<'_>,
) -> Result<()> {
    let layout = &blocks.check([
        (dst.layout, dst.dtype),
        (values.layout, values.dtype),
        (scales.layout, scales.dtype),
    ])?;
    let grid =
        zero_points.map(|all| blocks.check_zero_points(all.layout, all.dtype)).transpose()?;
    check_float_scales(scales.dtype)?;
    dst.check_disjoint()?;
    let scales = RawSource { layout, ..scales };
    let zero_points = zero_points.zip(grid.as_ref());
    let zero_points = zero_points.map(|(all, layout)| RawSource { layout, ..all });
    // SAFETY: the caller's contract, and the operands fit the blocks.
    with_default_float_mode(|| unsafe {
        host::dequantize(blocks, (values, scales, zero_points), dst)
    })
}

/// The type to read a source as, and how, so that what is written is a valid `D`.
///
/// A stored bool can be any byte, and a copy between equal types keeps bytes. On the way to a Rust
/// `bool` it is therefore read as a `u8`, whose conversion gives 0 or 1.
pub(crate) fn reading_for<D: Scalar>(from: DType, conversion: &Conversion) -> (DType, &Conversion) {
    const PLAIN: &Conversion = &Conversion::plain();
    let keeps_bytes = from == DType::Bool && !matches!(conversion.rule, Rule::Affine(..));
    if keeps_bytes && TypeId::of::<D>() == TypeId::of::<bool>() {
        (DType::U8, PLAIN)
    } else {
        (from, conversion)
    }
}

/// Converts into Rust's own scalars.
///
/// # Safety
/// `src` is as [`copy_raw`] needs it. The elements that `layout` places after `base` are distinct,
/// writable, and not in `src`.
pub(crate) unsafe fn convert<D: Scalar>(
    src: RawSource<'_>,
    base: *mut D,
    layout: &Layout,
    conversion: &Conversion,
) -> Result<()> {
    let (dtype, conversion) = reading_for::<D>(src.dtype, conversion);
    let dst = RawDestination::new(base.cast(), layout, D::Element::DTYPE);
    let request = Request::between(RawSource { dtype, ..src }, dst, conversion)?;
    // SAFETY: the caller's contract.
    unsafe { host::copy_apart(&request, BasePointers::new(src, dst.base)) }
}

impl<'a, T: Scalar> From<&'a View<'_, T>> for RawSource<'a> {
    #[inline]
    fn from(view: &'a View<'_, T>) -> Self {
        Self::new(view.base_ptr().cast(), view.layout(), T::Element::DTYPE)
            .with_gaps_readable(view.gaps_readable())
    }
}

impl RawSource<'_> {
    /// The elements in row-major order, converted to `U`.
    ///
    /// # Errors
    /// If there is not enough memory, or the rules forbid the pair of types.
    ///
    /// # Safety
    /// The source must be as [`copy_raw`] needs it.
    #[doc(hidden)]
    pub unsafe fn to_vec_as<U: Scalar>(self) -> Result<Vec<U>> {
        // SAFETY: the caller vouches for the source. The `Vec` is new, and the copy fills it.
        unsafe {
            collect(self.layout, |base, layout| convert(self, base, layout, &Conversion::plain()))
        }
    }
}
