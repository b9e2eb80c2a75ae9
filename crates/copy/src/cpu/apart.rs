//! A whole request, between sides that share no element.

use restride_layout::Order;

use super::checked::check_request;
use super::sides::{Sides, Temporary};
use crate::conversion::Conversion;
use crate::error::Result;
use crate::operand::{RawDestination, RawSource};
use crate::request::Request;
use crate::tuning::Tuning;

/// # Safety
/// C1.
#[inline]
pub unsafe fn copy_apart(request: &Request<'_>, sides: Sides) -> Result<()> {
    // SAFETY: the caller's contract.
    unsafe {
        check_request(request, sides)?;
        run_part(request, sides, Tuning::current())
    }
}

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
    unsafe { run_part(&request, Sides::new(src, dst.base), tuning) }
}

/// As [`convert`], by the plain rules.
pub unsafe fn cast(src: RawSource<'_>, dst: RawDestination<'_>, tuning: Tuning) -> Result<()> {
    // SAFETY: the caller's contract.
    unsafe { convert(src, dst, &Conversion::plain(), tuning) }
}

/// As [`convert`], for a request that checks no values.
#[inline]
pub unsafe fn run_part(request: &Request<'_>, sides: Sides, tuning: Tuning) -> Result<()> {
    // SAFETY: the caller's contract.
    unsafe {
        if request.hides_indices() {
            return tuning.scope(|| through_temporary(request, sides));
        }
        sides.run(request, tuning);
    }
    Ok(())
}

/// Converts all of the source, and only then writes the destination.
///
/// # Safety
/// C1, except that the sides may overlap.
pub unsafe fn through_temporary(request: &Request<'_>, sides: Sides) -> Result<()> {
    let layout = request.dst.packed(Order::RowMajor);
    let mut temporary = Temporary::new(layout.len() * request.sizes.dst)?;
    for (request, sides) in request.through(&layout).iter().zip(temporary.between(sides)) {
        // SAFETY: the caller's contract. The temporary is new, and the first copy fills it.
        unsafe { sides.run(request, Tuning::current()) };
    }
    Ok(())
}
