//! What a program can count on across all the crates.

use std::collections::HashSet;

use restride::copy::CopyError;
use restride::dlpack::{DlpackError, Imported, Managed};
use restride::dtype::DTypeError;
use restride::layout::LayoutError;
use restride::prelude::*;
use restride::storage::{AllocError, Buffer, Pool};
use restride::view::ViewError;
use restride::{Bool, Error, Plan, Result, Tuning};

/// Goes through `?`, as a caller's error would.
fn lifted<E: std::error::Error + Send + Sync + 'static>(error: E) -> Error
where
    Error: From<E>,
{
    (|| -> Result<()> { Err(error)? })().unwrap_err()
}

#[test]
fn a_cause_has_one_variant_whichever_crate_met_it() {
    let cause = || LayoutError::RepeatedEllipsis;
    let errors = [
        lifted(cause()),
        lifted(ViewError::from(cause())),
        lifted(CopyError::from(cause())),
        lifted(DlpackError::from(cause())),
    ];
    for error in errors {
        assert!(matches!(&error, Error::Layout(inner) if *inner == cause()), "{error:?}");
    }

    let cause = || DTypeError::Unconvertible { from: DType::Complex64, to: DType::F32 };
    for error in [lifted(cause()), lifted(CopyError::from(cause()))] {
        assert!(matches!(&error, Error::DType(inner) if *inner == cause()), "{error:?}");
    }
    for error in [lifted(AllocError::new(7)), lifted(CopyError::OutOfMemory { bytes: 7 })] {
        assert!(matches!(&error, Error::Alloc(inner) if inner.bytes() == 7), "{error:?}");
    }
}

const _OWNERS_CROSS_THREADS: fn() = || {
    fn crosses<T: Send + Sync + std::fmt::Debug + 'static>() {}
    crosses::<(Error, Layout, Conversion, Tuning, Plan<u8, f32>, Device)>();
    crosses::<(Tensor<f32>, DynTensor, Buffer, Pool, Managed, Imported)>();
    fn unwinds<T: std::panic::UnwindSafe + std::panic::RefUnwindSafe>() {}
    unwinds::<(Device, Imported)>();
};

#[test]
fn equal_booleans_hash_alike() -> Result<()> {
    let bytes = View::new(&[0u8, 1, 2, 255], [4])?.reinterpret::<Bool>()?;
    assert_eq!(bytes.iter().collect::<HashSet<_>>().len(), 2);
    Ok(())
}

#[test]
fn mutable_views_read_and_loop_like_shared_ones() -> Result<()> {
    let mut data = [1, 2, 3, 4];
    let mut view = ViewMut::new(&mut data, [2, 2])?.transpose();
    for element in &mut view {
        *element *= 10;
    }
    assert_eq!(view.view().with_rank::<2>()?.clone()[[0, 1]], 30);
    let ranked = view.with_rank::<2>()?;
    assert_eq!(ranked.get([0, 1])?, &30);
    assert!(ranked.get([2, 0]).is_err());
    Ok(())
}
