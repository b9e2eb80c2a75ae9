use std::mem::ManuallyDrop;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::ptr::{self, NonNull};

use crate::abi::{
    DLManagedTensor, DLManagedTensorVersioned, DLPackVersion, DLTensor, FLAG_READ_ONLY,
};
use crate::{DlpackError, Result};

/// Owns a DLPack tensor of either form, and calls its deleter exactly once, when dropped.
///
/// It trusts nothing in the tensor. [`Imported`](crate::Imported) validates one for use.
#[derive(Debug)]
pub struct Managed {
    form: Form,
    /// Whether the deleter may need Python. After Python has finalised, it is then not called.
    #[cfg(feature = "pyo3")]
    pub(crate) from_python: bool,
}

#[derive(Clone, Copy, Debug)]
enum Form {
    Legacy(NonNull<DLManagedTensor>),
    Versioned(NonNull<DLManagedTensorVersioned>),
}

// SAFETY: the constructors require a deleter that any thread may call.
unsafe impl Send for Managed {}
// SAFETY: `&Managed` only reads the struct.
unsafe impl Sync for Managed {}

/// Drops the box that begins with the C struct. A panic must not unwind into the consumer.
pub(crate) unsafe extern "C" fn delete_box<Head, Whole>(head: *mut Head) {
    if !head.is_null() {
        // SAFETY: this is installed only in a struct at the start of a leaked `Box<Whole>`.
        let whole = unsafe { Box::from_raw(head.cast::<Whole>()) };
        std::mem::forget(catch_unwind(AssertUnwindSafe(|| drop(whole))));
    }
}

/// A struct that keeps another tensor alive, and maybe more.
#[repr(C)]
struct Wrapper<Head, More>(Head, Managed, More);

impl Managed {
    fn new(form: Form) -> Self {
        Self {
            form,
            #[cfg(feature = "pyo3")]
            from_python: false,
        }
    }

    /// Takes ownership of a versioned tensor.
    ///
    /// # Safety
    /// The struct must be live, and nobody else may call its deleter, which must be safe to call
    /// from any thread. Its `shape` and `strides` must each be null or hold `ndim` values. If its
    /// metadata is valid, all bytes from its lowest element to its highest must be initialised and
    /// in one allocation until the deleter is called, and writable unless it is flagged read-only.
    pub unsafe fn from_versioned(tensor: NonNull<DLManagedTensorVersioned>) -> Self {
        Self::new(Form::Versioned(tensor))
    }

    /// Takes ownership of a legacy tensor. That form cannot say whether writing is allowed, so it
    /// counts as read-only.
    ///
    /// # Safety
    /// As for [`from_versioned`](Self::from_versioned).
    pub unsafe fn from_legacy(tensor: NonNull<DLManagedTensor>) -> Self {
        Self::new(Form::Legacy(tensor))
    }

    /// The tensor and its flags. Of another major version, only the number is read.
    pub(crate) fn read(&self) -> Result<(DLTensor, u64)> {
        // SAFETY: the struct is live. No reference is made to one whose size we do not know.
        unsafe {
            match self.form {
                Form::Legacy(tensor) => Ok(((*tensor.as_ptr()).dl_tensor, FLAG_READ_ONLY)),
                Form::Versioned(tensor) => match (*tensor.as_ptr()).version {
                    DLPackVersion { major: 1, .. } => {
                        Ok(((*tensor.as_ptr()).dl_tensor, (*tensor.as_ptr()).flags))
                    }
                    DLPackVersion { major, minor } => {
                        Err(DlpackError::UnsupportedVersion { major, minor })
                    }
                },
            }
        }
    }

    /// Whether [`into_legacy`](Self::into_legacy) would succeed.
    pub fn fits_legacy(&self) -> bool {
        matches!(self.form, Form::Legacy(_)) || self.without_flags().is_ok()
    }

    /// The tensor, unless its flags say something that a consumer must know.
    fn without_flags(&self) -> Result<DLTensor> {
        let (tensor, flags) = self.read()?;
        if flags & FLAG_READ_ONLY != 0 {
            return Err(DlpackError::ReadOnlyLegacy);
        }
        match tensor.dtype.stored_bits(flags) == u128::from(tensor.dtype.bits) {
            true => Ok(tensor),
            false => Err(DlpackError::PaddedLegacy { bits: tensor.dtype.bits }),
        }
    }

    /// Hands the tensor to a consumer, who must call its deleter.
    ///
    /// ```
    /// use restride_dlpack::layout::Layout;
    /// use restride_dlpack::Managed;
    ///
    /// let pointer = Managed::from_vec(vec![1u8], Layout::row_major([1])?)?.into_versioned();
    /// // SAFETY: the pointer is a live DLPack tensor, and this is its only consumer.
    /// drop(unsafe { Managed::from_versioned(pointer) });
    /// # Ok::<(), restride_dlpack::DlpackError>(())
    /// ```
    pub fn into_versioned(self) -> NonNull<DLManagedTensorVersioned> {
        match self.form {
            Form::Versioned(tensor) => {
                let _ = ManuallyDrop::new(self);
                tensor
            }
            Form::Legacy(_) => self.keeping(()).expect("the legacy form has no version to refuse"),
        }
    }

    /// A versioned struct of the same tensor, whose deleter then drops `more`.
    pub(crate) fn keeping<More: Send + 'static>(
        self,
        more: More,
    ) -> Result<NonNull<DLManagedTensorVersioned>> {
        let (dl_tensor, flags) = self.read()?;
        let deleter = Some(delete_box::<_, Wrapper<DLManagedTensorVersioned, More>> as _);
        let version = DLPackVersion::CURRENT;
        let manager_ctx = ptr::null_mut();
        let head = DLManagedTensorVersioned { version, manager_ctx, deleter, flags, dl_tensor };
        Ok(self.wrap(head, more))
    }

    /// Hands the tensor to a consumer of the legacy form, who must call its deleter.
    ///
    /// ```
    /// use restride_dlpack::layout::Layout;
    /// use restride_dlpack::Managed;
    ///
    /// let pointer = Managed::from_vec(vec![1u8], Layout::row_major([1])?)?.into_legacy()?;
    /// // SAFETY: the pointer is a live DLPack tensor, and this is its only consumer.
    /// drop(unsafe { Managed::from_legacy(pointer) });
    /// # Ok::<(), restride_dlpack::DlpackError>(())
    /// ```
    ///
    /// # Errors
    /// If it is flagged read-only or padded, or of another major version. It is then deleted.
    pub fn into_legacy(self) -> Result<NonNull<DLManagedTensor>> {
        if let Form::Legacy(tensor) = self.form {
            let _ = ManuallyDrop::new(self);
            return Ok(tensor);
        }
        let dl_tensor = self.without_flags()?;
        let deleter = Some(delete_box::<_, Wrapper<DLManagedTensor, ()>> as _);
        Ok(self.wrap(DLManagedTensor { dl_tensor, manager_ctx: ptr::null_mut(), deleter }, ()))
    }

    fn wrap<Head, More>(self, head: Head, more: More) -> NonNull<Head> {
        NonNull::from(Box::leak(Box::new(Wrapper(head, self, more)))).cast()
    }
}

impl Drop for Managed {
    fn drop(&mut self) {
        // SAFETY: we own the tensor, and the deleter is at the same place in every version.
        // `Py_IsInitialized` may be called at any time.
        unsafe {
            #[cfg(feature = "pyo3")]
            if self.from_python && pyo3::ffi::Py_IsInitialized() == 0 {
                return;
            }
            match self.form {
                Form::Legacy(tensor) => {
                    (*tensor.as_ptr()).deleter.map(|delete| delete(tensor.as_ptr()))
                }
                Form::Versioned(tensor) => {
                    (*tensor.as_ptr()).deleter.map(|delete| delete(tensor.as_ptr()))
                }
            };
        }
    }
}
