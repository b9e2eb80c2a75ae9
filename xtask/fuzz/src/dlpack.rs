//! Any metadata over a real buffer: an error or a tensor, and one call of the deleter.

#![no_main]

use std::cell::Cell;
use std::ptr::{NonNull, null_mut};

use libfuzzer_sys::arbitrary::{Result, Unstructured};
use restride::dlpack::abi::*;
use restride::dlpack::{Imported, Managed};
use restride::prelude::*;
use restride_fuzz::{integer, integers};

thread_local!(static DELETED: Cell<u32> = const { Cell::new(0) });

extern "C" fn delete(_: *mut DLManagedTensorVersioned) {
    DELETED.set(DELETED.get() + 1);
}

fn run(input: &mut Unstructured<'_>) -> Result<()> {
    let (mut buffer, ndim) = (vec![1u8; 4096], input.int_in_range(-1..=66)?);
    let mut shape = integers(input, ndim.max(0) as usize)?;
    let mut strides = integers(input, shape.len())?;
    let dl_tensor = DLTensor {
        data: *input.choose(&[buffer.as_mut_ptr().cast(), null_mut()])?,
        device: DLDevice {
            device_type: DLDeviceType(input.int_in_range(0..=5)?),
            device_id: input.arbitrary()?,
        },
        ndim,
        dtype: DLDataType {
            code: DLDataTypeCode(input.int_in_range(0..=19)?),
            bits: input.arbitrary()?,
            lanes: input.int_in_range(0..=2)?,
        },
        shape: *input.choose(&[shape.as_mut_ptr().cast(), null_mut()])?,
        strides: *input.choose(&[strides.as_mut_ptr().cast(), null_mut()])?,
        byte_offset: integer(input)? as u64,
    };
    let version = DLPackVersion { major: input.int_in_range(1..=2)?, minor: input.arbitrary()? };
    let mut tensor = DLManagedTensorVersioned {
        version,
        manager_ctx: null_mut(),
        deleter: Some(delete),
        flags: input.arbitrary()?,
        dl_tensor,
    };

    DELETED.set(0);
    // SAFETY: the struct and its arrays are live. Elements are read only if they are in the buffer.
    if let Ok(imported) =
        Imported::new(unsafe { Managed::from_versioned(NonNull::from(&mut tensor)) })
    {
        let start = buffer.as_ptr().addr();
        let inside = |bytes: NonNull<[u8]>| {
            start <= bytes.addr().get() && bytes.addr().get() + bytes.len() <= start + buffer.len()
        };
        if imported.host_bytes().is_ok_and(inside) && imported.layout().len() < 100_000 {
            let tensor = DynTensor::from_dlpack(imported).unwrap();
            let copy =
                tensor.to_tensor().unwrap().reshape([-1]).unwrap().reinterpret(DType::U8).unwrap();
            assert!(copy.to_vec_as::<u8>().unwrap().iter().all(|&byte| byte == 1));
            assert_eq!(
                Imported::new(tensor.clone().into_dlpack().unwrap()).unwrap().layout().shape(),
                tensor.shape()
            );
        }
    }
    assert_eq!(DELETED.get(), 1);
    Ok(())
}

libfuzzer_sys::fuzz_target!(|data: &[u8]| run(&mut Unstructured::new(data)).unwrap_or_default());
