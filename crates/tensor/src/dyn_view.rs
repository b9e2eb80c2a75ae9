//! Borrows of elements whose type and device are known only at run time.

use restride_copy::{Encoding, RawDestination, RawSource};
use restride_dtype::{DType, Element, Scalar};
use restride_layout::{Layout, LayoutError, LayoutOps, LayoutSlot, RepeatOps, RepeatSlot};
use restride_view::{View, ViewMut};

use crate::backend::OnDevice;
use crate::memory::Memory;
use crate::{Device, Result};

/// One side of a copy, as an engine takes it.
pub(crate) enum Side<'a, Raw> {
    Host(Raw),
    Device(OnDevice<'a>),
}

impl<Raw> Side<'_, Raw> {
    fn on_host(self) -> Option<Raw> {
        match self {
            Self::Host(raw) => Some(raw),
            Self::Device(_) => None,
        }
    }
}

/// Any tensor or view, borrowed as the source of a copy. [`as_dyn`](crate::TensorOps::as_dyn) makes one.
//
// Its elements are initialised and readable for `'a`, through raw pointers only: they may be
// unaligned, or shared with a foreign writer.
#[derive(Clone)]
pub struct DynView<'a> {
    pub(crate) memory: Memory<'a>,
    pub(crate) layout: Layout,
    pub(crate) dtype: DType,
    /// Always native on a device.
    pub(crate) encoding: Encoding,
}

// SAFETY: it stands for a `&[T]` of plain numbers, or a reference to storage that is `Sync`.
unsafe impl Send for DynView<'_> {}
// SAFETY: as above.
unsafe impl Sync for DynView<'_> {}

impl<'a> DynView<'a> {
    /// Views bytes as elements that a file or another library has laid out. They need no alignment.
    ///
    /// ```
    /// use restride_tensor::copy::{ByteOrder, Encoding};
    /// use restride_tensor::dtype::DType;
    /// use restride_tensor::layout::Layout;
    /// use restride_tensor::{DynView, TensorOps};
    ///
    /// let records = [b'a', 0, 1, b'b', 1, 0]; // a tag, and then a big-endian `u16`
    /// let encoding = Encoding::NATIVE.with_byte_order(ByteOrder::Big).with_byte_strides();
    /// let field = DynView::from_bytes(&records, Layout::new([2], [3], 1)?, DType::U16, encoding)?;
    /// assert_eq!(field.cast::<f32>()?.to_vec()?, [1.0, 256.0]);
    /// # Ok::<(), restride_tensor::Error>(())
    /// ```
    ///
    /// # Errors
    /// If an element would lie outside the bytes.
    pub fn from_bytes(
        bytes: &'a [u8],
        layout: Layout,
        dtype: DType,
        encoding: Encoding,
    ) -> Result<Self> {
        check_fits(&layout, dtype, encoding, bytes.len())?;
        // SAFETY: the slice holds the span.
        Ok(unsafe { Self::from_raw_parts(bytes.as_ptr(), layout, dtype, encoding) })
    }

    /// Views the elements that `layout` places after `base`, on the host.
    ///
    /// ```
    /// use restride_tensor::copy::Encoding;
    /// use restride_tensor::dtype::DType;
    /// use restride_tensor::layout::Layout;
    /// use restride_tensor::{DynView, TensorOps};
    ///
    /// let data = [1u8, 2];
    /// let line = Layout::row_major([2])?;
    /// // SAFETY: the elements lie in `data`, which outlives the view.
    /// let view = unsafe { DynView::from_raw_parts(data.as_ptr(), line, DType::U8, Encoding::NATIVE) };
    /// assert_eq!(view.cast::<f32>()?.to_vec()?, [1.0, 2.0]);
    /// # Ok::<(), restride_tensor::Error>(())
    /// ```
    ///
    /// # Safety
    /// For `'a`, all [bytes](Encoding::bytes) from the lowest element to the highest must be
    /// initialised, readable, and in one allocation with `base`. Others may write them.
    #[inline]
    pub unsafe fn from_raw_parts(
        base: *const u8,
        layout: Layout,
        dtype: DType,
        encoding: Encoding,
    ) -> Self {
        let memory = Memory::Host { base: base.cast_mut(), gaps_readable: true, allocator: None };
        Self { memory, layout, dtype, encoding }
    }
}

fn check_fits(layout: &Layout, dtype: DType, encoding: Encoding, len: usize) -> Result<()> {
    let span = encoding.bytes(layout, dtype.size());
    if span.end <= len { Ok(()) } else { Err(LayoutError::OutOfBuffer { span, len }.into()) }
}

impl DynView<'_> {
    /// How the elements are stored, and so what the strides count. Any copy of them is native.
    pub fn encoding(&self) -> Encoding {
        self.encoding
    }

    /// The type of the elements.
    pub fn dtype(&self) -> DType {
        self.dtype
    }

    /// Where the elements live.
    #[inline]
    pub fn device(&self) -> Device {
        self.memory.buffer().map_or(Device::Cpu, |buffer| buffer.device())
    }

    /// The view with each broadcast axis cut to one index.
    pub(crate) fn without_repeats(&self) -> Result<Self> {
        let mut repeated = (0..self.rank()).filter(|&axis| self.strides()[axis] == 0);
        Ok(repeated.try_fold(self.clone(), |view, axis| view.slice_axis(axis, ..1))?)
    }

    /// Whether the two may have bytes in common.
    pub(crate) fn meets(&self, other: &DynView<'_>) -> bool {
        let locate = |view: &DynView<'_>| {
            let (space, base) = match view.memory {
                Memory::Host { base, .. } => (0, base.addr()),
                Memory::Device(buffer) => buffer.origin(),
            };
            let span = view.encoding.bytes(&view.layout, view.dtype.size());
            (space, base + span.start, base + span.end)
        };
        let (space, start, end) = locate(self);
        let (other_space, other_start, other_end) = locate(other);
        space == other_space && start < other_end && other_start < end
    }

    /// The elements for the engine of the place where they live.
    #[inline]
    pub(crate) fn side(&self) -> Side<'_, RawSource<'_>> {
        let Self { layout, dtype, encoding, .. } = self;
        match self.memory {
            Memory::Host { base, gaps_readable, .. } => Side::Host(
                RawSource::new(base, layout, *dtype)
                    .with_encoding(*encoding)
                    .with_gaps_readable(gaps_readable),
            ),
            Memory::Device(buffer) => Side::Device(OnDevice { buffer, layout, dtype: *dtype }),
        }
    }

    pub(crate) fn on_host(&self) -> Option<RawSource<'_>> {
        self.side().on_host()
    }
}

impl<'a, T: Scalar> From<View<'a, T>> for DynView<'a> {
    fn from(view: View<'a, T>) -> Self {
        let base = view.base_ptr().cast_mut().cast();
        let gaps_readable = view.gaps_readable();
        let memory = Memory::Host { base, gaps_readable, allocator: None };
        Self {
            memory,
            layout: view.layout().clone(),
            dtype: T::Element::DTYPE,
            encoding: Encoding::NATIVE,
        }
    }
}

impl LayoutOps for DynView<'_> {
    fn layout(&self) -> &Layout {
        &self.layout
    }

    fn layout_slot(&mut self) -> LayoutSlot<'_> {
        LayoutSlot::new(&mut self.layout)
    }
}

impl RepeatOps for DynView<'_> {
    fn repeat_slot(&mut self) -> RepeatSlot<'_> {
        RepeatSlot::new(&mut self.layout)
    }
}

/// Elements borrowed as the destination of a copy, from [`DynTensor::view_mut`] or a [`ViewMut`].
///
/// The source of a write may be on any device, and is broadcast to this shape. A write that fails
/// has changed nothing.
///
/// [`DynTensor::view_mut`]: crate::DynTensor::view_mut
//
// Its elements are distinct, and writable with any bytes for `'a`. Inside this crate they may be
// uninitialised, while a new tensor is being filled.
#[derive(Debug)]
pub struct DynViewMut<'a>(pub(crate) DynView<'a>);

impl<'a> DynViewMut<'a> {
    /// Views bytes as elements to write, which need no alignment. The bytes between them are left
    /// alone.
    ///
    /// ```
    /// use restride_tensor::copy::{ByteOrder, Encoding};
    /// use restride_tensor::dtype::DType;
    /// use restride_tensor::layout::Layout;
    /// use restride_tensor::DynViewMut;
    ///
    /// let mut bytes = [0; 2];
    /// let big_endian = Encoding::NATIVE.with_byte_order(ByteOrder::Big);
    /// DynViewMut::from_bytes(&mut bytes, Layout::row_major([1])?, DType::U16, big_endian)?.fill(258)?;
    /// assert_eq!(bytes, [1, 2]);
    /// # Ok::<(), restride_tensor::Error>(())
    /// ```
    ///
    /// # Errors
    /// If an element would lie outside the bytes, or two share one.
    pub fn from_bytes(
        bytes: &'a mut [u8],
        layout: Layout,
        dtype: DType,
        encoding: Encoding,
    ) -> Result<Self> {
        check_fits(&layout, dtype, encoding, bytes.len())?;
        // SAFETY: the slice holds the span, and is ours alone.
        unsafe { Self::from_raw_parts(bytes.as_mut_ptr(), layout, dtype, encoding) }
    }

    /// Views the elements that `layout` places after `base`, on the host, for writing.
    ///
    /// ```
    /// use restride_tensor::copy::Encoding;
    /// use restride_tensor::dtype::DType;
    /// use restride_tensor::layout::Layout;
    /// use restride_tensor::DynViewMut;
    ///
    /// let mut data = [0u8; 2];
    /// let line = Layout::row_major([2])?;
    /// // SAFETY: the elements lie in `data`, which nothing else uses meanwhile.
    /// unsafe { DynViewMut::from_raw_parts(data.as_mut_ptr(), line, DType::U8, Encoding::NATIVE) }?.fill(7)?;
    /// assert_eq!(data, [7, 7]);
    /// # Ok::<(), restride_tensor::Error>(())
    /// ```
    ///
    /// # Errors
    /// If two elements share a byte.
    ///
    /// # Safety
    /// As for `DynView::from_raw_parts`. For `'a` the elements must also be writable with any
    /// bytes, and no reference to them may exist.
    #[inline]
    pub unsafe fn from_raw_parts(
        base: *mut u8,
        layout: Layout,
        dtype: DType,
        encoding: Encoding,
    ) -> Result<Self> {
        encoding.check_disjoint(&layout, dtype.size())?;
        // SAFETY: the caller's contract.
        Ok(Self(unsafe { DynView::from_raw_parts(base, layout, dtype, encoding) }))
    }
}

impl DynViewMut<'_> {
    /// The type of the elements.
    pub fn dtype(&self) -> DType {
        self.0.dtype
    }

    /// Where the elements live.
    pub fn device(&self) -> Device {
        self.0.device()
    }

    /// The elements for the engine of the place where they live.
    #[inline]
    pub(crate) fn side(&self) -> Side<'_, RawDestination<'_>> {
        let DynView { layout, dtype, encoding, .. } = &self.0;
        match self.0.memory {
            Memory::Host { base, .. } => {
                Side::Host(RawDestination::new(base, layout, *dtype).with_encoding(*encoding))
            }
            Memory::Device(buffer) => Side::Device(OnDevice { buffer, layout, dtype: *dtype }),
        }
    }

    pub(crate) fn on_host(&self) -> Option<RawDestination<'_>> {
        self.side().on_host()
    }

    /// Reborrows the view, so that it outlives an operation that consumes it.
    ///
    /// ```
    /// use restride_tensor::dtype::DType;
    /// use restride_tensor::layout::{LayoutOps, s};
    /// use restride_tensor::DynTensor;
    ///
    /// let mut tensor = DynTensor::zeros([3], DType::U8)?;
    /// let mut all = tensor.view_mut()?;
    /// all.view_mut().slice(s![..1])?.fill(1)?;
    /// all.slice(s![2..])?.fill(3)?;
    /// assert_eq!(tensor.to_vec_as::<u8>()?, [1, 0, 3]);
    /// # Ok::<(), restride_tensor::Error>(())
    /// ```
    pub fn view_mut(&mut self) -> DynViewMut<'_> {
        DynViewMut(self.0.clone())
    }
}

impl<'a, T: Element> From<ViewMut<'a, T>> for DynViewMut<'a> {
    fn from(mut view: ViewMut<'a, T>) -> Self {
        let memory = Memory::Host {
            base: view.base_mut_ptr().cast(),
            gaps_readable: false,
            allocator: None,
        };
        Self(DynView {
            memory,
            layout: view.layout().clone(),
            dtype: T::DTYPE,
            encoding: Encoding::NATIVE,
        })
    }
}

impl LayoutOps for DynViewMut<'_> {
    fn layout(&self) -> &Layout {
        &self.0.layout
    }

    fn layout_slot(&mut self) -> LayoutSlot<'_> {
        LayoutSlot::new(&mut self.0.layout)
    }
}
