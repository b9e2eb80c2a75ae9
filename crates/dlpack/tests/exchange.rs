//! Hand-made tensors, valid and not, and the three ways to export.

use std::ptr::{self, NonNull};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use restride_dlpack::abi::*;
use restride_dlpack::dtype::DType;
use restride_dlpack::layout::{Layout, LayoutOps};
use restride_dlpack::{Description, DlpackError, Exportable, Geometry, Imported, Managed};

unsafe extern "C" fn count(tensor: *mut DLManagedTensorVersioned) {
    // SAFETY: `import` points the context at a live counter.
    unsafe { &*(*tensor).manager_ctx.cast::<AtomicUsize>() }.fetch_add(1, Ordering::Relaxed);
}

/// Imports a 2 × 3 `u16` tensor after `edit`, gives it to `check`, and sees that it is deleted once.
fn import<R>(
    edit: impl FnOnce(&mut DLManagedTensorVersioned, &mut [i64; 4]),
    check: impl FnOnce(Result<Imported, DlpackError>) -> R,
) -> R {
    let (mut data, mut axes, deleted) = ([0u8; 64], [2i64, 3, 3, 1], AtomicUsize::new(0));
    let data = data.as_mut_ptr().cast();
    let shape = (&raw mut axes).cast::<i64>();
    let mut tensor = DLManagedTensorVersioned {
        version: DLPackVersion::CURRENT,
        manager_ctx: (&raw const deleted).cast_mut().cast(),
        deleter: Some(count),
        flags: 0,
        dl_tensor: DLTensor {
            data,
            device: DLDevice::CPU,
            ndim: 2,
            dtype: DType::U16.into(),
            shape,
            strides: shape.wrapping_add(2),
            byte_offset: 0,
        },
    };
    // SAFETY: everything outlives the import. No test reads the elements.
    let (expected, imported) = unsafe {
        edit(&mut tensor, &mut *shape.cast());
        let expected = usize::from(tensor.deleter.is_some());
        let imported = Imported::new(Managed::from_versioned(NonNull::from(&mut tensor)));
        shape.write(99);
        (expected, imported)
    };
    let result = check(imported);
    assert_eq!(deleted.into_inner(), expected);
    result
}

#[test]
fn unusual_tensors_are_accepted() {
    let layout = |imported: Result<Imported, _>| imported.unwrap().layout().clone();
    let rows = Layout::row_major([2, 3]).unwrap();
    assert_eq!(import(|t, _| t.dl_tensor.strides = ptr::null_mut(), layout), rows);
    assert_eq!(import(|t, _| (t.version.minor, t.deleter) = (99, None), layout), rows);
    assert!(
        import(|t, axes| (t.dl_tensor.data, axes[0]) = (ptr::null_mut(), 0), layout).is_empty()
    );
    import(
        |t, axes| (t.dl_tensor.byte_offset, axes[2], axes[3]) = (21, -10, 0),
        |imported| {
            let imported = imported.unwrap();
            let bytes = imported.host_bytes().unwrap();
            assert_eq!((bytes.addr().get() - imported.data().addr(), bytes.len()), (1, 22));
            if !cfg!(target_os = "wasi") {
                std::thread::spawn(|| drop(imported)).join().unwrap();
            }
        },
    );
}

#[test]
fn invalid_tensors_are_refused_and_deleted_once() {
    type Edit = fn(&mut DLManagedTensorVersioned, &mut [i64; 4]);
    let cases: [(Edit, &str); 12] = [
        (|t, _| (t.version.major, t.dl_tensor.shape) = (2, ptr::dangling_mut()), "DLPack 2.4"),
        (|t, _| t.dl_tensor.ndim = -1, "ndim = -1"),
        (|t, _| t.dl_tensor.ndim = 65, "ndim = 65"),
        (|_, axes| axes[1] = -3, "an extent = -3"),
        (|t, _| t.dl_tensor.dtype.lanes = 4, "4 lanes"),
        (|t, _| t.dl_tensor.dtype.code = DLDataTypeCode(200), "unknown code 200"),
        (|t, _| t.dl_tensor.device.device_type = DLDeviceType(5), "unknown code 5"),
        (|t, _| t.dl_tensor.data = ptr::null_mut(), "data pointer"),
        (|t, _| t.dl_tensor.shape = ptr::null_mut(), "shape pointer"),
        (|_, axes| axes[3] = isize::MAX as i64, "isize::MAX"),
        (|_, axes| axes[2] = -(1 << (isize::BITS - 2)), "address space"),
        (|t, _| t.dl_tensor.byte_offset = u64::MAX, "address space"),
    ];
    for (edit, expected) in cases {
        let message = import(edit, |imported| imported.unwrap_err().to_string());
        assert!(message.contains(expected), "{message}");
    }
}

#[test]
fn unreadable_tensors_can_be_inspected_and_passed_on() {
    let pass_on = |imported: Result<Imported, _>| {
        let imported = imported.unwrap();
        let error = imported.host_bytes().unwrap_err();
        let legacy = imported.into_managed().into_legacy().unwrap();
        // SAFETY: each pointer was just handed out, and is consumed once.
        let again =
            unsafe { Managed::from_versioned(Managed::from_legacy(legacy).into_versioned()) };
        assert_eq!(again.into_legacy(), Err(DlpackError::ReadOnlyLegacy));
        error.to_string()
    };
    assert!(
        import(|t, _| t.dl_tensor.device.device_type = DLDeviceType::CUDA, pass_on)
            .contains("kDLCUDA")
    );
    let float4 = DLDataType { code: DLDataTypeCode::FLOAT4_E2M1FN, bits: 4, lanes: 1 };
    assert!(import(|t, _| t.dl_tensor.dtype = float4, pass_on).contains("kDLFloat4_e2m1fn"));
}

/// Holds its elements and its axes inline, so a move after `describe` would leave them dangling.
struct Inline {
    elements: [u8; 6],
    axes: [i64; 4],
    layout: Layout,
    form: u8,
    _alive: Arc<()>,
}

// SAFETY: every geometry that the tests let through stays within `elements`.
unsafe impl Exportable for Inline {
    fn describe(&mut self) -> Description<'_> {
        let geometry = match self.form {
            0 => Geometry::Compact(&[2, 3]),
            1 => Geometry::Strided(&self.layout),
            2 => Geometry::Borrowed { shape: &self.axes[..2], strides: &self.axes[2..] },
            3 => Geometry::Borrowed { shape: &self.axes[..2], strides: &[] },
            _ => panic!("a faulty description"),
        };
        Description::new(self.elements.as_mut_ptr().cast(), DType::U8, geometry)
    }
}

#[test]
fn exports_own_their_object_on_every_path() {
    let alive = Arc::new(());
    let export = |form| {
        let layout = Layout::row_major([2, 3]).unwrap().flip(1).unwrap();
        Managed::export(Inline {
            elements: [0, 1, 2, 3, 4, 5],
            axes: [3, 2, 1, 3],
            layout,
            form,
            _alive: alive.clone(),
        })
    };
    for (form, expected) in
        [(0, [0, 1, 2, 3, 4, 5]), (1, [2, 1, 0, 5, 4, 3]), (2, [0, 3, 1, 4, 2, 5])]
    {
        let imported = Imported::new(export(form).unwrap()).unwrap();
        // SAFETY: the import is alive, and nobody writes it.
        let bytes = unsafe { imported.host_bytes().unwrap().as_ref() };
        assert!(imported.layout().offsets().map(|offset| bytes[offset]).eq(expected));
        assert_eq!((imported.byte_offset(), Arc::strong_count(&alive)), (0, 2));
    }
    assert!(export(3).is_err());
    #[cfg(panic = "unwind")]
    assert!(std::panic::catch_unwind(|| export(4)).is_err());
    assert_eq!(Arc::strong_count(&alive), 1);
}

#[test]
fn every_dtype_has_its_own_code() {
    for &dtype in DType::ALL {
        assert_eq!(DLDataType::from(dtype).try_into(), Ok(dtype));
    }
}

#[test]
fn managed_cuda_memory_is_readable_on_the_host() {
    let len =
        |imported: Result<Imported, _>| imported.unwrap().host_bytes().map(|bytes| bytes.len());
    assert_eq!(
        import(|t, _| t.dl_tensor.device.device_type = DLDeviceType::CUDA_MANAGED, len),
        Ok(12)
    );
    assert!(import(|t, _| t.dl_tensor.device.device_type = DLDeviceType::CUDA, len).is_err());
}

#[test]
#[cfg(target_pointer_width = "64")]
fn a_negative_stride_that_cupy_divided_as_unsigned_gets_its_sign_back() {
    let strides = |imported: Result<Imported, _>| Ok(imported?.layout().strides().to_vec());
    for dtype in [DType::U8, DType::F16, DType::F32, DType::I64, DType::Complex128] {
        let size = dtype.size() as i64;
        let as_cupy = |stride: i64| ((stride * size) as u64 / size as u64) as i64;
        let on = |device_type| {
            let edit = |t: &mut DLManagedTensorVersioned, axes: &mut [i64; 4]| {
                t.dl_tensor.device.device_type = device_type;
                t.dl_tensor.dtype = dtype.into();
                axes[2] = as_cupy(-3);
            };
            import(edit, strides)
        };
        assert_eq!(on(DLDeviceType::CUDA), Ok::<_, DlpackError>(vec![-3, 1]));
        assert_eq!(on(DLDeviceType::CUDA_MANAGED), Ok(vec![-3, 1]));
        assert_eq!(on(DLDeviceType::CPU).is_ok(), size == 1);
    }
}

#[test]
fn an_empty_export_has_no_data() -> Result<(), DlpackError> {
    let layout = Layout::row_major([2, 3])?.slice_axis(1, 2..2)?;
    let imported = Imported::new(Managed::from_vec(vec![0u8; 6], layout)?)?;
    assert_eq!((imported.data(), imported.byte_offset()), (ptr::null_mut(), 0));
    Ok(())
}

#[test]
fn padding_decides_the_offset_of_a_sub_byte_type() -> Result<(), DlpackError> {
    static BYTES: [u8; 8] = [0; 8];
    struct Nibbles(Layout, bool);
    // SAFETY: the bytes are static, and hold the layout even at a byte each. No test writes them.
    unsafe impl Exportable for Nibbles {
        fn describe(&mut self) -> Description<'_> {
            let dtype = DLDataType { code: DLDataTypeCode::FLOAT4_E2M1FN, bits: 4, lanes: 1 };
            Description::new(BYTES.as_ptr().cast_mut().cast(), dtype, Geometry::Strided(&self.0))
                .with_flag(FLAG_IS_SUBBYTE_TYPE_PADDED, self.1)
        }
    }
    let export = |first, padded| Managed::export(Nibbles(Layout::new([2], [1], first)?, padded));
    let skipped = |managed| Ok(Imported::new(managed)?.data().addr() - BYTES.as_ptr().addr());
    assert_eq!(export(4, false).and_then(skipped), Ok(2));
    assert_eq!(export(5, true).and_then(skipped), Ok(5));
    assert!(export(5, false).is_err() && export(4, false)?.fits_legacy());
    assert_eq!(export(4, true)?.into_legacy(), Err(DlpackError::PaddedLegacy { bits: 4 }));
    Ok(())
}
