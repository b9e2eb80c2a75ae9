use std::alloc::{self, Layout};
use std::ptr::NonNull;

use crate::{ALIGNMENT, AllocError, Allocator};

const HUGE_PAGE: usize = 2 << 20;

/// The default allocator, on top of Rust's global one.
///
/// Zeroed blocks cost nothing until they are touched. On Linux, blocks of 4 MiB or more ask for
/// huge pages, which makes the first write to them several times faster.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct SystemAllocator;

fn alignment(len: usize) -> usize {
    if len >= 2 * HUGE_PAGE { HUGE_PAGE } else { ALIGNMENT }
}

/// The request that has room for an aligned block, and for the word before it that records the
/// padding. We align by hand because `alloc_zeroed` is lazy only for small alignments.
fn padded(len: usize) -> Option<Layout> {
    Layout::from_size_align(len.checked_add(alignment(len))?, size_of::<usize>()).ok()
}

fn allocate(len: usize, zeroed: bool) -> Result<NonNull<u8>, AllocError> {
    let error = AllocError::new(len as u128);
    let layout = padded(len).ok_or(error)?;
    // SAFETY: the padding makes the size non-zero.
    let start = unsafe { if zeroed { alloc::alloc_zeroed(layout) } else { alloc::alloc(layout) } };
    let start = NonNull::new(start).ok_or(error)?;
    let padding = alignment(len) - start.addr().get() % alignment(len);
    // SAFETY: `start` is aligned to a word, so the padding is from one word to `alignment(len)`.
    let block = unsafe {
        let block = start.add(padding);
        block.cast::<usize>().sub(1).write(padding);
        block
    };
    #[cfg(all(target_os = "linux", not(miri)))]
    if alignment(len) == HUGE_PAGE {
        // SAFETY: the range is ours, and the advice changes no contents. A refusal costs only speed.
        unsafe { libc::madvise(block.as_ptr().cast(), len, libc::MADV_HUGEPAGE) };
    }
    Ok(block)
}

// SAFETY: each block is an aligned part of its own allocation from the global allocator.
unsafe impl Allocator for SystemAllocator {
    fn allocate(&self, len: usize) -> Result<NonNull<u8>, AllocError> {
        allocate(len, false)
    }

    fn allocate_zeroed(&self, len: usize) -> Result<NonNull<u8>, AllocError> {
        allocate(len, true)
    }

    unsafe fn deallocate(&self, block: NonNull<u8>, len: usize) {
        let layout = padded(len).expect("a block of this length was allocated");
        // SAFETY: `allocate` made the block with this layout, and recorded the padding before it.
        unsafe { alloc::dealloc(block.sub(block.cast::<usize>().sub(1).read()).as_ptr(), layout) };
    }
}
