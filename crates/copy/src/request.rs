//! One checked copy. Every entry builds a [`Request`], and every back end takes one.

use std::iter::repeat;
use std::ops::Range;

use restride_dtype::{DType, DTypeError, Kind};
use restride_layout::{Layout, LayoutError};

use crate::conversion::{Conversion, Rule};
use crate::error::Result;
use crate::nest::{Nest, Sizes};
use crate::scaling::Scaling;

/// A change of the bytes of each element.
#[derive(Clone, Debug)]
pub struct Cast {
    pub from: DType,
    pub to: DType,
    pub scaling: Option<Box<Scaling>>,
}

impl Cast {
    /// The cast of the part of the destination that has these indices.
    pub fn part(&self, ranges: &[Range<usize>]) -> Self {
        let scaling = self.scaling.as_ref().map(|scaling| Box::new(scaling.part(ranges)));
        Self { scaling, ..*self }
    }

    /// Whether an element's result depends on its index.
    pub fn is_per_axis(&self) -> bool {
        self.scaling.as_ref().is_some_and(|scaling| scaling.axis.is_some())
    }
}

/// A source that broadcasts to a destination, and what happens to the elements on their way.
///
/// It holds no addresses. Whoever runs it vouches that `dst` reaches no element twice.
#[derive(Clone, Debug)]
pub struct Request<'a> {
    pub src: &'a Layout,
    pub dst: &'a Layout,
    pub sizes: Sizes,
    /// `None` if the bytes move as they are.
    pub cast: Option<Cast>,
    /// The pair of types, if a pass over the source must first show that no value changes.
    pub checked: Option<(DType, DType)>,
}

/// As in NumPy's `copyto`, the source may also have extra leading axes of length 1.
#[inline]
pub fn check_broadcast(src: &Layout, dst: &Layout) -> Result<()> {
    let mut lens = src.shape().iter().rev().zip(dst.shape().iter().rev().chain(repeat(&1)));
    if lens.all(|(from, to)| from == to || *from == 1) {
        return Ok(());
    }
    let from = src.shape().to_vec();
    Err(LayoutError::NotBroadcastable { from, to: dst.shape().to_vec() }.into())
}

impl<'a> Request<'a> {
    /// A copy of elements of `size` bytes.
    #[inline]
    pub fn moving(src: &'a Layout, dst: &'a Layout, size: usize) -> Result<Self> {
        check_broadcast(src, dst)?;
        Ok(Self { src, dst, sizes: Sizes::both(size), cast: None, checked: None })
    }

    /// A copy from one type to another, or to the same.
    #[inline]
    pub fn converting(
        (src, from): (&'a Layout, DType),
        (dst, to): (&'a Layout, DType),
        Conversion(rule): &Conversion,
    ) -> Result<Self> {
        if !from.can_cast(to) {
            return Err(DTypeError::Unconvertible { from, to }.into());
        }
        let scaling = match rule {
            Rule::Affine { .. } => Scaling::new(rule, from, to, dst)?.map(Box::new),
            _ => None,
        };
        check_broadcast(src, dst)?;
        let changes_bytes = scaling.is_some() || !keeps_bytes(from, to);
        let checked = matches!(rule, Rule::Checked) && from != to && !dst.is_empty();
        Ok(Self {
            src,
            dst,
            sizes: Sizes { src: from.size(), dst: to.size() },
            cast: changes_bytes.then_some(Cast { from, to, scaling }),
            checked: checked.then_some((from, to)),
        })
    }

    /// Whether the destination's axes interleave, so that an address does not tell which scale it
    /// takes. Such a copy goes through a temporary.
    #[inline]
    pub fn hides_indices(&self) -> bool {
        self.cast.as_ref().is_some_and(Cast::is_per_axis) && !self.dst.is_nested()
    }

    /// The copy as two, by way of a temporary with this layout. Only the first converts.
    pub fn through<'b>(&'b self, temporary: &'b Layout) -> [Request<'b>; 2] {
        let sizes = Sizes::both(self.sizes.dst);
        let second = Request { src: temporary, dst: self.dst, sizes, cast: None, checked: None };
        [Request { dst: temporary, ..self.clone() }, second]
    }

    #[inline]
    pub fn nest(&self) -> Nest {
        match self.cast {
            Some(_) => Nest::converting(self.src, self.dst, self.sizes),
            None => Nest::moving(self.src, self.dst, self.sizes.src),
        }
    }
}

/// Integers wrap, so those of one size differ only in how they are read.
#[inline]
fn keeps_bytes(from: DType, to: DType) -> bool {
    let is_integer = |dtype: DType| matches!(dtype.kind(), Kind::Signed | Kind::Unsigned);
    from == to || is_integer(from) && is_integer(to) && from.size() == to.size()
}
