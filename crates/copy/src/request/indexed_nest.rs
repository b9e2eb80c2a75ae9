//! An indexed move reduced to its loops. CPU and device kernels both start from here.

use restride_dtype::DType;
use restride_layout::{Layout, LayoutError};

use crate::error::{CopyError, Result};
use crate::request::copy::check_broadcast;
use crate::request::encoding::Encoding;
use crate::request::loops::{Loop, Loops};
use crate::request::nest::broadcast_strides;

/// Which side the indices pick from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Direction {
    /// `dst[i, j, k] = src[i, indices[i, j, k], k]`, over the shape of `dst`.
    Gather,
    /// `dst[i, indices[i, j, k], k] = src[i, j, k]`, over the shape of `src`. The last write wins.
    Scatter,
}

/// What becomes of an index that is outside `0..len`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum IndexMode {
    /// A negative one counts from the end, and any other is an error.
    #[default]
    Raise,
    /// It wraps round, as often as it takes.
    Wrap,
    /// It moves to the nearer end.
    Clip,
}

/// An indexed move as loops, innermost first. There is at least one.
pub struct IndexedNest {
    /// Their steps are those of the side that is walked, the side that is picked from, and the indices.
    pub loops: Loops<3>,
    pub cell: usize,
    /// The bytes of an index: 4 or 8.
    pub index_size: usize,
    pub start: [isize; 3],
    /// The length and the step of the axis that is picked from.
    pub bound: usize,
    pub step: isize,
}

impl Direction {
    /// The side that has an index for each of its elements, and the side that is picked from.
    pub(crate) fn walked_and_picked<T>(self, src: T, dst: T) -> (T, T) {
        if self == Self::Gather { (dst, src) } else { (src, dst) }
    }
}

impl IndexedNest {
    /// The indices, and the other axes of the side that is picked from, must broadcast to the side
    /// that is walked. If that has elements, so must the axis.
    pub fn check_shapes(
        direction: Direction,
        [src, indices, dst]: [&Layout; 3],
        axis: usize,
    ) -> Result<()> {
        let (walked, picked) = direction.walked_and_picked(src, dst);
        if walked.rank() != picked.rank() {
            return Err(LayoutError::RankMismatch {
                expected: walked.rank(),
                actual: picked.rank(),
            }
            .into());
        }
        let len = picked.shape()[picked.resolve_axis(axis)?];
        let mut lens = picked.shape().iter().zip(walked.shape()).enumerate();
        if walked.is_empty() {
            Ok(())
        } else if len == 0 {
            Err(LayoutError::IndexOutOfRange { index: 0, axis, len }.into())
        } else if lens.all(|(own, (&from, &to))| own == axis || from == to || from == 1) {
            check_broadcast(indices, walked)
        } else {
            Err(LayoutError::NotBroadcastable {
                from: picked.shape().into(),
                to: walked.shape().into(),
            }
            .into())
        }
    }

    /// `None` if there is nothing to move. The encodings are those of `src` and `dst`.
    pub fn new(
        direction: Direction,
        [src, indices, dst]: [(&Layout, DType); 3],
        encodings: [Encoding; 2],
        axis: usize,
    ) -> Result<Option<Self>> {
        let index_type = if indices.1 == DType::I32 { DType::I32 } else { DType::I64 };
        for (expected, actual) in [(dst.1, src.1), (index_type, indices.1)] {
            if expected != actual {
                return Err(CopyError::DTypeMismatch { expected, actual });
            }
        }
        encodings[1].check_disjoint(dst.0, dst.1.size())?;
        let [read, written] = encodings.map(|encoding| encoding.unit(src.1.size()) as isize);
        Self::check_shapes(direction, [src.0, indices.0, dst.0], axis)?;
        let ((walked, walked_unit), (picked, picked_unit)) =
            direction.walked_and_picked((src.0, read), (dst.0, written));
        if walked.is_empty() {
            return Ok(None);
        }
        let index_size = index_type.size();
        let bound = picked.shape()[axis];
        let beside_axis = (0..picked.rank()).rev().zip(broadcast_strides(picked));
        let picking = beside_axis.map(|(own, stride)| if own == axis { 0 } else { stride });
        let others = picking.zip(broadcast_strides(indices.0));
        let mut nest = Self {
            loops: Loops::new(),
            cell: src.1.size(),
            index_size,
            start: [
                walked.offset() as isize * walked_unit,
                picked.offset() as isize * picked_unit,
                (indices.0.offset() * index_size) as isize,
            ],
            bound,
            step: if bound > 1 { picked.strides()[axis] * picked_unit } else { 0 },
        };
        for (i, (picking, index)) in
            (0..walked.rank()).rev().zip(others).filter(|&(i, _)| walked.shape()[i] > 1)
        {
            nest.push(Loop {
                len: walked.shape()[i],
                steps: [
                    walked.strides()[i] * walked_unit,
                    picking * picked_unit,
                    index * index_size as isize,
                ],
            });
        }
        if nest.loops.is_empty() {
            nest.loops.push(Loop::ONCE);
        }
        Ok(Some(nest))
    }

    fn push(&mut self, outer: Loop<3>) {
        match self.loops.last_mut() {
            None if outer.steps == [self.cell as isize, self.cell as isize, 0] => {
                self.cell *= outer.len
            }
            Some(inner) if inner.is_continued_by(&outer) => inner.len *= outer.len,
            _ => self.loops.push(outer),
        }
    }
}

impl IndexMode {
    /// Brings indices into `0..len`, unless the mode raises. They may be the bits of `u64`s.
    pub fn apply(self, indices: &mut [i64], len: i64, are_unsigned: bool) {
        // A `u64` of 2^63 or more has become negative, and is brought back.
        for index in indices.iter_mut().filter(|index| are_unsigned && **index < 0) {
            *index =
                if self == Self::Wrap { (*index as u64 % len as u64) as i64 } else { i64::MAX };
        }
        match self {
            Self::Raise => {}
            Self::Wrap => wrap(indices, len),
            Self::Clip => indices.iter_mut().for_each(|index| *index = (*index).clamp(0, len - 1)),
        }
    }
}

fn wrap(indices: &mut [i64], len: i64) {
    // One turn brings most into range, with no branch and no division.
    let mut strays = 0;
    for index in &mut *indices {
        *index += len & (*index >> 63);
        *index -= len & (((len - 1).wrapping_sub(*index) & !*index) >> 63);
        strays |= *index | (len - 1).wrapping_sub(*index);
    }
    if strays < 0 {
        indices.iter_mut().for_each(|index| *index = index.rem_euclid(len));
    }
}
