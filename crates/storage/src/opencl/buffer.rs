use std::ffi::c_void;
use std::fmt;
use std::ptr::{null, null_mut};
use std::sync::Mutex;

use bytemuck::NoUninit;
use ocl::core::{Context, Mem};
use ocl::ffi;

use super::error::{check, create};
use super::handle::Handle;
use super::info::{check_process, query};
use super::{Device, OpenClError, Result};

/// The widest load of any kernel. The driver's own buffers start on a multiple of it.
const VECTOR: usize = 16;

/// Untyped, initialised bytes on a device.
///
/// The device never keeps a pointer to host memory: a transfer has either copied it or finished
/// by the time its call returns.
pub struct Buffer {
    device: Device,
    /// `None` if there are no bytes, which OpenCL does not allow.
    mem: Option<Handle<Mem>>,
    len: usize,
    /// The buffer that this is a part of, and where. A whole buffer is its own.
    origin: (usize, usize),
    alignment: usize,
    readable: bool,
    writable: bool,
    shared: bool,
    /// Keeps an imported buffer alive. The mutex only makes it `Sync`.
    owner: Option<Mutex<Box<dyn Send>>>,
}

impl Buffer {
    /// # Safety
    /// `contents` is null, or points to `len` initialised bytes.
    unsafe fn create(device: &Device, len: usize, contents: *const u8) -> Result<Self> {
        check_process()?;
        let limit = device.info().max_buffer;
        if len as u64 > limit {
            return Err(OpenClError::TooLarge { bytes: len, limit });
        }
        if device.backlog().is_due() {
            device.drain()?;
        }
        let flags =
            ffi::CL_MEM_READ_WRITE | if contents.is_null() { 0 } else { ffi::CL_MEM_COPY_HOST_PTR };
        // SAFETY: the caller's contract. The contents are copied before the call returns.
        let allocate = || unsafe {
            let mem = create("clCreateBuffer", |code| {
                ffi::clCreateBuffer(
                    device.context().as_ptr(),
                    flags,
                    len,
                    contents.cast_mut().cast(),
                    code,
                )
            })?;
            Ok(Handle::from(Mem::from_raw_create_ptr(mem)))
        };
        let mem = (len > 0).then(allocate).transpose()?;
        let origin = (mem.as_ref().map_or(0, |mem| mem.as_ptr().addr()), 0);
        Ok(Self {
            device: device.clone(),
            mem,
            len,
            origin,
            alignment: VECTOR,
            readable: true,
            writable: true,
            shared: false,
            owner: None,
        })
    }

    /// Allocates `len` bytes with any contents.
    ///
    /// # Errors
    /// If the device has no room. Some drivers say so only when the buffer is first used.
    ///
    /// # Safety
    /// No byte may be read before it is written.
    pub unsafe fn uninit(device: &Device, len: usize) -> Result<Self> {
        // SAFETY: there are no contents.
        unsafe { Self::create(device, len, null()) }
    }

    /// Allocates `len` zero bytes.
    ///
    /// # Errors
    /// If the device has no room.
    pub fn zeroed(device: &Device, len: usize) -> Result<Self> {
        if len.is_multiple_of(16) {
            Self::filled(device, len / 16, 0u128)
        } else {
            Self::filled(device, len, 0u8)
        }
    }

    /// Allocates `count` copies of `value`, whose size must be a power of two up to 128.
    ///
    /// # Errors
    /// If the device has no room.
    pub fn filled<T: NoUninit>(device: &Device, count: usize, value: T) -> Result<Self> {
        const { assert!(size_of::<T>().is_power_of_two() && size_of::<T>() <= 128) };
        // SAFETY: the fill covers the buffer, and OpenCL copies the pattern before it returns.
        unsafe {
            let buffer = Self::uninit(device, count.saturating_mul(size_of::<T>()))?;
            if let Some((queue, mem)) = buffer.access(0, buffer.len, true)? {
                let pattern = (&raw const value).cast();
                check(
                    "clEnqueueFillBuffer",
                    ffi::clEnqueueFillBuffer(
                        queue,
                        mem,
                        pattern,
                        size_of::<T>(),
                        0,
                        buffer.len,
                        0,
                        null(),
                        null_mut(),
                    ),
                )?;
            }
            Ok(buffer)
        }
    }

    /// Copies bytes from the host, without waiting for queued work.
    ///
    /// # Errors
    /// If the device has no room.
    pub fn from_host(device: &Device, bytes: &[u8]) -> Result<Self> {
        // SAFETY: a slice is initialised.
        unsafe { Self::create(device, bytes.len(), bytes.as_ptr()) }
    }

    /// Makes a buffer with a copy of host memory that cannot be borrowed as a slice.
    ///
    /// # Errors
    /// If the device has no room.
    ///
    /// # Safety
    /// `bytes` must be initialised and valid for reads.
    pub unsafe fn from_host_raw(device: &Device, bytes: std::ptr::NonNull<[u8]>) -> Result<Self> {
        // SAFETY: the caller's contract.
        unsafe { Self::create(device, bytes.len(), bytes.cast().as_ptr()) }
    }

    /// Wraps a foreign `cl_mem`, asking it for its size and context. It is on the device at `index`
    /// if its context holds that one, and otherwise on the context's first.
    ///
    /// The buffer [is shared](Self::is_shared). Our queue is finished before `owner` is dropped.
    ///
    /// # Errors
    /// If it is no buffer, or the driver fails.
    ///
    /// # Safety
    /// `mem` must be a live `cl_mem` whose bytes are initialised.
    pub unsafe fn from_raw_mem(
        mem: *mut c_void,
        index: usize,
        writable: bool,
        owner: impl Send + 'static,
    ) -> Result<Self> {
        check_process()?;
        let info = |name| {
            // SAFETY: the caller's contract, and `query` passes room for what it asks for.
            move |size, value, needed| unsafe {
                ffi::clGetMemObjectInfo(mem, name, size, value, needed)
            }
        };
        if query::<u32>(info(ffi::CL_MEM_TYPE))? != ffi::CL_MEM_OBJECT_BUFFER {
            return Err(OpenClError::Call {
                function: "importing a buffer",
                code: ffi::CL_INVALID_MEM_OBJECT,
            });
        }
        let origin = match query::<usize>(info(ffi::CL_MEM_ASSOCIATED_MEMOBJECT))? {
            0 => (mem.addr(), 0),
            parent => (parent, query(info(ffi::CL_MEM_OFFSET))?),
        };
        let flags = query::<u64>(info(ffi::CL_MEM_FLAGS))?;
        let host = query::<usize>(info(ffi::CL_MEM_HOST_PTR))?;
        let len = query(info(ffi::CL_MEM_SIZE))?;
        let context = query::<usize>(info(ffi::CL_MEM_CONTEXT))?;
        // SAFETY: both handles are live, and are retained here.
        let (mem, context) = unsafe {
            (Mem::from_raw_copied_ptr(mem).into(), Context::from_raw_copied_ptr(context as _))
        };
        let device = Device::in_context(&Handle::from(context), index)?;
        Ok(Self {
            device,
            mem: Some(mem),
            len,
            origin,
            alignment: 1 << (host | VECTOR).trailing_zeros(),
            readable: flags & ffi::CL_MEM_WRITE_ONLY == 0,
            writable: writable && flags & ffi::CL_MEM_READ_ONLY == 0,
            shared: true,
            owner: Some(Mutex::new(Box::new(owner))),
        })
    }

    /// Checks an access, and gives the handles for it unless it is empty.
    fn access(
        &self,
        offset: usize,
        len: usize,
        writes: bool,
    ) -> Result<Option<(ffi::cl_command_queue, ffi::cl_mem)>> {
        if offset.checked_add(len).is_none_or(|end| end > self.len) {
            return Err(OpenClError::OutOfRange {
                offset: offset as u128,
                len: len as u128,
                size: self.len,
            });
        }
        if writes && !self.writable {
            return Err(OpenClError::ReadOnly);
        }
        Ok(Some((self.device.usable_queue()?, self.as_ptr())).filter(|_| len > 0))
    }

    /// Reads the bytes at `offset`, once all queued work is done.
    ///
    /// # Errors
    /// If they are out of range, or the device fails.
    pub fn read(&self, offset: usize, bytes: &mut [u8]) -> Result<()> {
        // SAFETY: a mutable slice is writable.
        unsafe { self.read_raw(offset, bytes) }
    }

    /// Reads bytes of the buffer into host memory that may be uninitialised or shared.
    ///
    /// # Errors
    /// If the bytes are out of range, or the device fails.
    ///
    /// # Safety
    /// `bytes` must be valid for writes.
    pub unsafe fn read_raw(&self, offset: usize, bytes: *mut [u8]) -> Result<()> {
        let Some((queue, mem)) = self.access(offset, bytes.len(), false)? else { return Ok(()) };
        // SAFETY: the caller's contract. The call blocks until it is done with the host.
        check("clEnqueueReadBuffer", unsafe {
            ffi::clEnqueueReadBuffer(
                queue,
                mem,
                ffi::CL_TRUE,
                offset,
                bytes.len(),
                bytes.cast(),
                0,
                null(),
                null_mut(),
            )
        })?;
        self.device.backlog().report()
    }

    /// Writes bytes at `offset`, after all queued work.
    ///
    /// # Errors
    /// If they are out of range, the buffer is read-only, or the device fails.
    pub fn write(&self, offset: usize, bytes: &[u8]) -> Result<()> {
        // SAFETY: a slice is initialised.
        unsafe { self.write_raw(offset, bytes) }
    }

    /// Writes bytes of the buffer from host memory that cannot be borrowed as a slice.
    ///
    /// # Errors
    /// If the bytes are out of range, the buffer is read-only, or the device fails.
    ///
    /// # Safety
    /// `bytes` must be initialised and valid for reads.
    pub unsafe fn write_raw(&self, offset: usize, bytes: *const [u8]) -> Result<()> {
        let Some((queue, mem)) = self.access(offset, bytes.len(), true)? else { return Ok(()) };
        // SAFETY: the caller's contract. The call blocks until it is done with the host.
        check("clEnqueueWriteBuffer", unsafe {
            ffi::clEnqueueWriteBuffer(
                queue,
                mem,
                ffi::CL_TRUE,
                offset,
                bytes.len(),
                bytes.cast(),
                0,
                null(),
                null_mut(),
            )
        })?;
        self.device.backlog().report()
    }

    /// Copies a range of `src` to `offset`. The two may overlap.
    ///
    /// On one device the copy is only queued. Between two it goes through the host, and waits.
    ///
    /// # Errors
    /// If either range is out of bounds, this buffer is read-only, or a device fails.
    pub fn copy_from(
        &self,
        offset: usize,
        src: &Self,
        range: std::ops::Range<usize>,
    ) -> Result<()> {
        const STAGE: usize = 16 << 20;
        let len = range.len();
        let (Some((queue, to)), Some((_, from))) =
            (self.access(offset, len, true)?, src.access(range.start, len, false)?)
        else {
            return Ok(());
        };
        if self.origin.0 == src.origin.0
            && (self.origin.1 + offset).abs_diff(src.origin.1 + range.start) < len
        {
            // SAFETY: the first copy fills the temporary.
            let temporary = unsafe { Self::uninit(&src.device, len) }?;
            return temporary
                .copy_from(0, src, range)
                .and_then(|()| self.copy_from(offset, &temporary, 0..len));
        }
        if self.device == src.device {
            // SAFETY: both ranges were checked, and OpenCL keeps the buffers until it is done.
            return check("clEnqueueCopyBuffer", unsafe {
                ffi::clEnqueueCopyBuffer(
                    queue,
                    from,
                    to,
                    range.start,
                    offset,
                    len,
                    0,
                    null(),
                    null_mut(),
                )
            });
        }
        let mut stage = vec![0; len.min(STAGE)];
        (0..len).step_by(STAGE).try_for_each(|done| {
            let stage = &mut stage[..STAGE.min(len - done)];
            src.read(range.start + done, stage).and_then(|()| self.write(offset + done, stage))
        })
    }

    /// The device that holds the bytes.
    pub fn device(&self) -> &Device {
        &self.device
    }

    /// The number of bytes.
    pub fn len(&self) -> usize {
        self.len
    }

    /// Whether there are no bytes.
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// The memory object, for your own kernels. An empty buffer has none.
    ///
    /// A clone of it is another way to write the bytes, which copy on write knows nothing of.
    pub fn mem(&self) -> Option<&Mem> {
        self.mem.as_deref()
    }

    /// The `cl_mem`, or null if the buffer is empty.
    pub fn as_ptr(&self) -> *mut c_void {
        self.mem().map_or(null_mut(), Mem::as_ptr)
    }

    /// A number for the allocation, and where in it this buffer starts. Sub-buffers share one.
    pub fn origin(&self) -> (usize, usize) {
        self.origin
    }

    /// What the address that a kernel sees is sure to be a multiple of, up to 16. It is less only for
    /// a foreign buffer over host memory.
    pub fn alignment(&self) -> usize {
        self.alignment
    }

    /// Whether a kernel may read the bytes.
    pub fn is_readable(&self) -> bool {
        self.readable
    }

    /// Whether the bytes may be written.
    pub fn is_writable(&self) -> bool {
        self.writable
    }

    /// Whether something else may write the bytes.
    pub fn is_shared(&self) -> bool {
        self.shared
    }

    /// Declares that others may read and write the bytes from now on.
    pub fn share(&mut self) {
        self.shared = true;
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        if check_process().is_err() {
            std::mem::forget(self.owner.take());
        } else if let Some(owner) = self.owner.take() {
            // The owner may reuse the memory as soon as it has it back. A failure leaves no work.
            let _ = self.device.drain();
            self.mem = None;
            crate::release::release(Box::new(owner));
        } else {
            self.device.backlog().dropped(self.len);
        }
    }
}

impl fmt::Debug for Buffer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Buffer")
            .field("device", &self.device)
            .field("len", &self.len)
            .finish_non_exhaustive()
    }
}
