//! The [`Layout`] type: how one is made, and what can be asked of it.

use core::fmt;
use core::ops::Range;

use crate::error::check_max_rank;
use crate::integer::{extents, narrowed, resolve_axis};
use crate::{Indices, Integer, LayoutError, PerAxis, Result};

/// The order in which a contiguous layout stores its elements.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Order {
    /// The last axis varies fastest, as in C.
    #[default]
    RowMajor,
    /// The first axis varies fastest, as in Fortran.
    ColumnMajor,
}

/// A shape, a signed stride for each axis, and an offset, all counted in elements.
///
/// The element at `index` lies at `offset + Σ index[i] · strides[i]` from a base that never moves.
/// View operations come from [`LayoutOps`](crate::LayoutOps) and [`RepeatOps`](crate::RepeatOps).
///
/// # Invariants
///
/// `unsafe` code may rely on these.
///
/// - **L1.** The rank is at most [`MAX_RANK`](crate::MAX_RANK), and the non-zero extents multiply to at most
///   `isize::MAX`.
/// - **L2.** Every element's offset is in `0..=isize::MAX`. An empty layout has offset 0. The
///   strides of an empty layout, and of an axis of length 1, can be anything.
/// - **L3.** An operation gives a layout whose elements are among the original's. One from
///   `LayoutOps` also maps distinct indices to distinct original indices.
#[derive(PartialEq, Eq, Hash)]
pub struct Layout {
    pub(crate) shape: PerAxis<usize>,
    pub(crate) strides: PerAxis<isize>,
    pub(crate) offset: usize,
}

impl Layout {
    /// A contiguous layout in which the last axis varies fastest.
    ///
    /// ```
    /// use restride_layout::Layout;
    ///
    /// assert_eq!(Layout::row_major([2, 3, 4])?.strides(), [12, 4, 1]);
    /// # Ok::<(), restride_layout::LayoutError>(())
    /// ```
    ///
    /// # Errors
    /// If there are more than [`MAX_RANK`](crate::MAX_RANK) axes or `isize::MAX` elements.
    #[inline]
    pub fn row_major<I: Integer>(shape: impl AsRef<[I]>) -> Result<Self> {
        Self::contiguous(shape.as_ref(), Order::RowMajor)
    }

    /// A contiguous layout in either order.
    ///
    /// ```
    /// use restride_layout::{Layout, Order};
    ///
    /// assert_eq!(Layout::contiguous([2, 3, 4], Order::ColumnMajor)?.strides(), [1, 2, 6]);
    /// # Ok::<(), restride_layout::LayoutError>(())
    /// ```
    ///
    /// # Errors
    /// As for [`row_major`](Self::row_major).
    #[inline]
    pub fn contiguous<I: Integer>(shape: impl AsRef<[I]>, order: Order) -> Result<Self> {
        let shape = &extents(shape.as_ref())?;
        check_shape(shape)?;
        Ok(Self::packed_unchecked(shape, order))
    }

    /// A row-major layout with padded rows: a step along `axis` moves `pitch` elements.
    ///
    /// For a height × width × channel image, `axis` is 0.
    ///
    /// ```
    /// use restride_layout::Layout;
    ///
    /// // 4 rows of 5 RGB pixels, each row padded to 16 bytes.
    /// assert_eq!(Layout::pitched([4, 5, 3], 0, 16)?.strides(), [16, 3, 1]);
    /// # Ok::<(), restride_layout::LayoutError>(())
    /// ```
    ///
    /// # Errors
    /// If `axis` is out of range, `pitch` is shorter than a row, or the layout is too large.
    pub fn pitched<I: Integer>(
        shape: impl AsRef<[I]>,
        axis: impl Integer,
        pitch: usize,
    ) -> Result<Self> {
        let mut layout = Self::row_major(shape)?;
        let axis = layout.resolve_axis(axis)?;
        let row = layout.shape[axis + 1..].iter().product();
        if pitch < row {
            return Err(LayoutError::PitchTooShort { pitch, row });
        }
        let mut stride = isize::try_from(pitch).ok();
        for i in (0..=axis).rev() {
            layout.strides[i] = stride.unwrap_or(isize::MAX);
            if stride.is_none() && layout.shape[i] > 1 {
                return Err(layout.overflow());
            }
            stride = stride.and_then(|s| s.checked_mul(layout.shape[i] as isize));
        }
        Self::new(layout.shape, layout.strides, 0)
    }

    /// A layout with any strides, whose first element lies at `offset`.
    ///
    /// ```
    /// use restride_layout::Layout;
    ///
    /// let backwards = Layout::new([3], [-2], 4)?;
    /// assert!(backwards.offsets().eq([4, 2, 0]));
    /// # Ok::<(), restride_layout::LayoutError>(())
    /// ```
    ///
    /// # Errors
    /// If the ranks differ, the shape is too large, or an element would lie before the base or
    /// more than `isize::MAX` after it.
    pub fn new<I: Integer, J: Integer>(
        shape: impl AsRef<[I]>,
        strides: impl AsRef<[J]>,
        offset: usize,
    ) -> Result<Self> {
        Self::validated(
            extents(shape.as_ref())?,
            narrowed(strides.as_ref(), "stride")?,
            Some(offset),
        )
    }

    /// A layout with any strides, offset so that its lowest element lies at the base.
    ///
    /// This suits a foreign array that is given by a pointer to its first element: the base is
    /// [`offset`](Self::offset) elements before that pointer.
    ///
    /// ```
    /// use restride_layout::Layout;
    ///
    /// assert_eq!(Layout::from_strides([3], [-2])?.offset(), 4);
    /// # Ok::<(), restride_layout::LayoutError>(())
    /// ```
    ///
    /// # Errors
    /// As for [`new`](Self::new).
    #[inline]
    pub fn from_strides<I: Integer, J: Integer>(
        shape: impl AsRef<[I]>,
        strides: impl AsRef<[J]>,
    ) -> Result<Self> {
        Self::validated(extents(shape.as_ref())?, narrowed(strides.as_ref(), "stride")?, None)
    }

    fn validated(
        shape: PerAxis<usize>,
        strides: PerAxis<isize>,
        offset: Option<usize>,
    ) -> Result<Self> {
        check_shape(&shape)?;
        check_rank(shape.len(), strides.len())?;
        let mut layout = Self { shape, strides, offset: 0 };
        if !layout.is_empty() {
            let (before, after) = layout.reach();
            layout.offset = offset.unwrap_or(before);
            if layout.offset < before || layout.offset.saturating_add(after) > isize::MAX as usize {
                return Err(layout.overflow());
            }
        }
        Ok(layout)
    }

    fn overflow(self) -> LayoutError {
        let Self { shape, strides, offset } = self;
        LayoutError::OffsetOverflow { shape: shape.into_vec(), strides: strides.into_vec(), offset }
    }

    #[inline]
    pub(crate) fn packed_unchecked(shape: &[usize], order: Order) -> Self {
        let mut strides = PerAxis::from_elem(0, shape.len());
        let mut stride = 1;
        for axis in fastest_first(shape.len(), order) {
            strides[axis] = stride;
            stride *= shape[axis].max(1) as isize;
        }
        Self { shape: PerAxis::from_slice(shape), strides, offset: 0 }
    }

    /// The contiguous layout of the same shape.
    ///
    /// ```
    /// use restride_layout::{Layout, LayoutOps, Order};
    ///
    /// let columns = Layout::row_major([2, 3])?.transpose();
    /// assert_eq!(columns.packed(Order::RowMajor).strides(), [2, 1]);
    /// # Ok::<(), restride_layout::LayoutError>(())
    /// ```
    #[inline]
    pub fn packed(&self, order: Order) -> Self {
        Self::packed_unchecked(&self.shape, order)
    }

    /// Moves the base to the start of the layout's [`span`](Self::span), and the offset with it.
    ///
    /// ```
    /// use restride_layout::Layout;
    ///
    /// assert_eq!(Layout::new([2], [3], 10)?.rebased().span(), 0..4);
    /// # Ok::<(), restride_layout::LayoutError>(())
    /// ```
    #[inline]
    pub fn rebased(&self) -> Self {
        Self { offset: self.offset - self.span().start, ..self.clone() }
    }

    /// The length of each axis.
    ///
    /// ```
    /// use restride_layout::Layout;
    ///
    /// assert_eq!(Layout::row_major([2, 3])?.shape(), [2, 3]);
    /// # Ok::<(), restride_layout::LayoutError>(())
    /// ```
    #[inline]
    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    /// The distance between neighbours along each axis.
    ///
    /// ```
    /// use restride_layout::{Layout, LayoutOps};
    ///
    /// assert_eq!(Layout::row_major([2, 3])?.flip(0)?.strides(), [-3, 1]);
    /// # Ok::<(), restride_layout::LayoutError>(())
    /// ```
    #[inline]
    pub fn strides(&self) -> &[isize] {
        &self.strides
    }

    /// Where the element at index `[0, 0, …]` lies.
    ///
    /// ```
    /// use restride_layout::{Layout, LayoutOps};
    ///
    /// assert_eq!(Layout::row_major([2, 3])?.flip(0)?.offset(), 3);
    /// # Ok::<(), restride_layout::LayoutError>(())
    /// ```
    #[inline]
    pub fn offset(&self) -> usize {
        self.offset
    }

    /// The number of axes.
    ///
    /// ```
    /// use restride_layout::Layout;
    ///
    /// assert_eq!(Layout::row_major([2, 3])?.rank(), 2);
    /// # Ok::<(), restride_layout::LayoutError>(())
    /// ```
    #[inline]
    pub fn rank(&self) -> usize {
        self.shape.len()
    }

    /// The number of elements.
    ///
    /// ```
    /// use restride_layout::Layout;
    ///
    /// assert_eq!(Layout::row_major([2, 3])?.len(), 6);
    /// # Ok::<(), restride_layout::LayoutError>(())
    /// ```
    #[inline]
    pub fn len(&self) -> usize {
        self.shape.iter().product()
    }

    /// Whether some axis has length 0.
    ///
    /// ```
    /// use restride_layout::Layout;
    ///
    /// assert!(Layout::row_major([2, 0])?.is_empty());
    /// # Ok::<(), restride_layout::LayoutError>(())
    /// ```
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.shape.contains(&0)
    }

    /// Turns an axis number, which counts from the end if it is negative, into a position.
    ///
    /// ```
    /// use restride_layout::Layout;
    ///
    /// assert_eq!(Layout::row_major([2, 3, 4])?.resolve_axis(-1)?, 2);
    /// # Ok::<(), restride_layout::LayoutError>(())
    /// ```
    ///
    /// # Errors
    /// If there is no such axis.
    #[inline]
    pub fn resolve_axis(&self, axis: impl Integer) -> Result<usize> {
        resolve_axis(axis, self.rank())
    }

    /// Each axis as its length and stride.
    #[inline]
    pub(crate) fn axes(&self) -> impl DoubleEndedIterator<Item = (usize, isize)> {
        self.shape.iter().copied().zip(self.strides.iter().copied())
    }

    /// How far the elements of a non-empty layout lie before and after the first, saturating.
    #[inline]
    fn reach(&self) -> (usize, usize) {
        let mut before = 0usize;
        let mut after = 0usize;
        for (len, stride) in self.axes() {
            let side = if stride < 0 { &mut before } else { &mut after };
            *side = side.saturating_add((len - 1).saturating_mul(stride.unsigned_abs()));
        }
        (before, after)
    }

    /// The smallest range of offsets that holds every element. It is `0..0` if there are none.
    ///
    /// ```
    /// use restride_layout::{Layout, LayoutOps, s};
    ///
    /// assert_eq!(Layout::row_major([4, 4])?.slice(s![1..3, 1..3])?.span(), 5..11);
    /// # Ok::<(), restride_layout::LayoutError>(())
    /// ```
    #[inline]
    pub fn span(&self) -> Range<usize> {
        if self.is_empty() {
            return 0..0;
        }
        let (before, after) = self.reach();
        self.offset - before..self.offset + after + 1
    }

    /// Checks that every element lies in a buffer of `len` elements.
    ///
    /// ```
    /// use restride_layout::Layout;
    ///
    /// let layout = Layout::pitched([2, 3], 0, 8)?;
    /// assert!(layout.check_fits(11).is_ok() && layout.check_fits(10).is_err());
    /// # Ok::<(), restride_layout::LayoutError>(())
    /// ```
    ///
    /// # Errors
    /// [`LayoutError::OutOfBuffer`] if one does not.
    #[inline]
    pub fn check_fits(&self, len: usize) -> Result<()> {
        let span = self.span();
        if span.end <= len { Ok(()) } else { Err(LayoutError::OutOfBuffer { span, len }) }
    }

    /// Checks that the layout has exactly `len` elements.
    ///
    /// ```
    /// use restride_layout::Layout;
    ///
    /// assert!(Layout::row_major([2, 3])?.check_len(7).is_err());
    /// # Ok::<(), restride_layout::LayoutError>(())
    /// ```
    ///
    /// # Errors
    /// [`LayoutError::LengthMismatch`] if it has not.
    #[inline]
    pub fn check_len(&self, len: usize) -> Result<()> {
        if self.len() == len {
            return Ok(());
        }
        Err(LayoutError::LengthMismatch { shape: self.shape.to_vec(), len })
    }

    /// Whether the elements follow each other in this order, with no gaps.
    ///
    /// Axes of length 1 are ignored, and an empty layout is contiguous.
    ///
    /// ```
    /// use restride_layout::{Layout, LayoutOps, Order};
    ///
    /// assert!(Layout::row_major([2, 3])?.transpose().is_contiguous(Order::ColumnMajor));
    /// # Ok::<(), restride_layout::LayoutError>(())
    /// ```
    #[inline]
    pub fn is_contiguous(&self, order: Order) -> bool {
        let mut expected = 1;
        let packed = fastest_first(self.rank(), order).all(|axis| {
            let fits = self.shape[axis] == 1 || self.strides[axis] == expected;
            expected *= self.shape[axis] as isize;
            fits
        });
        packed || self.is_empty()
    }

    /// Where the element at `index` lies.
    ///
    /// ```
    /// use restride_layout::Layout;
    ///
    /// assert_eq!(Layout::row_major([2, 3])?.offset_of([1, 2])?, 5);
    /// # Ok::<(), restride_layout::LayoutError>(())
    /// ```
    ///
    /// # Errors
    /// If `index` has the wrong rank or is out of range on any axis.
    #[inline]
    pub fn offset_of(&self, index: impl AsRef<[usize]>) -> Result<usize> {
        let index = index.as_ref();
        check_rank(self.rank(), index.len())?;
        let mut offset = self.offset;
        for (axis, (&i, (len, stride))) in index.iter().zip(self.axes()).enumerate() {
            if i >= len {
                return Err(LayoutError::IndexOutOfRange { index: i as i128, axis, len });
            }
            offset = advance(offset, i, stride);
        }
        Ok(offset)
    }

    /// The index of every element, in row-major order.
    ///
    /// ```
    /// use restride_layout::Layout;
    ///
    /// let indices = Layout::row_major([2, 2])?.indices().map(|index| (index[0], index[1]));
    /// assert!(indices.eq([(0, 0), (0, 1), (1, 0), (1, 1)]));
    /// # Ok::<(), restride_layout::LayoutError>(())
    /// ```
    pub fn indices(&self) -> Indices {
        Indices::new(&self.shape)
    }

    /// Restores L2 after an operation that may have emptied the layout.
    #[inline]
    pub(crate) fn settle(&mut self) {
        if self.is_empty() {
            self.offset = 0;
        }
    }
}

/// Takes `steps` strides from `offset`. It wraps only in layouts that have no elements (L2).
#[inline(always)]
pub(crate) fn advance(offset: usize, steps: usize, stride: isize) -> usize {
    offset.wrapping_add(steps.wrapping_mul(stride as usize))
}

#[inline]
fn fastest_first(rank: usize, order: Order) -> impl Iterator<Item = usize> {
    (0..rank).map(move |i| if order == Order::RowMajor { rank - 1 - i } else { i })
}

#[inline]
pub(crate) fn check_rank(expected: usize, actual: usize) -> Result<()> {
    if expected == actual { Ok(()) } else { Err(LayoutError::RankMismatch { expected, actual }) }
}

/// Checks L1.
#[inline]
pub(crate) fn check_shape(shape: &[usize]) -> Result<()> {
    check_max_rank(shape.len())?;
    let len = shape.iter().fold(1usize, |len, &extent| len.saturating_mul(extent.max(1)));
    if len > isize::MAX as usize {
        return Err(LayoutError::TooManyElements { shape: shape.to_vec() });
    }
    Ok(())
}

impl Clone for Layout {
    /// `SmallVec` clones element by element, and views are cloned in hot loops.
    #[inline]
    fn clone(&self) -> Self {
        let shape = PerAxis::from_slice(&self.shape);
        let strides = PerAxis::from_slice(&self.strides);
        Self { shape, strides, offset: self.offset }
    }
}

impl Default for Layout {
    /// The layout of rank 0, which has one element.
    #[inline]
    fn default() -> Self {
        Self { shape: PerAxis::new(), strides: PerAxis::new(), offset: 0 }
    }
}

impl fmt::Debug for Layout {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { shape, strides, offset } = self;
        write!(f, "Layout {{ shape: {shape:?}, strides: {strides:?}, offset: {offset} }}")
    }
}
