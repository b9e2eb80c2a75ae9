//! The first pass of a checked cast. Only a few numbers come back to the host.

use restride_dtype::DType;
use restride_layout::{Layout, LayoutOps};
use restride_storage::opencl::Argument;

use super::program::{Program, longs, source};
use super::{Buffer, Operand};
use crate::cpu;
use crate::error::{CopyError, Result};
use crate::nest::Axis;
use crate::operand::RawSource;

/// The most work-items, each of which reports one number.
const ITEMS: usize = 1 << 14;

/// Checks that every element of a non-empty `src` keeps its value as a `to`.
pub fn check_values(src: Operand<'_>, to: DType) -> Result<()> {
    let (device, fused, len) = (src.buffer.device(), src.layout.fused(), src.layout.len());
    let program = Program::converting(device, src.dtype, to, None, &fused)?.reaching(&[src]);
    let axes = fused.shape().iter().zip(fused.strides()).rev().map(|(&len, &src)| Axis {
        len,
        src,
        dst: 0,
    });
    let (table, kernel) =
        (program.table(axes.chain([Axis::ONCE]))?, program.kernel(source!("check.cl"), c"check")?);
    let group = kernel.max_work_group()?.min(64);
    let mut firsts = vec![0u64; len.min(ITEMS).next_multiple_of(group)];
    let results = Buffer::zeroed(device, size_of_val(&firsts[..]))?;

    let [start, rank, total, share] =
        longs([fused.offset(), fused.rank(), len, len.div_ceil(firsts.len())]);
    let arguments = [
        Argument::Buffer(src.buffer),
        start,
        Argument::Buffer(&table),
        rank,
        total,
        share,
        Argument::Buffer(&results),
    ];
    // SAFETY: the arguments are the kernel's. It reads a checked layout, and has a result for each item.
    unsafe { kernel.launch(&arguments, firsts.len() / group, group) }?;
    results.read(0, bytemuck::cast_slice_mut(&mut firsts))?;
    let Some(number) = firsts.into_iter().min().filter(|&number| number < len as u64) else {
        return Ok(());
    };

    // The host looks at that one element, and words the error.
    let index = Layout::row_major(src.layout.shape())?.index_of(number as usize)?;
    let (mut element, size) = ([0; 16], src.dtype.size());
    src.buffer.read(src.layout.offset_of(&index)? * size, &mut element[..size])?;
    // SAFETY: the layout of rank 0 reaches the one element that was read.
    match unsafe {
        cpu::check_values(
            RawSource::new(element.as_ptr(), Layout::default().layout(), src.dtype),
            to,
        )
    } {
        Err(CopyError::ValueChanged { value, .. }) => {
            Err(CopyError::ValueChanged { index: index.to_vec(), value, to })
        }
        _ => Err(super::OpenClError::Unsupported {
            device: device.info().name.clone(),
            feature: "float32 subnormals",
        }
        .into()),
    }
}
