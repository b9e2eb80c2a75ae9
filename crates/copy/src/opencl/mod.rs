//! The copy engine on an OpenCL device: the same loop nests, run by device kernels.
//!
//! Work is queued without waiting, and never passes through the host. Results have the CPU's bits,
//! except that a device without `f32` subnormals flushes them when it converts.

mod check;
mod indexed;
mod program;
mod schedule;

use restride_dtype::DType;
use restride_layout::{Layout, Order};
pub use restride_storage::opencl::{Buffer, Device, OpenClError};

pub use self::indexed::move_indexed;
use self::program::Program;
use self::schedule::Schedule;
use crate::conversion::Rule;
use crate::nest::Nest;
use crate::raw::spans_meet;
use crate::{Conversion, Result, Tuning};

/// A family of device kernels. By default each device gets the one that suits it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Family {
    /// Few work-items that each move thousands of elements, in vectors.
    Cpu,
    /// A work-item for each element, and transposes through local memory.
    Gpu,
}

impl Family {
    fn of(device: &Device) -> Self {
        Tuning::current().family.unwrap_or(if device.info().is_cpu { Self::Cpu } else { Self::Gpu })
    }
}

/// Elements in a device buffer.
#[derive(Clone, Copy, Debug)]
pub struct Operand<'a> {
    buffer: &'a Buffer,
    layout: &'a Layout,
    dtype: DType,
}

impl<'a> Operand<'a> {
    /// The elements that `layout` places in `buffer`.
    ///
    /// # Errors
    /// If one would lie outside it.
    pub fn new(buffer: &'a Buffer, layout: &'a Layout, dtype: DType) -> Result<Self> {
        layout.check_fits(buffer.len() / dtype.size())?;
        Ok(Self { buffer, layout, dtype })
    }

    /// Checks that `self` can be written, in a kernel that also reads `sources`.
    fn check_destination(self, sources: &[Self]) -> Result<()> {
        self.layout.check_disjoint()?;
        match sources.iter().all(|src| src.buffer.device() == self.buffer.device()) {
            false => Err(OpenClError::ForeignContext.into()),
            true if !self.buffer.is_writable() => Err(OpenClError::ReadOnly.into()),
            true => Ok(()),
        }
    }

    /// Whether the two may have bytes in common.
    fn meets(self, other: Self) -> bool {
        let locate = |Self { buffer, layout, dtype }| (buffer.origin().1, layout, dtype);
        self.buffer.origin().0 == other.buffer.origin().0 && spans_meet([self, other].map(locate))
    }
}

/// Copies `src` to `dst` on their device, broadcasting and converting it.
///
/// The two may overlap. The result is then as if all of the source had been read first. Only a
/// checked conversion waits for the device.
///
/// # Errors
/// If the shapes do not broadcast, the conversion is refused, `dst` is read-only, on another device
/// or can reach one element twice, or the device fails.
pub fn copy(src: Operand<'_>, dst: Operand<'_>, conversion: &Conversion) -> Result<()> {
    dst.check_destination(&[src])?;
    let (device, affine) =
        (dst.buffer.device(), conversion.resolve(src.dtype, dst.dtype, dst.layout)?);
    let converts = src.dtype != dst.dtype || affine.is_some();
    // A conversion counts in elements. A move counts in bytes, and then finds the widest word.
    let nest = Nest::new(src.layout, dst.layout, if converts { 1 } else { src.dtype.size() })?;
    if nest.cell == 0 {
        return Ok(());
    }
    if !converts && nest.axes.is_empty() {
        let from = nest.start.src as usize;
        return Ok(dst.buffer.copy_from(
            nest.start.dst as usize,
            src.buffer,
            from..from + nest.cell,
        )?);
    }
    if src.meets(dst) || conversion.is_per_axis() && !dst.layout.is_nested() {
        let packed = dst.layout.packed(Order::RowMajor);
        // SAFETY: the first copy fills the temporary.
        let buffer = unsafe { Buffer::uninit(device, packed.len() * dst.dtype.size()) }?;
        let temporary = Operand { buffer: &buffer, layout: &packed, dtype: dst.dtype };
        return copy(src, temporary, conversion)
            .and_then(|()| copy(temporary, dst, &Conversion::plain()));
    }
    if converts && conversion.0 == Rule::Checked {
        check::check_values(src, dst.dtype)?;
    }

    let (nest, program) = match converts {
        true => (nest, Program::converting(device, src.dtype, dst.dtype, affine, dst.layout)?),
        false => schedule::in_words(nest, device),
    };
    let program = program.reaching(&[src, dst]);
    // SAFETY: the nest is of layouts that `Operand::new` checked against their buffers.
    unsafe { Schedule::new(nest, Family::of(device)).launch(program, src.buffer, dst.buffer) }
}
