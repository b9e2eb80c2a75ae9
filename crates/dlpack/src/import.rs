use std::ffi::c_void;
use std::ptr::NonNull;

use restride_dtype::DType;
use restride_layout::{Layout, MAX_RANK};
use smallvec::SmallVec;

use crate::abi::{DLDataType, DLDevice, DLDeviceType, DLTensor, FLAG_IS_COPIED, FLAG_READ_ONLY};
#[cfg(feature = "pyo3")]
use crate::python::Lender;
use crate::{DlpackError, Managed, Result, WorkStream};

/// A DLPack tensor whose metadata has been checked and copied, so that its producer cannot change it.
///
/// A tensor on any known device, and of any known type, can be inspected and passed on.
#[derive(Debug)]
pub struct Imported {
    owner: Managed,
    layout: Layout,
    data: *mut c_void,
    byte_offset: u64,
    device: DLDevice,
    dtype: DLDataType,
    flags: u64,
    pub(crate) stream: Option<isize>,
    pub(crate) work_stream: Option<WorkStream>,
    #[cfg(feature = "pyo3")]
    lender: Option<Lender>,
}

// SAFETY: the data pointer is only handed out, and the owner is `Send` and `Sync`.
unsafe impl Send for Imported {}
// SAFETY: as above.
unsafe impl Sync for Imported {}

/// # Safety
/// `values` points to `rank` integers, which need not be aligned.
#[inline]
unsafe fn read_axes<T: TryFrom<i64>>(
    values: *const i64,
    rank: usize,
    field: &'static str,
) -> Result<SmallVec<[T; 6]>> {
    let mut axes = SmallVec::new();
    for axis in 0..rank {
        // SAFETY: the caller's contract.
        let value = unsafe { values.add(axis).read_unaligned() };
        axes.push(
            T::try_from(value).map_err(|_| DlpackError::BadField { field, value: value.into() })?,
        );
    }
    Ok(axes)
}

/// CuPy 14 divides a stride in bytes by the element's size as if it were unsigned, so a negative one
/// arrives as 2^63 bytes or more. No real stride is that large, and multiplying back gives its sign.
#[inline]
fn restore_signs(strides: &mut [isize], tensor: &DLTensor) {
    let size = usize::from(tensor.dtype.bits / 8);
    let is_cupy_device = matches!(
        tensor.device.device_type,
        DLDeviceType::CUDA | DLDeviceType::CUDA_MANAGED | DLDeviceType::ROCM
    );
    if is_cupy_device && size.is_power_of_two() {
        for stride in strides {
            if let Some(bytes) = stride.cast_unsigned().checked_mul(size) {
                *stride = bytes.cast_signed() / size.cast_signed();
            }
        }
    }
}

/// # Safety
/// `shape` and `strides` are each null or hold `ndim` values.
#[inline]
pub(crate) unsafe fn read_layout(tensor: &DLTensor) -> Result<Layout> {
    let rank = usize::try_from(tensor.ndim).ok().filter(|&rank| rank <= MAX_RANK);
    let rank = rank.ok_or(DlpackError::BadField { field: "ndim", value: tensor.ndim.into() })?;
    if rank > 0 && tensor.shape.is_null() {
        return Err(DlpackError::NullPointer { field: "shape" });
    }
    // SAFETY: the caller's contract, and neither is read if it is null.
    unsafe {
        let shape = read_axes::<usize>(tensor.shape, rank, "an extent")?;
        Ok(match tensor.strides.is_null() {
            true => Layout::row_major(&shape)?,
            false => {
                let mut strides = read_axes::<isize>(tensor.strides, rank, "a stride")?;
                restore_signs(&mut strides, tensor);
                Layout::from_strides(&shape, &strides)?
            }
        })
    }
}

impl Imported {
    /// Validates a tensor. If that fails, its deleter is called.
    ///
    /// ```
    /// use restride_dlpack::dtype::DType;
    /// use restride_dlpack::layout::Layout;
    /// use restride_dlpack::{Imported, Managed};
    ///
    /// let imported = Imported::new(Managed::from_vec(vec![0u16; 6], Layout::row_major([2, 3])?)?)?;
    /// assert_eq!((imported.layout().shape(), imported.dtype()?), (&[2, 3][..], DType::U16));
    /// # Ok::<(), restride_dlpack::DlpackError>(())
    /// ```
    ///
    /// # Errors
    /// On another major version, an unknown code, `lanes` other than 1 or a packed float4 pair, a
    /// negative `ndim` or extent, a missing pointer, or a span that overflows.
    #[inline]
    pub fn new(owner: Managed) -> Result<Self> {
        let (tensor, flags) = owner.read()?;
        let DLTensor { data, device, dtype, byte_offset, .. } = tensor;
        if device.device_type.name().is_none() {
            return Err(DlpackError::UnsupportedDevice { device });
        }
        let is_pair = dtype == DType::F4E2M1FnX2.into() && dtype.stored_bits(flags) == 8;
        if dtype.code.name().is_none() || dtype.lanes != 1 && !is_pair || dtype.bits == 0 {
            return Err(DlpackError::UnsupportedDType { dtype });
        }
        // SAFETY: the contract of `Managed`.
        let layout = unsafe { read_layout(&tensor) }?;
        if !layout.is_empty() {
            if data.is_null() {
                return Err(DlpackError::NullPointer { field: "data" });
            }
            let elements = layout.span().end;
            let bits = dtype.bits;
            let bytes = |elements: usize| (elements as u128 * dtype.stored_bits(flags)).div_ceil(8);
            let address = data.addr() as u128 + u128::from(byte_offset);
            let start = address.checked_sub(bytes(layout.offset())).filter(|&start| start > 0);
            let in_range = start.is_some_and(|start| start + bytes(elements) <= usize::MAX as u128);
            if bytes(elements) > isize::MAX as u128
                || device.device_type.has_addresses() && !in_range
            {
                return Err(DlpackError::SpanOverflow { elements, bits, address });
            }
        }
        Ok(Self {
            owner,
            layout,
            data,
            byte_offset,
            device,
            dtype,
            flags,
            stream: None,
            work_stream: None,
            #[cfg(feature = "pyo3")]
            lender: None,
        })
    }

    /// The shape and strides. Offsets count from the lowest element.
    #[inline]
    pub fn layout(&self) -> &Layout {
        &self.layout
    }

    /// The element type, if it is one of restride's.
    ///
    /// # Errors
    /// For sub-byte and other types that have no [`DType`].
    #[inline]
    pub fn dtype(&self) -> Result<DType> {
        self.dtype.try_into()
    }

    /// The element type as DLPack gave it.
    pub fn dl_dtype(&self) -> DLDataType {
        self.dtype
    }

    /// Where the elements live.
    #[inline]
    pub fn device(&self) -> DLDevice {
        self.device
    }

    /// DLPack's `data`: an address, or a handle such as a `cl_mem`.
    pub fn data(&self) -> *mut c_void {
        self.data
    }

    /// The bytes from [`data`](Self::data) to the element at index `[0, 0, …]`.
    pub fn byte_offset(&self) -> u64 {
        self.byte_offset
    }

    /// DLPack's flags. A legacy tensor has the read-only flag alone.
    pub fn flags(&self) -> u64 {
        self.flags
    }

    /// The stream that was named to the producer. `None` stands for the default stream.
    pub fn stream(&self) -> Option<isize> {
        self.stream
    }

    /// The producer's current stream, if it is a Python object that tells it, in CUDA or managed
    /// memory. Work on that stream is ordered with the producer's own. Without one, the tensor is
    /// ready on [`stream`](Self::stream).
    pub fn work_stream(&self) -> Option<WorkStream> {
        self.work_stream.clone()
    }

    /// Whether the producer allows writes.
    #[inline]
    pub fn is_writable(&self) -> bool {
        self.flags & FLAG_READ_ONLY == 0
    }

    /// Whether the producer made a copy for this exchange.
    pub fn is_copied(&self) -> bool {
        self.flags & FLAG_IS_COPIED != 0
    }

    /// The bytes from the lowest element to the highest, which the layout's offsets count into.
    ///
    /// They live as long as `self`. They may be unaligned, and the producer may write them.
    ///
    /// ```
    /// use restride_dlpack::layout::Layout;
    /// use restride_dlpack::{Imported, Managed};
    ///
    /// let imported = Imported::new(Managed::from_vec(vec![0u16; 6], Layout::row_major([6])?)?)?;
    /// assert_eq!(imported.host_bytes()?.len(), 12);
    /// # Ok::<(), restride_dlpack::DlpackError>(())
    /// ```
    ///
    /// # Errors
    /// If the tensor is not in host memory, or its type has no [`DType`].
    #[inline]
    pub fn host_bytes(&self) -> Result<NonNull<[u8]>> {
        if !self.device.device_type.is_host() {
            return Err(DlpackError::UnsupportedDevice { device: self.device });
        }
        let size = self.dtype()?.size();
        let first = self.data.cast::<u8>().wrapping_add(self.byte_offset as usize);
        let start = NonNull::new(first.wrapping_sub(self.layout.offset() * size))
            .unwrap_or(NonNull::dangling());
        Ok(NonNull::slice_from_raw_parts(start, self.layout.span().end * size))
    }

    /// The producer's own tensor, to pass on or to keep the elements alive.
    ///
    /// ```
    /// use restride_dlpack::layout::Layout;
    /// use restride_dlpack::{Imported, Managed};
    ///
    /// let imported = Imported::new(Managed::from_vec(vec![0u8], Layout::row_major([1])?)?)?;
    /// let data = imported.data();
    /// assert_eq!(Imported::new(imported.into_managed())?.data(), data);
    /// # Ok::<(), restride_dlpack::DlpackError>(())
    /// ```
    #[inline]
    pub fn into_managed(self) -> Managed {
        self.owner
    }
}

#[cfg(feature = "pyo3")]
impl Imported {
    /// The PyTorch tensor whose memory this is. Other producers need telling nothing.
    #[inline]
    pub fn lender(&self) -> Option<&Lender> {
        self.lender.as_ref()
    }

    /// Keeps `more` for as long as the tensor lasts, wherever that is passed on to.
    #[inline]
    pub(crate) fn keeping(self, more: impl Send + 'static) -> Result<Self> {
        // SAFETY: the new struct is ours, and it describes and keeps what the old one did.
        let owner = unsafe { Managed::from_versioned(self.owner.keeping(more)?) };
        Ok(Self { owner, ..self })
    }

    /// Records whose memory this is, and keeps that.
    #[inline]
    pub(crate) fn lent_by(self, lender: Lender) -> Result<Self> {
        Self { lender: Some(lender.clone()), ..self }.keeping(lender)
    }

    /// The addresses from the lowest element to the end of the highest. It is empty on a device
    /// that has handles in their place.
    #[inline]
    pub(crate) fn addresses(&self) -> std::ops::Range<usize> {
        if self.layout.is_empty() || !self.device.device_type.has_addresses() {
            return 0..0;
        }
        let bits = self.dtype.stored_bits(self.flags);
        let bytes = |elements: usize| (elements as u128 * bits).div_ceil(8) as usize;
        let start = self.data.addr().wrapping_add(self.byte_offset as usize);
        let start = start.wrapping_sub(bytes(self.layout.offset()));
        start..start + bytes(self.layout.span().end)
    }
}
