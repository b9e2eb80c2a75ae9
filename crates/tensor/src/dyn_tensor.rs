use std::sync::Arc;

use restride_copy::{Conversion, Encoding};
use restride_dtype::{DType, Scalar};
use restride_layout::{Layout, LayoutOps, LayoutSlot, Order, RepeatOps, RepeatSlot};
use restride_storage::{Buffer, UninitBuffer};
use restride_view::View;

use crate::memory::{Home, Memory, Storage, byte_len};
use crate::{Device, DynView, DynViewMut, Error, Result, TensorOps};

/// An owning tensor whose element type and device are run-time values.
///
/// Clones and view operations share storage. A write copies it first if anything else can see it.
/// View operations come from [`LayoutOps`] and [`RepeatOps`], and copies from [`TensorOps`].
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

    /// A new contiguous tensor with the converted elements of `src`.
    pub(crate) fn copy_of(
        src: &DynView<'_>,
        home: Home,
        order: Order,
        dtype: DType,
        conversion: &Conversion,
    ) -> Result<Self> {
        // SAFETY: a copy writes every element of its destination.
        unsafe {
            Self::build(home, src.layout.packed(order), dtype, |mut dst| {
                dst.convert_from(src, conversion)
            })
        }
    }

    fn duplicate(&self, home: Home, order: Order) -> Result<Self> {
        Self::copy_of(&self.view(), home, order, self.dtype, &Conversion::plain())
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
    #[inline]
    pub fn dtype(&self) -> DType {
        self.dtype
    }

    /// Where the elements live.
    pub fn device(&self) -> Device {
        self.memory().home().device()
    }

    /// The address that the layout's offsets count from, on the host. It may be unaligned.
    ///
    /// Write through it only where [`write_through`](Self::write_through) would be allowed.
    pub fn base_ptr(&self) -> Option<*mut u8> {
        match self.memory() {
            Memory::Host { base, .. } => Some(base),
            Memory::Device(_) => None,
        }
    }

    /// Whether the storage may be written in place. If not, [`view_mut`](Self::view_mut) copies it.
    pub fn is_writable(&self) -> bool {
        self.storage.is_writable()
    }

    /// Whether others may write the storage: it was imported, or [shared](Self::into_shared).
    pub fn is_shared(&self) -> bool {
        self.storage.is_shared()
    }

    /// Borrows the elements as the source of a copy.
    #[inline]
    pub fn view(&self) -> DynView<'_> {
        DynView {
            memory: self.memory(),
            layout: self.layout.clone(),
            dtype: self.dtype,
            encoding: Encoding::NATIVE,
        }
    }

    /// Borrows the elements for writing.
    ///
    /// They are first copied to new row-major storage if anything else could see the write, if
    /// they are read-only, or if the layout repeats them.
    ///
    /// # Errors
    /// If that copy fails.
    pub fn view_mut(&mut self) -> Result<DynViewMut<'_>> {
        let exclusive = Arc::get_mut(&mut self.storage)
            .is_some_and(|own| own.is_writable() && !own.is_shared());
        if !exclusive || self.layout.may_overlap() {
            *self = self.to_tensor()?;
        }
        Ok(DynViewMut(self.view()))
    }

    /// Borrows the elements for writing in place, so that every tensor and framework that shares
    /// the storage sees the change. The source of a write may then overlap its destination.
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

    /// Gives up copy on write for the storage, so that any number of writable exports can share it.
    ///
    /// It is copied first if another tensor holds it too. Read-only storage stays as it is.
    ///
    /// # Errors
    /// If that copy fails.
    pub fn into_shared(mut self) -> Result<Self> {
        if self.is_shared() || !self.is_writable() {
            return Ok(self);
        }
        match Arc::get_mut(&mut self.storage) {
            Some(storage) => storage.share(),
            None => return self.to_tensor()?.into_shared(),
        }
        Ok(self)
    }

    /// A contiguous tensor in this order. It shares the storage if that already is one.
    ///
    /// # Errors
    /// If the copy fails.
    pub fn to_contiguous(&self, order: Order) -> Result<Self> {
        if self.is_contiguous(order) {
            Ok(self.clone())
        } else {
            self.duplicate(self.memory().home(), order)
        }
    }

    /// The tensor on `device`. It shares the storage if it is there already, and otherwise moves
    /// only its own elements, into row-major order.
    ///
    /// # Errors
    /// If the device has no room, or the transfer fails.
    pub fn to(&self, device: &Device) -> Result<Self> {
        if self.device() == *device {
            Ok(self.clone())
        } else {
            self.duplicate(device.into(), Order::RowMajor)
        }
    }

    /// A new row-major tensor of `dtype` on `device`, converted on its way there.
    ///
    /// # Errors
    /// If the conversion is refused, the device has no room, or the transfer fails.
    pub fn convert_on(
        &self,
        device: &Device,
        dtype: DType,
        conversion: &Conversion,
    ) -> Result<Self> {
        self.view().convert_on(device, dtype, conversion)
    }

    /// The same bytes as another type. A change of size changes the length of the last axis.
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

    /// The elements in row-major order, converted to `U`.
    ///
    /// # Errors
    /// If there is not enough memory, or the rules forbid the pair of types.
    pub fn to_vec_as<U: Scalar>(&self) -> Result<Vec<U>> {
        match self.view().on_host() {
            // SAFETY: T1.
            Some(src) => Ok(unsafe { src.to_vec_as() }?),
            None => self.to(&Device::Cpu)?.to_vec_as(),
        }
    }

    /// The only element, converted to `U`.
    ///
    /// # Errors
    /// Unless there is exactly one element, and the rules allow the pair of types.
    pub fn item<U: Scalar>(&self) -> Result<U> {
        let mut item = [U::Element::default()];
        self.load(&mut item)?;
        Ok(U::from_element(item[0]))
    }

    /// Stores a flat slice into the elements in row-major order, converting by the plain rules.
    ///
    /// # Errors
    /// If the lengths differ, the rules forbid the pair of types, or copy on write fails.
    pub fn store<U: Scalar>(&mut self, src: &[U]) -> Result<()> {
        let (src, order) = (View::new(src, self.shape())?, Order::RowMajor);
        let exclusive = Arc::get_mut(&mut self.storage).is_some();
        if exclusive {
            return self.view_mut()?.cast_from(&src);
        }
        // Every element is replaced, so there is no need to copy the old ones first.
        *self = Self::copy_of(
            &src.into(),
            self.memory().home(),
            order,
            self.dtype,
            &Conversion::plain(),
        )?;
        Ok(())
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
