//! Running plain loops.

use super::buffers::Buffers;
use super::cells::move_block;
use super::convert::Chunk;
use super::kernels::compile_matrix;
use crate::cpu::machine::CONVERTED_RUN;
use crate::cpu::plan::Loops;
use crate::nest::{Axis, Cursor};

/// # Safety
/// C1 and C2, for the task that the loops were planned for.
#[inline]
pub unsafe fn run(loops: &Loops, buffers: &Buffers<'_>) {
    if loops.cell == 0 {
        return;
    }
    let [inner, second] = [0, 1].map(|i| loops.axes.get(i).copied().unwrap_or(Axis::ONCE));
    let converter = buffers.converter.filter(|_| loops.cell == loops.sizes.src);
    let strided = converter.and_then(|converter| converter.strided(inner.len * second.len));
    let mut cursor = Cursor::new(loops.axes.get(2..).unwrap_or_default(), loops.start, 0);
    loop {
        // SAFETY: the caller's contract.
        unsafe {
            let src = buffers.src.offset(cursor.at.src);
            let dst = buffers.dst.offset(cursor.at.dst);
            match (loops.transpose, buffers.converter, strided) {
                (Some(tier), ..) => {
                    compile_matrix(tier, loops.cell)((src, dst, &inner, &second, loops.hints));
                }
                (_, None, _) => move_block(src, dst, loops.cell, inner, second),
                (.., Some(strided)) => strided(src, dst, &inner, &second),
                _ => convert_block(loops, buffers, src, dst, inner, second),
            }
        }
        if !cursor.advance() {
            return;
        }
    }
}

/// Converts the cells of two loops. Short cells are collected, so that one call converts many.
unsafe fn convert_block(
    &Loops { cell, sizes, .. }: &Loops,
    buffers: &Buffers<'_>,
    src: *const u8,
    dst: *mut u8,
    inner: Axis,
    second: Axis,
) {
    let converted = sizes.converted(cell);
    // How many cells fit a chunk, before and after.
    let room = match sizes.elements(cell) {
        1 => Chunk::BYTES >> cell.max(converted).ilog2(),
        CONVERTED_RUN.. => 1,
        _ => Chunk::BYTES / cell.max(converted),
    };
    let in_order = buffers.converter.is_some_and(|converter| converter.is_per_index());
    let width = room.min(inner.len);
    let height = if 2 * width > room || in_order { 1 } else { room / width };
    let (mut before, mut after) = (Chunk::new(), Chunk::new());
    for top in (0..second.len).step_by(height) {
        for left in (0..inner.len).step_by(width) {
            let across = Axis { len: width.min(inner.len - left), ..inner };
            let down = Axis { len: height.min(second.len - top), ..second };
            let is_packed = |step: fn(&Axis) -> isize, cell: usize| {
                (across.len == 1 || step(&across) == cell as isize)
                    && (down.len == 1 || step(&down) == (cell * across.len) as isize)
            };
            let bytes = cell * across.len * down.len;
            // SAFETY: the contract of `run`. Several cells fit a chunk, and one needs none.
            unsafe {
                let mut from = src.offset(top as isize * second.src + left as isize * inner.src);
                let to = dst.offset(top as isize * second.dst + left as isize * inner.dst);
                if !is_packed(|axis| axis.src, cell) {
                    let down = Axis { dst: (cell * across.len) as isize, ..down };
                    let across = Axis { dst: cell as isize, ..across };
                    move_block(from, before.as_mut_ptr(), cell, across, down);
                    from = before.as_mut_ptr();
                }
                if is_packed(|axis| axis.dst, converted) {
                    buffers.convert(from, to, bytes, to);
                } else {
                    buffers.convert(from, after.as_mut_ptr(), bytes, to);
                    let down = Axis { src: (converted * across.len) as isize, ..down };
                    let across = Axis { src: converted as isize, ..across };
                    move_block(after.as_mut_ptr(), to, converted, across, down);
                }
            }
        }
    }
}
