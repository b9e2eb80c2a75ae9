//! Rolling, tiling and repeating, as NumPy's functions of those names do.

use restride_layout::{Integer, LayoutOps, RepeatOps};

use crate::error::check_shape;
use crate::ops::build_like;
use crate::{DynView, DynViewMut, Result, Tensor, TensorOps, take};

/// Moves the elements `by` places along each `axis` of `(by, axis)`. What leaves one end comes in
/// at the other.
///
/// # Errors
/// If there is no such axis, or not enough memory.
pub fn roll<S: TensorOps>(src: &S, shifts: &[(isize, impl Integer)]) -> Result<S::Owned> {
    let view = src.as_dyn();
    let mut totals = vec![0; view.rank()];
    for &(by, axis) in shifts {
        let axis = view.layout.resolve_axis(axis)?;
        let len = view.shape()[axis].max(1);
        totals[axis] = (totals[axis] + by.rem_euclid(len as isize) as usize) % len;
    }
    // SAFETY: the two parts of each axis cover it.
    unsafe { build_like(src, view.shape(), |dst| write_rolled(dst, view.clone(), &totals)) }
}

/// `shifts` has one for each of the first axes.
fn write_rolled(mut dst: DynViewMut<'_>, src: DynView<'_>, shifts: &[usize]) -> Result<()> {
    let Some(axis) = shifts.iter().rposition(|&by| by > 0).filter(|_| !src.is_empty()) else {
        return dst.copy_from(&src);
    };
    let (len, by) = (src.shape()[axis], shifts[axis]);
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
/// # Errors
/// If the result is too large, or there is not enough memory.
pub fn tile<S: TensorOps>(src: &S, counts: &[usize]) -> Result<S::Owned> {
    let view = src.as_dyn();
    let view = (view.rank()..counts.len()).try_fold(view, |view, _| view.unsqueeze(0))?;
    let counts = std::iter::repeat_n(&1, view.rank() - counts.len()).chain(counts);
    let axes = Vec::from_iter(
        counts.zip(view.shape()).map(|(&count, &len)| [(count, true), (len, false)]),
    );
    spread(src, &axes)
}

/// Repeats each slice along `axis`: `counts` has how often for each, or one count for all.
///
/// # Errors
/// If there is no such axis, the counts do not fit it, or there is not enough memory.
pub fn repeat<S: TensorOps>(src: &S, counts: &[usize], axis: impl Integer) -> Result<S::Owned> {
    let view = src.as_dyn();
    let axis = view.layout.resolve_axis(axis)?;
    if let [count] = *counts {
        let each = |(own, &len)| [(len, false), (if own == axis { count } else { 1 }, true)];
        return spread(src, &Vec::from_iter(view.shape().iter().enumerate().map(each)));
    }
    check_shape(&view.shape()[axis..=axis], &[counts.len()])?;
    let total = counts.iter().fold(0, |total: usize, &count| total.saturating_add(count));
    let indices =
        (0i64..).zip(counts).flat_map(|(index, &count)| std::iter::repeat_n(index, count));
    take(src, &Tensor::collect(restride_layout::Layout::row_major([total])?, indices)?, axis)
}

/// Each axis of the result is made of two: a length of `src`, and a count that is marked `true`.
fn spread<S: TensorOps>(src: &S, axes: &[[(usize, bool); 2]]) -> Result<S::Owned> {
    let shape = Vec::from_iter(axes.iter().map(|[outer, inner]| outer.0.saturating_mul(inner.0)));
    let fill = |dst: DynViewMut<'_>| {
        if dst.is_empty() {
            return Ok(());
        }
        // Without those of length 1, there cannot be too many axes.
        let long = axes.as_flattened().iter().filter(|axis| axis.0 > 1);
        let split = Vec::from_iter(long.clone().map(|axis| axis.0));
        let once = Vec::from_iter(long.map(|&(len, repeats)| if repeats { 1 } else { len }));
        dst.reshape(&split)?.copy_from(&src.as_dyn().reshape(once)?.broadcast_to(&split)?)
    };
    // SAFETY: the copy writes every element.
    unsafe { build_like(src, &shape, fill) }
}
