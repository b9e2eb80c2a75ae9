//! NumPy's basic indexing.

use core::ops::{Range, RangeFrom, RangeFull, RangeInclusive, RangeTo, RangeToInclusive};

use crate::integer::{clamp, position};
use crate::layout::{advance, check_max_rank};
use crate::{Integer, Layout, LayoutError, PerAxis, Result};

/// Builds the argument of [`slice`](crate::LayoutOps::slice).
///
/// | item | NumPy | meaning |
/// |---|---|---|
/// | `2`, `-1` | `2`, `-1` | one index; the axis is dropped |
/// | `1..4`, `1..`, `..-1`, `..`, `1..=3` | `1:4`, `1:`, `:-1`, `:`, `1:4` | a range, clamped to the axis |
/// | `..;2`, `4..0;-1` | `::2`, `4:0:-1` | a range with a step |
/// | `NewAxis` | `None` | a new axis of length 1 |
/// | `...` | `...` | all the axes that the other items leave |
///
/// Negative steps are NumPy's, not ndarray's: `4..0;-1` is 4, 3, 2, 1, and `1..5;-1` is empty.
///
/// ```
/// use restride_layout::{Layout, LayoutOps, s};
///
/// let layout = Layout::row_major([5, 6, 7])?.slice(s![4..0;-1, NewAxis, ..., -1])?;
/// assert_eq!(layout.shape(), [4, 1, 6]);
/// # Ok::<(), restride_layout::LayoutError>(())
/// ```
#[macro_export]
macro_rules! s {
    (@[$($done:expr,)*]) => {{
        #[allow(clippy::reversed_empty_ranges)]
        let items: [$crate::SliceItem; _] = [$($done,)*];
        items
    }};
    (@[$($done:expr,)*] ... $(, $($rest:tt)*)?) => {
        $crate::s!(@[$($done,)* $crate::SliceItem::Ellipsis,] $($($rest)*)?)
    };
    (@[$($done:expr,)*] NewAxis $(, $($rest:tt)*)?) => {
        $crate::s!(@[$($done,)* $crate::SliceItem::NewAxis,] $($($rest)*)?)
    };
    (@[$($done:expr,)*] $range:expr; $step:expr $(, $($rest:tt)*)?) => {
        $crate::s!(@[$($done,)* $crate::SliceRange::from($range).step($step).into(),] $($($rest)*)?)
    };
    (@[$($done:expr,)*] $item:expr $(, $($rest:tt)*)?) => {
        $crate::s!(@[$($done,)* $crate::SliceItem::from($item),] $($($rest)*)?)
    };
    (@ $($bad:tt)*) => { compile_error!("expected an index, a range, `range;step`, `NewAxis` or `...`") };
    ($($items:tt)*) => { $crate::s!(@[] $($items)*) };
}

/// One item of an index list. [`s!`] builds an array of them; a `Vec` works as well.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum SliceItem {
    /// Picks one index, counted from the end if it is negative, and drops the axis.
    Index(isize),
    /// Keeps part of an axis.
    Range(SliceRange),
    /// Inserts an axis of length 1.
    NewAxis,
    /// Keeps all the axes that the other items leave.
    Ellipsis,
}

/// A range with a step, as a Python `slice`. Every Rust range of integers converts to one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct SliceRange {
    start: Option<isize>,
    stop: Option<isize>,
    step: isize,
    inclusive: bool,
}

impl SliceRange {
    /// Python's `start:stop:step`.
    #[inline]
    pub const fn new(start: Option<isize>, stop: Option<isize>, step: isize) -> Self {
        Self { start, stop, step, inclusive: false }
    }

    /// The same bounds with another step.
    #[inline]
    #[must_use]
    pub fn step(self, step: impl Integer) -> Self {
        Self { step: clamp(step), ..self }
    }

    /// The first index, and how many follow it, on an axis of length `len`. The step is not 0.
    #[inline]
    fn resolve(self, len: usize) -> (usize, usize) {
        let len = len as isize;
        let from_end = |bound: isize| if bound < 0 { bound + len } else { bound };
        let start = self.start.map(from_end);
        let past = if self.inclusive { self.step.signum() } else { 0 };
        let stop = self.stop.map(|stop| from_end(stop).saturating_add(past));
        let (first, distance) = if self.step > 0 {
            let first = start.map_or(0, |i| i.max(0).min(len));
            (first, stop.map_or(len, |i| i.max(0).min(len)) - first)
        } else {
            let first = start.map_or(len - 1, |i| i.max(-1).min(len - 1));
            (first, first - stop.map_or(-1, |i| i.max(-1).min(len - 1)))
        };
        let (distance, step) = (distance.max(0) as usize, self.step.unsigned_abs());
        (first.max(0) as usize, if step == 1 { distance } else { distance.div_ceil(step) })
    }
}

impl<I: Integer> From<Range<I>> for SliceRange {
    #[inline]
    fn from(range: Range<I>) -> Self {
        Self::new(Some(clamp(range.start)), Some(clamp(range.end)), 1)
    }
}

impl<I: Integer> From<RangeInclusive<I>> for SliceRange {
    #[inline]
    fn from(range: RangeInclusive<I>) -> Self {
        Self { inclusive: true, ..(*range.start()..*range.end()).into() }
    }
}

impl<I: Integer> From<RangeFrom<I>> for SliceRange {
    #[inline]
    fn from(range: RangeFrom<I>) -> Self {
        Self::new(Some(clamp(range.start)), None, 1)
    }
}

impl<I: Integer> From<RangeTo<I>> for SliceRange {
    #[inline]
    fn from(range: RangeTo<I>) -> Self {
        Self::new(None, Some(clamp(range.end)), 1)
    }
}

impl<I: Integer> From<RangeToInclusive<I>> for SliceRange {
    #[inline]
    fn from(range: RangeToInclusive<I>) -> Self {
        Self { inclusive: true, ..(..range.end).into() }
    }
}

impl From<RangeFull> for SliceRange {
    #[inline]
    fn from(_: RangeFull) -> Self {
        Self::new(None, None, 1)
    }
}

impl<I: Integer> From<I> for SliceItem {
    #[inline]
    fn from(index: I) -> Self {
        Self::Index(clamp(index))
    }
}

macro_rules! ranges_are_items {
    ($($range:ident $(<$i:ident>)?),*) => {$(
        impl<$($i: Integer)?> From<$range$(<$i>)?> for SliceItem {
            #[inline]
            fn from(range: $range$(<$i>)?) -> Self {
                Self::Range(range.into())
            }
        }
    )*};
}

ranges_are_items!(
    SliceRange,
    RangeFull,
    Range<I>,
    RangeInclusive<I>,
    RangeFrom<I>,
    RangeTo<I>,
    RangeToInclusive<I>
);

impl Layout {
    /// On an error the layout is valid but partly sliced. Every caller drops it.
    #[inline]
    pub(crate) fn apply_slice(&mut self, items: &[SliceItem]) -> Result<()> {
        let rank = self.rank();
        if items.len() <= rank && items.iter().all(|item| matches!(item, SliceItem::Range(_))) {
            // No axis comes or goes, so there is nothing to rebuild.
            return items
                .iter()
                .enumerate()
                .try_for_each(|(axis, &item)| self.apply_item(axis, item));
        }
        self.rebuild(items)
    }

    fn rebuild(&mut self, items: &[SliceItem]) -> Result<()> {
        let rank = self.rank();
        let takes_axis =
            |item: &&SliceItem| matches!(item, SliceItem::Index(_) | SliceItem::Range(_));
        let count = items.iter().filter(takes_axis).count();
        let spare = rank.checked_sub(count).ok_or(LayoutError::TooManyIndices { count, rank })?;

        let mut sliced = Self { shape: PerAxis::new(), strides: PerAxis::new(), ..*self };
        let (mut axis, mut spare) = (0, Some(spare));
        for &item in items {
            match item {
                SliceItem::NewAxis => sliced.push(1, 0),
                SliceItem::Ellipsis => {
                    for _ in 0..spare.take().ok_or(LayoutError::RepeatedEllipsis)? {
                        sliced.push(self.shape[axis], self.strides[axis]);
                        axis += 1;
                    }
                }
                SliceItem::Index(index) => {
                    sliced.offset = self.pick(sliced.offset, axis, index)?;
                    axis += 1;
                }
                SliceItem::Range(range) => {
                    let (offset, len, stride) = self.narrow(sliced.offset, axis, range)?;
                    sliced.offset = offset;
                    sliced.push(len, stride);
                    axis += 1;
                }
            }
        }
        self.axes().skip(axis).for_each(|(len, stride)| sliced.push(len, stride));
        check_max_rank(sliced.rank())?;
        sliced.settle();
        *self = sliced;
        Ok(())
    }

    /// Applies an item as if `axis` full ranges stood before it.
    #[inline]
    pub(crate) fn apply_item(&mut self, axis: usize, item: SliceItem) -> Result<()> {
        match item {
            SliceItem::Index(index) => {
                self.offset = self.pick(self.offset, axis, index)?;
                self.remove(axis);
            }
            SliceItem::Range(range) => {
                (self.offset, self.shape[axis], self.strides[axis]) =
                    self.narrow(self.offset, axis, range)?;
            }
            SliceItem::NewAxis => self.insert(axis, 1, 0)?,
            SliceItem::Ellipsis => {}
        }
        self.settle();
        Ok(())
    }

    /// Moves `offset` to one index of an axis.
    #[inline]
    fn pick(&self, offset: usize, axis: usize, index: isize) -> Result<usize> {
        let len = self.shape[axis];
        match position(index, len) {
            Some(i) => Ok(advance(offset, i, self.strides[axis])),
            None => Err(LayoutError::IndexOutOfRange { index: index as i128, axis, len }),
        }
    }

    /// Moves `offset` to the start of a range, and gives the range's length and stride.
    #[inline]
    fn narrow(
        &self,
        offset: usize,
        axis: usize,
        range: SliceRange,
    ) -> Result<(usize, usize, isize)> {
        if range.step == 0 {
            return Err(LayoutError::ZeroStep { axis });
        }
        let (first, len) = range.resolve(self.shape[axis]);
        let stride = self.strides[axis];
        // By L2 the product overflows only where the new stride is never taken.
        Ok((advance(offset, first, stride), len, stride.checked_mul(range.step).unwrap_or(0)))
    }
}
