//! A copy reduced to its simplest loop nest. CPU and device kernels both start from here.

use std::fmt;

use restride_layout::Layout;
use smallvec::SmallVec;

use super::loops::{Index, zeros};
use crate::sort::sort_axes;

/// One loop: its trip count, and how many bytes each side moves for each trip.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Axis {
    pub len: usize,
    pub src: isize,
    pub dst: isize,
}

impl Axis {
    /// A loop that runs once.
    pub const ONCE: Self = Self { len: 1, src: 0, dst: 0 };

    /// How far the destination has moved after the last trip.
    #[inline]
    pub fn dst_end(self) -> isize {
        self.dst.wrapping_mul(self.len as isize)
    }

    /// Sorts loops by how little they move in the source. Those that do not move come last.
    #[inline]
    pub fn nearness(self) -> usize {
        self.src.unsigned_abs().wrapping_sub(1)
    }

    /// Runs the loop backwards, moving `start` to where it used to end.
    #[inline]
    pub fn flip(&mut self, start: &mut Offset) {
        *start = start.moved(*self, self.len as isize - 1);
        (self.src, self.dst) = (-self.src, -self.dst);
    }
}

/// Loops, innermost first.
pub type Axes = SmallVec<[Axis; 8]>;

/// How many trips the loops make together.
#[inline]
pub fn count(axes: &[Axis]) -> usize {
    axes.iter().map(|axis| axis.len).product()
}

/// A position on both sides, in bytes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Offset {
    pub src: isize,
    pub dst: isize,
}

impl Offset {
    #[inline(always)]
    pub fn moved(self, axis: Axis, steps: isize) -> Self {
        Self { src: self.src + axis.src * steps, dst: self.dst + axis.dst * steps }
    }
}

/// The position of every trip on one side, in order. `step` picks the side.
pub fn offsets(axes: &[Axis], step: fn(&Axis) -> isize) -> Vec<isize> {
    let mut offsets = Vec::with_capacity(count(axes));
    let first = axes.first().unwrap_or(&Axis::ONCE);
    let first_step = step(first);
    offsets.extend((0..first.len as isize).map(|i| i * first_step));
    for axis in axes.iter().skip(1) {
        let inner = offsets.len();
        offsets.resize(inner * axis.len, 0);
        let (done, rest) = offsets.split_at_mut(inner);
        for (block, i) in rest.chunks_exact_mut(inner).zip(1..) {
            let distance = i * step(axis);
            block.iter_mut().zip(&*done).for_each(|(offset, first)| *offset = first + distance);
        }
    }
    offsets
}

/// Walks through the trips of some loops.
pub struct Cursor<'a> {
    axes: &'a [Axis],
    pub index: Index,
    pub at: Offset,
}

impl<'a> Cursor<'a> {
    /// Starts at trip number `trip` of loops that begin at `start`.
    #[inline(always)]
    pub fn new(axes: &'a [Axis], start: Offset, mut trip: usize) -> Self {
        let mut cursor = Self { axes, index: zeros(axes.len()), at: start };
        for (index, &axis) in cursor.index.iter_mut().zip(axes) {
            if trip != 0 {
                (*index, trip) = (trip % axis.len, trip / axis.len);
                cursor.at = cursor.at.moved(axis, *index as isize);
            }
        }
        cursor
    }

    /// Moves to the next trip. After the last, it returns to the first and gives `false`.
    #[inline]
    pub fn advance(&mut self) -> bool {
        for (index, &axis) in self.index.iter_mut().zip(self.axes) {
            if *index + 1 < axis.len {
                *index += 1;
                self.at = self.at.moved(axis, 1);
                return true;
            }
            self.at = self.at.moved(axis, -(std::mem::take(index) as isize));
        }
        false
    }
}

/// The bytes of one element before and after a copy. If they differ, both are powers of two.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Sizes {
    pub src: usize,
    pub dst: usize,
}

impl Sizes {
    #[inline]
    pub const fn both(size: usize) -> Self {
        Self { src: size, dst: size }
    }

    /// How many elements `bytes` of the source are.
    #[inline(always)]
    pub fn elements(self, bytes: usize) -> usize {
        debug_assert!(self.src.is_power_of_two());
        bytes >> self.src.trailing_zeros()
    }

    /// What `bytes` of the source become.
    #[inline(always)]
    pub fn converted(self, bytes: usize) -> usize {
        self.elements(bytes) * self.dst
    }
}

/// Loops that move one *cell*, a run that is contiguous on both sides, on each trip.
///
/// The loops are sorted by destination stride, which is positive, and each makes several trips.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Nest {
    pub axes: Axes,
    /// In bytes of the source. Zero if there is nothing to move.
    pub cell: usize,
    /// Where a cell may be cut: between elements if they are converted, and otherwise anywhere.
    pub sizes: Sizes,
    pub start: Offset,
}

/// The stride with which `src` follows each axis that it is broadcast to, innermost first.
#[inline]
pub fn broadcast_strides(src: &Layout) -> impl Iterator<Item = isize> {
    let axes = src.shape().iter().zip(src.strides()).rev();
    axes.map(|(&len, &stride)| if len == 1 { 0 } else { stride }).chain(std::iter::repeat(0))
}

impl Nest {
    /// The nest of two layouts, in their own units, with cells that are counted in elements.
    pub fn of_elements(src: &Layout, dst: &Layout) -> Self {
        Self::new(src, dst, Sizes::both(1), Sizes::both(1))
    }

    /// `src` must broadcast to `dst`, and both spans must fit an `isize` in bytes. A stride of 1
    /// covers `units` bytes.
    #[inline]
    pub fn new(src: &Layout, dst: &Layout, sizes: Sizes, units: Sizes) -> Self {
        let mut nest = Self { axes: Axes::new(), cell: 0, sizes, start: Offset::default() };
        if dst.is_empty() || sizes.src == 0 {
            return nest;
        }
        nest.start.src = (src.offset() * units.src) as isize;
        nest.start.dst = (dst.offset() * units.dst) as isize;
        let dst_axes = dst.shape().iter().zip(dst.strides()).rev();
        for ((&len, &dst), src) in dst_axes.zip(broadcast_strides(src)) {
            if len > 1 {
                let src = src * units.src as isize;
                nest.axes.push(Axis { len, src, dst: dst * units.dst as isize });
            }
        }
        nest.simplify(1);
        nest
    }

    /// The same kind of copy, with other loops in any order and direction.
    pub fn with_loops(&self, start: Offset, axes: impl IntoIterator<Item = Axis>) -> Self {
        let axes = axes.into_iter().filter(|axis| axis.len > 1).collect();
        let mut nest = Self { axes, start, ..*self };
        nest.simplify(self.sizes.elements(self.cell));
        nest
    }

    /// Turns the loops forwards, sorts them, and merges each that continues the one inside it.
    /// Innermost of all is a cell of this many elements.
    #[inline]
    fn simplify(&mut self, elements: usize) {
        let mut cell = self.elements(elements);
        let axes = &mut self.axes[..];
        axes.iter_mut().filter(|axis| axis.dst < 0).for_each(|axis| axis.flip(&mut self.start));
        sort_axes(axes, |axis| axis.dst);
        let mut kept = 0;
        for i in 0..axes.len() {
            let axis = axes[i];
            let inner = if kept == 0 { &mut cell } else { &mut axes[kept - 1] };
            if axis.dst == inner.dst_end()
                && Some(axis.src) == inner.src.checked_mul(inner.len as isize)
            {
                inner.len *= axis.len;
            } else {
                axes[kept] = axis;
                kept += 1;
            }
        }
        self.axes.truncate(kept);
        self.cell = cell.len * self.sizes.src;
    }

    #[inline]
    fn elements(&self, len: usize) -> Axis {
        Axis { len, src: self.sizes.src as isize, dst: self.sizes.dst as isize }
    }

    /// The same copy with cells of one element. The first loop runs through the old cell.
    pub fn by_elements(&self) -> Self {
        let mut axes = Axes::from_slice(&[self.elements(self.sizes.elements(self.cell))]);
        axes.extend_from_slice(&self.axes);
        Self { axes, cell: self.sizes.src, ..*self }
    }

    /// The bytes of a cell in the destination.
    #[inline]
    pub fn dst_cell(&self) -> usize {
        self.sizes.converted(self.cell)
    }

    /// Whether the cells of the innermost loop touch each other in the destination.
    #[inline]
    pub fn is_dense(&self) -> bool {
        self.axes.first().is_none_or(|axis| axis.dst == self.dst_cell() as isize)
    }

    /// How many of the innermost loops continue each other in the destination.
    pub fn unbroken(&self) -> usize {
        let joins = self.axes.windows(2).take_while(|pair| pair[1].dst == pair[0].dst_end());
        self.axes.len().min(1 + joins.count())
    }

    /// How many bytes are read and written.
    #[inline]
    pub fn traffic(&self) -> usize {
        count(&self.axes).saturating_mul(self.cell + self.dst_cell())
    }
}

/// Prints loops outermost first, each as `len(source step, destination step)`.
pub fn show(axes: &[Axis]) -> String {
    let mut text = String::new();
    for Axis { len, src, dst } in axes.iter().rev().filter(|axis| axis.len > 1) {
        let separator = if text.is_empty() { "" } else { " × " };
        text += &format!("{separator}{len}({src}, {dst})");
    }
    if text.is_empty() { "1".into() } else { text }
}

impl fmt::Display for Nest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}-byte cells: {}", self.cell, show(&self.axes))
    }
}
