use super::cells::move_block;
use super::convert::{Chunk, Converter};
use crate::nest::Axis;

/// The destination of a running job. It alone knows that a conversion can change the element size.
#[derive(Clone, Copy)]
pub struct Output<'a> {
    pub base: *mut u8,
    pub converter: Option<&'a Converter>,
}

impl Output<'_> {
    /// The real size of `bytes` of the nest's destination.
    #[inline(always)]
    pub fn scaled(self, bytes: isize) -> isize {
        self.converter.map_or(bytes, |converter| converter.converted(bytes))
    }

    /// The address of a position in the nest's destination.
    #[inline(always)]
    pub fn at(self, position: isize) -> *mut u8 {
        self.base.wrapping_offset(self.scaled(position))
    }

    /// Writes one loop of cells, from `src` to `position` and on, converting them if need be.
    ///
    /// # Safety
    /// C1 covers the destination cells, and the source cells are readable. If the conversion is
    /// positional, the loop is the innermost of the destination.
    pub unsafe fn write_cells(self, src: *const u8, position: isize, cell: usize, axis: Axis) {
        let Some(converter) = self.converter else {
            // SAFETY: the caller's contract.
            return unsafe { move_block(src, self.at(position), cell, axis, Axis::ONCE) };
        };
        let converted = converter.converted(cell as isize);
        let batch = if cell >= 64 { 1 } else { Chunk::BYTES / cell.max(converted as usize) };
        let (mut before, mut after) = (Chunk::new(), Chunk::new());
        for done in (0..axis.len).step_by(batch) {
            let (len, position) = (batch.min(axis.len - done), position + done as isize * axis.dst);
            // SAFETY: the caller's contract. A batch of several cells fits a chunk before and
            // after conversion, and a single cell needs neither chunk.
            unsafe {
                let mut src = src.offset(done as isize * axis.src);
                if len > 1 && axis.src != cell as isize {
                    move_block(
                        src,
                        before.as_mut_ptr(),
                        cell,
                        Axis { len, dst: cell as isize, ..axis },
                        Axis::ONCE,
                    );
                    src = before.as_mut_ptr();
                }
                if len == 1 || axis.dst == cell as isize {
                    converter.run(src, self.at(position), len * cell, position);
                } else {
                    converter.run(src, after.as_mut_ptr(), len * cell, position);
                    let scatter = Axis { len, src: converted, dst: self.scaled(axis.dst) };
                    move_block(
                        after.as_mut_ptr(),
                        self.at(position),
                        converted as usize,
                        scatter,
                        Axis::ONCE,
                    );
                }
            }
        }
    }
}
