//! Gathers and scatters within one device.

use restride_dtype::DType;

use super::operand::{DeviceBuffer, Operand};
use super::plan::indexed::{Indexed, Round};
use super::plan::launch::Factors;
use super::plan::loops::{Cut, Offset};
use crate::error::{CopyError, Result};
use crate::request::indexed_nest::{Direction, IndexedNest};

/// Gathers or scatters elements by integer indices along `axis`, on a device.
///
/// The operands may overlap. A kernel cannot fail, so an index that is out of range picks the last
/// position.
///
/// # Errors
/// If the types, ranks or shapes do not fit, `dst` cannot be written, or the device fails.
pub fn move_indexed<B: DeviceBuffer>(
    direction: Direction,
    src: Operand<'_, B>,
    indices: Operand<'_, B>,
    axis: usize,
    dst: Operand<'_, B>,
) -> Result<()> {
    dst.check_destination(&[src, indices])?;
    if indices.dtype != DType::I64 {
        return Err(CopyError::DTypeMismatch { expected: DType::I64, actual: indices.dtype });
    }
    let nest = |operands: [Operand<'_, B>; 3]| {
        IndexedNest::new(
            direction,
            operands.map(|each| (each.layout, each.dtype)),
            Default::default(),
            axis,
        )
    };
    if nest([src, indices, dst])?.is_none() {
        return Ok(());
    }
    src.or_copy(src.meets(dst), |src| {
        indices.or_copy(indices.meets(dst) || !indices.is_aligned(), |indices| {
            let nest = nest([src, indices, dst])?.expect("a copy has its original's shape");
            // SAFETY: the nest is of these operands, which are apart from `dst`.
            unsafe { run(&nest, direction, [src.buffer, dst.buffer, indices.buffer]) }
        })
    })
}

/// # Safety
/// The source, the destination and the aligned indices are on one device, and hold the nest.
unsafe fn run<B: DeviceBuffer>(
    nest: &IndexedNest,
    direction: Direction,
    [src, dst, indices]: [&B; 3],
) -> Result<()> {
    let shift = |buffer: &B| buffer.place().shift as isize;
    let shift = Offset { src: shift(src), dst: shift(dst), table: shift(indices) };
    let alignment = src.place().alignment | dst.place().alignment;
    let (indexed, loops) = Indexed::new(nest, direction, shift, alignment, dst.limits());
    loops.split(Cut::InOrder, &mut |loops| {
        for Round { marks, launches } in indexed.rounds(loops) {
            let marks = (marks > 0).then(|| dst.zeroed_beside(4 * marks)).transpose()?;
            let buffers = [Some(src), Some(dst), Some(indices), marks.as_ref()];
            for launch in launches {
                // SAFETY: the caller's contract, and the kernel clamps each index.
                unsafe { dst.launch(&launch, &launch.arguments(&Factors::default()), buffers) }?;
            }
        }
        Ok(())
    })
}
