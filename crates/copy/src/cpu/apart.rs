//! A whole request, between sides that share no element.

use restride_layout::Order;

use super::checked::check_request;
use super::sides::{Sides, Temporary};
use crate::error::Result;
use crate::request::Request;
use crate::tuning::Tuning;

/// # Safety
/// C1.
#[inline]
pub unsafe fn copy_apart(request: &Request<'_>, sides: Sides) -> Result<()> {
    // SAFETY: the caller's contract.
    unsafe {
        check_request(request, sides)?;
        if request.hides_indices() {
            return through_temporary(request, sides);
        }
        sides.run(request, Tuning::current());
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
