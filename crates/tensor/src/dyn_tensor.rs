use std::sync::Arc;

use restride_copy::Encoding;
use restride_dtype::DType;
use restride_layout::{Layout, LayoutOps, LayoutSlot, RepeatOps, RepeatSlot};
use restride_storage::{Buffer, UninitBuffer};

use crate::memory::{Home, Memory, Storage, byte_len};
use crate::{Device, DynView, DynViewMut, Error, Result};

/// An owning tensor whose element type and device are run-time values.
///
/// Clones and view operations share storage. A write copies it first if anything else can see it.
/// View operations come from [`LayoutOps`] and [`RepeatOps`], and copies from
/// [`TensorOps`](crate::TensorOps).
//
// T1. The layout, counted from `shift`, lies inside the storage. L3 makes view operations keep this.
// T2. Storage that is not shared is written only through the one tensor that holds it.
#[derive(Clone)]
pub struct DynTensor {
    pub(crate) storage: Arc<Storage>,
    pub(crate) layout: Layout,
    pub(crate) dtype: DType,
    /// Bytes before the layout's base, left by reinterpreting. Always 0 on a device.
    pub(crate) shift: usize,
}

impl DynTensor {
    /// The caller sees to T1.
    pub(crate) fn new(storage: Storage, layout: Layout, dtype: DType) -> Self {
        Self { storage: Arc::new(storage), layout, dtype, shift: 0 }
    }

    /// Views a host buffer, which need not be aligned, through any layout.
    ///
    /// ```
    /// use restride_tensor::dtype::DType;
    /// use restride_tensor::layout::Layout;
    /// use restride_tensor::storage::Buffer;
    /// use restride_tensor::DynTensor;
    ///
    /// let bytes = Buffer::from_owner(7u16.to_ne_bytes());
    /// assert_eq!(DynTensor::from_buffer(bytes, Layout::row_major([1])?, DType::U16)?.item::<u16>()?, 7);
    /// # Ok::<(), restride_tensor::Error>(())
    /// ```
    ///
    /// # Errors
    /// If an element would lie outside the buffer.
    pub fn from_buffer(buffer: Buffer, layout: Layout, dtype: DType) -> Result<Self> {
        layout.check_fits(buffer.len() / dtype.size())?;
        Ok(Self::new(Storage::Host(buffer), layout, dtype))
    }

    /// Allocates a contiguous tensor, and publishes it only once `fill` has succeeded.
    ///
    /// # Safety
    /// `layout` is packed. `fill` reads no element before writing it, and writes all if it succeeds.
    pub(crate) unsafe fn build(
        home: Home,
        layout: Layout,
        dtype: DType,
        fill: impl FnOnce(DynViewMut<'_>) -> Result<()>,
    ) -> Result<Self> {
        let len = byte_len(&layout, dtype)?;
        let view = |memory| {
            DynViewMut(DynView {
                memory,
                layout: layout.clone(),
                dtype,
                encoding: Encoding::NATIVE,
            })
        };
        let storage = match home {
            Home::Host(allocator) => {
                let mut buffer = UninitBuffer::new(len, allocator)?;
                let base = buffer.as_bytes_mut().as_mut_ptr().cast();
                fill(view(Memory::Host { base, gaps_readable: false, allocator: None }))?;
                // SAFETY: the caller's contract.
                Storage::Host(unsafe { buffer.assume_init() })
            }
            Home::Device(device) => {
                // SAFETY: the caller's contract.
                let buffer = unsafe { device.allocate(len, false) }?;
                fill(view(Memory::Device(&*buffer)))?;
                Storage::Device(buffer)
            }
        };
        Ok(Self::new(storage, layout, dtype))
    }

    pub(crate) fn memory(&self) -> Memory<'_> {
        match &*self.storage {
            Storage::Host(buffer) => {
                let base = buffer.as_ptr().wrapping_add(self.shift);
                Memory::Host { base, gaps_readable: true, allocator: buffer.allocator() }
            }
            Storage::Device(buffer) => Memory::Device(&**buffer),
        }
    }

    /// The type of the elements.
    ///
    /// ```
    /// use restride_tensor::dtype::DType;
    /// use restride_tensor::{DynTensor, Tensor};
    ///
    /// assert_eq!(DynTensor::from(Tensor::scalar(1.0f32)).dtype(), DType::F32);
    /// ```
    #[inline]
    pub fn dtype(&self) -> DType {
        self.dtype
    }

    /// Where the elements live.
    ///
    /// ```
    /// use restride_tensor::dtype::DType;
    /// use restride_tensor::{Device, DynTensor};
    ///
    /// assert_eq!(DynTensor::zeros([2], DType::U8)?.device(), Device::Cpu);
    /// # Ok::<(), restride_tensor::Error>(())
    /// ```
    pub fn device(&self) -> Device {
        self.memory().home().device()
    }

    /// The address that the layout's offsets count from, on the host. It may be unaligned.
    ///
    /// Write through it only where [`write_through`](Self::write_through) would be allowed.
    ///
    /// ```
    /// use restride_tensor::dtype::DType;
    /// use restride_tensor::layout::LayoutOps;
    /// use restride_tensor::DynTensor;
    ///
    /// let tensor = DynTensor::zeros([2], DType::U8)?;
    /// assert_eq!(tensor.clone().flip(0)?.base_ptr(), tensor.base_ptr());
    /// # Ok::<(), restride_tensor::Error>(())
    /// ```
    pub fn base_ptr(&self) -> Option<*mut u8> {
        match self.memory() {
            Memory::Host { base, .. } => Some(base),
            Memory::Device(_) => None,
        }
    }

    /// Whether the storage may be written in place. If not, [`view_mut`](Self::view_mut) copies it.
    ///
    /// ```
    /// use restride_tensor::dtype::DType;
    /// use restride_tensor::layout::Layout;
    /// use restride_tensor::storage::Buffer;
    /// use restride_tensor::DynTensor;
    ///
    /// let text = Buffer::from_owner("ab");
    /// assert!(!DynTensor::from_buffer(text, Layout::row_major([2])?, DType::U8)?.is_writable());
    /// # Ok::<(), restride_tensor::Error>(())
    /// ```
    pub fn is_writable(&self) -> bool {
        self.storage.is_writable()
    }

    /// Whether others may write the storage: it was imported, or [shared](Self::into_shared).
    ///
    /// ```
    /// use restride_tensor::dtype::DType;
    /// use restride_tensor::DynTensor;
    ///
    /// assert!(!DynTensor::zeros([2], DType::U8)?.is_shared());
    /// # Ok::<(), restride_tensor::Error>(())
    /// ```
    pub fn is_shared(&self) -> bool {
        self.storage.is_shared()
    }

    /// Borrows the elements as the source of a copy.
    ///
    /// ```
    /// use restride_tensor::dtype::DType;
    /// use restride_tensor::layout::{LayoutOps, s};
    /// use restride_tensor::{DynTensor, TensorOps};
    ///
    /// let matrix = DynTensor::ones([2, 3], DType::U8)?;
    /// assert_eq!(matrix.view().slice(s![0])?.cast::<f32>()?.shape(), [3]);
    /// # Ok::<(), restride_tensor::Error>(())
    /// ```
    #[inline]
    pub fn view(&self) -> DynView<'_> {
        DynView {
            memory: self.memory(),
            layout: self.layout.clone(),
            dtype: self.dtype,
            encoding: Encoding::NATIVE,
        }
    }

    /// Borrows the elements for writing in place, so that every tensor and framework that shares
    /// the storage sees the change. The source of a write may then overlap its destination.
    ///
    /// ```
    /// use restride_tensor::dtype::DType;
    /// use restride_tensor::DynTensor;
    ///
    /// let tensor = DynTensor::zeros([2], DType::U8)?.into_shared()?;
    /// let alias = tensor.clone();
    /// // SAFETY: nothing borrows the elements, and no other thread has them.
    /// unsafe { tensor.write_through() }?.fill(7)?;
    /// assert_eq!(alias.to_vec_as::<u8>()?, [7, 7]);
    /// # Ok::<(), restride_tensor::Error>(())
    /// ```
    ///
    /// # Errors
    /// If the storage is read-only, or the layout repeats elements.
    ///
    /// # Safety
    /// While the view lives, no reference to these elements may exist, and no other thread may
    /// read or write them. References are never made to storage that [is shared](Self::is_shared),
    /// except by [`Tensor::from_dyn_unchecked`](crate::Tensor::from_dyn_unchecked).
    pub unsafe fn write_through(&self) -> Result<DynViewMut<'_>> {
        if !self.is_writable() {
            return Err(Error::ReadOnly);
        }
        self.layout.check_disjoint()?;
        Ok(DynViewMut(self.view()))
    }

    /// Views the bytes as another type. A change of size changes the length of the last axis.
    ///
    /// ```
    /// use restride_tensor::dtype::DType;
    /// use restride_tensor::layout::LayoutOps;
    /// use restride_tensor::DynTensor;
    ///
    /// assert_eq!(DynTensor::zeros([2, 3], DType::F32)?.reinterpret(DType::U8)?.shape(), [2, 12]);
    /// # Ok::<(), restride_tensor::Error>(())
    /// ```
    ///
    /// # Errors
    /// As [`Layout::reinterpreted`] says, or on a device if the elements would be misaligned.
    pub fn reinterpret(self, dtype: DType) -> Result<Self> {
        let (layout, shift) = self.layout.reinterpreted(self.dtype.size(), dtype.size())?;
        if shift != 0 && self.base_ptr().is_none() {
            let address = self.layout.offset() * self.dtype.size();
            return Err(
                restride_view::ViewError::Misaligned { address, alignment: dtype.size() }.into()
            );
        }
        Ok(Self { layout, dtype, shift: self.shift + shift, ..self })
    }
}

impl LayoutOps for DynTensor {
    #[inline]
    fn layout(&self) -> &Layout {
        &self.layout
    }

    #[inline]
    fn layout_slot(&mut self) -> LayoutSlot<'_> {
        LayoutSlot::new(&mut self.layout)
    }
}

impl RepeatOps for DynTensor {
    #[inline]
    fn repeat_slot(&mut self) -> RepeatSlot<'_> {
        RepeatSlot::new(&mut self.layout)
    }
}
