//! Finding devices, and asking OpenCL about things.

use std::ffi::c_void;
use std::ptr::null_mut;
use std::sync::OnceLock;

use bytemuck::Pod;
use ocl::ffi;

use super::error::check;
use super::{OpenClError, Result};
use crate::process::FirstProcess;

/// Runs one of the `clGet*Info` functions, given its last three arguments, for a list of values.
pub(super) fn query_list<T: Pod>(
    call: impl Fn(usize, *mut c_void, *mut usize) -> i32,
) -> Result<Vec<T>> {
    let mut bytes = 0;
    check("an OpenCL query", call(0, null_mut(), &raw mut bytes))?;
    let mut values = vec![T::zeroed(); bytes.div_ceil(size_of::<T>())];
    if bytes > 0 {
        check("an OpenCL query", call(bytes, values.as_mut_ptr().cast(), null_mut()))?;
    }
    Ok(values)
}

pub(super) fn query<T: Pod>(call: impl Fn(usize, *mut c_void, *mut usize) -> i32) -> Result<T> {
    let mut value = T::zeroed();
    check("an OpenCL query", call(size_of::<T>(), (&raw mut value).cast(), null_mut()))
        .map(|()| value)
}

pub(super) fn query_text(call: impl Fn(usize, *mut c_void, *mut usize) -> i32) -> Result<String> {
    Ok(String::from_utf8_lossy(&query_list(call)?).trim_end_matches(['\0', '\n', ' ']).into())
}

/// A device's name and limits.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct DeviceInfo {
    /// The name that the driver gives it.
    pub name: String,
    /// Whether it is a processor, rather than a GPU or an accelerator.
    pub is_cpu: bool,
    /// Its memory in bytes.
    pub memory: u64,
    /// The largest buffer in bytes.
    pub max_buffer: u64,
    /// The local memory of a work-group in bytes.
    pub local_memory: u64,
    /// The most work-items in a work-group.
    pub max_work_group: usize,
    /// Whether it computes in `f64`.
    pub has_f64: bool,
    /// Whether it keeps `f32` subnormals.
    pub has_subnormals: bool,
    /// Whether it can round an `f32` quotient correctly.
    pub has_exact_division: bool,
    /// The `cl_device_id`.
    pub(super) id: usize,
}

impl DeviceInfo {
    /// # Safety
    /// `id` is a `cl_device_id`.
    pub(super) unsafe fn of(id: usize) -> Result<Self> {
        let info = |name| {
            // SAFETY: the caller's contract, and the query functions pass room for what they ask for.
            move |size, value, needed| unsafe {
                ffi::clGetDeviceInfo(id as _, name, size, value, needed)
            }
        };
        let sizes: Vec<usize> = query_list(info(ffi::CL_DEVICE_MAX_WORK_ITEM_SIZES))?;
        let singles: u64 = query(info(ffi::CL_DEVICE_SINGLE_FP_CONFIG))?;
        Ok(Self {
            name: query_text(info(ffi::CL_DEVICE_NAME))?,
            is_cpu: query::<u64>(info(ffi::CL_DEVICE_TYPE))? & ffi::CL_DEVICE_TYPE_CPU != 0,
            memory: query(info(ffi::CL_DEVICE_GLOBAL_MEM_SIZE))?,
            max_buffer: query(info(ffi::CL_DEVICE_MAX_MEM_ALLOC_SIZE))?,
            local_memory: query(info(ffi::CL_DEVICE_LOCAL_MEM_SIZE))?,
            max_work_group: query::<usize>(info(ffi::CL_DEVICE_MAX_WORK_GROUP_SIZE))?
                .min(sizes.first().copied().unwrap_or(1)),
            has_f64: query::<u64>(info(ffi::CL_DEVICE_DOUBLE_FP_CONFIG))
                .is_ok_and(|config| config != 0),
            has_subnormals: singles & ffi::CL_FP_DENORM != 0,
            has_exact_division: singles & ffi::CL_FP_CORRECTLY_ROUNDED_DIVIDE_SQRT != 0,
            id,
        })
    }
}

pub(super) fn check_process() -> Result<()> {
    static FIRST: FirstProcess = FirstProcess::new();
    if FIRST.is_this() { Ok(()) } else { Err(OpenClError::Forked) }
}

/// Runs `clGetPlatformIDs` or `clGetDeviceIDs`. Both report "none" as a failure.
fn list(call: impl Fn(u32, *mut *mut c_void, *mut u32) -> i32) -> Vec<*mut c_void> {
    let mut count = 0;
    if call(0, null_mut(), &raw mut count) != ffi::CL_SUCCESS {
        return Vec::new();
    }
    let mut ids = vec![null_mut(); count as usize];
    if call(count, ids.as_mut_ptr(), null_mut()) == ffi::CL_SUCCESS { ids } else { Vec::new() }
}

/// Every device of every platform. [`Device::open`](super::Device::open) takes an index into this.
///
/// # Errors
/// At once if no platform is installed, or in a forked child.
pub fn devices() -> Result<&'static [DeviceInfo]> {
    static DEVICES: OnceLock<Result<Vec<DeviceInfo>>> = OnceLock::new();
    // `ocl`'s own look-up sleeps for ten seconds and then panics if there is no platform.
    // SAFETY: `list` passes room for what it asks for, and the ids come from OpenCL.
    let enumerate = || unsafe {
        let platforms = list(|room, ids, count| ffi::clGetPlatformIDs(room, ids, count));
        let of = |&platform| {
            list(|room, ids, count| {
                ffi::clGetDeviceIDs(platform, ffi::CL_DEVICE_TYPE_ALL, room, ids, count)
            })
        };
        if platforms.is_empty() {
            return Err(OpenClError::NoPlatform);
        }
        platforms.iter().flat_map(of).map(|id| DeviceInfo::of(id as usize)).collect()
    };
    check_process()?;
    DEVICES.get_or_init(enumerate).as_deref().map_err(Clone::clone)
}
