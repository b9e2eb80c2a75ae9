//! Padding: a copy into the middle, then strided copies into the borders of each axis in turn.

use std::ops::Range;

use restride_layout::{LayoutError, LayoutOps, RepeatOps, s};

use crate::error::check_shape;
use crate::ops::build_like;
use crate::{DynView, DynViewMut, Error, Result, TensorOps};

/// What fills the borders. The examples pad `1 2 3` with two elements on each side.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum PadMode<'a> {
    /// One value, such as `View::scalar(&0).into()`: `0 0 1 2 3 0 0`.
    ///
    /// It may also be a value for each side, or for each side of each axis: any shape that
    /// broadcasts to `[rank, 2]`. The corners take the values of later axes.
    Constant(DynView<'a>),
    /// The nearest element: `1 1 1 2 3 3 3`.
    Edge,
    /// The mirror image about the nearest element, repeated as far as it takes: `3 2 1 2 3 2 1`.
    Reflect,
}

fn padded_shape(src: &DynView<'_>, widths: &[[usize; 2]]) -> Result<Vec<usize>> {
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

/// Adds `widths[axis] = [before, after]` elements to each axis.
///
/// # Errors
/// If `widths` or the constant does not fit, an empty axis has no edge to pad with, or there is
/// not enough memory.
pub fn pad<S: TensorOps>(src: &S, widths: &[[usize; 2]], mode: &PadMode<'_>) -> Result<S::Owned> {
    // SAFETY: the middle and the borders cover the result, and borders are read from what is written.
    unsafe {
        build_like(src, &padded_shape(&src.as_dyn(), widths)?, |dst| {
            pad_into(dst, src, widths, mode)
        })
    }
}

/// As [`pad`], into `dst`, converting by the plain rules.
///
/// # Errors
/// As for [`pad`], or if `dst` has another shape, or the rules forbid a pair of types.
pub fn pad_into<'a>(
    dst: impl Into<DynViewMut<'a>>,
    src: &impl TensorOps,
    widths: &[[usize; 2]],
    mode: &PadMode<'_>,
) -> Result<()> {
    let (mut dst, src) = (dst.into(), src.as_dyn());
    check_shape(&padded_shape(&src, widths)?, dst.shape())?;
    let edgeless = (0..src.rank()).find(|&axis| src.shape()[axis] == 0 && widths[axis] != [0, 0]);
    let constants = match (mode, edgeless) {
        (PadMode::Constant(values), _) => {
            Some(values.cast_to(dst.dtype())?.broadcast_to([src.rank(), 2])?)
        }
        (_, Some(axis)) => return Err(Error::NoEdge { axis }),
        _ => None,
    };
    let middle: Vec<_> =
        src.shape().iter().zip(widths).map(|(len, &[before, _])| before..before + len).collect();

    middle_of(dst.view_mut(), &middle, 0)?.cast_from(&src)?;
    for (axis, &Range { start, end }) in middle.iter().enumerate() {
        let mut slab = middle_of(dst.view_mut(), &middle, axis + 1)?;
        for (side, width) in widths[axis].into_iter().enumerate().filter(|&(_, width)| width > 0) {
            // Seen from the right way round, both borders come after the middle.
            let line = match side {
                0 => slab.view_mut().slice_axis(axis, ..end)?.flip(axis)?,
                _ => slab.view_mut().slice_axis(axis, start..)?,
            };
            match &constants {
                Some(constants) => line
                    .slice_axis(axis, end - start..)?
                    .copy_from(&constants.view().slice(s![axis, side])?)?,
                None => extend(line, axis, end - start, width, matches!(mode, PadMode::Reflect))?,
            }
        }
    }
    Ok(())
}

/// Narrows the axes from `first` on to the middle.
fn middle_of<'a>(
    view: DynViewMut<'a>,
    middle: &[Range<usize>],
    first: usize,
) -> Result<DynViewMut<'a>> {
    Ok((first..middle.len())
        .try_fold(view, |view, axis| view.slice_axis(axis, middle[axis].clone()))?)
}

/// Fills `width` positions along `axis` from the `done` before them.
fn extend(
    line: DynViewMut<'_>,
    axis: usize,
    mut done: usize,
    width: usize,
    reflect: bool,
) -> Result<()> {
    let (end, part) = (done + width, |range: Range<usize>| line.0.clone().slice_axis(axis, range));
    while done < end {
        // Each reflection ends on a mirror point, so the next can take all that is written.
        let (count, from) = match (done - 1).min(end - done) {
            count if reflect && count > 0 => (count, part(done - 1 - count..done - 1)?.flip(axis)?),
            _ => (end - done, part(done - 1..done)?),
        };
        DynViewMut(part(done..done + count)?).copy_from(&from)?;
        done += count;
    }
    Ok(())
}
