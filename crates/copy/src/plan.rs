use std::fmt;
use std::marker::PhantomData;

use bytemuck::NoUninit;
use restride_layout::Layout;

use crate::error::{CopyError, Result};
use crate::host::Job;
use crate::request::copy::Request;
use crate::request::nest::Nest;
use crate::tuning::Tuning;
#[cfg(feature = "convert")]
use {
    crate::raw::reading_for,
    crate::request::conversion::{Check, Conversion},
    crate::request::operand::RawSource,
    restride_dtype::{DType, Element, Scalar},
};

/// A copy that is planned once, and then run on any buffers that fit its layouts.
///
/// It keeps the [`Tuning`] that was current when it was made, and prints what it
/// will do. The printed form is for people, and may change.
///
/// ```
/// use restride_copy::Plan;
/// use restride_copy::layout::{Layout, LayoutOps};
///
/// let plan = Plan::copy(&Layout::row_major([2, 3])?.transpose(), &Layout::row_major([3, 2])?)?;
/// let mut out = [0; 6];
/// plan.run(&[1, 2, 3, 4, 5, 6], &mut out)?;
/// assert_eq!(out, [1, 4, 2, 5, 3, 6]);
/// assert!(plan.run(&[1, 2, 3], &mut out).is_err());
/// # Ok::<(), restride_copy::CopyError>(())
/// ```
#[derive(Clone, Debug)]
pub struct Plan<S, D = S> {
    planned: Planned,
    /// The source's type, and what its values must pass before each run.
    #[cfg(feature = "convert")]
    checked: Option<(DType, Check)>,
    types: PhantomData<fn(S) -> D>,
}

impl<T: NoUninit> Plan<T> {
    /// Plans a copy of plain elements of any size. `src` is broadcast to the shape of `dst`.
    ///
    /// ```
    /// use restride_copy::layout::{Layout, LayoutOps};
    /// use restride_copy::Plan;
    ///
    /// let line = Layout::row_major([3])?;
    /// let mut out = ['-'; 3];
    /// Plan::copy(&line.clone().flip(0)?, &line)?.run(&['a', 'b', 'c'], &mut out)?;
    /// assert_eq!(out, ['c', 'b', 'a']);
    /// # Ok::<(), restride_copy::CopyError>(())
    /// ```
    ///
    /// # Errors
    /// If the shapes do not broadcast, `dst` can reach one element twice, or a layout is larger
    /// than any buffer.
    pub fn copy(src: &Layout, dst: &Layout) -> Result<Self> {
        Self::new(&Request::moving(src, dst, size_of::<T>())?)
    }
}

#[cfg(feature = "convert")]
impl<S: Scalar, D: Scalar> Plan<S, D> {
    /// Plans a copy that converts.
    ///
    /// ```
    /// use restride_copy::layout::Layout;
    /// use restride_copy::{Conversion, Plan};
    ///
    /// let line = Layout::row_major([2])?;
    /// let mut out = [0.0; 2];
    /// Plan::<u8, f32>::convert(&line, &line, &Conversion::affine(0.5, 0))?.run(&[1, 4], &mut out)?;
    /// assert_eq!(out, [0.5, 2.0]);
    /// # Ok::<(), restride_copy::CopyError>(())
    /// ```
    ///
    /// # Errors
    /// As for [`copy`](Plan::copy), or if the conversion does not fit the types or the shape.
    pub fn convert(src: &Layout, dst: &Layout, conversion: &Conversion) -> Result<Self> {
        let (from, conversion) = reading_for::<D>(S::Element::DTYPE, conversion);
        Self::new(&Request::converting((src, from), (dst, D::Element::DTYPE), conversion)?)
    }
}

impl<S, D> Plan<S, D> {
    fn new(request: &Request<'_>) -> Result<Self> {
        Ok(Self {
            planned: Planned::new(request)?,
            #[cfg(feature = "convert")]
            checked: request.checked,
            types: PhantomData,
        })
    }

    /// Runs the copy. The layouts count from the start of each slice.
    ///
    /// ```
    /// use restride_copy::layout::{Layout, LayoutOps};
    /// use restride_copy::Plan;
    ///
    /// let swap = Plan::copy(&Layout::row_major([2])?.flip(0)?, &Layout::row_major([2])?)?;
    /// let mut out = [0; 4];
    /// for (src, dst) in [1, 2, 3, 4].chunks(2).zip(out.chunks_mut(2)) {
    ///     swap.run(src, dst)?;
    /// }
    /// assert_eq!(out, [2, 1, 4, 3]);
    /// # Ok::<(), restride_copy::CopyError>(())
    /// ```
    ///
    /// # Errors
    /// If a slice is too short for its layout, or the conversion refuses a value.
    /// Nothing is written then.
    pub fn run(&self, src: &[S], dst: &mut [D]) -> Result<()> {
        let planned = &self.planned;
        planned.src.check_fits(src.len())?;
        planned.dst.check_fits(dst.len())?;
        // SAFETY: the slices cover the layouts that the job was planned for, gaps included.
        unsafe {
            #[cfg(feature = "convert")]
            if let Some((from, check)) = self.checked {
                let src = RawSource::new(src.as_ptr().cast(), &planned.src, from);
                crate::host::check_values(src, check)?;
            }
            planned.job.run(src.as_ptr().cast(), dst.as_mut_ptr().cast());
        }
        Ok(())
    }
}

impl<S, D> fmt::Display for Plan<S, D> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.planned.fmt(f)
    }
}

/// A job, with the layouts that its buffers must fit.
#[derive(Clone, Debug)]
pub(crate) struct Planned {
    nest: Nest,
    pub job: Job,
    pub src: Layout,
    pub dst: Layout,
}

impl Planned {
    pub fn new(request: &Request<'_>) -> Result<Self> {
        let &Request { src, dst, sizes, .. } = request;
        check_span(src, sizes.src)?;
        check_span(dst, sizes.dst)?;
        dst.check_disjoint()?;
        let job = Job::new(request, true, Tuning::current());
        Ok(Self { nest: request.nest(), job, src: src.clone(), dst: dst.clone() })
    }
}

/// Checks that the span of a layout, in elements of `size` bytes, leaves room for arithmetic.
fn check_span(layout: &Layout, size: usize) -> Result<()> {
    let elements = layout.span().end;
    match elements.checked_mul(size) {
        Some(bytes) if bytes <= isize::MAX as usize >> (usize::BITS / 16 - 2) => Ok(()),
        _ => Err(CopyError::TooLarge { elements, size }),
    }
}

impl fmt::Display for Planned {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "nest     {}\n{}", self.nest, self.job)
    }
}
