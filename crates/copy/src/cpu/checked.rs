//! The first pass of a checked cast.

use restride_dtype::{DType, Value};
use restride_layout::{Layout, LayoutOps};

use super::machine::SCRATCH;
use super::run::ChangeFinder;
use super::sides::{Sides, Temporary};
use crate::boxes::{Boxes, PerAxis, memory_order, packed, part, without_repeats};
use crate::conversion::Conversion;
use crate::encoding::Encoding;
use crate::error::{CopyError, Result};
use crate::operand::{RawDestination, RawSource};
use crate::request::Request;
use crate::tuning::Tuning;

/// Checks the source's values, if the request asks for that.
///
/// # Safety
/// The source is as C1 says.
#[inline]
pub unsafe fn check_request(request: &Request<'_>, sides: Sides) -> Result<()> {
    let Some((from, to)) = request.checked else { return Ok(()) };
    let src = RawSource::new(sides.src, request.src, from).with_gaps_readable(sides.gaps_readable);
    // SAFETY: the caller's contract.
    unsafe { check_values(src.with_encoding(request.encodings[0]), to) }
}

/// Checks that every element of a non-empty `src` keeps its value as a `to`.
///
/// # Safety
/// The source is as C1 says.
pub unsafe fn check_values(src: RawSource<'_>, to: DType) -> Result<()> {
    let finder = ChangeFinder::new(src.dtype, to, Tuning::current().tier());
    let distinct = without_repeats(src.layout);
    let src = RawSource { layout: &distinct, ..src };
    let by_index = PerAxis::from_iter((0..distinct.rank()).rev());
    // Memory order is the fast way to find nothing. Only a failure is looked up in index order.
    // SAFETY: the layout reaches only the caller's elements.
    let found = unsafe {
        match first_change(&finder, src, &memory_order(&distinct))? {
            Some(_) => first_change(&finder, src, &by_index)?,
            None => None,
        }
    };
    let Some((number, value)) = found else { return Ok(()) };
    let index = Layout::row_major(distinct.shape())?.index_of(number)?.to_vec();
    Err(CopyError::ValueChanged { index, value, to })
}

/// The number and the value of the first element that changes, with the axes in this order.
unsafe fn first_change(
    finder: &ChangeFinder,
    src: RawSource<'_>,
    order: &[usize],
) -> Result<Option<(usize, Value)>> {
    let (shape, size) = (src.layout.shape(), src.dtype.size());
    let outermost_first = PerAxis::from_iter(order.iter().rev().copied());
    if src.encoding == Encoding::NATIVE
        && src.layout.clone().permute(outermost_first)?.is_contiguous(Default::default())
    {
        // SAFETY: the caller vouches for the elements, and they follow each other.
        return Ok(unsafe {
            finder.first(src.base.add(src.layout.offset() * size), src.layout.len())
        });
    }
    let boxes = Boxes::new(shape, order).grown(order, SCRATCH / 4 / size);
    let mut temporary = Temporary::new(boxes.len() * size)?;
    let mut done = 0;
    for number in 0..boxes.count() {
        let part = part(src.layout, &boxes.ranges(number));
        let packed = packed(part.shape(), order);
        // SAFETY: the box is of the caller's elements, and the copy fills as much of the temporary.
        let found = unsafe {
            let dst = RawDestination::new(temporary.base(), &packed, src.dtype);
            let request =
                Request::between(RawSource { layout: &part, ..src }, dst, &Conversion::plain())?;
            Sides::new(src, dst.base).run(&request, Tuning::current());
            finder.first(temporary.base(), part.len())
        };
        if let Some((i, value)) = found {
            return Ok(Some((done + i, value)));
        }
        done += part.len();
    }
    Ok(None)
}
