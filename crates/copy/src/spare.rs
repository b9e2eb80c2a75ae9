use restride_layout::{Layout, Order};

use crate::error::{CopyError, Result};

/// An empty `Vec` with room for `len` elements, or an error.
///
/// A large one asks Linux for huge pages: faulting in small ones costs more than any copy.
pub fn spare_vec<T>(len: usize) -> Result<Vec<T>> {
    let mut vec = Vec::<T>::new();
    let bytes = len as u128 * size_of::<T>() as u128;
    vec.try_reserve_exact(len).map_err(|_| CopyError::OutOfMemory { bytes })?;
    #[cfg(all(target_os = "linux", not(miri)))]
    {
        const HUGE_PAGE: usize = 2 << 20;
        if bytes as usize >= 2 * HUGE_PAGE {
            let start = vec.as_mut_ptr().cast::<u8>();
            let skip = start.addr().wrapping_neg() % HUGE_PAGE;
            let whole = (bytes as usize - skip) / HUGE_PAGE * HUGE_PAGE;
            // SAFETY: the range is inside our allocation, and the advice changes no contents.
            unsafe { libc::madvise(start.add(skip).cast(), whole, libc::MADV_HUGEPAGE) };
        }
    }
    Ok(vec)
}

/// A `Vec` with the elements of a layout's shape, in row-major order, which `fill` writes.
///
/// # Safety
/// If `fill` succeeds, it has written every element of the layout.
pub unsafe fn collect<T>(
    like: &Layout,
    fill: impl FnOnce(*mut T, &Layout) -> Result<()>,
) -> Result<Vec<T>> {
    let mut vec = spare_vec(like.len())?;
    fill(vec.as_mut_ptr(), &like.packed(Order::RowMajor))?;
    // SAFETY: the caller's contract.
    unsafe { vec.set_len(like.len()) };
    Ok(vec)
}
