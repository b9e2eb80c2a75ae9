use std::alloc::{self, Layout};
use std::ptr::NonNull;

use crate::{ALIGNMENT, AllocError, Allocator};

const HUGE_PAGE: usize = 2 << 20;
/// Added to the padding, which is even, of a block that is not from the global allocator.
const MAPPED: usize = 1;

/// The default allocator, on top of Rust's global one.
///
/// Zeroed blocks cost nothing until they are touched. On Linux, blocks of 4 MiB or more ask for
/// huge pages, which makes the first write to them several times faster, and zeroed ones come
/// straight from the system.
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
    // `calloc` clears a block that it reuses, and glibc's reuses blocks of up to 32 MiB.
    let is_mapped = zeroed && alignment(len) == HUGE_PAGE && pages::AVAILABLE;
    // SAFETY: the padding makes the size non-zero.
    let start = unsafe {
        match (is_mapped, zeroed) {
            (true, _) => pages::map(layout.size()),
            (_, true) => alloc::alloc_zeroed(layout),
            _ => alloc::alloc(layout),
        }
    };
    let start = NonNull::new(start).ok_or(error)?;
    let padding = alignment(len) - start.addr().get() % alignment(len);
    // SAFETY: `start` is aligned to a word, so the padding is from one word to `alignment(len)`.
    unsafe {
        let block = start.add(padding);
        block.cast::<usize>().sub(1).write(padding | if is_mapped { MAPPED } else { 0 });
        if alignment(len) == HUGE_PAGE {
            pages::prefer_huge(block.as_ptr(), len);
        }
        Ok(block)
    }
}

#[cfg(all(target_os = "linux", not(miri)))]
mod pages {
    pub const AVAILABLE: bool = true;

    /// New pages of zeros, or null.
    pub unsafe fn map(len: usize) -> *mut u8 {
        let (access, kind) =
            (libc::PROT_READ | libc::PROT_WRITE, libc::MAP_PRIVATE | libc::MAP_ANONYMOUS);
        // SAFETY: the system chooses the address, so nothing is replaced.
        let start = unsafe { libc::mmap(std::ptr::null_mut(), len, access, kind, -1, 0) };
        if start == libc::MAP_FAILED { std::ptr::null_mut() } else { start.cast() }
    }

    pub unsafe fn unmap(start: *mut u8, len: usize) {
        // SAFETY: the caller gives back what `map` gave.
        unsafe { libc::munmap(start.cast(), len) };
    }

    pub unsafe fn prefer_huge(start: *mut u8, len: usize) {
        // SAFETY: the range is the caller's, and the advice changes no contents.
        unsafe { libc::madvise(start.cast(), len, libc::MADV_HUGEPAGE) };
    }
}

#[cfg(not(all(target_os = "linux", not(miri))))]
mod pages {
    pub const AVAILABLE: bool = false;

    pub unsafe fn map(_: usize) -> *mut u8 {
        std::ptr::null_mut()
    }

    pub unsafe fn unmap(_: *mut u8, _: usize) {}

    pub unsafe fn prefer_huge(_: *mut u8, _: usize) {}
}

// SAFETY: each block is an aligned part of its own allocation or mapping.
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
        unsafe {
            let padding = block.cast::<usize>().sub(1).read();
            let start = block.sub(padding & !MAPPED).as_ptr();
            match padding & MAPPED {
                0 => alloc::dealloc(start, layout),
                _ => pages::unmap(start, layout.size()),
            }
        }
    }
}
