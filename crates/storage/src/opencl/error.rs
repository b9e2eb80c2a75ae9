use ocl::ffi;

use super::Result;

/// Why an OpenCL call failed, or was not made.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each message documents its variant and fields")]
pub enum OpenClError {
    #[error("no OpenCL platform is installed: install your GPU's driver, or PoCL for the CPU")]
    NoPlatform,
    #[error("there is no OpenCL device {index}: {count} were found")]
    NoSuchDevice { index: usize, count: usize },
    #[error("OpenCL was started before this process was forked, and cannot be used in it")]
    Forked,
    #[error("the queue runs out of order, and restride needs one that runs in order")]
    OutOfOrderQueue,
    #[error("the buffer belongs to another OpenCL context or device")]
    ForeignContext,
    #[error("the buffer is read-only")]
    ReadOnly,
    #[error("a buffer of {bytes} bytes is over the device's limit of {limit}")]
    TooLarge { bytes: usize, limit: u64 },
    #[error("{len} bytes at offset {offset} do not fit a buffer of {size}")]
    OutOfRange { offset: u128, len: u128, size: usize },
    #[error("the device {device} has no {feature}")]
    Unsupported { device: String, feature: &'static str },
    #[error("an OpenCL program failed to build:\n{log}")]
    Build { log: String },
    #[error("{function} failed with {} ({code})", status_name(*code))]
    Call { function: &'static str, code: i32 },
    #[error("the buffer is write-only, so a kernel cannot read it")]
    WriteOnly,
}

/// The statuses that mean something to a user. Others are left to their numbers.
fn status_name(code: i32) -> &'static str {
    match code {
        ffi::CL_DEVICE_NOT_AVAILABLE => "CL_DEVICE_NOT_AVAILABLE",
        ffi::CL_COMPILER_NOT_AVAILABLE => "CL_COMPILER_NOT_AVAILABLE",
        ffi::CL_MEM_OBJECT_ALLOCATION_FAILURE => "CL_MEM_OBJECT_ALLOCATION_FAILURE",
        ffi::CL_OUT_OF_RESOURCES => "CL_OUT_OF_RESOURCES",
        ffi::CL_OUT_OF_HOST_MEMORY => "CL_OUT_OF_HOST_MEMORY",
        ffi::CL_INVALID_MEM_OBJECT => "CL_INVALID_MEM_OBJECT",
        ffi::CL_INVALID_BUILD_OPTIONS => "CL_INVALID_BUILD_OPTIONS",
        ffi::CL_INVALID_KERNEL_NAME => "CL_INVALID_KERNEL_NAME",
        ffi::CL_INVALID_KERNEL_ARGS => "CL_INVALID_KERNEL_ARGS",
        ffi::CL_INVALID_WORK_GROUP_SIZE => "CL_INVALID_WORK_GROUP_SIZE",
        _ => "an OpenCL error",
    }
}

impl OpenClError {
    /// Whether the device or its driver had no room.
    pub fn is_out_of_memory(&self) -> bool {
        const CODES: [i32; 3] = [
            ffi::CL_MEM_OBJECT_ALLOCATION_FAILURE,
            ffi::CL_OUT_OF_RESOURCES,
            ffi::CL_OUT_OF_HOST_MEMORY,
        ];
        matches!(self, Self::TooLarge { .. })
            || matches!(self, Self::Call { code, .. } if CODES.contains(code))
    }
}

pub(super) fn check(function: &'static str, code: i32) -> Result<()> {
    if code == ffi::CL_SUCCESS { Ok(()) } else { Err(OpenClError::Call { function, code }) }
}

/// Calls a function that returns an object, and reports through its last argument.
pub(super) fn create<T>(function: &'static str, call: impl FnOnce(*mut i32) -> T) -> Result<T> {
    let mut code = ffi::CL_SUCCESS;
    let object = call(&raw mut code);
    check(function, code).map(|()| object)
}
