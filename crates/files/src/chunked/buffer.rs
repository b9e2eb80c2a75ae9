//! The memory that boxes pass through, which a foreign library may be lent and may keep.

use std::ops::{Deref, DerefMut, Range};
use std::sync::Arc;

use memmap2::MmapMut;
use restride_tensor::Result;
use restride_tensor::storage::{AllocError, Buffer};

/// The elements of one box, as a slice of bytes.
#[derive(Debug)]
pub struct BoxBytes<'a> {
    bytes: &'a mut [u8],
    owner: &'a Arc<Buffer>,
}

impl BoxBytes<'_> {
    /// The address of the bytes, and a value that keeps them allocated, for a foreign library that
    /// may hold on to them. Later boxes then use other memory. The library must not write the bytes
    /// once the call that lent them has returned.
    pub fn lend(&self) -> (*mut u8, impl Send + Sync + use<>) {
        let base = self.owner.as_ptr();
        (base.with_addr(self.bytes.as_ptr().addr()), self.owner.clone())
    }
}

impl Deref for BoxBytes<'_> {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        self.bytes
    }
}

impl DerefMut for BoxBytes<'_> {
    fn deref_mut(&mut self) -> &mut [u8] {
        self.bytes
    }
}

/// Room for one box. It is allocated when it is first used.
pub struct BoxBuffer {
    len: usize,
    memory: Option<Arc<Buffer>>,
}

impl BoxBuffer {
    pub fn new(len: usize) -> Self {
        Self { len, memory: None }
    }

    /// Gets ready for a new box. If the last one is still held elsewhere, that takes new memory.
    pub fn renew(&mut self) -> Result<()> {
        if self.memory.as_mut().and_then(Arc::get_mut).is_none() {
            // Unlike a tensor's pages, these go back to the system when they are freed.
            let pages =
                MmapMut::map_anon(self.len).map_err(|_| AllocError::new(self.len as u128))?;
            #[cfg(all(target_os = "linux", not(miri)))]
            drop(pages.advise(memmap2::Advice::HugePage));
            self.memory = Some(Arc::new(Buffer::from_owner_mut(pages)));
        }
        Ok(())
    }

    pub fn bytes(&mut self, range: Range<usize>) -> BoxBytes<'_> {
        let owner = self.memory.as_ref().expect("it was renewed");
        assert!(range.start <= range.end && range.end <= self.len);
        // SAFETY: B1, and the range lies in the buffer. Only `self`, which is borrowed, forms references
        // to it: a value from `lend` is opaque, and comes with a raw pointer.
        let bytes =
            unsafe { std::slice::from_raw_parts_mut(owner.as_ptr().add(range.start), range.len()) };
        BoxBytes { bytes, owner }
    }

    pub fn all(&mut self) -> BoxBytes<'_> {
        self.bytes(0..self.len)
    }
}
