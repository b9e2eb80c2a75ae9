//! The entries that take pointers.

use restride_layout::LayoutError;

use crate::conversion::Conversion;
use crate::cpu::{self, Sides};
use crate::error::Result;
use crate::operand::{RawDestination, RawSource};
use crate::request::Request;

/// Copies `src` to `dst`, broadcasting and converting it. Gaps in `dst` are never written.
///
/// The two may overlap. The result is then as if all of the source had been read first.
///
/// # Errors
/// If the shapes do not broadcast, `dst` can reach one element twice, the conversion is refused,
/// or there is no memory for the temporary that overlap needs. Nothing is written then.
///
/// # Safety
/// The elements of `src` must be initialised and valid for reads, as must its whole span if its
/// gaps are readable. The elements of `dst` must be valid for writes. Each side must lie in one
/// allocation with its base.
pub unsafe fn copy_raw(
    src: RawSource<'_>,
    dst: RawDestination<'_>,
    conversion: &Conversion,
) -> Result<()> {
    dst.layout.check_disjoint()?;
    let request =
        Request::converting((src.layout, src.dtype), (dst.layout, dst.dtype), conversion)?;
    // SAFETY: the caller's contract, and the layout was checked.
    unsafe { cpu::copy(&request, Sides::new(src, dst.base)) }
}

/// Copies `parts` into `dst`, one after the other along `axis`, converting each by the plain rules.
///
/// # Errors
/// If the shapes do not add up to that of `dst`, it can reach one element twice, or the rules
/// forbid a pair of types. Nothing is written then.
///
/// # Safety
/// Each part and `dst` must be as [`copy_raw`] needs them, and `dst` must not overlap any part.
pub unsafe fn concatenate_raw(
    parts: &[RawSource<'_>],
    axis: usize,
    dst: RawDestination<'_>,
) -> Result<()> {
    dst.layout.check_disjoint()?;
    let axis = dst.layout.resolve_axis(axis)?;
    let mut shape = dst.layout.shape().to_vec();
    let mut total = 0usize;
    for part in parts {
        shape[axis] = part.layout.shape().get(axis).copied().unwrap_or(0);
        total = total.saturating_add(shape[axis]);
        if part.layout.shape() != shape {
            let from = part.layout.shape().to_vec();
            return Err(LayoutError::NotBroadcastable { from, to: shape }.into());
        }
        Request::converting(
            (part.layout, part.dtype),
            (part.layout, dst.dtype),
            &Conversion::plain(),
        )?;
    }
    if total != dst.layout.shape()[axis] {
        shape[axis] = total;
        return Err(
            LayoutError::NotBroadcastable { from: shape, to: dst.layout.shape().to_vec() }.into()
        );
    }
    // SAFETY: the caller's contract, and the parts fit.
    unsafe { cpu::concatenate(parts, axis, dst) }
}
