//! The [device engine](crate::gpu) on OpenCL.

pub(crate) mod family;
mod on_cpu;

use std::ops::Range;

use restride_storage::opencl::{Argument, Kernel};
pub use restride_storage::opencl::{Buffer, Device, OpenClError};

pub use self::family::Family;
use crate::device::gpu::DeviceBuffer;
use crate::device::gpu::driver::{Arrival, Buffers, Driver};
use crate::device::gpu::plan::copy::{Place, Terms};
use crate::device::gpu::plan::launch::{Arguments, Launch, Limits};
use crate::device::gpu::plan::loops::Loops;
use crate::device::gpu::plan::program::Program;
use crate::device::gpu::plan::tile::TILE;
use crate::error::Result;
use crate::tuning::Tuning;

fn require(device: &Device, has: bool, feature: &'static str) -> Result<()> {
    match has {
        true => Ok(()),
        false => {
            Err(OpenClError::Unsupported { device: device.info().name.clone(), feature }.into())
        }
    }
}

/// A program's kernel. It is built if it is new.
fn kernel<'a>(device: &'a Device, program: &Program) -> Result<Kernel<'a>> {
    require(device, device.info().has_f64 || !program.element.uses_f64(), "float64 arithmetic")?;
    let divides = program.element.divides();
    require(device, device.info().has_exact_division || !divides, "correctly rounded division")?;
    let options = if divides { "-w -cl-fp32-correctly-rounded-divide-sqrt" } else { "-w" };
    Ok(device.kernel(&program.source(), options, program.kernel.name)?)
}

/// A size for its groups, if a kernel cannot have as many work-items as its program asks for. One that
/// needs many registers has a lower limit than its device, which is known only once it is built.
fn smaller_group(kernel: &Kernel<'_>, program: &Program) -> Result<Option<usize>> {
    let most = kernel.max_work_group()?;
    Ok((most < program.items).then(|| 1 << most.ilog2()))
}

impl DeviceBuffer for Buffer {}

impl Driver for Buffer {
    fn byte_len(&self) -> usize {
        self.len()
    }

    fn address_space(&self) -> (usize, usize) {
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

    /// A tile is sized for its group, so a smaller group takes a new plan.
    fn plan(&self, mut terms: Terms, loops: Loops) -> Result<Launch> {
        if terms.limits.is_cpu {
            return Ok(on_cpu::plan(terms, loops));
        }
        loop {
            let launch = terms.plan(loops.clone(), Tuning::current().tile_threshold);
            let program = &launch.program;
            if program.kernel != TILE {
                return Ok(launch);
            }
            match smaller_group(&kernel(self.device(), program)?, program)? {
                Some(items) => terms.limits.items = items,
                None => return Ok(launch),
            }
        }
    }

    unsafe fn launch(
        &self,
        launch: &Launch,
        arguments: &Arguments,
        buffers: Buffers<'_, Self>,
    ) -> Result<()> {
        let Launch { program, groups, .. } = launch;
        let kernel = kernel(self.device(), program)?;
        if let Some(items) = smaller_group(&kernel, program)? {
            assert!(program.kernel != TILE, "`plan` has fitted a tile to its group");
            let smaller = Launch {
                program: Program { items, ..program.clone() },
                groups: (groups * program.items).div_ceil(items),
                ..launch.clone()
            };
            // SAFETY: the caller's contract. In every kernel but a tile's, a work-item goes by its
            // number in the whole launch, and does nothing if that is past the end.
            return unsafe { self.launch(&smaller, arguments, buffers) };
        }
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
