//! The copies that an operation makes between its own operands. No values are checked.

use crate::error::Result;
use crate::host::copy::run_request;
use crate::host::pointers::BasePointers;
use crate::request::conversion::Conversion;
use crate::request::copy::Request;
use crate::request::operand::{RawDestination, RawSource};
use crate::tuning::Tuning;

/// A copy that is one part of a larger operation, and has that one's tuning.
///
/// # Safety
/// C1.
pub unsafe fn convert(
    src: RawSource<'_>,
    dst: RawDestination<'_>,
    conversion: &Conversion,
    tuning: Tuning,
) -> Result<()> {
    let request = Request::between(src, dst, conversion)?;
    // SAFETY: the caller's contract.
    unsafe { run_request(&request, BasePointers::new(src, dst.base), tuning) };
    Ok(())
}

/// One part of a larger operation, converted by the plain rules.
///
/// # Safety
/// C1.
pub unsafe fn cast(src: RawSource<'_>, dst: RawDestination<'_>, tuning: Tuning) -> Result<()> {
    // SAFETY: the caller's contract.
    unsafe { convert(src, dst, &Conversion::plain(), tuning) }
}
