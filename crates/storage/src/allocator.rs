use std::ptr::NonNull;

/// The alignment of every allocation in bytes: a cache line, and the widest vector.
pub const ALIGNMENT: usize = 64;

/// Memory ran out, or more was asked for than an address space holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("cannot allocate {bytes} bytes")]
pub struct AllocError {
    bytes: u128,
}

impl AllocError {
    /// The error for a request of `bytes`, which may itself be beyond `usize`.
    pub const fn new(bytes: u128) -> Self {
        Self { bytes }
    }

    /// How many bytes were asked for.
    pub const fn bytes(&self) -> u128 {
        self.bytes
    }
}

/// A source of host memory. A [`Buffer`](crate::Buffer) keeps a handle to the one that made it.
///
/// # Safety
///
/// A block must be aligned to [`ALIGNMENT`], valid for reads and writes of `len` bytes from any
/// thread, and used by nothing else until it is deallocated or the allocator is dropped. One from
/// `allocate_zeroed` must hold zeros.
pub unsafe trait Allocator: Send + Sync + 'static {
    /// Allocates `len` bytes with any contents.
    ///
    /// # Errors
    /// If there is not enough memory.
    fn allocate(&self, len: usize) -> Result<NonNull<u8>, AllocError>;

    /// Allocates `len` zero bytes.
    ///
    /// # Errors
    /// If there is not enough memory.
    fn allocate_zeroed(&self, len: usize) -> Result<NonNull<u8>, AllocError> {
        let block = self.allocate(len)?;
        // SAFETY: by the trait's contract the block is ours, and `len` bytes long.
        unsafe { block.write_bytes(0, len) };
        Ok(block)
    }

    /// Takes a block back.
    ///
    /// # Safety
    /// This allocator must have returned `block` for the same `len`, and it must not be used again.
    unsafe fn deallocate(&self, block: NonNull<u8>, len: usize);
}
