//! The first pass of a conversion that checks its values.

use restride_dtype::{DType, Value};
use restride_layout::{Layout, LayoutOps};

use crate::boxes::{Boxes, PerAxis, memory_order, packed, part, without_repeats};
use crate::error::Result;
use crate::hardware::SCRATCH;
use crate::host::ops::convert::cast;
use crate::host::pointers::{BasePointers, Temporary};
use crate::request::conversion::{Check, F64_INTEGER_LIMIT};
use crate::request::copy::Request;
use crate::request::encoding::Encoding;
use crate::request::operand::{RawDestination, RawSource};
use crate::tuning::Tuning;
use restride_convert::ChangeFinder;
use restride_convert::with_default_float_mode;

/// Checks the source's values, if the request asks for that.
///
/// # Safety
/// The source is as C1 says.
#[inline]
pub unsafe fn check_request(request: &Request<'_>, pointers: BasePointers) -> Result<()> {
    let Some((from, check)) = request.checked else { return Ok(()) };
    let src =
        RawSource::new(pointers.src, request.src, from).with_gaps_readable(pointers.gaps_readable);
    // SAFETY: the caller's contract.
    unsafe { check_values(src.with_encoding(request.encodings[0]), check) }
}

/// Checks that every element of a non-empty `src` passes.
///
/// # Safety
/// The source is as C1 says.
pub unsafe fn check_values(src: RawSource<'_>, check: Check) -> Result<()> {
    let finder = match check {
        Check::Unchanged { to } => Finder::Changes(ChangeFinder::new(
            src.dtype,
            to,
            Tuning::current().tier().instructions(),
        )),
        Check::FitsF64 => Finder::BeyondF64 { is_signed: src.dtype == DType::I64 },
    };
    let distinct = without_repeats(src.layout);
    let src = RawSource { layout: &distinct, ..src };
    let by_index = PerAxis::from_iter((0..distinct.rank()).rev());
    // Memory order is the fast way to find nothing. Only a failure is looked up in index order.
    // SAFETY: the layout reaches only the caller's elements.
    let found = with_default_float_mode(|| unsafe {
        match first_failure(&finder, src, &memory_order(&distinct))? {
            Some(_) => first_failure(&finder, src, &by_index),
            None => Ok(None),
        }
    })?;
    let Some((number, value)) = found else { return Ok(()) };
    let index = Layout::row_major(distinct.shape())?.index_of(number)?.to_vec();
    Err(check.error(index, value))
}

/// Finds the values that fail a [`Check`].
enum Finder {
    Changes(ChangeFinder),
    BeyondF64 { is_signed: bool },
}

impl Finder {
    /// The position and the value of the first of `len` contiguous elements that fails.
    ///
    /// # Safety
    /// They are readable and of the type that the finder was made for, and C2.
    unsafe fn first(&self, src: *const u8, len: usize) -> Option<(usize, Value)> {
        match *self {
            // SAFETY: the caller's contract.
            Self::Changes(ref finder) => unsafe { finder.first(src, len) },
            Self::BeyondF64 { is_signed } => (0..len).find_map(|i| {
                // SAFETY: the caller's contract, and only 64-bit integers have this check.
                let bits = unsafe { src.cast::<u64>().add(i).read_unaligned() };
                let (magnitude, value) = match is_signed {
                    true => ((bits as i64).unsigned_abs(), Value::Signed(bits as i64)),
                    false => (bits, Value::Unsigned(bits)),
                };
                (magnitude > F64_INTEGER_LIMIT).then_some((i, value))
            }),
        }
    }
}

/// The number and the value of the first element that fails, with the axes in this order.
unsafe fn first_failure(
    finder: &Finder,
    src: RawSource<'_>,
    order: &[usize],
) -> Result<Option<(usize, Value)>> {
    let shape = src.layout.shape();
    let size = src.dtype.size();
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
            cast(RawSource { layout: &part, ..src }, dst, Tuning::current())?;
            finder.first(temporary.base(), part.len())
        };
        if let Some((i, value)) = found {
            return Ok(Some((done + i, value)));
        }
        done += part.len();
    }
    Ok(None)
}
