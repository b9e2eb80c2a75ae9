//! Repeating each element of a row, by a count of its own.

use crate::hardware::LANE;

/// Writes `counts[i]` copies of element `i` of `src`, whose elements are `step` bytes apart, into the
/// `len` contiguous elements of `dst`. Elements have 1, 2, 4, 8 or 16 bytes.
///
/// # Safety
/// C1, and the counts add up to `len`.
pub unsafe fn repeat_cells(
    src: (*const u8, isize),
    counts: &[usize],
    dst: (*mut u8, usize),
    size: usize,
) {
    let repeat = match size {
        1 => repeat::<1>,
        2 => repeat::<2>,
        4 => repeat::<4>,
        8 => repeat::<8>,
        16 => repeat::<16>,
        _ => unreachable!("no type has {size} bytes"),
    };
    // SAFETY: the caller's contract.
    unsafe { repeat(src, counts, dst) }
}

/// It stores whole chunks, so that a short count takes no loop. The next element overwrites the excess.
unsafe fn repeat<const SIZE: usize>(
    (src, step): (*const u8, isize),
    counts: &[usize],
    (dst, len): (*mut u8, usize),
) {
    const CHUNK: usize = 2 * LANE;
    let mut start = 0;
    for (i, &count) in counts.iter().enumerate() {
        let end = start + count * SIZE;
        // SAFETY: the contract of `repeat_cells`. A chunk is stored only where the row has room for it.
        unsafe {
            let element = src.offset(i as isize * step).cast::<[u8; SIZE]>().read();
            let mut chunk = [0; CHUNK];
            chunk.as_chunks_mut().0.fill(element);
            if SIZE == 1 && count > 4 * CHUNK {
                dst.add(start).write_bytes(element[0], count);
            } else if end + CHUNK <= len * SIZE {
                loop {
                    dst.add(start).cast::<[u8; CHUNK]>().write(chunk);
                    start += CHUNK;
                    if start >= end {
                        break;
                    }
                }
            } else {
                (start..end)
                    .step_by(SIZE)
                    .for_each(|at| dst.add(at).cast::<[u8; SIZE]>().write(element));
            }
        }
        start = end;
    }
}
