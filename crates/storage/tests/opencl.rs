//! Device buffers on a real runtime.

#![cfg(feature = "opencl")]

use std::time::{Duration, Instant};

use restride_storage::opencl::{Buffer, Device, OpenClError, devices, ocl};

type Result<T = ()> = std::result::Result<T, OpenClError>;

fn contents(buffer: &Buffer) -> Result<Vec<u8>> {
    let mut bytes = vec![9; buffer.len()];
    buffer.read(0, &mut bytes).map(|()| bytes)
}

#[test]
fn buffers_are_filled_read_and_written_in_ranges() -> Result {
    let device = Device::open(0)?;
    assert_eq!(contents(&Buffer::filled(&device, 2, [1u8, 2])?)?, [1, 2, 1, 2]);
    let buffer = Buffer::zeroed(&device, 6)?;
    buffer.write(1, &[1, 2, 3])?;
    buffer.copy_from(2, &buffer, 1..4)?;
    assert_eq!(contents(&buffer)?, [0, 1, 1, 2, 3, 0]);
    assert_eq!(
        buffer.write(5, &[0; 2]).unwrap_err().to_string(),
        "2 bytes at offset 5 do not fit a buffer of 6"
    );
    assert!(buffer.read(usize::MAX, &mut [0]).is_err());

    let empty = Buffer::zeroed(&device, 0)?;
    assert!(empty.mem().is_none() && contents(&empty)?.is_empty());
    Ok(())
}

#[test]
fn an_adopted_queue_is_another_device() -> Result {
    let ours = Device::open(0)?;
    let context = ocl::Context::builder().build().unwrap();
    let queue = ocl::Queue::new(&context, context.devices()[0], None).unwrap();
    let theirs = Device::from_queue(queue.as_core())?;
    assert!(theirs != ours && ours == Device::open(0)?);

    let buffer = Buffer::zeroed(&theirs, 3)?;
    buffer.copy_from(1, &Buffer::from_host(&ours, &[5, 6, 7])?, 1..3)?;
    // SAFETY: the buffer is live and initialised.
    let wrapped = unsafe { Buffer::from_raw_mem(buffer.as_ptr(), 0, false, ()) }?;
    assert_eq!((wrapped.device(), contents(&wrapped)?), (&theirs, vec![0, 6, 7]));
    assert_eq!(wrapped.write(0, &[1]), Err(OpenClError::ReadOnly));
    Ok(())
}

#[test]
fn failures_say_why() -> Result {
    let device = Device::open(0)?;
    let limit = device.info().max_buffer;
    assert_eq!(
        Buffer::zeroed(&device, limit as usize + 1).err(),
        Some(OpenClError::TooLarge { bytes: limit as usize + 1, limit })
    );
    assert_eq!(
        Device::open(99).err(),
        Some(OpenClError::NoSuchDevice { index: 99, count: devices()?.len() })
    );
    let log =
        device.kernel("__kernel void f() { undeclared_name; }", "", c"f").unwrap_err().to_string();
    assert!(log.contains("undeclared_name"), "{log}");
    Ok(())
}

#[test]
fn no_platform_is_an_error_at_once() {
    if std::env::var_os("HIDE_PLATFORMS").is_some() {
        let start = Instant::now();
        assert_eq!(Device::open(0).err(), Some(OpenClError::NoPlatform));
        return assert!(start.elapsed() < Duration::from_secs(9), "`ocl`'s ten-second look-up ran");
    }
    let mut child = std::process::Command::new(std::env::current_exe().unwrap());
    child.args(["--exact", "no_platform_is_an_error_at_once"]).env("HIDE_PLATFORMS", "1");
    let output = child
        .env("OCL_ICD_VENDORS", "/nonexistent")
        .env_remove("OCL_ICD_FILENAMES")
        .output()
        .unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stdout));
}

#[test]
fn a_foreign_buffer_tells_what_a_kernel_may_do() -> Result {
    let device = Device::open(0)?;
    let mut host = [0u128; 4];
    let floats = &bytemuck::cast_slice_mut::<_, f32>(&mut host)[1..];
    let flags = ocl::core::MEM_USE_HOST_PTR | ocl::core::MEM_WRITE_ONLY;
    // SAFETY: the host memory is initialised, and outlives the buffer.
    let buffer = unsafe {
        let mem = ocl::core::create_buffer(device.context(), flags, floats.len(), Some(floats));
        Buffer::from_raw_mem(mem.as_ref().unwrap().as_ptr(), 0, true, ())
    }?;
    assert_eq!((buffer.alignment(), buffer.is_readable(), buffer.is_writable()), (4, false, true));
    assert_eq!(Buffer::zeroed(&device, 3)?.alignment(), 16);
    Ok(())
}
