//! Byte order, and strides that are not whole elements.

use std::ops::Range;

use restride_layout::{Layout, LayoutError};

/// The order of the bytes of a number. Each half of a complex number is one number.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ByteOrder {
    /// The least significant byte first.
    Little,
    /// The most significant byte first, as in FITS and netCDF.
    Big,
}

impl ByteOrder {
    /// This processor's.
    pub const NATIVE: Self = if cfg!(target_endian = "big") { Self::Big } else { Self::Little };
}

/// How elements lie in memory that a file or another library has laid out.
///
/// A copy reads and writes any encoding in its one pass.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Encoding {
    pub(crate) is_swapped: bool,
    pub(crate) counts_bytes: bool,
}

impl Encoding {
    /// Native byte order and strides in elements, which a Rust slice has. This is the default.
    pub const NATIVE: Self = Self { is_swapped: false, counts_bytes: false };

    /// Numbers have this order of bytes.
    ///
    /// ```
    /// use restride_copy::{ByteOrder, Encoding};
    ///
    /// assert_eq!(Encoding::NATIVE.with_byte_order(ByteOrder::Big).byte_order(), ByteOrder::Big);
    /// ```
    #[must_use]
    #[inline]
    pub fn with_byte_order(self, order: ByteOrder) -> Self {
        Self { is_swapped: order != ByteOrder::NATIVE, ..self }
    }

    /// The layout's strides and offset count bytes and not elements, so that it can describe a
    /// field of packed records.
    ///
    /// ```
    /// use restride_copy::layout::Layout;
    /// use restride_copy::Encoding;
    ///
    /// let field = Layout::new([4], [5], 1)?; // a `u32` after a tag, in records of 5 bytes
    /// assert_eq!(Encoding::NATIVE.with_byte_strides().bytes(&field, 4), 1..20);
    /// # Ok::<(), restride_copy::CopyError>(())
    /// ```
    #[must_use]
    #[inline]
    pub const fn with_byte_strides(self) -> Self {
        Self { counts_bytes: true, ..self }
    }

    /// The order of the bytes of a number.
    ///
    /// ```
    /// use restride_copy::{ByteOrder, Encoding};
    ///
    /// assert_eq!(Encoding::NATIVE.byte_order(), ByteOrder::NATIVE);
    /// ```
    #[inline]
    pub fn byte_order(self) -> ByteOrder {
        if self.is_swapped == cfg!(target_endian = "big") {
            ByteOrder::Little
        } else {
            ByteOrder::Big
        }
    }

    /// The bytes that a stride of 1 covers, between elements of `size` bytes.
    #[inline]
    pub const fn unit(self, size: usize) -> usize {
        if self.counts_bytes { 1 } else { size }
    }

    /// The bytes from the start of a layout's lowest element to the end of its highest.
    ///
    /// It saturates, so a range that fits a buffer is exact.
    ///
    /// ```
    /// use restride_copy::layout::Layout;
    /// use restride_copy::Encoding;
    ///
    /// assert_eq!(Encoding::NATIVE.bytes(&Layout::new([2], [3], 1)?, 4), 4..20);
    /// # Ok::<(), restride_copy::CopyError>(())
    /// ```
    #[inline]
    pub fn bytes(self, layout: &Layout, size: usize) -> Range<usize> {
        let Range { start, end } = layout.span();
        let at = |offset: usize| offset.saturating_mul(self.unit(size));
        if end == 0 { 0..0 } else { at(start)..at(end - 1).saturating_add(size) }
    }

    /// Checks that no two elements of a layout have a byte in common.
    ///
    /// # Errors
    /// [`LayoutError::Overlapping`] if they may.
    #[inline]
    pub fn check_disjoint(self, layout: &Layout, size: usize) -> Result<(), LayoutError> {
        if !self.counts_bytes {
            return layout.check_disjoint();
        }
        let fused = layout.fused();
        let shape = [fused.shape(), &[size]].concat();
        Layout::from_strides(shape, [fused.strides(), &[1]].concat())?.check_disjoint()
    }
}
