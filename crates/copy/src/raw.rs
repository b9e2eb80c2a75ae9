//! The one entry under every copy: pointers, layouts and types.

use std::mem::MaybeUninit;

use restride_dtype::DType;
use restride_layout::{Layout, Order};

use crate::conversion::Rule;
use crate::cpu::{self, Job};
use crate::spare::spare_vec;
use crate::{Conversion, Result};

/// Elements to read, which may be unaligned, foreign, or written by someone else meanwhile.
#[derive(Clone, Copy, Debug)]
pub struct RawSource<'a> {
    pub(crate) base: *const u8,
    pub(crate) layout: &'a Layout,
    pub(crate) dtype: DType,
    pub(crate) gaps_readable: bool,
}

impl<'a> RawSource<'a> {
    /// The elements that `layout` places after `base`.
    #[inline]
    pub fn new(base: *const u8, layout: &'a Layout, dtype: DType) -> Self {
        Self { base, layout, dtype, gaps_readable: false }
    }

    /// Says whether the whole span may be read. That makes steps and dropped channels faster.
    #[inline]
    #[must_use]
    pub fn with_gaps_readable(self, gaps_readable: bool) -> Self {
        Self { gaps_readable, ..self }
    }
}

/// Elements to write, which may be unaligned or uninitialised.
#[derive(Clone, Copy, Debug)]
pub struct RawDestination<'a> {
    pub(crate) base: *mut u8,
    pub(crate) layout: &'a Layout,
    pub(crate) dtype: DType,
}

impl<'a> RawDestination<'a> {
    /// The elements that `layout` places after `base`.
    #[inline]
    pub fn new(base: *mut u8, layout: &'a Layout, dtype: DType) -> Self {
        Self { base, layout, dtype }
    }
}

/// Whether the spans of two arrays, each after its own base address, have bytes in common.
#[inline]
pub(crate) fn spans_meet(arrays: [(usize, &Layout, DType); 2]) -> bool {
    let [a, b] = arrays.map(|(base, layout, dtype)| {
        let span = layout.span();
        base + span.start * dtype.size()..base + span.end * dtype.size()
    });
    a.start < b.end && b.start < a.end
}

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
    let overlap = spans_meet([
        (src.base.addr(), src.layout, src.dtype),
        (dst.base.addr(), dst.layout, dst.dtype),
    ]);
    // SAFETY: the caller's contract, and the layout was checked.
    unsafe {
        if overlap {
            copy_through_temporary(src, dst, conversion)
        } else {
            copy_disjoint(src, dst, conversion)
        }
    }
}

/// # Safety
/// As for [`copy_raw`], and no element of `dst` is an element of `src`, or reached twice.
pub(crate) unsafe fn copy_disjoint(
    src: RawSource<'_>,
    dst: RawDestination<'_>,
    conversion: &Conversion,
) -> Result<()> {
    if conversion.is_per_axis() && !dst.layout.is_nested() {
        // SAFETY: the caller's contract. The temporary is nested, as `Job` needs.
        return unsafe { copy_through_temporary(src, dst, conversion) };
    }
    let job = Job::converting(
        src.layout,
        src.dtype,
        src.gaps_readable,
        dst.layout,
        dst.dtype,
        conversion,
    )?;
    // SAFETY: the caller's contract, and the job was planned for these layouts.
    unsafe {
        if conversion.0 == Rule::Checked && !dst.layout.is_empty() {
            cpu::check_values(src, dst.dtype)?;
        }
        job.run(src.base, dst.base);
    }
    Ok(())
}

/// # Safety
/// As for [`copy_raw`], and no element of `dst` is reached twice.
unsafe fn copy_through_temporary(
    src: RawSource<'_>,
    dst: RawDestination<'_>,
    conversion: &Conversion,
) -> Result<()> {
    let unchanged =
        (src.base, src.layout, src.dtype) == (dst.base.cast_const(), dst.layout, dst.dtype);
    if unchanged && !matches!(conversion.0, Rule::Affine { .. }) {
        return Ok(());
    }
    let packed = dst.layout.packed(Order::RowMajor);
    let mut temporary = spare_vec::<MaybeUninit<u8>>(packed.len() * dst.dtype.size())?;
    let base = temporary.as_mut_ptr().cast();
    // SAFETY: the temporary is new and has room for `packed`. The first copy fills it.
    unsafe {
        copy_disjoint(src, RawDestination::new(base, &packed, dst.dtype), conversion)?;
        copy_disjoint(RawSource::new(base, &packed, dst.dtype), dst, &Conversion::plain())
    }
}
