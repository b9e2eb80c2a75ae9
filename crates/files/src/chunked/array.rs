//! The two ends of a copy.

use std::fmt;
use std::ops::Range;

use restride_tensor::Result;
use restride_tensor::copy::ByteOrder;
use restride_tensor::dtype::DType;
use restride_tensor::layout::Layout;

use super::buffer::BoxBytes;

/// What an array is made of.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Element {
    /// A number, which can be converted.
    Number(DType, ByteOrder),
    /// This many bytes that can only be moved, such as a date or a record.
    Opaque(usize),
}

impl Element {
    /// How many bytes it has.
    pub fn size(self) -> usize {
        match self {
            Self::Number(dtype, _) => dtype.size(),
            Self::Opaque(size) => size,
        }
    }
}

impl From<DType> for Element {
    fn from(dtype: DType) -> Self {
        Self::Number(dtype, ByteOrder::NATIVE)
    }
}

impl fmt::Display for Element {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Number(dtype, _) => dtype.fmt(f),
            Self::Opaque(size) => write!(f, "{size} opaque bytes"),
        }
    }
}

/// The shape of an array, its elements, and how it is stored. The [module](super) has an example.
#[derive(Clone, Debug)]
pub struct Description {
    pub(super) layout: Layout,
    pub(super) element: Element,
    pub(super) chunks: Option<Vec<usize>>,
}

impl Description {
    /// An array that is stored in one piece, so that long runs are quickest to read and write.
    ///
    /// The strides of `layout` give only the order of the axes. The bytes of a box have no gaps, and
    /// have their axes in that order.
    pub fn new(layout: Layout, element: impl Into<Element>) -> Self {
        Self { layout, element: element.into(), chunks: None }
    }

    /// Says that the array is stored in chunks of this shape, which are read and written whole.
    #[must_use]
    pub fn with_chunks(self, chunks: impl AsRef<[usize]>) -> Self {
        Self { chunks: Some(chunks.as_ref().into()), ..self }
    }

    /// The array's shape, and the order of its axes.
    pub fn layout(&self) -> &Layout {
        &self.layout
    }

    /// What the array is made of.
    pub fn element(&self) -> Element {
        self.element
    }
}

/// An array whose boxes can be read. The [module](super) has an example.
pub trait Source: Send {
    /// Fills `bytes` with the elements that have these indices.
    ///
    /// # Errors
    /// Any error stops the copy, which returns it.
    fn read(&mut self, ranges: &[Range<usize>], bytes: &mut BoxBytes<'_>) -> Result<()>;

    /// Whether only the thread that runs the plan may read it, as when that may hold a library's lock.
    fn needs_calling_thread(&self) -> bool {
        false
    }
}

/// An array whose boxes can be written. The [module](super) has an example.
pub trait Destination: Send {
    /// Stores `bytes` as the elements that have these indices. Each element is written once.
    ///
    /// # Errors
    /// Any error stops the copy, which returns it.
    fn write(&mut self, ranges: &[Range<usize>], bytes: &BoxBytes<'_>) -> Result<()>;

    /// Whether only the thread that runs the plan may write it, as when that may hold a library's lock.
    fn needs_calling_thread(&self) -> bool {
        false
    }
}
