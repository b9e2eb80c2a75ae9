//! Requests over a cap on memory. This is the only test in its process, since the cap is the process's.

#![cfg(all(target_os = "linux", not(any(miri, restride_sanitize))))]

use restride::prelude::*;
use restride::{Error, PadMode};

#[test]
fn a_request_over_the_cap_is_an_error() -> restride::Result<()> {
    let cap = libc::rlimit { rlim_cur: 1 << 30, rlim_max: 1 << 30 };
    // SAFETY: the pointer is to a live `rlimit`.
    assert_eq!(unsafe { libc::setrlimit(libc::RLIMIT_AS, &cap) }, 0);

    let one = Tensor::<u8>::ones([1])?;
    let huge = Tensor::scalar(1u8).broadcast_to([1 << 30])?;
    let errors = [
        Tensor::<u8>::zeros([1 << 30]).err(),
        Tensor::from_fn([1 << 30], |_| 0u8).err(),
        huge.to_vec().err(),
        huge.clone().view_mut().err(),
        restride::concatenate(&[&huge, &one], 0).err(),
        restride::take(&one, &huge, 0).err(),
        restride::pad(&one, &[[0, 1 << 30]], &PadMode::Edge).err(),
    ];
    assert!(errors.iter().all(|error| matches!(error, Some(Error::Alloc(_)))), "{errors:?}");
    Ok(())
}
