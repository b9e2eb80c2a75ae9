//! Buffers and the order of work on them, on a GPU or on the driver in `cuda_driver/`.

#![cfg(feature = "cuda")]

mod cuda_calls;

use std::sync::Arc;

use cuda_calls::{Stream, call, current_context};
use restride_storage::cuda::{Buffer, CudaError, Device, current_device, devices};

type Result<T = ()> = std::result::Result<T, CudaError>;

const LEN: usize = 1 << 10;

fn contents(buffer: &Buffer) -> Result<Vec<u8>> {
    let mut bytes = vec![9; buffer.len()];
    buffer.read(0, &mut bytes).map(|()| bytes)
}

/// Another library, with a stream that waits for no other.
struct Framework {
    stream: Arc<Stream>,
    memory: Arc<Buffer>,
    busywork: Buffer,
}

impl Framework {
    fn new() -> Result<Self> {
        let device = Device::open(0)?;
        let busy = if device.info().name == "test driver" { 1 } else { 256 << 20 };
        let [memory, busywork] = [Buffer::zeroed(&device, LEN)?, Buffer::zeroed(&device, busy)?];
        device.finish()?;
        Ok(Self {
            stream: Stream::new(&device, Stream::NON_BLOCKING),
            memory: memory.into(),
            busywork,
        })
    }

    /// The device on this library's stream.
    fn device(&self) -> Result<Device> {
        let stream = self.stream.clone();
        // SAFETY: the function keeps the stream alive.
        Ok(unsafe { Device::open(0)?.following(move || Some(stream.handle)) })
    }

    fn export(&self, device: &Device, writable: bool) -> Buffer {
        // SAFETY: the owner keeps the memory alive.
        unsafe {
            Buffer::from_raw_parts(device, self.memory.as_ptr(), LEN, writable, self.memory.clone())
        }
    }

    /// Queues a write of its memory. On a GPU, that is behind enough work to be late.
    fn fill(&self, value: u8) {
        for buffer in [&self.busywork; 20].into_iter().chain([&*self.memory]) {
            // SAFETY: the buffer and the stream are live.
            unsafe {
                call!(cuMemsetD8Async(buffer.as_ptr(), value, buffer.len(), self.stream.handle))
            };
        }
    }

    /// Reads on its own stream alone.
    fn read(&self, start: u64) -> Vec<u8> {
        let mut bytes = vec![9u8; LEN];
        // SAFETY: each test passes `LEN` live bytes, and the copy ends before the vector does.
        unsafe { call!(cuMemcpyDtoHAsync_v2(bytes.as_mut_ptr(), start, LEN, self.stream.handle)) };
        self.stream.finish();
        bytes
    }
}

#[test]
fn buffers_are_filled_read_and_copied_in_ranges() -> Result {
    for index in 0..devices()?.len().min(2) {
        let device = Device::open(index)?;
        let buffer = Buffer::zeroed(&device, 6)?;
        buffer.copy_from(1, &Buffer::from_host(&device, &[1, 2, 3])?, 0..3)?;
        buffer.copy_from(2, &buffer, 1..4)?;
        assert_eq!(contents(&buffer)?, [0, 1, 1, 2, 3, 0]);
        let error = buffer.read(5, &mut [0; 2]).unwrap_err();
        assert_eq!(error.to_string(), "2 bytes at offset 5 do not fit a buffer of 6");
        assert!(contents(&Buffer::zeroed(&device, 0)?)?.is_empty());
    }
    Ok(())
}

#[test]
fn a_stage_is_not_reused_while_it_travels() -> Result {
    let device = Device::open(0)?;
    let lens = [1 << 20, 1 << 20, 1 << 20, 1 << 20, 1 << 20, 9 << 20];
    let uploads = (0..).zip(lens).map(|(value, len)| Buffer::from_host(&device, &vec![value; len]));
    for (value, buffer) in (0..).zip(uploads.collect::<Result<Vec<_>>>()?) {
        assert!(contents(&buffer)? == vec![value; buffer.len()]);
        assert!(buffer.start_read(0..buffer.len())?.wait()?.iter().all(|&byte| byte == value));
    }
    Ok(())
}

#[test]
fn a_source_is_read_between_its_frameworks_writes() -> Result {
    let framework = Framework::new()?;
    for home in [framework.device()?, Device::open(0)?, Framework::new()?.device()?] {
        let dst = Buffer::zeroed(&home, LEN)?;
        framework.fill(1);
        dst.copy_from(0, &framework.export(&framework.device()?, true), 0..LEN)?;
        // The export is gone, and the framework reuses its memory.
        framework.fill(2);
        framework.stream.finish();
        assert_eq!(contents(&dst)?, [1; LEN]);
    }
    Ok(())
}

#[test]
fn a_destination_is_ready_for_its_framework() -> Result {
    let framework = Framework::new()?;
    // Its stream is known, or is not.
    for (value, device) in [(1, framework.device()?), (2, Device::open(0)?)] {
        let dst = framework.export(&device, true);
        dst.copy_from(0, &Buffer::from_host(&Device::open(0)?, &[value; LEN])?, 0..LEN)?;
        assert_eq!(framework.read(dst.as_ptr()), [value; LEN]);
    }
    Ok(())
}

#[test]
fn a_source_with_no_known_stream_is_kept_until_it_is_read() -> Result {
    let framework = Framework::new()?;
    let device = Device::open(0)?;
    let dst = Buffer::from_host(&device, &[7; LEN])?;
    dst.copy_from(0, &framework.export(&device, false), 0..LEN)?;
    framework.fill(2);
    framework.stream.finish();
    assert_eq!(contents(&dst)?, [0; LEN]);
    Ok(())
}

#[test]
fn a_loan_is_ready_on_its_stream_and_outlives_the_work_there() -> Result {
    let framework = Framework::new()?;
    let device = Device::open(0)?;
    let stream = framework.stream.handle;
    for waits in [false, true] {
        let buffer = Buffer::from_host(&device, &[3; LEN])?;
        // SAFETY: the stream is live.
        if waits { buffer.lend(true) } else { unsafe { buffer.lend_on(stream) } }?;
        assert_eq!(framework.read(buffer.as_ptr()), [3; LEN]);
        buffer.copy_from(0, &Buffer::from_host(&device, &[4; LEN])?, 0..LEN)?;
        assert_eq!(framework.read(buffer.as_ptr()), [4; LEN]);

        framework.fill(0);
        // SAFETY: both sides are live now, which is all that DLPack asks of a consumer.
        unsafe {
            call!(cuMemcpyDtoDAsync_v2(framework.memory.as_ptr(), buffer.as_ptr(), LEN, stream))
        };
        drop(buffer);
        contents(&Buffer::zeroed(&device, LEN)?)?;
        assert_eq!(framework.read(framework.memory.as_ptr()), [4; LEN]);
    }
    Ok(())
}

#[test]
fn a_borrowers_write_is_seen_from_the_current_stream_and_by_the_next_borrower() -> Result {
    let framework = Framework::new()?;
    let next = Framework::new()?;
    for (value, stream) in [(1, 1), (2, framework.stream.handle)] {
        let buffer = Buffer::zeroed(&framework.device()?, LEN)?;
        // SAFETY: the streams and the buffer are live.
        unsafe {
            buffer.lend_on(stream)?;
            call!(cuMemsetD8Async(buffer.as_ptr(), value, LEN, stream));
            if value == 2 {
                buffer.lend_on(next.stream.handle)?;
                assert_eq!(next.read(buffer.as_ptr()), [value; LEN]);
            }
        }
        assert_eq!(contents(&buffer)?, [value; LEN]);
    }
    Ok(())
}

#[test]
fn work_on_a_buffer_stays_in_order_when_its_stream_changes_or_goes() -> Result {
    let current = Arc::new(std::sync::Mutex::new(None::<Arc<Stream>>));
    let asked = current.clone();
    let handle = move || Some(asked.lock().unwrap().as_ref().map_or(0, |stream| stream.handle));
    // SAFETY: a stream is replaced only between calls.
    let device = unsafe { Device::open(0)?.following(handle) };
    let mut buffer = Buffer::from_host(&device, &[5; LEN])?;
    for step in 0..4 {
        // The old stream goes first, so the new one may get its handle.
        *current.lock().unwrap() = None;
        *current.lock().unwrap() =
            (step % 3 < 2).then(|| Stream::new(&device, Stream::NON_BLOCKING));
        let next = Buffer::zeroed(&device, LEN)?;
        next.copy_from(0, &buffer, 0..LEN)?;
        buffer = next;
    }
    *current.lock().unwrap() = None;
    assert_eq!(contents(&buffer)?, [5; LEN]);
    Ok(())
}

#[test]
fn a_call_leaves_the_threads_context_alone() -> Result {
    let other = Device::open(devices()?.len() - 1)?;
    let work = || -> Result {
        assert_eq!(contents(&Buffer::from_host(&Device::open(0)?, &[1])?)?, [1]);
        assert_eq!(current_context(), 0);
        assert_eq!(current_device()?, 0);
        cuda_calls::make_current(&other);
        assert_eq!(current_device()?, other.index());
        assert_eq!(contents(&Buffer::from_host(&Device::open(0)?, &[2])?)?, [2]);
        assert_eq!(current_context(), other.context().addr());
        Ok(())
    };
    std::thread::scope(|scope| scope.spawn(work).join().unwrap())
}

#[test]
fn failures_say_why_and_leave_the_device_working() -> Result {
    let device = Device::open(0)?;
    let count = devices()?.len();
    let memory = device.info().memory as usize;
    assert_eq!(Device::open(99).err(), Some(CudaError::NoSuchDevice { index: 99, count }));
    let small = Buffer::from_host(&device, &[1])?;
    for bytes in [memory, usize::MAX] {
        assert_eq!(
            Buffer::zeroed(&device, bytes).err(),
            Some(CudaError::OutOfMemory { index: 0, bytes })
        );
    }
    // SAFETY: the memory is initialised, and outlives the import.
    let read_only = unsafe { Buffer::from_raw_parts(&device, small.as_ptr(), 1, false, ()) };
    assert_eq!(read_only.copy_from(0, &small, 0..1), Err(CudaError::ReadOnly));
    assert_eq!(contents(&small)?, [1]);
    Ok(())
}

/// Runs one test in a new process, with one variable changed.
fn rerun(test: &str, variable: &str, value: &str) {
    let mut child = std::process::Command::new(std::env::current_exe().unwrap());
    let output =
        child.args(["--exact", test]).env("LACKING", variable).env(variable, value).output();
    let output = output.unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stdout));
}

#[test]
fn what_is_missing_is_named() {
    let advice = [
        ("CUDA_VISIBLE_DEVICES", "", "Install an NVIDIA GPU"),
        ("RESTRIDE_NVRTC", "/nonexistent", "nvidia-cuda-nvrtc"),
        ("LD_LIBRARY_PATH", "", "install NVIDIA's driver"),
    ];
    if let Ok(lacking) = std::env::var("LACKING") {
        let expected = advice.iter().find(|each| each.0 == lacking).unwrap().2;
        let error = Device::open(0).unwrap_err().to_string();
        return assert!(error.contains(expected), "{error}");
    }
    // A real driver cannot be hidden.
    let hidden = if std::path::Path::new("/dev/nvidiactl").exists() { 2 } else { 3 };
    for (variable, value, _) in &advice[..hidden] {
        rerun("what_is_missing_is_named", variable, value);
    }
}

#[test]
#[cfg(target_os = "linux")]
fn nvrtc_and_its_builtins_are_found_in_a_toolkit_for_the_drivers_version() -> Result {
    const TEST: &str = "nvrtc_and_its_builtins_are_found_in_a_toolkit_for_the_drivers_version";
    if Device::open(0)?.info().name != "test driver" {
        return Ok(());
    }
    if let Ok(expected) = std::env::var("EXPECTED") {
        let maps = std::fs::read_to_string("/proc/self/maps").unwrap();
        let names = maps.lines().filter_map(|line| line.split_once("/lib64/libnvrtc"));
        let loaded = std::collections::BTreeSet::from_iter(names.map(|(_, rest)| rest));
        assert_eq!(Vec::from_iter(loaded).join(" "), expected);
        return Ok(());
    }
    let toolkit = std::path::Path::new(env!("CARGO_TARGET_TMPDIR")).join("toolkit");
    let file = |rest: &str| toolkit.join(format!("lib64/libnvrtc{rest}"));
    std::fs::create_dir_all(toolkit.join("lib64")).unwrap();
    std::fs::write(file("-builtins_static.a"), "!<arch>\n").unwrap();
    for rest in [".so.12", ".so.13", "-builtins.so.12.8", "-builtins.so.13.0"] {
        std::fs::copy(std::env::var_os("RESTRIDE_NVRTC").unwrap(), file(rest)).unwrap();
    }
    let cases = [("12080", "-builtins.so.12.8 .so.12"), ("13000", "-builtins.so.13.0 .so.13")];
    for (version, expected) in cases {
        let output = std::process::Command::new(std::env::current_exe().unwrap())
            .args(["--exact", TEST])
            .env_remove("RESTRIDE_NVRTC")
            .env("CUDA_HOME", &toolkit)
            .envs([("TEST_DRIVER_VERSION", version), ("EXPECTED", expected)])
            .output()
            .unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stdout));
    }
    Ok(())
}

#[test]
fn a_kernel_that_strays_is_reported_by_the_next_wait() -> Result {
    const TEST: &str = "a_kernel_that_strays_is_reported_by_the_next_wait";
    if std::env::var_os("LACKING").is_none() {
        // It loses the context for the whole process.
        rerun(TEST, "CARE", "none");
        return Ok(());
    }
    let device = Device::open(0)?;
    let kernel =
        device.kernel("extern \"C\" __global__ void f(int *x) { x[1L << 34] = 1; }", &[], c"f")?;
    let buffer = Buffer::zeroed(&device, 4)?;
    // SAFETY: it is not, but what strays is on the device, which refuses it.
    unsafe {
        let parameters = [&buffer.as_ptr().to_ne_bytes()[..]];
        device.enqueue(&[&buffer], |stream| kernel.launch(stream, [1; 3], [1; 3], &parameters))?;
    }
    let error = contents(&buffer).unwrap_err().to_string();
    assert!(error.contains("CUDA_ERROR_ILLEGAL_ADDRESS"), "{error}");
    Ok(())
}
