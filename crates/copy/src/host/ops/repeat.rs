//! Repeating each slice along an axis, by a count of its own.

use std::iter::repeat_n;

use restride_dtype::DType;
use restride_layout::{Layout, LayoutOps};

use super::indexed::move_indexed;
use super::positions::Positions;
use crate::boxes::{PerAxis, Ranges, part};
use crate::error::Result;
use crate::host::run::repeat_cells;
use crate::request::conversion::Conversion;
use crate::request::indexed_nest::Direction;
use crate::request::loops::{Loop, Loops, Walk};
use crate::request::operand::{RawDestination, RawSource};

/// # Safety
/// C1. There is a count for each slice of `src`, and the counts add up to the length of `dst` along
/// the axis. The sides agree on their other axes and on their type.
pub unsafe fn repeat(
    src: RawSource<'_>,
    counts: &[usize],
    axis: usize,
    dst: RawDestination<'_>,
) -> Result<()> {
    if dst.layout.is_empty() {
        return Ok(());
    }
    let size = dst.dtype.size();
    let units = [src.encoding, dst.encoding].map(|encoding| encoding.unit(size) as isize);
    let steps = |axis: usize| {
        [0, 1].map(|i| [src.layout, dst.layout][i].strides()[axis].wrapping_mul(units[i]))
    };
    let shape = dst.layout.shape();
    if steps(axis)[1] == size as isize && src.encoding.is_swapped == dst.encoding.is_swapped {
        let others = (0..shape.len()).rev().filter(|&other| other != axis && shape[other] > 1);
        let rows =
            Loops::from_iter(others.map(|other| Loop { len: shape[other], steps: steps(other) }));
        let start =
            [src.layout.offset() as isize * units[0], dst.layout.offset() as isize * units[1]];
        let mut walk = Walk::new(&rows, start, 0);
        loop {
            // SAFETY: the caller's contract, and this is one row of each side.
            unsafe {
                let from = src.base.offset(walk.at[0]);
                let to = dst.base.offset(walk.at[1]);
                repeat_cells((from, steps(axis)[0]), counts, (to, shape[axis]), size);
            }
            if !walk.advance() {
                return Ok(());
            }
        }
    }

    // Any other repeat is a gather, whose indices are made a few thousand at a time.
    let mut all = (0i64..).zip(counts).flat_map(|(index, &count)| repeat_n(index, count));
    let mut ranges = Ranges::from_iter(shape.iter().map(|&len| 0..len));
    let mut indices = Vec::with_capacity(Positions::MOST.min(shape[axis]));
    for start in (0..shape[axis]).step_by(Positions::MOST) {
        indices.clear();
        indices.extend(all.by_ref().take(Positions::MOST));
        ranges[axis] = start..start + indices.len();
        let lens = PerAxis::from_iter(
            (0..shape.len()).map(|own| if own == axis { indices.len() } else { 1 }),
        );
        let list = Layout::row_major([indices.len()])?.reshape(lens)?;
        let list = RawSource::new(indices.as_ptr().cast(), &list, DType::I64);
        let dst = RawDestination { layout: &part(dst.layout, &ranges), ..dst };
        // SAFETY: the caller's contract, and every index is that of a slice.
        unsafe {
            move_indexed(
                Direction::Gather,
                [src, list],
                Positions::default(),
                axis,
                dst,
                &Conversion::plain(),
            )
        }?;
    }
    Ok(())
}
