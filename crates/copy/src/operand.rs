//! The two sides of a copy on the host: pointers, layouts and types.

use restride_dtype::DType;
use restride_layout::Layout;

/// Elements to read, which may be unaligned, foreign, or written by someone else meanwhile.
#[derive(Clone, Copy, Debug)]
pub struct RawSource<'a> {
    pub(crate) base: *const u8,
    pub(crate) layout: &'a Layout,
    pub(crate) dtype: DType,
    pub(crate) gaps_readable: bool,
}

impl<'a> RawSource<'a> {
    /// The elements that `layout` places after `base`.
    #[inline]
    pub fn new(base: *const u8, layout: &'a Layout, dtype: DType) -> Self {
        Self { base, layout, dtype, gaps_readable: false }
    }

    /// Says whether the whole span may be read. That makes steps and dropped channels faster.
    #[inline]
    #[must_use]
    pub fn with_gaps_readable(self, gaps_readable: bool) -> Self {
        Self { gaps_readable, ..self }
    }
}

/// Elements to write, which may be unaligned or uninitialised.
#[derive(Clone, Copy, Debug)]
pub struct RawDestination<'a> {
    pub(crate) base: *mut u8,
    pub(crate) layout: &'a Layout,
    pub(crate) dtype: DType,
}

impl<'a> RawDestination<'a> {
    /// The elements that `layout` places after `base`.
    #[inline]
    pub fn new(base: *mut u8, layout: &'a Layout, dtype: DType) -> Self {
        Self { base, layout, dtype }
    }
}
