//! Moves in which a tensor of indices picks the position along one axis.

use restride_dtype::DType;
use restride_layout::LayoutError;

use crate::cpu;
use crate::encoding::Encoding;
use crate::error::{CopyError, Result};
use crate::indexed_nest::{Direction, IndexedNest};
use crate::operand::{RawDestination, RawSource};

/// Checks that every index fits `axis`, which has length `len`. Negative ones count from its end.
///
/// # Errors
/// If one does not, or they are not native `int64`.
///
/// # Safety
/// The indices must be as [`copy_raw`](crate::copy_raw) needs a source.
pub unsafe fn check_indices(indices: RawSource<'_>, axis: usize, len: usize) -> Result<()> {
    if indices.dtype != DType::I64 {
        return Err(CopyError::DTypeMismatch { expected: DType::I64, actual: indices.dtype });
    }
    if indices.encoding != Encoding::NATIVE {
        return Err(CopyError::NotNative);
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
/// side that is walked. They must be native, and only a gather changes the byte order.
///
/// # Errors
/// If the types, encodings or shapes do not fit, or `dst` can reach one element twice. Also at an
/// index that is out of range, and then `dst` is partly written: [`check_indices`] rules that out first.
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
    let swaps = src.encoding.is_swapped != dst.encoding.is_swapped;
    if indices.encoding != Encoding::NATIVE || swaps && direction == Direction::Scatter {
        return Err(CopyError::NotNative);
    }
    let nest = IndexedNest::new(direction, operands, [src.encoding, dst.encoding], axis)?;
    let Some(nest) = nest else { return Ok(()) };
    // SAFETY: the caller's contract, and the nest is of these layouts.
    unsafe {
        if cpu::move_indexed(&nest, direction, [src, indices], axis, dst)? {
            return Ok(());
        }
        check_indices(indices, axis, nest.bound)?;
    }
    // Another thread has put the index right again, but the move has stopped all the same.
    Err(LayoutError::IndexOutOfRange { index: nest.bound as i128, axis, len: nest.bound }.into())
}
