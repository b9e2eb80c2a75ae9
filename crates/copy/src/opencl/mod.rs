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
use crate::conversion::Conversion;
use crate::error::Result;
use crate::nest::Nest;
use crate::overlap::{Overlap, spans_meet};
use crate::request::{Cast, Request};
use crate::tuning::Tuning;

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
        let locate = |Self { buffer, layout, dtype }| (buffer.origin().1, layout, dtype.size());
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
    let request =
        Request::converting((src.layout, src.dtype), (dst.layout, dst.dtype), conversion)?;
    if dst.layout.is_empty() {
        return Ok(());
    }
    if request.checked.is_some() {
        check::check_values(src, dst.dtype)?;
    }
    let (src_origin, dst_origin) = (src.buffer.origin(), dst.buffer.origin());
    let overlap = match src_origin.0 == dst_origin.0 {
        true => Overlap::of(&request, src_origin.1, dst_origin.1),
        false => Overlap::Apart,
    };
    match overlap {
        Overlap::Unchanged => Ok(()),
        Overlap::Apart if !request.hides_indices() => run(&request, src, dst),
        _ => {
            let layout = &dst.layout.packed(Order::RowMajor);
            // SAFETY: the first copy fills the temporary.
            let buffer =
                &unsafe { Buffer::uninit(dst.buffer.device(), layout.len() * dst.dtype.size()) }?;
            let temporary = Operand { buffer, layout, dtype: dst.dtype };
            let [there, back] = request.through(layout);
            run(&there, src, temporary).and_then(|()| run(&back, temporary, dst))
        }
    }
}

/// Queues the request of two operands that are apart, and not empty.
fn run(request: &Request<'_>, src: Operand<'_>, dst: Operand<'_>) -> Result<()> {
    let device = dst.buffer.device();
    // A conversion counts in elements. A move counts in bytes, and then finds the widest word.
    let (nest, program) = match &request.cast {
        Some(Cast { from, to, scaling }) => (
            Nest::moving(src.layout, dst.layout, 1),
            Program::converting(device, *from, *to, scaling.as_deref(), dst.layout)?,
        ),
        None => match request.nest() {
            Nest { axes, cell, start, .. } if axes.is_empty() => {
                let from = start.src as usize;
                return Ok(dst.buffer.copy_from(
                    start.dst as usize,
                    src.buffer,
                    from..from + cell,
                )?);
            }
            nest => schedule::in_words(nest, device),
        },
    };
    let program = program.reaching(&[src, dst]);
    // SAFETY: the nest is of layouts that `Operand::new` checked against their buffers.
    unsafe { Schedule::new(nest, Family::of(device)).launch(program, src.buffer, dst.buffer) }
}
