use std::collections::VecDeque;
use std::ptr::NonNull;
use std::sync::{Mutex, MutexGuard, PoisonError};

use crate::{ALIGNMENT, AllocError, Allocator, SystemAllocator};

/// The most idle blocks that a pool keeps, which bounds the search for one.
const MOST_BLOCKS: usize = 256;

/// An allocator that keeps freed blocks for reuse, since fresh pages cost more than a copy.
///
/// It holds at most its limit in idle bytes, and 256 blocks, releasing the oldest first. Sizes
/// are rounded up by at most an eighth, so that similar requests share blocks.
#[derive(Debug)]
pub struct Pool {
    limit: usize,
    idle: Mutex<Idle>,
}

#[derive(Debug, Default)]
struct Idle {
    /// Oldest first.
    blocks: VecDeque<Block>,
    bytes: usize,
}

/// A block from the system allocator that nobody is using. Dropping it frees it.
#[derive(Debug)]
struct Block {
    start: NonNull<u8>,
    len: usize,
}

// SAFETY: a block is the only handle to its memory, which any thread may use or free.
unsafe impl Send for Block {}

impl Drop for Block {
    fn drop(&mut self) {
        // SAFETY: the type's invariant.
        unsafe { SystemAllocator.deallocate(self.start, self.len) };
    }
}

fn size_class(len: usize) -> usize {
    let step = (1 << len.max(1).ilog2().saturating_sub(3)).max(ALIGNMENT);
    len.checked_next_multiple_of(step).unwrap_or(len)
}

impl Pool {
    /// A pool that keeps up to `limit` idle bytes.
    ///
    /// ```
    /// use restride_storage::{Buffer, Pool};
    ///
    /// let pool = std::sync::Arc::new(Pool::new(1 << 20));
    /// let first = Buffer::zeroed(4096, Some(pool.clone()))?.as_ptr();
    /// assert_eq!(Buffer::zeroed(4096, Some(pool))?.as_ptr(), first);
    /// # Ok::<(), restride_storage::AllocError>(())
    /// ```
    pub fn new(limit: usize) -> Self {
        Self { limit, idle: Mutex::default() }
    }

    /// How many bytes are waiting for reuse.
    ///
    /// ```
    /// use restride_storage::{Buffer, Pool};
    ///
    /// let pool = std::sync::Arc::new(Pool::new(1 << 20));
    /// drop(Buffer::zeroed(4096, Some(pool.clone()))?);
    /// assert_eq!(pool.idle_bytes(), 4096);
    /// # Ok::<(), restride_storage::AllocError>(())
    /// ```
    pub fn idle_bytes(&self) -> usize {
        self.idle().bytes
    }

    /// Releases every idle block.
    ///
    /// ```
    /// use restride_storage::{Buffer, Pool};
    ///
    /// let pool = std::sync::Arc::new(Pool::new(1 << 20));
    /// drop(Buffer::zeroed(4096, Some(pool.clone()))?);
    /// pool.clear();
    /// assert_eq!(pool.idle_bytes(), 0);
    /// # Ok::<(), restride_storage::AllocError>(())
    /// ```
    pub fn clear(&self) {
        let released = std::mem::take(&mut *self.idle());
        drop(released);
    }

    fn idle(&self) -> MutexGuard<'_, Idle> {
        self.idle.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The most recently freed block that fits, which is the likeliest to be in cache.
    fn reuse(&self, len: usize) -> Option<NonNull<u8>> {
        let mut idle = self.idle();
        let position = idle.blocks.iter().rposition(|block| block.len == size_class(len))?;
        let block = std::mem::ManuallyDrop::new(idle.blocks.remove(position)?);
        idle.bytes -= block.len;
        Some(block.start)
    }

    /// Asks the system, and once more after giving back what is idle.
    fn fresh(
        &self,
        len: usize,
        allocate: fn(&SystemAllocator, usize) -> Result<NonNull<u8>, AllocError>,
    ) -> Result<NonNull<u8>, AllocError> {
        allocate(&SystemAllocator, size_class(len)).or_else(|_| {
            self.clear();
            allocate(&SystemAllocator, size_class(len)).map_err(|_| AllocError::new(len as u128))
        })
    }
}

// SAFETY: blocks come from the system allocator, at least as long as asked. One is either idle or
// handed out, never both.
unsafe impl Allocator for Pool {
    fn allocate(&self, len: usize) -> Result<NonNull<u8>, AllocError> {
        self.reuse(len).map_or_else(|| self.fresh(len, SystemAllocator::allocate), Ok)
    }

    fn allocate_zeroed(&self, len: usize) -> Result<NonNull<u8>, AllocError> {
        let Some(block) = self.reuse(len) else {
            return self.fresh(len, SystemAllocator::allocate_zeroed);
        };
        // SAFETY: the block was idle, so it is ours, and its class is at least `len`.
        unsafe { block.write_bytes(0, len) };
        Ok(block)
    }

    unsafe fn deallocate(&self, start: NonNull<u8>, len: usize) {
        let block = Block { start, len: size_class(len) };
        if block.len > self.limit {
            return;
        }
        let mut idle = self.idle();
        idle.bytes += block.len;
        idle.blocks.push_back(block);
        while (idle.bytes > self.limit || idle.blocks.len() > MOST_BLOCKS)
            && let Some(oldest) = idle.blocks.pop_front()
        {
            idle.bytes -= oldest.len;
        }
    }
}
