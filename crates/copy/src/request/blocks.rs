//! Block scaling, as far as it is the same on every device: the blocks, and the copies that
//! apply their scales.

use std::fmt;
use std::ops::Range;

use restride_dtype::{DType, Kind};
use restride_layout::{Layout, LayoutError, LayoutOps};

use crate::boxes::{PerAxis, Ranges};
use crate::error::{CopyError, Result};
use crate::request::cast::{Cast, is_wide_integer};
use crate::request::conversion::is_integer;
use crate::request::factors::Factors;
use crate::request::scaling::Scaling;

/// The type that quantised values have.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Stored {
    /// `int8`, `float4_e2m1fn_x2`, or a float8 type with a mantissa.
    As(DType),
    /// Integers from -8 to 7. A `uint8` holds two along the last axis, each plus 8, the first in its
    /// low four bits.
    Int4,
}

impl From<DType> for Stored {
    fn from(dtype: DType) -> Self {
        Self::As(dtype)
    }
}

impl fmt::Display for Stored {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::As(dtype) => dtype.fmt(f),
            Self::Int4 => f.write_str("int4"),
        }
    }
}

impl Stored {
    /// The type of the elements that hold the values.
    pub fn element(self) -> DType {
        match self {
            Self::As(dtype) => dtype,
            Self::Int4 => DType::U8,
        }
    }

    /// Whether an element holds two values.
    pub fn is_paired(self) -> bool {
        self == Self::Int4 || self.element().kind() == Kind::Float4
    }

    pub(crate) fn is_integer(self) -> bool {
        is_integer(self.element())
    }
}

/// A shape that is cut into blocks, each of which has a scale, and the type of its stored values.
#[derive(Clone, Debug, PartialEq)]
pub struct Blocks {
    /// In values, of which a float4 element holds two.
    pub(crate) shape: PerAxis<usize>,
    /// Each extent is at least 1, and at most its axis's if that is not empty.
    pub(crate) block: PerAxis<usize>,
    grid: PerAxis<usize>,
    stored: PerAxis<usize>,
    pub(crate) values: Stored,
    /// Every block's scale is multiplied by this.
    pub(crate) global_scale: f32,
}

impl Blocks {
    /// Cuts values of this `shape`, to be stored as `values`.
    ///
    /// `block` gives the last axes, and is 1 along any before them. `None` is the whole shape. The
    /// last block along an axis may be partial.
    ///
    /// # Errors
    /// If blocks cannot have that type, the block has too many axes or an empty one, or 4-bit values
    /// do not pair up along the last axis.
    pub fn new(
        shape: &[usize],
        values: impl Into<Stored>,
        block: Option<&[usize]>,
    ) -> Result<Self> {
        let values = values.into();
        let dtype = values.element();
        let has_mantissa = dtype.narrow_format().is_some_and(|format| format.mantissa_bits() > 0);
        if !has_mantissa && dtype != DType::I8 && values != Stored::Int4 {
            return Err(CopyError::NotQuantized { dtype });
        }
        Layout::row_major(shape)?;
        let mut stored = PerAxis::from_slice(shape);
        if values.is_paired() {
            match stored.last_mut() {
                Some(len) if len.is_multiple_of(2) => *len /= 2,
                len => return Err(CopyError::Unpaired { len: len.map_or(1, |len| *len) }),
            }
        }
        if let Some(block) = block.filter(|block| block.len() > shape.len() || block.contains(&0)) {
            return Err(CopyError::BadBlock { block: block.into(), shape: shape.into() });
        }
        let given = block.unwrap_or(shape);
        let extents = std::iter::repeat_n(&1, shape.len() - given.len()).chain(given);
        let block =
            PerAxis::from_iter(extents.zip(shape).map(|(&extent, &len)| extent.min(len).max(1)));
        let grid = shape.iter().zip(&block).map(|(len, &extent)| len.div_ceil(extent)).collect();
        Ok(Self { shape: shape.into(), block, grid, stored, values, global_scale: 1.0 })
    }

    /// As [`new`](Self::new), given the shape of the stored elements.
    ///
    /// # Errors
    /// As for `new`.
    pub fn of_stored(
        stored: &[usize],
        values: impl Into<Stored>,
        block: Option<&[usize]>,
    ) -> Result<Self> {
        let values = values.into();
        let mut shape = PerAxis::from_slice(stored);
        if let Some(len) = shape.last_mut().filter(|_| values.is_paired()) {
            *len = len.saturating_mul(2);
        }
        Self::new(&shape, values, block)
    }

    /// Gives the blocks a second scale, which they all share.
    ///
    /// # Errors
    /// Unless it is a positive, normal number.
    pub fn with_global_scale(self, global_scale: f32) -> Result<Self> {
        match global_scale.is_normal() && global_scale > 0.0 {
            true => Ok(Self { global_scale, ..self }),
            false => Err(CopyError::BadGlobalScale { value: global_scale }),
        }
    }

    /// The shape of the values.
    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    /// The shape of the stored elements. For 4-bit values the last axis has half the length.
    pub fn stored_shape(&self) -> &[usize] {
        &self.stored
    }

    /// The shape of the scales, which is how many blocks there are along each axis.
    pub fn scales_shape(&self) -> &[usize] {
        &self.grid
    }

    pub(crate) fn is_paired(&self) -> bool {
        self.values.is_paired()
    }

    pub(crate) fn whole(&self) -> Ranges {
        self.shape.iter().map(|&len| 0..len).collect()
    }

    /// Checks three operands: the values, the stored elements and the scales. Gives the last in
    /// their proper shape, since they may have more or fewer axes of length 1.
    pub(crate) fn check(&self, [wide, stored, scales]: [(&Layout, DType); 3]) -> Result<Layout> {
        for dtype in [wide.1, scales.1] {
            if !dtype.is_real() {
                return Err(CopyError::NotScalable { dtype });
            }
        }
        if stored.1 != self.values.element() {
            let expected = self.values.element();
            return Err(CopyError::DTypeMismatch { expected, actual: stored.1 });
        }
        for (given, wanted) in [(wide.0.shape(), &self.shape), (stored.0.shape(), &self.stored)] {
            if given != &wanted[..] {
                return Err(LayoutError::NotBroadcastable {
                    from: given.into(),
                    to: wanted.to_vec(),
                }
                .into());
            }
        }
        self.as_grid(scales.0)
    }

    /// Checks the zero points of the blocks, and gives them in their proper shape.
    pub(crate) fn check_zero_points(&self, layout: &Layout, dtype: DType) -> Result<Layout> {
        if !self.values.is_integer() {
            return Err(CopyError::NoZeroPoints { dtype: self.values.element() });
        }
        if dtype != DType::I8 {
            return Err(CopyError::DTypeMismatch { expected: DType::I8, actual: dtype });
        }
        self.as_grid(layout)
    }

    fn as_grid(&self, layout: &Layout) -> Result<Layout> {
        let long = |len: &&usize| **len != 1;
        if !layout.shape().iter().filter(long).eq(self.grid.iter().filter(long)) {
            let actual = layout.shape().into();
            return Err(CopyError::ScalesShape { expected: self.grid.to_vec(), actual });
        }
        Ok(layout.clone().reshape(&self.grid)?)
    }

    /// The blocks that have values with these indices.
    pub(crate) fn touched(&self, ranges: &[Range<usize>]) -> Ranges {
        let axes = ranges.iter().zip(&self.block);
        axes.map(|(range, &extent)| range.start / extent..range.end.div_ceil(extent)).collect()
    }

    /// The indices of the elements that store the values with these.
    pub(crate) fn storing(&self, ranges: &[Range<usize>]) -> Ranges {
        let mut ranges = Ranges::from(ranges);
        if let Some(last) = ranges.last_mut().filter(|_| self.is_paired()) {
            *last = last.start / 2..last.end / 2;
        }
        ranges
    }

    /// Cuts the values with these indices, which are not none, into regions.
    pub(crate) fn regions(&self, ranges: &[Range<usize>]) -> Vec<Region> {
        let mut regions = vec![Region::default()];
        for (range, &extent) in ranges.iter().zip(&self.block) {
            let first_edge = range.start.next_multiple_of(extent).min(range.end);
            let edges =
                [range.start, first_edge, (range.end / extent * extent).max(first_edge), range.end];
            let cuts = edges.windows(2).filter(|edge| edge[0] < edge[1]).map(|edge| {
                let len = extent.min(edge[1] - edge[0]);
                let block = edge[0] / extent - range.start / extent;
                Cut { start: edge[0] - range.start, block, count: (edge[1] - edge[0]) / len, len }
            });
            let with = |cut| {
                regions
                    .iter()
                    .map(move |Region(cuts)| Region(cuts.iter().copied().chain([cut]).collect()))
            };
            regions = cuts.flat_map(with).collect();
        }
        regions
    }
}

/// Along one axis, `count` blocks of `len` values, from the value `start` and the block `block`.
#[derive(Clone, Copy)]
struct Cut {
    start: usize,
    block: usize,
    count: usize,
    len: usize,
}

/// Blocks of one size. With an axis for the blocks and one within them in the place of each, their
/// scales broadcast, and so one copy applies them.
#[derive(Default)]
pub struct Region(PerAxis<Cut>);

impl Region {
    /// `steps` gives a cut's start, its step between blocks and its step within one.
    fn layout(&self, whole: &Layout, steps: impl Fn(Cut) -> [usize; 3]) -> Layout {
        let mut shape = PerAxis::new();
        let mut strides = PerAxis::new();
        let mut offset = whole.offset();
        for (&cut, &stride) in self.0.iter().zip(whole.strides()) {
            let [start, between, within] =
                steps(cut).map(|step| (step as isize).wrapping_mul(stride));
            offset = offset.wrapping_add_signed(start);
            for (len, stride) in [(cut.count, between), (cut.len, within)] {
                if len > 1 {
                    shape.push(len);
                    strides.push(stride);
                }
            }
        }
        Layout::new(shape, strides, offset).expect("a region lies inside what it was cut from")
    }

    /// Its part of the values that it was cut from.
    pub fn values(&self, whole: &Layout) -> Layout {
        self.layout(whole, |cut| [cut.start, cut.len, 1])
    }

    /// Where the scale of each of its values lies, among those of the blocks that were touched.
    pub fn scales(&self, touched: &Layout) -> Layout {
        self.layout(touched, |cut| [cut.block, 1, 0])
    }

    /// The cast that applies the factors of its blocks.
    pub fn cast(&self, from: DType, to: DType, factors: &Factors, role: Role) -> Cast {
        let layout = self.scales(&factors.layout);
        block_cast(from, to, &factors.with_layout(layout).expect("its blocks were touched"), role)
    }
}

/// What is done with the number that each block has.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Role {
    Divisor,
    Multiplier,
    Addend,
}

/// The cast that applies a number for each block.
pub fn block_cast(from: DType, to: DType, numbers: &Factors, role: Role) -> Cast {
    let divides = role == Role::Divisor;
    let factors = match role {
        Role::Addend => [numbers.all(1.0), numbers.clone()],
        _ => [numbers.clone(), numbers.all(-0.0)],
    };
    Cast {
        // The product of a stored value and an `f32` scale is exact in an `f64`.
        working: if is_wide_integer(to) { DType::F64 } else { DType::F32 },
        scaling: Some(Box::new(Scaling { factors, divides })),
        rounds: is_integer(to),
        saturates: (divides && !is_integer(to)).then_some(true),
        ..Cast::plain(from, to)
    }
}

/// The row-major layout of what has these indices.
pub fn packed_part(ranges: &[Range<usize>]) -> Layout {
    Layout::row_major(PerAxis::from_iter(ranges.iter().map(Range::len)))
        .expect("it is part of a shape")
}
