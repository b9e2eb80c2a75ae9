use std::any::TypeId;
use std::fmt;
use std::mem::MaybeUninit;
use std::ptr::NonNull;
use std::slice;
use std::sync::Arc;

use bytemuck::Pod;

use crate::release::release;
use crate::{ALIGNMENT, AllocError, Allocator, SystemAllocator};

/// Untyped host bytes, and whatever keeps them alive.
///
/// # Invariants
///
/// - **B1.** The bytes are initialised, and stay readable at one address until the buffer drops.
/// - **B2.** They may be written only if the buffer [is writable](Self::is_writable).
/// - **B3.** Unless the buffer [is shared](Self::is_shared), nothing else writes them, and if it
///   is writable, nothing else reads them either. Shared bytes are never borrowed as a slice.
pub struct Buffer {
    start: NonNull<u8>,
    len: usize,
    writable: bool,
    shared: bool,
    owner: Owner,
}

enum Owner {
    /// An allocator, where `None` is the system's. Empty buffers have no block.
    Allocator(Option<Arc<dyn Allocator>>),
    /// An object from `Box::into_raw`. A `Box` would assert that it is unique each time the buffer
    /// moves, while `start` may point into it.
    Object(*mut dyn Send, TypeId),
}

// SAFETY: the bytes follow B3, as a `Vec`'s would. The owner is `Send`.
unsafe impl Send for Buffer {}
// SAFETY: `&Buffer` gives only read access to the bytes, and none to an owning object.
unsafe impl Sync for Buffer {}

fn or_system(allocator: &Option<Arc<dyn Allocator>>) -> &dyn Allocator {
    allocator.as_deref().unwrap_or(&SystemAllocator)
}

impl Buffer {
    /// Allocates `len` zero bytes, from the [`SystemAllocator`] if no other is given.
    ///
    /// ```
    /// use restride_storage::Buffer;
    ///
    /// assert_eq!(Buffer::zeroed(3, None)?.as_bytes(), Some(&[0, 0, 0][..]));
    /// # Ok::<(), restride_storage::AllocError>(())
    /// ```
    ///
    /// # Errors
    /// If there is not enough memory.
    pub fn zeroed(len: usize, allocator: Option<Arc<dyn Allocator>>) -> Result<Self, AllocError> {
        Self::allocate(len, allocator, <dyn Allocator>::allocate_zeroed)
    }

    fn allocate(
        len: usize,
        allocator: Option<Arc<dyn Allocator>>,
        allocate: fn(&dyn Allocator, usize) -> Result<NonNull<u8>, AllocError>,
    ) -> Result<Self, AllocError> {
        let start = match isize::try_from(len) {
            Ok(0) => NonNull::without_provenance(ALIGNMENT.try_into().expect("not zero")),
            Ok(_) => allocate(or_system(&allocator), len)?,
            Err(_) => return Err(AllocError::new(len as u128)),
        };
        Ok(Self { start, len, writable: true, shared: false, owner: Owner::Allocator(allocator) })
    }

    /// Boxes `owner`, then asks it where its bytes are. If that panics, the owner is dropped.
    fn adopt<O: Send + 'static>(
        owner: O,
        writable: bool,
        bytes: impl FnOnce(&mut O) -> NonNull<[u8]>,
    ) -> Self {
        let object = Box::into_raw(Box::new(owner));
        let owner = Owner::Object(object, TypeId::of::<O>());
        let mut buffer =
            Self { start: NonNull::dangling(), len: 0, writable, shared: false, owner };
        // SAFETY: the box is new, and nothing else refers to it.
        let bytes = bytes(unsafe { &mut *object });
        (buffer.start, buffer.len) = (bytes.cast(), bytes.len());
        buffer
    }

    /// Adopts a `Vec` without copying. [`into_vec`](Self::into_vec) gives it back.
    ///
    /// ```
    /// use restride_storage::Buffer;
    ///
    /// assert_eq!(Buffer::from_vec(vec![1.0f32, 2.0]).len(), 8);
    /// ```
    pub fn from_vec<T: Pod + Send>(vec: Vec<T>) -> Self {
        Self::adopt(vec, true, |vec| {
            let start = NonNull::new(vec.as_mut_ptr()).expect("a Vec is never null");
            NonNull::slice_from_raw_parts(start.cast(), vec.len() * size_of::<T>())
        })
    }

    /// Wraps read-only memory, such as a mapped file, with the object that keeps it alive.
    ///
    /// `as_ref` is called once, and the owner is not touched again until it is dropped.
    ///
    /// ```
    /// use restride_storage::Buffer;
    ///
    /// assert!(!Buffer::from_owner(String::from("text")).is_writable());
    /// ```
    pub fn from_owner(owner: impl AsRef<[u8]> + Send + 'static) -> Self {
        Self::adopt(owner, false, |owner| (*owner).as_ref().into())
    }

    /// Wraps writable memory with the object that keeps it alive. `as_mut` is called once.
    ///
    /// ```
    /// use restride_storage::Buffer;
    ///
    /// assert!(Buffer::from_owner_mut(Box::<[u8]>::from([1, 2])).is_writable());
    /// ```
    pub fn from_owner_mut(owner: impl AsMut<[u8]> + Send + 'static) -> Self {
        Self::adopt(owner, true, |owner| (*owner).as_mut().into())
    }

    /// Wraps memory that others may go on using. The buffer [is shared](Self::is_shared).
    ///
    /// ```
    /// use restride_storage::Buffer;
    ///
    /// let mut owner = vec![1u8, 2];
    /// let start = std::ptr::NonNull::new(owner.as_mut_ptr()).unwrap();
    /// // SAFETY: the bytes stay where they are for as long as their owner lives.
    /// assert_eq!(unsafe { Buffer::from_raw_parts(start, 2, true, owner) }.len(), 2);
    /// ```
    ///
    /// # Safety
    /// Until `owner` is dropped, `start` must be valid for reads of `len` initialised bytes, and
    /// for writes if `writable`.
    pub unsafe fn from_raw_parts(
        start: NonNull<u8>,
        len: usize,
        writable: bool,
        owner: impl Send + 'static,
    ) -> Self {
        let mut buffer =
            Self::adopt(owner, writable, |_| NonNull::slice_from_raw_parts(start, len));
        buffer.share();
        buffer
    }

    /// Gives back the `Vec` that [`from_vec`](Self::from_vec) adopted.
    ///
    /// ```
    /// use restride_storage::Buffer;
    ///
    /// assert_eq!(Buffer::from_vec(vec![1u16, 2]).into_vec::<u16>().ok(), Some(vec![1, 2]));
    /// ```
    ///
    /// # Errors
    /// Returns the buffer if it was not made from a `Vec<T>`, or is shared.
    pub fn into_vec<T: Pod>(mut self) -> Result<Vec<T>, Self> {
        let Owner::Object(object, type_id) = self.owner else { return Err(self) };
        if self.shared || type_id != TypeId::of::<Vec<T>>() {
            return Err(self);
        }
        (self.len, self.owner) = (0, Owner::Allocator(None));
        // SAFETY: the object came from `Box::into_raw`, is a `Vec<T>`, and we no longer own it.
        Ok(*unsafe { Box::from_raw(object.cast::<Vec<T>>()) })
    }

    /// Declares that others may read and write the bytes from now on, through raw pointers.
    ///
    /// ```
    /// use restride_storage::Buffer;
    ///
    /// let mut buffer = Buffer::zeroed(3, None)?;
    /// buffer.share();
    /// assert!(buffer.is_shared() && buffer.as_bytes().is_none());
    /// # Ok::<(), restride_storage::AllocError>(())
    /// ```
    pub fn share(&mut self) {
        self.shared = true;
    }

    /// Whether something else may write the bytes at any time, so that they cannot be borrowed.
    #[inline]
    pub fn is_shared(&self) -> bool {
        self.shared
    }

    /// Whether the bytes may be written.
    #[inline]
    pub fn is_writable(&self) -> bool {
        self.writable
    }

    /// The number of bytes.
    #[inline]
    pub fn len(&self) -> usize {
        self.len
    }

    /// Whether there are no bytes.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// The first byte, never null. Writes through it must respect B2 and B3.
    #[inline]
    pub fn as_ptr(&self) -> *mut u8 {
        self.start.as_ptr()
    }

    /// The bytes, unless they are shared.
    ///
    /// ```
    /// use restride_storage::Buffer;
    ///
    /// assert_eq!(Buffer::from_vec(vec![1u8, 2]).as_bytes(), Some(&[1, 2][..]));
    /// ```
    pub fn as_bytes(&self) -> Option<&[u8]> {
        // SAFETY: B1 and B3.
        (!self.shared).then(|| unsafe { slice::from_raw_parts(self.as_ptr(), self.len) })
    }

    /// The bytes, unless they are shared or read-only.
    ///
    /// ```
    /// use restride_storage::Buffer;
    ///
    /// let mut buffer = Buffer::zeroed(2, None)?;
    /// buffer.as_bytes_mut().unwrap()[1] = 7;
    /// assert_eq!(buffer.as_bytes(), Some(&[0, 7][..]));
    /// # Ok::<(), restride_storage::AllocError>(())
    /// ```
    pub fn as_bytes_mut(&mut self) -> Option<&mut [u8]> {
        let exclusive = self.writable && !self.shared;
        // SAFETY: B1 to B3.
        exclusive.then(|| unsafe { slice::from_raw_parts_mut(self.as_ptr(), self.len) })
    }

    /// The allocator that was given when the buffer was made, if any.
    #[inline]
    pub fn allocator(&self) -> Option<&Arc<dyn Allocator>> {
        match &self.owner {
            Owner::Allocator(allocator) => allocator.as_ref(),
            Owner::Object(..) => None,
        }
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        match &self.owner {
            Owner::Allocator(_) if self.len == 0 => {}
            // SAFETY: this allocator made the block for this length.
            Owner::Allocator(allocator) => unsafe {
                or_system(allocator).deallocate(self.start, self.len)
            },
            // SAFETY: the object came from `Box::into_raw`, and only we own it.
            Owner::Object(object, _) => release(unsafe { Box::from_raw(*object) }),
        }
    }
}

impl fmt::Debug for Buffer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Buffer")
            .field("len", &self.len)
            .field("writable", &self.writable)
            .field("shared", &self.shared)
            .finish_non_exhaustive()
    }
}

/// Freshly allocated bytes that cannot be read until they have all been written.
#[derive(Debug)]
pub struct UninitBuffer(Buffer);

impl UninitBuffer {
    /// Allocates `len` bytes, from the [`SystemAllocator`] if no other is given.
    ///
    /// ```
    /// use restride_storage::UninitBuffer;
    ///
    /// let mut room = UninitBuffer::new(2, None)?;
    /// room.as_bytes_mut().fill(std::mem::MaybeUninit::new(7));
    /// // SAFETY: every byte has been written.
    /// assert_eq!(unsafe { room.assume_init() }.as_bytes(), Some(&[7, 7][..]));
    /// # Ok::<(), restride_storage::AllocError>(())
    /// ```
    ///
    /// # Errors
    /// If there is not enough memory.
    pub fn new(len: usize, allocator: Option<Arc<dyn Allocator>>) -> Result<Self, AllocError> {
        Buffer::allocate(len, allocator, <dyn Allocator>::allocate).map(Self)
    }

    /// The bytes to fill, aligned to [`ALIGNMENT`].
    pub fn as_bytes_mut(&mut self) -> &mut [MaybeUninit<u8>] {
        // SAFETY: the allocator's contract: the block is ours alone, and `len` bytes long.
        unsafe { slice::from_raw_parts_mut(self.0.as_ptr().cast(), self.0.len) }
    }

    /// Publishes the bytes.
    ///
    /// # Safety
    /// Every byte must have been written.
    pub unsafe fn assume_init(self) -> Buffer {
        self.0
    }
}
