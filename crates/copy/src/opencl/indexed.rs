use restride_layout::Order;
use restride_storage::opencl::Argument;

use super::program::{Program, longs, source};
use super::schedule::{GPU_GROUP, word_size};
use super::{Buffer, Family, Operand, copy};
use crate::conversion::Conversion;
use crate::error::Result;
use crate::indexed_nest::{Direction, IndexedAxis, IndexedNest};
use crate::nest::Axis;

/// As [`move_indexed_raw`](crate::move_indexed_raw), on a device, where the operands may overlap.
/// A kernel cannot fail, so an index that is out of range picks the last position.
///
/// # Errors
/// If the types, ranks or shapes do not fit, `dst` cannot be written, or the device fails.
pub fn move_indexed(
    direction: Direction,
    src: Operand<'_>,
    indices: Operand<'_>,
    axis: usize,
    dst: Operand<'_>,
) -> Result<()> {
    dst.check_destination(&[src, indices])?;
    let Some(mut nest) =
        IndexedNest::new(direction, [src, indices, dst].map(|o| (o.layout, o.dtype)), axis)?
    else {
        return Ok(());
    };
    let (device, scatter) = (dst.buffer.device(), direction == Direction::Scatter);
    if let Some(which) = [src, indices].iter().position(|operand| operand.meets(dst)) {
        let mut operands = [src, indices];
        let (layout, dtype) =
            (&operands[which].layout.packed(Order::RowMajor), operands[which].dtype);
        // SAFETY: the copy fills the temporary.
        let buffer = &unsafe { Buffer::uninit(device, layout.len().saturating_mul(dtype.size())) }?;
        let original = std::mem::replace(&mut operands[which], Operand { buffer, layout, dtype });
        copy(original, operands[which], &Conversion::plain())?;
        return move_indexed(direction, operands[0], operands[1], axis, dst);
    }

    // The first loops run within one work-item. A scatter puts there all that can hit one place.
    let family = Family::of(device);
    let serial = if scatter {
        nest.loops.sort_by_key(|each| each.steps[1] != 0);
        nest.loops.iter().filter(|each| each.steps[1] == 0).count()
    } else {
        usize::from(family == Family::Cpu && nest.loops.len() > 1)
    };
    let trips = |loops: &[IndexedAxis]| loops.iter().map(|each| each.len).product::<usize>();

    let steps = nest.loops.iter().flat_map(|each| [each.steps[0], each.steps[1]]);
    let word = word_size(steps.chain([nest.cell as isize, nest.step, nest.start[0], nest.start[1]]))
        as isize;
    let mut program = Program::moving(device, word as usize).reaching(&[src, indices, dst]);
    if scatter {
        program.define("SCATTER", 1);
    }
    let axes = program.table(nest.loops.iter().map(|each| Axis {
        len: each.len,
        src: each.steps[0] / word,
        dst: each.steps[1] / word,
    }))?;
    let index_axes = program.table(nest.loops.iter().map(|each| Axis {
        len: each.len,
        src: each.steps[2] / 8,
        dst: 0,
    }))?;
    let (cell, part) = (nest.cell / word as usize, if family == Family::Cpu { 4096 } else { 1 });
    let items = cell.div_ceil(part) * trips(&nest.loops[serial..]);

    let (walked, picked) = if scatter { (src, dst) } else { (dst, src) };
    let placed = [
        (walked, nest.start[0] / word),
        (picked, nest.start[1] / word),
        (indices, nest.start[2] / 8),
    ];
    let mut arguments: Vec<_> = placed
        .iter()
        .flat_map(|&(operand, start)| {
            [Argument::Buffer(operand.buffer), Argument::Long(start as i64)]
        })
        .collect();
    arguments.extend([Argument::Buffer(&axes), Argument::Buffer(&index_axes)]);
    arguments.extend(longs([
        serial,
        nest.loops.len(),
        trips(&nest.loops[..serial]),
        items,
        cell,
        part,
        nest.bound,
    ]));
    arguments.push(Argument::Long((nest.step / word) as i64));
    let kernel = program.kernel(source!("indexed.cl"), c"indexed")?;
    let group = if family == Family::Cpu && items < 4096 {
        1
    } else {
        kernel.max_work_group()?.min(GPU_GROUP)
    };
    // SAFETY: the arguments are the kernel's. The nest is of checked layouts, and indices are clamped.
    Ok(unsafe { kernel.launch(&arguments, items.div_ceil(group), group) }?)
}
