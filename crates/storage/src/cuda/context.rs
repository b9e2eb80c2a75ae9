//! A device's primary context, and what is kept in it for the life of the process.

use std::ptr::null_mut;
use std::sync::{Arc, Mutex, PoisonError};

use cudarc::driver::CudaContext;
use cudarc::driver::sys::{self, CUcontext, CUdeviceptr, CUmemoryPool};

use super::error::{check, failure, get};
use super::info::check_process;
use super::staging::Stages;
use super::stream::Stream;
use super::{Compiler, CudaError, DeviceInfo, Result, devices};

/// The pool keeps up to this fraction of the device's memory when it is idle.
const IDLE_FRACTION: u64 = 16;

pub struct Context {
    pub index: usize,
    pub info: &'static DeviceInfo,
    pub handle: Arc<CudaContext>,
    pub compiler: Compiler,
    pub stages: Stages,
    /// A `CUmemoryPool` of our own, so that its settings are nobody else's. Some devices have none.
    pool: Option<usize>,
}

/// Proof that the driver may be called, in our context. It restores the thread's own when dropped.
pub struct Current {
    before: Option<CUcontext>,
}

impl Drop for Current {
    fn drop(&mut self) {
        // SAFETY: it was current a moment ago, or is null.
        self.before.map(|before| unsafe { sys::cuCtxSetCurrent(before) });
    }
}

fn current() -> Result<CUcontext> {
    // SAFETY: both callers have found a device, so the driver is loaded.
    unsafe { get("cuCtxGetCurrent", |context| sys::cuCtxGetCurrent(context)) }
}

impl Context {
    pub fn open(index: usize) -> Result<&'static Self> {
        static OPEN: Mutex<Vec<&Context>> = Mutex::new(Vec::new());
        let all = devices()?;
        let info = all.get(index).ok_or(CudaError::NoSuchDevice { index, count: all.len() })?;
        let mut open = OPEN.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(context) = open.iter().find(|context| context.index == index) {
            return Ok(context);
        }
        let compiler = Compiler::new(info.architecture)?;
        // `cudarc` makes the context current.
        let current = Current { before: Some(current()?) };
        let handle = CudaContext::new(index)
            .map_err(|error| failure("cuDevicePrimaryCtxRetain", error.0))?;
        let pool = handle.has_async_alloc().then(|| new_pool(index, info, &current)).transpose()?;
        let stages = Stages::default();
        let context = Box::leak(Box::new(Self { index, info, handle, compiler, stages, pool }));
        open.push(context);
        Ok(context)
    }

    pub fn enter(&self) -> Result<Current> {
        check_process()?;
        let before = Some(current()?).filter(|&before| before != self.handle.cu_ctx());
        if before.is_some() {
            // SAFETY: the context is retained for good.
            check("cuCtxSetCurrent", unsafe { sys::cuCtxSetCurrent(self.handle.cu_ctx()) })?;
        }
        Ok(Current { before })
    }

    /// Waits for every stream.
    pub fn finish(&self, _: &Current) -> Result<()> {
        // SAFETY: the context is current.
        check("cuCtxSynchronize", unsafe { sys::cuCtxSynchronize() })
    }

    /// Memory for work that is queued on `stream` from now on.
    pub fn allocate(&self, bytes: usize, stream: Stream, _: &Current) -> Result<CUdeviceptr> {
        let no_room = CudaError::OutOfMemory { index: self.index, bytes };
        if bytes as u64 > self.info.memory {
            return Err(no_room);
        }
        // SAFETY: the context is current, and the pool and the stream are live.
        let result = unsafe {
            get("cuMemAlloc", |start| match self.pool {
                Some(pool) => sys::cuMemAllocFromPoolAsync(start, bytes, pool as _, stream.raw()),
                None => sys::cuMemAlloc_v2(start, bytes),
            })
        };
        result.map_err(|error| if error.is_out_of_memory() { no_room } else { error })
    }

    /// # Safety
    /// `start` came from [`allocate`](Self::allocate), and all work on it is done or on `stream`.
    pub unsafe fn free(&self, start: CUdeviceptr, stream: Stream, current: &Current) -> Result<()> {
        // SAFETY: the caller's contract.
        check("cuMemFree", unsafe {
            match self.pool {
                Some(_) => sys::cuMemFreeAsync(start, stream.raw()),
                None => self.finish(current).map(|()| sys::cuMemFree_v2(start))?,
            }
        })
    }
}

fn new_pool(index: usize, info: &DeviceInfo, _: &Current) -> Result<usize> {
    /// `CUmemPoolProps`, whose fields have other names in each version that `cudarc` can bind.
    #[repr(C, align(8))]
    struct Properties {
        allocation: sys::CUmemAllocationType,
        handles: u32,
        location: sys::CUmemLocationType,
        device: i32,
        zeros: [u8; 72],
    }
    const { assert!(size_of::<Properties>() == size_of::<sys::CUmemPoolProps>()) };
    let properties = Properties {
        allocation: sys::CUmemAllocationType::CU_MEM_ALLOCATION_TYPE_PINNED,
        handles: 0,
        location: sys::CUmemLocationType::CU_MEM_LOCATION_TYPE_DEVICE,
        device: index as i32,
        zeros: [0; 72],
    };
    let mut pool: CUmemoryPool = null_mut();
    let mut idle = info.memory / IDLE_FRACTION;
    let threshold = sys::CUmemPool_attribute::CU_MEMPOOL_ATTR_RELEASE_THRESHOLD;
    // SAFETY: the context is current, and the threshold is a `u64`.
    unsafe {
        check(
            "cuMemPoolCreate",
            sys::cuMemPoolCreate(&raw mut pool, (&raw const properties).cast()),
        )?;
        let status = sys::cuMemPoolSetAttribute(pool, threshold, (&raw mut idle).cast());
        check("cuMemPoolSetAttribute", status).map(|()| pool as usize)
    }
}
