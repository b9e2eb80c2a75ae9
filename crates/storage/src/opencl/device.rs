use std::collections::HashMap;
use std::fmt;
use std::ptr::{null, null_mut};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};

use ocl::core::{CommandQueue, Context, Program};
use ocl::ffi;

use super::backlog::Backlog;
use super::error::{check, create};
use super::handle::Handle;
use super::info::{check_process, query, query_list};
use super::{DeviceInfo, OpenClError, Result, devices};

/// A device with a context, an in-order queue and its compiled programs.
///
/// Clones are the same device, and any number of threads can use it.
#[derive(Clone)]
pub struct Device(Arc<Shared>);

struct Shared {
    info: DeviceInfo,
    index: Option<usize>,
    backlog: Backlog,
    programs: Mutex<Programs>,
    queue: Handle<CommandQueue>,
    context: Handle<Context>,
}

/// By options and source, with a NUL between them.
pub(super) type Programs = HashMap<String, Handle<Program>>;

/// Every live device, so that an imported buffer finds the queue that already uses its context.
static LIVE: Mutex<Vec<Weak<Shared>>> = Mutex::new(Vec::new());

impl Device {
    /// The device at this index of [`devices`]. Opening it again gives the same context and queue.
    ///
    /// # Errors
    /// If there is no such device, or its driver fails.
    pub fn open(index: usize) -> Result<Self> {
        static OPEN: Mutex<Vec<Device>> = Mutex::new(Vec::new());
        let all = devices()?;
        let id = all.get(index).ok_or(OpenClError::NoSuchDevice { index, count: all.len() })?.id
            as ffi::cl_device_id;
        let mut open = OPEN.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(device) = open.iter().find(|device| device.index() == Some(index)) {
            return Ok(device.clone());
        }
        // SAFETY: the id comes from OpenCL, and we own the new context.
        let context = Handle::from(unsafe {
            Context::from_raw_create_ptr(create("clCreateContext", |code| {
                ffi::clCreateContext(null(), 1, &id, None, null_mut(), code)
            })?)
        });
        let device = Self::with_new_queue(&context, id as usize)?;
        open.push(device.clone());
        Ok(device)
    }

    fn with_new_queue(context: &Context, id: usize) -> Result<Self> {
        // SAFETY: the device is in the context, and we own the new queue.
        let queue = unsafe {
            CommandQueue::from_raw_create_ptr(create("clCreateCommandQueue", |code| {
                ffi::clCreateCommandQueue(context.as_ptr(), id as _, 0, code)
            })?)
        };
        Self::from_queue(&Handle::from(queue))
    }

    /// Adopts the caller's own queue, with its context and device.
    ///
    /// # Errors
    /// If the queue runs out of order, or its driver fails.
    pub fn from_queue(queue: &CommandQueue) -> Result<Self> {
        check_process()?;
        let info = |name| {
            // SAFETY: the queue is live, and `query` passes room for what it asks for.
            move |size, value, needed| unsafe {
                ffi::clGetCommandQueueInfo(queue.as_ptr(), name, size, value, needed)
            }
        };
        if query::<u64>(info(ffi::CL_QUEUE_PROPERTIES))?
            & ffi::CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE
            != 0
        {
            return Err(OpenClError::OutOfOrderQueue);
        }
        let id = query::<usize>(info(ffi::CL_QUEUE_DEVICE))?;
        let context = query::<usize>(info(ffi::CL_QUEUE_CONTEXT))?;
        // SAFETY: both handles are the queue's, which keeps them alive.
        let (info, context) =
            unsafe { (DeviceInfo::of(id)?, Context::from_raw_copied_ptr(context as _).into()) };
        let index = devices()?.iter().position(|info| info.id == id);
        let device = Self(Arc::new(Shared {
            info,
            index,
            backlog: Backlog::default(),
            programs: Mutex::default(),
            queue: queue.clone().into(),
            context,
        }));
        let mut live = LIVE.lock().unwrap_or_else(PoisonError::into_inner);
        live.retain(|device| device.strong_count() > 0);
        live.push(Arc::downgrade(&device.0));
        Ok(device)
    }

    /// A device of a context: one that is live there already, or with a new queue. It is the one at
    /// `index` if the context holds that, and otherwise the context's first.
    pub(super) fn in_context(context: &Context, index: usize) -> Result<Self> {
        // SAFETY: the context is live, and `query_list` passes room for what it asks for.
        let members: Vec<usize> = query_list(|size, value, needed| unsafe {
            ffi::clGetContextInfo(context.as_ptr(), ffi::CL_CONTEXT_DEVICES, size, value, needed)
        })?;
        let named = devices()?.get(index).map(|info| info.id).filter(|id| members.contains(id));
        let id = named.or(members.first().copied()).ok_or(OpenClError::ForeignContext)?;
        let live: Vec<_> = LIVE
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .iter()
            .filter_map(Weak::upgrade)
            .map(Self)
            .collect();
        let known = live
            .into_iter()
            .find(|device| device.info().id == id && device.context().as_ptr() == context.as_ptr());
        known.map_or_else(|| Self::with_new_queue(context, id), Ok)
    }

    pub(super) fn programs(&self) -> MutexGuard<'_, Programs> {
        self.0.programs.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) fn backlog(&self) -> &Backlog {
        &self.0.backlog
    }

    /// The queue's handle, unless this process must not use it.
    pub(super) fn usable_queue(&self) -> Result<ffi::cl_command_queue> {
        check_process().map(|()| self.queue().as_ptr())
    }

    /// Its name and limits.
    pub fn info(&self) -> &DeviceInfo {
        &self.0.info
    }

    /// Its index in [`devices`]. An adopted sub-device has none.
    pub fn index(&self) -> Option<usize> {
        self.0.index
    }

    /// The context, for building your own kernels.
    pub fn context(&self) -> &Context {
        &self.0.context
    }

    /// The queue. A kernel that you enqueue here is ordered with restride's own work.
    pub fn queue(&self) -> &CommandQueue {
        &self.0.queue
    }

    /// Waits until all queued work is done.
    ///
    /// # Errors
    /// If some of it failed.
    pub fn finish(&self) -> Result<()> {
        self.drain().and_then(|()| self.backlog().report())
    }

    /// Waits until all queued work is done, and leaves a kernel's failure for the next wait.
    pub(super) fn drain(&self) -> Result<()> {
        // SAFETY: the queue is live.
        check("clFinish", unsafe { ffi::clFinish(self.usable_queue()?) })
    }
}

/// Devices are equal when they have the same queue.
impl PartialEq for Device {
    fn eq(&self, other: &Self) -> bool {
        self.queue().as_ptr() == other.queue().as_ptr()
    }
}

impl Eq for Device {}

impl fmt::Display for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.index() {
            Some(index) => write!(f, "opencl:{index}"),
            None => write!(f, "opencl ({})", self.info().name),
        }
    }
}

impl fmt::Debug for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Device")
            .field("index", &self.index())
            .field("name", &self.info().name)
            .finish_non_exhaustive()
    }
}
