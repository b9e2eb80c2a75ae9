//! The requests of copies that know their element types.

use restride_dtype::DType;
use restride_layout::Layout;

use crate::error::Result;
use crate::request::cast::Cast;
use crate::request::conversion::Conversion;
use crate::request::copy::{Request, check_broadcast};
use crate::request::encoding::Encoding;
use crate::request::nest::Sizes;
use crate::request::operand::{RawDestination, RawSource};

impl<'a> Request<'a> {
    /// A copy from one type to another, or to the same.
    #[inline]
    pub fn converting(
        src: (&'a Layout, DType),
        dst: (&'a Layout, DType),
        conversion: &Conversion,
    ) -> Result<Self> {
        Self::encoded(src, dst, [Encoding::NATIVE; 2], conversion)
    }

    /// A copy between two operands on the host.
    #[inline]
    pub fn between(
        src: RawSource<'a>,
        dst: RawDestination<'a>,
        conversion: &Conversion,
    ) -> Result<Self> {
        let encodings = [src.encoding, dst.encoding];
        Self::encoded((src.layout, src.dtype), (dst.layout, dst.dtype), encodings, conversion)
    }

    #[inline]
    pub fn encoded(
        (src, from): (&'a Layout, DType),
        (dst, to): (&'a Layout, DType),
        encodings: [Encoding; 2],
        conversion: &Conversion,
    ) -> Result<Self> {
        let cast = Cast::new(from, to, conversion, dst.shape())?;
        check_broadcast(src, dst)?;
        let check = conversion.check(from, to).filter(|_| !dst.is_empty());
        Ok(Self {
            checked: check.map(|check| (from, check)),
            ..Self::casting(src, dst, encodings, cast)
        })
    }

    /// A copy whose shapes, and those of whose scales, are known to fit.
    #[inline]
    pub fn casting(src: &'a Layout, dst: &'a Layout, encodings: [Encoding; 2], cast: Cast) -> Self {
        let sizes = Sizes { src: cast.from.size(), dst: cast.to.size() };
        let cast = cast.between(encodings.map(|encoding| encoding.is_swapped));
        Self { src, dst, sizes, encodings, cast, checked: None }
    }
}
