//! Building programs once, and running their kernels.

use std::ffi::{CStr, CString};
use std::ptr::{null, null_mut};

use ocl::core::{Event, Program};
use ocl::ffi;

use super::error::{check, create};
use super::handle::Handle;
use super::info::{check_process, query, query_text};
use super::{Buffer, Device, OpenClError, Result};

const MOST_PROGRAMS: usize = 256;

/// One argument of a kernel.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum Argument<'a> {
    /// A pointer to global or constant memory.
    Buffer(&'a Buffer),
    /// A `long`.
    Long(i64),
    /// Any other value, such as a `float` or a struct, as its bytes.
    Bytes(&'a [u8]),
}

/// A kernel for one launch. Arguments belong to a kernel object, so threads never share one.
#[derive(Debug)]
pub struct Kernel<'a> {
    device: &'a Device,
    handle: Handle<ocl::core::Kernel>,
}

impl Device {
    /// A kernel of the program with this source and these options. A device keeps up to 256
    /// programs, so each is usually built only once.
    ///
    /// # Errors
    /// With the compiler's log if the program does not build, or if it has no such kernel.
    pub fn kernel(&self, source: &str, options: &str, name: &CStr) -> Result<Kernel<'_>> {
        check_process()?;
        let key = format!("{options}\0{source}");
        let mut programs = self.programs();
        let program = match programs.get(&key) {
            Some(built) => built,
            None => {
                let built = self.build(source, options)?;
                if programs.len() >= MOST_PROGRAMS {
                    programs.extract_if(|_, _| true).next();
                }
                programs.entry(key).or_insert(built)
            }
        };
        // SAFETY: the program is built, and we own the new kernel.
        let handle = unsafe {
            ocl::core::Kernel::from_raw_create_ptr(create("clCreateKernel", |code| {
                ffi::clCreateKernel(program.as_ptr(), name.as_ptr(), code)
            })?)
        };
        Ok(Kernel { device: self, handle: handle.into() })
    }

    fn build(&self, source: &str, options: &str) -> Result<Handle<Program>> {
        let options =
            CString::new(options).map_err(|error| OpenClError::Build { log: error.to_string() })?;
        // A length of 0 would mean that the text ends in a NUL.
        let source = if source.is_empty() { " " } else { source };
        let id = self.info().id as ffi::cl_device_id;
        let text = source.as_ptr().cast();
        let len = source.len();
        // SAFETY: every pointer outlives its call, and we own the new program.
        unsafe {
            let program = create("clCreateProgramWithSource", |code| {
                ffi::clCreateProgramWithSource(self.context().as_ptr(), 1, &text, &len, code)
            })?;
            let program = Handle::from(Program::from_raw_create_ptr(program));
            match ffi::clBuildProgram(program.as_ptr(), 1, &id, options.as_ptr(), None, null_mut())
            {
                ffi::CL_BUILD_PROGRAM_FAILURE => {
                    let log = query_text(|size, value, needed| {
                        ffi::clGetProgramBuildInfo(
                            program.as_ptr(),
                            id,
                            ffi::CL_PROGRAM_BUILD_LOG,
                            size,
                            value,
                            needed,
                        )
                    })?;
                    Err(OpenClError::Build { log })
                }
                code => check("clBuildProgram", code).map(|()| program),
            }
        }
    }
}

impl Kernel<'_> {
    /// The most work-items that a group of this kernel can have.
    ///
    /// # Errors
    /// If the driver fails.
    pub fn max_work_group(&self) -> Result<usize> {
        let kernel = self.handle.as_ptr();
        let info = self.device.info();
        // SAFETY: both handles are live, and `query` passes room for what it asks for.
        let own: usize = query(|size, value, needed| unsafe {
            ffi::clGetKernelWorkGroupInfo(
                kernel,
                info.id as _,
                ffi::CL_KERNEL_WORK_GROUP_SIZE,
                size,
                value,
                needed,
            )
        })?;
        Ok(own.min(info.max_work_group).max(1))
    }

    /// Queues `groups` work-groups of `group_size` items each, in one dimension.
    ///
    /// # Errors
    /// If a buffer is on another device, or OpenCL refuses the arguments or sizes.
    ///
    /// # Safety
    /// The arguments must be of the kinds that the kernel declares, and it must stay inside their
    /// buffers. On a CPU device, a stray access is one in this process.
    pub unsafe fn launch(
        self,
        arguments: &[Argument<'_>],
        groups: usize,
        group_size: usize,
    ) -> Result<()> {
        let queue = self.device.usable_queue()?;
        let kernel = self.handle.as_ptr();
        let items = groups.saturating_mul(group_size);
        // SAFETY: the caller's contract. OpenCL copies each argument, and keeps what it needs alive.
        unsafe {
            for (index, argument) in (0..).zip(arguments) {
                let code = match argument {
                    Argument::Buffer(buffer) if buffer.device() != self.device => {
                        return Err(OpenClError::ForeignContext);
                    }
                    Argument::Buffer(buffer) => ffi::clSetKernelArg(
                        kernel,
                        index,
                        size_of::<ffi::cl_mem>(),
                        std::ptr::from_ref(&buffer.as_ptr()).cast(),
                    ),
                    Argument::Long(value) => ffi::clSetKernelArg(
                        kernel,
                        index,
                        size_of::<i64>(),
                        std::ptr::from_ref(value).cast(),
                    ),
                    Argument::Bytes(bytes) => {
                        ffi::clSetKernelArg(kernel, index, bytes.len(), bytes.as_ptr().cast())
                    }
                };
                check("clSetKernelArg", code)?;
            }
            let mut event = null_mut();
            check(
                "clEnqueueNDRangeKernel",
                ffi::clEnqueueNDRangeKernel(
                    queue,
                    kernel,
                    1,
                    null(),
                    &items,
                    &group_size,
                    0,
                    null(),
                    &raw mut event,
                ),
            )?;
            match self.device.backlog().launched(Event::from_raw_create_ptr(event)) {
                true => self.device.drain(),
                false => check("clFlush", ffi::clFlush(queue)),
            }
        }
    }
}
