//! Copies whose element size is known only at run time.

use std::fmt;
use std::mem::MaybeUninit;

use restride_layout::{Layout, LayoutError};

use crate::error::Result;
use crate::host::{self, BasePointers};
use crate::plan::Planned;
use crate::request::copy::Request;

pub trait Sealed {}

/// A byte that a copy can write: `u8`, or `MaybeUninit<u8>`. Sealed.
pub trait Byte: Sealed {}

impl Sealed for u8 {}
impl Byte for u8 {}
impl Sealed for MaybeUninit<u8> {}
impl Byte for MaybeUninit<u8> {}

/// Copies elements of `size` bytes from one layout to another, for a type that is known only at
/// run time.
///
/// The layouts count elements from the start of each slice, and neither slice need be aligned.
/// `from` is broadcast to the shape of `to`. `dst` may be uninitialised, and its other bytes are left
/// alone. If the elements of `to` have no gaps between them, the result is the bytes that they fill.
///
/// ```
/// use restride_copy::copy_bytes;
/// use restride_copy::layout::{Layout, LayoutOps};
///
/// let columns = Layout::row_major([2, 3])?.transpose();
/// let rows = Layout::row_major([3, 2])?;
/// let mut out = Vec::with_capacity(12);
/// let written = copy_bytes(b"a1b1c1a2b2c2", &columns, out.spare_capacity_mut(), &rows, 2)?;
/// assert_eq!(written.unwrap(), b"a1a2b1b2c1c2");
/// # Ok::<(), restride_copy::CopyError>(())
/// ```
///
/// # Errors
/// If the shapes do not broadcast, a slice is too short for its layout, or `to` can reach one element
/// twice. Nothing is written then.
pub fn copy_bytes<'a>(
    src: &[u8],
    from: &Layout,
    dst: &'a mut [impl Byte],
    to: &Layout,
    size: usize,
) -> Result<Option<&'a mut [u8]>> {
    let dst_len = dst.len();
    let dst = dst.as_mut_ptr().cast();
    // SAFETY: both kinds of byte may be written with any value, and the slice is borrowed for `'a`.
    unsafe {
        copy_checked(src, from, (dst, dst_len), to, size)?;
        Ok(written(dst, to, size))
    }
}

/// The part of [`copy_bytes`] that is compiled once. `dst` is writable for its length.
unsafe fn copy_checked(
    src: &[u8],
    from: &Layout,
    (dst, dst_len): (*mut u8, usize),
    to: &Layout,
    size: usize,
) -> Result<()> {
    check_fits(from, size, src.len())?;
    check_fits(to, size, dst_len)?;
    to.check_disjoint()?;
    let pointers = BasePointers { src: src.as_ptr(), gaps_readable: true, dst };
    // SAFETY: each side lies in its slice, and the slices are apart.
    unsafe { host::copy_apart(&Request::moving(from, to, size)?, pointers) }
}

/// Checks that a layout of elements of `size` bytes lies within `len` bytes.
fn check_fits(layout: &Layout, size: usize, len: usize) -> Result<(), LayoutError> {
    layout.check_fits(len.checked_div(size).unwrap_or(usize::MAX))
}

/// The span of a layout, if it has no gaps.
///
/// # Safety
/// Its elements are distinct, have been written, and are the caller's alone for `'a`.
unsafe fn written<'a>(base: *mut u8, layout: &Layout, size: usize) -> Option<&'a mut [u8]> {
    let span = layout.span();
    // SAFETY: the caller's contract. So many distinct elements fill the span.
    let all = || unsafe {
        std::slice::from_raw_parts_mut(base.add(span.start * size), span.len() * size)
    };
    (span.len() == layout.len()).then(all)
}

/// A [`copy_bytes`] that is planned once, and then run on any buffers that fit its layouts.
///
/// It keeps the [`Tuning`](crate::Tuning) that was current when it was made, and prints what it will do.
///
/// ```
/// use restride_copy::BytePlan;
/// use restride_copy::layout::{Layout, LayoutOps};
///
/// let pixels = Layout::row_major([2])?;
/// let mirror = BytePlan::new(&pixels.clone().flip(0)?, &pixels, 3)?;
/// let mut out = [0; 6];
/// for (row, mirrored) in [(b"rgbRGB", b"RGBrgb"), (b"123456", b"456123")] {
///     mirror.run(row, &mut out)?;
///     assert_eq!(&out, mirrored);
/// }
/// # Ok::<(), restride_copy::CopyError>(())
/// ```
#[derive(Clone, Debug)]
pub struct BytePlan {
    planned: Planned,
    size: usize,
}

impl BytePlan {
    /// Plans a copy of elements of `size` bytes. `from` is broadcast to the shape of `to`.
    ///
    /// ```
    /// use restride_copy::layout::{Layout, LayoutOps};
    /// use restride_copy::BytePlan;
    ///
    /// let matrix = Layout::row_major([64, 64])?;
    /// println!("{}", BytePlan::new(&matrix.clone().transpose(), &matrix, 4)?);
    /// # Ok::<(), restride_copy::CopyError>(())
    /// ```
    ///
    /// # Errors
    /// If the shapes do not broadcast, `to` can reach one element twice, or a layout is larger than
    /// any buffer.
    pub fn new(from: &Layout, to: &Layout, size: usize) -> Result<Self> {
        Ok(Self { planned: Planned::new(&Request::moving(from, to, size)?)?, size })
    }

    /// Runs the copy, and gives the bytes that it has filled, unless there are gaps between them.
    ///
    /// ```
    /// use restride_copy::layout::{Layout, LayoutOps};
    /// use restride_copy::BytePlan;
    ///
    /// let pair = Layout::row_major([2])?;
    /// let swap = BytePlan::new(&pair.clone().flip(0)?, &pair, 2)?;
    /// let mut out = Vec::with_capacity(4);
    /// assert_eq!(swap.run(b"abcd", out.spare_capacity_mut())?.unwrap(), b"cdab");
    /// # Ok::<(), restride_copy::CopyError>(())
    /// ```
    ///
    /// # Errors
    /// If a slice is too short for its layout. Nothing is written then.
    pub fn run<'a>(&self, src: &[u8], dst: &'a mut [impl Byte]) -> Result<Option<&'a mut [u8]>> {
        let Self { ref planned, size } = *self;
        check_fits(&planned.src, size, src.len())?;
        check_fits(&planned.dst, size, dst.len())?;
        let dst = dst.as_mut_ptr().cast();
        // SAFETY: the slices cover the layouts that the job was planned for, gaps included.
        unsafe {
            planned.job.run(src.as_ptr(), dst);
            Ok(written(dst, &planned.dst, size))
        }
    }
}

impl fmt::Display for BytePlan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.planned.fmt(f)
    }
}
