//! Cutting a shape into boxes of indices, for work that goes through a bounded temporary.

use std::ops::Range;

use restride_layout::Layout;
use smallvec::SmallVec;

use crate::sort::sort_axes;

pub type PerAxis<T> = SmallVec<[T; 6]>;
pub type Ranges = PerAxis<Range<usize>>;

/// The axes of a layout, from the one that moves least through memory. Those that do not move at
/// all come last.
pub fn memory_order(layout: &Layout) -> PerAxis<usize> {
    let mut order = PerAxis::from_iter((0..layout.rank()).rev());
    let stride = |axis: usize| if layout.shape()[axis] > 1 { layout.strides()[axis] } else { 0 };
    sort_axes(&mut order, |&axis| stride(axis).unsigned_abs().wrapping_sub(1));
    order
}

/// The contiguous layout of a shape, with its axes in this order, innermost first.
pub fn packed(shape: &[usize], order: &[usize]) -> Layout {
    let mut strides = PerAxis::from_elem(0, shape.len());
    let mut stride = 1;
    for &axis in order {
        strides[axis] = stride;
        stride *= shape[axis] as isize;
    }
    Layout::new(shape, strides, 0).expect("the shape is part of a layout's")
}

/// The elements of a layout that have these indices.
pub fn part(layout: &Layout, ranges: &[Range<usize>]) -> Layout {
    let skipped = ranges.iter().zip(layout.strides()).filter(|(range, _)| range.start > 0);
    let skipped: isize = skipped.map(|(range, stride)| range.start as isize * stride).sum();
    let shape = PerAxis::from_iter(ranges.iter().map(Range::len));
    let offset = layout.offset().wrapping_add_signed(skipped);
    Layout::new(shape, layout.strides(), offset).expect("the ranges lie inside the layout")
}

/// A non-empty layout with each axis that does not move cut to one index.
pub fn without_repeats(layout: &Layout) -> Layout {
    let axes = layout.shape().iter().zip(layout.strides());
    part(
        layout,
        &Ranges::from_iter(axes.map(|(&len, &stride)| 0..if stride == 0 { 1 } else { len })),
    )
}

/// A partition of a non-empty shape. It starts as single elements.
pub struct Boxes {
    shape: PerAxis<usize>,
    chunks: PerAxis<usize>,
    /// The boxes are numbered along these axes, the first fastest.
    order: PerAxis<usize>,
}

impl Boxes {
    pub fn new(shape: &[usize], order: &[usize]) -> Self {
        Self {
            shape: shape.into(),
            chunks: PerAxis::from_elem(1, shape.len()),
            order: order.into(),
        }
    }

    /// Takes in axes in this order, as far as a box can have `most` elements.
    pub fn grown(mut self, order: &[usize], most: usize) -> Self {
        for &axis in order {
            let room = most / (self.len() / self.chunks[axis]);
            let len = self.shape[axis];
            self.chunks[axis] = len.div_ceil(len.div_ceil(room.max(1))).max(self.chunks[axis]);
            if self.chunks[axis] < len {
                break;
            }
        }
        self
    }

    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    /// The elements of the largest box.
    pub fn len(&self) -> usize {
        self.chunks.iter().product()
    }

    pub fn count(&self) -> usize {
        self.shape.iter().zip(&self.chunks).map(|(len, &chunk)| len.div_ceil(chunk)).product()
    }

    pub fn ranges(&self, mut number: usize) -> Ranges {
        let mut ranges = Ranges::from_elem(0..1, self.shape.len());
        for &axis in &self.order {
            let len = self.shape[axis];
            let chunk = self.chunks[axis];
            let start = number % len.div_ceil(chunk) * chunk;
            ranges[axis] = start..len.min(start + chunk);
            number /= len.div_ceil(chunk);
        }
        ranges
    }
}
