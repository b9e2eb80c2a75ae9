//! Joining parts along an axis, in one of three ways.
//!
//! | when a part writes | it is copied |
//! |---|---|
//! | long runs | straight to its place, in [`parts`] |
//! | a few bytes of each cache line, beside a few like it | in registers, by an [`interleave`] |
//! | any other short runs | with the others, in [`boxes`] that stay in the cache |

mod boxes;
mod interleave;
mod parts;

use restride_layout::Order;

use self::boxes::BoxedJoin;
use self::interleave::Interleave;
use self::parts::Join;
pub use self::parts::is_alike;
use crate::error::Result;
use crate::request::conversion::Conversion;
use crate::request::encoding::Encoding;
use crate::request::operand::{RawDestination, RawSource};
use crate::tuning::Tuning;

/// # Safety
/// C1 holds for each part and its slice of `dst`. Their shapes add up, and the conversion suits
/// them. No values are checked here.
pub unsafe fn concatenate(
    parts: &[RawSource<'_>],
    axis: usize,
    dst: RawDestination<'_>,
    conversion: &Conversion,
) -> Result<()> {
    if dst.layout.is_empty() {
        return Ok(());
    }
    // SAFETY: the caller's contract.
    if axis == 0 && *conversion == Conversion::plain() && unsafe { join_runs(parts, dst) } {
        return Ok(());
    }
    let scaled_axes = conversion.scaled_axes(dst.layout.shape())?;
    let join = Join { parts, axis, dst, conversion, scaled_axes, tuning: Tuning::current() };
    // SAFETY: the caller's contract.
    unsafe {
        let Some(boxed) = BoxedJoin::new(&join) else { return join.directly() };
        match Interleave::new(&join)? {
            Some(interleave) => interleave.run(),
            None => boxed.run(),
        }
    }
}

/// Joins along the first axis with no plan, if it is small and all of it is row-major and of one
/// type. Says whether it did.
unsafe fn join_runs(parts: &[RawSource<'_>], dst: RawDestination<'_>) -> bool {
    let size = dst.dtype.size();
    let is_run = |own: &RawSource<'_>| {
        (own.dtype, own.encoding) == (dst.dtype, Encoding::NATIVE)
            && own.layout.is_contiguous(Order::RowMajor)
    };
    let groups = || parts.chunk_by(is_alike);
    let is_small = Tuning::current().is_cached(dst.layout.len().saturating_mul(2 * size));
    if !is_small || !is_run(&dst.written()) || !groups().all(|group| is_run(&group[0])) {
        return false;
    }
    let mut to = dst.base.wrapping_add(dst.layout.offset() * size);
    for group in groups().filter(|group| !group[0].layout.is_empty()) {
        let bytes = group[0].layout.len() * size;
        for part in group {
            // SAFETY: the contract of `concatenate`, and both sides are one run.
            unsafe {
                to.copy_from_nonoverlapping(part.base.add(part.layout.offset() * size), bytes)
            };
            to = to.wrapping_add(bytes);
        }
    }
    true
}
