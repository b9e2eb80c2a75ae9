use std::ffi::c_void;
use std::mem::MaybeUninit;
use std::ptr::{self, NonNull};

use restride_dtype::Element;
use restride_layout::{Layout, LayoutError, Order};
use smallvec::SmallVec;

use crate::abi::{
    DLDataType, DLDevice, DLManagedTensorVersioned, DLPackVersion, DLTensor, FLAG_IS_COPIED,
    FLAG_READ_ONLY,
};
use crate::import::read_layout;
use crate::managed::delete_box;
use crate::{DlpackError, Managed, Result};

/// An object that owns the memory of a tensor, for [`Managed::export`].
///
/// # Safety
///
/// The description must be true until the object is dropped: all bytes from the lowest element to
/// the highest are initialised and in one allocation. Unless it says read-only, a consumer may
/// write any bytes to the elements, from any thread.
pub unsafe trait Exportable: Send + 'static {
    /// Describes the tensor. It is called once, and the object is then neither moved nor touched
    /// until it is dropped, so the description may point into it.
    fn describe(&mut self) -> Description<'_>;
}

/// The shape and strides of an export. The consumer is always given strides.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum Geometry<'a> {
    /// A row-major shape.
    Compact(&'a [usize]),
    /// Any layout, with offsets that count from the data pointer. Its shape and strides are copied
    /// side by side: into the export's own allocation up to six axes, and into one more beyond.
    Strided(&'a Layout),
    /// Arrays that the exported object holds, which the consumer reads in place.
    Borrowed {
        /// The length of each axis.
        shape: &'a [i64],
        /// The stride of each axis, in elements.
        strides: &'a [i64],
    },
}

/// What an [`Exportable`] says about itself: a writable tensor on the host, unless changed.
#[derive(Clone, Copy, Debug)]
pub struct Description<'a> {
    data: *mut c_void,
    dtype: DLDataType,
    geometry: Geometry<'a>,
    device: DLDevice,
    byte_offset: u64,
    flags: u64,
}

impl<'a> Description<'a> {
    /// A tensor at `data`, which on a device may be a handle.
    pub fn new(data: *mut c_void, dtype: impl Into<DLDataType>, geometry: Geometry<'a>) -> Self {
        Self {
            data,
            dtype: dtype.into(),
            geometry,
            device: DLDevice::CPU,
            byte_offset: 0,
            flags: 0,
        }
    }

    /// Says where the elements live.
    #[must_use]
    pub fn with_device(self, device: DLDevice) -> Self {
        Self { device, ..self }
    }

    /// Says that the tensor begins this many bytes after `data`.
    ///
    /// On the host and on CUDA the offset is added to the pointer, since some consumers ignore it.
    #[must_use]
    pub fn with_byte_offset(self, byte_offset: u64) -> Self {
        Self { byte_offset, ..self }
    }

    /// Says whether the consumer is forbidden to write.
    #[must_use]
    pub fn with_read_only(self, read_only: bool) -> Self {
        self.with_flag(FLAG_READ_ONLY, read_only)
    }

    /// Says whether the memory is a copy that was made for this exchange.
    #[must_use]
    pub fn with_copied(self, copied: bool) -> Self {
        self.with_flag(FLAG_IS_COPIED, copied)
    }

    /// Sets or clears one of the flags in [`abi`](crate::abi).
    #[must_use]
    pub fn with_flag(self, flag: u64, set: bool) -> Self {
        Self { flags: if set { self.flags | flag } else { self.flags & !flag }, ..self }
    }

    /// The C struct, with `axes` filled in unless the geometry is borrowed.
    fn to_tensor(self, axes: &mut Axes) -> Result<DLTensor> {
        let Self { mut data, dtype, device, mut byte_offset, .. } = self;
        let mut spell_out = |layout: &Layout| {
            // Strides that are never taken can be anything, and some consumers judge them anyway.
            let shape = layout.shape();
            let packed = layout.packed(Order::RowMajor);
            let stride = |axis: usize| {
                if shape[axis] > 1 && !layout.is_empty() { layout } else { &packed }.strides()[axis]
            };
            axes.extend(
                shape
                    .iter()
                    .map(|&len| len as i64)
                    .chain((0..shape.len()).map(|axis| stride(axis) as i64)),
            );
            (axes.as_ptr(), axes.as_ptr().wrapping_add(shape.len()), shape.len())
        };
        let (shape, strides, rank) = match self.geometry {
            Geometry::Compact(shape) => spell_out(&Layout::row_major(shape)?),
            Geometry::Strided(layout) => {
                let bits = layout.offset() as u128 * dtype.stored_bits(self.flags);
                let bytes = u64::try_from(bits / 8).ok().filter(|_| bits.is_multiple_of(8));
                let total = bytes.and_then(|bytes| bytes.checked_add(byte_offset));
                byte_offset = total.ok_or(DlpackError::BadField {
                    field: "an offset",
                    value: layout.offset() as i128,
                })?;
                spell_out(layout)
            }
            Geometry::Borrowed { shape, strides } if shape.len() == strides.len() => {
                (shape.as_ptr(), strides.as_ptr(), shape.len())
            }
            Geometry::Borrowed { shape, strides } => {
                return Err(LayoutError::RankMismatch {
                    expected: shape.len(),
                    actual: strides.len(),
                }
                .into());
            }
        };
        if device.device_type.has_addresses() {
            (data, byte_offset) = (data.wrapping_byte_add(byte_offset as usize), 0);
        }
        let ndim = rank.try_into().unwrap_or(i32::MAX);
        let shape = shape.cast_mut();
        let strides = strides.cast_mut();
        // SAFETY: it points to `rank` values, in `axes` or in the exported object.
        if unsafe { std::slice::from_raw_parts(shape, rank) }.contains(&0) {
            (data, byte_offset) = (ptr::null_mut(), 0);
        }
        let tensor = DLTensor { data, device, ndim, dtype, shape, strides, byte_offset };
        if matches!(self.geometry, Geometry::Borrowed { .. }) {
            // SAFETY: both slices hold `rank` values.
            unsafe { read_layout(&tensor) }?;
        }
        Ok(tensor)
    }
}

type Axes = SmallVec<[i64; 12]>;

#[repr(C)]
struct Holder<T> {
    head: MaybeUninit<DLManagedTensorVersioned>,
    axes: Axes,
    object: T,
}

/// Frees a holder that never became an export.
struct Unfinished<T>(*mut Holder<T>);

impl<T> Drop for Unfinished<T> {
    fn drop(&mut self) {
        // SAFETY: the pointer came from `Box::into_raw`, and nobody else has it.
        drop(unsafe { Box::from_raw(self.0) });
    }
}

impl Managed {
    /// Exports an object, which the deleter drops.
    ///
    /// ```
    /// use restride_dlpack::dtype::DType;
    /// use restride_dlpack::layout::Layout;
    /// use restride_dlpack::{Description, Exportable, Geometry, Imported, Managed};
    ///
    /// struct Samples(Vec<f32>, Layout);
    /// // SAFETY: the elements stay where they are until the object is dropped.
    /// unsafe impl Exportable for Samples {
    ///     fn describe(&mut self) -> Description<'_> {
    ///         Description::new(self.0.as_mut_ptr().cast(), DType::F32, Geometry::Strided(&self.1))
    ///     }
    /// }
    /// let managed = Managed::export(Samples(vec![0.0; 6], Layout::row_major([3, 2])?))?;
    /// assert_eq!(Imported::new(managed)?.layout().shape(), [3, 2]);
    /// # Ok::<(), restride_dlpack::DlpackError>(())
    /// ```
    ///
    /// # Errors
    /// If its geometry is invalid. The object is then dropped.
    pub fn export<T: Exportable>(object: T) -> Result<Self> {
        let holder = Box::into_raw(Box::new(Holder {
            head: MaybeUninit::uninit(),
            axes: Axes::new(),
            object,
        }));
        let unfinished = Unfinished(holder);
        // SAFETY: the three fields are borrowed separately, and stay where they are until the
        // deleter frees the box. `Exportable` vouches for the memory.
        unsafe {
            let description = (*holder).object.describe();
            (*holder).head.write(DLManagedTensorVersioned {
                version: DLPackVersion::CURRENT,
                manager_ctx: ptr::null_mut(),
                deleter: Some(delete_box::<_, Holder<T>>),
                flags: description.flags,
                dl_tensor: description.to_tensor(&mut (*holder).axes)?,
            });
            std::mem::forget(unfinished);
            Ok(Self::from_versioned(NonNull::new_unchecked(holder).cast()))
        }
    }

    /// Exports a `Vec` through any layout, without copying.
    ///
    /// ```
    /// use restride_dlpack::dtype::DType;
    /// use restride_dlpack::layout::Layout;
    /// use restride_dlpack::{Imported, Managed};
    ///
    /// let managed = Managed::from_vec(vec![1u8, 2], Layout::row_major([2])?)?;
    /// assert_eq!(Imported::new(managed)?.dtype()?, DType::U8);
    /// # Ok::<(), restride_dlpack::DlpackError>(())
    /// ```
    ///
    /// # Errors
    /// If an element would lie outside the `Vec`.
    pub fn from_vec<T: Element>(vec: Vec<T>, layout: Layout) -> Result<Self> {
        struct Owned<T>(Vec<T>, Layout);

        // SAFETY: the layout is checked against the `Vec`, and any bytes are a valid `Element`.
        unsafe impl<T: Element> Exportable for Owned<T> {
            fn describe(&mut self) -> Description<'_> {
                Description::new(self.0.as_mut_ptr().cast(), T::DTYPE, Geometry::Strided(&self.1))
            }
        }

        layout.check_fits(vec.len())?;
        Self::export(Owned(vec, layout))
    }
}
