//! Buffers that touch an inaccessible page, so that one byte too far is a crash.

use std::ops::{Deref, DerefMut};

/// Where a buffer lies between its two inaccessible pages.
#[derive(Clone, Copy, Debug)]
pub enum Against {
    Start,
    End,
}

#[cfg(all(target_os = "linux", not(any(miri, restride_sanitize))))]
pub struct Fenced {
    map: *mut u8,
    map_len: usize,
    bytes: *mut [u8],
}

#[cfg(all(target_os = "linux", not(any(miri, restride_sanitize))))]
impl Fenced {
    pub fn new(contents: &[u8], against: Against) -> Self {
        // SAFETY: a new private mapping, whose middle is opened before it is written.
        unsafe {
            let page = libc::sysconf(libc::_SC_PAGESIZE) as usize;
            let open = contents.len().max(1).next_multiple_of(page);
            let map_len = open + 2 * page;
            let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS;
            let map = libc::mmap(std::ptr::null_mut(), map_len, libc::PROT_NONE, flags, -1, 0);
            assert_ne!(map, libc::MAP_FAILED);
            assert_eq!(libc::mprotect(map.add(page), open, libc::PROT_READ | libc::PROT_WRITE), 0);
            let slack = if matches!(against, Against::End) { open - contents.len() } else { 0 };
            let bytes =
                std::slice::from_raw_parts_mut(map.add(page + slack).cast(), contents.len());
            bytes.copy_from_slice(contents);
            Self { map: map.cast(), map_len, bytes }
        }
    }
}

#[cfg(all(target_os = "linux", not(any(miri, restride_sanitize))))]
impl Drop for Fenced {
    fn drop(&mut self) {
        // SAFETY: the mapping is ours.
        unsafe { libc::munmap(self.map.cast(), self.map_len) };
    }
}

/// Without `mmap`, an allocation of the exact size, whose bounds Miri or AddressSanitizer checks.
#[cfg(not(all(target_os = "linux", not(any(miri, restride_sanitize)))))]
pub struct Fenced {
    bytes: *mut [u8],
}

#[cfg(not(all(target_os = "linux", not(any(miri, restride_sanitize)))))]
impl Fenced {
    pub fn new(contents: &[u8], _: Against) -> Self {
        Self { bytes: Box::into_raw(contents.into()) }
    }
}

#[cfg(not(all(target_os = "linux", not(any(miri, restride_sanitize)))))]
impl Drop for Fenced {
    fn drop(&mut self) {
        // SAFETY: the box is ours.
        drop(unsafe { Box::from_raw(self.bytes) });
    }
}

impl Deref for Fenced {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        // SAFETY: the bytes are ours and initialised.
        unsafe { &*self.bytes }
    }
}

impl DerefMut for Fenced {
    fn deref_mut(&mut self) -> &mut [u8] {
        // SAFETY: as above.
        unsafe { &mut *self.bytes }
    }
}
