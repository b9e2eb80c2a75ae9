//! Filling out the items of a list that differ in shape.

use restride_copy::Conversion;
use restride_layout::{Layout, LayoutError, LayoutOps};

use crate::{DynView, DynViewMut, Result};

/// The shape of a smaller item once its axes are split, if the full shape splits into `split`.
///
/// `None` if an axis would end in the middle of one of the axes that it is split into.
pub fn split_shape(item: &[usize], full: &[usize], split: &[usize]) -> Option<Vec<usize>> {
    let mut shape = split.to_vec();
    let mut long_axes = (0..split.len()).filter(|&axis| split[axis] != 1);
    for (&len, &full_len) in
        item.iter().zip(full).filter(|&(len, full_len)| (*len, *full_len) != (1, 1))
    {
        let outermost = long_axes.next().filter(|_| full_len > 1)?;
        let mut inner = 1;
        while split[outermost] * inner < full_len {
            inner *= split[long_axes.next()?];
        }
        shape[outermost] = len.is_multiple_of(inner).then_some(len / inner)?;
    }
    Some(shape)
}

/// Converts `item` into the first corner of `dst`, and any `fill` into the rest. Along an axis where
/// `full` has a length of 1, the item repeats.
pub fn write_filled_out(
    mut dst: DynViewMut<'_>,
    item: &DynView<'_>,
    full: &[usize],
    fill: Option<&DynView<'_>>,
    conversion: &Conversion,
) -> Result<()> {
    let shape = dst.shape().to_vec();
    let short_axes = || (0..shape.len()).filter(|&axis| item.shape()[axis] < full[axis]);
    // The margin of an axis lies beside the item along the axes before it. `None` is the item itself.
    let margins = short_axes().filter_map(|axis| Some((Some(axis), fill?)));
    for (margin, src) in [(None, item)].into_iter().chain(margins) {
        fn region<V: LayoutOps>(
            view: V,
            lens: &[usize],
            axes: impl Iterator<Item = usize>,
            margin: Option<usize>,
        ) -> Result<V, LayoutError> {
            let mut before = axes.take_while(|&axis| Some(axis) != margin);
            let view = before.try_fold(view, |view, axis| view.slice_axis(axis, ..lens[axis]))?;
            match margin {
                Some(axis) => view.slice_axis(axis, lens[axis]..),
                None => Ok(view),
            }
        }
        let part = |all: Layout| region(all, item.shape(), short_axes(), margin);
        region(dst.view_mut(), item.shape(), short_axes(), margin)?
            .convert_from(src, &conversion.for_view(&shape, part)?)?;
    }
    Ok(())
}
