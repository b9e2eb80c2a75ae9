//! A real runtime behind a few functions that fail. This binary's own definitions come first.

#![cfg(all(feature = "opencl", target_os = "linux"))]

use std::cell::Cell;
use std::ffi::{CStr, c_void};

use restride_storage::opencl::ocl::ffi;
use restride_storage::opencl::{Argument, Buffer, Device, OpenClError};

type Result = std::result::Result<(), OpenClError>;

thread_local! {
    static FAILS: Cell<bool> = const { Cell::new(false) };
    static RELEASES: Cell<usize> = const { Cell::new(0) };
    static FINISHES: Cell<usize> = const { Cell::new(0) };
}

/// The loader's function of this name.
unsafe fn real<F>(name: &CStr) -> F {
    // SAFETY: the caller names the function's type.
    unsafe { std::mem::transmute_copy(&libc::dlsym(libc::RTLD_NEXT, name.as_ptr())) }
}

type OfHandle = unsafe extern "C" fn(*mut c_void) -> i32;

#[unsafe(no_mangle)]
unsafe extern "C" fn clReleaseMemObject(mem: *mut c_void) -> i32 {
    RELEASES.set(RELEASES.get() + 1);
    // SAFETY: the call is passed on.
    let status = unsafe { real::<OfHandle>(c"clReleaseMemObject")(mem) };
    if FAILS.get() { ffi::CL_OUT_OF_RESOURCES } else { status }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn clFinish(queue: *mut c_void) -> i32 {
    FINISHES.set(FINISHES.get() + 1);
    // SAFETY: the call is passed on.
    unsafe { real::<OfHandle>(c"clFinish")(queue) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn clGetEventInfo(
    event: *mut c_void,
    name: u32,
    size: usize,
    value: *mut i32,
    needed: *mut usize,
) -> i32 {
    type Query = unsafe extern "C" fn(*mut c_void, u32, usize, *mut i32, *mut usize) -> i32;
    // SAFETY: the call is passed on, and a status is an `i32`.
    unsafe {
        let status = real::<Query>(c"clGetEventInfo")(event, name, size, value, needed);
        if FAILS.get()
            && name == ffi::CL_EVENT_COMMAND_EXECUTION_STATUS
            && *value == ffi::CL_COMPLETE
        {
            *value = ffi::CL_OUT_OF_RESOURCES;
        }
        status
    }
}

#[test]
fn failures_are_reported_by_the_next_wait_and_never_abort() -> Result {
    let device = Device::open(0)?;
    let buffer = Buffer::zeroed(&device, 4)?;
    let kernel =
        device.kernel("__kernel void f(__global float *x, float y) { *x = y; }", "", c"f")?;
    FAILS.set(true);
    // SAFETY: the arguments are the kernel's, which writes four bytes.
    unsafe {
        kernel.launch(&[Argument::Buffer(&buffer), Argument::Bytes(&2f32.to_ne_bytes())], 1, 1)
    }?;
    let mut bytes = [0; 4];
    let error = buffer.read(0, &mut bytes).unwrap_err().to_string();
    assert_eq!(error, "a queued kernel failed with CL_OUT_OF_RESOURCES (-5)");
    buffer.read(0, &mut bytes)?;
    assert_eq!(f32::from_ne_bytes(bytes), 2.0);
    drop(buffer);
    assert_eq!(RELEASES.get(), 1);

    // Queued work keeps a dropped buffer alive, so a loop that never reads must wait now and then.
    FAILS.set(false);
    let finishes = FINISHES.get();
    for _ in 0..40 {
        Buffer::zeroed(&device, 16 << 20)?;
    }
    assert_eq!(FINISHES.get() - finishes, 4);
    Ok(())
}
