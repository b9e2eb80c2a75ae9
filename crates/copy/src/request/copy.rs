//! One checked copy. Every entry builds a [`Request`], and every back end takes one.

use std::iter::repeat;
use std::ops::Range;

use restride_layout::{Layout, LayoutError, Order};

use crate::error::Result;
use crate::request::cast::Cast;
use crate::request::encoding::Encoding;
use crate::request::nest::{Nest, Offset, Sizes};

/// A source that broadcasts to a destination, and what happens to the elements on their way.
///
/// It holds no addresses. Whoever runs it vouches that `dst` reaches no byte twice.
#[derive(Clone, Debug)]
pub struct Request<'a> {
    pub src: &'a Layout,
    pub dst: &'a Layout,
    pub sizes: Sizes,
    /// Of the source and of the destination. Any swap that they need is in the cast.
    pub encodings: [Encoding; 2],
    /// `None` if the bytes move as they are.
    pub cast: Option<Cast>,
    /// The source's type, and what a first pass must show of its values.
    #[cfg(feature = "convert")]
    pub checked: Option<(restride_dtype::DType, super::conversion::Check)>,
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
    /// A copy between native sides whose shapes are known to fit.
    #[inline]
    pub fn unchecked(src: &'a Layout, dst: &'a Layout, sizes: Sizes, cast: Option<Cast>) -> Self {
        Self {
            src,
            dst,
            sizes,
            encodings: [Encoding::NATIVE; 2],
            cast,
            #[cfg(feature = "convert")]
            checked: None,
        }
    }

    /// A copy of elements of `size` bytes.
    #[inline]
    pub fn moving(src: &'a Layout, dst: &'a Layout, size: usize) -> Result<Self> {
        check_broadcast(src, dst)?;
        Ok(Self::unchecked(src, dst, Sizes::both(size), None))
    }

    /// The bytes that a stride of 1 covers on each side.
    #[inline]
    pub fn units(&self) -> Sizes {
        let [src, dst] = self.encodings;
        Sizes { src: src.unit(self.sizes.src), dst: dst.unit(self.sizes.dst) }
    }

    /// The bytes that the source spans, and those that the destination does.
    #[inline]
    pub fn spans(&self) -> [Range<usize>; 2] {
        let [src, dst] = self.encodings;
        [src.bytes(self.src, self.sizes.src), dst.bytes(self.dst, self.sizes.dst)]
    }

    /// The copy as two, by way of a temporary with this layout. Only the first converts.
    pub fn through<'b>(&'b self, temporary: &'b Layout) -> [Request<'b>; 2] {
        let [src, dst] = self.encodings;
        let between = Encoding { counts_bytes: false, ..dst };
        let second = Request::unchecked(temporary, self.dst, Sizes::both(self.sizes.dst), None);
        [
            Request { dst: temporary, encodings: [src, between], ..self.clone() },
            Request { encodings: [between, dst], ..second },
        ]
    }

    /// Where the copy starts and its bytes, if it moves them as they are between row-major sides.
    #[inline]
    pub fn as_run(&self) -> Option<(Offset, usize)> {
        let Self { src, dst, sizes, .. } = *self;
        let is_run = self.cast.is_none()
            && self.units() == sizes
            && src.len() == dst.len()
            && !dst.is_empty()
            && src.is_contiguous(Order::RowMajor)
            && dst.is_contiguous(Order::RowMajor);
        let start = |layout: &Layout| (layout.offset() * sizes.src) as isize;
        is_run.then(|| (Offset { src: start(src), dst: start(dst) }, dst.len() * sizes.src))
    }

    #[inline]
    pub fn nest(&self) -> Nest {
        let mut nest = Nest::new(self.src, self.dst, self.sizes, self.units());
        if self.cast.is_none() {
            nest.sizes = Sizes::both(1);
        }
        nest
    }
}
