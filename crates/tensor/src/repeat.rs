//! Rolling, tiling and repeating, as NumPy's functions of those names do.

use std::iter::repeat_n;

use restride_copy::repeat_raw;
use restride_layout::{Integer, Layout, LayoutOps};

use crate::error::{check_dtype, check_shape};
use crate::ops::build_like;
use crate::{DynTensor, DynView, DynViewMut, Result, Tensor, TensorOps, take_into};

/// Moves the elements `by` places along each `axis` of `(by, axis)`. What leaves one end comes in
/// at the other.
///
/// ```
/// use restride_tensor::{Tensor, roll};
///
/// assert_eq!(roll(&Tensor::from_nested([1, 2, 3])?, &[(1, 0)])?.to_vec()?, [3, 1, 2]);
/// # Ok::<(), restride_tensor::Error>(())
/// ```
///
/// # Errors
/// If there is no such axis, or not enough memory.
pub fn roll<S: TensorOps>(src: &S, shifts: &[(isize, impl Integer)]) -> Result<S::Owned> {
    // SAFETY: the two parts of each axis cover it.
    unsafe { build_like(src, src.as_dyn().shape(), |dst| roll_into(dst, src, shifts)) }
}

/// Moves the elements `by` places along each `axis` of `(by, axis)`, wrapping round, into `dst`.
///
/// ```
/// use restride_tensor::view::{View, ViewMut};
/// use restride_tensor::roll_into;
///
/// let mut out = [0; 3];
/// roll_into(ViewMut::new(&mut out, [3])?, &View::new(&[1, 2, 3], [3])?, &[(-1, 0)])?;
/// assert_eq!(out, [2, 3, 1]);
/// # Ok::<(), restride_tensor::Error>(())
/// ```
///
/// # Errors
/// If there is no such axis, or `dst` has another shape or type.
pub fn roll_into<'a>(
    dst: impl Into<DynViewMut<'a>>,
    src: &impl TensorOps,
    shifts: &[(isize, impl Integer)],
) -> Result<()> {
    let dst = dst.into();
    let src = src.as_dyn();
    check_shape(src.shape(), dst.shape())?;
    let mut totals = vec![0; src.rank()];
    for &(by, axis) in shifts {
        let axis = src.layout.resolve_axis(axis)?;
        let len = src.shape()[axis].max(1);
        totals[axis] = (totals[axis] + by.rem_euclid(len as isize) as usize) % len;
    }
    let rescued = src.copy_if_overlapping(&dst)?;
    write_rolled(dst, rescued.as_ref().map_or(src, DynTensor::view), &totals)
}

/// `shifts` has one for each of the first axes.
fn write_rolled(mut dst: DynViewMut<'_>, src: DynView<'_>, shifts: &[usize]) -> Result<()> {
    let Some(axis) = shifts.iter().rposition(|&by| by > 0).filter(|_| !src.is_empty()) else {
        return dst.copy_from(&src);
    };
    let len = src.shape()[axis];
    let by = shifts[axis];
    [(0..len - by, by..len), (len - by..len, 0..by)].into_iter().try_for_each(|(from, to)| {
        write_rolled(
            dst.view_mut().slice_axis(axis, to)?,
            src.clone().slice_axis(axis, from)?,
            &shifts[..axis],
        )
    })
}

/// Lays the whole of `src` side by side, `counts` times along its last axes. Counts beyond its rank
/// make new first axes.
///
/// ```
/// use restride_tensor::{Tensor, tile};
///
/// assert_eq!(tile(&Tensor::from_nested([1, 2])?, &[2])?.to_vec()?, [1, 2, 1, 2]);
/// # Ok::<(), restride_tensor::Error>(())
/// ```
///
/// # Errors
/// If the result is too large, or there is not enough memory.
pub fn tile<S: TensorOps>(src: &S, counts: &[usize]) -> Result<S::Owned> {
    let shape = tiled_shape(src.as_dyn().shape(), counts);
    // SAFETY: the copy writes every element.
    unsafe { build_like(src, &shape, |dst| tile_into(dst, src, counts)) }
}

/// Lays the whole of `src` side by side, `counts` times along its last axes, into `dst`.
///
/// ```
/// use restride_tensor::view::{View, ViewMut};
/// use restride_tensor::tile_into;
///
/// let mut out = [0; 4];
/// tile_into(ViewMut::new(&mut out, [4])?, &View::new(&[1, 2], [2])?, &[2])?;
/// assert_eq!(out, [1, 2, 1, 2]);
/// # Ok::<(), restride_tensor::Error>(())
/// ```
///
/// # Errors
/// If `dst` has another shape or type.
pub fn tile_into<'a>(
    dst: impl Into<DynViewMut<'a>>,
    src: &impl TensorOps,
    counts: &[usize],
) -> Result<()> {
    let dst = dst.into();
    let src = src.as_dyn();
    check_shape(&tiled_shape(src.shape(), counts), dst.shape())?;
    let factors =
        tiling(src.shape(), counts).flat_map(|(count, len)| [(count, true), (len, false)]);
    spread(dst, src.clone(), factors)
}

/// The shape of the result of [`tile`].
pub fn tiled_shape(shape: &[usize], counts: &[usize]) -> Vec<usize> {
    tiling(shape, counts).map(|(count, len)| count.saturating_mul(len)).collect()
}

/// The count and the source's length for each axis of a tiling. The shorter list gets leading ones.
fn tiling<'a>(
    shape: &'a [usize],
    counts: &'a [usize],
) -> impl Iterator<Item = (usize, usize)> + Clone {
    let rank = shape.len().max(counts.len());
    let [counts, lens] =
        [counts, shape].map(|list| repeat_n(1, rank - list.len()).chain(list.iter().copied()));
    counts.zip(lens)
}

/// Repeats each slice along `axis`: `counts` has how often for each, or one count for all.
///
/// ```
/// use restride_tensor::{Tensor, repeat};
///
/// assert_eq!(repeat(&Tensor::from_nested([1, 2, 3])?, &[2, 0, 1], 0)?.to_vec()?, [1, 1, 3]);
/// # Ok::<(), restride_tensor::Error>(())
/// ```
///
/// # Errors
/// If there is no such axis, the counts do not fit it, or there is not enough memory.
pub fn repeat<S: TensorOps>(src: &S, counts: &[usize], axis: impl Integer) -> Result<S::Owned> {
    let shape = repeated_shape(&src.as_dyn(), counts, axis)?;
    // SAFETY: the copy, or the take, writes every element.
    unsafe { build_like(src, &shape, |dst| repeat_into(dst, src, counts, axis)) }
}

/// Repeats each slice along `axis` by its count, or by one count for all, into `dst`.
///
/// ```
/// use restride_tensor::view::{View, ViewMut};
/// use restride_tensor::repeat_into;
///
/// let mut out = [0; 4];
/// repeat_into(ViewMut::new(&mut out, [4])?, &View::new(&[1, 2], [2])?, &[2], 0)?;
/// assert_eq!(out, [1, 1, 2, 2]);
/// # Ok::<(), restride_tensor::Error>(())
/// ```
///
/// # Errors
/// If there is no such axis, the counts do not fit it, or `dst` has another shape or type.
pub fn repeat_into<'a>(
    dst: impl Into<DynViewMut<'a>>,
    src: &impl TensorOps,
    counts: &[usize],
    axis: impl Integer,
) -> Result<()> {
    let dst = dst.into();
    let src = src.as_dyn();
    check_shape(&repeated_shape(&src, counts, axis)?, dst.shape())?;
    let axis = src.layout.resolve_axis(axis)?;
    if let [count] = *counts {
        let each = |(own, &len)| [(len, false), (if own == axis { count } else { 1 }, true)];
        return spread(dst, src.clone(), src.shape().iter().enumerate().flat_map(each));
    }
    check_dtype(src.dtype, dst.dtype())?;
    if let (Some(from), Some(to), false) = (src.on_host(), dst.on_host(), src.meets(&dst.0)) {
        // SAFETY: the invariants of the views, which are apart.
        return Ok(unsafe { repeat_raw(from, counts, axis, to) }?);
    }
    let indices = (0i64..).zip(counts).flat_map(|(index, &count)| repeat_n(index, count));
    let indices = Tensor::collect(Layout::row_major([dst.shape()[axis]])?, indices)?;
    take_into(dst, &src, &indices, axis)
}

/// The shape of the result of [`repeat`].
///
/// # Errors
/// If there is no such axis, or the counts do not fit it.
pub fn repeated_shape(
    src: &DynView<'_>,
    counts: &[usize],
    axis: impl Integer,
) -> Result<Vec<usize>> {
    let axis = src.layout.resolve_axis(axis)?;
    let mut shape = src.shape().to_vec();
    shape[axis] = match *counts {
        [count] => shape[axis].saturating_mul(count),
        _ => {
            check_shape(&shape[axis..=axis], &[counts.len()])?;
            counts.iter().copied().fold(0, usize::saturating_add)
        }
    };
    Ok(shape)
}

/// Splits the axes of `dst` into `factors`: the lengths of `src`, and counts that are marked `true`.
/// The source is broadcast along the counts.
fn spread(
    dst: DynViewMut<'_>,
    src: DynView<'_>,
    factors: impl Iterator<Item = (usize, bool)> + Clone,
) -> Result<()> {
    if dst.is_empty() {
        return check_dtype(dst.dtype(), src.dtype);
    }
    // Without those of length 1, there cannot be too many axes.
    let long = factors.filter(|factor| factor.0 > 1);
    let split = Vec::from_iter(long.clone().map(|factor| factor.0));
    let once = Vec::from_iter(long.map(|(len, repeats)| if repeats { 1 } else { len }));
    dst.reshape(split)?.copy_from(&src.reshape(once)?)
}
