//! A copy reduced to its simplest loop nest. CPU and OpenCL kernels both start from here.

use std::fmt;

use restride_layout::{Layout, LayoutError};
use smallvec::SmallVec;

use crate::Result;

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
pub type Axes = SmallVec<[Axis; 6]>;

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

/// The position of every trip, in order.
pub fn offsets(axes: &[Axis]) -> Vec<Offset> {
    let mut offsets = vec![Offset::default(); count(axes)];
    let mut done = 1;
    for &axis in axes {
        let (inner, rest) = offsets[..done * axis.len].split_at_mut(done);
        if let [_] = inner {
            rest.iter_mut().zip(1..).for_each(|(offset, i)| *offset = offset.moved(axis, i));
        } else {
            for (block, i) in rest.chunks_exact_mut(done).zip(1..) {
                block
                    .iter_mut()
                    .zip(&*inner)
                    .for_each(|(offset, first)| *offset = first.moved(axis, i));
            }
        }
        done *= axis.len;
    }
    offsets
}

/// Walks through the trips of some loops.
pub struct Cursor<'a> {
    axes: &'a [Axis],
    pub index: SmallVec<[usize; 6]>,
    pub at: Offset,
}

impl<'a> Cursor<'a> {
    /// Starts at trip number `trip` of loops that begin at `start`.
    #[inline]
    pub fn new(axes: &'a [Axis], start: Offset, mut trip: usize) -> Self {
        let mut cursor = Self { axes, index: SmallVec::from_elem(0, axes.len()), at: start };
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

/// Loops that move one *cell*, a run of bytes that is contiguous on both sides, on each trip.
///
/// The loops are sorted by destination stride, which is positive, and no two can be merged. When
/// a copy converts, both sides still count in elements of the source's size. Only the code that
/// stores converted values knows better.
#[derive(Clone, Debug)]
pub struct Nest {
    pub axes: Axes,
    /// Zero if there is nothing to move.
    pub cell: usize,
    pub start: Offset,
}

/// The stride with which `src` follows each axis of `dst`, innermost first, by broadcasting.
///
/// As in NumPy's `copyto`, the source may also have extra leading axes of length 1.
#[inline]
pub fn broadcast_strides<'a>(
    src: &'a Layout,
    dst: &'a Layout,
) -> Result<impl Iterator<Item = isize> + 'a> {
    let lens = |layout: &'a Layout| layout.shape().iter().rev().copied();
    if !lens(src)
        .zip(lens(dst).chain(std::iter::repeat(1)))
        .all(|(from, to)| from == to || from == 1)
    {
        let (from, to) = (src.shape().to_vec(), dst.shape().to_vec());
        return Err(LayoutError::NotBroadcastable { from, to }.into());
    }
    let strides = lens(src).zip(src.strides().iter().rev());
    Ok(strides.map(|(len, &stride)| if len == 1 { 0 } else { stride }).chain(std::iter::repeat(0)))
}

impl Nest {
    /// The nest for elements of `size` bytes. Both spans must fit an `isize` at that size.
    #[inline]
    pub fn new(src: &Layout, dst: &Layout, size: usize) -> Result<Self> {
        let src_strides = broadcast_strides(src, dst)?;
        let mut nest = Self { axes: Axes::new(), cell: 0, start: Offset::default() };
        if dst.is_empty() || size == 0 {
            return Ok(nest);
        }
        let bytes = |elements: isize| elements * size as isize;
        nest.start =
            Offset { src: bytes(src.offset() as isize), dst: bytes(dst.offset() as isize) };
        for ((&len, &dst), src) in dst.shape().iter().zip(dst.strides()).rev().zip(src_strides) {
            if len > 1 {
                let mut axis = Axis { len, src: bytes(src), dst: bytes(dst) };
                if axis.dst < 0 {
                    axis.flip(&mut nest.start);
                }
                nest.axes.push(axis);
            }
        }
        if !nest.axes.is_sorted_by_key(|axis| axis.dst) {
            nest.axes.sort_unstable_by_key(|axis| axis.dst);
        }
        nest.fuse(size);
        Ok(nest)
    }

    /// Merges each loop that continues the one inside it. The cell is the innermost of all.
    #[inline]
    fn fuse(&mut self, size: usize) {
        let axes = &mut self.axes[..];
        let (mut cell, mut kept) = (Axis { len: size, src: 1, dst: 1 }, 0);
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
        self.cell = cell.len;
    }

    /// How many of the innermost loops continue each other in the destination.
    pub fn unbroken(&self) -> usize {
        let joins = self.axes.windows(2).take_while(|pair| pair[1].dst == pair[0].dst_end());
        self.axes.len().min(1 + joins.count())
    }

    /// How many bytes are read.
    #[inline]
    pub fn bytes(&self) -> usize {
        count(&self.axes) * self.cell
    }
}

/// Prints loops outermost first, each as `len(source step, destination step)`.
pub fn show(axes: &[Axis]) -> impl fmt::Display {
    fmt::from_fn(move |f| {
        let mut separator = "";
        for Axis { len, src, dst } in axes.iter().rev().filter(|axis| axis.len > 1) {
            write!(f, "{}{len}({src}, {dst})", std::mem::replace(&mut separator, " × "))?;
        }
        if separator.is_empty() { f.write_str("1") } else { Ok(()) }
    })
}

impl fmt::Display for Nest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}-byte cells: {}", self.cell, show(&self.axes))
    }
}
