//! Turning indices of any integer type into the positions that the gather loop takes, a few
//! thousand at a time.

use std::slice;

use restride_dtype::DType;
use restride_layout::{Layout, RepeatOps};

use crate::boxes::{Boxes, PerAxis, memory_order, packed, part, without_repeats};
use crate::error::Result;
use crate::host::ops::convert::cast;
use crate::host::run::with_scratch;
use crate::request::encoding::Encoding;
use crate::request::indexed_nest::IndexMode;
use crate::request::operand::{RawDestination, RawSource};
use crate::tuning::Tuning;

/// How indices name positions.
#[derive(Clone, Copy, Default)]
pub struct Positions<'a> {
    pub mode: IndexMode,
    /// If this is set, an index counts its elements in row-major order, and the position is that
    /// element's offset.
    pub flattened: Option<&'a Layout>,
}

impl Positions<'_> {
    /// The most that are made at once.
    pub const MOST: usize = 8 << 10;

    /// Whether the indices can be used as they are.
    pub fn are_ready(&self, indices: RawSource<'_>) -> bool {
        matches!(indices.dtype, DType::I32 | DType::I64)
            && (indices.encoding, self.mode) == (Encoding::NATIVE, IndexMode::Raise)
            && self.flattened.is_none()
    }

    /// Calls `work` with the positions of some indices into an axis of length `len`. An index that
    /// is out of range gives a position that is too.
    ///
    /// # Safety
    /// The indices are as C1 needs a source. They are not empty, and [`MOST`](Self::MOST) are distinct.
    pub unsafe fn with<R>(
        &self,
        indices: RawSource<'_>,
        len: usize,
        work: impl FnOnce(RawSource<'_>) -> Result<R>,
    ) -> Result<R> {
        let len = self.flattened.map_or(len, Layout::len) as i64;
        // SAFETY: the caller's contract.
        unsafe {
            as_i64(indices, &memory_order(indices.layout), |values, layout| {
                self.mode.apply(values, len, indices.dtype == DType::U64);
                if let Some(flattened) = self.flattened {
                    values.iter_mut().for_each(|index| *index = offset_of(*index, flattened, len));
                }
                let layout = &layout.clone().broadcast_to(indices.layout.shape())?;
                work(RawSource::new(values.as_ptr().cast(), layout, DType::I64))
            })
        }
    }
}

/// Calls `work` with a copy of the distinct indices, packed in this order of axes.
unsafe fn as_i64<R>(
    indices: RawSource<'_>,
    order: &[usize],
    work: impl FnOnce(&mut [i64], &Layout) -> Result<R>,
) -> Result<R> {
    let distinct = &without_repeats(indices.layout);
    let layout = &packed(distinct.shape(), order);
    with_scratch(layout.len() * size_of::<i64>(), |scratch| {
        // SAFETY: the caller vouches for the indices. Scratch is aligned, and has room for them.
        unsafe {
            let copy = RawDestination::new(scratch, layout, DType::I64);
            cast(
                RawSource { layout: distinct, ..indices },
                copy,
                Tuning::current().with_max_threads(1),
            )?;
            work(slice::from_raw_parts_mut(scratch.cast(), layout.len()), layout)
        }
    })
}

/// The offset of element number `index` of a layout that has `len`, or else `i64::MAX`.
#[inline]
fn offset_of(index: i64, layout: &Layout, len: i64) -> i64 {
    if !(-len..len).contains(&index) {
        return i64::MAX;
    }
    let mut rest = (if index < 0 { index + len } else { index }) as u64;
    let mut offset = layout.offset() as i64;
    for (&extent, &stride) in layout.shape().iter().zip(layout.strides()).skip(1).rev() {
        offset += (rest % extent as u64) as i64 * stride as i64;
        rest /= extent as u64;
    }
    offset + rest as i64 * layout.strides().first().map_or(0, |&stride| stride as i64)
}

/// The first index that is outside `-len..len`.
///
/// # Safety
/// The indices are integers, and as C1 needs a source.
pub unsafe fn first_misfit(indices: RawSource<'_>, len: usize) -> Result<Option<i128>> {
    if indices.layout.is_empty() {
        return Ok(None);
    }
    let bound = i64::try_from(len).unwrap_or(i64::MAX);
    let is_unsigned = indices.dtype == DType::U64;
    let least = if is_unsigned { 0 } else { -bound };
    let find = |values: &mut [i64], _: &Layout| {
        // Both differences are non-negative exactly when the index fits, and `|` vectorises anywhere.
        let misfit = |index: i64| index.wrapping_sub(least) | (bound - 1).wrapping_sub(index);
        let any = values.iter().fold(0, |any, &index| any | misfit(index)) < 0;
        let found =
            any.then(|| values.iter().find(|index| !(least..bound).contains(index))).flatten();
        Ok(found.map(|&index| if is_unsigned { (index as u64).into() } else { index.into() }))
    };
    let distinct = &without_repeats(indices.layout);
    let by_index = PerAxis::from_iter((0..distinct.rank()).rev());
    let boxes = Boxes::new(distinct.shape(), &by_index).grown(&by_index, Positions::MOST);
    let in_box = |number| {
        let some = RawSource { layout: &part(distinct, &boxes.ranges(number)), ..indices };
        // SAFETY: the caller's contract, and a box has few enough.
        unsafe { as_i64(some, &by_index, find) }.transpose()
    };
    (0..boxes.count()).find_map(in_box).transpose()
}
