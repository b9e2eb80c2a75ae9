use alloc::vec::Vec;
use core::ops::Range;

use crate::pattern::PatternError;

/// The most axes that a layout can have.
pub const MAX_RANK: usize = 64;

#[inline]
pub(crate) fn check_max_rank(rank: usize) -> Result<(), LayoutError> {
    if rank <= MAX_RANK { Ok(()) } else { Err(LayoutError::RankTooHigh { rank }) }
}

/// Why a layout could not be made, or an operation does not apply to it.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each message documents its variant and fields")]
pub enum LayoutError {
    #[error("rank {rank} is over the limit of {MAX_RANK}")]
    RankTooHigh { rank: usize },
    #[error("expected {expected} axes, got {actual}")]
    RankMismatch { expected: usize, actual: usize },
    #[error("axis {axis} cannot have the {what} {value}")]
    NotRepresentable { what: &'static str, axis: usize, value: i128 },
    #[error("shape {shape:?} has more than isize::MAX elements")]
    TooManyElements { shape: Vec<usize> },
    #[error("shape {shape:?} with strides {strides:?} and offset {offset} leaves 0..=isize::MAX")]
    OffsetOverflow { shape: Vec<usize>, strides: Vec<isize>, offset: usize },
    #[error("the layout reaches elements {span:?}, but the buffer holds {len}")]
    OutOfBuffer { span: Range<usize>, len: usize },
    #[error("shape {shape:?} does not hold {len} elements")]
    LengthMismatch { shape: Vec<usize>, len: usize },
    #[error("a pitch of {pitch} is shorter than a row of {row} elements")]
    PitchTooShort { pitch: usize, row: usize },
    #[error("axis {axis} is out of range for rank {rank}")]
    AxisOutOfRange { axis: i128, rank: usize },
    #[error("axis {axis} is named twice")]
    RepeatedAxis { axis: usize },
    #[error("index {index} is out of range for axis {axis} of length {len}")]
    IndexOutOfRange { index: i128, axis: usize, len: usize },
    #[error("{count} indices are too many for rank {rank}")]
    TooManyIndices { count: usize, rank: usize },
    #[error("an index can have only one ellipsis")]
    RepeatedEllipsis,
    #[error("the step along axis {axis} is zero")]
    ZeroStep { axis: usize },
    #[error("cannot squeeze axis {axis} of length {len}")]
    NotSqueezable { axis: usize, len: usize },
    #[error("cannot broadcast shape {from:?} to {to:?}")]
    NotBroadcastable { from: Vec<usize>, to: Vec<usize> },
    #[error("a window of {size} does not fit axis {axis} of length {len}")]
    WindowTooLong { size: usize, axis: usize, len: usize },
    #[error("tiles of {size} do not divide axis {axis} of length {len}")]
    UnevenTiles { size: usize, axis: usize, len: usize },
    #[error("cannot reshape {len} elements to {shape:?}")]
    BadReshape { len: usize, shape: Vec<i128> },
    #[error(
        "reshaping to {shape:?} needs a copy: it merges axis {axis} with the next, \
         but its stride is {stride}, not {needed}"
    )]
    ReshapeNeedsCopy { shape: Vec<usize>, axis: usize, stride: isize, needed: i128 },
    #[error(
        "cannot view {from}-byte elements as {to}-byte ones in shape {shape:?} with strides \
         {strides:?}: the last axis must be contiguous, and it and the other strides must divide"
    )]
    NotReinterpretable { from: usize, to: usize, shape: Vec<usize>, strides: Vec<isize> },
    #[error("shape {shape:?} with strides {strides:?} can reach one element twice")]
    Overlapping { shape: Vec<usize>, strides: Vec<isize> },
    #[error("found no element at offset {offset}")]
    NoSuchOffset { offset: usize },
    #[error(transparent)]
    Pattern(#[from] PatternError),
}
