//! Splitting, reordering and merging axes by a pattern, in one pass.

use restride_copy::Conversion;
use restride_dtype::DType;
use restride_layout::{Layout, LayoutError, LayoutOps, Rearrangement, RepeatOps, SliceItem};

use crate::error::{check_dtype, check_part, check_shape};
use crate::ops::build_like;
use crate::parts::{as_at_first, may_fail_midway, write_parts};
use crate::ragged::{split_shape, write_filled_out};
use crate::{DynTensor, DynView, DynViewMut, Error, Result, TensorOps};

/// The bytes of a result that stays in the second-level cache.
const SMALL_RESULT: usize = 256 << 10;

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

/// An array or a list of them, and what a pattern makes of them.
#[derive(Debug)]
pub struct Rearranging<'a, S> {
    items: &'a [S],
    is_list: bool,
    /// If the items differ in shape: the shape that holds each, and the value that fills them out.
    ragged: Option<(Vec<usize>, DynView<'a>)>,
    rearrangement: Rearrangement,
}

impl<'a, S: TensorOps> Rearranging<'a, S> {
    /// `fit` is given the shape that the items have together.
    ///
    /// # Errors
    /// If there are no items, their shapes differ, or `fit` fails.
    pub fn new(
        items: &'a [S],
        is_list: bool,
        fit: impl FnOnce(&[usize]) -> Result<Rearrangement, LayoutError>,
    ) -> Result<Self> {
        let first = items.first().ok_or(Error::NothingToJoin)?.as_dyn();
        for (index, item) in items.iter().enumerate().skip(1) {
            check_part(index, first.shape(), item.as_dyn().shape())?;
        }
        let rearrangement = match is_list {
            true => fit(&[&[items.len()], first.shape()].concat()),
            false => fit(first.shape()),
        };
        Ok(Self { items, is_list, ragged: None, rearrangement: rearrangement? })
    }

    /// For a list whose items are each filled out at their ends to the largest, with one value. If
    /// they will be scaled, its type must hold all of theirs.
    ///
    /// # Errors
    /// If there are no items, their ranks differ, `fill` is not one value, or `fit` fails.
    pub fn filled_out(
        items: &'a [S],
        fill: DynView<'a>,
        fit: impl FnOnce(&[usize]) -> Result<Rearrangement, LayoutError>,
    ) -> Result<Self> {
        check_shape(&[], fill.shape())?;
        let mut full = items.first().ok_or(Error::NothingToJoin)?.as_dyn().shape().to_vec();
        for (index, item) in items.iter().map(TensorOps::as_dyn).enumerate() {
            if item.rank() != full.len() {
                check_part(index, &full, item.shape())?;
            }
            full.iter_mut().zip(item.shape()).for_each(|(full, &len)| *full = len.max(*full));
        }
        let rearrangement = fit(&[&[items.len()], &full[..]].concat())?;
        Ok(Self { items, is_list: true, ragged: Some((full, fill)), rearrangement })
    }

    fn by_pattern<L: OneOrList<Item = S> + ?Sized>(
        src: &'a L,
        pattern: &str,
        sizes: &[(&str, usize)],
    ) -> Result<Self> {
        Self::new(src.items(), L::IS_LIST, |input| Rearrangement::new(pattern, sizes, input))
    }

    /// The shape of the result.
    pub fn shape(&self) -> &[usize] {
        self.rearrangement.shape()
    }

    /// Leaves out the merging of axes, so that the result has an axis for each name.
    #[must_use]
    pub fn unmerged(&self) -> Self {
        Self { rearrangement: self.rearrangement.unmerged(), ragged: self.ragged.clone(), ..*self }
    }

    /// Several items must be clear of `dst`, and may leave it partly written.
    fn write(&self, dst: DynViewMut<'_>, conversion: &Conversion) -> Result<()> {
        let Self { items, is_list, ragged, rearrangement } = self;
        let conversion = conversion.for_view(dst.shape(), |all| rearrangement.split_result(all))?;
        let mut dst = rearrangement.split_result(dst)?;
        let first = items[0].as_dyn();
        if items.len() == 1 {
            let first = if *is_list { first.unsqueeze(0)? } else { first };
            return dst.convert_from(&rearrangement.split_input(first)?, &conversion);
        }
        // The list is the first few axes. Its items are joined along the last of them.
        let shape = dst.shape().to_vec();
        let lists = |&axis: &usize| shape[..=axis].iter().product::<usize>() == items.len();
        let axis = (0..shape.len()).find(lists).expect("the list's axis was split into these");
        let full = ragged.as_ref().map_or(first.shape(), |(full, _)| full);
        let input = Layout::row_major([&[items.len()], full].concat())?;
        let once = [&[1], &rearrangement.split_input(input)?.shape()[axis + 1..]].concat();
        let repeated = [&[1], &shape[axis + 1..]].concat();
        for (index, items) in
            Layout::row_major(&shape[..axis])?.indices().zip(items.chunks(shape[axis]))
        {
            let index = Vec::from_iter(index.iter().copied().map(SliceItem::from));
            let conversion = conversion.for_view(&shape, |all| all.slice(&index))?;
            let mut dst = dst.view_mut().slice(&index)?;
            let items = items.iter().map(TensorOps::as_dyn);
            let Some((_, fill)) = ragged else {
                let place = |item: Layout| item.reshape(&once)?.broadcast_to(&repeated);
                write_parts(dst, items, place, 0, &conversion)?;
                continue;
            };
            // In the cache, one fill of everything is quicker than one of each margin.
            let is_small = dst.len() * dst.dtype().size() <= SMALL_RESULT;
            let fills_first =
                is_small && conversion == Conversion::plain() && fill.dtype.can_cast(dst.dtype());
            if fills_first {
                dst.convert_from(fill, &conversion)?;
            }
            for (number, item) in items.enumerate() {
                let conversion =
                    conversion.for_view(&shape[axis..], |all| all.slice_axis(0, number))?;
                let dst = dst.view_mut().slice_axis(0, number)?;
                write_ragged(dst, item, [full, &once[1..]], (fill, fills_first), &conversion)?;
            }
        }
        Ok(())
    }

    /// Does the work of [`rearrange_into`].
    ///
    /// # Errors
    /// As that says.
    pub fn write_into(&self, mut dst: DynViewMut<'_>, conversion: &Conversion) -> Result<()> {
        check_shape(self.shape(), dst.shape())?;
        if self.items.len() > 1 {
            // A later item could be refused or overwritten, once an earlier one has been written.
            let is_at_risk = |item: DynView<'_>| {
                may_fail_midway(item.dtype, dst.dtype(), conversion) || item.meets(&dst.0)
            };
            let fill = self.ragged.as_ref().map(|(_, fill)| fill.clone());
            if self.items.iter().map(TensorOps::as_dyn).chain(fill).any(is_at_risk) {
                return dst.copy_from(&self.build(dst.dtype(), conversion)?);
            }
        }
        self.write(dst, conversion)
    }

    /// Does the work of [`rearrange_to`].
    ///
    /// # Errors
    /// As that says.
    pub fn build(&self, dtype: DType, conversion: &Conversion) -> Result<DynTensor> {
        let home = self.items[0].as_dyn().memory.home();
        let layout = Layout::row_major(self.shape())?;
        // SAFETY: the items cover the result.
        unsafe { DynTensor::build(home, layout, dtype, |dst| self.write(dst, conversion)) }
    }
}

/// Writes one item of a ragged list. `full` is the shape of the largest, which splits into `split`.
/// `is_filled` says that `dst` holds the fill already.
fn write_ragged(
    mut dst: DynViewMut<'_>,
    item: DynView<'_>,
    [full, split]: [&[usize]; 2],
    (fill, is_filled): (&DynView<'_>, bool),
    conversion: &Conversion,
) -> Result<()> {
    if let Some(shape) = split_shape(item.shape(), full, split) {
        let item = if shape == item.shape() { item } else { item.reshape(shape)? };
        return write_filled_out(dst, &item, split, (!is_filled).then_some(fill), conversion);
    }
    // The item ends inside a group that the pattern splits off, so it is filled out first. It is
    // converted then, unless the scales need the split axes.
    let (dtype, first, second) = match conversion.scaled_axes(dst.shape())?.contains(&true) {
        true => (fill.dtype, Conversion::plain(), conversion.clone()),
        false => (dst.dtype(), as_at_first(conversion, dst.shape(), full)?, Conversion::plain()),
    };
    let write = |whole: DynViewMut<'_>| write_filled_out(whole, &item, full, Some(fill), &first);
    let layout = Layout::row_major(full)?;
    // SAFETY: the item and its margins cover the tensor.
    let whole = unsafe { DynTensor::build(item.memory.home(), layout, dtype, write) }?;
    dst.convert_from(&whole.reshape(split)?, &second)
}

/// A new row-major tensor, with the axes split, reordered, repeated and merged as a pattern says.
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
/// assert_eq!(rearrange(&frames[0], "h w c -> (h 2) w c n", &[("n", 5)])?.shape(), [8, 6, 3, 5]);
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
    let job = Rearranging::by_pattern(src, pattern, sizes)?;
    let dtype = job.items[0].as_dyn().dtype;
    job.items.iter().try_for_each(|item| check_dtype(dtype, item.as_dyn().dtype))?;
    // SAFETY: the items cover the result.
    unsafe { build_like(&job.items[0], job.shape(), |dst| job.write(dst, &Conversion::plain())) }
}

/// Rearranges axes by a [pattern](Rearrangement), and converts to `dtype` in the same pass. Scales
/// follow the result's axes.
///
/// ```
/// use restride_tensor::copy::Conversion;
/// use restride_tensor::dtype::DType;
/// use restride_tensor::layout::{LayoutOps, s};
/// use restride_tensor::{Tensor, rearrange_to};
///
/// let frames = vec![Tensor::full([4, 6, 3], 10u8)?; 8];
/// let by_channel = Conversion::affine_along(1, [1.0, 0.5, 0.1], [0.0]);
/// let batch = rearrange_to(&frames, "b h w c -> b c h w", &[], DType::F16, &by_channel)?;
/// assert_eq!(batch.slice(s![0, .., 0, 0])?.to_vec_as::<f32>()?, [10.0, 5.0, 1.0]);
/// # Ok::<(), restride_tensor::Error>(())
/// ```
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
    Rearranging::by_pattern(src, pattern, sizes)?.build(dtype, conversion)
}

/// Rearranges axes by a [pattern](Rearrangement) into `dst`, which may have any strides and type.
///
/// ```
/// use restride_tensor::copy::Conversion;
/// use restride_tensor::view::ViewMut;
/// use restride_tensor::{Tensor, rearrange_into};
///
/// let mut out = [0.0f32; 4];
/// let matrix = Tensor::from_nested([[1, 2], [3, 4]])?;
/// rearrange_into(ViewMut::new(&mut out, [4])?, &matrix, "a b -> (b a)", &[], &Conversion::plain())?;
/// assert_eq!(out, [1.0, 3.0, 2.0, 4.0]);
/// # Ok::<(), restride_tensor::Error>(())
/// ```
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
    Rearranging::by_pattern(src, pattern, sizes)?.write_into(dst.into(), conversion)
}
