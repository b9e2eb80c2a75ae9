//! Choosing the engine for a copy, by where its two sides live.

use restride_copy::{Conversion, copy_raw};
use restride_dtype::DType;
use restride_layout::{LayoutOps, Order, RepeatOps};

use crate::dyn_view::Side;
use crate::memory::Home;
use crate::{DynTensor, DynView, DynViewMut, Result};

/// Writes every element of `dst`, or none. The two may overlap.
pub fn transfer(
    src: &DynView<'_>,
    dst: &mut DynViewMut<'_>,
    conversion: &Conversion,
) -> Result<()> {
    // SAFETY: the invariants of the two view types.
    unsafe {
        match (src.side(), dst.side()) {
            (Side::Host(src), Side::Host(dst)) => Ok(copy_raw(src, dst, conversion)?),
            (Side::Host(src), Side::Device(dst)) => dst.buffer.upload(src, dst, conversion),
            (Side::Device(src), Side::Host(dst)) => src.buffer.download(src, dst, conversion),
            (Side::Device(src), Side::Device(dst))
                if src.buffer.device() == dst.buffer.device() =>
            {
                dst.buffer.copy(src, dst, conversion)
            }
            (Side::Device(_), Side::Device(_)) => {
                let distinct = src.without_repeats()?;
                let plain = Conversion::plain();
                let landed = DynTensor::copy_of(
                    &distinct,
                    Home::Host(None),
                    Order::RowMajor,
                    src.dtype,
                    &plain,
                )?;
                transfer(&landed.view().broadcast_to(src.shape())?, dst, conversion)
            }
        }
    }
}

impl DynTensor {
    /// A new contiguous tensor with the converted elements of `src`.
    pub(crate) fn copy_of(
        src: &DynView<'_>,
        home: Home,
        order: Order,
        dtype: DType,
        conversion: &Conversion,
    ) -> Result<Self> {
        // SAFETY: a copy writes every element of its destination.
        unsafe {
            Self::build(home, src.layout.packed(order), dtype, |mut dst| {
                transfer(src, &mut dst, conversion)
            })
        }
    }
}
