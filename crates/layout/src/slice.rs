//! NumPy's basic indexing.

use core::ops::{Range, RangeFrom, RangeFull, RangeInclusive, RangeTo, RangeToInclusive};

use crate::error::check_max_rank;
use crate::integer::{clamp, position};
use crate::layout::advance;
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
        $crate::s!(@[$($done,)* $crate::SliceRange::from($range).with_step($step).into(),] $($($rest)*)?)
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
    ///
    /// ```
    /// use restride_layout::{Layout, LayoutOps, SliceRange};
    ///
    /// let last_three = SliceRange::new(Some(-3), None, 1);
    /// assert!(Layout::row_major([5])?.slice_axis(0, last_three)?.offsets().eq([2, 3, 4]));
    /// # Ok::<(), restride_layout::LayoutError>(())
    /// ```
    #[inline]
    pub const fn new(start: Option<isize>, stop: Option<isize>, step: isize) -> Self {
        Self { start, stop, step, inclusive: false }
    }

    /// Gives the range another step, and keeps its bounds.
    ///
    /// ```
    /// use restride_layout::{Layout, LayoutOps, SliceRange};
    ///
    /// let odd = SliceRange::from(1..).with_step(2);
    /// assert!(Layout::row_major([5])?.slice_axis(0, odd)?.offsets().eq([1, 3]));
    /// # Ok::<(), restride_layout::LayoutError>(())
    /// ```
    #[inline]
    #[must_use]
    pub fn with_step(self, step: impl Integer) -> Self {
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
        let distance = distance.max(0) as usize;
        let step = self.step.unsigned_abs();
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
    #[inline]
    pub(crate) fn apply_slice(&mut self, items: &[SliceItem]) -> Result<()> {
        let rank = self.rank();
        if items.len() > rank || !items.iter().all(SliceItem::takes_axis) {
            return self.rebuild(items);
        }
        // No axis is added, so those that stay can close ranks in place.
        let shape = &mut self.shape[..];
        let strides = &mut self.strides[..rank];
        let mut kept = 0;
        for axis in 0..rank {
            let old = (shape[axis], strides[axis]);
            let new = items
                .get(axis)
                .map_or(Ok(Some(old)), |item| item.apply(&mut self.offset, axis, old));
            match new {
                Ok(Some(new)) => ((shape[kept], strides[kept]), kept) = (new, kept + 1),
                Ok(None) => {}
                Err(error) => return Err(self.abandon(error)),
            }
        }
        self.shape.truncate(kept);
        self.strides.truncate(kept);
        self.settle();
        Ok(())
    }

    /// Empties a half-sliced layout, which a foreign implementation of the traits could still see.
    #[cold]
    fn abandon(&mut self, error: LayoutError) -> LayoutError {
        *self = Self::packed_unchecked(&[0], crate::Order::RowMajor);
        error
    }

    fn rebuild(&mut self, items: &[SliceItem]) -> Result<()> {
        let rank = self.rank();
        let count = items.iter().filter(|item| item.takes_axis()).count();
        let spare = rank.checked_sub(count).ok_or(LayoutError::TooManyIndices { count, rank })?;

        let mut sliced = Self { shape: PerAxis::new(), strides: PerAxis::new(), ..*self };
        let mut axis = 0;
        let mut spare = Some(spare);
        for &item in items {
            match item {
                SliceItem::NewAxis => sliced.push(1, 0),
                SliceItem::Ellipsis => {
                    for _ in 0..spare.take().ok_or(LayoutError::RepeatedEllipsis)? {
                        sliced.push(self.shape[axis], self.strides[axis]);
                        axis += 1;
                    }
                }
                _ => {
                    let old = (self.shape[axis], self.strides[axis]);
                    if let Some((len, stride)) = item.apply(&mut sliced.offset, axis, old)? {
                        sliced.push(len, stride);
                    }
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
        if item == SliceItem::NewAxis {
            return self.insert(axis, 1, 0);
        }
        match item.apply(&mut self.offset, axis, (self.shape[axis], self.strides[axis]))? {
            Some(new) => (self.shape[axis], self.strides[axis]) = new,
            None => _ = self.remove(axis),
        }
        self.settle();
        Ok(())
    }
}

impl SliceItem {
    #[inline]
    fn takes_axis(&self) -> bool {
        matches!(self, Self::Index(_) | Self::Range(_))
    }

    /// Moves `offset` to the item's first element, and gives what is left of the axis, if anything.
    #[inline(always)]
    fn apply(
        self,
        offset: &mut usize,
        axis: usize,
        (len, stride): (usize, isize),
    ) -> Result<Option<(usize, isize)>> {
        let (first, rest) = match self {
            Self::Index(index) => match position(index, len) {
                Some(first) => (first, None),
                None => {
                    return Err(LayoutError::IndexOutOfRange { index: index as i128, axis, len });
                }
            },
            Self::Range(SliceRange { step: 0, .. }) => return Err(LayoutError::ZeroStep { axis }),
            Self::Range(range) => {
                let (first, len) = range.resolve(len);
                // By L2 the product overflows only where the new stride is never taken.
                (first, Some((len, stride.checked_mul(range.step).unwrap_or(0))))
            }
            Self::NewAxis | Self::Ellipsis => (0, Some((len, stride))),
        };
        *offset = advance(*offset, first, stride);
        Ok(rest)
    }
}
