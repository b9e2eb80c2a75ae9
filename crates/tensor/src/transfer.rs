//! Choosing the engine for a copy, by where its two sides live.

use restride_copy::{Conversion, RawDestination, copy_raw};

use crate::memory::Memory;
use crate::{DynView, DynViewMut, Result};

/// Writes every element of `dst`, or none. The two may overlap.
pub fn transfer(
    src: &DynView<'_>,
    DynViewMut(dst): &mut DynViewMut<'_>,
    conversion: &Conversion,
) -> Result<()> {
    match (src.on_host(), dst.memory) {
        // SAFETY: the invariants of the two view types.
        (Some(src), Memory::Host { base, .. }) => Ok(unsafe {
            copy_raw(src, RawDestination::new(base, &dst.layout, dst.dtype), conversion)
        }?),
        #[cfg(feature = "opencl")]
        _ => crate::opencl::transfer(src, dst, conversion),
        #[cfg(not(feature = "opencl"))]
        (None, _) => unreachable!("there is only the host"),
    }
}
