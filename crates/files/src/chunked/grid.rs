//! Boxes of indices, and the regular grids that cut them.

use std::ops::Range;

use restride_tensor::layout::{Layout, LayoutError, LayoutOps};

pub type Ranges = Vec<Range<usize>>;

pub fn whole(shape: &[usize]) -> Ranges {
    shape.iter().map(|&len| 0..len).collect()
}

pub fn lens(ranges: &[Range<usize>]) -> Vec<usize> {
    ranges.iter().map(Range::len).collect()
}

pub fn volume(ranges: &[Range<usize>]) -> usize {
    ranges.iter().map(Range::len).product()
}

/// The pieces that a grid with cells of this shape cuts a box into, in row-major order.
pub fn pieces<'a>(
    ranges: &'a [Range<usize>],
    cell: &'a [usize],
) -> impl Iterator<Item = Ranges> + 'a {
    let cells =
        |(range, &len): (&Range<usize>, &usize)| range.end.div_ceil(len) - range.start / len;
    let counts = Layout::row_major(Vec::from_iter(ranges.iter().zip(cell).map(cells)));
    counts.expect("there are fewer cells than elements").indices().map(move |index| {
        let piece = |((range, &len), &step): ((&Range<usize>, &usize), &usize)| {
            let start = (range.start / len + step) * len;
            range.start.max(start)..range.end.min(start + len)
        };
        ranges.iter().zip(cell).zip(index.iter()).map(piece).collect()
    })
}

/// How many elements the pieces before this one have, among the [`pieces`] of a box.
pub fn elements_before(piece: &[Range<usize>], ranges: &[Range<usize>]) -> usize {
    let along = |axis: usize| {
        volume(&piece[..axis])
            * (piece[axis].start - ranges[axis].start)
            * volume(&ranges[axis + 1..])
    };
    (0..piece.len()).map(along).sum()
}

/// The part of a layout that is a piece of the box that the whole layout is.
pub fn part(
    layout: Layout,
    piece: &[Range<usize>],
    ranges: &[Range<usize>],
) -> Result<Layout, LayoutError> {
    (0..piece.len()).try_fold(layout, |layout, axis| {
        let first = ranges[axis].start;
        layout.slice_axis(axis, piece[axis].start - first..piece[axis].end - first)
    })
}

/// The layout of a box with no gaps, whose axes have this order, innermost first. Any other repeats.
pub fn dense(
    ranges: &[Range<usize>],
    order: impl IntoIterator<Item = usize>,
    offset: usize,
) -> Layout {
    let mut strides = vec![0; ranges.len()];
    let mut stride = 1;
    for axis in order {
        strides[axis] = stride;
        stride *= ranges[axis].len();
    }
    Layout::new(lens(ranges), strides, offset).expect("the box is part of an array")
}
