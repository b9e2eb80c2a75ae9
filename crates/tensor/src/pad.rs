//! Padding: a copy into the middle, then strided copies into the borders of each axis in turn.
//!
//! The borders of the last axis are a few bytes of every row. Where they can, they go with the middle.

use std::ops::Range;

use restride_copy::Conversion;
use restride_dtype::DType;
use restride_layout::{Layout, LayoutError, LayoutOps, Order, RepeatOps, s};

use crate::error::check_shape;
use crate::ops::build_like;
use crate::pad_mode::number_as;
use crate::parts::{as_at_first, counted_from, may_fail_midway, write_parts};
use crate::{
    Destination, DynTensor, DynView, DynViewMut, Error, PadMode, Result, Target, TensorOps,
};

/// The shape of the result of [`pad`].
///
/// # Errors
/// Unless there is a pair of widths for each axis.
pub fn padded_shape(src: &DynView<'_>, widths: &[[usize; 2]]) -> Result<Vec<usize>> {
    if widths.len() != src.rank() {
        return Err(LayoutError::RankMismatch { expected: src.rank(), actual: widths.len() }.into());
    }
    Ok(src
        .shape()
        .iter()
        .zip(widths)
        .map(|(len, &[before, after])| len.saturating_add(before).saturating_add(after))
        .collect())
}

/// Adds `widths[axis] = [before, after]` elements to each axis. `mode` is a number, or a [`PadMode`].
///
/// ```
/// use restride_tensor::{PadMode, Tensor, pad};
///
/// let row = Tensor::from_nested([1, 2, 3])?;
/// assert_eq!(pad(&row, &[[1, 2]], 0)?.to_vec()?, [0, 1, 2, 3, 0, 0]);
/// assert_eq!(pad(&row, &[[2, 0]], PadMode::Reflect)?.to_vec()?, [3, 2, 1, 2, 3]);
/// # Ok::<(), restride_tensor::Error>(())
/// ```
///
/// # Errors
/// If `widths` or the constant does not fit, an empty axis has no edge to pad with, or there is
/// not enough memory.
pub fn pad<'a, S: TensorOps>(
    src: &S,
    widths: &[[usize; 2]],
    mode: impl Into<PadMode<'a>>,
) -> Result<S::Owned> {
    // SAFETY: the middle and the borders cover the result, and borders are read from what is written.
    unsafe {
        build_like(src, &padded_shape(&src.as_dyn(), widths)?, |dst| {
            pad_into(dst, src, widths, mode)
        })
    }
}

/// Pads each axis and converts to a [`Target`], in one pass.
///
/// The result is that of padding first, so a constant is scaled like the elements.
///
/// ```
/// use restride_tensor::copy::Conversion;
/// use restride_tensor::dtype::DType;
/// use restride_tensor::{Tensor, pad_to};
///
/// let row = Tensor::from_nested([2u8, 4])?;
/// let halves = pad_to(&row, &[[1, 0]], 114, (DType::F32, &Conversion::affine(0.5, 0)))?;
/// assert_eq!(halves.to_vec_as::<f32>()?, [57.0, 1.0, 2.0]);
/// # Ok::<(), restride_tensor::Error>(())
/// ```
///
/// # Errors
/// If `widths` or the constant does not fit, an empty axis has no edge to pad with, the conversion is
/// refused, or there is not enough memory.
pub fn pad_to<'a, 'b>(
    src: &impl TensorOps,
    widths: &[[usize; 2]],
    mode: impl Into<PadMode<'a>>,
    target: impl Into<Target<'b>>,
) -> Result<DynTensor> {
    let Target { dtype, conversion } = target.into();
    pad_in_order(&src.as_dyn(), widths, &mode.into(), (dtype, Order::RowMajor), conversion)
}

/// Pads each axis, into a [`Destination`].
///
/// The result is that of padding first, so a constant is scaled like the elements.
///
/// ```
/// use restride_tensor::view::{View, ViewMut};
/// use restride_tensor::{PadMode, pad_into};
///
/// let mut out = [0; 4];
/// pad_into(ViewMut::new(&mut out, [4])?, &View::new(&[1, 2], [2])?, &[[1, 1]], PadMode::Edge)?;
/// assert_eq!(out, [1, 1, 2, 2]);
/// # Ok::<(), restride_tensor::Error>(())
/// ```
///
/// # Errors
/// If `widths`, the constant or the shape of `dst` does not fit, an empty axis has no edge to pad
/// with, or the conversion is refused.
pub fn pad_into<'a, 'b>(
    dst: impl Into<Destination<'a>>,
    src: &impl TensorOps,
    widths: &[[usize; 2]],
    mode: impl Into<PadMode<'b>>,
) -> Result<()> {
    let Destination { view, conversion } = dst.into();
    write_padded(view, &src.as_dyn(), widths, &mode.into(), conversion)
}

/// Does the work of [`pad_to`], with the result's axes in this order.
///
/// # Errors
/// As that says.
pub fn pad_in_order(
    src: &DynView<'_>,
    widths: &[[usize; 2]],
    mode: &PadMode<'_>,
    (dtype, order): (DType, Order),
    conversion: &Conversion,
) -> Result<DynTensor> {
    let layout = Layout::row_major(padded_shape(src, widths)?)?.packed(order);
    let fill = |dst: DynViewMut<'_>| write_padded(dst, src, widths, mode, conversion);
    // SAFETY: the middle and the borders cover the result, and borders are read from what is written.
    unsafe { DynTensor::build(src.memory.home(), layout, dtype, fill) }
}

fn write_padded(
    mut dst: DynViewMut<'_>,
    src: &DynView<'_>,
    widths: &[[usize; 2]],
    mode: &PadMode<'_>,
    conversion: &Conversion,
) -> Result<()> {
    let shape = padded_shape(src, widths)?;
    check_shape(&shape, dst.shape())?;
    let edgeless = (0..src.rank()).find(|&axis| src.shape()[axis] == 0 && widths[axis] != [0, 0]);
    let is_plain = *conversion == Conversion::plain();
    if let PadMode::Number(number) = *mode {
        let constant = number_as(number, if is_plain { dst.dtype() } else { src.dtype })?;
        return write_padded(dst, src, widths, &PadMode::Constant(constant.view()), conversion);
    }
    // The copy of the values is clear of `dst`, and cannot be refused once the middle is written.
    let own_copy = |values: &DynView<'_>| {
        let copy = values.cast_to(if is_plain { dst.dtype() } else { values.dtype })?;
        if may_fail_midway(copy.dtype(), dst.dtype(), conversion) && !dst.is_empty() {
            copy.convert_to(dst.dtype(), &as_at_first(conversion, &shape, copy.shape())?)?;
        }
        Ok::<_, Error>(copy)
    };
    let constants = match (mode, edgeless) {
        (PadMode::Constant(values), _) => Some(own_copy(values)?.broadcast_to([src.rank(), 2])?),
        (PadMode::Background(values), _) => Some(own_copy(values)?.broadcast_to(&shape)?),
        (_, Some(axis)) => return Err(Error::NoEdge { axis }),
        _ => None,
    };
    // A border that is copied from the middle has the middle's scales, which must then be its own.
    let scaled_axes = conversion.scaled_axes(&shape)?;
    let scales_borders = (0..shape.len()).any(|axis| scaled_axes[axis] && widths[axis] != [0, 0]);
    if constants.is_none() && scales_borders {
        return dst.convert_from(&pad(src, widths, mode)?, conversion);
    }
    let mut middle: Vec<_> =
        src.shape().iter().zip(widths).map(|(len, &[before, _])| before..before + len).collect();
    let is_at_risk = may_fail_midway(src.dtype, dst.dtype(), conversion) || src.meets(&dst.0);
    let rows = match is_at_risk {
        true => None,
        false => whole_rows(src, widths, mode, constants.as_ref())?,
    };
    if let Some((last, _)) = rows {
        middle[last] = 0..shape[last];
    }
    let in_middle = conversion.for_view(&shape, |all| middle_of(all, &middle, 0))?;
    let mut place = middle_of(dst.view_mut(), &middle, 0)?;
    match rows {
        Some((last, parts)) => write_parts(place, parts.into_iter(), Ok, last, &in_middle)?,
        None => place.convert_from(src, &in_middle).map_err(|error| {
            let axes = middle.iter().enumerate();
            axes.fold(error, |error, (axis, range)| counted_from(error, axis, range.start))
        })?,
    }
    for (axis, &Range { start, end }) in middle.iter().enumerate() {
        for (side, width) in
            [start, shape[axis] - end].into_iter().enumerate().filter(|&(_, width)| width > 0)
        {
            let line = line_of(dst.view_mut(), &middle, axis, side)?;
            let Some(constants) = constants.as_ref().map(DynTensor::view) else {
                extend(line, axis, end - start, width, mode)?;
                continue;
            };
            let values = match mode {
                PadMode::Constant(_) => constants.slice(s![axis, side])?,
                _ => line_of(constants, &middle, axis, side)?.slice_axis(axis, end - start..)?,
            };
            let border =
                |all: Layout| line_of(all, &middle, axis, side)?.slice_axis(axis, end - start..);
            line.slice_axis(axis, end - start..)?
                .convert_from(&values, &conversion.for_view(&shape, border)?)?;
        }
    }
    Ok(())
}

/// The last padded axis, and the views that join along it into whole rows of the result. `None` if
/// the rows are few, or a border is no single view.
fn whole_rows<'a>(
    src: &DynView<'a>,
    widths: &[[usize; 2]],
    mode: &PadMode<'_>,
    constants: Option<&'a DynTensor>,
) -> Result<Option<(usize, Vec<DynView<'a>>)>> {
    const FEW_ROWS: usize = 256;
    let Some(axis) = widths.iter().rposition(|&pair| pair != [0, 0]) else { return Ok(None) };
    if src.is_empty() || src.shape()[..axis].iter().product::<usize>() <= FEW_ROWS {
        return Ok(None);
    }
    let len = src.shape()[axis];
    let mut parts = vec![src.clone()];
    for (side, width) in widths[axis].into_iter().enumerate().filter(|&(_, width)| width > 0) {
        let mut shape = src.shape().to_vec();
        shape[axis] = width;
        // The `count` slices that lie `skipped` in from one end.
        let from_end = |side: usize, skipped: usize, count: usize| {
            let start = if side == 0 { skipped } else { len - skipped - count };
            src.clone().slice_axis(axis, start..start + count)
        };
        let border = match (mode, constants) {
            // With several constants, the corners would take the wrong one.
            (PadMode::Constant(values), Some(own)) if values.len() == 1 => {
                own.view().slice(s![0, 0])?
            }
            (PadMode::Edge, _) => from_end(side, 0, 1)?,
            (PadMode::Reflect, _) if width < len => from_end(side, 1, width)?.flip(axis)?,
            (PadMode::Symmetric, _) if width <= len => from_end(side, 0, width)?.flip(axis)?,
            (PadMode::Wrap, _) if width <= len => from_end(1 - side, 0, width)?,
            _ => return Ok(None),
        };
        parts.insert(side * parts.len(), border.broadcast_to(shape)?);
    }
    Ok(Some((axis, parts)))
}

/// Narrows the axes from `first` on to the middle.
fn middle_of<V: LayoutOps>(
    view: V,
    middle: &[Range<usize>],
    first: usize,
) -> Result<V, LayoutError> {
    (first..middle.len()).try_fold(view, |view, axis| {
        match middle[axis].len() == view.shape()[axis] {
            true => Ok(view),
            false => view.slice_axis(axis, middle[axis].clone()),
        }
    })
}

/// The middle of an axis and one of its borders, seen so that the border comes last.
fn line_of<V: LayoutOps>(
    view: V,
    middle: &[Range<usize>],
    axis: usize,
    side: usize,
) -> Result<V, LayoutError> {
    let slab = middle_of(view, middle, axis + 1)?;
    Ok(match side {
        0 => slab.slice_axis(axis, ..middle[axis].end)?.flip(axis)?,
        _ => slab.slice_axis(axis, middle[axis].start..)?,
    })
}

/// Fills `width` positions along `axis` from the `len` before them.
fn extend(
    line: DynViewMut<'_>,
    axis: usize,
    len: usize,
    width: usize,
    mode: &PadMode<'_>,
) -> Result<()> {
    let part = |range: Range<usize>| line.0.clone().slice_axis(axis, range);
    let mut done = len;
    while done < len + width {
        // Each round ends on a mirror point or a whole period, so the next can take all before it.
        let left = len + width - done;
        let (count, from) = match (mode, done.min(left), (done - 1).min(left)) {
            (PadMode::Reflect, _, count @ 1..) => {
                (count, part(done - 1 - count..done - 1)?.flip(axis)?)
            }
            (PadMode::Symmetric, count, _) => (count, part(done - count..done)?.flip(axis)?),
            (PadMode::Wrap, count, _) => (count, part(0..count)?),
            _ => (left, part(done - 1..done)?),
        };
        DynViewMut(part(done..done + count)?).copy_from(&from)?;
        done += count;
    }
    Ok(())
}
