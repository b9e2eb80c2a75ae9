use crate::error::check_max_rank;
use crate::{LayoutError, PerAxis, Result};

/// A primitive integer, so that axes, indices and extents need no casts. Sealed.
pub trait Integer: Copy + Widen {}

pub trait Widen {
    fn widen(self) -> i128;
}

macro_rules! integers {
    ($($ty:ty)*) => {$(
        impl Integer for $ty {}

        impl Widen for $ty {
            #[inline(always)]
            fn widen(self) -> i128 {
                self as i128
            }
        }
    )*};
}

integers!(i8 i16 i32 i64 isize u8 u16 u32 u64 usize);

/// The extents of a shape, or the strides of a layout, in the type that a layout keeps them in.
#[inline]
pub(crate) fn narrowed<T: TryFrom<i128> + Default + Copy>(
    values: &[impl Integer],
    what: &'static str,
) -> Result<PerAxis<T>> {
    check_max_rank(values.len())?;
    let mut all = PerAxis::from_elem(T::default(), values.len());
    for (axis, (place, value)) in all.iter_mut().zip(values).enumerate() {
        let value = value.widen();
        *place =
            value.try_into().map_err(|_| LayoutError::NotRepresentable { what, axis, value })?;
    }
    Ok(all)
}

#[inline]
pub(crate) fn extents(shape: &[impl Integer]) -> Result<PerAxis<usize>> {
    narrowed(shape, "length")
}

/// The nearest `isize`. No extent is larger, so a clamped slice bound selects the same elements.
#[inline(always)]
pub(crate) fn clamp(value: impl Integer) -> isize {
    value.widen().clamp(isize::MIN as i128, isize::MAX as i128) as isize
}

/// A position in `0..len`, counted from the end if it is negative.
#[inline(always)]
pub(crate) fn position(value: impl Integer, len: usize) -> Option<usize> {
    let value = clamp(value);
    let position = if value < 0 { len.wrapping_add_signed(value) } else { value as usize };
    (position < len).then_some(position)
}

#[inline]
pub(crate) fn resolve_axis(axis: impl Integer, rank: usize) -> Result<usize> {
    position(axis, rank).ok_or_else(|| LayoutError::AxisOutOfRange { axis: axis.widen(), rank })
}
