//! Splitting, reordering and merging axes by a pattern, in one pass.

use restride_copy::Conversion;
use restride_dtype::DType;
use restride_layout::{Layout, LayoutOps, Rearrangement, SliceItem};

use crate::error::{check_dtype, check_shape};
use crate::join::write_parts;
use crate::ops::build_like;
use crate::{DynTensor, DynViewMut, Error, Result, TensorOps};

pub trait Sealed {}

/// A tensor or a view, or else a list of them, which counts as a first axis. Sealed.
pub trait OneOrList: Sealed {
    /// The tensor or view.
    type Item: TensorOps;
    /// Whether it is a list.
    const IS_LIST: bool;

    /// The items of a list, or else the only one.
    fn items(&self) -> &[Self::Item];
}

impl<S: TensorOps> Sealed for S {}

impl<S: TensorOps> OneOrList for S {
    type Item = S;
    const IS_LIST: bool = false;

    fn items(&self) -> &[S] {
        std::slice::from_ref(self)
    }
}

macro_rules! lists {
    ($([$($generics:tt)*] $list:ty;)*) => {$(
        impl<S: TensorOps, $($generics)*> Sealed for $list {}

        impl<S: TensorOps, $($generics)*> OneOrList for $list {
            type Item = S;
            const IS_LIST: bool = true;

            fn items(&self) -> &[S] {
                self
            }
        }
    )*};
}

lists! {
    [] [S];
    [const N: usize] [S; N];
    [] Vec<S>;
}

/// Items of one shape, and what a pattern makes of them.
struct Job<'a, S> {
    items: &'a [S],
    /// Their shape together.
    input: Vec<usize>,
    rearrangement: Rearrangement,
}

impl<'a, S: TensorOps> Job<'a, S> {
    fn new<L: OneOrList<Item = S> + ?Sized>(
        src: &'a L,
        pattern: &str,
        sizes: &[(&str, usize)],
    ) -> Result<Self> {
        let items = src.items();
        let first = items.first().ok_or(Error::NothingToJoin)?.as_dyn();
        items.iter().try_for_each(|item| check_shape(first.shape(), item.as_dyn().shape()))?;
        let input = Vec::from_iter(
            L::IS_LIST.then_some(items.len()).into_iter().chain(first.shape().iter().copied()),
        );
        Ok(Self { items, rearrangement: Rearrangement::new(pattern, sizes, &input)?, input })
    }

    /// Several items must be clear of `dst`, and may leave it partly written.
    fn write(&self, dst: DynViewMut<'_>, conversion: &Conversion) -> Result<()> {
        let Self { items, input, rearrangement } = self;
        let conversion = conversion.for_view(dst.shape(), |all| rearrangement.split_result(all))?;
        let mut dst = rearrangement.split_result(dst)?;
        if let [only] = items {
            return dst.convert_from(
                &rearrangement.split_input(only.as_dyn().reshape(input)?)?,
                &conversion,
            );
        }
        // The list is the first few axes. Its items are joined along the last of them.
        let shape = dst.shape().to_vec();
        let lists = |&axis: &usize| shape[..=axis].iter().product::<usize>() == items.len();
        let axis = (0..shape.len()).find(lists).expect("the list's axis was split into these");
        let each = [&[1], &shape[axis + 1..]].concat();
        for (index, items) in
            Layout::row_major(&shape[..axis])?.indices().zip(items.chunks(shape[axis]))
        {
            let index = Vec::from_iter(index.iter().copied().map(SliceItem::from));
            let parts = items.iter().map(|item| Ok(item.as_dyn().reshape(&each)?));
            let conversion = conversion.for_view(&shape, |all| all.slice(&index))?;
            write_parts(dst.view_mut().slice(&index)?, parts, 0, &conversion)?;
        }
        Ok(())
    }

    fn build(&self, dtype: DType, conversion: &Conversion) -> Result<DynTensor> {
        let (home, layout) =
            (self.items[0].as_dyn().memory.home(), Layout::row_major(self.rearrangement.shape())?);
        // SAFETY: the items cover the result.
        unsafe { DynTensor::build(home, layout, dtype, |dst| self.write(dst, conversion)) }
    }
}

/// A new row-major tensor, with the axes split, reordered and merged as a pattern says.
///
/// [`Rearrangement`] has the patterns, and what `sizes` is for.
///
/// ```
/// use restride_tensor::layout::LayoutOps;
/// use restride_tensor::{Tensor, rearrange};
///
/// let frames = vec![Tensor::full([4, 6, 3], 0u8)?; 8];
/// assert_eq!(rearrange(&frames, "b h w c -> b c h w", &[])?.shape(), [8, 3, 4, 6]);
/// assert_eq!(rearrange(&frames, "(y x) h w c -> (y h) (x w) c", &[("y", 2)])?.shape(), [8, 24, 3]);
/// # Ok::<(), restride_tensor::Error>(())
/// ```
///
/// # Errors
/// If the pattern does not fit, a list is empty or its items differ in type or shape, or there is
/// not enough memory.
pub fn rearrange<L: OneOrList + ?Sized>(
    src: &L,
    pattern: &str,
    sizes: &[(&str, usize)],
) -> Result<<L::Item as TensorOps>::Owned> {
    let job = Job::new(src, pattern, sizes)?;
    let dtype = job.items[0].as_dyn().dtype;
    job.items.iter().try_for_each(|item| check_dtype(dtype, item.as_dyn().dtype))?;
    // SAFETY: the items cover the result.
    unsafe {
        build_like(&job.items[0], job.rearrangement.shape(), |dst| {
            job.write(dst, &Conversion::plain())
        })
    }
}

/// As [`rearrange`], converting to `dtype` in the same pass. Scales follow the result's axes.
///
/// # Errors
/// If the pattern does not fit, a list is empty or its items differ in shape, the conversion is
/// refused, or there is not enough memory.
pub fn rearrange_to(
    src: &(impl OneOrList + ?Sized),
    pattern: &str,
    sizes: &[(&str, usize)],
    dtype: DType,
    conversion: &Conversion,
) -> Result<DynTensor> {
    Job::new(src, pattern, sizes)?.build(dtype, conversion)
}

/// As [`rearrange_to`], into `dst`, which may have any strides.
///
/// # Errors
/// As for [`rearrange_to`], or if `dst` has not the result's shape. Nothing is written then.
pub fn rearrange_into<'a>(
    dst: impl Into<DynViewMut<'a>>,
    src: &(impl OneOrList + ?Sized),
    pattern: &str,
    sizes: &[(&str, usize)],
    conversion: &Conversion,
) -> Result<()> {
    let (mut dst, job) = (dst.into(), Job::new(src, pattern, sizes)?);
    check_shape(job.rearrangement.shape(), dst.shape())?;
    // A later item could be refused or overwritten, once an earlier one has been written.
    let dtype = job.items[0].as_dyn().dtype;
    let is_at_risk = |item: crate::DynView<'_>| {
        *conversion == Conversion::checked() || item.dtype != dtype || item.meets(&dst.0)
    };
    if job.items.len() > 1 && job.items.iter().map(TensorOps::as_dyn).any(is_at_risk) {
        return dst.copy_from(&job.build(dst.dtype(), conversion)?);
    }
    job.write(dst, conversion)
}
