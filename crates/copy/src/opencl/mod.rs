//! The [device engine](crate::gpu) on OpenCL.

mod on_cpu;
mod operand;

use std::ops::Range;

use restride_storage::opencl::Argument;
pub use restride_storage::opencl::{Buffer, Device, OpenClError};

pub use self::operand::{Operand, copy, move_indexed};
use crate::error::Result;
use crate::gpu::DeviceBuffer;
use crate::gpu::driver::{Arrival, Buffers, Driver};
use crate::gpu::plan::copy::{Place, Terms};
use crate::gpu::plan::launch::{Arguments, Launch, Limits};
use crate::gpu::plan::loops::Loops;
use crate::tuning::Tuning;

/// A family of device kernels. By default each device gets the one that suits it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Family {
    /// Few work-items that each move thousands of elements, in vectors.
    Cpu,
    /// Work-groups that each move a tile through local memory.
    Gpu,
}

fn require(device: &Device, has: bool, feature: &'static str) -> Result<()> {
    match has {
        true => Ok(()),
        false => {
            Err(OpenClError::Unsupported { device: device.info().name.clone(), feature }.into())
        }
    }
}

impl DeviceBuffer for Buffer {}

impl Driver for Buffer {
    fn byte_len(&self) -> usize {
        self.len()
    }

    fn whereabouts(&self) -> (usize, usize) {
        self.origin()
    }

    fn place(&self) -> Place {
        Place { shift: 0, alignment: self.alignment() }
    }

    fn limits(&self) -> Limits {
        let info = self.device().info();
        Limits {
            items: Limits::GPU.items.min(info.max_work_group),
            local: (Limits::GPU.local as u64).min(info.local_memory) as usize,
            is_cpu: Tuning::current().family.map_or(info.is_cpu, |family| family == Family::Cpu),
        }
    }

    fn check_source(&self, dst: &Self) -> Result<()> {
        match self.device() == dst.device() {
            false => Err(OpenClError::ForeignContext.into()),
            true if !self.is_readable() => Err(OpenClError::WriteOnly.into()),
            true => Ok(()),
        }
    }

    fn check_destination(&self) -> Result<()> {
        if self.is_writable() { Ok(()) } else { Err(OpenClError::ReadOnly.into()) }
    }

    fn check_subnormals(&self) -> Result<()> {
        require(self.device(), self.device().info().has_subnormals, "float32 subnormals")
    }

    unsafe fn uninit_beside(&self, len: usize) -> Result<Self> {
        // SAFETY: the caller's contract.
        Ok(unsafe { Self::uninit(self.device(), len) }?)
    }

    fn zeroed_beside(&self, len: usize) -> Result<Self> {
        Ok(Self::zeroed(self.device(), len)?)
    }

    fn send(&self, len: usize, pack: impl FnOnce(&mut [u8]) -> Result<()>) -> Result<Self> {
        let mut bytes = vec![0; len];
        pack(&mut bytes)?;
        Ok(Self::from_host(self.device(), &bytes)?)
    }

    fn fetch(&self, range: Range<usize>) -> Result<impl Arrival + use<>> {
        let mut bytes = vec![0; range.len()];
        self.read(range.start, &mut bytes)?;
        Ok(bytes)
    }

    unsafe fn write_directly(&self, offset: usize, bytes: *const [u8]) -> Option<Result<()>> {
        // SAFETY: the caller's contract.
        Some(unsafe { self.write_raw(offset, bytes) }.map_err(Into::into))
    }

    unsafe fn read_directly(&self, offset: usize, bytes: *mut [u8]) -> Option<Result<()>> {
        // SAFETY: the caller's contract.
        Some(unsafe { self.read_raw(offset, bytes) }.map_err(Into::into))
    }

    fn copy_bytes(&self, offset: usize, src: &Self, range: Range<usize>) -> Result<()> {
        Ok(self.copy_from(offset, src, range)?)
    }

    fn plan(terms: Terms, loops: Loops) -> Launch {
        match terms.limits.is_cpu {
            true => on_cpu::plan(terms, loops),
            false => terms.plan(loops, Tuning::current().tile_threshold),
        }
    }

    unsafe fn launch(
        &self,
        Launch { program, groups, .. }: &Launch,
        arguments: &Arguments,
        buffers: Buffers<'_, Self>,
    ) -> Result<()> {
        let device = self.device();
        require(
            device,
            device.info().has_f64 || !program.element.uses_f64(),
            "float64 arithmetic",
        )?;
        let divides = program.element.divides();
        require(
            device,
            device.info().has_exact_division || !divides,
            "correctly rounded division",
        )?;
        let options = if divides { "-w -cl-fp32-correctly-rounded-divide-sqrt" } else { "-w" };
        let kernel = device.kernel(&program.source(), options, program.kernel.name)?;
        // A parameter that the kernel does not use takes any buffer.
        let [a, b, c, d] = buffers.map(|buffer| Argument::Buffer(buffer.unwrap_or(self)));
        let arguments = [a, b, c, d, Argument::Bytes(bytemuck::cast_slice(arguments))];
        // SAFETY: the caller's contract, and those are the parameters of every kernel.
        Ok(unsafe { kernel.launch(&arguments, *groups, program.items) }?)
    }
}

impl Arrival for Vec<u8> {
    fn wait(&mut self) -> Result<&[u8]> {
        Ok(self)
    }
}
