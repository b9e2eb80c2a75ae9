//! Choosing the engine for a copy, by where its two sides live.

use restride_copy::{Conversion, copy_raw};

use crate::{DynView, DynViewMut, Result};

/// Writes every element of `dst`, or none. The two may overlap.
pub fn transfer(
    src: &DynView<'_>,
    dst: &mut DynViewMut<'_>,
    conversion: &Conversion,
) -> Result<()> {
    match src.on_host().zip(dst.on_host()) {
        // SAFETY: the invariants of the two view types.
        Some((src, dst)) => Ok(unsafe { copy_raw(src, dst, conversion) }?),
        #[cfg(feature = "opencl")]
        None => crate::opencl::transfer(src, &dst.0, conversion),
        #[cfg(not(feature = "opencl"))]
        None => unreachable!("there is only the host"),
    }
}
