//! Moves in which a tensor of indices picks the position along one axis.

use restride_dtype::DType;
use restride_layout::{Layout, LayoutError, LayoutOps};

use crate::nest::broadcast_strides;
use crate::{CopyError, RawDestination, RawSource, Result, cpu};

/// Which side the indices pick from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Direction {
    /// `dst[i, j, k] = src[i, indices[i, j, k], k]`, over the shape of `dst`.
    Gather,
    /// `dst[i, indices[i, j, k], k] = src[i, j, k]`, over the shape of `src`. The last write wins.
    Scatter,
}

/// One loop. Its steps are in bytes: on the side that is walked, the side that is picked from, and
/// the indices.
#[derive(Clone, Copy, Debug)]
pub struct Loop {
    pub len: usize,
    pub steps: [isize; 3],
}

/// An indexed move as loops, innermost first. There is at least one.
pub struct IndexedNest {
    pub loops: Vec<Loop>,
    pub cell: usize,
    pub start: [isize; 3],
    /// The length and the step of the axis that is picked from.
    pub bound: usize,
    pub step: isize,
}

impl IndexedNest {
    /// `None` if there is nothing to move.
    pub fn new(
        direction: Direction,
        [src, indices, dst]: [(&Layout, DType); 3],
        axis: usize,
    ) -> Result<Option<Self>> {
        for (expected, actual) in [(dst.1, src.1), (DType::I64, indices.1)] {
            if expected != actual {
                return Err(CopyError::DTypeMismatch { expected, actual });
            }
        }
        dst.0.check_disjoint()?;
        let (walked, picked) =
            if direction == Direction::Gather { (dst.0, src.0) } else { (src.0, dst.0) };
        if walked.rank() != picked.rank() {
            return Err(LayoutError::RankMismatch {
                expected: walked.rank(),
                actual: picked.rank(),
            }
            .into());
        }
        let (bound, size) = (picked.shape()[picked.resolve_axis(axis)?], src.1.size() as isize);
        if walked.is_empty() {
            return Ok(None);
        }
        let front = picked.clone().slice_axis(axis, 0)?.unsqueeze(axis)?;
        let others = broadcast_strides(&front, walked)?.zip(broadcast_strides(indices.0, walked)?);
        let mut nest = Self {
            loops: Vec::new(),
            cell: size as usize,
            start: [
                walked.offset() as isize * size,
                picked.offset() as isize * size,
                indices.0.offset() as isize * 8,
            ],
            bound,
            step: if bound > 1 { picked.strides()[axis] * size } else { 0 },
        };
        for (i, (picking, index)) in
            (0..walked.rank()).rev().zip(others).filter(|&(i, _)| walked.shape()[i] > 1)
        {
            nest.push(Loop {
                len: walked.shape()[i],
                steps: [walked.strides()[i] * size, picking * size, index * 8],
            });
        }
        if nest.loops.is_empty() {
            nest.loops.push(Loop { len: 1, steps: [0; 3] });
        }
        Ok(Some(nest))
    }

    fn push(&mut self, outer: Loop) {
        match self.loops.last_mut() {
            None if outer.steps == [self.cell as isize, self.cell as isize, 0] => {
                self.cell *= outer.len
            }
            Some(inner)
                if outer.steps == inner.steps.map(|step| step.wrapping_mul(inner.len as isize)) =>
            {
                inner.len *= outer.len;
            }
            _ => self.loops.push(outer),
        }
    }
}

/// Checks that every index fits `axis`, which has length `len`. Negative ones count from its end.
///
/// # Errors
/// If one does not, or they are not `int64`.
///
/// # Safety
/// The indices must be as [`copy_raw`](crate::copy_raw) needs a source.
pub unsafe fn check_indices(indices: RawSource<'_>, axis: usize, len: usize) -> Result<()> {
    if indices.dtype != DType::I64 {
        return Err(CopyError::DTypeMismatch { expected: DType::I64, actual: indices.dtype });
    }
    // SAFETY: the caller's contract.
    let read = |offset| unsafe { indices.base.cast::<i64>().add(offset).read_unaligned() };
    let bound = i64::try_from(len).unwrap_or(i64::MAX);
    // Both differences are non-negative exactly when the index fits, and `|` vectorises anywhere.
    let misfit = |index: i64| index.wrapping_add(bound) | (bound - 1).wrapping_sub(index);
    let values = || indices.layout.offsets().map(read);
    let any = values().fold(0, |any, index| any | misfit(index)) < 0;
    match any.then(|| values().find(|&index| !(-bound..bound).contains(&index))).flatten() {
        Some(index) => Err(LayoutError::IndexOutOfRange { index: index.into(), axis, len }.into()),
        None => Ok(()),
    }
}

/// Moves elements of one type between positions that `int64` indices pick along `axis`.
///
/// The indices, and the other axes of the side that they pick from, broadcast to the shape of the
/// side that is walked.
///
/// # Errors
/// If the types, ranks or shapes do not fit, or `dst` can reach one element twice. Also at an index
/// that is out of range, and then `dst` is partly written: [`check_indices`] rules that out first.
///
/// # Safety
/// All three must be as [`copy_raw`](crate::copy_raw) needs them, and `dst` must not overlap the others.
pub unsafe fn move_indexed_raw(
    direction: Direction,
    src: RawSource<'_>,
    indices: RawSource<'_>,
    axis: usize,
    dst: RawDestination<'_>,
) -> Result<()> {
    let operands =
        [(src.layout, src.dtype), (indices.layout, indices.dtype), (dst.layout, dst.dtype)];
    let Some(nest) = IndexedNest::new(direction, operands, axis)? else { return Ok(()) };
    // SAFETY: the caller's contract, and the nest is of these layouts.
    unsafe {
        if cpu::run_indexed(&nest, direction, src.base, indices.base, dst.base) {
            return Ok(());
        }
        check_indices(indices, axis, nest.bound)?;
    }
    // Another thread has put the index right again, but the move has stopped all the same.
    Err(LayoutError::IndexOutOfRange { index: nest.bound as i128, axis, len: nest.bound }.into())
}
