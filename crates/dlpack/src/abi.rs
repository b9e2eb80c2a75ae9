//! The C declarations of DLPack 1.4, under their C names.
//!
//! C enums are integer newtypes here, so a code from the future is a value and never an invalid enum.

#![allow(missing_docs, reason = "the fields are those of dlpack.h")]

use std::ffi::{c_char, c_int, c_void};

pub use crate::codes::{DLDataTypeCode, DLDeviceType};

/// The consumer must not write the elements.
pub const FLAG_READ_ONLY: u64 = 1;
/// The producer made a copy for this exchange.
pub const FLAG_IS_COPIED: u64 = 1 << 1;
/// Elements of under 8 bits each take a whole byte.
pub const FLAG_IS_SUBBYTE_TYPE_PADDED: u64 = 1 << 2;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[repr(C)]
pub struct DLPackVersion {
    pub major: u32,
    pub minor: u32,
}

impl DLPackVersion {
    /// The version that this crate writes. It reads any with the same major number.
    pub const CURRENT: Self = Self { major: 1, minor: 4 };
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[repr(C)]
pub struct DLDevice {
    pub device_type: DLDeviceType,
    pub device_id: i32,
}

impl DLDevice {
    /// The host.
    pub const CPU: Self = Self { device_type: DLDeviceType::CPU, device_id: 0 };
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[repr(C)]
pub struct DLDataType {
    pub code: DLDataTypeCode,
    pub bits: u8,
    pub lanes: u16,
}

#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct DLTensor {
    pub data: *mut c_void,
    pub device: DLDevice,
    pub ndim: i32,
    pub dtype: DLDataType,
    pub shape: *mut i64,
    pub strides: *mut i64,
    pub byte_offset: u64,
}

/// The legacy form, which has no version and no flags.
#[derive(Debug)]
#[repr(C)]
pub struct DLManagedTensor {
    pub dl_tensor: DLTensor,
    pub manager_ctx: *mut c_void,
    pub deleter: Option<unsafe extern "C" fn(*mut Self)>,
}

/// Only the first three fields are the same in every major version.
#[derive(Debug)]
#[repr(C)]
pub struct DLManagedTensorVersioned {
    pub version: DLPackVersion,
    pub manager_ctx: *mut c_void,
    pub deleter: Option<unsafe extern "C" fn(*mut Self)>,
    pub flags: u64,
    pub dl_tensor: DLTensor,
}

#[derive(Debug)]
#[repr(C)]
pub struct DLPackExchangeAPIHeader {
    pub version: DLPackVersion,
    pub prev_api: *mut Self,
}

/// Reports an allocator's failure: a context, a kind of error, and a message.
pub type SetError = unsafe extern "C" fn(*mut c_void, *const c_char, *const c_char);

type Versioned = *mut DLManagedTensorVersioned;

/// The table of functions that a Python type offers as `__dlpack_c_exchange_api__`.
#[derive(Debug)]
#[repr(C)]
pub struct DLPackExchangeAPI {
    pub header: DLPackExchangeAPIHeader,
    pub managed_tensor_allocator:
        Option<unsafe extern "C" fn(*mut DLTensor, *mut Versioned, *mut c_void, SetError) -> c_int>,
    pub managed_tensor_from_py_object_no_sync:
        Option<unsafe extern "C" fn(*mut c_void, *mut Versioned) -> c_int>,
    pub managed_tensor_to_py_object_no_sync:
        Option<unsafe extern "C" fn(Versioned, *mut *mut c_void) -> c_int>,
    pub dltensor_from_py_object_no_sync:
        Option<unsafe extern "C" fn(*mut c_void, *mut DLTensor) -> c_int>,
    pub current_work_stream:
        Option<unsafe extern "C" fn(DLDeviceType, i32, *mut *mut c_void) -> c_int>,
}
