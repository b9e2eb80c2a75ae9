//! Host buffers and allocators.

use std::ptr::NonNull;
use std::sync::Arc;

use restride_storage::{ALIGNMENT, Buffer, Pool, UninitBuffer};

#[test]
fn buffers_are_aligned_and_zeroed() {
    for len in [0, 1, 63, 4096, 5 << 20] {
        let buffer = Buffer::zeroed(len, None).unwrap();
        assert_eq!((buffer.len(), buffer.as_ptr().addr() % ALIGNMENT), (len, 0));
        assert!(buffer.as_bytes().unwrap() == vec![0; len]);
    }
}

#[test]
#[cfg_attr(miri, ignore = "Miri stops instead of failing an allocation")]
fn running_out_of_memory_is_an_error() {
    let pool = Arc::new(Pool::new(1 << 20));
    let unmappable = usize::try_from(1u64 << 60).ok();
    for len in unmappable.into_iter().chain([isize::MAX as usize, usize::MAX]) {
        let message = format!("cannot allocate {len} bytes");
        assert_eq!(Buffer::zeroed(len, None).unwrap_err().to_string(), message);
        assert_eq!(UninitBuffer::new(len, Some(pool.clone())).unwrap_err().to_string(), message);
    }
}

#[test]
#[cfg(all(target_os = "linux", not(miri)))]
fn zeroed_memory_is_not_touched() {
    let buffer = Buffer::zeroed(256 << 20, None).unwrap();
    let mut pages = vec![0u8; buffer.len() / 4096];
    // SAFETY: the range is mapped and page-aligned, and there is a byte for each of its pages.
    let status = unsafe { libc::mincore(buffer.as_ptr().cast(), buffer.len(), pages.as_mut_ptr()) };
    assert_eq!(status, 0);
    assert!(pages.iter().filter(|&&page| page & 1 == 1).count() < pages.len() / 16);
}

#[test]
fn a_vec_comes_back_as_it_went_in() {
    let vec = vec![1u32, 2, 3];
    let address = vec.as_ptr();
    let mut buffer = Buffer::from_vec(vec).into_vec::<f32>().unwrap_err();
    buffer.as_bytes_mut().unwrap()[4..8].copy_from_slice(&7u32.to_ne_bytes());
    let vec = buffer.into_vec::<u32>().unwrap();
    assert_eq!((vec.as_ptr(), &vec[..]), (address, &[1, 7, 3][..]));
}

#[test]
fn foreign_memory_keeps_its_owner_and_its_access() {
    let bytes: Arc<[u8]> = Arc::from([1, 2, 3]);
    let mut frozen = Buffer::from_owner(bytes.clone());
    assert_eq!(frozen.as_bytes(), Some(&bytes[..]));
    assert!(frozen.as_bytes_mut().is_none());

    // SAFETY: the `Arc` keeps the three bytes alive.
    let shared =
        unsafe { Buffer::from_raw_parts(NonNull::from(&*bytes).cast(), 3, false, bytes.clone()) };
    assert!(shared.as_bytes().is_none());
    assert_eq!(Arc::strong_count(&bytes), 3);
    drop((frozen, shared));
    assert_eq!(Arc::strong_count(&bytes), 1);

    let mut inline = Box::new(Buffer::from_owner_mut([0u8; 4]));
    inline.as_bytes_mut().unwrap()[3] = 9;
    assert_eq!(inline.as_bytes(), Some(&[0, 0, 0, 9][..]));
}

#[test]
fn the_pool_reuses_blocks_within_its_limit() {
    let pool = Arc::new(Pool::new(10_000));
    let zeroed = |len| Buffer::zeroed(len, Some(pool.clone())).unwrap();
    let mut first = zeroed(4000);
    first.as_bytes_mut().unwrap().fill(1);
    let address = first.as_ptr();
    drop(first);

    let again = zeroed(4090);
    assert_eq!((again.as_ptr(), pool.idle_bytes()), (address, 0));
    assert!(again.as_bytes().unwrap().iter().all(|&byte| byte == 0));

    drop([again, zeroed(4096), zeroed(4096), zeroed(20_000)]);
    assert_eq!(pool.idle_bytes(), 8192);
    pool.clear();
    assert_eq!(pool.idle_bytes(), 0);
}
